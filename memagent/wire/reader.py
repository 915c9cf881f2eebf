"""Read a request's body. If it only appends messages to a recent request, just the new part is read."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace

from ..run import Request
from . import Wire
from .shapes import Json, decode

_RECENT = 8
_WORTH_KEEPING = range(2**14, 2**24)  # the sizes in bytes of the bodies that are kept
_MOST_MEDIA = 2**18


@dataclass(frozen=True, eq=False)
class Read:
    wire: Wire
    content: bytes
    body: Json
    request: Request


class Reader:
    def __init__(self) -> None:
        self._recent: deque[Read] = deque(maxlen=_RECENT)

    def read(self, wire: Wire, content: bytes) -> Read | None:
        """Read a request's body, or return None if it is not this API's."""
        for old in list(self._recent):
            if old.wire is wire and (new := _appended(old, content)):
                with suppress(ValueError):  # Another thread has removed it already.
                    self._recent.remove(old)
                break
        else:
            try:
                body = decode(content)
            except ValueError:
                return None
            if not wire.recognises(body):
                return None
            new = Read(wire, content, body, wire.read(body))
        if len(content) in _WORTH_KEEPING and not _mostly_media(new):
            self._recent.appendleft(new)
        return new


def _mostly_media(read: Read) -> bool:
    """Say whether a body is mostly images or files.

    Such a body is not kept: it is quick to read again, and would stay in memory long after its run has ended.
    """
    if len(read.content) < _MOST_MEDIA:
        return False
    turns = read.request.turns
    text = sum(len(turn.text) for turn in turns) + sum(len(c.arguments) for t in turns for c in t.calls)
    return len(read.content) > _MOST_MEDIA + 4 * text


def _appended(old: Read, content: bytes) -> Read | None:
    """Read `content` if it only adds items to the end of the old request's history, or else return None."""
    at = _common_length(old.content, content)
    tail = old.content[at:]
    if not (tail.startswith(b"]") and content[at : at + 1] == b"," and content.endswith(tail)):
        return None
    try:
        # Both parts parse only if that bracket closes a top-level list. The number of fields after it says
        # which list that is.
        field = list(old.body)[-len(decode(b'{"":[' + tail))]
        items = decode(b"[" + content[at + 1 : len(content) - len(tail)] + b"]")
    except (ValueError, IndexError):
        return None
    if field != old.wire.HISTORY or not items:
        return None
    body = old.body | {field: old.body[field] + items}
    return Read(old.wire, content, body, _read_on(old, body))


def _read_on(old: Read, body: Json) -> Request:
    """Read a grown request from its last known reply on, since the new items may belong to that reply."""
    wire, turns = old.wire, old.request.turns
    replies = (index for index in reversed(range(len(turns))) if turns[index].source == "agent")
    if (first := next(replies, None)) is None:
        return wire.read(body)
    start = turns[first].position
    if first and turns[first - 1].source == "agent" and turns[first - 1].position == start:
        return wire.read(body)  # a compaction in the same message
    end = wire.read({wire.HISTORY: body[wire.HISTORY][start:]})
    more = (turn._replace(position=turn.position + start) for turn in end.turns)
    tools = old.request.tools + tuple(tool for tool in end.tools if tool not in old.request.tools)
    return replace(old.request, turns=[*turns[:first], *more], tools=tools, has_tools=bool(tools))


def _common_length(a: bytes, b: bytes) -> int:
    low, high, view = 0, min(len(a), len(b)), memoryview(b)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a.startswith(view[low:middle], low) else (low, middle - 1)
    return low
