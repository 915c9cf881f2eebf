"""Work out what a model call cost, from genai-prices' bundled data. Nothing is fetched."""

import re
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cache, lru_cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from . import lifecycle
from .usage import Usage

_HIGH_PRICE, _LOW_PRICE = 15.0, 1.0  # dollars for a million input tokens of a model that has no known price
_LOCAL_NAME = re.compile(
    r"[^.]+|.*\.(?:local|localhost|localdomain|lan|home|internal|home\.arpa|svc|ts\.net)"
)
# Only their makers can run these models, so a local server that offers one is a gateway.
_CLOSED = re.compile(r"\b(?:claude-|gemini-|gpt-\d|grok-|nova-|o\d\b).*")
_OLLAMAS_PORT = ":11434"


def price(usage: Usage, provider: str, model: str, url: str) -> float | None:
    """Return the cost in US dollars, or None if the model has no known price at `url`."""
    import genai_prices

    if _is_own_ollama(provider, model, url):
        return 0.0
    if not (listing := _listing(provider, model.lower(), url)):
        return None
    tokens = genai_prices.Usage(
        input_tokens=usage.fresh_tokens + usage.cached_tokens,
        cache_write_tokens=usage.written_tokens,
        cache_read_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
    )
    with suppress(ValueError):  # the server's counts contradict each other
        return float(genai_prices.calc_price(tokens, listing[1], provider_id=listing[0]).total_price)
    return None


@lru_cache(maxsize=1024)
def _listing(provider: str, model: str, url: str) -> tuple[str, str] | None:
    """Return the seller and the name under which the price data has this model.

    The server at `url` comes first, then the provider, the model's maker, and the dearest other seller.
    """
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price
    from genai_prices.data import providers

    closed = _CLOSED.search(model)
    if _is_local(url) and not closed:
        return None
    # Gateways add a route before the name, as in `vertex_ai/`, and a variant or a version after it.
    bare = re.sub(r"(?:-v\d+)?[:@\[].*", "", closed[0] if closed else model.rpartition("/")[2])
    names = dict.fromkeys([model, "/".join(model.split("/")[-2:]), bare, bare.replace(".", "-")])

    def offer(name: str, **seller: Any) -> tuple[Decimal, str, str] | None:
        with suppress(LookupError, ValueError):
            found = calc_price(Tokens(input_tokens=1000), name, **seller)
            return found.total_price, found.provider.id, name
        return None

    sellers: list[dict[str, Any]] = [{"provider_api_url": url}, {"provider_id": provider or None}, {}]
    first = (offer(name, **seller) for seller in sellers for name in names)
    others = (offer(name, provider_id=seller.id) for seller in providers for name in names)
    found = next(filter(None, first), None) or max(filter(None, others), default=None)
    return found[1:] if found else None


def priced(usage: Usage, provider: str, model: str, url: str) -> Usage:
    """Return the usage with its cost.

    A remote model with no known price gets a high assumed cost, so that a new model cannot escape `max_cost`.
    """
    cost = price(usage, provider, model, url)
    assumed = 0.0 if cost is not None or _is_local(url) else _at(usage, _HIGH_PRICE)
    return replace(usage, cost=cost, assumed_cost=assumed)


def charged(usage: Usage) -> float:
    """Return the dollars that this usage counts towards `max_cost`."""
    if usage.cost is None and not usage.assumed_cost:
        return _at(usage, _LOW_PRICE)
    return (usage.cost or 0.0) + usage.assumed_cost


def _at(usage: Usage, dollars: float) -> float:
    return dollars * (usage.fresh_tokens + usage.cached_tokens / 10 + usage.output_tokens * 5) / 1e6


def _is_local(url: str) -> bool:
    """Say whether the server is on this machine or on a private network."""
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return not ip_address(host).is_global
    return bool(_LOCAL_NAME.fullmatch(host))


def _is_own_ollama(provider: str, model: str, url: str) -> bool:
    """Say whether the model runs on the user's own Ollama server, and so costs nothing.

    Ollama's cloud is paid for, and a gateway may offer a closed model through Ollama's API.
    """
    parts = urlsplit(url)
    if parts.hostname == "ollama.com" or model.endswith("cloud") or _CLOSED.match(model):
        return False
    return provider == "ollama" or parts.path.endswith("/api/chat") or parts.netloc.endswith(_OLLAMAS_PORT)


@cache
def load_soon() -> None:
    """Start loading the price data in the background, so that it loads while a model call is under way."""
    with suppress(RuntimeError):  # the interpreter is exiting
        lifecycle.spawn("memagent-prices", _load)


def _load() -> None:
    with lifecycle.no_fork():  # Loading takes several imports, and a fork must not come between them.
        price(Usage(), "openai", "gpt-5.4", "")
