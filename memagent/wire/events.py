"""How a stream is cut into events, from chunks that may end anywhere."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .shapes import Json, decode

_PRELUDE, _CHECKSUM = 12, 4  # bytes at the start and the end of an AWS frame
_EVENT_TYPE = b"\x0b:event-type\x07"  # the header's length, its name, and that a string follows


class Framing(NamedTuple):
    content_type: str
    reader: Callable[[], Callable[[bytes], Iterator[Json]]]  # makes one that takes a stream's chunks in turn
    keep_alive: bytes  # what a client reads past

    def is_stream(self, content_type: str, *, whole: bool) -> bool:
        """Whether to pass a reply on as it comes. Unless it is `whole` already, that is any but JSON."""
        return self.content_type in content_type or not (whole or "json" in content_type)


class _ServerSentEvents:
    def __init__(self) -> None:
        self._partial = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[Json]:
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif not line.strip() and self._data:
                data, self._data = b"\n".join(self._data), []
                if data.startswith(b"{"):
                    yield decode(data)


class _JsonLines:
    def __init__(self) -> None:
        self._partial = b""

    def feed(self, chunk: bytes) -> Iterator[Json]:
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        yield from (decode(line) for line in lines if line.lstrip().startswith(b"{"))


class _AwsFrames:
    """Each event as `{its type: its payload}`. A Bedrock API key needs no botocore, so we cannot use its."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, chunk: bytes) -> Iterator[Json]:
        self._partial += chunk
        while len(self._partial) >= _PRELUDE:
            length, of_headers = struct.unpack_from(">II", self._partial)
            if length < _PRELUDE + of_headers + _CHECKSUM:
                raise ValueError("the stream holds no AWS event frame")
            if len(self._partial) < length:
                return
            frame, self._partial = self._partial[_PRELUDE : length - _CHECKSUM], self._partial[length:]
            if named := frame[:of_headers].partition(_EVENT_TYPE)[2]:
                yield {named[2 : 2 + int.from_bytes(named[:2])].decode(): decode(frame[of_headers:])}


SSE = Framing("text/event-stream", lambda: _ServerSentEvents().feed, b": keep-alive\n\n")
JSON_LINES = Framing("application/x-ndjson", lambda: _JsonLines().feed, b"")
AWS_FRAMES = Framing("application/vnd.amazon.eventstream", lambda: _AwsFrames().feed, b"")
