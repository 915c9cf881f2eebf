"""OpenAI Agents SDK: `Agent(model=MemoryModel(model))`, or a `MemoryFilter` on the input of any model."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any, Unpack
from weakref import WeakValueDictionary

from agents import Agent, Handoff, Model, ModelResponse, RunContextWrapper, RunHooks
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.run import CallModelData, ModelInputData

from memagent.run import Tool, Turn
from memagent.settings import Options
from memagent.wire import responses
from memagent.wire.shapes import Json, Reply, kind_of, string, with_text

from ._bridge import Asked, Bridge, Dialect, Events, HarnessCall, usage

__all__ = ["MemoryFilter", "MemoryModel"]

# The filter hands its call to the hook through this variable, since they share only their asyncio task.
_CALL: ContextVar[HarnessCall[Any] | None] = ContextVar("memagent_agents_call", default=None)
_DELEGATED = ("close", "get_retry_advice", "_cleanup_on_run_end", "_get_request_settings")
_TOOL_RAISED = "An error occurred while running the tool"  # how the SDK's own error function begins


class MemoryModel(Model):
    """Stand in for any model of the SDK. Unlike a filter, this makes the call, so it can stop a draft."""

    def __init__(self, wrapped: Model, /, **settings: Unpack[Options]) -> None:
        if not isinstance(wrapped, Model):
            raise TypeError(f"pass a Model, such as OpenAIProvider().get_model(name), not {wrapped!r}")
        self.wrapped = wrapped
        self._bridge = Bridge(_DIALECT, settings)
        vars(self).update({name: getattr(wrapped, name) for name in _DELEGATED})

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "wrapped"), name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        given = _named(args, kwargs)
        call = await self._bridge.aprepare(_asked(given, self.wrapped))
        final: ModelResponse = await call.arun(
            lambda items: _with_input(self.wrapped.get_response, args, kwargs, items),
            lambda response: self._reply(given, response.output, response.usage, response.response_id),
        )
        return final

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        def reply(events: list[Any]) -> Reply:
            response = next(event.response for event in events if event.type == "response.completed")
            done = [event.item for event in events if event.type == "response.output_item.done"]
            return self._reply(given, response.output or done, response.usage, response.id)

        given = _named(args, kwargs)
        call = await self._bridge.aprepare(_asked(given, self.wrapped))
        stream = call.astream(
            lambda items: _with_input(self.wrapped.stream_response, args, kwargs, items),
            Events(lambda event: responses.content_of(_plain(event)), _join, reply),
        )
        async with aclosing(stream):
            async for event in stream:
                yield event

    def _reply(self, given: Json, output: list[Any], used: Any, response_id: str | None) -> Reply:
        items = [item.model_dump(exclude_unset=True) for item in output]
        kept_as = "" if response_id == FAKE_RESPONSES_ID else response_id  # Chat Completions keeps nothing
        reply = Reply(
            [turn for turn in _read(items) if turn.source == "agent"][-1:] or [Turn("agent", "")],
            ids=(kept_as or "", given.get("conversation_id") or ""),
            hosted=responses.reply({"output": items}).hosted,
            model=str(getattr(self.wrapped, "model", "")).rpartition("/")[2],
        )
        if not used:
            return reply
        cached = getattr(used.input_tokens_details, "cached_tokens", 0) or 0
        return reply._replace(usage=usage(used.input_tokens, used.output_tokens, cached=cached))


class MemoryFilter(RunHooks[Any]):
    """Add reminders to the input of any model, as the run's `call_model_input_filter`.

    If the server holds the history, pass it as the run's `hooks` too, because a filter sees no replies.
    """

    def __init__(self, **settings: Unpack[Options]) -> None:
        self._bridge = Bridge(_DIALECT, settings)
        self._bridge.sidecar.require_model("this adapter cannot borrow the agent's model")
        # This maps call ids to their responses. A run keeps its responses alive, so they go when it ends.
        self._replies: WeakValueDictionary[str, ModelResponse] = WeakValueDictionary()

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        _CALL.set(None)
        items, instructions = data.model_data.input, data.model_data.instructions
        if (held := self._held_by_server(items)) is None:
            return data.model_data
        tools = _tools_of(data.agent.tools)
        # The runner makes the call, so we cannot ask again.
        call = await self._bridge.aprepare(
            Asked(
                [*held, *items], instructions or "", tools, has_effects=True, model=_name_of(data.agent.model)
            )
        )
        _CALL.set(call)
        return ModelInputData(call.outgoing()[len(held) :], instructions)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        with self._bridge.sidecar.faults.shield("reply"):
            replies = [turn for turn in _read(response.to_input_items()) if turn.source == "agent"]
            self._replies.update({call.id: response for turn in replies for call in turn.calls})
            if replies and (call := _CALL.get()):
                _CALL.set(None)
                call.record_reply(lambda: Reply(replies[-1:]))

    def _held_by_server(self, items: Sequence[Any]) -> list[Any] | None:
        """Return the reply that a request of only tool results answers, which the server holds.

        Return [] for any other request, and None if the reply is unknown.
        """
        faults = self._bridge.sidecar.faults
        with faults.shield("request"):
            if not items or not str(items[0].get("type")).endswith("_output"):
                return []
            if response := self._replies.get(items[0].get("call_id")):
                return response.to_input_items()
            faults.warn_once(
                "the server holds this run's history, so the filter cannot tell which run a request "
                "continues and adds no reminder. Pass the same MemoryFilter as `hooks` too"
            )
        return None


def _plain(event: Any) -> Json:
    return dict(event.model_dump(exclude_unset=True, warnings=False))


def _join(shown: list[Any], held: list[Any], second: list[Any], gap: str) -> list[Any]:
    """Return the events that continue a stopped draft's stream with the second reply.

    The last event has the second reply's id, so the runner continues from that reply.
    """
    classes = {event.type: type(event) for event in held + second}
    shown, held, second = ([*map(_plain, events)] for events in (shown, held, second))
    joined = responses.spliced(shown, held, second, gap, _signature)
    return [classes[event["type"]].construct(**event) for event in joined]


def _named(args: tuple[Any, ...], kwargs: Json) -> Json:
    """Return a model's arguments by name. The runner passes them by position for a stream."""
    names = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs")
    return dict(zip(names, args, strict=False)) | kwargs


