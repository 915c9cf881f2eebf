"""Keep stated requirements and failures word for word, and speak only where code can be sure.

That is when the agent breaks a literal ban, skips a required check, says that failing tests pass, repeats
what keeps failing, or has lost a requirement from its context.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ..._support.text import one_line
from ...memory.actions import Attempt, failure_entry, key_for
from ...memory.agent import Answer, Question
from ...memory.repeats import LOOK_BACK, recent_attempts, repeated_by, repeated_in_last
from ...memory.tools import ToolCall
from .dropped import unseen_entries
from .prohibitions import breaches
from .recall import Recall, retold, rule_key, words_of
from .statements import is_standing, is_watched, may_take_back, stated, withdrawal

_MOST_REQUIREMENTS, _MOST_WATCHED = 40, 200  # of one turn: any requirements, and those that code can watch
_MOST_QUOTES = 5  # of one reminder
_MOST_FAILURES = 40  # in the bank, so that a step costs the same however long the run is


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
    """Save the requirements in the unread steps, and delete those that the user has taken back."""
    run = question.evidence.run
    held = {entry.name: words_of(entry) for entry in question.bank if entry.source == "user"}
    for step in question.unread:
        asked = run.turns(step)[0].text if step else ""
        for turn in (turn for turn in run.turns(step) if turn.source in ("system", "user")):
            for name, rule in (
                list(held.items()) if turn.source == "user" and may_take_back(turn.text) else ()
            ):
                if words := withdrawal(rule, turn.text):
                    del held[name]
                    yield ToolCall("memory_delete", {"key": name, "quote": words})
            found = stated(turn.text)
            watched = [one for one in found if is_watched(one.words)][:_MOST_WATCHED]
            for sentence, quote, _ in dict.fromkeys([*found[:_MOST_REQUIREMENTS], *watched]):
                key = rule_key(sentence)
                held |= {key: sentence} if turn.source == "user" else {}
                lasting = bool(run.scope) and turn.source == "user" and is_standing(sentence, asked)
                arguments = {"key": key, "content": sentence, "quote": quote, "lasting": lasting}
                yield ToolCall("memory_save_knowledge", arguments)


def _keep_failures(question: Question) -> Iterator[ToolCall]:
    saved = dict.fromkeys(e.name for e in question.bank if e.key.startswith("failed-") and not e.run)
    for step in filter(None, question.unread):
        for attempt in recent_attempts([question.evidence.run.steps[step - 1]], step):
            key = key_for("failed", attempt.action)
            if attempt.error:
                saved[key] = saved.pop(key, None)
                arguments = {"key": key, "content": failure_entry(attempt).content, "quote": attempt.error}
                yield ToolCall("memory_save_procedural", arguments | {"outcome": "failed"})
            elif key in saved or key in question.bank.live:
                saved.pop(key, None)
                yield ToolCall("memory_delete", {"key": key})
    yield from (ToolCall("memory_delete", {"key": key}) for key in [*saved][:-_MOST_FAILURES])


def _decide(question: Question) -> ToolCall:
    # Words that the agent has lost are worth a reminder, but they are no reason to stop a draft.
    unseen = [] if question.draft else unseen_entries(question)
    return decision(question, [*sure(question), *(Recall(retold(entry), entry.name) for entry in unseen)])


def sure(question: Question) -> Iterator[Recall]:
    """Recall what takes no judgement: a broken rule, a false claim and a loop. Some may be said already."""
    return chain(breaches(question), repeats(question))


def decision(question: Question, recalls: Iterable[Recall]) -> ToolCall:
    """Make a reminder of the first recalls that fit into one, or stay silent."""
    said: list[Recall] = []
    said_at = 0
    for recall in recalls:
        if recall.said_at:
            said_at = max(said_at, recall.said_at)
            continue
        fits = len(_text_of([*said, recall])) <= question.schedule.max_chars
        is_said = any(
            (recall.key, recall.quote) == (r.key, r.quote) or recall.sentence == r.sentence for r in said
        )
        if fits and not is_said:
            said.append(recall)
        if sum(bool(r.quote) for r in said) == _MOST_QUOTES:
            break
    if not said:
        return ToolCall("stay_silent", {"said_at": said_at})
    backing = {"keys": [r.key for r in said if r.key], "quotes": [r.quote for r in said if r.quote]}
    doubts = [*dict.fromkeys(name for r in said for name in r.doubts)]
    return ToolCall("remind", {"text": _text_of(said), "doubts": doubts} | backing)


def _text_of(recalls: Sequence[Recall]) -> str:
    """Join sentences, and say only once who said several rules in a row."""
    parts: list[str] = []
    for before, recall in zip([Recall(""), *recalls], recalls, strict=False):
        speaker, mark, words = recall.sentence.partition(' said: "')
        goes_on = mark and before.sentence.startswith(speaker + mark) and before.sentence.endswith('"')
        parts.append(f'"{words}' if goes_on else recall.sentence)
    return " ".join(parts)


def repeats(question: Question) -> Iterator[Recall]:
    """Speak of a draft that would be the third attempt, or else of a step that was the second."""
    draft, now = question.draft, question.evidence.steps
    steps = question.evidence.run.steps[max(now - LOOK_BACK, 0) : now]
    for series in repeated_by(draft.turn, steps, now + 1, times=2) if draft else repeated_in_last(steps, now):
        said_at = _told_at(question, series, recent_attempts(steps, now))
        first, last = series[0], series[-1]
        what = one_line(last.action if first.action == last.action else last.calls[0].name, 140)
        error = one_line(last.error, 200)
        sentence = f'At step {first.step} and again at step {last.step}, `{what}` failed with "{error}".'
        yield Recall(sentence, key_for("failed", last.action), said_at=said_at)


def _told_at(question: Question, series: Sequence[Attempt], attempts: Sequence[Attempt]) -> int:
    """Return the last step at which a reminder named this failure, or any since something worked. Else 0."""
    worked = max((attempt.step for attempt in attempts if not attempt.error), default=0)
    steps = (
        step
        for step, reminder in question.evidence.reminders
        if step > min(series[0].step, worked + 1)
        for entry in reminder.entries
        if entry.outcome == "failed" and (step > worked or entry.quote == series[-1].error)
    )
    return max(steps, default=0)
