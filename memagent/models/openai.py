"""The memory agent's calls to OpenAI (Responses) and to compatible servers (Chat Completions)."""

import re
from typing import ClassVar
from urllib.parse import urlsplit

from ..wire import chat, responses
from ..wire.shapes import Json, gpt_version, kind_of, nested, objects, string
from .anthropic import CACHE_HINT, thinks_by_default, token_limit
from .api import Api, Completion, ModelRoute, Workarounds
from .gemini import least_thinking
from .prompt import Prompt

_OLD_LIMIT, _NEW_LIMIT = "max_tokens", "max_completion_tokens"
_CALLS_TOOLS = re.compile(r"claude|gemini|\bgpt-\d|^o\d")
# These models reason by default. GPT-5.1 to 5.4 reason only when asked to.
_REASONS = re.compile(r"(?:^|/)o\d|\bgpt-oss|\bgpt-5(?![.\d]|-chat)")
_LACKS_RESPONSES = "api.responses"  # the scope that a restricted OpenAI key is missing
_TOOLS_WITH_EFFORT = "tools with reasoning"
_CHAT_EFFORT = r"reasoning.effort|thinking|['\"](?:none|low)\b"
_DEPLOYMENT = re.compile(r"/openai/deployments/[^/]+/")


def at_openai(url: str) -> bool:
    return f".{urlsplit(url).hostname}".endswith(".api.openai.com")


def _effort(model: str, agents: object) -> str:
    """Return the reasoning effort to ask for, or "" for a model that does not reason unless asked.

    At its default effort, a model may think for longer than the agent waits. A deployment's name need not say
    what model it is, so the effort of the agent's own request, `agents`, also counts.
    """
    if agents == "none":
        return "none"
    name = model.lower()
    reasons = gpt_version(name) >= (5, 5) or _REASONS.search(name) or (agents and not gpt_version(name))
    return "low" if reasons or thinks_by_default(name) or least_thinking(name) else ""


def route_of_responses(url: str, body: Json) -> ModelRoute:
    api = ResponsesApi(nested(body, "reasoning", "effort"))
    return ModelRoute("openai", string(body.get("model")), api, url)


def route_of_chat(url: str, body: Json) -> ModelRoute:
    """Return how to call the model of an agent's Chat Completions request.

    A deployment's name need not say what model it is, so the fields of the agent's request show what it
    takes.
    """
    model = string(body.get("model")) or url.rpartition("/deployments/")[2].partition("/")[0]
    reasons = _NEW_LIMIT in body or (_OLD_LIMIT not in body and "reasoning_effort" in body)
    effort = body.get("reasoning_effort")
    api = ChatApi(_NEW_LIMIT if reasons else _OLD_LIMIT * (_OLD_LIMIT in body), effort)
    other = url.replace(api.path, ResponsesApi.path)
    if at_openai(url):  # OpenAI's newer models can both reason and call tools only through Responses.
        return ModelRoute("openai", model, ResponsesApi(), other, second=(api, url))
    if _DEPLOYMENT.search(other):  # Azure serves Responses outside a deployment's path, with no API version
        other = re.sub(r"api-version=[^&]*&?", "", _DEPLOYMENT.sub("/openai/v1/", other)).rstrip("?&")
    return ModelRoute("openai", model, api, url, second=(ResponsesApi(effort), other))


def _newer_limit(body: Json) -> Json:
    return {_OLD_LIMIT: None, _NEW_LIMIT: max(body.get(_OLD_LIMIT, 0), 4096)}


def _no_reasoning(body: Json) -> Json:
    return {"reasoning_effort": "none"} if "tools" in body else {}


def _without_cache_hints(body: Json) -> Json:
    parts = [{"type": part["type"], "text": part["text"]} for part in body["input"][0]["content"]]
    return {
        "prompt_cache_key": None,
        "prompt_cache_options": None,
        "input": [{"role": "user", "content": parts}],
    }


def _object_at_the_root(body: Json) -> Json:
    if not (forms := nested(body, "response_format", "json_schema", "schema", "anyOf")):
        return {}
    root = {
        "anyOf": None,
        "type": "object",
        "properties": {"review": {"anyOf": forms}},
        "required": ["review"],
    }
    return {"response_format": {"json_schema": {"schema": root | {"additionalProperties": False}}}}


