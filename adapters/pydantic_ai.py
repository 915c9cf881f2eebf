"""Pydantic AI: `Agent(model, capabilities=[MemoryCapability()])`."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from typing import Any, Unpack, cast

from pydantic_ai import RunContext
from pydantic_ai import messages as pai
from pydantic_ai._parts_manager import ModelResponsePartsManager
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from memagent.memory.reminder import TAG
from memagent.run import Call, Request, Tool, Turn
from memagent.settings import Options
from memagent.wire.events import Content
from memagent.wire.shapes import Reply

from ._bridge import Asked, Bridge, Dialect, Events, HarnessCall, HarnessStream, usage

__all__ = ["MemoryCapability"]

# By the time that a model gets them, feedback on a rejected output and summaries are user prompts.
_FEEDBACK = ("<pyai:validation_errors>", "<pyai:retry_feedback>")
_SUMMARY = "<pyai:conversation_summary"
_OUTPUT_TOOL = "final_result"
_CACHE_AT_END = ("anthropic_cache", "anthropic_cache_messages")  # the settings that mark the last block


class MemoryCapability(AbstractCapability[Any]):
    def __init__(self, **settings: Unpack[Options]) -> None:
        dialect = Dialect[pai.ModelMessage](
            _read, _write, _extend, "user", reread=_reread, thinks=_thinks, without_thinking=_without_thinking
        )
        self._bridge = Bridge(dialect, settings)

    def get_wrapper_model(self, model: Model) -> Model:
        """Wrap the model, since a wrapper, unlike a hook, sees the final messages and can send them twice."""
        return _Reminded(model, self._bridge)


class _Reminded(WrapperModel):
    def __init__(self, wrapped: Model, bridge: Bridge[pai.ModelMessage]) -> None:
        super().__init__(wrapped)
        self._bridge = bridge

    async def request(
        self,
        messages: list[pai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> pai.ModelResponse:
        call = await self._prepare(messages, model_settings, model_request_parameters)
        return await call.arun(
            lambda sent: self.wrapped.request(*self._cached(sent, model_settings, model_request_parameters)),
            _reply,
        )

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[pai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        def send(sent: list[pai.ModelMessage]) -> AbstractAsyncContextManager[StreamedResponse]:
            cached = self._cached(sent, model_settings, model_request_parameters)
            return self.wrapped.request_stream(*cached, run_context)

        async def again(sent: list[pai.ModelMessage]) -> list[Any]:
            async with send(sent) as second:
                return [event async for event in _events(second)]

        call = await self._prepare(messages, model_settings, model_request_parameters)
        async with AsyncExitStack() as stack:
            stream = await call.arun(lambda sent: stack.enter_async_context(send(sent)), None)
            gated = None
            if call.holds_streams:
                source = await stack.enter_async_context(aclosing(_events(stream)))
                events = HarnessStream(call, Events(_content_of, _join, lambda all: _reply(all[-1])))
                gated = _Gated(
                    stream, await stack.enter_async_context(aclosing(events.athrough(source, again)))
                )
                stream = cast("StreamedResponse", gated)
            try:
                yield stream
            finally:  # the run keeps the part of a reply that came before an interruption
                if not (gated and gated.response):
                    call.record_reply(lambda: _reply(stream.get()))

    def _cached(
        self, sent: list[pai.ModelMessage], settings: ModelSettings | None, given: ModelRequestParameters
    ) -> tuple[list[pai.ModelMessage], ModelSettings | None, ModelRequestParameters]:
        """Move Anthropic's cache marker from a reminder, which no later request repeats, to before it."""
        parts = sent[-1].parts if len(sent) > 1 else ()
        note = parts[0].content if len(parts) == 1 and isinstance(parts[0], pai.UserPromptPart) else ""
        if self.system != "anthropic" or not (isinstance(note, str) and note.startswith(f"<{TAG}>")):
            return sent, settings, given
        resolved = self.wrapped.prepare_request(settings, given)[0] or {}
        own: Any = {name: value for name, value in resolved.items() if name.startswith("anthropic_cache")}
        if not (ttl := next(filter(None, map(own.get, _CACHE_AT_END)), None)):
            return sent, settings, given
        point = pai.UserPromptPart([pai.CachePoint(ttl="5m" if ttl is True else ttl), note])
        moved: Any = {**(settings or {}), **own, **dict.fromkeys(_CACHE_AT_END, False)}
        return [*sent[:-1], pai.ModelRequest([point])], moved, given

    async def _prepare(
        self, messages: list[pai.ModelMessage], settings: ModelSettings | None, given: ModelRequestParameters
    ) -> HarnessCall[pai.ModelMessage]:
        system = "\n\n".join(part.content for part in given.instruction_parts or ())
        options = {**(self.wrapped.settings or {}), **(settings or {})}
        return await self._bridge.aprepare(
            Asked(messages, system, _tools(given), options, model=self.model_name)
        )


