"""What all adapters share: reading a harness's messages, adding a note to them, and making the model call."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AbstractContextManager, AsyncExitStack, aclosing
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, islice, takewhile
from typing import Any, Generic, TypeVar

from memagent._support.faults import Faults
from memagent._support.lifecycle import off_loop
from memagent._support.text import digest
from memagent._support.usage import Usage
from memagent.intercept import patch
from memagent.intercept.context import Route, mark_handled, met, skipping
from memagent.run import Call, Request, Tool, Turn, UserTurns
from memagent.runtime.gate import Gate, Held
from memagent.runtime.messages import Note, Outgoing, Response
from memagent.runtime.model_call import ModelCall
from memagent.runtime.registry import Caller
from memagent.settings import Options, Settings
from memagent.sidecar import Sidecar
from memagent.wire.events import Content
from memagent.wire.shapes import Reply, drops_thinking, gpt_version, nested

M = TypeVar("M")  # the harness's message
R = TypeVar("R")  # the response of the harness's model
E = TypeVar("E")  # an event of that model's stream

# An option whose name ends in one of these makes the provider keep the history.
_ON_SERVER = ("previous_response_id", "previous_interaction_id", "conversation", "conversation_id")


@dataclass(frozen=True)
class Dialect(Generic[M]):
    """How to read and write one harness's messages."""

    read: Callable[[Sequence[M]], Iterable[Turn]]  # an agent turn's `position` is its first message's index
    write: Callable[[str], M]  # makes a user message
    extend: Callable[[M, str], M]  # returns a copy of a message with a text added at its end
    user_turns: UserTurns = "auto"
    inside: bool = False  # whether reminders go inside the last message from the start
    # Returns the turns of an HTTP request with these messages, if that blurs what `read` tells apart.
    reread: Callable[[Sequence[M], Request], Iterable[Turn]] | None = None
    # The errors that the harness's model raises for a reply that came but cannot be used.
    unusable: tuple[type[Exception], ...] = ()
    thinks: Callable[[M], bool] = lambda _: False  # whether a message holds the model's reasoning
    # Returns the messages without the thinking of the reply at a position.
    without_thinking: Callable[[list[M], int], list[M]] = lambda messages, _: messages


@dataclass(frozen=True)
class Asked(Generic[M]):
    """What the harness is about to send to its model."""

    messages: Sequence[M]
    system: str = ""
    tools: Iterable[Tool] = ()  # give a generator, so that a fault in reading them stays ours
    # The model's options, under the harness's names.
    options: Mapping[str, object] = field(default_factory=dict)
    run_id: str = ""  # the harness's own name for the run, if it has one
    follows: str = ""  # `follows` and `has_effects` mean the same as in `Request`
    has_effects: bool = False
    model: str = ""  # the name of the agent's model
    # `as_kept` and `acts_in_text` mean the same as in `Caller`.
    as_kept: Callable[[Turn], Turn] | None = None
    acts_in_text: bool = False


@dataclass(frozen=True)
class Events(Generic[E]):
    """How to read the events of one harness's stream. `content_of` and `join` are as in `wire.Wire`."""

    content_of: Callable[[E], Content]
    join: Callable[[list[E], list[E], list[E], str], list[E]]
    reply: Callable[[list[E]], Reply]


class _HarnessMessages(Generic[M]):
    endpoint = url = ""  # one adapter serves one model
    secrets: tuple[str, ...] = ()

    def __init__(self, dialect: Dialect[M], asked: Asked[M]) -> None:
        self._dialect, self._asked = dialect, asked
        self.original, self.inside = list(asked.messages), dialect.inside

    def read(self) -> Request:
        asked, tools = self._asked, tuple(self._asked.tools)
        turns = [
            *([Turn("system", asked.system)] if asked.system else []),
            *self._dialect.read(self.original),
        ]
        self.inside = self.inside or self._would_end_reasoning(turns)
        on_server = any(name.endswith(_ON_SERVER) and value for name, value in asked.options.items())
        return Request(
            turns,
            has_tools=bool(tools),
            tools=tools,
            follows=asked.follows,
            changeable=bool(turns) and turns[-1].source != "agent",
            signs=not asked.follows,
            has_effects=asked.has_effects or on_server or asked.options.get("web_search_options") is not None,
        )

    def write(self, notes: Sequence[Note]) -> list[M]:
        messages = list(self.original)
        for text, inside, before in notes:
            end = len(messages) if before is None else before
            if text and inside:
                messages[end - 1] = self._dialect.extend(messages[end - 1], text)
            elif text:
                messages.insert(end, self._dialect.write(text))
            else:
                messages = self._dialect.without_thinking(messages, end)
        return messages

    def _would_end_reasoning(self, turns: list[Turn]) -> bool:
        """Say whether a note in a message of its own would make the provider drop this turn's reasoning."""
        if not turns or turns[-1].source != "tool":
            return False
        replies = [t for t in takewhile(lambda t: t.source != "user", reversed(turns)) if t.source == "agent"]
        if any(reply.signature for reply in replies):
            return drops_thinking(self._asked.model)
        keeps_it = gpt_version(self._asked.model) >= (5, 6)
        return not keeps_it and any(self._dialect.thinks(self.original[reply.position]) for reply in replies)

    def client_config(self) -> None:
        return None


