"""LangChain: `create_agent(model, tools, middleware=[MemoryMiddleware()])`."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
)
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from memagent.memory.reminder import TAG
from memagent.run import Call, Source, Tool, Turn
from memagent.settings import Options
from memagent.wire.events import Content, begin_with, renumbered
from memagent.wire.shapes import Json, Reply, kind_of, objects, string, text_of, tools_of, with_text

from ._bridge import Asked, Bridge, Dialect, Events, HarnessCall, HarnessStream, usage

__all__ = ["MemoryMiddleware"]

_SERVE_CLAUDE = ("anthropic", "bedrock", "bedrock_converse")
_THINKING = ("reasoning", "reasoning_content", "thinking", "redacted_thinking", "non_standard")
_CALLS = (
    "tool_call",
    "tool_call_chunk",
    "invalid_tool_call",
    "tool_use",
    "function_call",
    "custom_tool_call",
)


class MemoryMiddleware(AgentMiddleware[Any, Any, Any]):
    """Give a LangChain agent a memory. Put this last in `middleware`, so that it sees the final request."""

    def __init__(self, **settings: Unpack[Options]) -> None:
        super().__init__()
        dialect = Dialect[AnyMessage](
            _read, HumanMessage, _extend, "user", thinks=_thinks, without_thinking=_without_thinking
        )
        self._bridge = Bridge(dialect, settings)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if held := self._holding(request):
            return handler(held)
        call = self._bridge.prepare(_asked(request))
        return call.run(lambda messages: handler(_with_messages(request, messages)), _response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        if held := self._holding(request):
            return await handler(held)
        call = await self._bridge.aprepare(_asked(request))
        return await call.arun(lambda messages: handler(_with_messages(request, messages)), _response)

    def _holding(self, request: ModelRequest[Any]) -> ModelRequest[Any] | None:
        """Return the request with a model that can hold a draft, or None if no draft is to be held."""
        sidecar = self._bridge.sidecar
        if not (sidecar.agent and sidecar.services.schedule.sees_drafts and _is_plain(request.model)):
            return None
        return request.override(model=_holding_copy(request.model, self._bridge, _asked(request)))


def _with_messages(request: ModelRequest[Any], messages: list[AnyMessage]) -> ModelRequest[Any]:
    messages, settings = _cached(request.model, messages, request.model_settings)
    return request.override(messages=messages, model_settings=settings)


def _cached(model: object, sent: list[Any], options: Json) -> tuple[list[Any], Json]:
    """Move Anthropic's cache marker from a reminder, which no later request repeats, to just before it."""
    marker = ((getattr(model, "model_kwargs", None) or {}) | options).get("cache_control")
    if not (marker and "anthropic" in getattr(model, "_llm_type", "") and len(sent) > 1):
        return sent, options
    *earlier, last, note = sent
    if not (note.type == "human" and note.text.startswith(f"<{TAG}>") and (blocks := _blocks(last))):
        return sent, options
    blocks[-1].setdefault("cache_control", marker)
    return [*earlier, last.model_copy(update={"content": blocks}), note], options | {"cache_control": None}


def _is_plain(model: object) -> bool:
    """Say whether a model is a plain chat model.

    A configurable or bound model is only a runnable, so its tokens cannot be kept from the callbacks.
    """
    return isinstance(model, BaseChatModel)


def _asked(request: ModelRequest[Any]) -> Asked[AnyMessage]:
    model, system = request.model, request.system_prompt or ""
    options = vars(model) | (vars(model).get("model_kwargs") or {}) | request.model_settings
    name = string(options.get("model") or options.get("model_name") or options.get("model_id"))
    return Asked(
        request.messages, system, _tools(request), options, has_effects=not _is_plain(model), model=name
    )


def _tools(request: ModelRequest[Any]) -> Iterator[Tool]:
    for tool in request.tools:
        if isinstance(tool, dict):  # in a provider's own form
            yield from tools_of([tool])
            continue
        metadata = tool.metadata or {}
        hints = metadata.get("mcp", {}).get("tool", {}).get("annotations") or metadata
        yield Tool(tool.name, tool.description, hints.get("read_only_hint", hints.get("readOnlyHint")))
    if isinstance(output := request.response_format, AutoStrategy):
        output = ToolStrategy(output.schema)
    for spec in output.schema_specs if isinstance(output, ToolStrategy) else ():
        yield Tool(spec.name, spec.description, read_only=False)  # an output tool ends the run


def _read(messages: Sequence[AnyMessage]) -> list[Turn]:
    return [_turn(message, position) for position, message in enumerate(messages)]


def _response(response: ModelResponse[Any]) -> Reply:
    return Reply([_turn(next(message for message in response.result if isinstance(message, AIMessage)))])


