"""Every read from the store."""

from collections.abc import Collection

from sqlalchemy import Connection, func, or_, select

from ..bank import Operation
from ..errors import StoreError
from ..records import CUE, History, Pin, Summary
from ..run import Run, Step
from ..usage import Usage
from . import rows
from .tables import pins, reviews, runs, steps


def summaries(db: Connection, limit: int) -> list[Summary]:
    """The newest runs, newest first."""
    found = []
    for row in db.execute(select(runs).order_by(runs.c.started.desc()).limit(limit)).all():
        count = db.scalar(select(func.count()).where(steps.c.run_id == row.id)) or 0
        columns = select(reviews.c.model, reviews.c.sent_before, reviews.c.fault, reviews.c.usage)
        done = db.execute(columns.where(reviews.c.run_id == row.id)).all()
        found.append(
            Summary(
                Run(row.id, rows.to_turns(row.opening), name=row.name),
                row.started,
                steps=count,
                reviews=sum(review.model != CUE for review in done),
                reminders=sum(review.sent_before is not None for review in done),
                faults=sum(bool(review.fault) for review in done),
                usage=sum((Usage(**review.usage) for review in done), Usage()),
            )
        )
    return found


def resolve(db: Connection, wanted: str) -> str:
    """The id of the run that `wanted` means: the newest of that name, the start of an id, or "last"."""
    newest = select(runs.c.id).order_by(runs.c.started.desc())
    named = db.scalar(newest.where(or_(runs.c.name == wanted, runs.c.id == wanted)))
    if named := named or (db.scalar(newest) if wanted == "last" else None):
        return str(named)
    ids = db.scalars(newest.where(runs.c.id.startswith(wanted, autoescape=True)).limit(2)).all()
    if len(ids) != 1:
        raise StoreError(f"{wanted!r} starts several run ids" if ids else f"the store has no run {wanted!r}")
    return str(ids[0])


def history(db: Connection, run_id: str) -> History | None:
    row = db.execute(select(runs).where(runs.c.id == run_id)).first()
    if row is None:
        return None
    run = Run(row.id, rows.to_turns(row.opening), name=row.name)
    stored = db.execute(select(steps).where(steps.c.run_id == run_id).order_by(steps.c.number)).all()
    for step in stored:
        reply, *results = rows.to_turns(step.turns)
        run.steps.append(Step(reply, tuple(results)))
    done = db.execute(select(reviews).where(reviews.c.run_id == run_id).order_by(reviews.c.position))
    inherited: tuple[Operation, ...] = rows.to_operations(row.inherited)
    return History(
        run,
        reviews=[rows.to_review(review) for review in done.mappings()],
        inherited=inherited,
        marks=[step.mark for step in stored],
        open_end=bool(stored and stored[-1].open),
    )


def find_pins(db: Connection, signatures: Collection[str], anchors: Collection[str]) -> list[Pin]:
    unbound = (pins.c.signature == "") & pins.c.anchor.in_(anchors)
    found = db.execute(select(pins).where(or_(pins.c.signature.in_(signatures), unbound)))
    return [Pin(**row) for row in found.mappings()]
