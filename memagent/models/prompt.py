"""Turn a question into a prompt that any API can carry."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .._support import templates
from ..memory import tools
from ..memory.actions import action_of
from ..memory.agent import Ask, Question
from ..memory.reminder import day
from ..wire.shapes import Json

_OFFERED = {"review": tools.TOOLS, "update": tools.UPDATES, "decide": tools.DECISIONS}
# When a JSON schema constrains the reply, these bounds stop a small model that would go on for ever.
_MOST_OPERATIONS, _LONGEST_STRING = 6, 240
_MOST_RELATED = 3


@dataclass(frozen=True)
class Prompt:
    system: str
    blocks: tuple[str, ...]
    ask: str
    tools: list[Json]
    schema: Json | None = None  # set instead of `tools` for a model that cannot call any
    # These are the blocks that end a prefix which a later prompt will share.
    breaks: frozenset[int] = frozenset()
    cache_key: str = ""
    brief: bool = False  # whether the reply gets a low token limit

    def parts(self, kind: str, hint: Json) -> list[Json]:
        """Return the blocks and the ask as content parts, with a provider's cache hint at each break."""
        texts = enumerate((*self.blocks, self.ask))
        return [
            {"type": kind, "text": text} | (hint if index in self.breaks else {}) for index, text in texts
        ]


def build(question: Question, as_json: bool = False, decisions: Collection[str] = tools.DECISIONS) -> Prompt:
    schedule = question.schedule
    system = _system(question)
    draft = question.draft
    about = {
        "checking": bool(draft),
        "shown": draft and draft.shown,
        "draft": draft and action_of(draft.turn),
    }
    ask = question.hints + templates.render(question.ask, step=question.step, **about)
    # The tools come first in a provider's cache, so outside `paper` they are the same in every call.
    listed: Ask = question.ask if schedule.two_calls else "review"
    names = [name for name in _OFFERED[listed] if name in (*tools.UPDATES, *decisions)]
    offered = [tools.schema(name, schedule.sees_more) for name in names]
    blocks = question.window.blocks
    breaks = frozenset(question.window.shared if schedule.strides else {0})
    if not as_json:
        return Prompt(system, blocks, ask, offered, breaks=breaks, cache_key=question.evidence.run.id)
    # A model that needs JSON is small. It is spared the arguments that do not matter here, and must give
    # those that do.
    wanted = {"cue": schedule.cues or schedule.sorts_drafts, "lasting": bool(question.evidence.run.scope)}
    unwanted = {name for name in wanted if not wanted[name]} | (set() if wanted["lasting"] else {"context"})
    wanted |= {"keys": True}
    parameters = {
        tool["name"]: _parameters(tool["parameters"], unwanted, set(wanted))
        for tool in map(tools.schema, tools.TOOLS)
    }
    offered = [tool | {"parameters": parameters[tool["name"]]} for tool in offered]
    system += "\n\n" + templates.render("json", tools=offered, ask=listed, **wanted)
    parts: Json = {}
    if question.ask in ("review", "update"):
        parts["operations"] = {
            "type": "array",
            "items": _one_of(tools.UPDATES, parameters),
            "maxItems": _MOST_OPERATIONS,
        }
    if question.ask != "update":
        parts["decision"] = _one_of(decisions, parameters)
    if question.ask != "review":
        return Prompt(system, blocks, ask, [], json_object(parts, list(parts)))
    related = question.related()[:_MOST_RELATED]  # A small model will not look back at the bank by itself.
    facts = {"related": question.bank.cited(related), "news": question.news, "checking": bool(question.draft)}
    ask = question.hints + templates.render("small", **facts)
    # A small model that is given a list to fill fills it at every step, and one that is offered a way out
    # always takes it. So the model first says what kind of step this was, and code rules out the kinds that
    # are impossible.
    forms = [
        {"step": {"enum": ["new fact", "choice"] if related or question.draft else ["new fact"]}, **parts}
    ]
    if question.draft or not question.news:
        forms.append({"step": {"enum": ["routine"]}, "name": {"enum": ["stay_silent"]}})
    return Prompt(system, blocks, ask, [], {"anyOf": [json_object(form, list(form)) for form in forms]})


def _system(question: Question) -> str:
    schedule, run = question.schedule, question.evidence.run
    style = {
        "max_chars": schedule.max_chars,
        "checks": schedule.checks_drafts,
        "searches": schedule.sees_more,
    }
    parts = [
        templates.render("system", **style),
        schedule.cues and templates.render("lean"),
        schedule.sorts_drafts and templates.render("cues"),
        run.scope
        and templates.render("scope", today=day(run.said_at(question.evidence.steps) or time.time())),
        schedule.instructions and templates.render("instructions", instructions=schedule.instructions),
    ]
    return "\n\n".join(part for part in parts if part)


def _parameters(whole: Json, unwanted: set[str], wanted: set[str]) -> Json:
    """Return a tool's parameters for a small model, with the keys and quotes first.

    What a model writes first steers what follows, so the evidence comes before its own words.
    """
    names = sorted(whole["properties"], key=lambda name: (name not in ("key", "keys"), "quote" not in name))
    properties = {name: _bounded(name, whole["properties"][name]) for name in names if name not in unwanted}
    return json_object(
        properties, [name for name in properties if name in whole["required"] or name in wanted]
    )


def _one_of(names: Iterable[str], parameters: Json) -> Json:
    calls = ({"name": {"enum": [name]}, "arguments": parameters[name]} for name in names)
    return {"anyOf": [json_object(call, ["name", "arguments"]) for call in calls]}


def _bounded(argument: str, kind: Json) -> Json:
    if kind["type"] == "array":
        return kind | {
            "items": _bounded(argument.removesuffix("s"), kind["items"]),
            "maxItems": _MOST_OPERATIONS,
        }
    if argument == "key":
        return kind | {"pattern": "^[a-z0-9@-]{1,48}$"}
    return kind | {"maxLength": _LONGEST_STRING} if kind == {"type": "string"} else kind


def json_object(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
