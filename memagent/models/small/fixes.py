"""A failure has come back, and the agent can no longer see what got it past that before."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from ..._support.text import one_line
from ...memory.actions import action_of, describe, failure_in
from ...memory.agent import Question
from ...memory.effects import only_reads
from ...run import Call, Passage, Run, Turn
from ..rules.recall import Recall
from .candidates import LONGEST
from .values import all_in, to_look_up

_LOOK_BACK, _MOST_TRIES = 64, 6  # steps
_EDITS_OR_RUNS = re.compile(r"(?i)sh(?:ell)?$|exec|command|terminal|python|edit|write|patch|replace")


class CallStep(NamedTuple):
    """A step that made one call."""

    step: int
    call: Call
    result: Turn


class Fix(NamedTuple):
    failed: CallStep
    worked: CallStep

    @property
    def passages(self) -> list[Passage]:
        failed, worked = self
        outcome = worked.result.text.strip() or worked.call.arguments
        return [
            Passage("tool", failed.step, failed.result.tool, text=failure_in(failed.result)),
            Passage("tool", worked.step, worked.result.tool, text=outcome[:LONGEST]),
        ]


def last_fix(question: Question) -> Fix | None:
    """Find what got past the last step's error before, unless the draft does that or was stopped for it."""
    evidence, draft = question.evidence, question.draft
    if not (error := next(filter(None, map(failure_in, evidence.run.turns(evidence.steps))), "")):
        return None
    tries = _tries(evidence.run, range(max(evidence.steps - _LOOK_BACK, 1), evidence.steps))
    for place, failed in reversed([*enumerate(tries)]):
        later = tries[place + 1 :][:_MOST_TRIES]
        if error in failed.result.text and failure_in(failed.result) and (worked := _worked(failed, later)):
            done = worked.call.arguments
            if question.in_context(done) or evidence.has_stopped(done):
                return None
            is_drafted = draft and (all_in(done, draft) or action_of(draft.turn) == describe(worked.call))
            return None if is_drafted else Fix(failed, worked)
    return None


def recalled_fix(question: Question) -> list[Recall]:
    if not (fix := last_fix(question)):
        return []
    (failed, worked), draft = fix, question.draft
    same_tool = draft and any(call.name == worked.call.name for call in draft.calls)
    sentence = (
        f"This error also came at step {failed.step}. "
        f"What got past it was `{one_line(describe(worked.call), LONGEST)}`, at step {worked.step}."
    )
    doubts = tuple(to_look_up(draft)) if same_tool else ()
    return [Recall(sentence, quote=worked.call.arguments[:LONGEST], doubts=doubts)]


def _tries(run: Run, steps: range) -> list[CallStep]:
    single = ((n, *run.steps[n - 1]) for n in steps)
    return [
        CallStep(n, reply.calls[0], results[0])
        for n, reply, results in single
        if len(reply.calls) == len(results) == 1 and results[0].source == "tool"
    ]


def _worked(failed: CallStep, later: Sequence[CallStep]) -> CallStep | None:
    """Find the last change before the failed call worked, or the last of several calls of another tool."""
    acts = [tried for tried in later if not only_reads(tried.call)]
    for again in later:
        if describe(again.call) == describe(failed.call) and not failure_in(again.result):
            before = [tried for tried in acts if tried.step < again.step and not failure_in(tried.result)]
            return before[-1] if before else None
    row = [*takewhile(lambda tried: tried.call.name == later[0].call.name != failed.call.name, later)]
    if len(row) < 2 or row[-1] not in acts or failure_in(row[-1].result) or not row[-1].result.text.strip():
        return None
    # One edit or command after another is ordinary work, and no trial and error.
    return None if _EDITS_OR_RUNS.search(row[-1].call.name or "shell") else row[-1]