def _with_input(method: Callable[..., Any], args: tuple[Any, ...], kwargs: Json, items: list[Any]) -> Any:
    if "input" in kwargs:
        return method(*args, **kwargs | {"input": items})
    return method(args[0], items, *args[2:], **kwargs)


def _asked(given: Json, model: Model) -> Asked[Any]:
    return Asked(
        [_DIALECT.write(given["input"])] if isinstance(given["input"], str) else given["input"],
        given["system_instructions"] or "",
        _tools_of([*given["tools"], *given["handoffs"]]),
        given["model_settings"].extra_args or {},
        follows=given.get("previous_response_id") or given.get("conversation_id") or "",
        model=_name_of(model),
    )


def _name_of(model: object) -> str:
    return string(getattr(model, "model", model))


def _tools_of(tools: Iterable[Any]) -> Iterator[Tool]:
    for tool in tools:
        if isinstance(tool, Handoff):
            yield Tool(tool.tool_name, tool.tool_description, read_only=False)
            continue
        mcp = getattr(tool, "mcp_annotations", None)
        hints = mcp.model_dump(by_alias=True) if mcp else {}
        yield Tool(tool.name, getattr(tool, "description", ""), hints.get("readOnlyHint"))


def _read(items: Sequence[Any]) -> list[Turn]:
    turns = responses.turns_of(items)
    for index, turn in enumerate(turns):
        if turn.source == "agent":
            turns[index] = turn._replace(signature=_signature(items[turn.position]))
        elif turn.source == "tool" and turn.text.startswith(_TOOL_RAISED):
            turns[index] = turn._replace(failed=True)
    return turns


def _signature(item: Any) -> str:
    """Return the signature of Claude's thinking in an item, or "".

    The SDK keeps it in the same field as OpenAI's encrypted reasoning, which is not bound to earlier
    messages.
    """
    model = str((item.get("provider_data") or {}).get("model")).lower()
    return str(item.get("encrypted_content") or "") if "claude" in model or "anthropic" in model else ""


def _write(note: str) -> Any:
    return {"role": "user", "content": note}


def _extend(item: Any, note: str) -> Any:
    field = "output" if "output" in item else "content"
    return item | {field: with_text(item[field], note, "input_text")}


_DIALECT = Dialect[Any](
    _read,
    _write,
    _extend,
    "user",
    thinks=lambda item: kind_of(item) == "reasoning",
    without_thinking=lambda items, at: responses.without_thinking({"input": items}, at)["input"],
)
