"""Read Codex's rollouts: today's wrapped records, the bare items of 2025, and the first CLI's document.

Items carry no response id. So a step is the items up to a token count or, in a log without counts, up to a
result. Sub-agents' sessions, and reasoning with nothing after it, are no steps.

In the user's role, shell output is a tool's, and AGENTS.md and the environment context are the system's.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..memory.in_force import InstructionFile
from ..run import Turn
from ..wire import responses
from ..wire.codex import user_message as user_message
from ..wire.shapes import Json, nested, objects, string, text_of
from . import codex_scripts
from .recording import Recording, RunBuilder
from .records import failed_by, tools_of

_WRAPPERS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_ROLES = (None, "system", "developer", "user", "assistant")
_INSTRUCTIONS = ("# AGENTS.md instructions", "<user_instructions>")
_EXIT_CODE = re.compile(
    r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE
)


def runs(document: Any) -> list[list[Any]] | None:
    if isinstance(nested(document, "session"), dict) and isinstance(document.get("items"), list):
        return [[document["session"], *document["items"]]]
    records = objects(document)
    if not any(_is_wrapped(record) or "record_type" in record or _is_header(record) for record in records):
        return None
    # A file may hold several sessions that were concatenated. A forked session also has two headers, but with
    # no items between them.
    sessions: list[list[Any]] = [[]]
    ids: set[str] = set()
    begun = False
    for record in document:
        if nested(record, "type") == "session_meta":
            if begun and nested(record, "payload", "id") not in ids:
                sessions.append([])
                ids, begun = set(), False
            ids.add(nested(record, "payload", "id"))
        begun = begun or nested(record, "type") == "response_item"
        sessions[-1].append(record)
    return [session for session in sessions if not nested(session[0], "payload", "source", "subagent")]


def _is_wrapped(record: Json) -> bool:
    return record.get("type") in _WRAPPERS and "payload" in record


def _is_header(record: Json) -> bool:
    return {"id", "timestamp", "instructions"} <= record.keys() and not record.keys() & {"type", "input"}


def read(run: list[Json], name: str) -> Recording:
    counted = any(nested(record, "payload", "type") == "token_count" for record in run)
    builder, scripts = RunBuilder(), codex_scripts.steps_in(run)
    response, answered = 0, False
    offered: list[Json] = []
    for record in run:
        kind = record.get("type")
        builder.set_time(record.get("timestamp") or nested(record, "payload", "timestamp"))
        if kind == "session_meta":
            offered += objects(nested(record, "payload", "dynamic_tools"))
        elif nested(record, "payload", "type") == "additional_tools":
            offered += objects(record["payload"].get("tools"))
        if kind == "session_meta" or _is_header(record):
            header = record.get("payload", record)
            builder.folder = builder.folder or string(header.get("cwd"))
            prompt = text_of(header.get("base_instructions") or header.get("instructions"))
            if prompt and not builder.turns:
                builder.add(Turn("system", prompt))
        elif kind == "event_msg":
            if nested(record, "payload", "type") in (
                "token_count",
                "task_complete",
                "turn_complete",
                "turn_aborted",
            ):
                response += 1
        elif kind == "response_item" or ("payload" not in record and (kind or "role" in record)):
            for turn in codex_scripts.unwrap(turns_of(record.get("payload", record)), scripts):
                # These replace earlier ones.
                if turn.source == "system" and turn.text.startswith(_INSTRUCTIONS):
                    builder.set_instructions([InstructionFile("AGENTS.md", turn.text)])
                    continue
                if turn.source != "agent":
                    builder.add(turn)
                    answered = True
                    response += not turn.call_id
                    continue
                # Parallel calls may each be followed by their result, but prose comes before them all.
                if answered and not (counted and turn.calls):
                    response += 1
                answered = False
                if turn.text or turn.calls:
                    builder.add(turn, response)
    return builder.recording(name, "codex", tools=tools_of(offered))


def turns_of(item: Json) -> Iterator[Turn]:
    """Yield the turns in one item of a rollout. An item of an unknown type or role has none."""
    if item.get("role") not in _ROLES:
        return
    if item.get("role") == "user" and item.get("type", "message") == "message":
        parts = item["content"] if isinstance(item["content"], list) else [item["content"]]
        spoken = [user_message(text_of(part)) for part in parts]
        for source in dict.fromkeys(turn.source for turn in spoken):
            yield Turn(source, "\n".join(turn.text for turn in spoken if turn.source == source))
    elif item.get("type") == "agent_message":  # from another agent
        yield Turn("tool", text_of(item.get("content")))
    else:
        for turn in responses.turns_of([item]):
            yield _result(turn, item.get("output")) if turn.source == "tool" else turn


def _result(turn: Turn, output: Any) -> Turn:
    if isinstance(output, dict) and "content" in output:
        turn = turn._replace(text=text_of(output["content"]), failed=output.get("success") is False or None)
    if code := _EXIT_CODE.match(turn.text):
        return turn._replace(failed=int(code[1]) != 0)
    try:
        wrapped = json.loads(turn.text)
    except (ValueError, RecursionError):
        return turn
    failed = failed_by(nested(wrapped, "metadata", "exit_code"))
    return turn if failed is None else turn._replace(text=text_of(wrapped.get("output")), failed=failed)
