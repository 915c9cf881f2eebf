"""What the memory agent needs of a provider's API, and how it reads a server's refusal."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import ClassVar, NamedTuple, Protocol

from .._support.masking import mask
from .._support.usage import Usage
from ..errors import ModelError
from ..run import Turn
from ..wire.shapes import Json
from .prompt import Prompt

Post = Callable[[Json], object]  # sends a request's body, and returns the response's body
# Each key is a pattern in a server's refusal, and its function makes the patch that the server wants.
Workarounds = dict[str, Callable[[Json], Json]]

_LONGEST_RETRY_AFTER = 3600.0
# Gemini writes `"retryDelay": "41s"`, OpenAI and Groq "try again in 1m2.5s", Azure "retry after 6 seconds".
_DELAY = re.compile(
    r"(?:retry.?(?:delay|after|in)(?:_seconds)?|try again (?:in|after))[\\\"':\s]+"
    r"((?:\d++(?:\.\d+)? ?(?:ms|m|s|h|milliseconds?|minutes?|seconds?|hours?)?(?![a-z-]) ?){1,3})"
)
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "m": 60, "min": 60, "h": 3600, "hou": 3600}


class Completion(NamedTuple):
    reply: Turn
    usage: Usage
    cut_off: bool
    model: str = ""  # the server's name for the model, which differs from ours for a deployment or an alias


class Api(Protocol):
    takes_schema: bool = False  # whether its models may lack tools, and can be held to a JSON schema instead
    workarounds: ClassVar[Workarounds] = {}
    # Once all these workarounds are needed, another API is tried.
    dead_end: ClassVar[frozenset[str]] = frozenset()

    def body(self, model: str, prompt: Prompt) -> Json: ...

    def exchange(self, post: Post, body: Json, prompt: Prompt) -> object:
        """Send a body that has had all its patches, and return the whole response."""
        return post(body)

    def completion(self, response: Json) -> Completion: ...

    def declined(self, response: Json) -> str:
        """Return the provider's reason if the model or a filter would not answer."""
        return ""


@dataclass(frozen=True)
class ModelRoute:
    """How to call the model that one request of the agent goes to."""

    provider: str
    model: str
    api: Api
    url: str
    patch: Json = field(default_factory=dict)  # is merged into the body of each call
    second: tuple[Api, str] | None = None  # another API of the same model, with its URL


def merged(body: Json, patch: Json) -> Json:
    """Return `body` with a JSON merge patch applied.

    Objects merge, null removes a field, and any other value replaces the old one.
    """
    body = dict(body)
    for name, value in patch.items():
        if value is None:
            body.pop(name, None)
        elif isinstance(value, dict):
            body[name] = merged(body[name] if isinstance(body.get(name), dict) else {}, value)
        else:
            body[name] = value
    return body


def refusal(model: str, status: int, said: str, headers: Mapping[str, str], key: str | None) -> ModelError:
    cause = f"{model} answered {status}: {mask(said, key or '')}"
    return ModelError(cause, status, retry_after=retry_after(headers, said))


def retry_after(headers: Mapping[str, str], body: str = "") -> float:
    """Return the seconds that a refusal asks us to wait, in a header or else in its body, or 0."""
    said = headers.get("retry-after", "")
    readings: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(said),
        lambda: parsedate_to_datetime(said).timestamp() - time.time(),
        lambda: max(map(_seconds, _DELAY.findall(body.lower()))),
    ]
    for reading in readings:
        with suppress(KeyError, ValueError):
            return min(seconds, _LONGEST_RETRY_AFTER) if (seconds := reading()) > 0 else 0.0
    return 0.0


def _seconds(duration: str) -> float:
    amounts = re.findall(r"([\d.]+) ?([a-z]{0,3})", duration)
    return sum(float(amount) * _SECONDS_IN.get(unit, 1) for amount, unit in amounts)
