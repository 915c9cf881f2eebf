"""Read tool calls out of whatever a model sent."""

import json
import re
from collections.abc import Iterator
from typing import Any

from .._support.text import counted
from ..memory.tools import TOOLS, ToolCall
from ..run import UNNAMED, Turn

_THINKING = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_NAMED_CALL = re.compile(rf"\"(?:name|tool)\"\s*:\s*\"(?:{'|'.join(TOOLS)})\"")
_DECODER = json.JSONDecoder(strict=False)


def read_calls(reply: Turn) -> tuple[list[ToolCall], str]:
    """Return the calls that can be read from a reply, and a fault that describes any broken ones."""
    if reply.calls:
        found = [_call(call.name, call.input.get(UNNAMED, call.input)) for call in reply.calls]
        expected = len(found)
    else:
        text = without_thinking(reply.text)
        found = list(_written_calls(text))
        expected = max(len(found), len(_NAMED_CALL.findall(text)))
    calls = [call for call in found if call]
    broken = expected - len(calls)
    return calls, f"broken JSON in {broken} of {counted(expected, 'tool call')}" if broken else ""


def first_object(reply: str) -> dict[str, Any] | None:
    """Return the first JSON object in a reply, after any words or a code fence, or None if it is broken."""
    text = without_thinking(reply)
    try:
        found: dict[str, Any] = _DECODER.raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        return None
    return found


def without_thinking(text: str) -> str:
    return _THINKING.sub("", text)


def _written_calls(text: str) -> Iterator[ToolCall | None]:
    """Yield every JSON object that has a call's shape, even inside a larger one that was cut off."""
    start = text.find("{")
    while start >= 0:
        end = start + 1
        try:
            value, after = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            pass
        else:
            if isinstance(name := value.get("name", value.get("tool")), str):
                yield _call(name, value.get("arguments", value.get("parameters", value)))
                end = after
        start = text.find("{", end)


def _call(name: str, arguments: Any) -> ToolCall | None:
    if isinstance(arguments, str):
        try:
            arguments = _DECODER.decode(arguments.strip() or "{}")
        except (ValueError, RecursionError):
            return None
    return ToolCall(name, arguments or {}) if isinstance(arguments, dict | None) else None
