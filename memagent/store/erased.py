"""Tell the runs in progress that something has been erased.

A run's erasure version changes when something is erased from its scope. That is how a process that holds the
run in memory learns of the erasure, and how a write that was prepared before it is recognised.
"""

import time
from collections.abc import Collection

from sqlalchemy import Connection, select, update

from . import lasting
from .tables import pins, runs, scopes


def advance_version(db: Connection, scope: str) -> None:
    """Lock a scope, and give its runs a new erasure version. Call this before erasing."""
    lasting.lock(db, scope, changing=True)
    db.execute(update(scopes).where(scopes.c.name == scope).values(erased=time.time()))
    db.execute(update(runs).where(runs.c.scope == scope).values(erasure_version=runs.c.erasure_version + 1))


def wait_for_erasures(db: Connection, names: Collection[str]) -> None:
    """Wait for any erasure in these scopes to end, and keep new ones out until this transaction ends.

    SQLite needs no such lock, because it allows only one writer at a time.
    """
    if names and db.dialect.name != "sqlite":
        db.execute(select(scopes.c.name).where(scopes.c.name.in_(names)).order_by("name").with_for_update())


def erasure_version(db: Connection, run_id: str, scope: str) -> float:
    """Return a run's erasure version.

    A run may go on after it was erased from the store. It then gets a negative version, made from the time of
    its scope's last erasure.
    """
    version: int | None = db.scalar(select(runs.c.erasure_version).where(runs.c.id == run_id))
    if version is not None:
        return version
    return -1 - float(db.scalar(select(scopes.c.erased).where(scopes.c.name == scope)) or 0)


def whole_pins(db: Connection, ids: Collection[str]) -> set[str]:
    """Return those of these pin ids whose note has not been erased."""
    return set(db.scalars(select(pins.c.id).where(pins.c.id.in_(ids), pins.c.note != "")))
