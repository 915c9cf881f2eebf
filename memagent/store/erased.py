"""Tell the runs in progress that something has been erased.

A run's erasure version changes when something is erased from its scope. By it, a process that holds the run
in memory learns of the erasure, and a write that was prepared before is recognised.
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
