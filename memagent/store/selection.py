"""Select the runs that a list or a figure is about.

Lists and figures use the same conditions, so a figure can link to exactly the runs that it counts.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import JSON, ColumnElement, Connection, Row, Select, and_, case, column, exists, func, select
from sqlalchemy.sql.selectable import TableValuedAlias

from .._support.masking import storable
from .._support.usage import Usage
from ..memory.history import CHOSEN, CUE, SHADOW, UNSENT
from ..memory.reasons import FAULT_DETAIL, RULES
from .tables import reviews, runs, steps

Columns = Mapping[str, Sequence[Any]]

SENT = reviews.c.sent_before.is_not(None)
WOULD_BE = and_(reviews.c.silence == SHADOW, reviews.c.reminder.is_not(None))
_TALLIED: dict[str, ColumnElement[bool]] = {
    "sent": SENT,
    "shadow": WOULD_BE,
    "stopped": and_(reviews.c.draft.is_not(None), reviews.c.sent_before == reviews.c.before_step),
    "faults": reviews.c.fault != "",
}
KINDS = _TALLIED | {
    "reminders": SENT | WOULD_BE,
    "unmarked": and_(SENT | WOULD_BE, reviews.c.feedback == ""),
    "good": reviews.c.feedback == "good",
    "bad": reviews.c.feedback == "bad",
}
# This is `Review.why_silent` in SQL, and is null if there was a reminder. The `rules` model does not choose
# to be silent, so its silence gets a reason of its own.
SILENCE = case(
    (KINDS["reminders"], None),
    (reviews.c.silence == "", UNSENT),
    (and_(reviews.c.silence == CHOSEN, reviews.c.model == RULES), RULES),
    else_=reviews.c.silence,
)


@dataclass(frozen=True, kw_only=True)
class Selection:
    scopes: tuple[str, ...] | None = None  # "" stands for no scope, and None for any
    since: float | None = None  # `since` and `until` limit the time at which a run started
    until: float | None = None
    kinds: tuple[str, ...] = ()  # keys of `KINDS`; the run must have a review of each kind
    silence: str = ""
    fault: str = ""  # a kind of fault, as `reasons.kind_of_fault` gives it
    entry: str = ""  # the name of an entry that one of the run's reminders must cite

    def conditions(self, db: Connection) -> list[ColumnElement[bool]]:
        """Return the selection as conditions on the table of runs."""
        where: list[ColumnElement[bool]] = []
        if self.scopes is not None:
            where.append(runs.c.scope.in_([*map(storable, self.scopes)]))
        if self.since is not None:
            where.append(runs.c.started >= self.since)
        if self.until is not None:
            where.append(runs.c.started < self.until)
        had = [KINDS[kind] for kind in self.kinds]
        if self.silence:
            had.append(SILENCE.in_([storable(self.silence)]))
        if self.fault:
            start = storable(self.fault) + FAULT_DETAIL
            had.append(func.substr(reviews.c.fault + FAULT_DETAIL, 1, len(start)) == start)
        if self.entry:
            entries = cited(db)
            named = exists().select_from(entries).where(name_of(entries) == storable(self.entry))
            had.append(KINDS["reminders"] & named.correlate(reviews))
        return where + [exists().where(reviews.c.run_id == runs.c.id, it).correlate(runs) for it in had]


EVERY_RUN = Selection()


def cited(db: Connection) -> TableValuedAlias:
    """Return a table with a row for each entry that a review's reminder cites."""
    each = func.json_each if db.dialect.name == "sqlite" else func.json_array_elements
    return each(reviews.c.reminder["entries"]).table_valued(column("value", JSON), joins_implicitly=True)


def name_of(entries: TableValuedAlias) -> ColumnElement[str]:
    """Return the SQL for a cited entry's name, as `Entry.name` gives it."""
    key, context = (entries.c.value[field].as_string() for field in ("key", "context"))
    return case((context == "", key), else_=key + "@" + context)


def rank(order: str) -> ColumnElement[Any]:
    """Return the SQL by which runs are sorted for an order: "started", "cost", "waiting" or "reminders".

    "reminders" counts both sent and would-be reminders.
    """
    if order == "started":
        return runs.c.started
    if order == "reminders":
        return select(func.count()).where(reviews.c.run_id == runs.c.id, KINDS["reminders"]).scalar_subquery()
    total = func.sum(reviews.c.usage["cost" if order == "cost" else "waited_seconds"].as_float())
    return select(func.coalesce(total, 0.0)).where(reviews.c.run_id == runs.c.id).scalar_subquery()


def tallies(*columns: ColumnElement[Any]) -> Select[Any]:
    """Return a query with a row for each run: `columns`, and the totals of its steps and reviews."""
    own_steps = select(func.count()).where(steps.c.run_id == runs.c.id).scalar_subquery()
    counts = _TALLIED | {"reviews": reviews.c.model != CUE}
    return (
        select(
            *columns,
            (runs.c.shared + own_steps).label("steps"),
            *(func.count(case((condition, 1))).label(name) for name, condition in counts.items()),
            *(func.sum(reviews.c.usage[name].as_float()).label(name) for name in vars(Usage())),
        )
        .select_from(runs.outerjoin(reviews, reviews.c.run_id == runs.c.id))
        .group_by(runs.c.id)
    )


def columns_of(tallies: Sequence[Row[Any]]) -> Columns:
    """Turn rows into columns by name, which are many times faster to add up."""
    names = tallies[0]._fields if tallies else ()
    return defaultdict(tuple, zip(names, zip(*tallies, strict=True), strict=True))


def usage_of(tallies: Columns) -> Usage:
    """Add up the usage columns of rows from `tallies`, as `columns_of` returns them."""
    usage = {}
    for name, default in vars(Usage()).items():
        if known := [value for value in tallies[name] if value is not None]:
            usage[name] = round(sum(known)) if isinstance(default, int) else sum(known)
    return Usage(**usage)
