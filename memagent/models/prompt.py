"""Turn a question into a prompt that any API can carry."""

from dataclasses import dataclass
from typing import Any

from .. import templates, tools
from ..wire.shapes import Json
from .base import Ask, Question

_OFFERED = {"review": tools.TOOLS, "update": tools.UPDATES, "decide": tools.DECISIONS}
# Under a grammar, these bounds stop a small model that would go on for ever.
_MOST_OPERATIONS, _LONGEST_STRING = 6, 240


@dataclass(frozen=True)
class Prompt:
    system: str
    blocks: tuple[str, ...]
    ask: str
    tools: list[Json]
    schema: Json | None = None  # set instead of `tools` for a model that cannot call any
    breaks: frozenset[int] = (
        frozenset()
    )  # the blocks with which a later prompt will share all up to their end
    cache_key: str = ""
    brief: bool = False  # the reply is to be cut off early

    def parts(self, kind: str, hint: Json) -> list[Json]:
        """The blocks and the ask as content parts, with a provider's cache hint at each break."""
        texts = enumerate((*self.blocks, self.ask))
        return [
            {"type": kind, "text": text} | (hint if index in self.breaks else {}) for index, text in texts
        ]


def build(question: Question, *, as_json: bool = False) -> Prompt:
    preset = question.preset
    system = templates.render("system", max_chars=question.max_chars)
    system += "\n\n" + templates.render("lean") if preset.cues else ""
    system += "\n\n" + templates.render("scope") if question.evidence.run.scope else ""
    ask = templates.render(question.ask, step=question.evidence.steps + 1)
    # The tools come first in a provider's cache, so outside `paper` they are the same in every call.
    listed: Ask = question.ask if preset.two_calls else "review"
    offered = [tools.schema(name) for name in _OFFERED[listed]]
    blocks = question.window.blocks
    breaks = frozenset({0, len(blocks) - 1} if preset.strides else {0})
    if not as_json:
        return Prompt(system, blocks, ask, offered, breaks=breaks, cache_key=question.evidence.run.id)
    shapes = {"operations": '"operations": [calls that change the bank]', "decision": '"decision": one call'}
    shape = "{" + ", ".join(shapes[part] for part in _schema(listed)["required"]) + "}"
    system += "\n\n" + templates.render("json", shape=shape, tools=offered, ask=listed)
    return Prompt(system, blocks, ask, [], _schema(question.ask))


def _schema(ask: Ask) -> Json:
    parts: Json = {}
    if ask != "decide":
        parts["operations"] = {"type": "array", "items": _one_of(tools.UPDATES), "maxItems": _MOST_OPERATIONS}
    if ask != "update":
        parts["decision"] = _one_of(tools.DECISIONS)
    return _object(parts, list(parts))


def _one_of(names: dict[str, Any]) -> Json:
    calls = []
    for name in names:
        parameters = tools.schema(name)["parameters"]
        bounded = {argument: _bounded(argument, kind) for argument, kind in parameters["properties"].items()}
        call = {"name": {"enum": [name]}, "arguments": _object(bounded, parameters["required"])}
        calls.append(_object(call, ["name", "arguments"]))
    return {"anyOf": calls}


def _bounded(argument: str, kind: Json) -> Json:
    if kind["type"] == "array":
        return kind | {"items": _bounded("key", kind["items"]), "maxItems": _MOST_OPERATIONS}
    if argument == "key":
        return kind | {"pattern": "^[a-z0-9@-]{1,48}$"}
    return kind | {"maxLength": _LONGEST_STRING} if kind == {"type": "string"} else kind


def _object(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
