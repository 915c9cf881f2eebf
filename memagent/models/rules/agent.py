"""Keep stated requirements and failures word for word, and speak for one of three reasons.

The agent does what a prohibition names, it repeats what keeps failing, or its context has dropped words that
bear on what it is doing.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ..._support.text import one_line
from ...memory.actions import Attempt, failure_entry, key_for
from ...memory.agent import Answer, Question
from ...memory.repeats import LOOK_BACK, recent_attempts, repeated_by, repeated_in_last
from ...memory.tools import ToolCall
from .dropped import unseen_entries
from .listing import rule_key
from .prohibitions import breaches
from .recall import Recall, retold
from .statements import is_standing, requirements, withdrawal

_MOST_REQUIREMENTS = 40  # of one turn
_MOST_RECALLED = 5


class Rules:
    name = "rules"

    def answer(self, question: Question) -> Answer:
        if question.ask == "decide":
            return Answer([_decide(question)])
        # Asked for a whole review, it still only updates: its decision has to see the new bank.
        return Answer([*keep_requirements(question), *_keep_failures(question)])


class Recaller:
    """The decision of `rules` alone, for a moment at which the agent must not wait for a model."""

    name = Rules.name

    def __init__(self, saves: Sequence[ToolCall] = ()) -> None:
        """`saves` are calls that a model made in an earlier run. With them, it only repeats those."""
        self._saves = saves

    def answer(self, question: Question) -> Answer:
        return Answer(self._saves or [_decide(question)])


def keep_requirements(question: Question) -> Iterator[ToolCall]:
    run = question.evidence.run
    held = {entry.name: entry.quote for entry in question.bank if entry.source == "user"}
    for step in question.unread:
        asked = run.turns(step)[0].text if step else ""
        for turn in (turn for turn in run.turns(step) if turn.source in ("system", "user")):
            for name, rule in list(held.items()) if turn.source == "user" else ():
                if words := withdrawal(rule, turn.text):
                    del held[name]
                    yield ToolCall("memory_delete", {"key": name, "quote": words})
            for sentence in requirements(turn.text)[:_MOST_REQUIREMENTS]:
                key = rule_key(sentence)
                held |= {key: sentence} if turn.source == "user" else {}
                lasting = bool(run.scope) and turn.source == "user" and is_standing(sentence, asked)
                arguments = {"key": key, "content": sentence, "quote": sentence, "lasting": lasting}
                yield ToolCall("memory_save_knowledge", arguments)


def _keep_failures(question: Question) -> Iterator[ToolCall]:
    saved = set()
    for step in filter(None, question.unread):
        for attempt in recent_attempts([question.evidence.run.steps[step - 1]], step):
            key = key_for("failed", attempt.action)
            if attempt.error:
                saved.add(key)
                arguments = {"key": key, "content": failure_entry(attempt).content, "quote": attempt.error}
                yield ToolCall("memory_save_procedural", arguments | {"outcome": "failed"})
            elif key in saved or key in question.bank.live:
                saved.discard(key)
                yield ToolCall("memory_delete", {"key": key})


def _decide(question: Question) -> ToolCall:
    # Words that the agent has lost are worth a reminder, but they are no reason to stop a draft.
    unseen = [] if question.draft else unseen_entries(question)
    return decision(question, [*sure(question), *(Recall(retold(entry), entry.name) for entry in unseen)])


def objections(question: Question) -> Iterator[Recall]:
    """Recall what speaks against the question's draft: a stated prohibition, or a failure that repeats."""
    return chain(breaches(question), repeats(question))


def sure(question: Question) -> Iterator[Recall]:
    """Recall what takes no judgement: a breach and a loop."""
    return chain(breaches(question), repeats(question))


def decision(question: Question, recalls: Iterable[Recall]) -> ToolCall:
    """Make a reminder of the first recalls that fit into one, or stay silent."""
    said: list[Recall] = []
    for recall in recalls:
        fits = len(" ".join(r.sentence for r in (*said, recall))) <= question.schedule.max_chars
        if fits and all((recall.key, recall.quote) != (r.key, r.quote) for r in said):
            said.append(recall)
        if len(said) == _MOST_RECALLED:
            break
    if not said:
        return ToolCall("stay_silent", {})
    backing = {"keys": [r.key for r in said if r.key], "quotes": [r.quote for r in said if r.quote]}
    doubts = [*dict.fromkeys(name for r in said for name in r.doubts)]
    return ToolCall("remind", {"text": " ".join(r.sentence for r in said), "doubts": doubts} | backing)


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
