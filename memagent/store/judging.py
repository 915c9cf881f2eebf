"""Keep what people say afterwards: whether a reminder was good, and whether a run went well."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import Connection, Row, select, update

from .._support.masking import mask, storable
from .._support.text import one_line
from ..errors import StoreError
from ..settings import TENANT_MARK
from ..wire.shapes import Json
from . import reads, rows
from .selection import KINDS
from .tables import reviews, runs

if TYPE_CHECKING:
    from ..recordings.outcomes import OutcomeFile

LONGEST_NOTE = 2000


def mark(db: Connection, run_id: str, step: int, verdict: Literal["good", "bad"], note: str) -> int:
    """Mark the sent or would-be reminders before one step of a run, and return how many there are."""
    if verdict not in ("good", "bad"):
        raise StoreError(f"a mark is 'good' or 'bad', not {verdict!r}")
    if not isinstance(step, int):
        raise StoreError(f"a step is a whole number, not {step!r}")
    if not isinstance(note, str) or len(note) > LONGEST_NOTE:
        raise StoreError(f"a note is a text of at most {LONGEST_NOTE:,} characters")
    steps = _reminders(db, run_id)
    if not (ids := [id for id, before in steps.items() if before == step]):
        others = ", ".join(map(str, sorted({*filter(None, steps.values())})))
        hint = f"its reminders are at {others}" if others else "it has none at all"
        raise StoreError(f"the run {run_id} has no reminder at step {step}; {hint}")
    db.execute(
        update(reviews).where(reviews.c.id.in_(ids)).values(feedback=verdict, feedback_note=mask(note))
    )
    return len(ids)


def find(db: Connection, run: str, scope: str | None, *, by_start: bool = False) -> list[str]:
    """Return the ids that an id, a `run_id` or "last" stands for, the newest first."""
    if (
        (found := _candidates(db, [run])[run])
        or scope is not None
        or not (run == "last" or (run and by_start))
    ):
        return _meant(found, run, scope)
    return [reads.resolve(db, run)]


def mark_newest(
    db: Connection, ids: Sequence[str], step: int, verdict: Literal["good", "bad"], note: str
) -> None:
    """Mark the reminder before a step, in the newest of these runs that has one there.

    The newest run may be a fork, which does not hold the reminders of the steps that it shares.
    """
    mark(db, next((id for id in ids if step in _reminders(db, id).values()), ids[0]), step, verdict, note)


def set_outcome(db: Connection, ids: Sequence[str], passed: bool) -> None:
    if not isinstance(passed, bool):
        raise StoreError(f"an outcome is True or False, not {passed!r}")
    for some in rows.batches(ids):
        db.execute(update(runs).where(runs.c.id.in_(some)).values(passed=passed))


def load_outcomes(db: Connection, file: "OutcomeFile", scope: str | None) -> Json:
    """Store a file's outcomes, and return the counts and the problems.

    A row is left out if it does not name exactly one conversation, or if another row contradicts it.
    """
    candidates = _candidates(db, {name for row in file.outcomes for name in row.names})
    problems, named = [*file.problems], []
    first_said: dict[tuple[str, bool], str] = {}
    for row in file.outcomes:
        name = next((name for name in row.names if candidates[name]), row.names[0])
        try:
            named.append((row, ids := _meant(candidates[name], name, row.scope or scope)))
        except StoreError as error:
            problems.append(f"{file.name}, {row.place}: {error}{_damage(name)}")
            continue
        for id in ids:
            first_said.setdefault((id, row.passed), row.place)
    agreed: dict[bool, set[tuple[str, ...]]] = {True: set(), False: set()}
    for row, ids in named:
        if other := next(filter(None, (first_said.get((id, not row.passed)) for id in ids)), None):
            problems.append(f"{file.name}, {row.place}: {other} gives {row.names[0]!r} the opposite outcome")
        else:
            agreed[row.passed].add(tuple(ids))
    for passed, conversations in agreed.items():
        set_outcome(db, sorted(id for ids in conversations for id in ids), passed)
    problems.sort(key=lambda problem: int(re.findall(r"\d+", problem.removeprefix(file.name))[0]))
    return {"passed": len(agreed[True]), "failed": len(agreed[False]), "problems": problems}


def _reminders(db: Connection, run_id: str) -> dict[str, int | None]:
    """Map the id of each review with a sent or would-be reminder to the step that it came before."""
    found = db.execute(select(reviews).where(reviews.c.run_id == run_id, KINDS["reminders"])).mappings()
    return {review.id: review.reminded_before for review in map(rows.to_review, found)}


def _candidates(db: Connection, wanted: Collection[str]) -> defaultdict[str, list[Row[Any]]]:
    """Map each of these words to the run with that id, or else to the runs with that name."""
    found: defaultdict[str, list[Any]] = defaultdict(list)
    query = select(runs.c.id, runs.c.name, runs.c.tenant, runs.c.scope, runs.c.replayed)
    for column in (runs.c.id, runs.c.name):
        for some in rows.batches([storable(word) for word in wanted if word and word not in found]):
            for run in db.execute(query.where(column.in_(some)).order_by(runs.c.started.desc())):
                found[getattr(run, column.key)].append(run)
    return found


def _meant(found: Sequence[Row[Any]], name: str, scope: str | None) -> list[str]:
    """Choose the runs that a name means from those that were `found`, and return their ids.

    A name means one conversation with its forks. It means a replay only if no live run has the name. If
    several scopes or tenants use the name, raise StoreError, since nothing says which is meant.
    """
    if scope is not None:  # a scope also covers the scopes that the proxy makes under it for its callers
        found = [run for run in found if run.scope == scope or run.scope.startswith(scope + TENANT_MARK)]
    if not (found := [run for run in found if not run.replayed] or found):
        where = "" if scope is None else f" in the scope {scope!r}"
        raise StoreError(f"the store has no run {one_line(name, 200)!r}{where}")
    if len({(run.tenant, run.scope) for run in found}) > 1:
        cure = "a scope or an id" if len({run.scope for run in found}) > 1 else "an id"
        some = ", ".join(f"{run.id} in {run.scope!r}" for run in found[:3])
        raise StoreError(f"several runs have the name {name!r}, such as {some}; give {cure}")
    return [run.id for run in found]


def _damage(name: str) -> str:
    """Return a hint if a run's name looks as if a spreadsheet or a wrong encoding has changed it."""
    if re.fullmatch(r"\d[.,]\d+[Ee]\+\d+", name):
        return "; a spreadsheet has rounded this number, so format the column as text"
    return "; save the file as UTF-8" if "\\x" in name else ""
