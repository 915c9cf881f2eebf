"""The memory agent's calls to Anthropic."""

import re
from typing import ClassVar

from ..wire import messages
from ..wire.shapes import Json, string
from .api import Api, Completion, ModelRoute, Workarounds
from .prompt import Prompt

CACHE_HINT: Json = {"cache_control": {"type": "ephemeral"}}
_GENERATION = re.compile(r"(?i)claude-(?:[a-z]+-)?(\d{1,2})(?!\d)|claude-[a-z]+-(?:latest|preview)")


def thinks_by_default(model: str) -> bool:
    found = _GENERATION.search(model)
    return bool(found and (not found[1] or int(found[1]) >= 5))


def token_limit(model: str) -> int:
    """Return the most tokens that a reply may have.

    Thinking counts towards this, so a model that thinks gets more.
    """
    return 16_000 if thinks_by_default(model) else 4096


def route_of(url: str, body: Json) -> ModelRoute:
    model = string(body.get("model")) or url.rpartition("/models/")[2].partition(":")[0]
    # Vertex wants the API's version in the body, and the model in the URL.
    patch = (
        {"model": None, "anthropic_version": version} if (version := body.get("anthropic_version")) else {}
    )
    return ModelRoute(
        "anthropic", model, MessagesApi(), url.replace(":streamRawPredict", ":rawPredict"), patch
    )


class MessagesApi(Api):
    path = "/v1/messages"
    workarounds: ClassVar[Workarounds] = {"output_config|effort": lambda _: {"output_config": None}}

    def body(self, model: str, prompt: Prompt) -> Json:
        tools = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in prompt.tools
        ]
        # At its default effort, a model that thinks may take longer than the agent waits.
        effort: Json = {"output_config": {"effort": "low"}} if thinks_by_default(model) else {}
        return effort | {
            "model": model,
            "max_tokens": token_limit(model),
            "system": [{"type": "text", "text": prompt.system} | CACHE_HINT],
            "tools": tools,
            "messages": [{"role": "user", "content": prompt.parts("text", CACHE_HINT)}],
        }

    def completion(self, response: Json) -> Completion:
        reply = messages.reply(response)
        return Completion(reply.turns[0], reply.usage, response.get("stop_reason") == "max_tokens")

    def declined(self, response: Json) -> str:
        return "refusal" if response.get("stop_reason") == "refusal" else ""
