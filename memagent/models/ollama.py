"""The memory agent's calls to Ollama."""

from ..errors import ModelError
from ..wire import ollama
from ..wire.shapes import Json, nested, string
from .api import Api, Completion, ModelRoute, Post, refusal
from .endpoint import Endpoint
from .prompt import Prompt

# With other values than the agent's, the server would load the model anew for each of us in turn.
_OF_THE_LOADED_MODEL = ("num_ctx", "num_batch", "num_gpu", "main_gpu", "use_mmap", "num_thread")


def route_of(url: str, body: Json) -> ModelRoute:
    options = {name: nested(body, "options", name) for name in _OF_THE_LOADED_MODEL}
    patch = {"options": options, "keep_alive": body.get("keep_alive"), "think": body.get("think")}
    return ModelRoute("ollama", string(body.get("model")), OllamaApi(), url, patch)


class OllamaApi(Api):
    takes_schema = True

    def body(self, model: str, prompt: Prompt) -> Json:
        text = "".join([*prompt.blocks, prompt.ask])
        body: Json = {
            "model": model,
            "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": text}],
            "stream": False,
            # The server's default context may be 4,096 tokens, and it cuts a longer prompt without a word.
            "options": {"num_predict": 400 if prompt.brief else 4096, "num_ctx": 16_384},
        }
        if prompt.schema:
            return body | {"format": prompt.schema}
        tools = [{"type": "function", "function": tool} for tool in prompt.tools]
        return body | {"tools": tools} if tools else body

    def completion(self, response: Json) -> Completion:
        reply = ollama.reply(response)
        return Completion(reply.turns[0], reply.usage, response.get("done_reason") == "length")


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