@dataclass
class HarnessCall(Generic[M]):
    """One model call of a harness: sync or async, whole or streamed, made as often as `ModelCall` asks.

    In each method, `send` calls the harness's model with the messages, and `reply` reads what it gave.
    """

    call: ModelCall[list[M]] | None  # None if the call is met later, as an HTTP request
    original: list[M]
    sending: Callable[[], AbstractContextManager[None]]
    faults: Faults
    unusable: tuple[type[Exception], ...] = ()
    _drafted: bool = field(default=False, init=False)

    @property
    def holds_streams(self) -> bool:
        return bool(self.call and self.call.holds != "nothing")

    def run(
        self, send: Callable[[list[M]], R], reply: Callable[[R], Reply] | None, held: Held | None = None
    ) -> R:
        """Make the model call, and return the response that the agent is to get.

        With no `reply`, the response is a stream, which the caller passes through a `HarnessStream`.
        """

        def once(outgoing: Outgoing[list[M]]) -> Response:
            try:
                return self._answered(send(outgoing.messages), reply)
            except Exception as error:
                return self._failed(error)

        with self.sending():
            return _value(self.call.run(once, held)) if self.call else send(self.original)

    async def arun(
        self,
        send: Callable[[list[M]], Awaitable[R]],
        reply: Callable[[R], Reply] | None,
        held: Held | None = None,
    ) -> R:
        async def once(outgoing: Outgoing[list[M]]) -> Response:
            try:
                return self._answered(await send(outgoing.messages), reply)
            except Exception as error:
                return self._failed(error)

        with self.sending():
            return _value(await self.call.arun(once, held)) if self.call else await send(self.original)

    def stream(self, send: Callable[[list[M]], Iterable[E]], events: Events[E]) -> Iterator[E]:
        """Yield the events of the one reply that the agent is to get."""

        def start(messages: list[M]) -> Iterator[E]:
            source = iter(send(messages))
            return chain(list(islice(source, 1)), source)  # the first event sends the request

        stream = HarnessStream(self, events)
        try:
            for event in self.run(start, None):
                yield from stream.take(event)
        except Exception:
            yield from stream.flush()
            raise
        yield from stream.end(lambda messages: list(send(messages)))

    async def astream(
        self, send: Callable[[list[M]], AsyncIterator[E]], events: Events[E]
    ) -> AsyncGenerator[E]:
        def opened(messages: list[M]) -> AsyncIterator[E]:
            if isinstance(source := send(messages), AsyncGenerator):
                stack.push_async_callback(source.aclose)
            return source

        async def start(messages: list[M]) -> tuple[E | None, AsyncIterator[E]]:
            return await anext(source := opened(messages), None), source

        async def again(messages: list[M]) -> list[E]:
            return [event async for event in opened(messages)]

        stream = HarnessStream(self, events)
        async with AsyncExitStack() as stack:
            first, rest = await self.arun(start, None)
            for event in [] if first is None else stream.take(first):
                yield event
            async for event in await stack.enter_async_context(aclosing(stream.athrough(rest, again))):
                yield event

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
            # The second reply is final even if it is unusable. If it counted as a failed request, the stopped
            # draft would be carried out instead.
            return Response(error, 200, reply=lambda: Reply([Turn("agent", "")]))
        return Response(error, *refusal_in(error))


