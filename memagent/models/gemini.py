"""The memory agent's calls to Gemini."""

import re
from typing import ClassVar
from urllib.parse import urlsplit

from ..errors import ModelError
from ..wire import gemini
from ..wire.shapes import Json, decode, nested, objects, string
from .api import Api, Completion, ModelRoute, Post, Workarounds, refusal
from .endpoint import Endpoint
from .prompt import Prompt

_GENERATION = re.compile(r"gemini-(\d+)")
_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR")
_FOLLOWED = ("safetySettings", "modelArmorConfig", "labels")


def route_of(url: str, body: Json) -> ModelRoute:
    parts = urlsplit(url)
    path = parts.path.replace("%3A", ":").replace(":streamGenerateContent", ":generateContent")
    query = "&".join(pair for pair in parts.query.split("&") if not pair.startswith("alt="))
    patch = {name: value for name in _FOLLOWED if (value := gemini.field(body, name))}
    whole = parts._replace(path=path, query=query).geturl()
    return ModelRoute("gemini", gemini.model_in(path), GeminiApi(), whole, patch)


class GeminiApi(Api):
    workarounds: ClassVar[Workarounds] = {
        "(?i)thinking.?level": lambda _: {"generationConfig": {"thinkingConfig": None}}
    }

    def body(self, model: str, prompt: Prompt) -> Json:
        config: Json = {"maxOutputTokens": 8192}
        # At its default level, such a model may think for longer than the agent waits.
        if (found := _GENERATION.search(model)) and int(found[1]) >= 3:
            config["thinkingConfig"] = {"thinkingLevel": "low"}
        declared = [
            {"name": t["name"], "description": t["description"], "parametersJsonSchema": t["parameters"]}
            for t in prompt.tools
        ]
        return {
            "systemInstruction": {"parts": [{"text": prompt.system}]},
            "contents": [{"role": "user", "parts": [{"text": "".join([*prompt.blocks, prompt.ask])}]}],
            "generationConfig": config,
        } | ({"tools": [{"functionDeclarations": declared}]} if declared else {})

    def completion(self, response: Json) -> Completion:
        first = response["candidates"][0]
        cut_off = first.get("finishReason") == "MAX_TOKENS"
        # One that was cut off while it thought has no parts, and still has to be paid for.
        reply = gemini.reply(response | {"candidates": [first | {"finishReason": "STOP"}]})
        return Completion(reply.turns[0], reply.usage, cut_off)

    def declined(self, response: Json) -> str:
        stops = (string(candidate.get("finishReason")) for candidate in objects(response.get("candidates")))
        blocked = string(nested(response, "promptFeedback", "blockReason"))
        return blocked or next((stop for stop in stops if stop in _FILTERS), "")


def connect(endpoint: Endpoint, timeout: float) -> Post:
    """The SDK's own variables choose between the Gemini API and Vertex."""
    import google.genai as genai

    options: Json = {"base_url": endpoint.server, "timeout": int(timeout * 1000)}
    client = genai.Client(api_key=endpoint.key, http_options=genai.types.HttpOptions(**options))

    def post(body: Json) -> object:
        config = genai.types.GenerateContentConfig(
            http_options=genai.types.HttpOptions(extra_body=body),
            should_return_http_response=True,
            automatic_function_calling=genai.types.AutomaticFunctionCallingConfig(disable=True),
        )
        try:
            got = client.models.generate_content(
                model=endpoint.name, contents=body["contents"], config=config
            )
        except genai.errors.APIError as error:
            headers = getattr(error.response, "headers", {})
            raise refusal(endpoint.model, error.code, str(error.details), headers, endpoint.key) from None
        except Exception as error:  # of whichever HTTP library the SDK has chosen, or of Google's sign-in
            timed_out = "Timeout" in type(error).__name__
            raise ModelError(f"cannot reach {endpoint.model}: {error!r}", timed_out=timed_out) from None
        content = string(got.sdk_http_response and got.sdk_http_response.body)
        try:
            return decode(content.encode())
        except ValueError:
            return content

    return post
