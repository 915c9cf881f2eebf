"""The hard suite knows which value each task needs, so it can check drafts perfectly with no model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

from ..evaluation.player import Player
from ..evaluation.scene import Scene, SceneCase, names
from ..evaluation.stage import Stage
from ..memory.actions import action_of, describe
from ..memory.agent import Answer, Question
from ..memory.history import History
from ..memory.preset import Preset
from ..memory.tools import ToolCall
from ..run import Run, Turn
from ..settings import Settings
from ..sidecar import Sidecar

_WRONG_DRAFTS = 0.7  # their share, in the tasks that need a fact


class DraftTeacher:
    """Stops a draft that has a wrong value, and quotes the words that gave the right one.

    It saves nothing: among look-alikes, only hindsight could tell which will matter.
    """

    name = "teacher"

    def __init__(self, scene: Scene) -> None:
        self._decision = scene.decision

    def answer(self, question: Question) -> Answer:
        if question.ask == "update":
            return Answer([])
        decision, draft = self._decision, question.draft
        quote = next(filter(decision.holds, _sentences(question.evidence.run)), "")
        # Words that the prompt does not show would teach a model to invent them.
        if not draft or decision.accepts(action_of(draft.turn)) or not (quote and quote in question.text):
            return Answer([ToolCall("stay_silent", {})])
        if decision.forbidden:
            text = f'"{decision.forbidden}" is ruled out. That leaves "{decision.right[0]}".'
        else:
            text = f'The {decision.argument} on record is "{decision.right[0]}".'
        return Answer([ToolCall("remind", {"text": text, "quotes": [quote], "doubts": [decision.argument]})])


@dataclass(frozen=True)
class _Scripted(Player):
    """An agent that calls no model, and gives these answers in turn."""

    answers: Iterator[str]

    def say(self, stage: Stage, turns: Sequence[Turn], last_words: str, tokens: int) -> str:
        return next(self.answers)


def play(scene: Scene) -> History:
    """Play a task under `check`, with an agent that often drafts a wrong value and mends it when stopped."""
    settings = Settings.model_construct(model=DraftTeacher(scene), preset=Preset("check"), store=":memory:")
    sidecar, stage = Sidecar.of(settings, live=False), Stage(repeat=1)
    stage.new_sidecar = lambda: sidecar
    agent = _Scripted("", None, 2, iter([_first_draft(scene), scene.decision.right[0]]))
    SceneCase(scene, agent, agent.context).play(stage)
    history = sidecar.store.history(stage.run_ids[0])
    assert history, "the store is in memory, and has the run that was played"
    return history


def _first_draft(scene: Scene) -> str:
    """A wrong one is another value of the run, or a guess: a word of the last step."""
    decision, random = scene.decision, Random(scene.id)
    if not decision.fact or random.random() >= _WRONG_DRAFTS:
        return decision.right[0]
    said = "\n".join(line for step in scene.steps for turn in step.turns for line in _lines(turn))
    others = [value for value in decision.wrong if names(said, [value])]
    guesses = re.findall(r"\w{4,}", scene.steps[-1].results[-1].text)
    return decision.forbidden or random.choice(others if others and random.random() < 0.5 else guesses)


def _sentences(run: Run) -> Iterator[str]:
    for turn in (*run.opening, *(turn for step in run.steps for turn in step.turns)):
        for line in _lines(turn):
            yield from re.split(r"(?<=\.)\s+|\n", line)


def _lines(turn: Turn) -> list[str]:
    return [turn.text, *map(describe, turn.calls)]