class HarnessStream(Generic[M, E]):
    """Let a stream's text through at once, and hold its calls. Each method returns the events to pass on.

    `again` sends the messages that follow a stop, and returns all events of that reply.
    """

    def __init__(self, call: HarnessCall[M], events: Events[E]) -> None:
        self._call, self._events = call, events
        self._gate: Gate[E] = call.call.gate() if call.call else Gate("nothing", has_tools=False)
        self.flush = self._gate.flush  # releases the held events if the stream breaks

    def take(self, event: E) -> list[E]:
        content = Content(calls=True)  # an event that we cannot read waits, with all that follow it
        with self._call.faults.shield("reply"):
            content = self._events.content_of(event) if self._call.holds_streams else content
        return self._gate.take(event, content)

    def end(self, again: Callable[[list[M]], list[E]]) -> list[E]:
        return self._call.run(again, self._events.reply, held) if (held := self._held()) else self.flush()

    async def aend(self, again: Callable[[list[M]], Awaitable[list[E]]]) -> list[E]:
        held = self._held()
        return await self._call.arun(again, self._events.reply, held) if held else self.flush()

    async def athrough(
        self, source: AsyncIterator[E], again: Callable[[list[M]], Awaitable[list[E]]]
    ) -> AsyncGenerator[E]:
        try:
            async for event in source:
                for passing in self.take(event):
                    yield passing
        except Exception:
            for event in self.flush():
                yield event
            raise
        for event in await self.aend(again):
            yield event

    def _held(self) -> Held | None:
        """Return the draft of a stream that has ended. If it is too late to stop it, record it instead."""
        gate = self._gate
        reply = cache(partial(self._events.reply, gate.shown + gate.held))
        if gate.can_stop:
            return gate.holding(Response(gate.held, 200, reply=reply), self._join)
        self._call.record_reply(reply)
        return None

    def _join(self, second: Response) -> Response:
        if not (gate := self._gate).shown:
            return second
        rest = self._events.join(gate.shown, gate.held, second.value, gate.gap)
        reply = self._events.reply(gate.shown + rest)
        return Response(rest, 200, reply=lambda: reply)


def refusal_in(error: Exception) -> tuple[int, str]:
    """Return the status and text of a provider's error, which each framework wraps in one of its own."""
    for cause in (error, error.__cause__, error.__context__):
        response = getattr(cause, "response", None)
        statuses = (
            getattr(cause, "status_code", None),
            getattr(response, "status_code", None),  # requests
            nested(response, "ResponseMetadata", "HTTPStatusCode"),  # boto3
            getattr(cause, "code", None),  # google-genai
        )
        if status := next((s for s in statuses if isinstance(s, int) and 400 <= s < 600), 0):
            return status, f"{error} {cause}"
    return 0, ""


def _value(response: Response) -> Any:
    if isinstance(response.value, Exception):
        raise response.value
    return response.value


class Bridge(Generic[M]):
    def __init__(self, dialect: Dialect[M], options: Options) -> None:
        self.sidecar = Sidecar.of(Settings.load(**options))
        self.sidecar.settings.check_names()
        self._dialect = dialect

    def prepare(self, asked: Asked[M]) -> HarnessCall[M]:
        mark_handled()
        caller, dialect = self._caller(asked), self._dialect
        if not self.sidecar.agent:
            # Only an HTTP request shows the agent's client and key, so meet the call as the decorator does.
            caller.reread = partial(dialect.reread, asked.messages) if dialect.reread else None
            caller.as_kept = asked.as_kept
            routed = partial(patch.routed, Route(self.sidecar, caller))
            return HarnessCall(None, list(asked.messages), routed, self.sidecar.faults)
        messages = _HarnessMessages(dialect, asked)
        call = ModelCall(self.sidecar.services, self.sidecar.runs, messages, caller)
        # A decorator around the harness must not meet this call again.
        return HarnessCall(call, list(asked.messages), met, self.sidecar.faults, dialect.unusable)

    async def aprepare(self, asked: Asked[M]) -> HarnessCall[M]:
        if not self.sidecar.agent:
            return self.prepare(asked)
        return await off_loop(partial(self.prepare, asked), HarnessCall.abandon)

    def _caller(self, asked: Asked[M]) -> Caller:
        caller = self.sidecar.caller()
        caller.run_id = caller.run_id or asked.run_id
        caller.user_turns, caller.acts_in_text = self._dialect.user_turns, asked.acts_in_text
        caller.only_pins = bool(self.sidecar.agent) and skipping()
        return caller


def dropped_reply(before: Sequence[Turn]) -> Turn:
    """Return a stand-in for a reply that the harness did not keep. Its id is unique to its history."""
    return Turn("agent", "", (Call.of("", "", digest(repr(before))),))


def usage(
    input_tokens: int, output_tokens: int, *, cached: int = 0, written: int = 0, cost: float | None = None
) -> Usage:
    """Make a `Usage` from a harness's counts, whose `input_tokens` include cache reads and writes."""
    return Usage(
        fresh_tokens=input_tokens - cached,
        written_tokens=written,
        cached_tokens=cached,
        output_tokens=output_tokens,
        cost=cost or None,  # a harness that knows no price says 0
    )
