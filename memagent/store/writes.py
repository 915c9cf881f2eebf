"""Write the changes of runs in progress. Each change but `AgentCost` can be repeated without harm."""

import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, func, select, update

from ..matching.fingerprint import reply_id
from ..memory.history import Pin, Review
from ..memory.sorting import repeats_draft
from ..run import Run, Step, Turn
from . import erased, index, lasting, lineage, rows, tombstones
from .changes import (
    AgentCost,
    AmendedReview,
    Change,
    DroppedPin,
    NewOpening,
    NewPin,
    NewReview,
    NewRun,
    NewStep,
    emptied,
)
from .selection import KINDS
from .tables import pins, reviews, runs, steps, upsert
from .tombstones import Placed

_RUNS = select(runs.c.id, runs.c.parent, runs.c.shared, runs.c.erasure_version).where(
    runs.c.id.in_(bindparam("ids", expanding=True))
)
_IS_OPEN = select(steps.c.open).where(
    steps.c.run_id == bindparam("run"), steps.c.number == bindparam("number")
)
_OPENING = select(runs.c.opening).where(runs.c.id == bindparam("run"))
_AMEND = update(reviews).where(reviews.c.id == bindparam("review"))


def perform(db: Connection, changes: Sequence[Change]) -> list[bool]:
    """Write a batch of changes, and return for each False if it is a review whose run is not stored."""
    written = (
        change.run for change in changes if isinstance(change, NewRun | NewOpening | NewStep | NewReview)
    )
    erased.wait_for_erasures(db, {run.scope for run in written} - {""})
    added = [new for new in changes if isinstance(new, NewRun) and add_run(db, new)]
    add_steps(db, [new for new in changes if isinstance(new, NewStep)])
    for fork in (new for new in added if new.shared):
        _complete(db, fork)
    stored = [_perform_other(db, change) for change in changes]
    for fork in (new for new in added if new.parent):
        _inherit_anew(db, fork)
    return stored


def add_run(db: Connection, added: NewRun) -> bool:
    """Store a run, and say whether it was new. A fork of a run that has been erased is not stored."""
    run, started, parent, inherited, shared, first_reply = added
    opening = run.opening
    if parent:
        tombstones.inherit(db, run.id, parent)
        if not (origin := _existing(db, [parent]).get(parent)):
            return False
        erasure_version = origin.erasure_version
        if erasure_version:  # the process that forked may not have heard of the erasure
            opening = rows.to_turns(db.execute(_OPENING, {"run": parent}).scalar_one())
    else:
        history = [Placed(turn, 0, resent=bool(first_reply) or run.read_only) for turn in opening]
        if first_reply:  # an erased conversation is also recognised by the ids of its replies
            history.append(Placed(Turn("agent", first_reply), 1, first_reply, resent=True))
        known = tombstones.of_runs(db, [run.id] * bool(run.name))
        opening = tuple(tombstones.as_left(db, run, history, known)[: len(opening)])
        # An erased run may come back under its old id, and no process must take it for the one that it holds.
        erasure_version = 1 + secrets.randbelow(2**30) if known or opening != run.opening else 0
    row = {"id": run.id, "name": run.name, "tenant": run.tenant, "scope": run.scope, "started": started}
    row |= {"replayed": run.replayed, "held_out": None if run.read_only else run.held_out}
    more = {"opening": rows.from_turns(opening), "parent": parent, "inherited": [*map(asdict, inherited)]}
    insert = upsert(db, runs, "id").execution_options(preserve_rowcount=True)
    new = db.execute(insert, row | more | {"erasure_version": erasure_version, "shared": shared}).rowcount > 0
    if new and run.feeds_scope:
        lasting.lock(db, run.scope)
        index.add_step(db, run.scope, run.id, 0, run.said_at(0) or started, opening)
    return new


def replace_system_prompt(db: Connection, run: Run, opening: Sequence[Turn]) -> None:
    """Replace a run's stored system prompt.

    The rest of the opening stays as it is stored, since an erasure may have changed it.
    """
    if (stored := db.scalar(_OPENING, {"run": run.id})) is None:
        return
    turns = [turn for turn in opening if turn.source == "system"]
    turns += (turn for turn in rows.to_turns(stored) if turn.source != "system")
    db.execute(update(runs).where(runs.c.id == run.id).values(opening=rows.from_turns(turns)))


def add_steps(db: Connection, new: Sequence[NewStep]) -> None:
    held = _existing(db, {item.run.id for item in new})
    by_place = {(item.run.id, item.number): item for item in sorted(new, key=lambda item: not item.open)}
    of_run: defaultdict[str, list[NewStep]] = defaultdict(list)
    for (run_id, number), item in sorted(by_place.items()):
        if run_id in held and number > held[run_id].shared:
            of_run[run_id].append(item)
    known = tombstones.of_runs(db, [run_id for run_id in of_run if held[run_id].erasure_version])
    wanted = [item for items in of_run.values() for item in _as_left(db, items, known)]
    now = time.time()
    for run, number, _, step, *_ in (item for item in wanted if item.run.feeds_scope):
        lasting.lock(db, run.scope)
        # Another process may serve the same run, and may already have stored and indexed the finished step.
        if db.scalar(_IS_OPEN, {"run": run.id, "number": number}) is not False:
            index.add_step(db, run.scope, run.id, number, run.said_at(number) or now, step.turns)
    values = [
        {"run_id": item.run.id, "at": now, "turns": rows.from_turns(item.step.turns)}
        | {name: getattr(item, name) for name in ("number", "reply_id", "open", "unreviewed")}
        for item in wanted
    ]
    if values:
        db.execute(upsert(db, steps, "run_id number", "reply_id at turns open", only_if="open"), values)


