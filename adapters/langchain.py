"""LangChain: `create_agent(model, tools, middleware=[MemoryMiddleware()])`."""

from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatResult

from memagent.run import Call, Source, Tool, Turn
from memagent.settings import Options
from memagent.wire.shapes import Reply, text_of, tools_of, with_text

from ._bridge import Asked, Bridge, Dialect, usage

__all__ = ["MemoryMiddleware"]

_SERVE_CLAUDE = ("anthropic", "bedrock", "bedrock_converse")
_Read = Callable[[ChatResult], Reply]


class MemoryMiddleware(AgentMiddleware[Any, Any, Any]):
    """Put it last in `middleware`, so that it sees each request as the model will."""

    def __init__(self, **settings: Unpack[Options]) -> None:
        super().__init__()
        self._bridge = Bridge(Dialect[AnyMessage](_read, HumanMessage, _extend, "user"), settings)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if held := self._holding(request):
            return handler(held)
        call = self._bridge.prepare(_asked(request))
        return call.run(lambda messages: handler(request.override(messages=messages)), _response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        if held := self._holding(request):
            return await handler(held)
        call = await self._bridge.aprepare(_asked(request))
        return await call.arun(lambda messages: handler(request.override(messages=messages)), _response)

    def _holding(self, request: ModelRequest[Any]) -> ModelRequest[Any] | None:
        """The request with a model that can hold a draft, if the preset has use for one."""
        sidecar = self._bridge.sidecar
        if not (sidecar.agent and sidecar.services.schedule.sees_drafts and _is_plain(request.model)):
            return None
        return request.override(model=_holding_copy(request.model, self._bridge, _asked(request), _result))


def _is_plain(model: object) -> bool:
    """A configurable or bound model is only a runnable, so its tokens cannot be kept from the callbacks."""
    return isinstance(model, BaseChatModel)


def _asked(request: ModelRequest[Any]) -> Asked[AnyMessage]:
    model, system = request.model, request.system_prompt or ""
    options = vars(model) | (vars(model).get("model_kwargs") or {}) | request.model_settings
    return Asked(request.messages, system, _tools(request), options, has_effects=not _is_plain(model))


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
        yield Tool(spec.name, spec.description, read_only=False)  # it ends the run, whatever its name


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
        # "success" only means that the tool did not raise, so there the text decides.
        failed = message.status == "error" or None
        return Turn("tool", text, call_id=message.tool_call_id, tool=message.name or "", failed=failed)
    # A summary comes as a human message, but a model wrote it, partly from tool output.
    human = isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs
    source: Source = "user" if human else "system" if message.type == "system" else "unknown"
    return Turn(source, text)


def _signature(message: AIMessage) -> str:
    """Other providers sign their reasoning too, but do not bind it to the messages before it."""
    if message.response_metadata.get("model_provider") not in _SERVE_CLAUDE:
        return ""
    for block in message.content_blocks:
        if block["type"] == "reasoning" and (signature := block.get("extras", {}).get("signature")):
            return str(signature)
        if block["type"] == "non_standard" and block["value"].get("type") == "redacted_thinking":
            return str(block["value"]["data"])
    return ""


def _extend(message: AnyMessage, note: str) -> AnyMessage:
    return message.model_copy(update={"content": with_text(message.content, note, "text")})


def _holding_copy(model: BaseChatModel, bridge: Bridge[Any], asked: Asked[Any], read: _Read) -> BaseChatModel:
    """Return a copy of `model` that can be asked twice beneath its callbacks, which then see only one call.

    A middleware's `handler` is too late for that: by the time it returns, the reply's tokens have gone to
    every stream. They all pass through the run manager that LangChain gives to `_generate_with_cache`.
    """

    def generate(messages: list[Any], stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        call, gate = bridge.prepare(replace(asked, messages=messages, system="")), _Gate(run_manager)
        send: Callable[..., Any] = partial(model._generate_with_cache, stop=stop, **options)
        if not call.buffers:
            streams = model._should_stream(async_api=False, run_manager=run_manager, **options)
            result = call.run(partial(send, run_manager=run_manager), None if streams else read)
            if streams:
                call.record_reply(partial(read, result))
            return result
        try:
            gate.kept, result = call.run(
                lambda sent: (gate.anew(), send(sent, run_manager=gate)), lambda got: read(got[1])
            )
        finally:
            for emit in gate.kept:
                emit()
        return result

    async def agenerate(
        messages: list[Any], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Any:
        call, gate = await bridge.aprepare(replace(asked, messages=messages, system="")), _Gate(run_manager)
        send: Callable[..., Any] = partial(model._agenerate_with_cache, stop=stop, **options)
        if not call.buffers:
            streams = model._should_stream(async_api=True, run_manager=run_manager, **options)
            result = await call.arun(partial(send, run_manager=run_manager), None if streams else read)
            if streams:
                call.record_reply(partial(read, result))
            return result

        async def gated(sent: list[Any]) -> tuple[list[Callable[[], Any]], ChatResult]:
            return gate.anew(), await send(sent, run_manager=gate)

        try:
            gate.kept, result = await call.arun(gated, lambda got: read(got[1]))
        finally:
            for emit in gate.kept:
                await emit()
        return result

    copy = model.model_copy()
    vars(copy).update(_generate_with_cache=generate, _agenerate_with_cache=agenerate)
    return copy


class _Gate:
    """Stands in for a run manager, sync or async, and keeps back the tokens that it is given."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self.kept: list[Callable[[], Any]] = []

    def anew(self) -> list[Callable[[], Any]]:
        self.kept = []
        return self.kept

    def get_sync(self) -> "_Gate":
        return self

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._manager, name)
        return partial(self._keep, found) if name in ("on_llm_new_token", "on_stream_event") else found

    def _keep(self, emit: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "_Gate":
        self.kept.append(partial(emit, *args, **kwargs))
        return self

    def __await__(self) -> Generator[None]:
        yield from ()
