"""Ask a LangChain model twice beneath its callbacks, so that they see one call and no stopped draft.

A middleware's `handler` is too high for that: by the time it returns, the reply's tokens have gone to every
stream. LangChain calls `_generate_with_cache` between its callbacks for a call's start and end, and
all tokens pass through the run manager that it gives to that method.
"""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatResult

from memagent.wire.shapes import Reply

from ._bridge import Asked, Bridge

_Read = Callable[[ChatResult], Reply]


def holding(model: BaseChatModel, bridge: Bridge[Any], asked: Asked[Any], read: _Read) -> BaseChatModel:
    """A copy of `model` for one call."""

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
