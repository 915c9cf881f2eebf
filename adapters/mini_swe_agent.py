"""mini-swe-agent: `mini --model-class memagent.adapters.mini_swe_agent.MemoryModel`."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import litellm.cost_calculator  # noqa: F401  mini prices each call with it, and fails unless it is imported
from minisweagent import Model
from minisweagent.exceptions import FormatError
from minisweagent.models import get_model
from minisweagent.models.utils.actions_toolcall import BASH_TOOL

from memagent.errors import SettingsError
from memagent.memory.reminder import TAG
from memagent.run import Request, Turn
from memagent.runtime.messages import Response
from memagent.settings import Options
from memagent.wire import chat, responses
from memagent.wire.shapes import Json, Reply, kind_of, objects, openai_usage, text_of, tools_of, with_text

from ._bridge import Asked, Bridge, Dialect, dropped_reply, refusal_in

__all__ = ["MemoryModel"]


class MemoryModel:
    """Any of mini's models, with a memory agent. `memagent` is a mapping of settings.

    Pass the model itself or, as mini's config does, its options, with its class in `wraps`.
    """

    def __init__(
        self,
        model: Model | None = None,
        /,
        *,
        memagent: Options | None = None,
        wraps: str = "",
        **config: Any,
    ) -> None:
        if model and (wraps or config):
            raise SettingsError("pass a model or its options, not both; settings go in memagent={...}")
        self._model = model or get_model(config=config | {"model_class": wraps})
        self.config = self._model.config
        self._tools = () if hasattr(self.config, "action_regex") else tools_of([BASH_TOOL])
        dialect = Dialect(_read, _write, _extend, "user", reread=_reread, unusable=(FormatError,))
        dialect = replace(dialect, thinks=_thinks, without_thinking=_without_thinking)
        if not self._tools:
            # Text-based models are often behind templates that refuse two user messages in a row.
            dialect = replace(dialect, inside=True)
        self._bridge = Bridge(dialect, memagent or {})

    def query(self, messages: list[Json], **kwargs: Any) -> Json:
        options = getattr(self.config, "model_kwargs", {}) | kwargs
        name = getattr(self.config, "model_name", "")
        call = self._bridge.prepare(Asked(messages, tools=self._tools, options=options, model=name))

        def send(sent: list[Json]) -> Json:
            model = self._model if sent[-1:] == messages[-1:] else _for_a_reminder(self._model)
            return model.query(sent, **kwargs)

        return call.run(send, _reply)

    def format_message(self, **kwargs: Any) -> Json:
        return self._model.format_message(**kwargs)

    def format_observation_messages(
        self, message: Json, outputs: list[Json], template_vars: Json | None = None
    ) -> list[Json]:
        return self._model.format_observation_messages(message, outputs, template_vars)

    def get_template_vars(self, **kwargs: Any) -> Json:
        return self._model.get_template_vars(**kwargs)

    def serialize(self) -> Json:
        return self._model.serialize()


class _RefusedError(Exception):
    """The provider has refused a request with a reminder. mini does not retry on it."""


def _for_a_reminder(model: Any) -> Any:
    """Return a copy of a model that neither retries a refused reminder nor puts its cache marker on one."""
    if not all(hasattr(model, name) for name in ("_query", "_prepare_messages_for_api", "abort_exceptions")):
        return model  # it is not built like mini's own

    def query(*args: Any, **kwargs: Any) -> Any:
        try:
            return model._query(*args, **kwargs)
        except Exception as error:
            if Response(error, refusal_in(error)[0]).refused:
                raise _RefusedError from error
            raise

    def prepare(messages: list[Json]) -> Any:
        own = len(messages) - text_of(messages[-1].get("content")).startswith(f"<{TAG}>")
        return model._prepare_messages_for_api(messages[:own]) + messages[own:]

    twin, aborts = copy.copy(model), [*model.abort_exceptions, _RefusedError]
    vars(twin).update(_query=query, _prepare_messages_for_api=prepare, abort_exceptions=aborts)
    return twin


def _thinks(message: Json) -> bool:
    reasons = any(kind_of(item) == "reasoning" for item in objects(message.get("output")))
    return reasons or bool(message.get("reasoning") or message.get("reasoning_content"))


def _without_thinking(messages: list[Json], at: int) -> list[Json]:
    return list(chat.without_thinking({"messages": messages}, at)["messages"])


def _read(messages: Sequence[Json]) -> list[Turn]:
    turns: list[Turn] = []
    for position, message in enumerate(messages):
        turn, extra = _turn(message)._replace(position=position), message.get("extra") or {}
        if extra.get("interrupt_type") == "FormatError":
            # mini keeps the error and drops the reply that caused it, but that reply was still a step.
            reply = dropped_reply(turns)._replace(text=extra.get("model_response") or "", position=position)
            turns += [reply, turn._replace(source="tool", failed=True)]
        elif "returncode" in extra:
            turns.append(turn._replace(source="tool", failed=extra["returncode"] != 0))
        else:
            turns.append(turn)
    return turns


def _reread(messages: Sequence[Json], request: Request) -> Iterator[Turn]:
    """Take each reply with calls from the request, because LiteLLM may have given the calls other ids."""
    sent = (turn for turn in request.turns if turn.calls)
    for turn in _read(messages):
        yield next(sent, turn) if any(call.name for call in turn.calls) else turn


def _reply(message: Json) -> Reply:
    extra = message.get("extra") or {}
    if message.get("object") == "response":
        reply = responses.reply(message)
    else:
        response = extra.get("response") or {}
        used = openai_usage(response, "prompt_tokens", "completion_tokens")
        reply = Reply([_turn(message)], model=response.get("model") or "", usage=used)
    return reply._replace(usage=replace(reply.usage, cost=extra.get("cost") or None))


def _turn(message: Json) -> Turn:
    if message.get("object") == "response":
        return responses.reply(message).turns[0]
    if "type" in message:
        return responses.turns_of([message])[0]
    return chat.turn_of(message)


def _write(text: str) -> Json:
    return {"role": "user", "content": text}


def _extend(message: Json, text: str) -> Json:
    field = "output" if "output" in message else "content"
    return message | {field: with_text(message[field], text, "input_text" if "type" in message else "text")}
