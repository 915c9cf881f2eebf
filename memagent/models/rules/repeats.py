"""Tell the agent, once for each loop, that it repeats what keeps failing in the same way."""

from collections.abc import Iterator, Sequence

from ..._support.text import one_line
from ...memory.actions import Attempt, key_for
from ...memory.agent import Question
from ...memory.repeats import LOOK_BACK, recent_attempts, repeated_by, repeated_in_last
from .recall import Recall


def repeats(question: Question) -> Iterator[Recall]:
    """Speak of a draft that would be the third attempt, or else of a step that was the second."""
    draft, now = question.draft, question.evidence.steps
    steps = question.evidence.run.steps[max(now - LOOK_BACK, 0) : now]
    for series in repeated_by(draft.turn, steps, now + 1, times=2) if draft else repeated_in_last(steps, now):
        if _was_told(question, series, recent_attempts(steps, now)):
            continue
        first, last = series[0], series[-1]
        what = one_line(last.action if first.action == last.action else last.calls[0].name, 140)
        error = one_line(last.error, 200)
        sentence = f'At step {first.step} and again at step {last.step}, `{what}` failed with "{error}".'
        yield Recall(sentence, key_for("failed", last.action))


def _was_told(question: Question, series: Sequence[Attempt], attempts: Sequence[Attempt]) -> bool:
    """Whether a reminder named this failure since the loop began, or any since something last worked."""
    worked = max((attempt.step for attempt in attempts if not attempt.error), default=0)
    return any(
        entry.outcome == "failed" and (step > worked or entry.quote == series[-1].error)
        for step, reminder in question.evidence.reminders
        if step > min(series[0].step, worked + 1)
        for entry in reminder.entries
    )
