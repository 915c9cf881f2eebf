"""Helpers that the readers of several formats share."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from ..run import Tool
from ..wire import shapes
from ..wire.shapes import Json, kind_of, nested, objects

# Reading a record that holds other things than its format says raises one of these.
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)
# The roles of OpenAI's messages, which several harnesses save as they are.
CHAT_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_BLOCK_TYPES = ("text", "image", "document", "file", "thinking", "tool_use", "tool_result", "search_result")


def with_known_blocks(message: Json) -> Json | None:
    """Return an Anthropic message without its blocks of unknown types, or None if it has no others."""
    if not (isinstance(blocks := message.get("content"), list) and blocks):
        return message
    known = [block for block in blocks if isinstance(block, str) or kind_of(block).endswith(_BLOCK_TYPES)]
    return message | {"content": known} if known else None


def split_sessions(records: list[Any], starts: Callable[[Any], object]) -> list[list[Any]]:
    """Split logs that `cat` has joined. `starts` gives the id of the session that a record opens."""
    sessions: list[list[Any]] = [[]]
    current = None
    for record in records:
        if session := starts(record):
            if current not in (None, session):
                sessions.append([])
            current = session
        sessions[-1].append(record)
    return sessions


def failed_by(exit_code: Any) -> bool | None:
    """Say whether an exit code means failure, or return None if it is no number. It may be given as text."""
    try:
        return int(exit_code) != 0
    except (TypeError, ValueError, OverflowError):
        return None


def epoch(stamp: Any) -> float | None:
    """Return seconds since 1970, given ISO 8601 or a count of seconds, milli-, micro- or nanoseconds."""
    try:
        seconds = float(stamp)
    except (TypeError, OverflowError):
        return None
    except ValueError:
        try:
            moment = datetime.fromisoformat(stamp)
        except ValueError:
            return None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return next((seconds / unit for unit in (1, 1e3, 1e6, 1e9) if 1e9 <= seconds / unit < 1e10), None)


def parsed(value: Any) -> Any:
    """Return what a field holds, whether the log has it as JSON or as a string that contains JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def tools_of(definitions: Any) -> tuple[Tool, ...]:
    """Read a request's tools, which a log may also have as JSON strings, as names, or in Gemini's groups."""
    listed = parsed(definitions)
    entries: list[Json] = []
    for item in map(parsed, listed if isinstance(listed, list) else ()):
        group = nested(item, "functionDeclarations") or nested(item, "function_declarations")
        name = item if isinstance(item, str) else nested(item, "name") or nested(item, "title")
        entries += objects(group) or [{"name": name} | (item if isinstance(item, dict) else {})]
    return tuple({tool.name: tool for tool in shapes.tools_of(entries)}.values())
