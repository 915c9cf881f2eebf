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
    blocks: tuple[str, ...]  # the next prompt will start with these, so they are worth caching
    ask: str
    tools: list[Json]
    schema: Json | None = None  # set instead of `tools` for a model that cannot call any
    cache_key: str = ""
    brief: bool = False  # the reply is to be cut off early


def build(question: Question, *, as_json: bool = False) -> Prompt:
    system = templates.render("system", max_chars=question.max_chars)
    ask = templates.render(question.ask, step=question.evidence.steps + 1)
    offered = [tools.schema(name) for name in _OFFERED[question.ask]]
    if not as_json:
        return Prompt(system, question.window.blocks, ask, offered, cache_key=question.evidence.run.id)
    schema = _schema(question.ask)
    shapes = {"operations": '"operations": [calls that change the bank]', "decision": '"decision": one call'}
    shape = "{" + ", ".join(shapes[part] for part in schema["required"]) + "}"
    system += "\n\n" + templates.render("json", shape=shape, tools=offered, ask=question.ask)
    return Prompt(system, question.window.blocks, ask, [], schema)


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
