"""Read Inspect's logs. Each epoch of each sample is a run, whose target and scores are never read.

A step is an assistant message in the sample's final `messages`. Examples from the data set, graders' calls
and another agent's messages after a handoff are no steps. Inspect's "Please proceed" is the system's.
"""

import re
from collections.abc import Iterator
from typing import Any

from ..run import Call, Source, Turn
from ..wire.shapes import Json, nested, objects, text_of
from .recording import Recording, RunBuilder
from .records import tools_of

_NUDGE = re.compile(r"Please proceed to the next step using your best judge|Your submission was incorrect")
_HANDOFF = "transfer_to_"


def runs(document: Any) -> list[Any] | None:
    if nested(document, "eval", "task") and "version" in document:
        return list(document.get("samples") or ())
    is_sample = isinstance(document, dict) and {"epoch", "target", "messages"} <= document.keys()
    return [document] if is_sample else None


def read(run: Json, name: str) -> Recording:
    attachments = run.get("attachments") or nested(run, "transcript", "content") or {}
    events = objects(run.get("events") or nested(run, "transcript", "events"))
    calls = [event for event in events if event.get("event") == "model"]
    by_reply = {
        choice["message"].get("id"): call
        for call in calls
        for choice in nested(call, "output", "choices") or ()
    }
    by_reply.pop(None, None)
    builder = RunBuilder()
    messages = builder.known(_resolved(run["messages"], attachments), ("system", "user", "assistant", "tool"))
    builder.set_time(run.get("started_at") or next((event.get("timestamp") for event in events), None))
    given: list[Turn] = []
    begun = False
    for message, turn in _turns(messages):
        if call := by_reply.get(message.get("id")):
            builder.set_time(call.get("completed") or call.get("timestamp"))
        if turn.source == "agent" and message.get("source") == "input" and not begun:
            given += [*builder.turns, turn]  # an example from the data set
            builder.turns.clear()
        elif not nested(message, "metadata", "summary"):
            builder.add(turn)
            begun = begun or turn.source == "agent"
        else:
            builder.add_summary(turn.text)
    # Take the tools from a call that made one of the agent's replies, since other calls may be a helper's or
    # a grader's.
    own = [by_reply[message["id"]] for message in messages if message.get("id") in by_reply] or calls[:1]
    tools = tools_of(_resolved(own[0].get("tools"), attachments)) if own else ()
    return builder.recording(name, "inspect", user_turns=None, given=given, tools=tools)


def _resolved(value: Any, attachments: Json) -> Any:
    """Replace each reference to an attachment by its text. Inspect stores long texts only once."""
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
        return attachments.get(value.partition("://")[2], value)
    return value


def _turns(messages: list[Json]) -> Iterator[tuple[Json, Turn]]:
    """Yield each message with its turn.

    After a handoff, the other agent's messages come back under its name, and count as the handoff's result.
    """
    helpers: tuple[str, ...] = ()
    for message in messages:
        turn = _turn(message)
        if turn.source == "agent" and not turn.text.startswith(helpers):
            handoffs = (call.name for call in turn.calls if call.name.startswith(_HANDOFF))
            helpers = tuple(f"[{tool.removeprefix(_HANDOFF)}]" for tool in handoffs)
        elif helpers and turn.source != "tool" and message.get("source") != "operator":
            turn = Turn("tool", turn.text)
        yield message, turn


def _turn(message: Json) -> Turn:
    role, text = message["role"], text_of(message.get("content")).strip()
    if role == "assistant":
        made = message.get("tool_calls") or ()
        return Turn("agent", text, tuple(Call.of(c["function"], c["arguments"], c["id"]) for c in made))
    if role == "tool":
        error = nested(message, "error", "message") or message.get("tool_error")
        call = message.get("tool_call_id") or "", message.get("function") or ""
        return Turn("tool", text_of([text, error]), (), *call, bool(error or message.get("error")) or None)
    # A tool's image goes into a user message, for models that take none in a result.
    source: Source = "tool" if message.get("tool_call_id") else "system" if _NUDGE.match(text) else role
    return Turn(source, text)
