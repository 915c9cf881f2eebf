"""Keep what has been erased from being stored again by a run that goes on.

A run's erasure version changes when something is erased from its scope. By it, a process that holds the run
in memory learns of the erasure, and a write that was prepared before is recognised.

An agent's history also keeps the forgotten words, and each request sends them again. A message that is known
to be the same one is stored as the erasure left it. Any other has been said anew.
"""

import time
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, select, update

from .._support.blanking import may_have_been
from ..matching.fingerprint import has_provider_id, reply_id
from ..memory.evidence import full_text
from ..run import Run, Step, Turn
from . import lasting, lineage, rows
from .tables import pins, runs, scopes, steps


def advance_version(db: Connection, scope: str) -> None:
    """Lock a scope, and give its runs a new erasure version. Call this before erasing."""
    lasting.lock(db, scope, changing=True)
    db.execute(update(scopes).where(scopes.c.name == scope).values(erased=time.time()))
    db.execute(update(runs).where(runs.c.scope == scope).values(erasure_version=runs.c.erasure_version + 1))


def wait_for_erasures(db: Connection, names: Collection[str]) -> None:
    """Let an erasure in these scopes end first, or wait. In SQLite, every write does so anyway."""
    if names and db.dialect.name != "sqlite":
        db.execute(select(scopes.c.name).where(scopes.c.name.in_(names)).order_by("name").with_for_update())


def erasure_version(db: Connection, run_id: str, scope: str) -> float:
    """Return a run's erasure version. An erased run may go on, and gets a negative one from its scope."""
    version: int | None = db.scalar(select(runs.c.erasure_version).where(runs.c.id == run_id))
    if version is not None:
        return version
    return -1 - float(db.scalar(select(scopes.c.erased).where(scopes.c.name == scope)) or 0)


def whole_pins(db: Connection, ids: Collection[str]) -> set[str]:
    """Return the ids of those of these pins whose note has not been erased."""
    return set(db.scalars(select(pins.c.id).where(pins.c.id.in_(ids), pins.c.note != "")))


def scopes_with_erasures(db: Connection, names: Collection[str]) -> set[str]:
    """Return those of these scopes in which anything has been erased."""
    query = select(scopes.c.name).where(scopes.c.name.in_(names), scopes.c.erased > 0)
    return set(db.scalars(query)) if any(names) else set()


def opening_as_left(db: Connection, run: Run) -> tuple[Turn, ...]:
    """A new run may begin with another's history, as when a restart leaves it unclear which one goes on."""
    turns = run.opening
    if run.steps and scopes_with_erasures(db, [run.scope]):
        for _, stored in _with_reply(db, run.scope, run.steps[0].reply):
            turns = _as_left(turns, stored)
    return turns


def step_as_left(db: Connection, run: Run, parent: str, number: int, sent: Step) -> Step:
    turns = sent.turns
    for stored, _ in _with_reply(db, run.scope, sent.reply):
        turns = _as_left(turns, stored)
    # With no id to go by, only its place tells that a reply is the same.
    own = [row for row in lineage.steps_of(db, run.id, number, number) if row.open]
    for row in [*own, *lineage.steps_of(db, parent, number, number)]:
        turns = _as_left(turns, rows.to_turns(row.turns)[:1])
    return Step(turns[0], turns[1:])


def _with_reply(db: Connection, scope: str, reply: Turn) -> list[tuple[Sequence[Turn], Sequence[Turn]]]:
    """Return the scope's steps that began with this very reply, each with its run's opening."""
    query = select(steps.c.turns, runs.c.opening, runs.c.scope).join(runs, runs.c.id == steps.c.run_id)
    found = db.execute(query.where(steps.c.reply_id == reply_id(reply))) if has_provider_id(reply) else ()
    return [(rows.to_turns(row.turns), rows.to_turns(row.opening)) for row in found if row.scope == scope]


def _as_left(sent: tuple[Turn, ...], stored: Sequence[Turn]) -> tuple[Turn, ...]:
    def left(new: Turn, old: Turn) -> Turn:
        words, held = full_text(new), full_text(old)
        return old if old.source == new.source and held != words and may_have_been(held, words) else new

    return (*map(left, sent, stored), *sent[len(stored) :])
