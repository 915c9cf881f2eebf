"""Why a review took place, why it was silent, and why a step had none: in words, from the stored record."""

from bisect import bisect_left
from collections.abc import Sequence

from ..run import Run
from .actions import failure_in
from .history import CHOSEN, CUE, FAULT, NOT_ASKED, SHADOW, History, Review
from .sorting import draft_of

RULES = "rules"  # the name of the memory agent that has no model
FAULT_DETAIL = ": "  # what follows it differs between two faults of one kind

_SILENCES = {
    CHOSEN: "the memory agent saw nothing that needed recalling",
    RULES: "rules found nothing to recall",
    NOT_ASKED: "no decision was due: this review only updated the bank",
    FAULT: "the review had a fault",
    SHADOW: "shadow is on, so nothing is sent",
}
_RULES_IN_FULL = (
    "rules found no broken ban, no skipped check, no false claim, no loop and no lost requirement"
)
_CAUSES = {
    "": "",
    "start": "the start of the run",
    "interval": "the interval between reviews",
    "trigger": "your trigger",
    "draft": "the agent's draft",
    "cue": "a cue that the agent's action matched",
    "reply": "a reply that had been streamed to the agent",
    "end": "the end of the run",
}
_FAULTS_THAT_PAUSE = 3


def kind_of_fault(fault: str) -> str:
    return fault.partition(FAULT_DETAIL)[0]


def meaning(silence: str, *, in_full: bool = False) -> str:
    """The guard's reasons, and those of a user's policy, speak for themselves."""
    return _RULES_IN_FULL if in_full and silence == RULES else _SILENCES.get(silence, silence)


def silence(review: Review, *, in_full: bool = False) -> str:
    """Why nothing of this review reached the agent; empty if its reminder did."""
    by_rules = review.silence == CHOSEN and review.model == RULES
    return meaning(RULES if by_rules else review.why_silent, in_full=in_full)


def cause(review: Review, run: Run) -> str:
    """What set a review off; empty if its record does not say."""
    if review.cause != "news":
        return _CAUSES["cue" if review.model == CUE else review.cause]
    for number in range(min(review.before_step - 1, len(run.steps)), 0, -1):
        for result in run.steps[number - 1].results:
            if result.source == "user":
                return f"the user's turn in step {number}"
            if failure_in(result):
                return f"the failure in step {number}"
    return "a failure or a user's turn" if review.before_step > 1 else "a rule in the opening of the run"


def unreviewed(history: History) -> dict[int, str]:
    """For each step with no review before it, why. The schedule is not stored, so the reviews must tell."""
    done = sorted((r for r in history.reviews if r.model != CUE), key=lambda review: review.before_step)
    places = [review.before_step for review in done]
    checks = any(review.cause in ("draft", "cue") for review in done)
    reasons = {}
    for number in sorted(set(range(1, len(history.run.steps) + 1)).difference(places)):
        place = bisect_left(places, number)
        before, later = done[max(0, place - _FAULTS_THAT_PAUSE) : place], done[place : place + 1]
        if number <= history.shared:
            reason = f"this step is shared with run {history.parent}, which has its reviews"
        elif checks and draft_of(history.run.steps[number - 1].reply).reversible:
            reason = "this reply can be undone and tripped no cue, so it was not held"
        elif number == 1:
            reason = "nothing had happened yet"
        else:
            reason = _held_up(history, number, before) or _not_due(history.run, later)
        reasons[number] = reason
    return reasons


def _held_up(history: History, number: int, before: Sequence[Review]) -> str:
    if not before:
        return ""
    last = before[-1]
    asked = history.times[number - 2] if history.times else 0.0  # when the step before it was complete
    if last.at - last.usage.seconds <= asked < last.at:
        return f"the review before step {last.before_step} was still under way"
    if sum(bool(review.fault) for review in before) == _FAULTS_THAT_PAUSE:
        return "the last three reviews had faults, after which reviews pause"
    if last.fault:
        return f"none was due, or the fault before step {last.before_step} held reviews up"
    return ""


def _not_due(run: Run, later: Sequence[Review]) -> str:
    if not later:
        return "none was due"
    step = later[0].before_step
    return f"none was due until step {step}" if step <= len(run.steps) else "none was due until the end"
