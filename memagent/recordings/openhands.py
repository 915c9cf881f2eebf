"""OpenHands's events: a saved trajectory, or a line of an evaluation's output."""

from collections.abc import Iterator
from typing import Any

from ..run import Call, Source, Turn
from ..wire.shapes import Json, text_of
from . import openhands_sdk
from .recording import Recording
from .records import dig, objects, tools_of
from .replies import Conversation

_NOT_BY_MODEL = {"system", "null", "recall", "change_agent_state", "condensation", "loop_recovery"}
_NOT_RESULTS = {"null", "agent_state_changed", "condense", "recall"}
_BOOKKEEPING = {"thought", "blocking", "hidden", "confirmation_state", "is_confirmed", "keep_prompt"}
_NUDGE = "Please continue working on the task on whatever approach"  # an evaluation's canned answer


def runs(document: Any) -> list[list[Any]] | None:
    for found in (document, *(dig(document, key) for key in ("history", "trajectory", "events", "items"))):
        if isinstance(found, list):
            # Up to 0.11, an evaluation's history is a list of [action, observation].
            pairs = all(isinstance(item, list) and len(item) == 2 for item in found)
            events = [event for pair in found for event in pair] if pairs else found
            if any(_is_event(event) or openhands_sdk.is_event(event) for event in objects(events)):
                return [events]
    crashed = isinstance(document, dict) and {"instance_id", "test_result", "history"} <= document.keys()
    return [[]] if crashed and not document["history"] else None


def _is_event(event: Json) -> bool:
    return isinstance(event.get("action"), str) and isinstance(event.get("args"), dict)


def read(run: list[Json], name: str) -> Recording:
    conversation = openhands_sdk.read(run) if any(map(openhands_sdk.is_event, run)) else _read(run)
    conversation.turns = [
        t._replace(source="system") if t.source == "user" and t.text.startswith(_NUDGE) else t
        for t in conversation.turns
    ]
    prompts = (e for e in run if e.get("action") == "system" or e.get("kind") == "SystemPromptEvent")
    offered = next((event.get("tools") or dig(event, "args", "tools") for event in prompts), None)
    return conversation.recording(name, "openhands", tools=tools_of(offered))


def _read(events: list[Json]) -> Conversation:
    conversation = Conversation()
    by_user: set[Any] = set()
    response, last_id, calls_left = 0, None, 0
    for event in _without_delegates(events):
        action = event.get("action")
        conversation.at(event.get("timestamp"))
        if event.get("source") not in ("agent", "user", "environment", None):
            raise ValueError(f"unknown source {event['source']!r}")
        if not action:
            if event["observation"] == "recall":
                conversation.extend(_recalled(event))
            elif event["observation"] not in _NOT_RESULTS and event.get("cause", -1) not in by_user:
                awaited = bool(conversation.turns) and conversation.turns[-1].source == "agent"
                conversation.add(_result(event, awaited))
        elif action == "system":
            conversation.add(Turn("system", text_of(event["args"]["content"])))
        elif event.get("source") in ("user", "environment"):
            if action == "message":
                speaker: Source = "user" if event["source"] == "user" else "system"
                conversation.add(Turn(speaker, text_of(event["args"]["content"])))
            elif "id" in event:
                by_user.add(event["id"])  # typed into the side terminal, or run to set things up
        elif action not in _NOT_BY_MODEL:
            # The id alone is not enough: some servers give every response the same one.
            response_id = dig(event, "tool_call_metadata", "model_response", "id")
            if not (response_id and response_id == last_id and calls_left > 0):
                response, last_id = response + 1, response_id
                calls_left = int(dig(event, "tool_call_metadata", "total_calls_in_response") or len(events))
            calls_left -= 1
            conversation.add(_reply(event), response)
    return conversation


def _without_delegates(events: list[Json]) -> Iterator[Json]:
    """A delegate writes into its parent's stream, between the action and the observation `delegate`."""
    depth = 0
    for event in events:
        if event.get("observation") == "delegate":
            depth = max(depth - 1, 0)
        if not depth:
            yield event
        if event.get("action") == "delegate":
            depth += 1


def _reply(event: Json) -> Turn:
    args = event.get("args") or {}
    if event["action"] == "message":
        return Turn("agent", text_of(args["content"]))
    metadata = event.get("tool_call_metadata") or {}
    call_id = metadata.get("tool_call_id") or ""
    # The model's own words are better than the action that OpenHands made of them.
    for choice in dig(metadata, "model_response", "choices") or ():
        for call in dig(choice, "message", "tool_calls") or ():
            if call.get("id") == call_id:
                made = Call.of(call["function"]["name"], call["function"]["arguments"], call_id)
                return Turn("agent", text_of(choice["message"].get("content")), (made,))
    arguments = {key: value for key, value in args.items() if value and key not in _BOOKKEEPING}
    made = Call.of(metadata.get("function_name") or event["action"], arguments, call_id)
    return Turn("agent", text_of(args.get("thought")), (made,))


def _result(event: Json, awaited: bool) -> Turn:
    extras, text = event.get("extras") or {}, text_of(event.get("content"))
    call_id = dig(event, "tool_call_metadata", "tool_call_id") or ""
    if event["observation"] == "error" and not (awaited or call_id):
        return Turn("system", text)  # the controller's complaint, which no earlier action is to blame for
    if event["observation"] in ("error", "user_rejected") or extras.get("error") is True:
        return Turn(
            "tool", text or text_of(extras.get("last_browser_action_error")), (), call_id, failed=True
        )
    code = extras.get("exit_code", dig(extras, "metadata", "exit_code"))
    text = (text or text_of(extras.get("outputs") or None)) + (dig(extras, "metadata", "suffix") or "")
    return Turn("tool", text, (), call_id, failed=openhands_sdk.command_failed(code))


def _recalled(event: Json) -> Iterator[Turn]:
    extras = event.get("extras") or {}
    texts = [extras.get("repo_instructions"), extras.get("conversation_instructions")]
    texts += [agent.get("content") for agent in extras.get("microagent_knowledge") or ()]
    return (Turn("system", text) for text in texts if text)
