"""What `gemini --output-format stream-json` prints."""

from collections.abc import Iterator
from typing import Any

from ..run import Call, Turn
from ..wire.shapes import Json, text_of
from . import gemini
from .holes import Hole
from .recording import Recording
from .records import dig, objects
from .replies import Conversation


def runs(document: Any) -> list[list[Any]] | None:
    if not any(_is_start(event) or {"tool_id", "type"} <= event.keys() for event in objects(document)):
        return None
    sessions: list[list[Any]] = [[]]
    current = None
    for event in document:
        if _is_start(event):
            if current not in (None, event["session_id"]):
                sessions.append([])
            current = event["session_id"]
        sessions[-1].append(event)
    return sessions


def _is_start(event: Any) -> bool:
    return dig(event, "type") == "init" and "session_id" in event


def read(run: list[Json], name: str) -> Recording:
    """A response comes in pieces, and is over at the next event that is none."""
    conversation = Conversation()
    pieces: list[str] = []
    calls: list[Call] = []
    for event in (*run, {"type": "result"}):
        kind = event["type"]
        if kind == "tool_use":
            calls.append(Call.of(event["tool_name"], event.get("parameters"), event["tool_id"]))
        elif kind == "message" and event["role"] == "assistant":
            pieces.append(event["content"])
        elif kind != "error" and (pieces or calls):
            conversation.add(Turn("agent", "".join(pieces).strip(), tuple(calls)))
            pieces, calls = [], []
        conversation.at(event.get("timestamp"))
        conversation.extend(_heard(event))
    return conversation.recording(name, "gemini-cli")


def stepless(holes: list[Hole], records: list[Json]) -> Iterator[Hole]:
    """With `2>&1`, warnings stand between the events."""
    return (h for h in holes if h.start is None or h.start.get("type") not in (None, "message", "tool_use"))


def _heard(event: Json) -> list[Turn]:
    if event["type"] == "tool_result":
        text = text_of(dig(event, "error", "message") or event.get("output"))
        return [Turn("tool", text, call_id=event["tool_id"], failed=event.get("status") == "error" or None)]
    if event["type"] == "message" and event["role"] == "user":
        return gemini.user_message(event["content"])
    if event.get("role", "assistant") != "assistant" or (event["type"] != "tool_use" and "tool_id" in event):
        raise ValueError(f"unknown type or role: {event['type']!r}, {event.get('role')!r}")
    return []
