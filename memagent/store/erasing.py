"""Erase runs, a scope, or all that is old.

Each erased run leaves a tombstone, so that an agent that sends its history again does not bring it back.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain
from typing import Any

from sqlalchemy import Column, Connection, Row, delete, insert, select, update

from .._support.blanking import Blanker
from .._support.distinctive import distinctive_values
from .._support.terms import keywords
from .._support.text import squeeze
from ..memory.bank import Entry
from ..memory.history import History
from . import erased, index, lasting, lineage, muting, rows, tombstones
from .scrubbing import Scrubber, name_saved, runs_of, stored_run
from .tables import entries, mutes, passages, pins, reviews, runs, scopes, steps
from .tombstones import Placed

_FAMILY = select(runs.c.id, runs.c.parent, runs.c.scope, runs.c.started)
_MOST_SOUGHT = 200  # erased entries that are looked for in the text of each erased run


def erase_runs(db: Connection, ids: Collection[str]) -> int:
    """Erase runs with their forks and the entries that came from them. Return the number of runs."""
    doomed = {row.id: row.scope for row in _rows_of(db, runs.c.id, ids)}
    forks = [*doomed]
    while forks := [row.id for row in _rows_of(db, runs.c.parent, forks) if row.id not in doomed]:
        doomed |= {row.id: row.scope for row in _rows_of(db, runs.c.id, forks)}
    query = select(entries.c.id, entries.c.scope, entries.c.run_id)
    found = (db.execute(query.where(entries.c.run_id.in_(some))) for some in rows.batches([*doomed]))
    # An entry that was imported into another scope still names its run, and stays.
    _erase(db, doomed, [row.id for row in chain(*found) if row.scope == doomed[row.run_id]])
    return len(doomed)


def erase_scope(db: Connection, scope: str) -> int:
    erased.advance_version(db, scope)
    ids = db.scalars(select(runs.c.id).where(runs.c.scope == scope)).all()
    newest = [version.entry for version in lasting.versions(db, scope, newest=_MOST_SOUGHT)]
    _drop_runs(db, ids, lambda entry: entry.lasting, newest)
    index.remove(db, passages.c.scope == scope)
    for table in (entries, mutes):
        db.execute(delete(table).where(table.c.scope == scope))
    db.execute(delete(scopes).where(scopes.c.name == scope))
    return len(ids)


def prune(db: Connection, before: float, scope: str | None) -> tuple[int, int]:
    """Erase the runs and entry versions last used before the time `before`. Return how many of each."""
    old = select(entries).where(entries.c.at < before)
    idle = _FAMILY.where(runs.c.started < before)
    for table in (steps, reviews):
        idle = idle.where(runs.c.id.not_in(select(table.c.run_id).where(table.c.at >= before)))
    if scope is not None:
        old, idle = old.where(entries.c.scope == scope), idle.where(runs.c.scope == scope)
    by_scope: defaultdict[str, list[lasting.Version]] = defaultdict(list)
    for row in db.execute(old):
        by_scope[row.scope].append(lasting.Version(row.id, Entry(**row.entry), row.live))
    versions = [v.id for name, some in by_scope.items() for v in _not_said_since(db, name, some, before)]
    doomed = {row.id: row.scope for row in db.execute(idle)}
    for fork in _rows_of(db, runs.c.parent, doomed):
        if fork.id not in doomed:
            _copy_down(db, fork.id, fork.scope)
    _erase(db, doomed, versions)
    return len(doomed), len(versions)


def _not_said_since(
    db: Connection, scope: str, versions: list[lasting.Version], since: float
) -> Iterator[lasting.Version]:
    """Yield these versions, except the live ones that were said or saved again since the time `since`.

    The user's messages are searched too, because a memory agent seldom saves an entry that it already has.
    """
    recent = passages.c.scope == scope, passages.c.source == "user", passages.c.at >= since
    query = select(passages.c.text).where(*recent, passages.c.entry_id.is_(None)).order_by(passages.c.id)
    text = " ".join(db.scalars(query))
    words, said = set(keywords(text)), squeeze(text).casefold()
    later = select(reviews.c.operations).join(runs, runs.c.id == reviews.c.run_id)
    saves = chain(
        *map(rows.to_operations, db.scalars(later.where(runs.c.scope == scope, reviews.c.at >= since)))
    )
    saved = {
        (name_saved(op), op.arguments.get("content")) for op in saves if name_saved(op) and not op.refused
    }
    for version in versions:
        entry = version.entry
        is_said = (
            words
            and words.issuperset(keywords(entry.quote))
            and squeeze(entry.quote).casefold().rstrip(".!") in said
        )
        if not (version.live and (is_said or (entry.name, entry.content) in saved)):
            yield version


def _erase(db: Connection, doomed: Mapping[str, str], entry_ids: list[int]) -> None:
    """Erase some runs and entries. `doomed` maps the id of each run to its scope."""
    by_scope: defaultdict[str, tuple[set[str], dict[int, Entry]]] = defaultdict(lambda: (set(), {}))
    for run_id, scope in doomed.items():
        by_scope[scope][0].add(run_id)
    for some in rows.batches(entry_ids):
        for row in db.execute(select(entries).where(entries.c.id.in_(some))):
            by_scope[row.scope][1][row.id] = Entry(**row.entry)
    for scope in sorted(by_scope):
        _erase_in(db, scope, *by_scope[scope])


def _erase_in(db: Connection, scope: str, run_ids: set[str], versions: Mapping[int, Entry]) -> None:
    """Erase runs and entries from one scope, and take the entries out of its other runs' reviews."""
    quotes = {squeeze(entry.quote) for entry in versions.values()}
    gone = {(entry.key, entry.quote) for entry in versions.values()}
    if scope:
        erased.advance_version(db, scope)
    lasting.drop(db, [*versions])
    live = lasting.versions(db, scope, entries.c.live) if gone else ()
    gone -= {(version.entry.key, version.entry.quote) for version in live}
    words = {squeeze(quote) for _, quote in gone}
    if muted := [mute.key for mute in muting.of_scope(db, scope) if squeeze(mute.words) in words]:
        muting.remove(db, scope, muted)
    sought = [entry for entry in versions.values() if (entry.key, entry.quote) in gone][-_MOST_SOUGHT:]
    _drop_runs(db, run_ids, lambda entry: (entry.key, entry.quote) in gone, sought)
    scrubber = Scrubber(
        lambda e: bool(e.run) and ((e.key, e.quote) in gone or (e.run in run_ids and not e.lasting)),
        # A later run may have saved one of the entries again. That made no version, but it holds the quote.
        lambda op: bool(name_saved(op)) and squeeze(str(op.arguments.get("quote"))) in quotes,
    )
    for run in runs_of(db, scope) if scope else ():
        scrubber.reviews(db, run)


