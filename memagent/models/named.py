"""Make the memory agent that the `model` setting names, reached through its provider's SDK or its program."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar

from ..errors import ModelError, SettingsError
from ..memory.agent import MemoryAgent
from ..settings import Settings
from ..wire.shapes import Json
from . import bedrock, gemini, ollama
from .anthropic import MessagesApi
from .api import Api, Post, refusal
from .endpoint import Endpoint
from .fallback import Fallback
from .language import LanguageModel
from .openai import ChatApi, ResponsesApi, at_openai
from .programs import PROGRAMS
from .rules import Rules
from .small import SmallModel

T = TypeVar("T")

# The SDKs of these providers are optional extras.
_EXTRAS: dict[str, tuple[Api, Callable[[Endpoint, float], Post]]] = {
    "gemini": (gemini.GeminiApi(), gemini.connect),
    "bedrock": (bedrock.ConverseApi(), bedrock.connect),
    "ollama": (ollama.OllamaApi(), ollama.connect),
}


def named(settings: Settings, *, in_hooks: bool = False) -> MemoryAgent | None:
    """Return the memory agent that the settings name, or None if they name none.

    In a coding agent's hooks, and wherever the model is a program, `rules` carries on while the model fails.
    """
    if not isinstance(settings.model, str):
        own: MemoryAgent | None = settings.model
        return own
    if settings.model == Rules.name:
        return Rules()
    model = language_model(replace(Endpoint.of(settings), in_hooks=in_hooks), settings.timeout)
    model = replace(model, patches=(settings.model_options,))
    agent = SmallModel(model) if settings.small_model else model
    return Fallback(agent) if in_hooks or model.provider in PROGRAMS else agent


def check_key(endpoint: Endpoint) -> None:
    endpoint.check_sdk()
    try:
        endpoint.check_key("the memory model")
    except SettingsError:
        # In the hooks, the provider's own variable is not suggested: a coding agent that finds a key there
        # bills its own calls to it.
        theirs = "" if endpoint.in_hooks else f"{endpoint.key_variable} or "
        raise SettingsError(f"{endpoint.model} needs a key: set {theirs}MEMAGENT_API_KEY") from None


def language_model(endpoint: Endpoint, timeout: float) -> LanguageModel:
    provider, server = endpoint.provider, endpoint.server or ""
    if provider in PROGRAMS:
        program = PROGRAMS[provider](timeout)
        return LanguageModel(provider, endpoint.name, program, program.post, "")
    if provider in _EXTRAS:
        api, connect = _EXTRAS[provider]
        connected = _lazily(endpoint, partial(connect, endpoint, timeout))
        return LanguageModel(provider, endpoint.name, api, lambda body: connected()(body), server)
    client = _lazily(endpoint, partial(endpoint.client, timeout=timeout, max_retries=0))

    def through(api: ChatApi | ResponsesApi | MessagesApi) -> tuple[Api, Post]:
        return api, lambda body: _post(endpoint, client(), api.path, body)

    if provider == "anthropic":
        return LanguageModel(provider, endpoint.name, *through(MessagesApi()), server)
    first, second = through(ResponsesApi()), through(ChatApi())
    if server and not at_openai(server):
        first, second = second, first
    return LanguageModel(provider, endpoint.name, *first, server, second=second)


def _lazily(endpoint: Endpoint, make: Callable[[], T]) -> Callable[[], T]:
    """Return a function that makes the client on first use, once in each process.

    Keys may be loaded late, and a forked child needs its own sockets.
    """

    @lru_cache(maxsize=1)
    def of(_process: int) -> T:
        try:
            check_key(endpoint)
        except SettingsError as error:
            raise ModelError(str(error), 401) from None
        return make()

    return lambda: of(os.getpid())


def _post(endpoint: Endpoint, client: Any, path: str, body: Json) -> object:
    sdk, model = endpoint.sdk(), endpoint.model
    try:
        return client.post(path, body=body, cast_to=object)
    except sdk.APITimeoutError:
        raise ModelError(f"{model} timed out after {client.timeout:g} s", timed_out=True) from None
    except sdk.APIStatusError as error:
        raise refusal(
            model, error.status_code, str(error.body), error.response.headers, client.api_key
        ) from None
    except sdk.APIConnectionError as error:
        raise ModelError(f"cannot reach {model} at {client.base_url}: {error.__cause__}") from None
    except ValueError as error:
        raise ModelError(f"{model} sent no JSON: {error}", 200) from None
