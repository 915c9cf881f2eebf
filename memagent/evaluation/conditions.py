"""The conditions. Each is a memory agent and a preset, made of the parts that users can swap too."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._support import templates
from ..errors import SettingsError
from ..memory import show
from ..memory.agent import Answer, MemoryAgent, Question, name_of
from ..memory.guard import Withheld, guard
from ..memory.preset import Preset
from ..memory.reminder import Reminder
from ..memory.schedule import Trigger
from ..models.language import LanguageModel
from ..models.prompt import Prompt, build
from ..models.rules import Rules
from ..models.small import SmallModel
from ..settings import Settings
from . import rivals
from .libraries import Mem0, MemOS
from .rivals import Retrieval, Rival, speak
from .stage import Stage

BASELINE, PLAIN_RETRIEVAL = "none", "bm25"
PRODUCT = ("standard", "check", "lean", "paper", "rules", "rules-check")  # those that a verdict can promote
ORACLE, PLACEBO = "oracle", "placebo"

_IDLE_TALK = "The office plants were watered earlier, and the hallway lights are on a timer. "


def anything_goes(reminder: Reminder, _question: Question) -> Reminder:
    return reminder


_UNGUARDED = Preset("paper", policy=anything_goes)  # the rivals' reminders cite no entries


def quotes_only(reminder: Reminder, question: Question) -> Reminder | Withheld:
    passed = guard(reminder, question)
    return passed if isinstance(passed, Withheld) else Reminder("\n".join(e.quote for e in passed.entries))


def abstractions_only(reminder: Reminder, question: Question) -> Reminder | Withheld:
    passed = guard(reminder, question)
    return passed if isinstance(passed, Withheld) else Reminder(passed.text)


class WholeBank:
    def __init__(self, inner: MemoryAgent) -> None:
        self._inner, self.name = inner, name_of(inner)

    def answer(self, question: Question) -> Answer:
        if question.ask == "decide":
            return speak("\n".join(map(show.entry, question.entries)))
        return self._inner.answer(question)


def never_silent(model: LanguageModel) -> LanguageModel:
    def prompter(question: Question, as_json: bool) -> Prompt:
        if question.ask != "decide":
            return build(question, as_json)
        prompt = build(question, as_json, decisions=("remind",))
        return replace(prompt, ask=templates.render("rivals/remind", step=question.step))

    return replace(model, prompter=prompter)


class Parts(NamedTuple):
    stage: Stage
    settings: Settings
    agent: MemoryAgent  # the one that the settings name

    @property
    def model(self) -> LanguageModel:
        model = self.agent.model if isinstance(self.agent, SmallModel) else self.agent
        if not isinstance(model, LanguageModel):
            raise SettingsError("it needs a language model as --model")
        return model

    @property
    def embedder(self) -> str:
        if not self.settings.embedder:
            raise SettingsError("it needs an --embedder")
        return self.settings.embedder


@dataclass(frozen=True)
class Condition:
    about: str  # what the agent is given
    make: Callable[[Parts], MemoryAgent]
    preset: Preset = _UNGUARDED
    keeps_bank: bool = False  # and so gets a scope when a task has earlier runs
    calls_a_step: float = 0  # for the estimate
    needs_facts: bool = False


class Handed(Rival):
    """Says something of the fact that the next step needs."""

    def __init__(self, stage: Stage, wording: Callable[[str], str]) -> None:
        super().__init__()
        self._stage, self._wording = stage, wording

    def decide(self, question: Question) -> Answer:
        return speak(self._wording(self._stage.fact))

    def kept(self) -> None:
        return None


def _placebo(fact: str) -> str:
    return (_IDLE_TALK * (1 + len(fact) // len(_IDLE_TALK)))[: len(fact)]


def _for_library(parts: Parts) -> Settings:
    if parts.model.provider != "openai" or not parts.embedder:
        raise SettingsError("it needs an openai: model")
    return parts.settings


CONDITIONS = {
    "none": Condition("no memory", lambda _: Rules(), Preset(trigger=Trigger())),
    # The paper's table.
    "paper": Condition(
        "the paper's method: a review at each step, in two calls", lambda p: p.model, Preset("paper"), True, 2
    ),
    "whole-bank": Condition("the whole bank at each step", lambda p: WholeBank(p.agent), _UNGUARDED, True, 1),
    "no-silence": Condition("a reminder at each step", lambda p: never_silent(p.model), _UNGUARDED, True, 2),
    "advisor": Condition("a model's advice, with no bank", lambda p: rivals.Advisor(p.model), calls_a_step=1),
    "mem0": Condition("what the Mem0 library finds", lambda p: Mem0(_for_library(p)), calls_a_step=1),
    # Ours.
    "standard": Condition("a review before each step", lambda p: p.agent, Preset("standard"), True, 1),
    "check": Condition(
        "a review of each draft that cannot be undone", lambda p: p.agent, Preset("check"), True, 0.7
    ),
    "lean": Condition("reviews that the agent never waits for", lambda p: p.agent, Preset("lean"), True, 0.4),
    "rules": Condition("standard with no memory model", lambda _: Rules(), Preset("standard"), True),
    "rules-check": Condition("check with no memory model", lambda _: Rules(), Preset("check"), True),
    "quotes-only": Condition(
        "standard, with only its quotes", lambda p: p.agent, Preset("standard", policy=quotes_only), True, 1
    ),
    "abstractions-only": Condition(
        "standard, without its quotes",
        lambda p: p.agent,
        Preset("standard", policy=abstractions_only),
        True,
        1,
    ),
    # Other rivals.
    "memos": Condition("what the MemOS library finds", lambda p: MemOS(_for_library(p)), calls_a_step=1),
    "whole-history": Condition("every step that has left its context", lambda _: rivals.WholeHistory()),
    "keywords": Condition(
        "three dropped steps, found by rare words", lambda _: Retrieval(rivals.rarest_words)
    ),
    "bm25": Condition("three dropped steps, found by BM25", lambda _: Retrieval(rivals.bm25)),
    "embedding": Condition(
        "three dropped steps, found by meaning", lambda p: Retrieval(rivals.by_meaning(p.embedder))
    ),
    "hybrid": Condition(
        "three dropped steps, found both ways", lambda p: Retrieval(rivals.hybrid(p.embedder))
    ),
    "nearest-run": Condition("the earlier run that matches best", lambda _: rivals.NearestRun()),
    "notes": Condition(
        "a notes file that a model rewrites", lambda p: rivals.NotesFile(p.model), calls_a_step=1
    ),
    "summary": Condition(
        "a model's running summary", lambda p: rivals.RunningSummary(p.model), calls_a_step=1
    ),
    "search": Condition(
        "what a model finds in the history", lambda p: rivals.HistorySearch(p.model), calls_a_step=2
    ),
    # The bounds.
    "oracle": Condition(
        "the needed fact itself: an upper bound", lambda p: Handed(p.stage, str), needs_facts=True
    ),
    "placebo": Condition(
        "an idle text as long as the oracle's", lambda p: Handed(p.stage, _placebo), needs_facts=True
    ),
}
