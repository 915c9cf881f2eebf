"""The memory agent's calls to Bedrock."""

from typing import Any, ClassVar
from urllib.parse import urlsplit

from ..errors import ModelError
from ..wire import converse, invoke
from ..wire.shapes import Json, nested, string
from .anthropic import MessagesApi, thinks_by_default, token_limit
from .api import Api, Completion, ModelRoute, Post, Workarounds, refusal
from .endpoint import Endpoint
from .prompt import Prompt

_CACHE_POINT = {"cachePoint": {"type": "default"}}
_FILTERS = ("guardrail_intervened", "content_filtered", "refusal")


def route_of_converse(url: str, body: Json) -> ModelRoute:
    patch = {name: body.get(name) for name in ("requestMetadata", "projectIdentifier")}
    if "guardrailConfig" in body:
        patch["guardrailConfig"] = {"streamProcessingMode": None}
    model = converse.model_in(urlsplit(url).path)
    return ModelRoute("bedrock", model, ConverseApi(), url.replace("/converse-stream", "/converse"), patch)


def route_of_invoke(url: str, body: Json) -> ModelRoute:
    patch = {"model": None, "anthropic_version": body["anthropic_version"]}
    model = invoke.model_in(urlsplit(url).path)
    return ModelRoute(
        "bedrock", model, MessagesApi(), url.replace("/invoke-with-response-stream", "/invoke"), patch
    )


def _without_cache_points(body: Json) -> Json:
    def texts(blocks: list[Json]) -> list[Json]:
        return [block for block in blocks if block != _CACHE_POINT]

    messages = [message | {"content": texts(message["content"])} for message in body["messages"]]
    return {"system": texts(body["system"]), "messages": messages}


class ConverseApi(Api):
    workarounds: ClassVar[Workarounds] = {
        "output_config|effort": lambda _: {"additionalModelRequestFields": None},
        "prompt caching|cachePoint": _without_cache_points,
        "maximum tokens|maxTokens": lambda _: {"inferenceConfig": None},
    }

    def body(self, model: str, prompt: Prompt) -> Json:
        point = [_CACHE_POINT] if "claude" in model else []
        content: list[Json] = []
        for index, text in enumerate((*prompt.blocks, prompt.ask)):
            content += [{"text": text}, *point * (index in prompt.breaks)] if text.strip() else []
        body: Json = {
            "system": [{"text": prompt.system}, *point],
            "messages": [{"role": "user", "content": content}],
            "inferenceConfig": {"maxTokens": token_limit(model)},
        }
        if thinks_by_default(model):
            body["additionalModelRequestFields"] = {"output_config": {"effort": "low"}}
        specs = [
            {"name": t["name"], "description": t["description"], "inputSchema": {"json": t["parameters"]}}
            for t in prompt.tools
        ]
        return body | {"toolConfig": {"tools": [{"toolSpec": spec} for spec in specs]}} if specs else body

    def completion(self, response: Json) -> Completion:
        reply = converse.reply(response)
        return Completion(reply.turns[0], reply.usage, response.get("stopReason") == "max_tokens")

    def declined(self, response: Json) -> str:
        return stop if (stop := string(response.get("stopReason"))) in _FILTERS else ""


def connect(endpoint: Endpoint, timeout: float) -> Post:
    """Return a function that sends a body to Bedrock.

    The region and the credentials are found by boto3. A key in the settings is used as a Bedrock API key.
    """
    import boto3
    from botocore import UNSIGNED, exceptions
    from botocore.config import Config

    def authorise(request: Any, **_: object) -> None:
        request.headers["Authorization"] = f"Bearer {endpoint.api_key}"

    signing = {"signature_version": UNSIGNED} if endpoint.api_key else {}
    config = Config(read_timeout=timeout, retries={"total_max_attempts": 1}, **signing)
    try:
        client = boto3.Session().client("bedrock-runtime", endpoint_url=endpoint.server, config=config)
    except exceptions.BotoCoreError as error:
        raise ModelError(f"cannot use {endpoint.model}: {error}", 401) from None
    if endpoint.api_key:
        client.meta.events.register("request-created.bedrock-runtime", authorise)

    def post(body: Json) -> object:
        try:
            return client.converse(modelId=endpoint.name, **body)
        except exceptions.ClientError as error:
            about = error.response["ResponseMetadata"]
            said = string(nested(error.response, "Error", "Message"))
            status, headers = about["HTTPStatusCode"], about["HTTPHeaders"]
            raise refusal(endpoint.model, status, said, headers, endpoint.api_key) from None
        except exceptions.ReadTimeoutError:
            raise ModelError(f"{endpoint.model} timed out after {timeout:g} s", timed_out=True) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise ModelError(f"cannot reach {endpoint.model}: {error}") from None
        except exceptions.BotoCoreError as error:
            raise ModelError(f"cannot use {endpoint.model}: {error}", 401) from None

    return post
