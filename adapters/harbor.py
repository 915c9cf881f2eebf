"""Harbor's Terminus 2: `harbor run --agent memagent.adapters.harbor:MemoryTerminus2`."""

# Harbor ships no py.typed, so mypy takes its classes for Any.
# mypy: disable-error-code="import-untyped, misc"

import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from harbor.agents.terminus_2.terminus_2 import Terminus2, Terminus2Options
from harbor.llms.base import BaseLLM, LLMResponse, OutputLengthExceededError
from pydantic import Field

from memagent.intercept.patch import skip
from memagent.run import Turn
from memagent.settings import Options
from memagent.wire import chat
from memagent.wire.shapes import Json, Reply, with_text

from ._bridge import Asked, Bridge, Dialect, usage

__all__ = ["MemoryTerminus2"]

_Send = Callable[[list[Json]], Awaitable[LLMResponse]]


def _read(messages: Sequence[Json]) -> list[Turn]:
    turns = [chat.turn_of(message, position) for position, message in enumerate(messages)]
    if len(turns) > 1 and turns[1].source == "user":
        # After a summarisation, the history begins with the task, a summary, questions and answers. They are
        # joined into one turn, so that the questions do not count as a step.
        turns[1:4] = [Turn("user", "\n".join(turn.text for turn in turns[1:4]))]
    return turns


def _reply(response: LLMResponse) -> Reply:
    reply = Reply([Turn("agent", response.content)], model=response.model_name or "")
    if not (used := response.usage):
        return reply
    spent = usage(used.prompt_tokens, used.completion_tokens, cached=used.cache_tokens, cost=used.cost_usd)
    return reply._replace(usage=spent)


_DIALECT = Dialect[Json](
    read=_read,
    write=lambda text: {"role": "user", "content": text},
    extend=lambda message, text: message | {"content": with_text(message["content"], text, "text")},
    user_turns="tool",
    reread=lambda messages, request: request.turns if request.follows else _read(messages),
    inside=True,  # on the Responses API, only the last message is sent
    unusable=(OutputLengthExceededError,),
)


class AgentOnly(BaseLLM):
    """Terminus's model, with the summariser's calls hidden from any sidecar."""

    def __init__(self, model: BaseLLM) -> None:
        super().__init__()
        self._model = model

    async def call(self, prompt: str, message_history: Sequence[Json] = (), **kwargs: Any) -> LLMResponse:
        async def send(messages: list[Json]) -> LLMResponse:
            *history, last = messages
            return await self._model.call(prompt=last["content"], message_history=history, **kwargs)

        messages = [*message_history, _DIALECT.write(prompt)]
        if "previous_response_id" not in kwargs:  # only a summariser's call lacks this argument
            with skip():
                return await send(messages)
        return await self._step(messages, send, on_server=bool(kwargs["previous_response_id"]))

    async def _step(self, messages: list[Json], send: _Send, *, on_server: bool) -> LLMResponse:
        return await send(messages)

    def get_model_context_limit(self) -> Any:
        return self._model.get_model_context_limit()

    def get_model_output_limit(self) -> Any:
        return self._model.get_model_output_limit()


class _Model(AgentOnly):
    def __init__(self, model: BaseLLM, settings: Options) -> None:
        super().__init__(model)
        self._bridge = Bridge(_DIALECT, settings)
        self.run_id = ""

    async def _step(self, messages: list[Json], send: _Send, *, on_server: bool) -> LLMResponse:
        call = await self._bridge.aprepare(Asked(messages, run_id=self.run_id, has_effects=on_server))
        return await call.arun(send, _reply)


class _TerminusOptions(Terminus2Options):
    memagent: dict[str, Any] = Field(default_factory=dict, description="memagent's settings.")


class MemoryTerminus2(Terminus2):
    """Terminus 2 with a memory agent. It takes one more option, `memagent`: a mapping of settings."""

    options_model = _TerminusOptions

    @staticmethod
    def name() -> str:
        return "terminus-2-memagent"  # Harbor groups results by this name

    def _init_llm(self, *args: Any, **kwargs: Any) -> BaseLLM:
        return _Model(super()._init_llm(*args, **kwargs), self.options.memagent)

    async def run(self, *args: Any, **kwargs: Any) -> None:
        # A run needs a name to be recognised after a summarisation. The trial's name is not enough, since
        # each part of a multi-step task, and each retry, starts a new chat under it.
        self._llm.run_id = f"{self.logs_dir.parent.name}-{secrets.token_hex(4)}"
        await super().run(*args, **kwargs)
