"""The records that are kept of a run besides its steps: its reviews, reminders and pins."""

import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from .._support.usage import Usage
from ..run import Run, Turn
from .actions import action_of
from .bank import Bank, Entry, Operation
from .reminder import Reminder

CUE = "cue"  # This is recorded as the model of a reminder that a cue recalled without a review.

# A cause says what started a review: the task, the interval, a failure or a user's turn, a custom trigger, a
# held draft, a cue, a streamed reply, or the run's end. It is empty in records of format 0001.
Cause = Literal["", "start", "interval", "news", "trigger", "draft", "cue", "reply", "end"]

# These are the reasons why a review was silent. The guard has further reasons of its own.
CHOSEN = "chosen"
SAID = "already said"
NOT_ASKED = "no decision was due"  # newer steps were still to be read, or the run had ended
FAULT = "fault"
LATE = "late: the agent had moved on"
UNSENT = "no later request came to carry it"
PASSED_ON = "its reminder went out with the next held draft"
SHADOW = "shadow"
NOT_IN_FORCE = "cites a rule that is muted, or that does not hold here"
NOT_STORED = "the review could not be stored"
NO_PIN = "signed thinking needs a pin, and there is none"
REFUSED = "the provider refused the changed request"


@dataclass(frozen=True, kw_only=True)
class Review:
    """The record of one review. A reminder that never went out is kept too, with the reason in `silence`."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    before_step: int
    model: str
    read: int = -1  # the last step that has been read once this review is done; 0 is the opening
    operations: tuple[Operation, ...] = ()
    reminder: Reminder | None = None
    sent_before: int | None = None
    would_be_before: int | None = None  # the step before which a shadow would have sent the reminder
    silence: str = ""
    fault: str = ""
    usage: Usage = field(default_factory=Usage)
    at: float = field(default_factory=time.time)
    cause: Cause = ""
    draft: Turn | None = None  # the draft that the reminder is about
    reaction: Literal["", "changed", "insisted"] = ""  # what a live agent did after its draft was stopped
    feedback: Literal["", "good", "bad"] = ""  # how a person has marked the reminder
    feedback_note: str = ""

    @property
    def state(self) -> Literal["silent", "pending", "sent", "withheld"]:
        """The state of the review's reminder.

        A pending reminder has passed the policy, and waits for a request to carry it.
        """
        if not self.reminder:
            return "silent"
        return "sent" if self.sent_before else "withheld" if self.silence else "pending"

    @property
    def stopped(self) -> bool:
        """Whether the reminder stopped the draft, so that the agent's loop never got it."""
        return self.draft is not None and self.sent_before == self.before_step

    @property
    def reminded_before(self) -> int | None:
        """The step that the reminder came before, or would have come before without `shadow`, or None."""
        is_would_be = self.reminder and self.silence == SHADOW
        return (self.would_be_before or self.before_step) if is_would_be else self.sent_before

    @property
    def why_silent(self) -> str:
        """Why no reminder went out, as told to a reader of the store.

        A reminder that is still pending in the store never went out, so it is reported as late.
        """
        if self.silence == SAID and (
            said_at := self.operations and self.operations[-1].arguments.get("said_at")
        ):
            return f"{SAID} at step {said_at}"
        return UNSENT if self.state == "pending" else self.silence

    @property
    def note(self) -> str:
        """The review's reminder in the form in which the agent reads it."""
        if not self.reminder:
            return ""
        if not (self.draft and self.stopped):
            return self.reminder.note
        # Doubted values are hidden, because a weak agent copies a wrong value that it is shown again.
        decisions = (op for op in self.operations if op.tool == "remind" and not op.refused)
        doubts = [name for decision in decisions for name in decision.arguments.get("doubts", ())]
        return self.reminder.stopping(action_of(_without_values(self.draft, doubts)), whole=not doubts)

    @property
    def unanswered(self) -> bool:
        return bool(self.fault) and not self.usage.calls

    def withheld(self, reason: str) -> "Review":
        return replace(self, sent_before=None, silence=reason)

    def would_be(self, before_step: int) -> "Review":
        return replace(self.withheld(SHADOW), would_be_before=before_step)

    def waited(self, seconds: float) -> "Review":
        return replace(self, usage=replace(self.usage, waited_seconds=seconds))


