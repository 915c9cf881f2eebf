"""The writes of a run in progress. Each can be repeated without harm."""

import time
from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import Connection, bindparam, delete, select, update

from ..bank import Operation
from ..records import Pin, Review
from ..run import Run, Step
from . import index, lasting, rows
from .tables import pins, reviews, runs, steps
from .upsert import upsert

_RUN = select(runs.c.id).where(runs.c.id == bindparam("run"))
_AMEND = update(reviews).where(reviews.c.id == bindparam("review"))


def add_run(db: Connection, run: Run, started: float, parent: str, inherited: Sequence[Operation]) -> None:
    row = {"id": run.id, "name": run.name, "tenant": run.tenant, "scope": run.scope, "started": started}
    more = {"opening": rows.from_turns(run.opening), "parent": parent, "inherited": [*map(asdict, inherited)]}
    db.execute(upsert(db, runs, "id"), row | more | {"edition": 0})
    if run.scope:
        lasting.lock(db, run.scope)
        index.add_step(db, run.scope, run.id, 0, started, run.opening)


def add_steps(
    db: Connection, run: Run, first: int, marked: Sequence[tuple[str, Step]], is_open: bool = False
) -> None:
    if _erased(db, run):
        return
    now, numbered = time.time(), list(enumerate(marked, first))
    if run.scope:
        lasting.lock(db, run.scope)
        closed = select(steps.c.number).where(
            steps.c.run_id == run.id, steps.c.number >= first, ~steps.c.open
        )
        known = set(db.scalars(closed))  # another process may serve the same run
        for number, (_, step) in numbered:
            if number not in known:
                index.add_step(db, run.scope, run.id, number, now, step.turns)
    common = {"run_id": run.id, "at": now, "open": is_open}
    values = [
        common | {"number": n, "mark": mark, "turns": rows.from_turns(s.turns)} for n, (mark, s) in numbered
    ]
    db.execute(upsert(db, steps, "run_id number", "mark at turns open", only_if="open"), values)


def save_review(db: Connection, run: Run, review: Review) -> None:
    """Add a review, and its lasting entries to the run's scope. It replaces a record of its being late."""
    if _erased(db, run):
        return
    outcome = "before_step read operations reminder silence fault usage"
    db.execute(upsert(db, reviews, "id", outcome), rows.from_review(review) | {"run_id": run.id})
    if run.scope:
        lasting.apply(db, run, review)


def amend_review(db: Connection, review: Review) -> None:
    """Record what became of a review's reminder."""
    outcome = {"sent_before": review.sent_before, "silence": review.silence, "usage": vars(review.usage)}
    db.execute(_AMEND, outcome | {"review": review.id})


def save_pin(db: Connection, pin: Pin) -> None:
    db.execute(upsert(db, pins, "id", "signature"), asdict(pin))


def drop_pin(db: Connection, pin: Pin) -> None:
    db.execute(delete(pins).where(pins.c.id == pin.id))


def _erased(db: Connection, run: Run) -> bool:
    """A run that was erased while it went on must not leave rows that nothing could find again."""
    return db.scalar(_RUN, {"run": run.id}) is None