def _result(result: ChatResult) -> Reply:
    message = result.generations[0].message
    tokens = getattr(message, "usage_metadata", None) or {}
    cache = tokens.get("input_token_details") or {}
    return Reply(
        [_turn(generation.message) for generation in result.generations],
        hosted=any(block["type"] == "server_tool_call" for block in message.content_blocks),
        model=message.response_metadata.get("model_name") or "",
        usage=usage(
            tokens.get("input_tokens", 0),
            tokens.get("output_tokens", 0),
            cached=cache.get("cache_read") or 0,
            written=cache.get("cache_creation") or 0,
        ),
    )


def _turn(message: BaseMessage, position: int = 0) -> Turn:
    if isinstance(message, AIMessage):
        calls = tuple(Call.of(c["name"], c["args"], c["id"] or "") for c in message.tool_calls)
        return Turn("agent", str(message.text), calls, signature=_signature(message), position=position)
    text = text_of(message.content)
    if isinstance(message, ToolMessage):
        # The status "success" only means that the tool did not raise, so its text must decide.
        failed = message.status == "error" or None
        return Turn("tool", text, call_id=message.tool_call_id, tool=message.name or "", failed=failed)
    # A summary comes as a human message, but a model wrote it, partly from tool output.
    human = isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs
    source: Source = "user" if human else "system" if message.type == "system" else "unknown"
    return Turn(source, text)


def _signature(message: AIMessage) -> str:
    """Return the signature of Claude's thinking in a message, or "".

    Other providers sign their reasoning too, but do not bind it to the messages before it.
    """
    if message.response_metadata.get("model_provider") not in _SERVE_CLAUDE:
        return ""
    for block in message.content_blocks:
        if block["type"] == "reasoning" and (signature := block.get("extras", {}).get("signature")):
            return str(signature)
        if block["type"] == "non_standard" and block["value"].get("type") == "redacted_thinking":
            return str(block["value"]["data"])
    return ""


def _thinks(message: AnyMessage) -> bool:
    in_fields = any(map(message.additional_kwargs.get, ("reasoning", "reasoning_content")))
    return in_fields or any(kind_of(block) in _THINKING for block in _blocks(message))


def _without_thinking(messages: list[AnyMessage], at: int) -> list[AnyMessage]:
    kept = [block for block in _blocks(messages[at]) if kind_of(block) not in _THINKING]
    return [*messages[:at], messages[at].model_copy(update={"content": kept or "…"}), *messages[at + 1 :]]


def _extend(message: AnyMessage, note: str) -> AnyMessage:
    return message.model_copy(update={"content": with_text(message.content, note, "text")})


