"""A memory model whose answers are scripted, behind the product's own prompts and request bodies."""

import json
from collections.abc import Callable

from memagent.memory.agent import Answer, Question
from memagent.memory.tools import DECISIONS, ToolCall
from memagent.models.anthropic import MessagesApi
from memagent.models.api import Api
from memagent.models.language import LanguageModel, ModelCapabilities
from memagent.wire.shapes import Json


class Scripted:
    name = "scripted"

    def __init__(
        self,
        script: Callable[[Question], list[ToolCall]],
        see: Callable[[Json], object],
        api: Api | None = None,
    ) -> None:
        """`see` gets each request body as it would be sent."""
        self._script, self._see, self._api = script, see, api or MessagesApi()

    def answer(self, question: Question) -> Answer:
        calls = [*self._script(question), ToolCall("stay_silent", {})]
        wanted = [c for c in calls if question.ask != ("update" if c.name in DECISIONS else "decide")]
        text = json.dumps([call._asdict() for call in wanted])

        def post(body: Json) -> Json:
            self._see(body)
            return {"content": [{"type": "text", "text": text}], "choices": [{"message": {"content": text}}]}

        capabilities = ModelCapabilities(needs_json=self._api.takes_schema, tried=True)
        return LanguageModel("anthropic", "claude-sonnet-4-6", self._api, post, "", capabilities).answer(
            question
        )
