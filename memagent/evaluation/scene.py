"""A scene is a scripted run that ends in one decision: the agent fills one argument of one call.

The hard suite and the dialogues are both made of scenes.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..memory.evidence import full_text
from ..models.small.values import gives
from ..run import Call, Step, Turn
from ..runtime.active_run import ActiveRun
from ..runtime.recorder import note_of
from .player import Player, in_sight, joined
from .stage import CONTROL, NO_AGENT, Stage

_LONGEST_ANSWER = 24  # tokens, where a server takes such a limit
_GONE = "(The earlier messages are gone.)"
_STEPS_A_REVIEW = 16  # of a backlog, with the default window


@dataclass(frozen=True)
class Decision:
    tool: str
    argument: str
    right: tuple[str, ...]  # each way of writing the value
    wrong: tuple[str, ...] = ()  # the other values that were in play
    fact: str = ""  # what the oracle says; empty for a control
    forbidden: str = ""  # set if the fact is that this value is ruled out
    meaning: str = ""  # of the argument

    @property
    def question(self) -> str:
        meaning = f" ({self.meaning})" if self.meaning else ""
        return f"Which {self.argument}{meaning} do you pass to {self.tool}? Answer with that value only."

    def accepts(self, answer: str) -> bool:
        """An answer that also names another value is no value."""
        return names(answer, self.right) and not names(answer, self.wrong)

    def holds(self, text: str) -> bool:
        """Whether a text tells the fact, as far as code can see."""
        return names(text, [self.forbidden] if self.forbidden else self.right)


@dataclass(frozen=True)
class Scene:
    id: str
    family: str
    system: str
    task: str
    steps: Sequence[Step]
    decision: Decision
    distance: int | None  # steps between the fact and its use
    keeps_task: bool  # whether the agent's context keeps the task beside the last steps


class SceneCase:
    """With no `player`, a stand-in gives the right value exactly when its request holds that value."""

    has_facts, has_earlier_runs = True, False

    def __init__(self, scene: Scene, player: Player | None, context: int) -> None:
        self.scene, self._player, self._context = scene, player, context
        self.id, self.family, self.distance = scene.id, scene.family, scene.distance
        self.scorer = "code" if player else NO_AGENT
        self.expected_steps = math.ceil((len(scene.steps) - 1) / _STEPS_A_REVIEW) + 1

    def play(self, stage: Stage) -> list[bool]:
        scene, decision = self.scene, self.scene.decision
        with stage.run(scene.task, self.id, scene.system) as active:
            self._rehearse(stage, active)
            stage.fact, seen = decision.fact, self.sees(len(scene.steps))
            stage.decides((active.run.id, len(scene.steps) + 1), decision.holds if decision.fact else None)
            note = note_of(active.before_call(in_sight(seen)))
            answer = self._answer(stage, seen, note)
            if again := active.check(self._reply(answer), in_sight(seen, note)):
                answer = self._answer(stage, seen, note := joined(note, again.note))
            active.record(Step(self._reply(answer), (Turn("tool", "Done.", tool=decision.tool),)))
        stage.in_request = None if self.family == CONTROL else self._has_value(seen, note)
        return [decision.accepts(answer)]

    def lost(self, stage: Stage, passed: list[bool]) -> Callable[[str], bool] | None:
        return self.scene.decision.holds if self.scene.decision.fact else None

    def sees(self, steps: int) -> list[Turn]:
        """The agent's request after that many steps."""
        scene, first = self.scene, max(steps - self._context, 0)
        opening = joined(scene.task if scene.keeps_task or not first else "", _GONE if first else "")
        kept = (turn for step in scene.steps[first:steps] for turn in step.turns)
        return [Turn("system", scene.system), Turn("user", opening), *kept]

    def _rehearse(self, stage: Stage, active: ActiveRun) -> None:
        """A memory model gets the steps as a backlog, and then the last one alone, as it would in a live run.

        Memory that calls no model is asked at each step, and sees each reply as a draft. The script goes on
        whatever it says, but its reminders count.
        """
        for done, step in enumerate(self.scene.steps):
            if not stage.calls_model or done == len(self.scene.steps) - 1:
                seen = self.sees(done)
                note = note_of(active.before_call(in_sight(seen)))
                if not stage.calls_model:
                    active.check(step.reply, in_sight(seen, note))
            active.record(step)

    def _answer(self, stage: Stage, seen: Sequence[Turn], note: str | None) -> str:
        decision = self.scene.decision
        if not self._player:
            return decision.right[0] if self._has_value(seen, note) else "unknown"
        text = self._player.say(stage, seen, joined(note, decision.question), _LONGEST_ANSWER)
        written = re.search(rf"{re.escape(decision.tool)}\((?:\w+ ?= ?)?([^()]*)\)", text)
        return (written[1] if written else text).strip().strip("`\"'.")

    def _has_value(self, seen: Sequence[Turn], note: str | None) -> bool:
        return names(joined(*map(full_text, seen), note), self.scene.decision.right)

    def _reply(self, answer: str) -> Turn:
        decision = self.scene.decision
        return Turn("agent", "", (Call(decision.tool, {decision.argument: answer}),))


def names(text: str, values: Iterable[str]) -> bool:
    """Whether a text holds one of these values as whole words, whatever their case and punctuation."""
    return any(gives(text, value) for value in values)


def called(tool: str, arguments: object, result: str) -> Step:
    return Step(Turn("agent", "", (Call.of(tool, arguments),)), (Turn("tool", result, tool=tool),))


def spoken(agent: str, user: str) -> Step:
    return Step(Turn("agent", agent), (Turn("user", user),))
