"""Find the reply in a stream, either while the agent reads it or by buffering it first.

A buffered stream is left as if nobody had read it: it gives the same chunks, and breaks at the same place.
"""

import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing, closing, suppress
from functools import cache
from types import ModuleType
from typing import Any

from .._support.faults import Faults, cause_of
from ..wire import Wire
from ..wire.events import events_in
from ..wire.shapes import Json

Tap = Callable[[bytes], None]  # is shown each chunk that the agent reads


def assembled(wire: Wire, stream: bytes, faults: Faults) -> Json | None:
    with faults.shield("reply"):
        events = events_in(wire.STREAM.cut(stream)[0])
        if any(map(wire.completes, events)):
            return wire.assemble(events)
    return None


def tap(wire: Wire, record: Callable[[Json], None], faults: Faults) -> Tap:
    events: list[Json] = []
    rest, broken = b"", False

    def take(chunk: bytes) -> None:
        nonlocal rest, broken
        try:
            frames, rest = ([], b"") if broken else wire.STREAM.cut(rest + chunk)
            for event in events_in(frames):
                events.append(event)
                if wire.completes(event):
                    record(wire.assemble(events))
        except Exception as error:
            broken = True
            faults.record("reply", cause_of(error))

    return take


def tapped(read: Callable[..., Any], tap: Tap, *args: Any, **kwargs: Any) -> Iterator[bytes]:
    for chunk in read(*args, **kwargs):
        tap(chunk)
        yield chunk


async def atapped(read: Callable[..., Any], tap: Tap, *args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
    async with aclosing(read(*args, **kwargs)) as chunks:
        async for chunk in chunks:
            tap(chunk)
            yield chunk


def buffer(response: Any, until: float) -> bytes:
    """Return the decompressed content. Past `until`, on the monotonic clock, the stream is given up."""
    replay = _replay_for(response)
    try:
        with closing(response.stream):
            for chunk in response.stream:
                replay.chunks.append(chunk)
                if time.monotonic() > until:
                    break
    except Exception as error:
        replay.error = error
    if time.monotonic() > until:
        raise TimeoutError
    return _rewound(response, replay)


async def abuffer(response: Any) -> bytes:
    from anyio import CancelScope

    replay = _replay_for(response)
    try:
        async for chunk in response.stream:
            replay.chunks.append(chunk)
    except Exception as error:
        replay.error = error
    finally:
        with CancelScope(shield=True), suppress(Exception):
            await response.stream.aclose()
    return _rewound(response, replay)


def drained(chunks: Iterable[bytes]) -> "Replay":
    """Buffer a stream that is not httpx's."""
    replay = Replay(chunks)
    try:
        for chunk in chunks:
            replay.chunks.append(chunk)
    except Exception as error:
        replay.error = error
    return replay


def library_of(value: Any) -> ModuleType:
    """Return httpx or httpx2, whichever made this request or response."""
    modules = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return sys.modules[next(name for name in modules if name in ("httpx", "httpx2"))]


class Replay:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.chunks: list[bytes] = []
        self.error: Exception | None = None

    @property
    def elapsed(self) -> Any:
        return self._stream.elapsed

    def __iter__(self) -> Iterator[bytes]:
        yield from self.chunks
        if self.error:
            raise self.error

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


def pass_through(response: Any, change: Callable[[Any], Any]) -> None:
    """However the agent reads this response, it gets what `change` makes of the decompressed chunks."""
    library = library_of(response)
    source = library.Response(200, headers=response.headers, stream=response.stream, request=response.request)
    for name in ("content-encoding", "content-length"):
        response.headers.pop(name, None)
    response.stream = _as_stream(_Changed, library)(source, change)


class _Changed:
    def __init__(self, source: Any, change: Callable[[Any], Any]) -> None:
        self._source, self._change = source, change
        self.close, self.aclose = source.close, source.aclose

    @property
    def elapsed(self) -> Any:
        return self._source.stream.elapsed

    def __iter__(self) -> Any:
        return self._change(self._chunks())

    def __aiter__(self) -> Any:
        return self._change(self._achunks())

    def _chunks(self) -> Iterator[bytes]:
        with closing(self._source):  # a second request may need its connection
            yield from self._source.iter_bytes()

    async def _achunks(self) -> AsyncIterator[bytes]:
        async with aclosing(self._source), aclosing(self._source.aiter_bytes()) as chunks:
            async for chunk in chunks:
                yield chunk


def _replay_for(response: Any) -> Replay:
    replay: Replay = _as_stream(Replay, library_of(response))(response.stream)
    return replay


@cache
def _as_stream(kind: type, library: ModuleType) -> type:
    return type(kind.__name__, (kind, library.SyncByteStream, library.AsyncByteStream), {})


def _rewound(response: Any, replay: Replay) -> bytes:
    response.stream, library = replay, library_of(response)
    with suppress(library.DecodingError):  # the agent will meet it itself
        return bytes(library.Response(200, headers=response.headers, content=b"".join(replay.chunks)).content)
    return b""
