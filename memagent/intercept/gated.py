"""An HTTP stream whose text reaches the agent at once, and whose tool calls are held for their check."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing
from functools import cache, partial

from ..runtime.gate import Gate, Held
from ..runtime.messages import Outgoing, Response
from ..runtime.model_call import ModelCall
from ..runtime.services import Services
from ..wire import Wire
from ..wire.events import Content, Frame, events_in
from ..wire.shapes import Json, Reply
from .context import met


class GatedStream:
    """Passes a stream to the agent, and holds back its tool calls until they have been checked.

    Unless a call is stopped, the agent gets the same bytes and the same errors as without memagent.
    """

    def __init__(
        self, call: ModelCall[bytes], wire: Wire, read: Callable[[Json], Reply], services: Services
    ) -> None:
        self._call, self._wire, self._read, self._services = call, wire, read, services
        self._gate: Gate[Frame] = call.gate()
        self._partial = b""  # a frame that has not yet come whole
        self._complete = False
        self._open = False  # whether holding has ended, because the reply is over or cannot be read

    @property
    def holds(self) -> bool:
        return bool(self._gate.held) and not self._open

    def through(
        self, send: Callable[[Outgoing[bytes]], Response], chunks: Iterable[bytes]
    ) -> Iterator[bytes]:
        """Yield what the agent is to read. `send` makes the request that follows a stop."""
        error = None
        try:
            yield from filter(None, map(self._feed, chunks))
        except Exception as raised:
            error = raised
        # The agent may read the stream inside a decorated call, where a second request would be intercepted
        # again.
        with met():
            final = self._call.run(send, held) if (held := self._held()) else None
        yield from self._end(held, final, error)

    async def athrough(
        self, send: Callable[[Outgoing[bytes]], Awaitable[Response]], chunks: AsyncGenerator[bytes]
    ) -> AsyncGenerator[bytes]:
        error = None
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    if passing := self._feed(chunk):
                        yield passing
        except Exception as raised:
            error = raised
        with met():
            final = await self._call.arun(send, held) if (held := self._held()) else None
        for rest in self._end(held, final, error):
            yield rest

    def _feed(self, chunk: bytes) -> bytes:
        """Take the stream's next chunk, and return the bytes that the agent gets now."""
        if self._open:
            return chunk
        wire, gate, passing = self._wire, self._gate, b""
        frames: list[Frame] = []
        self._partial += chunk
        with self._services.faults.shield("reply"):
            frames, self._partial = wire.STREAM.cut(self._partial)
            while frames:
                passing += self._take(frames[0])
                del frames[0]
            if gate.can_stop or not self._complete:
                return passing
            self._call.record_reply(self._draft)
        self._open = True
        passing, self._partial = passing + _raw(gate.flush() + frames) + self._partial, b""
        return passing

    def _take(self, frame: Frame) -> bytes:
        # A comment only keeps the connection alive, so passing it on does not prevent a stop.
        if frame.event is None:
            return _raw(self._gate.take(frame, Content())) if self._gate.held else frame.raw
        self._complete = self._complete or self._wire.completes(frame.event)
        return _raw(self._gate.take(frame, self._wire.content_of(frame.event)))

    def _draft(self) -> Reply:
        return self._read(self._wire.assemble(events_in(self._gate.shown + self._gate.held)))

    def _held(self) -> Held | None:
        if self._open or not self._complete:
            return None
        gate, reply = self._gate, cache(self._draft)
        draft = Response(_raw(gate.held) + self._partial, 200, reply=reply)
        return gate.holding(draft, partial(self._join, reply))

    def _join(self, draft: Callable[[], Reply], second: Response) -> Response:
        wire, gate = self._wire, self._gate
        if not (second.stream and second.reply):
            raise ValueError("the second reply is no stream")
        if not gate.shown:
            return Response(second.stream, 200, reply=second.reply)
        frames, _ = wire.STREAM.cut(second.stream)
        last = max(index for index, frame in enumerate(frames) if frame.event is not None)
        shown = events_in(gate.shown)
        events = wire.join(shown, events_in(gate.held), events_in(frames), gate.gap)
        rest = b"".join(map(wire.STREAM.write, events)) + _raw(frames[last + 1 :])
        reply = wire.reply(wire.assemble(shown + events))
        reply = reply._replace(ids=draft().ids[:1] + second.reply().ids)
        return Response(rest, 200, reply=lambda: reply)

    def _end(self, held: Held | None, final: Response | None, error: Exception | None) -> Iterator[bytes]:
        self._open = True
        replaced = held and final and final is not held.draft
        if rest := final.value if final else _raw(self._gate.flush()) + self._partial:
            yield rest
        if error and not replaced:
            raise error


def _raw(frames: Iterable[Frame]) -> bytes:
    return b"".join(frame.raw for frame in frames)
