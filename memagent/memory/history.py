"""What is kept of a run besides its steps."""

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

CUE = "cue"  # stands for the model in the record of a reminder that no review was needed for

# What set a review off: the task, the interval, a failure or a user's turn, a trigger of the user's own, a
# held draft, a cue, a streamed reply, or the run's end. Records of format 0001 do not say.
Cause = Literal["", "start", "interval", "news", "trigger", "draft", "cue", "reply", "end"]

# Reasons for silence. The guard has its own.
CHOSEN = "chosen"
SAID = "already said"
NOT_ASKED = "no decision was due"  # newer steps were still to be read, or the run had ended
FAULT = "fault"
LATE = "late: the agent had moved on"
PASSED_ON = "its reminder went out with the next held draft"
SHADOW = "shadow"
NOT_IN_FORCE = "cites a rule that is muted, or that does not hold here"
NOT_STORED = "the review could not be stored"
NO_PIN = "signed thinking needs a pin, and there is none"
REFUSED = "the provider refused the changed request"


@dataclass(frozen=True, kw_only=True)
class Review:
    """One turn of the memory agent. A reminder that never went out keeps its text, beside the reason."""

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
    draft: Turn | None = None  # that the reminder is about
    reaction: Literal["", "changed", "insisted"] = ""  # what a live agent did after its draft was stopped
    feedback: Literal["", "good", "bad"] = ""  # how a person has marked the reminder
    feedback_note: str = ""

    @property
    def state(self) -> Literal["silent", "pending", "sent", "withheld"]:
        """Of its reminder. A pending one has passed the policy, and waits for a request to carry it."""
        if not self.reminder:
            return "silent"
        return "sent" if self.sent_before else "withheld" if self.silence else "pending"

    @property
    def stopped(self) -> bool:
        """Whether the agent's loop never got the draft."""
        return self.draft is not None and self.sent_before == self.before_step

    @property
    def reminded_before(self) -> int | None:
        """The step that its reminder came before, or would have but for `shadow`. Otherwise None."""
        is_would_be = self.reminder and self.silence == SHADOW
        return (self.would_be_before or self.before_step) if is_would_be else self.sent_before

    @property
    def why_silent(self) -> str:
        """For a reader of the store, to whom a reminder that is still pending is one that never went out."""
        if self.silence == SAID and (
            said_at := self.operations and self.operations[-1].arguments.get("said_at")
        ):
            return f"{SAID} at step {said_at}"
        return LATE if self.state == "pending" else self.silence

    @property
    def note(self) -> str:
        """Its reminder, as the agent reads it."""
        if not self.reminder:
            return ""
        if not (self.draft and self.stopped):
            return self.reminder.note
        # A weak agent copies a wrong value that it is shown again.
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
    inherited: tuple[Operation, ...] = ()  # from the run that this one was forked from
    marks: list[str] = field(default_factory=list)  # the id of each step's reply
    open_end: bool = False  # nothing has come back to the last step yet
    skipped: int = 0  # steps before the first one here, if only the newer part was read
    position: int = 0  # in the store, of the last review
    started: float = 0.0  # 0 if that is not known
    times: list[float] = field(default_factory=list)  # one for each step: when it was last written
    parent: str = ""  # the run that this one was forked from,
    shared: int = 0  # and how many first steps they share
    unreviewed: list[str] = field(default_factory=list)  # for each step, why no review came before it
    passed: bool | None = None  # None until someone says how the run ended

    def operations(self, before_step: int | None = None) -> list[Operation]:
        reviews = (r for r in self.reviews if before_step is None or r.before_step <= before_step)
        return [*self.inherited, *(operation for review in reviews for operation in review.operations)]

    def entries(self) -> list[Entry]:
        """Every version that was saved or cited, once."""
        saved = (operation.saved for operation in self.operations() if operation.saved)
        cited = (entry for review in self.reviews if review.reminder for entry in review.reminder.entries)
        return list(dict.fromkeys([*saved, *cited]))

    @property
    def bank(self) -> Bank:
        return Bank.fold(self.operations())

    @property
    def reminders(self) -> list[tuple[int, Reminder]]:
        """Those that went out, each with the step that it came before."""
        sent = [(r.sent_before, r.reminder) for r in self.reviews if r.sent_before and r.reminder]
        return sorted(sent, key=lambda pair: pair[0])

    @property
    def shadow_reminders(self) -> list[tuple[int, Reminder]]:
        """Those that would have gone out but for `shadow` or the holdout."""
        kept_back = (r for r in self.reviews if r.silence == SHADOW)
        found = [(r.reminded_before, r.reminder) for r in kept_back if r.reminded_before and r.reminder]
        return sorted(found, key=lambda pair: pair[0])

    @property
    def review_count(self) -> int:
        """A cue's reminder has a record too, but took no review."""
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
    run: Run  # perhaps without its steps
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
    anchor: str = ""  # digest of the history before the reply: it finds a pin whose reply we never saw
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
