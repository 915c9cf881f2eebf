"""Read an HTTP stream in one of three ways: while the agent reads it, before the agent does, or whole."""

import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing, suppress
from functools import cache
from types import ModuleType
from typing import Any

from .._support.faults import Faults, cause_of
from ..wire import Wire
from ..wire.events import events_in
from ..wire.shapes import Json

Tap = Callable[[bytes], None]  # A tap is shown each chunk that the agent reads.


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


def drained(response: Any, until: float) -> bytes:
    """Read a stream to its end, and return the decompressed content.

    Raise TimeoutError once the monotonic clock passes `until`.
    """
    chunks = []
    with closing(response):
        for chunk in response.iter_bytes():
            if time.monotonic() > until:
                raise TimeoutError
            chunks.append(chunk)
    return b"".join(chunks)


async def adrained(response: Any) -> bytes:
    from anyio import CancelScope

    try:
        return bytes(await response.aread())
    finally:
        with CancelScope(shield=True), suppress(Exception):
            await response.aclose()


def library_of(value: Any) -> ModuleType:
    """Return httpx or httpx2, whichever made this request or response."""
    modules = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return sys.modules[next(name for name in modules if name in ("httpx", "httpx2"))]


def pass_through(response: Any, change: Callable[[Any], Any]) -> None:
    """Pass a response's decompressed chunks through `change`, in whichever way the agent reads them."""
    library = library_of(response)
    source = library.Response(200, headers=response.headers, stream=response.stream, request=response.request)
    for name in ("content-encoding", "content-length"):
        response.headers.pop(name, None)
    response.stream = _stream_class(library)(source, change)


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


@cache
def _stream_class(library: ModuleType) -> type:
    return type("Stream", (_Changed, library.SyncByteStream, library.AsyncByteStream), {})
