"""Really erase: a key with its quoted words, a run, a scope, or all that is old.

Each reads only the rows of the scopes that it touches.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, delete, insert, select, update

from .._support.text import squeeze
from ..memory.bank import Entry, Operation
from . import erased, index, lasting, lineage, rows
from .scrubbing import Scrubber, blanker_of, runs_of
from .tables import entries, passages, pins, reviews, runs, scopes, steps

T = TypeVar("T")

_FAMILY = select(runs.c.id, runs.c.parent, runs.c.scope)


def forget(db: Connection, scope: str, key: str) -> int:
    """Erase every version of a key, in all its contexts unless it names one. Return how many there were."""

    def named(entry: Entry) -> bool:
        return lasting.stands_for(key, entry.name)

    def names_it(operation: Operation) -> bool:
        name = operation.deleted or _name_saved(operation)
        return bool(name) and lasting.stands_for(key, name)

    erased.advance_version(db, scope)
    held, versions = runs_of(db, scope), lasting.versions(db, scope)
    operations = [operation for run in held for operation in run.operations]
    stored = [version for version in versions if named(version.entry)]
    saved = [op.saved for op in operations if op.saved and named(op.saved)]
    if not (stored or saved):
        return 0
    # A save that changed nothing made no version, but its quote says the same.
    said = [vars(entry) for entry in (*saved, *(version.entry for version in stored))]
    said += [op.arguments for op in operations if _name_saved(op) and names_it(op)]
    words = {str(fields.get(name, "")) for fields in said for name in ("quote", "content")}
    whole = "\n".join(map(squeeze, words))

    def gone(entry: Entry) -> bool:
        """A reminder may also have cited a piece of the words, with no key."""
        return named(entry) or (entry.key.startswith("quote-") and squeeze(entry.quote) in whole)

    others = [version for version in versions if not named(version.entry)]
    scrubber = Scrubber(gone, names_it, blanker_of(words))
    scrubber.rename(version.entry for version in others)
    scrubber.rename({*(op.saved for op in operations if op.saved), *(e for run in held for e in run.cited)})
    _drop_entries(db, [version.id for version in stored])
    scrubber.entries(db, scope, others)
    for run in held:
        scrubber.steps(db, run.row)
        scrubber.reviews(db, run)
    return len(stored) or len({(entry.name, entry.version) for entry in saved})


def erase_runs(db: Connection, ids: Collection[str], *, forks: bool = True) -> int:
    """Erase runs with the entries that came from them. A fork's first steps are its parent's."""
    found = [row for some in _batches([*ids]) for row in db.execute(_FAMILY.where(runs.c.id.in_(some)))]
    touched = sorted({row.scope for row in found} - {""})
    for scope in touched:
        erased.advance_version(db, scope)
    doomed = {row.id: row.scope for row in found}
    heirs = _children(db, doomed, doomed)
    while forks and heirs:
        doomed |= {heir.id: heir.scope for heir in heirs}
        heirs = _children(db, [heir.id for heir in heirs], doomed)
    for heir in heirs:
        _copy_down(db, heir.id, heir.scope)
    quotes: set[str] = set()
    for run_id, scope in doomed.items():
        # An entry that was imported into another scope still names this run, and stays.
        query = select(entries.c.id, entries.c.scope, entries.c.entry).where(entries.c.run_id == run_id)
        own = [row for row in db.execute(query) if row.scope == scope]
        quotes.update(squeeze(row.entry["quote"]) for row in own)
        _drop_entries(db, [row.id for row in own])
        index.remove(db, passages.c.run_id == run_id, passages.c.entry_id.is_(None))
        for table in (steps, reviews, pins):
            db.execute(delete(table).where(table.c.run_id == run_id))
        db.execute(delete(runs).where(runs.c.id == run_id))
    # A later run may have saved one of the entries again, to no effect.
    scrubber = Scrubber(
        lambda entry: entry.run in doomed,
        lambda op: bool(_name_saved(op)) and squeeze(str(op.arguments.get("quote"))) in quotes,
    )
    for run in (run for scope in touched for run in runs_of(db, scope)):
        scrubber.reviews(db, run)
    return len(doomed)


def erase_scope(db: Connection, scope: str) -> int:
    erased.advance_version(db, scope)
    index.remove(db, passages.c.scope == scope)
    db.execute(delete(entries).where(entries.c.scope == scope))
    count = erase_runs(db, db.scalars(select(runs.c.id).where(runs.c.scope == scope)).all())
    db.execute(delete(scopes).where(scopes.c.name == scope))
    return count


def prune(db: Connection, before: float, scope: str | None) -> tuple[int, int]:
    """Erase the runs and the entry versions with nothing as new as `before`. Return how many of each."""
    old = select(entries.c.id, entries.c.scope).where(entries.c.at < before)
    idle = select(runs.c.id).where(runs.c.started < before)
    for table in (steps, reviews, entries):
        idle = idle.where(runs.c.id.not_in(select(table.c.run_id).where(table.c.at >= before)))
    if scope is not None:
        old, idle = old.where(entries.c.scope == scope), idle.where(runs.c.scope == scope)
    versions = db.execute(old).all()
    for name in sorted({version.scope for version in versions}):
        erased.advance_version(db, name)
    _drop_entries(db, [version.id for version in versions])
    return erase_runs(db, db.scalars(idle).all(), forks=False), len(versions)


def scope_of(db: Connection, run_id: str) -> str:
    return db.scalar(select(runs.c.scope).where(runs.c.id == run_id)) or ""


def _children(db: Connection, parents: Iterable[str], known: Collection[str]) -> list[Row[Any]]:
    found = (
        row for some in _batches([*parents]) for row in db.execute(_FAMILY.where(runs.c.parent.in_(some)))
    )
    return [row for row in found if row.id not in known]


def _copy_down(db: Connection, run_id: str, scope: str) -> None:
    """Give a fork its own copy of the steps that it shares, before its parent goes."""
    shared = db.scalar(select(runs.c.shared).where(runs.c.id == run_id)) or 0
    for step in lineage.steps_of(db, run_id, last=shared):
        db.execute(insert(steps), dict(zip(steps.c.keys(), step, strict=True)) | {"run_id": run_id})
        if index.holds_step(db, step.run_id, step.number):  # a read-only run's steps are not searched
            index.add_step(db, scope, run_id, step.number, step.at, rows.to_turns(step.turns))
    db.execute(update(runs).where(runs.c.id == run_id).values(shared=0))


def _name_saved(operation: Operation) -> str:
    """The name under which an operation tried to save, if it did."""
    key, context = operation.arguments.get("key"), operation.arguments.get("context")
    return (f"{key}@{context}" if context else str(key)) if operation.tool.startswith("memory_save") else ""


def _drop_entries(db: Connection, ids: list[int]) -> None:
    for some in _batches(ids):
        index.remove(db, passages.c.entry_id.in_(some))
        db.execute(delete(entries).where(entries.c.id.in_(some)))


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + 500] for start in range(0, len(items), 500))
