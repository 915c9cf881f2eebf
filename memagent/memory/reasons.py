"""Explain from the stored records why a review took place, why it was silent, and why a step had none."""

from ..run import Run
from .actions import failure_in
from .history import CHOSEN, CUE, FAULT, NOT_ASKED, SHADOW, History, Review

RULES = "rules"  # the name of the memory agent that has no model
FAULT_DETAIL = ": "  # separates a fault's kind from its details

_SILENCES = {
    CHOSEN: "the memory agent saw nothing that needed recalling",
    RULES: "rules found nothing to recall",
    NOT_ASKED: "this review only saved what it read; it was not a check of a draft",
    FAULT: "the review had a fault",
    SHADOW: "memory was set to stay silent in this run, by shadow or by the holdout",
}
_RULES_IN_FULL = "code found no broken ban, skipped check, false claim, loop or lost requirement"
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

# These codes say why a step had no review, and are stored with the step.
NOT_DUE, REVERSIBLE, BUSY, PAUSED, UNSEEN = "not due", "reversible", "busy", "paused", "unseen"
_NO_REVIEW = {
    NOT_DUE: "none was due",
    REVERSIBLE: "this reply can be undone and tripped no cue, so it was not held",
    BUSY: "an earlier review was still under way",
    PAUSED: "reviews were paused after faults",
    UNSEEN: "memagent learned of this step only after it was taken",
    "": "the release that stored this run did not record why",
}


def kind_of_fault(fault: str) -> str:
    return fault.partition(FAULT_DETAIL)[0]


def meaning(silence: str, *, in_full: bool = False) -> str:
    """Return the explanation of a reason for silence.

    The reasons of the guard and of a user's policy are in plain words already, and are returned as they are.
    """
    return _RULES_IN_FULL if in_full and silence == RULES else _SILENCES.get(silence, silence)


def silence(review: Review, *, in_full: bool = False) -> str:
    """Explain why no reminder of this review reached the agent, or return "" if one did."""
    by_rules = review.silence == CHOSEN and review.model == RULES
    return meaning(RULES if by_rules else review.why_silent, in_full=in_full)


def cause(review: Review, run: Run) -> str:
    """Explain what started a review, or return "" if its record does not say."""
    if review.cause != "news":
        return _CAUSES["cue" if review.model == CUE else review.cause]
    for number in range(min(review.before_step - 1, len(run.steps)), 0, -1):
        for result in run.steps[number - 1].results:
            if result.source == "user":
                return f"the user's turn in step {number}"
            if failure_in(result):
                return f"the failure in step {number}"
    return (
        "a failure or a user's turn" if review.before_step > 1 else "a rule in the task or the system prompt"
    )


def unreviewed(history: History) -> dict[int, str]:
    """Return the recorded reason for each step that had no review before it, by the step's number."""
    reviewed = {review.before_step for review in history.reviews if review.model != CUE}
    recorded = dict(enumerate(history.unreviewed, 1))
    shared = f"this step is shared with run {history.parent}, which has its reviews"
    return {
        number: shared if number <= history.shared else _NO_REVIEW.get(why, why)
        for number in range(1, len(history.run.steps) + 1)
        if number not in reviewed
        for why in [recorded.get(number, "")]
    }
