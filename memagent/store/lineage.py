"""Read a run's steps across forks. A fork stores only its own steps, and its ancestors hold the rest."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from .tables import runs, steps

_LINK = select(runs.c.parent, runs.c.shared).where(runs.c.id == bindparam("run"))
_STRETCH = (
    select(steps)
    .where(steps.c.run_id == bindparam("run"), steps.c.number.between(bindparam("first"), bindparam("last")))
    .order_by(steps.c.number)
)
_FORKS = select(runs.c.id, runs.c.parent).where(runs.c.parent != "")
_NO_END = 2**31 - 1


def steps_of(db: Connection, run_id: str, first: int = 1, last: int = _NO_END) -> list[Row[Any]]:
    """Return the rows of a run's steps from `first` to `last`, in order, with those of its ancestors."""
    stretches = reversed(list(_stretches(db, run_id, first, last)))
    return [row for stretch in stretches for row in db.execute(_STRETCH, stretch)]


def roots(db: Connection) -> dict[str, str]:
    """Map each fork to the run that its family began with."""
    parents = {fork.id: fork.parent for fork in db.execute(_FORKS)}
    found: dict[str, str] = {}
    for fork in parents:
        line = [fork]
        while line[-1] in parents and line[-1] not in found:
            line.append(parents[line[-1]])
        found |= dict.fromkeys(line[:-1], found.get(line[-1], line[-1]))
    return found


def _stretches(db: Connection, run_id: str, first: int, last: int) -> Iterator[dict[str, str | int]]:
    while first <= last and (link := db.execute(_LINK, {"run": run_id}).first()):
        if link.shared < last:
            yield {"run": run_id, "first": max(first, link.shared + 1), "last": last}
        run_id, last = link.parent, min(last, link.shared)
