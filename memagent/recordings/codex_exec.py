"""Read what `codex exec --json` prints.

The output lacks the prompt, and does not mark where a response ends. A step is taken to end when none of its
calls is still running.
"""

from typing import Any

from ..run import Call, Turn
from ..wire.shapes import Json, kind_of, nested, objects, text_of
from .recording import Recording, RunBuilder
from .records import failed_by, split_sessions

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
    return split_sessions(
        document, lambda event: kind_of(event) == "thread.started" and event.get("thread_id")
    )


def read(run: list[Json], name: str) -> Recording:
    builder = RunBuilder()
    running: set[str] = set()
    response = 0
    for record in run:
        if kind_of(record) in ("turn.started", "turn.completed", "turn.failed"):
            running.clear()
            response += 1
        if kind_of(record) not in ("item.started", "item.completed"):
            continue
        item, done = record["item"], record["type"] == "item.completed"
        kind = item.get("type") or item.get("item_type")
        if kind in ("agent_message", "assistant_message") and done:
            builder.add(Turn("agent", item["text"]), response)
        elif kind in _ARGUMENTS:
            if item["id"] not in running:
                builder.add(Turn("agent", "", (_call(item, kind),)), response)
                running.add(item["id"])
            if done:
                builder.add(_result(item))
                running.remove(item["id"])
                response += not running
    return builder.recording(name, "codex")


def _call(item: Json, kind: str) -> Call:
    key = _ARGUMENTS[kind]
    arguments = item.get(key) if key == "arguments" else {key: item.get(key)}
    return Call.of(item.get("tool") or kind, arguments, item["id"])


def _result(item: Json) -> Turn:
    output = (
        item.get("aggregated_output") or nested(item, "result", "content") or nested(item, "error", "message")
    )
    failed = item.get("status") in ("failed", "declined") or failed_by(item.get("exit_code"))
    return Turn("tool", text_of(output), call_id=item["id"], failed=failed)
