"""Every write to the store. Each can be repeated without harm."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Table, delete
from sqlalchemy.dialects import sqlite

from ..bank import Operation
from ..records import Pin, Review
from ..run import Run, Step
from . import rows
from .tables import pins, reviews, runs, steps

_REVIEW_OUTCOME = (
    "before_step",
    "read",
    "operations",
    "reminder",
    "sent_before",
    "silence",
    "fault",
    "usage",
)


def add_run(db: Connection, run: Run, started: float, parent: str, inherited: Sequence[Operation]) -> None:
    row = {"id": run.id, "name": run.name, "started": started, "opening": rows.from_turns(run.opening)}
    db.execute(_upsert(runs, ("id",), ()), row | {"parent": parent, "inherited": [*map(asdict, inherited)]})


def add_steps(
    db: Connection, run_id: str, first: int, marked: Sequence[tuple[str, Step]], is_open: bool = False
) -> None:
    values = [
        {
            "run_id": run_id,
            "number": number,
            "mark": mark,
            "turns": rows.from_turns(step.turns),
            "open": is_open,
        }
        for number, (mark, step) in enumerate(marked, first)
    ]
    db.execute(_upsert(steps, ("run_id", "number"), ("mark", "turns", "open"), only_open=True), values)


def save_review(db: Connection, run_id: str, review: Review) -> None:
    """Add a review; or, if it is there, record how it ended and what became of its reminder."""
    statement = _upsert(reviews, ("id",), _REVIEW_OUTCOME)
    db.execute(statement, rows.from_review(review) | {"run_id": run_id})


def save_pin(db: Connection, pin: Pin) -> None:
    db.execute(_upsert(pins, ("id",), ("signature",)), asdict(pin))


def drop_pin(db: Connection, pin: Pin) -> None:
    db.execute(delete(pins).where(pins.c.id == pin.id))


@cache
def _upsert(
    table: Table, key: tuple[str, ...], changing: tuple[str, ...], only_open: bool = False
) -> Executable:
    insert = sqlite.insert(table)
    if not changing:
        return insert.on_conflict_do_nothing(index_elements=key)
    changes: dict[str, Any] = {name: insert.excluded[name] for name in changing}
    return insert.on_conflict_do_update(key, set_=changes, where=table.c.open if only_open else None)
