"""What a reply is worth: play its task again with that reply in the teacher's place, and see what happens."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._support.faults import cause_of
from .._support.masking import mask
from ..errors import ModelError, SettingsError
from ..evaluation.player import SceneAgent
from ..evaluation.stage import Stage
from ..memory.agent import Answer, Question
from ..memory.history import Review
from ..memory.tools import ToolCall
from ..models.parsing import read_calls
from ..run import Step, Turn
from .examples import Origin
from .teacher import Flawless, Lesson, curriculum


class Frozen:
    """An agent that gives one answer to one request, so that only the reply moves the reward."""

    def __init__(self, agent: SceneAgent) -> None:
        self._agent = agent
        self._answers: dict[object, Turn] = {}

    def sees(self, task: str, steps: Sequence[Step]) -> list[Turn]:
        return self._agent.sees(task, steps)

    def ask(self, stage: Stage, turns: Sequence[Turn], note: str | None, tool: str) -> Turn:
        request = (*turns, note, tool)
        if request not in self._answers:
            try:
                self._answers[request] = self._agent.ask(stage, turns, note, tool)
            except Exception as error:  # of either SDK. As a failed task, it would punish an innocent reply.
                raise ModelError(f"the agent gave no answer: {mask(cause_of(error))}") from None
        return self._answers[request]


class _Rollout:
    """Both parts in one task. Up to the review in question, all goes as it did for the example."""

    name = "policy"

    def __init__(self, origin: Origin, reply: str, agent: SceneAgent) -> None:
        self._reply, self._agent, self._before = reply, agent, Flawless(origin)
        self._to_go = origin.review
        self._place: tuple[str, int] | None = None  # the run, and the steps that it had at that review
        self._earlier_choices = 0
        self._lesson = Lesson(origin, self)

    def play(self) -> tuple[list[bool], Review | None]:
        """The outcomes from that review on, and its record."""
        passed = self._lesson.play(self)[self._earlier_choices :]
        if not self._place:
            return passed, None
        run, steps = self._place
        reviews = self._lesson.history(run).reviews
        return passed, next(review for review in reviews if review.before_step == steps + 1)

    def answer(self, question: Question) -> Answer:
        place = question.evidence.run.id, question.evidence.steps
        if place == self._place:  # asked again, for want of a decision
            return Answer([ToolCall("stay_silent", {})], fault="no decision")
        self._to_go -= 1
        if self._to_go != -1:
            return self._lesson.teacher.answer(question)
        self._place = place
        calls, fault = read_calls(Turn("agent", self._reply))
        return Answer(calls, fault=fault)

    def sees(self, task: str, steps: Sequence[Step]) -> list[Turn]:
        return self._agent.sees(task, steps)

    def ask(self, stage: Stage, turns: Sequence[Turn], note: str | None, tool: str) -> Turn:
        self._earlier_choices += not self._place
        return (self._agent if self._place else self._before).ask(stage, turns, note, tool)


@dataclass(frozen=True)
class Reward:
    agent: SceneAgent
    reminder_price: float
    refusal_price: float
    _known: dict[tuple[Origin, str], float] = field(default_factory=dict)

    def __call__(self, origin: Origin, reply: str) -> float:
        if (origin, reply) not in self._known:  # the replies of one group are often the same
            self._known[origin, reply] = self._played(origin, reply)
        return self._known[origin, reply]

    def check(self) -> None:
        """Raise now if the agent does not answer."""
        self(next(curriculum(0)), "")

    def _played(self, origin: Origin, reply: str) -> float:
        passed, review = _Rollout(origin, reply, self.agent).play()
        if review is None:
            raise SettingsError(f"the task {origin.family}-{origin.seed} has no review {origin.review}")
        withheld = bool(review.reminder and not review.sent_before)  # by the guard
        refusals = sum(bool(op.refused) for op in review.operations) + bool(review.fault) + withheld
        outcome = sum(passed) / len(passed) if passed else 0.0
        return outcome - self.reminder_price * bool(review.reminder) - self.refusal_price * refusals
