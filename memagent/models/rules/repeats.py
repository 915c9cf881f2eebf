"""Is the agent in a loop: does it repeat what keeps failing in the same way?"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._support.text import one_line
from ...memory.actions import Outcome, action_of, calls_of, describe, is_command, key_for, outcomes
from ...memory.agent import Question
from ...memory.cues import PASSES_WITH_TIME
from ...memory.effects import only_reads
from ...run import Call, Run, Turn
from .recall import Recall

_LOOK_BACK = 24  # steps
# What differs between two runs of one failure: times, addresses, temporary names.
_NOISE = re.compile(
    r"\d+\.\d+ ?m?s\b|\d+(?::\d\d)+(?:\.\d+)?|0x[0-9a-f]+|/tmp/\S+|\b[0-9a-f]{6,}\b|\d+ ?ms\b"
)
_WAITS = re.compile(r"(?i)\b(?:sleep|wait|poll|watch|status|health\w*)\b|_status|output\(")
_PENDING = re.compile(r"(?i)\b(?:pending|queued|in progress|still running|starting|not (?:yet|finished))\b")


class Try(NamedTuple):
    step: int
    outcome: Outcome
    calls: tuple[Call, ...]

    @property
    def kind(self) -> str:
        """A command is known by its words. A tool's refusal is the same whatever the arguments."""
        call, *more = self.calls or (Call.of("", ""),)
        return self.outcome.action if more or is_command(call) or only_reads(call) else call.name

    def fails_like(self, other: "Try") -> bool:
        mine, theirs = self.outcome, other.outcome
        return bool(mine.error and theirs.error) and _NOISE.sub("", mine.output) == _NOISE.sub(
            "", theirs.output
        )


def tries_in(run: Run, step: int) -> list[Try]:
    calls = calls_of(run.steps[step - 1].reply)
    tries = []
    for outcome in outcomes(run.steps[step - 1]):
        made = tuple(call for call in calls if describe(call) == outcome.action) or calls
        # An error in a file that was read, such as a log, is not the reading's.
        shown = outcome.error and not outcome.flagged and outcome.output.count("\n") > 3
        if shown and made and all(map(only_reads, made)):
            outcome = outcome._replace(error="")
        tries.append(Try(step, outcome, made))
    return tries


def repeats(question: Question) -> Iterator[Recall]:
    """A draft that would be the third try, or else a step that was the second. Once for each loop."""
    run, now = question.evidence.run, question.evidence.steps
    if question.draft:
        reply = question.draft.turn
        kinds = _kinds_of(reply._replace(calls=reply.calls[:1]))  # the first may change what the others meet
    else:
        kinds = {tried.kind for tried in tries_in(run, now) if tried.outcome.error} if now else set()
    recent = range(max(now - _LOOK_BACK, 0) + 1, now + 1)
    if sum(not kinds.isdisjoint(_kinds_of(run.steps[step - 1].reply)) for step in recent) < 2:
        return
    tries = [tried for step in recent for tried in tries_in(run, step)]
    for kind in sorted(kinds):
        loop = _loop([tried for tried in tries if tried.kind == kind])
        if len({tried.step for tried in loop}) < 2 or _is_waiting(loop, tries):
            continue
        if _told(question, loop, tries) or (question.draft and _changed_since(run, loop[-1], tries)):
            continue
        first, last = loop[0], loop[-1]
        same = first.outcome.action == last.outcome.action
        what, error = one_line(last.outcome.action if same else kind, 140), one_line(last.outcome.error, 200)
        sentence = f'At step {first.step} and again at step {last.step}, `{what}` failed with "{error}".'
        yield Recall(sentence, key_for("failed", last.outcome.action))


def _kinds_of(reply: Turn) -> set[str]:
    calls = calls_of(reply)
    return {action_of(reply), *map(describe, calls), *(call.name for call in calls if not is_command(call))}


def _loop(tries: Sequence[Try]) -> list[Try]:
    """The last of these tries, as far back as they all failed alike."""
    loop: list[Try] = []
    for tried in reversed(tries):
        if not tried.fails_like(tries[-1]):
            break
        loop.insert(0, tried)
    return loop


def _is_waiting(loop: Sequence[Try], tries: Sequence[Try]) -> bool:
    error = loop[-1].outcome.error
    between = (tried for tried in tries if tried.step > loop[-2].step)
    return bool(
        PASSES_WITH_TIME.search(error)
        or _PENDING.search(error)
        or _WAITS.search(loop[-1].outcome.action[:200])
        or any(re.search(r"\bsleep\b", tried.outcome.action[:200]) for tried in between)
    )


def _told(question: Question, loop: Sequence[Try], tries: Sequence[Try]) -> bool:
    """Of this failure since the loop began, or of any since something last worked."""
    worked = max((tried.step for tried in tries if not tried.outcome.error), default=0)
    return any(
        entry.outcome == "failed" and (step > worked or entry.quote == loop[-1].outcome.error)
        for step, reminder in question.evidence.reminders
        if step > min(loop[0].step, worked + 1)
        for entry in reminder.entries
    )


def _changed_since(run: Run, last: Try, tries: Sequence[Try]) -> bool:
    """Then another try may well go otherwise."""
    if any(result.source == "user" for step in run.steps[last.step - 1 :] for result in step.results):
        return True
    later = tries[tries.index(last) + 1 :]
    return any(not tried.outcome.error and not all(map(only_reads, tried.calls)) for tried in later)