@dataclass(frozen=True)
class History:
    """A run with everything that the memory agent did about it."""

    run: Run
    reviews: list[Review]
    inherited: tuple[Operation, ...] = ()  # the bank's operations from the run that this one was forked from
    marks: list[str] = field(default_factory=list)  # the id of each step's reply
    open_end: bool = False  # nothing has come back to the last step yet
    skipped: int = 0  # how many steps precede the first one here, if only the newer part was read
    position: int = 0  # the store's position of the last review
    started: float = 0.0  # when the run began, or 0 if that is not known
    times: list[float] = field(default_factory=list)  # one for each step: when it was last written
    parent: str = ""  # the run that this one was forked from
    shared: int = 0  # how many first steps this run shares with its parent
    unreviewed: list[str] = field(default_factory=list)  # for each step, why no review came before it
    passed: bool | None = None  # None until someone says how the run ended

    def operations(self, before_step: int | None = None) -> list[Operation]:
        reviews = (r for r in self.reviews if before_step is None or r.before_step <= before_step)
        return [*self.inherited, *(operation for review in reviews for operation in review.operations)]

    def entries(self) -> list[Entry]:
        """Return every version of an entry that was saved or cited, without duplicates."""
        saved = (operation.saved for operation in self.operations() if operation.saved)
        cited = (entry for review in self.reviews if review.reminder for entry in review.reminder.entries)
        return list(dict.fromkeys([*saved, *cited]))

    @property
    def bank(self) -> Bank:
        return Bank.fold(self.operations())

    @property
    def reminders(self) -> list[tuple[int, Reminder]]:
        """The reminders that went out, each with the step that it came before."""
        sent = [(r.sent_before, r.reminder) for r in self.reviews if r.sent_before and r.reminder]
        return sorted(sent, key=lambda pair: pair[0])

    @property
    def shadow_reminders(self) -> list[tuple[int, Reminder]]:
        """The reminders that `shadow` or the holdout kept back, each with the step that it was for."""
        kept_back = (r for r in self.reviews if r.silence == SHADOW)
        found = [(r.reminded_before, r.reminder) for r in kept_back if r.reminded_before and r.reminder]
        return sorted(found, key=lambda pair: pair[0])

    @property
    def review_count(self) -> int:
        """The number of reviews, not counting the records of reminders that a cue recalled without one."""
        return sum(review.model != CUE for review in self.reviews)

    @property
    def faults(self) -> list[str]:
        return [review.fault for review in self.reviews if review.fault]

    @property
    def usage(self) -> Usage:
        return sum((review.usage for review in self.reviews), Usage())

    @property
    def summary(self) -> "Summary":
        return Summary(
            self.run,
            started=self.started or (self.reviews[0].at if self.reviews else 0.0),
            steps=len(self.run.steps),
            reviews=self.review_count,
            reminders=len(self.reminders),
            shadow_reminders=len(self.shadow_reminders),
            drafts_stopped=sum(review.stopped for review in self.reviews),
            faults=len(self.faults),
            usage=self.usage,
            passed=self.passed,
        )


@dataclass(frozen=True)
class Summary:
    run: Run  # its steps may not be loaded
    started: float
    steps: int
    reviews: int
    reminders: int
    shadow_reminders: int
    drafts_stopped: int
    faults: int
    usage: Usage
    passed: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Pin:
    """A reminder that signed thinking depends on. With no `note`, that thinking is dropped instead."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    run_id: str = ""
    anchor: str = ""  # This digest of the history before the reply finds a pin whose reply we never saw.
    signature: str = ""  # digest of the reply's signature
    note: str = ""
    inside: bool = False


def _without_values(reply: Turn, names: Collection[str]) -> Turn:
    """Return the reply with an ellipsis for the value of each argument that has one of these names."""
    calls = (
        replace(call, input={name: "…" if name in names else value for name, value in call.input.items()})
        for call in reply.calls
    )
    return reply._replace(calls=tuple(calls))
