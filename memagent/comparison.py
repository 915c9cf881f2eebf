"""Compare the reminders that stored runs got with those that they get under other settings."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Literal, NamedTuple

from ._support.prices import price
from ._support.terms import terms
from ._support.usage import Usage
from .memory.history import LATE, NO_PIN, NOT_STORED, REFUSED, History, Review
from .memory.in_force import Mute
from .memory.reminder import Reminder
from .wire.shapes import Json

Mark = Literal["good", "bad", "unmarked"]
_UNDELIVERED = (LATE, NO_PIN, NOT_STORED, REFUSED)
_LEAST_SHARED_WORDS = 0.5  # This is a share of the words in the shorter of two texts.


class Replayed(NamedTuple):
    """A stored run, and its reviews under the other settings.

    If `fault` is set, the reviews are incomplete.
    """

    stored: History
    reviews: list[Review]
    fault: str = ""


class Change(NamedTuple):
    """What became of one reminder under the other settings. A new reminder is always "unmarked"."""

    change: Literal["kept", "gone", "new"]
    mark: Mark
    run: str
    name: str
    step: int
    text: str
    note: str


@dataclass
class Comparison:
    selected: int
    runs: int = 0  # how many runs were compared
    changes: list[Change] = field(default_factory=list)
    # For each run that could not be compared, this maps its id to the fault.
    faults: dict[str, str] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)  # what the replays of the compared runs used
    stored_usage: Usage = field(default_factory=Usage)  # what the same runs used when they were stored
    spent: Usage = field(default_factory=Usage)  # what all replays used, including those with a fault

    def add(self, replayed: Replayed) -> None:
        stored, reviews, fault = replayed
        usage = sum((review.usage for review in reviews), Usage())
        self.spent += usage
        if fault:
            self.faults[stored.run.id] = fault
            return
        self.runs += 1
        self.usage += usage
        self.stored_usage += sum(map(_memory_usage, stored.reviews), Usage())
        self.changes += _changes(stored, reviews)

    def those(self, change: str, mark: str = "unmarked") -> list[Change]:
        found = (one for one in self.changes if (one.change, one.mark) == (change, mark))
        return sorted(found, key=lambda one: (one.name, one.run, one.step))

    def record(self) -> Json:
        """Return what `--json` prints. These fields are public."""

        def counts(mark: Mark, gone: str) -> Json:
            return {"kept": len(self.those("kept", mark)), gone: len(self.those("gone", mark))}

        return {
            "selected": self.selected,
            "runs": self.runs,
            "good": counts("good", "lost"),
            "bad": counts("bad", "gone"),
            "unmarked": counts("unmarked", "gone"),
            "new": len(self.those("new")),
            "reminders": [one._asdict() for one in sorted(self.changes, key=lambda c: (c.run, c.step))],
            "faults": [{"run": run, "fault": fault} for run, fault in self.faults.items()],
            "usage": asdict(self.usage),
            "stored_usage": asdict(self.stored_usage),
        }


def _memory_usage(review: Review) -> Usage:
    """Return a stored review's usage without the cost of the agent's discarded reply.

    A replay does not pay for that reply, so counting it would skew the comparison.
    """
    usage = review.usage
    if not usage.extra_agent_calls or usage.cost is None:
        return usage
    provider, _, name = review.model.partition(":")
    return replace(usage, cost=price(usage, provider, name, "") if usage.calls else None)


def _changes(stored: History, reviews: Sequence[Review]) -> Iterator[Change]:
    before, after = ([r for r in some if r.reminded_before] for some in (stored.reviews, reviews))
    partners: dict[str, Review] = {}  # maps a review's id, old or new, to the review that it is paired with
    pairs = [(old, new) for old, new in product(before, after) if _matches(old, new)]
    # If a reminder has several possible partners, prefer the nearest, and then one about the same draft.
    for old, new in sorted(pairs, key=lambda pair: (_distance(*pair), pair[0].draft != pair[1].draft)):
        if old.id not in partners and new.id not in partners:
            partners[old.id], partners[new.id] = new, old
    matched = set(partners)
    for one, other in (*pairs, *((new, old) for old, new in pairs)):
        # One reminder may cover what two reminders said on the other side, so both count as matched. A
        # reminder that only repeats another still needs a partner of its own.
        if one.id not in partners and not _same_subject(one.reminder, partners[other.id].reminder):
            matched.add(one.id)

    def change(kind: Literal["kept", "gone", "new"], review: Review) -> Change:
        step, text = review.reminded_before or 0, review.reminder.text if review.reminder else ""
        mark = review.feedback or "unmarked"
        return Change(kind, mark, stored.run.id, stored.run.name, step, text, review.feedback_note)

    yield from (change("kept" if old.id in matched else "gone", old) for old in before)
    # In a replay no reminder is late or refused by a provider. A reminder that the stored run wrote but could
    # not deliver is therefore not counted as new.
    undelivered = [old for old in stored.reviews if old.why_silent in _UNDELIVERED]
    for new in (new for new in after if new.id not in matched):
        if not any(old.cause == new.cause and _matches(old, new) for old in undelivered):
            yield change("new", new)


def _matches(old: Review, new: Review) -> bool:
    return _distance(old, new) <= 1 and _same_subject(old.reminder, new.reminder)


def _distance(one: Review, other: Review) -> int:
    """Count the steps between two reminders, from where each was written or from where it was sent."""
    sent = [review.reminded_before or review.before_step for review in (one, other)]
    return min(abs(one.before_step - other.before_step), abs(sent[0] - sent[1]))


def _same_subject(one: Reminder | None, other: Reminder | None) -> bool:
    """Say whether two reminders cite the same quote or the same key.

    If either cites no entry, their texts are compared instead.
    """
    if not (one and other):
        return False
    if one.entries and other.entries:
        return any(
            Mute(a.name, a.quote).covers(b.name, b.quote) for a, b in product(one.entries, other.entries)
        )
    fewer, more = sorted((set(terms(one.text)), set(terms(other.text))), key=len)
    return one.text == other.text or len(fewer & more) >= _LEAST_SHARED_WORDS * max(len(fewer), 1)