async def _events(stream: StreamedResponse) -> AsyncGenerator[Any]:
    """Yield a stream's events, and then its whole response."""
    async for event in stream:
        yield event
    yield stream.get()


@StreamedResponse.register
class _Gated:
    """Stand in for a model's stream, and show only the events and parts that have passed the gate."""

    response: pai.ModelResponse | None = None  # set once the stream has ended
    final_result_event: pai.FinalResultEvent | None = None

    def __init__(self, stream: StreamedResponse, events: AsyncIterator[Any]) -> None:
        shown = ModelResponsePartsManager(model_request_parameters=stream.model_request_parameters)
        vars(self).update(_stream=stream, _shown=shown, _events=self._read(events))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __setattr__(self, name: str, value: object) -> None:
        if hasattr(_Gated, name):
            super().__setattr__(name, value)
        else:
            setattr(self._stream, name, value)

    def __aiter__(self) -> Any:
        return self._events

    @property
    def usage(self) -> RequestUsage:
        return (self.response or self._stream).usage

    def get(self) -> pai.ModelResponse:
        if self.response:
            return self.response
        draft: pai.ModelResponse = self._stream.get()
        parts, cancelled = self._shown.get_parts(), self._stream.cancelled
        return replace(draft, parts=parts, state="interrupted" if cancelled else "incomplete")

    async def _read(self, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for event in events:
            if isinstance(event, pai.ModelResponse):
                self.response = event
                continue
            if isinstance(event, pai.FinalResultEvent):
                self.final_result_event = event
            self._shown.apply_event(event)
            yield event


def _content_of(event: Any) -> Content:
    if isinstance(event, pai.PartEndEvent | pai.ModelResponse):
        return Content()
    piece = event.part if isinstance(event, pai.PartStartEvent) else getattr(event, "delta", None)
    if isinstance(piece, pai.TextPart | pai.TextPartDelta):
        return Content(True, text=piece.content if isinstance(piece, pai.TextPart) else piece.content_delta)
    thinks = isinstance(piece, pai.ThinkingPart | pai.ThinkingPartDelta)
    return Content(not thinks, isinstance(piece, pai.ToolCallPart), thinks=thinks)


def _join(shown: list[Any], held: list[Any], second: list[Any], gap: str) -> list[Any]:
    """Return the events that continue a stopped draft's stream with the second reply.

    That reply has already come whole, so each of its parts is sent in one piece.
    """
    begun = {event.index for event in shown if isinstance(event, pai.PartStartEvent)}
    draft, reply = held[-1], second[-1]
    parts, signed = list(draft.parts[: len(begun)]), bool(_turn(reply).signature)
    events = [event for event in held if getattr(event, "index", None) in begun]
    for part in reply.parts:
        if isinstance(part, pai.TextPart):
            part, gap = replace(part, content=gap + part.content), ""
        if not (signed and isinstance(part, pai.ThinkingPart)):
            events += [kind(index=len(parts), part=part) for kind in (pai.PartStartEvent, pai.PartEndEvent)]
            parts.append(part)
    if not any(isinstance(event, pai.FinalResultEvent) for event in shown):
        events += [event for event in second if isinstance(event, pai.FinalResultEvent)]
    return [*events, replace(reply, parts=parts)]


def _tools(parameters: ModelRequestParameters) -> Iterator[Tool]:
    for tool in parameters.function_tools:
        yield Tool(
            tool.name, tool.description or "", tool.annotations.read_only if tool.annotations else None
        )
    for tool in parameters.output_tools:
        yield Tool(tool.name, tool.description or "", read_only=False)  # an output tool ends the run


def _read(messages: Sequence[pai.ModelMessage]) -> Iterator[Turn]:
    return _attributed(messages, _turns(messages))


def _reread(messages: Sequence[pai.ModelMessage], request: Request) -> Iterator[Turn]:
    return _attributed(messages, request.turns)


def _turns(messages: Sequence[pai.ModelMessage]) -> Iterator[Turn]:
    for position, message in enumerate(messages):
        if isinstance(message, pai.ModelResponse):
            yield _turn(message)._replace(position=position)
            continue
        for part in message.parts:
            if isinstance(part, pai.BaseToolReturnPart):
                text = part.model_response_str(wrap_if_error=False)
                failed = part.outcome in ("failed", "retried", "denied") or None
                yield Turn("tool", text, call_id=part.tool_call_id, tool=part.tool_name, failed=failed)
            elif isinstance(part, pai.SystemPromptPart):
                yield Turn("system", part.content)
            elif isinstance(part, pai.UserPromptPart):
                yield Turn("user", "\n".join(map(_text, _items(part))))


def _attributed(messages: Sequence[pai.ModelMessage], turns: Iterable[Turn]) -> Iterator[Turn]:
    """Take the user's authority from each user prompt that a tool or the framework may have written."""
    returns = (part for m in messages for part in m.parts if isinstance(part, pai.ToolReturnPart))
    endings = {p.tool_call_id for p in returns if p.tool_name.startswith(_OUTPUT_TOOL)}
    after_tool = ended = False
    for turn in turns:
        if turn.source == "agent":
            after_tool = ended = False
        elif turn.source == "tool":
            after_tool, ended = True, ended or turn.call_id in endings or turn.tool.startswith(_OUTPUT_TOOL)
        if turn.source != "user":
            yield turn
        elif any(tag in turn.text for tag in _FEEDBACK):
            yield Turn("tool", turn.text, failed=True)
        else:  # A tool's extra content is a user prompt too, so within a run we cannot tell whose one is.
            is_unknown = (after_tool and not ended) or turn.text.startswith(_SUMMARY)
            yield turn._replace(source="unknown") if is_unknown else turn


def _items(part: pai.UserPromptPart) -> Sequence[pai.UserContent]:
    return [part.content] if isinstance(part.content, str) else part.content


def _text(item: pai.UserContent) -> str:
    if isinstance(item, str):
        return item
    return item.content if isinstance(item, pai.TextContent) else f"[{item.kind}]"


def _reply(response: pai.ModelResponse) -> Reply:
    used = response.usage
    native = any(isinstance(part, pai.NativeToolCallPart) for part in response.parts)
    return Reply(
        [_turn(response)],
        hosted=native or response.state in ("suspended", "interrupted"),
        model=response.model_name or "",
        usage=usage(
            used.input_tokens,
            used.output_tokens,
            cached=used.cache_read_tokens,
            written=used.cache_write_tokens,
        ),
    )


def _turn(response: pai.ModelResponse) -> Turn:
    calls = tuple(Call.of(c.tool_name, c.args_as_json_str(), c.tool_call_id) for c in response.tool_calls)
    # Other providers sign their reasoning too, but do not bind it to the messages before it.
    binds = response.provider_name == "anthropic" or "claude" in (response.model_name or "")
    signed = (part.signature for part in response.parts if binds and isinstance(part, pai.ThinkingPart))
    return Turn("agent", response.text or "", calls, signature=next(filter(None, signed), ""))


def _thinks(message: pai.ModelMessage) -> bool:
    return any(isinstance(part, pai.ThinkingPart) for part in message.parts)


def _without_thinking(messages: list[pai.ModelMessage], at: int) -> list[pai.ModelMessage]:
    reply = cast("pai.ModelResponse", messages[at])
    kept: list[Any] = [part for part in reply.parts if not isinstance(part, pai.ThinkingPart)]
    return [*messages[:at], replace(reply, parts=kept or [pai.TextPart("…")]), *messages[at + 1 :]]


def _write(note: str) -> pai.ModelMessage:
    return pai.ModelRequest([pai.UserPromptPart(note)])


def _extend(message: pai.ModelMessage, note: str) -> pai.ModelMessage:
    """Add a note to a message's last part, since a new part would be sent as a message of its own."""
    assert isinstance(message, pai.ModelRequest)
    *parts, last = message.parts
    if isinstance(last, pai.ToolReturnPart) and last.tool_kind is None:  # other kinds have a fixed shape
        text = f"{last.model_response_str(wrap_if_error=False)}\n\n{note}"
        content = [text, *last.files] if last.files else text
        result = pai.ToolReturnPart(last.tool_name, content, last.tool_call_id, outcome=last.outcome)
        return replace(message, parts=[*parts, result])
    if isinstance(last, pai.UserPromptPart):
        return replace(message, parts=[*parts, replace(last, content=[*_items(last), note])])
    return replace(message, parts=[*parts, last, pai.UserPromptPart(note)])