class ChatApi(Api):
    path = "/chat/completions"
    takes_schema = True
    workarounds: ClassVar[Workarounds] = {
        _NEW_LIMIT: _newer_limit,
        _TOOLS_WITH_EFFORT: _no_reasoning,
        _CHAT_EFFORT: lambda _: {"reasoning_effort": None},
        "Invalid schema for response_format": _object_at_the_root,
    }
    dead_end = frozenset({_TOOLS_WITH_EFFORT, _CHAT_EFFORT})

    def __init__(self, limit: str = "", agents_effort: object = None) -> None:
        """Set up the API. `limit` is the name of the field for the token limit, if that is known."""
        self._limit, self._agents_effort = limit, agents_effort

    def body(self, model: str, prompt: Prompt) -> Json:
        reasons = gpt_version(model) >= (5,) or re.match(r"o\d", model)
        limit = self._limit or (_NEW_LIMIT if reasons else _OLD_LIMIT)
        brief = prompt.brief and limit == _OLD_LIMIT and not _CALLS_TOOLS.search(model)
        # Gateways pass Claude's cache hints on. Other servers cache by themselves, and some take only a
        # string.
        hinted = "claude" in model and prompt.breaks
        content = prompt.parts("text", CACHE_HINT) if hinted else "".join([*prompt.blocks, prompt.ask])
        messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": content}]
        body: Json = {"model": model, "messages": messages, limit: 400 if brief else token_limit(model)}
        body |= {"reasoning_effort": effort} if (effort := _effort(model, self._agents_effort)) else {}
        if prompt.schema:
            schema = {"name": "review", "schema": prompt.schema}
            return body | {"response_format": {"type": "json_schema", "json_schema": schema}}
        tools = [{"type": "function", "function": tool} for tool in prompt.tools]
        return body | {"tools": tools} if tools else body

    def completion(self, response: Json) -> Completion:
        reply, cut_off = chat.reply(response), response["choices"][0].get("finish_reason") == "length"
        return Completion(reply.turns[0], reply.usage, cut_off)

    def declined(self, response: Json) -> str:
        choice = response["choices"][0]
        return "refusal" if nested(choice, "message", "refusal") else _declined(choice.get("finish_reason"))


class ResponsesApi(Api):
    path = "/responses"
    workarounds: ClassVar[Workarounds] = {
        _LACKS_RESPONSES: lambda _: {},
        r"\breasoning\b|['\"](?:none|low)\b": lambda _: {"reasoning": None},
        "prompt_cache": _without_cache_hints,
    }
    dead_end = frozenset({_LACKS_RESPONSES})

    def __init__(self, agents_effort: object = None) -> None:
        self._agents_effort = agents_effort

    def body(self, model: str, prompt: Prompt) -> Json:
        # From GPT-5.6 on, the cache's breakpoint would otherwise come after the prompt's closing question,
        # which no later prompt shares.
        explicit = gpt_version(model) >= (5, 6)
        parts = prompt.parts(
            "input_text", {"prompt_cache_breakpoint": {"mode": "explicit"}} if explicit else {}
        )
        hints: Json = {"prompt_cache_options": {"mode": "explicit"}} if explicit else {}
        hints |= {"reasoning": {"effort": effort}} if (effort := _effort(model, self._agents_effort)) else {}
        return hints | {
            "prompt_cache_key": prompt.cache_key,
            "model": model,
            "instructions": prompt.system,
            "input": [{"role": "user", "content": parts}],
            "tools": [{"type": "function", **tool, "strict": False} for tool in prompt.tools],
            "max_output_tokens": 8192,
            "store": False,
        }

    def completion(self, response: Json) -> Completion:
        reply = responses.reply(response)
        return Completion(reply.turns[0], reply.usage, response.get("status") == "incomplete")

    def declined(self, response: Json) -> str:
        kinds = (
            kind_of(part) for item in objects(response["output"]) for part in objects(item.get("content"))
        )
        return (
            "refusal" if "refusal" in kinds else _declined(nested(response, "incomplete_details", "reason"))
        )


def _declined(stop: object) -> str:
    return str(stop) if stop in ("refusal", "content_filter") else ""
