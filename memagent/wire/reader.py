"""Read a request. One that only appends messages to a recent one is read from there, not from its start."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

from ..run import Request
from . import Wire
from .shapes import Json, decode

_RECENT = 8
_WORTH_KEEPING = range(2**14, 2**24)  # bytes


class Read(NamedTuple):
    wire: Wire
    content: bytes
    body: Json
    request: Request


class Reader:
    def __init__(self) -> None:
        self._recent: deque[Read] = deque(maxlen=_RECENT)

    def read(self, wire: Wire, content: bytes) -> Read:
        continued = (_appended(old, content) for old in list(self._recent) if old.wire is wire)
        if not (new := next(filter(None, continued), None)):
            new = Read(wire, content, body := decode(content), wire.read(body))
        if len(content) in _WORTH_KEEPING:
            self._recent.appendleft(new)
        return new


def _appended(old: Read, content: bytes) -> Read | None:
    """If `content` is the old bytes with more items at the end of the history, and no other change."""
    at = _common_length(old.content, content)
    tail = old.content[at:]
    if not (tail.startswith(b"]") and content[at : at + 1] == b"," and content.endswith(tail)):
        return None
    try:
        # Both parse only if that bracket closes a list at the top. The fields after it say which one.
        field = list(old.body)[-len(decode(b'{"":[' + tail))]
        items = decode(b"[" + content[at + 1 : len(content) - len(tail)] + b"]")
    except (ValueError, IndexError):
        return None
    if field not in ("messages", "input") or not items or not old.request.turns:
        return None
    turns, skipped = old.request.turns, len(old.body[field])
    if turns[-1].source == "agent":
        return None  # the new items may belong to that reply
    more = (
        turn._replace(position=turn.position + skipped)
        for turn in old.wire.read({"model": "", field: items}).turns
    )
    body = old.body | {field: old.body[field] + items}
    return Read(old.wire, content, body, replace(old.request, turns=[*turns, *more]))


def _common_length(a: bytes, b: bytes) -> int:
    low, high, view = 0, min(len(a), len(b)), memoryview(b)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a.startswith(view[low:middle], low) else (low, middle - 1)
    return low
