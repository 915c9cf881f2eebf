"""Read what `gemini --output-format stream-json` prints.

A response comes in pieces, and its step ends at the next result or user message. There are no exit codes.
"""

from typing import Any

from ..run import Call, Turn
from ..wire.shapes import Json, nested, objects, text_of
from . import gemini
from .recording import Recording, RunBuilder
from .records import split_sessions


def runs(document: Any) -> list[list[Any]] | None:
    if not any(_is_start(event) or {"tool_id", "type"} <= event.keys() for event in objects(document)):
        return None
    return split_sessions(document, lambda event: _is_start(event) and event["session_id"])


def _is_start(event: Any) -> bool:
    return nested(event, "type") == "init" and "session_id" in event


def read(run: list[Json], name: str) -> Recording:
    builder = RunBuilder()
    pieces: list[str] = []
    calls: list[Call] = []
    for event in (*run, {"type": "result"}):
        kind = event.get("type")
        if kind == "tool_use":
            calls.append(Call.of(event["tool_name"], event.get("parameters"), event["tool_id"]))
        elif kind == "message" and event["role"] == "assistant":
            pieces.append(event["content"])
        elif kind not in ("init", "message", "tool_result", "result"):
            continue
        elif pieces or calls:
            builder.add(Turn("agent", "".join(pieces).strip(), tuple(calls)))
            pieces, calls = [], []
        builder.set_time(event.get("timestamp"))
        builder.extend(_heard(event))
    return builder.recording(name, "gemini-cli")


def _heard(event: Json) -> list[Turn]:
    if event["type"] == "tool_result":
        text = text_of(nested(event, "error", "message") or event.get("output"))
        return [Turn("tool", text, call_id=event["tool_id"], failed=event.get("status") == "error" or None)]
    if event["type"] == "message" and event["role"] == "user":
        return gemini.user_message(event["content"])
    return []
