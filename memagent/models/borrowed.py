"""A memory agent on the agent's own HTTP client, credentials and model."""

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import ModelError
from ..wire import Wire, chat, messages
from ..wire.shapes import Json, decode, encode
from .anthropic import MessagesApi
from .language import Api, Habits, LanguageModel
from .openai import ChatApi, ResponsesApi, at_openai


@dataclass(frozen=True)
class Loan:
    """One request of the agent, as a pattern for ours."""

    wire: Wire
    url: str
    model: str
    send: Callable[[str, bytes], tuple[int, bytes]]  # URL and body in, status and body out
    vertex_version: str = ""  # Vertex wants this in the body, and the model in the URL


def borrowed(loan: Loan, habits: Habits) -> LanguageModel:
    url = loan.url.replace(":streamRawPredict", ":rawPredict")
    api: Api = ResponsesApi()
    if loan.wire is messages:
        api = MessagesApi()
    elif loan.wire is chat and not at_openai(url):
        api = ChatApi()
    else:
        url = url.replace(ChatApi.path, ResponsesApi.path)

    def post(body: Json) -> object:
        if loan.vertex_version:
            body = {name: body[name] for name in body if name != "model"}
            body["anthropic_version"] = loan.vertex_version
        status, content = loan.send(url, encode(body))
        if status != 200:
            raise ModelError(f"{loan.model} answered {status}: {content.decode(errors='replace')}", status)
        try:
            return decode(content)
        except ValueError:
            return content

    provider = "anthropic" if loan.wire is messages else "openai"
    return LanguageModel(provider, loan.model, api, post, habits, borrowed=True)