def _holding_copy(model: BaseChatModel, bridge: Bridge[Any], asked: Asked[Any]) -> BaseChatModel:
    """Return a copy of `model` that can ask twice, while its callbacks see only one call.

    A middleware's `handler` is too late to stop a draft: by the time it returns, the reply's tokens have gone
    to every stream. They all pass through the run manager that LangChain gives to `_generate_with_cache`, so
    the copy replaces that method.
    """

    def generate(messages: list[Any], stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        def send(sent: list[Any], manager: Any = run_manager) -> ChatResult:
            sent, given = _cached(model, sent, options)
            return model._generate_with_cache(sent, stop=stop, run_manager=manager, **given)

        def again(sent: list[Any]) -> list[Any]:
            events: list[Any] = []
            result = send(sent, _Manager(run_manager, partial(_keep, events)))
            return [*events, result]

        call = bridge.prepare(replace(asked, messages=messages, system=""))
        if not (stream := _stream_of(call, model, async_api=False, run_manager=run_manager, **options)):
            return call.run(send, _result)
        manager = _Manager(run_manager, stream.take)
        try:
            result = call.run(partial(send, manager=manager), None)
        except Exception:
            manager.emit(stream.flush())
            raise
        *events, result = stream.take(result) + stream.end(again)
        manager.emit(events)
        return result

    async def agenerate(
        messages: list[Any], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Any:
        async def send(sent: list[Any], manager: Any = run_manager) -> ChatResult:
            sent, given = _cached(model, sent, options)
            return await model._agenerate_with_cache(sent, stop=stop, run_manager=manager, **given)

        async def again(sent: list[Any]) -> list[Any]:
            events: list[Any] = []
            result = await send(sent, _AsyncManager(run_manager, partial(_keep, events)))
            return [*events, result]

        call = await bridge.aprepare(replace(asked, messages=messages, system=""))
        if not (stream := _stream_of(call, model, async_api=True, run_manager=run_manager, **options)):
            return await call.arun(send, _result)
        manager = _AsyncManager(run_manager, stream.take)
        try:
            result = await call.arun(partial(send, manager=manager), None)
        except Exception:
            await manager.emit(stream.flush())
            raise
        *events, result = stream.take(result) + await stream.aend(again)
        await manager.emit(events)
        return result

    copy = model.model_copy()
    vars(copy).update(_generate_with_cache=generate, _agenerate_with_cache=agenerate)
    return copy


def _stream_of(
    call: HarnessCall[Any], model: BaseChatModel, **options: Any
) -> HarnessStream[Any, Any] | None:
    """Return what the model's callbacks are to pass through, or None if they need no watching."""
    if not options["run_manager"]:
        return None
    # A model may also report events of the streaming protocol that was not asked for. The user does not see
    # those, so they count as empty.
    asked_for = dict if model._should_use_protocol_streaming(**options) else _Token
    streams = asked_for is dict or model._should_stream(**options)

    def content_of(event: Any) -> Content:
        return _content_of(event) if streams and isinstance(event, asked_for) else Content()

    events = Events[Any](content_of, _join, lambda all: _result(all[-1]))
    return HarnessStream(call, events) if streams or call.holds_streams else None


class _Token(NamedTuple):
    """The arguments of `on_llm_new_token`."""

    token: Any
    options: dict[str, Any]


def _keep(events: list[Any], event: Any) -> list[Any]:
    """Collect an event of a second reply, and pass nothing on."""
    events.append(event)
    return []


class _Manager:
    """Stand in for a run manager, and pass on the events that `take` returns for each one that comes.

    An event is a `_Token`, a dict of the content-block protocol, or at last the `ChatResult`.
    """

    def __init__(self, manager: Any, take: Callable[[Any], list[Any]]) -> None:
        self._manager, self._take = manager, take

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def on_llm_new_token(self, token: Any, **options: Any) -> Any:
        return self.emit(self._take(_Token(token, options)))

    def on_stream_event(self, event: Json) -> Any:
        return self.emit(self._take(event))

    def emit(self, events: list[Any]) -> Any:
        for event in events:
            self._call_back(event)

    def _call_back(self, event: Any) -> Any:
        if isinstance(event, _Token):
            return self._manager.on_llm_new_token(event.token, **event.options)
        return self._manager.on_stream_event(event)


class _AsyncManager(_Manager):
    def get_sync(self) -> _Manager:
        return _Manager(self._manager.get_sync(), self._take)

    async def emit(self, events: list[Any]) -> None:
        for event in events:
            await self._call_back(event)


def _content_of(event: Any) -> Content:
    if isinstance(event, _Token):
        chunk = event.options.get("chunk")
        blocks = chunk.message.content_blocks if chunk else [{"type": "text", "text": event.token}]
    else:
        is_repeated = event["event"] == "content-block-finish"
        blocks = [] if is_repeated else objects([event.get("content") or event.get("delta")])
    kinds = {kind_of(block).removesuffix("-delta") for block in blocks}
    text = "".join(string(block.get("text")) for block in blocks)
    return Content(bool(text), not kinds.isdisjoint(_CALLS), text, not kinds.isdisjoint(_THINKING))


def _join(shown: list[Any], held: list[Any], second: list[Any], gap: str) -> list[Any]:
    draft, reply = (events[-1].generations[0].message for events in (held, second))
    dropped = _THINKING if _signature(reply) else ()
    if isinstance(draft.content, str) and isinstance(reply.content, str):
        kept: Any = draft.content
        added: Any = reply.content and gap + reply.content
    else:
        kept = list(takewhile(lambda block: kind_of(block) not in _CALLS, _blocks(draft)))
        while kept and kind_of(kept[-1]) in _THINKING:  # this thinking led to the stopped call
            kept.pop()
        added = [block for block in _blocks(reply) if kind_of(block) not in dropped]
        begin_with(gap, added, "text")
        for index, block in enumerate(added, len(_blocks(draft))):
            block.update({"index": index} if "index" in block else {})
    message = reply.model_copy(update={"content": kept + added, "id": draft.id})
    rest: list[Any] = _joined_blocks(shown, held, second, gap, dropped)
    if any(isinstance(event, _Token) for event in shown):  # the second reply came whole, so it is one chunk
        fields = message.model_dump(exclude={"type"}) | {"content": added, "chunk_position": "last"}
        rest.append(_Token(added, {"chunk": ChatGenerationChunk(message=AIMessageChunk(**fields))}))
    return [*rest, second[-1].model_copy(update={"generations": [ChatGeneration(message=message)]})]


def _joined_blocks(
    shown: list[Any], held: list[Any], second: list[Any], gap: str, dropped: Sequence[str]
) -> list[Json]:
    """Join the events of the content-block protocol, if there are any."""
    second = deepcopy(objects(second))
    ended = [event for event in second if event["event"] == "content-block-finish"]
    begin_with(gap, (event.get("delta") for event in second), "text")
    begin_with(gap, (event["content"] for event in ended), "text")
    thinking = {event["index"] for event in ended if kind_of(event["content"]) in dropped}
    return list(renumbered(objects(shown), objects(held), second, "index", thinking))


def _blocks(message: BaseMessage) -> list[Json]:
    parts = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": part} if isinstance(part, str) else dict(part) for part in parts if part]
