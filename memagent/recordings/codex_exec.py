"""What `codex exec --json` prints. It has neither the prompt nor the bounds of a response."""

from collections.abc import Iterator
from typing import Any

from ..run import Call, Turn
from ..wire.shapes import Json, text_of
from .holes import Hole
from .recording import Recording
from .records import dig, failed_by, objects
from .replies import Conversation

_ARGUMENTS = {
    "command_execution": "command",
    "file_change": "changes",
    "web_search": "query",
    "collab_tool_call": "prompt",
    "mcp_tool_call": "arguments",
}


def runs(document: Any) -> list[list[Any]] | None:
    if not any(record.get("type") in ("thread.started", "item.completed") for record in objects(document)):
        return None
    threads: list[list[Any]] = [[]]
    current = None
    for record in document:
        if dig(record, "type") == "thread.started":
            if current not in (None, record.get("thread_id")):
                threads.append([])
            current = record.get("thread_id")
        threads[-1].append(record)
    return threads


def read(run: list[Json], name: str) -> Recording:
    """A response is taken to end when none of its calls is still running."""
    conversation = Conversation()
    running: set[str] = set()
    response = 0
    for record in run:
        if record["type"] in ("turn.started", "turn.completed", "turn.failed"):
            running.clear()
            response += 1
        if record["type"] not in ("item.started", "item.completed"):
            continue
        item, done = record["item"], record["type"] == "item.completed"
        kind = item.get("type") or item["item_type"]
        if kind in ("agent_message", "assistant_message") and done:
            conversation.add(Turn("agent", item["text"]), response)
        elif kind in _ARGUMENTS:
            if item["id"] not in running:
                conversation.add(Turn("agent", "", (_call(item, kind),)), response)
                running.add(item["id"])
            if done:
                conversation.add(_result(item))
                running.remove(item["id"])
                response += not running
    return Recording.of(name, "codex", conversation.turns, "user")


def stepless(holes: list[Hole], records: list[Json]) -> Iterator[Hole]:
    return (hole for hole in holes if dig(hole.start, "type") not in (None, "item.started", "item.completed"))


def _call(item: Json, kind: str) -> Call:
    key = _ARGUMENTS[kind]
    arguments = item.get(key) if key == "arguments" else {key: item.get(key)}
    return Call.of(item.get("tool") or kind, arguments, item["id"])


def _result(item: Json) -> Turn:
    output = item.get("aggregated_output") or dig(item, "result", "content") or dig(item, "error", "message")
    failed = item.get("status") in ("failed", "declined") or failed_by(item.get("exit_code"))
    return Turn("tool", text_of(output), call_id=item["id"], failed=failed)
