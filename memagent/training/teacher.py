"""The built-in suite knows its own facts, so it can play a perfect memory agent with no model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

from ..evaluation.player import BuiltInCase, SceneAgent
from ..evaluation.stage import Stage
from ..evaluation.suite import FAMILIES, Choice, Draw, Fact
from ..memory.agent import Answer, MemoryAgent, Question
from ..memory.history import History
from ..memory.preset import Preset
from ..memory.tools import ToolCall
from ..run import Call, Step, Turn
from ..settings import Settings
from ..sidecar import Sidecar
from .examples import Origin


class Teacher:
    """Saves each fact as it appears, and recalls from the bank as it stands what a choice needs."""

    name = "teacher"

    def __init__(self, case: BuiltInCase, stage: Stage) -> None:
        self._facts = [fact for script in case.scripts for fact in script.facts]
        self._needs = {choice.fact: choice for choice in case.choices if choice.fact}
        self._stage = stage

    def answer(self, question: Question) -> Answer:
        run = question.evidence.run
        read = "\n".join(turn.text for step in question.unread for turn in run.turns(step))
        new = [fact for fact in self._facts if fact.quote in read and question.ask != "decide"]
        saves = [_save(fact, lasting=bool(run.scope)) for fact in new]
        return Answer(saves if question.ask == "update" else [*saves, self._decision(question)])

    def _decision(self, question: Question) -> ToolCall:
        need = self._needs.get(self._stage.fact)
        for entry in question.bank:
            if need and need.holds(f"{entry.content}\n{entry.quote}"):
                return ToolCall("remind", {"text": entry.content, "keys": [entry.name]})
        return ToolCall("stay_silent", {})


def _save(fact: Fact, *, lasting: bool) -> ToolCall:
    arguments = {name: value for name, value in (fact._asdict() | {"lasting": lasting}).items() if value}
    return ToolCall("memory_save_procedural" if fact.outcome else "memory_save_knowledge", arguments)


class Flawless:
    """An agent that makes a task's right choices, so that writing examples calls no model."""

    def __init__(self, origin: Origin) -> None:
        scripts = FAMILIES[origin.family](Draw(origin.seed, origin.distance))
        self._right = (beat.right for script in scripts for beat in script.beats if isinstance(beat, Choice))

    def sees(self, task: str, steps: Sequence[Step]) -> list[Turn]:
        return []

    def ask(self, stage: Stage, turns: Sequence[Turn], note: str | None, tool: str) -> Turn:
        return Turn("agent", "", (Call.of(tool, next(self._right)),))


@dataclass
class Lesson:
    """One built-in task, ready to be played in a store of its own."""

    origin: Origin
    agent: SceneAgent

    def __post_init__(self) -> None:
        self.case = BuiltInCase(self.origin.family, self.origin.seed, self.origin.distance, self.agent)
        self.stage = Stage(repeat=1)
        self.teacher = Teacher(self.case, self.stage)

    def play(self, memory: MemoryAgent) -> list[bool]:
        """Whether each choice was right. The environment's settings have no part in this."""
        scope = "lesson" if self.case.has_earlier_runs else None
        settings = Settings.model_construct(
            model=memory, preset=Preset("standard"), store=":memory:", scope=scope
        )
        self._sidecar = Sidecar.of(settings, live=False)
        self.stage.new_sidecar = lambda: self._sidecar
        return self.case.play(self.stage)

    def history(self, run_id: str) -> History:
        history = self._sidecar.store.history(run_id)
        assert history, "a lesson's store is in memory, and has each run that was played"
        return history


def curriculum(seed: int) -> Iterator[Origin]:
    """Tasks without end: the families in turn, each at distances from 1 to 5."""
    for number, family in enumerate(cycle(FAMILIES)):
        yield Origin(family=family, seed=seed + number, distance=1 + number % 5)
