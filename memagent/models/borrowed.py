"""Make a memory agent that borrows the agent's own HTTP client, credentials and model."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

from .._support.faults import Faults
from .._support.masking import mask
from .._support.text import digest
from ..errors import ModelError, QuotaError
from ..memory.agent import MemoryAgent
from ..wire import Wire, chat, converse, gemini, invoke, messages, ollama, responses
from ..wire.shapes import Json, decode, encode
from . import anthropic, bedrock, openai
from . import gemini as gemini_model
from . import ollama as ollama_model
from .api import ModelRoute, retry_after
from .language import LanguageModel, ModelCapabilities
from .rules import Rules

_ROUTES: dict[Wire, Callable[[str, Json], ModelRoute]] = {
    chat: openai.route_of_chat,
    responses: openai.route_of_responses,
    messages: anthropic.route_of,
    gemini: gemini_model.route_of,
    converse: bedrock.route_of_converse,
    invoke: bedrock.route_of_invoke,
    ollama: ollama_model.route_of,
}
_MOST_MODELS = 4096

# These fields say where data may go, how long it may stay, or whose it is, so a borrowed call repeats them.
# Each gateway has its own.
_RESTRICTS = re.compile(
    r"geo\b|geo_|region|residen|location|retention|zdr|privacy|provider|routing|guardrail|billing"
    r"|data_(?:collection|policy)|(?:no.|disable_|turn_off_).*(?:log|fallback|cache)"
    r"|^(?:user|safety_identifier|preset|tags|cache|\w+_metadata|api_(?:base|key|version)|vertex_\w+)$",
    re.IGNORECASE,
)
# These headers are about one request or conversation of the agent, so a borrowed call leaves them out.
_OF_THE_AGENTS_OWN = re.compile(
    r"content-length|idempotency-key|x-client-request-id|originator|(?:session|thread|conversation)[-_]id"
    r"|x-(?:codex|oai|claude-code|openai-(?:internal|subagent|memgen))\b.*|amz-sdk-\S+"
)


class Answered(NamedTuple):
    status: int
    content: bytes
    headers: Mapping[str, str]


Send = Callable[[str, bytes], Answered]  # sends a body to a URL


@dataclass(frozen=True)
class ClientConfig:
    """The client, keys and model of one request of the agent, for the memory agent to borrow."""

    route: ModelRoute
    send: Send
    secrets: tuple[str, ...]  # the agent's keys, which an error may echo
    patches: tuple[Json, ...]
    subscription: bool  # whether the agent signs in with a plan that only the provider's own program may use

    @classmethod
    def of(
        cls,
        wire: Wire,
        url: str,
        headers: Mapping[str, str],
        body: Json,
        send: Send,
        secrets: tuple[str, ...],
        options: Json,
    ) -> "ClientConfig":
        route = _ROUTES[wire](url, body)
        subscription = "chatgpt-account-id" in headers or any(key.startswith("sk-ant-oat") for key in secrets)
        return cls(route, send, secrets, (_restrictions(body), route.patch, options), subscription)


def lendable(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return those of the agent's headers that the memory agent's calls carry too.

    Their names must be in lower case.
    """
    return [
        (name, "application/json" if name in ("accept", "x-amzn-bedrock-accept") else value)
        for name, value in headers
        if "residency" in name or not _OF_THE_AGENTS_OWN.fullmatch(name)
    ]


class BorrowedModels:
    """Makes a memory agent from the agent's own client, and remembers what each model can do."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._capabilities: Callable[[str], ModelCapabilities] = lru_cache(_MOST_MODELS)(
            lambda _: ModelCapabilities()
        )

    def agent(self, config: ClientConfig | None) -> MemoryAgent | None:
        if not config:
            return None
        if config.subscription:
            self._faults.warn_once(
                "no model is set, and the agent signs in with a subscription, which cannot be borrowed. "
                "`rules` is the memory agent until you set model to a model with an API key"
            )
            return Rules()
        self._faults.warn_once(
            "no model is set, so the memory agent borrows the agent's own client and model, "
            "and its calls are billed to that key. Set model to choose another"
        )
        route = config.route
        return LanguageModel(
            route.provider,
            route.model,
            route.api,
            partial(_post, config, route.url),
            route.url,
            self._capabilities(digest(route.url, route.model, *config.secrets)),
            patches=config.patches,
            second=(route.second[0], partial(_post, config, route.second[1])) if route.second else None,
        )


def _post(config: ClientConfig, url: str, body: Json) -> object:
    status, content, headers = config.send(url, encode(body))
    if status != 200:
        said = mask(content.decode(errors="replace"), *config.secrets)
        raise (QuotaError if status == 429 else ModelError)(
            f"{config.route.model} answered {status}: {said}", status, retry_after=retry_after(headers, said)
        )
    try:
        return decode(content)
    except ValueError:
        return content


def _restrictions(body: Json) -> Json:
    kept = {name: value for name, value in body.items() if _restricts(name) and name != "client_metadata"}
    if body.get("store") is False:
        kept["store"] = False
    # Gateways route by `metadata`, so it is kept. With `store`, it is for OpenAI's stored completions
    # instead.
    if "metadata" in body and not body.get("store"):
        kept["metadata"] = body["metadata"]
    return kept


@lru_cache(maxsize=512)
def _restricts(name: str) -> bool:
    return bool(_RESTRICTS.search(name))
