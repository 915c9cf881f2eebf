"""The memory agent's calls to Gemini."""

import re
from collections import Counter
from typing import ClassVar
from urllib.parse import urlsplit

from ..errors import ModelError
from ..wire import gemini
from ..wire.shapes import Json, decode, nested, objects, string
from .api import Api, Completion, ModelRoute, Post, Workarounds, refusal
from .endpoint import Endpoint
from .prompt import Prompt

_TAKES_A_LEVEL = re.compile(r"gemini-(?:[3-9]|\d\d|(?:flash|pro)-latest)")
_TAKES_A_BUDGET = re.compile(r"gemini-2\.5-(?:pro|flash(?!-lite))")
_MOST_PARTS = 4  # the most requests over which one reply may be continued
_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR")
_FOLLOWED = ("safetySettings", "modelArmorConfig", "labels")


def least_thinking(model: str) -> Json:
    """Return the `thinkingConfig` for a model that would otherwise think for longer than the agent waits."""
    if _TAKES_A_BUDGET.search(model):
        return {"thinkingBudget": 1024}
    return {"thinkingLevel": "low"} if _TAKES_A_LEVEL.search(model) else {}


def route_of(url: str, body: Json) -> ModelRoute:
    parts = urlsplit(url)
    path = parts.path.replace("%3A", ":").replace(":streamGenerateContent", ":generateContent")
    query = "&".join(pair for pair in parts.query.split("&") if not pair.startswith("alt="))
    patch = {name: value for name in _FOLLOWED if (value := gemini.field(body, name))}
    whole = parts._replace(path=path, query=query).geturl()
    return ModelRoute("gemini", gemini.model_in(path), GeminiApi(), whole, patch)


class GeminiApi(Api):
    workarounds: ClassVar[Workarounds] = {
        "(?i)thinking.?(?:level|budget)": lambda _: {"generationConfig": {"thinkingConfig": None}}
    }

    def body(self, model: str, prompt: Prompt) -> Json:
        config: Json = {"maxOutputTokens": 8192}
        if thinking := least_thinking(model):
            config["thinkingConfig"] = thinking
        declared = [
            {"name": t["name"], "description": t["description"], "parametersJsonSchema": t["parameters"]}
            for t in prompt.tools
        ]
        return {
            "systemInstruction": {"parts": [{"text": prompt.system}]},
            "contents": [{"role": "user", "parts": [{"text": "".join([*prompt.blocks, prompt.ask])}]}],
            "generationConfig": config,
        } | ({"tools": [{"functionDeclarations": declared}]} if declared else {})

    def exchange(self, post: Post, body: Json, prompt: Prompt) -> object:
        """Send a body, and return the whole response, joined from its parts.

        A reply that ends in `CONTINUATION` goes on when the same request is sent with its token.
        """
        parts: list[Json] = []
        counts: Counter[str] = Counter()  # each request is billed
        while len(parts) < _MOST_PARTS:
            if not isinstance(response := post(body), dict) or not response.get("candidates"):
                return response
            parts.append(response)
            counts.update(
                {k: n for k, n in (response.get("usageMetadata") or {}).items() if isinstance(n, int)}
            )
            if not (token := gemini.continuation_token(response)):
                break
            body = body | {"continuationToken": token}
        return gemini.assemble(parts) | {"usageMetadata": counts}

    def completion(self, response: Json) -> Completion:
        first = response["candidates"][0]
        cut_off = first.get("finishReason") in ("MAX_TOKENS", "CONTINUATION")
        # A reply that was cut off while the model thought has no parts, but its cost must still be counted.
        reply = gemini.reply(response | {"candidates": [first | {"finishReason": "STOP"}]})
        return Completion(reply.turns[0], reply.usage, cut_off)

    def declined(self, response: Json) -> str:
        stops = (string(candidate.get("finishReason")) for candidate in objects(response.get("candidates")))
        blocked = string(nested(response, "promptFeedback", "blockReason"))
        return blocked or next((stop for stop in stops if stop in _FILTERS), "")


def connect(endpoint: Endpoint, timeout: float) -> Post:
    """Return a function that sends a body to Gemini.

    The SDK's own variables choose between the Gemini API and Vertex.
    """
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
        except Exception as error:
            # The error comes from whichever HTTP library the SDK has chosen, or from Google's sign-in.
            timed_out = "Timeout" in type(error).__name__
            raise ModelError(f"cannot reach {endpoint.model}: {error!r}", timed_out=timed_out) from None
        content = string(got.sdk_http_response and got.sdk_http_response.body)
        try:
            return decode(content.encode())
        except ValueError:
            return content

    return post
