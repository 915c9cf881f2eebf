"""The memory agent's calls to Ollama."""

import json
import re
from dataclasses import replace

from .._support.tokens import count_tokens
from ..errors import ModelError
from ..memory.cutting import cut
from ..wire import ollama
from ..wire.shapes import Json, nested, string
from .api import Api, Completion, ModelRoute, Post, refusal
from .endpoint import Endpoint
from .prompt import Prompt

# These options are copied from the agent's request. If ours differed, the server would reload the model
# whenever the caller changed.
_OF_THE_LOADED_MODEL = ("num_ctx", "num_batch", "num_gpu", "main_gpu", "use_mmap", "num_thread")
# These sizes are in tokens. The server silently cuts a prompt that is longer than its context.
_SERVERS_CONTEXT, _USUAL_CONTEXT, _LARGE_CONTEXT = 4096, 16_384, 32_768
_LEAST_REPLY, _LEAST_OF_THE_RUN = 1024, 1024
_SHORTEST_BLOCK = 400  # characters
_RULE_WORDS = ("Never", "never", "must", "Do not", "do not", "Don't", "don't", "Always", "always")


def route_of(url: str, body: Json) -> ModelRoute:
    given = {name: nested(body, "options", name) for name in _OF_THE_LOADED_MODEL}
    options = {name: value for name, value in given.items() if value is not None}
    patch = {"options": options, "keep_alive": body.get("keep_alive"), "think": body.get("think")}
    return ModelRoute("ollama", string(body.get("model")), OllamaApi(borrowed=True), url, patch)


class OllamaApi(Api):
    takes_schema = True

    def __init__(self, *, borrowed: bool = False) -> None:
        self._borrowed = borrowed

    def body(self, model: str, prompt: Prompt) -> Json:
        body: Json = {"model": model, "messages": _messages(prompt), "stream": False}
        if prompt.schema:
            body["format"] = prompt.schema
        elif prompt.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        options = {"num_predict": 400 if prompt.brief else 4096}
        needed = _most_tokens(prompt) + _LEAST_REPLY
        if needed > _SERVERS_CONTEXT or not self._borrowed:
            options["num_ctx"] = _USUAL_CONTEXT if needed <= _USUAL_CONTEXT else _LARGE_CONTEXT
        return body | {"options": options}

    def exchange(self, post: Post, body: Json, prompt: Prompt) -> object:
        """Send a body, with its prompt shortened to fit the context that the agent or the user chose.

        A context that is too small for any review is enlarged.
        """
        if not isinstance(context := nested(body, "options", "num_ctx"), int):
            return post(body)
        if context < _most_tokens(replace(prompt, blocks=())) + _LEAST_OF_THE_RUN + _LEAST_REPLY:
            context = max(_USUAL_CONTEXT, context)
        fitted = _within(context - _LEAST_REPLY, prompt)
        options = body["options"] | {"num_ctx": context}
        if "num_predict" in options:
            room = max(context - _most_tokens(fitted), _LEAST_REPLY)
            options["num_predict"] = min(options["num_predict"], room)
        return post(body | {"messages": _messages(fitted), "options": options})

    def completion(self, response: Json) -> Completion:
        reply = ollama.reply(response)
        return Completion(reply.turns[0], reply.usage, response.get("done_reason") == "length")


def _messages(prompt: Prompt) -> list[Json]:
    text = "".join([*prompt.blocks, prompt.ask])
    return [{"role": "system", "content": prompt.system}, {"role": "user", "content": text}]


def _most_tokens(prompt: Prompt) -> int:
    """Estimate a prompt's tokens generously.

    Many open models spend a token on each digit, and more than usual on code.
    """
    text = "".join([json.dumps(prompt.tools), prompt.system, *prompt.blocks, prompt.ask])
    return count_tokens(text) * 4 // 3 + len(re.findall(r"\d", text))


def _within(tokens: int, prompt: Prompt) -> Prompt:
    """Shorten the longest blocks until the prompt fits, so that the bank and each step keep their place.

    A cut spares lines that look like a rule.
    """
    fitted, limit = prompt, min(max(map(len, prompt.blocks), default=0), 4 * tokens)
    while limit > _SHORTEST_BLOCK and _most_tokens(fitted) > tokens:
        limit = limit * 7 // 8
        blocks = (f"{cut(b, limit, _RULE_WORDS)}\n" if len(b) > limit else b for b in prompt.blocks)
        fitted = replace(prompt, blocks=tuple(blocks))
    opening, steps = fitted.blocks[:2], fitted.blocks[2:]
    while len(steps) > 1 and _most_tokens(fitted) > tokens:  # there are too many steps, so the oldest go
        steps = steps[len(steps) // 8 + 1 :]
        fitted = replace(prompt, blocks=(*opening, "[… steps cut …]\n", *steps))
    return fitted


def connect(endpoint: Endpoint, timeout: float) -> Post:
    import httpx
    import ollama as sdk

    headers = {"authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
    client = sdk.Client(endpoint.server, timeout=timeout, headers=headers)

    def post(body: Json) -> object:
        try:
            return client.chat(**body).model_dump(exclude_none=True)
        except sdk.ResponseError as error:
            raise refusal(endpoint.model, error.status_code, str(error.error), {}, endpoint.key) from None
        except httpx.TimeoutException:
            raise ModelError(f"{endpoint.model} timed out after {timeout:g} s", timed_out=True) from None
        except (ConnectionError, httpx.HTTPError) as error:
            raise ModelError(f"cannot reach {endpoint.model} at {endpoint.server}: {error}") from None
        except ValueError as error:
            raise ModelError(f"{endpoint.model} sent no completion: {error}", 200) from None

    return post
