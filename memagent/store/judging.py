"""Keep what people say afterwards: whether a reminder was good, and whether a run went well."""

from typing import Literal

from sqlalchemy import Connection, select, update

from .._support.masking import mask
from ..errors import StoreError
from . import rows
from .selection import KINDS
from .tables import reviews, runs

LONGEST_NOTE = 2000


def mark(db: Connection, run_id: str, step: int, verdict: Literal["good", "bad"], note: str) -> int:
    """Mark the sent or would-be reminders before one step of a run, and return how many there are."""
    if verdict not in ("good", "bad"):
        raise StoreError(f"a mark is 'good' or 'bad', not {verdict!r}")
    if len(note) > LONGEST_NOTE:
        raise StoreError(f"a note may have at most {LONGEST_NOTE:,} characters")
    found = db.execute(select(reviews).where(reviews.c.run_id == run_id, KINDS["reminders"])).mappings()
    steps = {review.id: review.reminded_before for review in map(rows.to_review, found)}
    if not (ids := [id for id, before in steps.items() if before == step]):
        others = ", ".join(map(str, sorted({*filter(None, steps.values())})))
        hint = f"its reminders are at {others}" if others else "it has none at all"
        raise StoreError(f"the run {run_id} has no reminder at step {step}; {hint}")
    db.execute(
        update(reviews).where(reviews.c.id.in_(ids)).values(feedback=verdict, feedback_note=mask(note))
    )
    return len(ids)


def set_outcome(db: Connection, run_id: str, passed: bool) -> None:
    db.execute(update(runs).where(runs.c.id == run_id).values(passed=passed))
