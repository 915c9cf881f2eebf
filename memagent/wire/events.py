"""Cut a stream's bytes into events, write events back, and join the events of two streams."""

import struct
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .shapes import Json, decode, encode, kind_of, nested, string

_PRELUDE, _CHECKSUM = 12, 4  # bytes at the start and the end of an AWS frame
# This is the length of the header's name, the name, and the type code for a string.
_EVENT_TYPE = b"\x0b:event-type\x07"


class Content(NamedTuple):
    """What one event of a stream holds."""

    shows: bool = False  # whether it has text, or anything else that the agent should get at once
    calls: bool = False  # whether it has part of a call of the agent's own tools
    text: str = ""
    thinks: bool = False  # whether it has thinking that may be signed, and so is valid only in its own reply


class Frame(NamedTuple):
    raw: bytes
    event: Json | None  # None for a comment, or a mark such as `[DONE]`


class Framing(NamedTuple):
    content_type: str
    cut: Callable[[bytes], tuple[list[Frame], bytes]]  # returns the whole frames, and the bytes after them
    write: Callable[[Json], bytes]
    keep_alive: bytes  # bytes that keep the connection alive, and that a client ignores

    def is_stream(self, content_type: str, *, whole: bool) -> bool:
        """Say whether a response with this content type is a stream.

        If the response has not yet arrived `whole`, any type but JSON counts as one.
        """
        return self.content_type in content_type or not (whole or "json" in content_type)


def events_in(frames: Iterable[Frame]) -> list[Json]:
    return [frame.event for frame in frames if frame.event is not None]


def _cut_server_sent(stream: bytes) -> tuple[list[Frame], bytes]:
    frames, start, end = [], 0, 0
    data: list[bytes] = []
    for line in stream.split(b"\n")[:-1]:
        end += len(line) + 1
        if line.startswith(b"data:"):
            data.append(line[5:].strip())
        elif not line.strip():
            frames.append(Frame(stream[start:end], _object_in(b"\n".join(data))))
            start, data = end, []
    return frames, stream[start:]


def _write_server_sent(event: Json) -> bytes:
    name = f"event: {kind_of(event)}\n" if kind_of(event) else ""
    return b"%bdata: %b\n\n" % (name.encode(), _one_line(event))


def _cut_lines(stream: bytes) -> tuple[list[Frame], bytes]:
    *lines, rest = stream.split(b"\n")
    return [Frame(line + b"\n", _object_in(line.lstrip())) for line in lines], rest


def _object_in(data: bytes) -> Json | None:
    return decode(data) if data.startswith(b"{") else None


def _one_line(event: Json) -> bytes:
    """Encode an event as one line.

    Unicode's own line separators are escaped, since some clients end a line at them.
    """
    line = encode(event)
    for separator in "\x85\u2028\u2029":
        line = line.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return line


def _cut_aws(stream: bytes) -> tuple[list[Frame], bytes]:
    """Cut AWS event frames from a stream, each with its event as `{type: payload}`.

    The parser in botocore cannot be used, since a client with a Bedrock API key need not have botocore.
    """
    frames, start = [], 0
    while len(stream) - start >= _PRELUDE:
        length, of_headers = struct.unpack_from(">II", stream, start)
        if length < _PRELUDE + of_headers + _CHECKSUM:
            raise ValueError("the stream holds no AWS event frame")
        if len(raw := stream[start : start + length]) < length:
            break
        inner, event = raw[_PRELUDE:-_CHECKSUM], None
        if named := inner[:of_headers].partition(_EVENT_TYPE)[2]:
            event = {named[2 : 2 + int.from_bytes(named[:2])].decode(): decode(inner[of_headers:])}
        frames.append(Frame(raw, event))
        start += length
    return frames, stream[start:]


def _write_aws(event: Json) -> bytes:
    ((kind, payload),) = event.items()
    named = {b":event-type": kind.encode(), b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(b"%c%b\x07%b%b" % (len(n), n, len(v).to_bytes(2), v) for n, v in named.items())
    body = encode(payload)
    frame = struct.pack(">II", _PRELUDE + len(headers) + len(body) + _CHECKSUM, len(headers))
    frame += zlib.crc32(frame).to_bytes(_CHECKSUM) + headers + body
    return frame + zlib.crc32(frame).to_bytes(_CHECKSUM)


SSE = Framing("text/event-stream", _cut_server_sent, _write_server_sent, b": keep-alive\n\n")
JSON_LINES = Framing("application/x-ndjson", _cut_lines, lambda event: _one_line(event) + b"\n", b"")
AWS_FRAMES = Framing("application/vnd.amazon.eventstream", _cut_aws, _write_aws, b"")


def renumbered(
    shown: Sequence[Json], held: Sequence[Json], second: Sequence[Json], name: str, without: Collection[int]
) -> Iterator[Json]:
    """Yield the events that follow `shown`, for a stream whose blocks have a number in the field `name`.

    These are the held events of the blocks that were begun, and then the second reply from its first block
    on. Its blocks get the next numbers, and those that have a number in `without` are left out.
    """
    begun = {event[name] for event in shown if name in event}
    yield from (event for event in held if event.get(name) in begun)
    first = max(begun, default=-1) + 1
    numbers: dict[int, int] = {}
    for event in second[next((at for at, event in enumerate(second) if name in event), -1) :]:
        if name not in event:
            yield event
        elif event[name] not in without:
            yield event | {name: numbers.setdefault(event[name], first + len(numbers))}


def begin_with(gap: str, holders: Iterable[Any], name: str) -> None:
    """Put `gap` in front of the first text that one of these objects has in the field `name`."""
    if holder := next((holder for holder in holders if string(nested(holder, name))), None):
        holder[name] = gap + holder[name]