def save_review(db: Connection, run: Run, review: Review, erasure_version: float | None = None) -> bool:
    """Store a review, add its lasting entries to the run's scope, and say whether the run is stored.

    If the review was already stored as late, its result replaces that record.
    """
    if not (held := _existing(db, [run.id]).get(run.id)):
        return False
    if run.scope and erasure_version not in (None, held.erasure_version):
        review = emptied(review)
    outcome = "before_step would_be_before read operations reminder silence fault usage draft"
    db.execute(upsert(db, reviews, "id", outcome), rows.from_review(review) | {"run_id": run.id})
    if run.feeds_scope:
        lasting.apply(db, run, review)
    return True


def save_pin(db: Connection, pin: Pin) -> None:
    if pin.run_id and not _existing(db, [pin.run_id]):
        pin = replace(pin, note="")
    db.execute(upsert(db, pins, "id", "signature"), asdict(pin))


def _perform_other(db: Connection, change: Change) -> bool:
    match change:
        case NewReview(run, review, erasure_version):
            return save_review(db, run, review, erasure_version)
        case NewOpening(run, opening):
            replace_system_prompt(db, run, opening)
        case AmendedReview(review):  # only what became of its reminder, and its usage, can change
            outcome = {name: getattr(review, name) for name in ("sent_before", "would_be_before", "silence")}
            db.execute(_AMEND, outcome | {"usage": vars(review.usage), "review": review.id})
        case NewStep(run, number, _, step) if change.follows_stop and not run.replayed:
            _save_reactions(db, run, number, step.reply)
        case AgentCost(run_id, priced) if (cost := priced().cost) is not None:
            total = func.coalesce(runs.c.agent_cost, 0.0) + cost
            db.execute(update(runs).where(runs.c.id == run_id).values(agent_cost=total))
        case NewPin(pin):
            save_pin(db, pin)
        case DroppedPin(pin):
            db.execute(delete(pins).where(pins.c.id == pin.id))
    return True


def _save_reactions(db: Connection, run: Run, number: int, reply: Turn) -> None:
    """Record of each draft that was stopped at this step whether the agent then did the same anyway."""
    query = select(reviews.c.id, reviews.c.draft).where(reviews.c.run_id == run.id, KINDS["stopped"])
    stopped = db.execute(query.where(reviews.c.before_step == number)).all()
    # An empty reply means that the user stepped in.
    for id, draft in stopped if reply.text or reply.calls else ():
        reaction = "insisted" if repeats_draft(reply, rows.to_turns(draft)[0]) else "changed"
        db.execute(_AMEND, {"review": id, "reaction": reaction})


def _inherit_anew(db: Connection, fork: NewRun) -> None:
    """After an erasure, replace a fork's inherited operations by those that its parent has in the store.

    The operations that the fork took over in memory may still hold the erased words.
    """
    erasure_version, inherited = db.execute(
        select(runs.c.erasure_version, runs.c.inherited).where(runs.c.id == fork.parent)
    ).one()
    if erasure_version:
        before = reviews.c.run_id == fork.parent, reviews.c.before_step <= fork.shared + 1
        done = db.scalars(select(reviews.c.operations).where(*before).order_by(reviews.c.position))
        left = [asdict(op) for some in (inherited, *done) for op in rows.to_operations(some) if op.changes]
        db.execute(update(runs).where(runs.c.id == fork.run.id).values(inherited=left))


def _as_left(db: Connection, new: list[NewStep], known: dict[str, tombstones.Tombstone]) -> list[NewStep]:
    """Take what has been erased out of one run's new steps."""
    run, before = new[0].run, known.get(new[0].run.id)
    if not (before or any(item.resent for item in new)):
        return new
    sent = [
        Placed(turn, item.number, "" if place else item.reply_id, place < item.resent, item.resent > 0)
        for item in new
        for place, turn in enumerate(item.step.turns)
    ]
    turns = iter(tombstones.as_left(db, run, sent, known))
    left = [item._replace(step=Step(next(turns), (*islice(turns, len(item.step.results)),))) for item in new]
    # The process holds the erased words again, so a new erasure version must tell it.
    if left != new or known.get(run.id) != before:
        db.execute(update(runs).where(runs.c.id == run.id).values(erasure_version=runs.c.erasure_version + 1))
    return left


def _complete(db: Connection, fork: NewRun) -> None:
    """Store with a fork any shared steps that its parent lacks because a write was lost."""
    run = fork.run
    if not any(not row.open for row in lineage.steps_of(db, fork.parent, fork.shared, fork.shared)):
        stored = enumerate(lineage.steps_of(db, fork.parent, last=fork.shared), 1)
        shared = sum(row.number == number and not row.open for number, row in stored)
        db.execute(update(runs).where(runs.c.id == run.id).values(shared=shared))
        lacking = enumerate(run.steps[shared : fork.shared], shared + 1)
        add_steps(db, [NewStep(run, number, reply_id(step.reply), step) for number, step in lacking])


def _existing(db: Connection, ids: Collection[str]) -> dict[str, Row[Any]]:
    """Return the rows of those of these runs that are stored, by id.

    Writes check this first. A run that goes on after it was erased must not leave rows that belong to no run.
    """
    return {row.id: row for row in db.execute(_RUNS, {"ids": list(ids)})} if ids else {}
