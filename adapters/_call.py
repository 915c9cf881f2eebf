"""One model call of a harness: sync or async, whole or streamed, made as often as `ModelCall` asks."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, AsyncExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import Any, Generic, TypeVar

from memagent.run import Turn
from memagent.runtime.messages import Outgoing, Response
from memagent.runtime.model_call import ModelCall
from memagent.wire.shapes import Reply

M = TypeVar("M")  # the harness's message
R = TypeVar("R")  # its model's response
E = TypeVar("E")  # an event of its stream


@dataclass
class HarnessCall(Generic[M]):
    """In each method, `send` calls the harness's model with the messages, and `reply` reads what it gave."""

    call: ModelCall[list[M]] | None  # None if the call is met later, as an HTTP request
    original: list[M]
    sending: Callable[[], AbstractContextManager[None]]
    unusable: tuple[type[Exception], ...] = ()
    _drafted: bool = field(default=False, init=False)

    @property
    def buffers(self) -> bool:
        return bool(self.call and self.call.buffers)

    def run(self, send: Callable[[list[M]], R], reply: Callable[[R], Reply] | None) -> R:
        """With no `reply`, the harness reads the response as it comes, and `record_reply` is told of it."""

        def once(outgoing: Outgoing[list[M]]) -> Response:
            try:
                return self._answered(send(outgoing.messages), reply)
            except Exception as error:
                return self._failed(error)

        with self.sending():
            return _value(self.call.run(once)) if self.call else send(self.original)

    async def arun(self, send: Callable[[list[M]], Awaitable[R]], reply: Callable[[R], Reply] | None) -> R:
        async def once(outgoing: Outgoing[list[M]]) -> Response:
            try:
                return self._answered(await send(outgoing.messages), reply)
            except Exception as error:
                return self._failed(error)

        with self.sending():
            return _value(await self.call.arun(once)) if self.call else await send(self.original)

    def stream(
        self, send: Callable[[list[M]], Iterable[E]], reply: Callable[[list[E]], Reply]
    ) -> Iterator[E]:
        """Yield the events of the reply that the agent is to get, and of no other."""
        events: list[E] = []

        def start(messages: list[M]) -> tuple[list[E], Iterator[E]]:
            nonlocal events
            events, stream = [], iter(send(messages))
            for event in islice(stream, None if self.buffers else 1):  # the first one sends the request
                events.append(event)
            return events, stream

        try:
            events, rest = self.run(start, (lambda read: reply(read[0])) if self.buffers else None)
        except Exception:
            yield from events  # as far as it came
            raise
        yield from events
        if not self.buffers:
            for event in rest:
                events.append(event)
                yield event
            self.record_reply(partial(reply, events))

    async def astream(
        self, send: Callable[[list[M]], AsyncIterator[E]], reply: Callable[[list[E]], Reply]
    ) -> AsyncGenerator[E]:
        events: list[E] = []

        async def start(messages: list[M]) -> tuple[list[E], AsyncIterator[E]]:
            nonlocal events
            events, stream = [], send(messages)
            if isinstance(stream, AsyncGenerator):
                opened.push_async_callback(stream.aclose)
            async for event in stream:
                events.append(event)
                if not self.buffers:
                    break
            return events, stream

        async with AsyncExitStack() as opened:
            try:
                events, rest = await self.arun(start, (lambda read: reply(read[0])) if self.buffers else None)
            except Exception:
                for event in events:
                    yield event
                raise
            for event in events:
                yield event
            if not self.buffers:
                async for event in rest:
                    events.append(event)
                    yield event
                self.record_reply(partial(reply, events))

    def outgoing(self) -> list[M]:
        """Return the messages to send, for a harness that makes the call itself."""
        return self.call.outgoing().messages if self.call else self.original

    def record_reply(self, read: Callable[[], Reply]) -> None:
        if self.call:
            self.call.record_reply(read)

    def abandon(self) -> None:
        if self.call:
            self.call.abandon()

    def _answered(self, value: R, reply: Callable[[R], Reply] | None) -> Response:
        self._drafted = True
        return Response(value, 200, reply=cache(partial(reply, value)) if reply else None)

    def _failed(self, error: Exception) -> Response:
        if self._drafted and isinstance(error, self.unusable):
            # The second reply is final. Were this a failure, the stopped draft would be carried out.
            return Response(error, 200, reply=lambda: Reply([Turn("agent", "")]))
        # Each framework wraps the provider's error in one of its own.
        statuses = (
            getattr(cause, "status_code", None) for cause in (error, error.__cause__, error.__context__)
        )
        return Response(error, next((s for s in statuses if isinstance(s, int) and s >= 400), 0))


def _value(response: Response) -> Any:
    if isinstance(response.value, Exception):
        raise response.value
    return response.value