def _drop_runs(
    db: Connection, ids: Collection[str], is_gone: Callable[[Entry], bool], sought: list[Entry]
) -> None:
    """Delete runs, parents first, so that a fork's tombstone can take over its parent's values."""
    for family in sorted(_rows_of(db, runs.c.id, ids), key=lambda family: family.started):
        _drop_run(db, family.id, is_gone, sought)


def _drop_run(db: Connection, run_id: str, is_gone: Callable[[Entry], bool], sought: list[Entry]) -> None:
    """Delete a run, and leave a tombstone with hashes of its turns and of its erased entries' values.

    A run may have said an entry's words without saving them, so its text is searched for those in `sought`.
    """
    row = db.execute(select(runs).where(runs.c.id == run_id)).one()
    run, stored = rows.to_run(row), stored_run(db, row)
    own = db.execute(select(steps).where(steps.c.run_id == run_id)).all()
    turns = [Placed(turn, 0) for turn in run.opening]
    for step in own:
        reply, *results = rows.to_turns(step.turns)
        turns += [Placed(reply, step.number, step.reply_id), *(Placed(turn, step.number) for turn in results)]
    quotes = {e.quote for e in History(run, stored.reviews, stored.inherited).entries() if is_gone(e)}
    said = squeeze("".join(placed.turn.text for placed in turns)) if sought else ""
    quotes.update(entry.quote for entry in sought if squeeze(entry.quote) in said)
    values = (value for quote in quotes for value in distinctive_values(quote))
    last = max((step.number for step in own if not step.open), default=row.shared)
    tombstones.inherit(db, run_id, row.parent)
    tombstones.after_erase(db, run, Blanker([*quotes, *values]), turns, last)
    index.remove(db, passages.c.run_id == run_id, passages.c.entry_id.is_(None))
    for table in (steps, reviews, pins):
        db.execute(delete(table).where(table.c.run_id == run_id))
    db.execute(delete(runs).where(runs.c.id == run_id))


def _rows_of(db: Connection, column: Column[str], ids: Collection[str]) -> list[Row[Any]]:
    return [row for some in rows.batches([*ids]) for row in db.execute(_FAMILY.where(column.in_(some)))]


def _copy_down(db: Connection, run_id: str, scope: str) -> None:
    """Give a fork its own copy of the steps that it shares with its parent, which is about to be erased."""
    shared = db.scalar(select(runs.c.shared).where(runs.c.id == run_id)) or 0
    for step in lineage.steps_of(db, run_id, last=shared):
        db.execute(insert(steps), dict(zip(steps.c.keys(), step, strict=True)) | {"run_id": run_id})
        if index.holds_step(db, step.run_id, step.number):  # a read-only run's steps are not searched
            index.add_step(db, scope, run_id, step.number, step.at, rows.to_turns(step.turns))
    db.execute(update(runs).where(runs.c.id == run_id).values(shared=0))
