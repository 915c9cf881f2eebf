"""Rebuild a scope as it was at an earlier time, in stores that live in memory. The real one is only read."""

import sqlite3
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from sqlalchemy import Connection, Text, func, insert, select

from ..memory.bank import Entry
from ..memory.history import History, Review
from ..run import Run
from . import index, lasting, lineage, muting, rows
from .database import Database
from .location import MEMORY
from .tables import passages, reviews, runs

_RECENT_RUNS = 8


class PastScopes:
    """Rebuild scopes as they were when stored runs began.

    A scope is only ever moved forward in time, so ask for the runs of one scope together, the oldest first.
    """

    def __init__(self, source: Database) -> None:
        self._source, self._empty, self._past = source, Database(MEMORY), Database(MEMORY)
        with self._empty.transaction():  # this makes the tables
            pass
        self._scope: str | None = None
        self._changes: deque[tuple[float, Entry | Review, bool]] = deque()
        self._passages: deque[tuple[float, dict[str, Any]]] = deque()

    def copy_for(self, history: History, scratch: Database) -> None:
        """Fill `scratch` with the run's scope as it was when the run began."""
        if (scope := history.run.scope) != self._scope:
            self._begin(scope)
        if scope:
            with self._past.transaction(write=True) as db:
                self._advance(db, scope, history.started)
        _copy(self._past, scratch)
        if scope:
            with self._source.transaction() as source, scratch.transaction(write=True) as db:
                _copy_mutes(source, db, history)
                _copy_recent_runs(source, db, history)

    def clear(self, scratch: Database) -> None:
        _copy(self._empty, scratch)

    def _begin(self, scope: str) -> None:
        self._scope = scope
        self.clear(self._past)
        if not scope:
            return
        with self._source.transaction() as db:
            # A replayed log brings old times, but the scope learned nothing from it before its run began.
            began = {row.id: row.started for row in db.execute(_of_scope(scope, runs.c.id, runs.c.started))}
            said = select(passages).where(passages.c.scope == scope, passages.c.entry_id.is_(None))
            texts = [(max(r.at, began.get(r.run_id, 0)), r._asdict()) for r in db.execute(said)]
            versions, deletions = lasting.versions(db, scope), _deletions(db, scope, began)
        newest = {version.entry.key: version.id for version in versions}
        deleted = {op.deleted for _, review in deletions for op in review.operations}
        changes: list[tuple[float, Entry | Review, bool]] = [(at, review, True) for at, review in deletions]
        for id, entry, live in versions:
            # The store does not say when a person deleted an entry, so that counts as always gone.
            was_live = live or newest[entry.key] > id or entry.name in deleted
            changes.append((max(entry.at, began.get(entry.run, 0)), entry, was_live))
        self._changes = deque(sorted(changes, key=lambda change: change[0]))
        self._passages = deque(sorted(texts, key=lambda text: (text[0], text[1]["id"])))

    def _advance(self, db: Connection, scope: str, until: float) -> None:
        lasting.lock(db, scope)
        while self._changes and self._changes[0][0] < until:
            _, change, live = self._changes.popleft()
            if isinstance(change, Entry):
                lasting.put(db, scope, change, fresh=True, live=live)
            else:
                lasting.apply(db, Run("", scope=scope), change)
        texts = []
        while self._passages and self._passages[0][0] < until:
            texts.append(self._passages.popleft()[1] | {"id": None})
        index.add_passages(db, scope, texts)


def add_recalled(scratch: Database, scope: str, entries: Iterable[Entry]) -> None:
    """Add entries that a run is known to have got from its scope.

    The rebuilt scope may lack them, because another run may have saved them after this one began.
    """
    with scratch.transaction(write=True) as db:
        for entry in entries:
            lasting.put(db, scope, entry, fresh=True)


def _of_scope(scope: str, *columns: Any) -> Any:
    return select(*columns).where(runs.c.scope == scope)


def _deletions(db: Connection, scope: str, began: dict[str, float]) -> list[tuple[float, Review]]:
    """Return the reviews that ended a lasting entry, each with the time of the last step that it read."""
    ends = func.cast(reviews.c.operations, Text).contains('"ends_lasting": true')
    found = []
    for row in (
        db.execute(_of_scope(scope, reviews).where(runs.c.id == reviews.c.run_id, ends)).mappings().all()
    ):
        review, run = rows.to_review(row), row["run_id"]
        steps = lineage.steps_of(db, run, review.read, review.read) if review.read > 0 else []
        at = max(min(review.at, steps[0].at) if steps else 0, began.get(run, 0))
        found.append((at, replace(review, operations=tuple(op for op in review.operations if op.deleted))))
    return found


def _copy_mutes(source: Connection, db: Connection, history: History) -> None:
    """Copy the scope's mutes, except those of rules that the run was reminded of.

    A mute has no date, but such a reminder shows that the mute came after the run.
    """
    sent = (review.reminder for review in history.reviews if review.reminded_before and review.reminder)
    cited = [entry for reminder in sent for entry in reminder.entries]
    for mute in muting.of_scope(source, history.run.scope):
        if not any(mute.key == e.key or mute.covers(e.name, e.quote or e.content) for e in cited):
            muting.add(db, history.run.scope, mute)


def _copy_recent_runs(source: Connection, db: Connection, history: History) -> None:
    """Copy the scope's last runs before this one, with their reviews.

    A memory agent reads a system prompt once for a scope, and later runs take over the entries that it saved.
    """
    if not any(turn.source == "system" for turn in history.run.opening):
        return
    earlier = _of_scope(history.run.scope, runs).where(runs.c.started < history.started)
    for run in source.execute(earlier.order_by(runs.c.started.desc()).limit(_RECENT_RUNS)).all():
        db.execute(insert(runs).values({column: run._mapping[column] for column in runs.c}))
        theirs = select(reviews).where(reviews.c.run_id == run.id)
        # The copies get new ids, since the replay of a fork stores some of its parent's reviews too.
        if copies := [row._asdict() | {"id": f"earlier-{row.id}"} for row in source.execute(theirs)]:
            db.execute(insert(reviews), copies)


def _copy(source: Database, target: Database) -> None:
    """Replace one store in memory by another, page by page. That is far quicker than making its tables."""
    with source.engine.connect() as one, target.engine.connect() as other:
        connections = [cast("sqlite3.Connection", db.connection.driver_connection) for db in (one, other)]
        connections[0].backup(connections[1])
