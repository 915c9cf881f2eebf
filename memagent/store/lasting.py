"""Read and write a scope's entries by the bank's rules, under a lock so that many processes can write."""

import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from .._support.blanking import FORGOTTEN, REPLACED
from ..memory.bank import Entry, live_versions
from ..memory.history import Review
from ..run import Run
from . import index, lineage, rows
from .tables import entries, passages, runs, scopes, upsert


class Version(NamedTuple):
    id: int
    entry: Entry
    live: bool


def lock(db: Connection, scope: str, *, changing: bool = False) -> None:
    """Lock a scope until the transaction ends, and create it if it is new.

    With `changing`, the scope also gets a new revision. The lock makes the ids of a scope's rows grow in the
    order of their commits.
    """
    row = {"name": scope, "revision": secrets.token_hex(8), "salt": secrets.token_hex(16)}
    db.execute(upsert(db, scopes, "name", "revision" if changing else "name"), row)


def apply(db: Connection, run: Run, review: Review) -> None:
    """Apply a review's saves and deletions of lasting entries to the run's scope.

    The operator's entries are protected here as well as in the bank, since the run may not have seen them.
    """
    for operation in review.operations:
        # An inferred entry is not kept, since no reminder could cite it. Nor is one that the memory agent
        # attributes to the operator, since only the operator may write those.
        if (entry := operation.saved) and entry.lasting and entry.source not in ("inferred", "operator"):
            # It quotes an erased or outdated sentence.
            if FORGOTTEN in entry.quote or REPLACED in entry.quote:
                continue
            placed = (
                entry
                if entry.run
                else replace(entry, run=run.id, at=_said_at(db, run, entry.step) or review.at)
            )
            put(db, run.scope, placed, fresh=not entry.run)
        elif operation.deleted and operation.ends_lasting:
            lock(db, run.scope, changing=True)
            held = _live(of_keys(db, run.scope, [operation.deleted.partition("@")[0]]), operation.deleted)
            # So a replay cannot end an entry said later.
            now = run.said_at(review.before_step - 1) or math.inf
            _retire(db, [old for old in held if old.entry.source != "operator" and old.entry.at <= now])


def put(db: Connection, scope: str, entry: Entry, *, fresh: bool, live: bool = True) -> bool:
    """Add a version of an entry, and say whether it was new.

    It never replaces the operator's version, or one that was said later. `fresh` means that a run has just
    saved it. Otherwise it may be a copy of a stored version, and is then skipped.
    """
    lock(db, scope, changing=True)
    known = of_keys(db, scope, [entry.key])
    held = _live(known, entry.name)
    rivals = [old for _, old, _ in held if entry.same_source(old, across_tools=fresh)]
    if live and any(entry.adds_nothing_to(old) for old in rivals):
        renew(db, [version.id for version in held if entry.adds_nothing_to(version.entry)], entry.at)
        return False
    if not fresh and any(replace(old, version=entry.version) == entry for _, old, _ in known):
        return False
    entry = _numbered(entry, known)
    outdated = any(old.at > entry.at and (old.run != entry.run or not fresh) for old in rivals)
    if not live or outdated or _overruled(entry, known):
        _insert(db, scope, entry, live=False)
        return True
    after = live_versions(tuple(old for _, old, _ in held), entry, across_tools=fresh)
    _retire(db, [version for version in held if version.entry not in after])
    _insert(db, scope, entry, live=entry in after)
    return True


def correct(db: Connection, scope: str, entry: Entry) -> Entry:
    """Replace all live versions of a name by the operator's entry, which takes over their newest cue."""
    lock(db, scope, changing=True)
    known = of_key(db, scope, entry.name)
    held = [version for version in known if version.live]
    if [(old.name, old.source, old.content) for _, old, _ in held] == [
        (entry.name, entry.source, entry.content)
    ]:
        renew(db, [held[0].id], entry.at)
        return held[0].entry
    cue = next((old.cue for _, old, _ in reversed(held) if old.cue), "")
    entry = replace(_numbered(entry, known), cue=cue)
    _retire(db, held)
    _insert(db, scope, entry, live=True)
    return entry


def renew(db: Connection, ids: Sequence[int], at: float) -> None:
    """Record that these versions were said again, so that `prune` does not take them for old."""
    db.execute(update(entries).where(entries.c.id.in_(ids), entries.c.at < at).values(at=at))


def drop(db: Connection, ids: list[int]) -> None:
    for some in rows.batches(ids):
        index.remove(db, passages.c.entry_id.in_(some))
        db.execute(delete(entries).where(entries.c.id.in_(some)))


def stands_for(key: str, name: str) -> bool:
    """Say whether a person who types `key` means this name. A bare key means all of its contexts."""
    return _hyphened(key) in (_hyphened(name), _hyphened(name.partition("@")[0]))


def of_key(db: Connection, scope: str, key: str) -> list[Version]:
    """Return the versions of all the names that `key` stands for."""
    bare = key.partition("@")[0]
    found = of_keys(db, scope, [bare, _hyphened(bare), bare.replace("-", " ")])
    return [version for version in found if stands_for(key, version.entry.name)]


def versions(
    db: Connection, scope: str, *where: ColumnElement[bool], newest: int | None = None
) -> list[Version]:
    """Return a scope's entry versions that meet the conditions, in the order in which they were saved."""
    query = select(entries.c.id, entries.c.entry, entries.c.live).where(entries.c.scope == scope, *where)
    found = db.execute(query.order_by(entries.c.id.desc()).limit(newest)).all()
    return [Version(id, Entry(**entry), live) for id, entry, live in reversed(found)]


def of_keys(db: Connection, scope: str, keys: Iterable[str]) -> list[Version]:
    # This does not call `versions`, whose ORDER BY would make SQLite walk the whole scope.
    query = select(entries.c.id, entries.c.entry, entries.c.live)
    found = db.execute(query.where(entries.c.scope == scope, entries.c.key.in_(set(keys))))
    return sorted(
        (Version(id, Entry(**entry), live) for id, entry, live in found), key=lambda version: version.id
    )


def _said_at(db: Connection, run: Run, step: int) -> float | None:
    """Return the time of a step, by which the entries that quote it are dated.

    The review's time would be wrong: a closing review can come after another run has said something newer.
    """
    if run.times:
        return run.said_at(step)
    if step:
        return next((row.at for row in lineage.steps_of(db, run.id, step, step)), None)
    started: float | None = db.scalar(select(runs.c.started).where(runs.c.id == run.id))
    return started


def _hyphened(key: str) -> str:
    """Write a key with hyphens for spaces, as the memory agent does. An imported key may have spaces."""
    return "-".join(key.split())


def _live(known: Iterable[Version], name: str) -> list[Version]:
    return [version for version in known if version.live and version.entry.name == name]


def _numbered(entry: Entry, known: Iterable[Version]) -> Entry:
    later = (old.version + 1 for _, old, _ in known if old.name == entry.name)
    return replace(entry, version=max([entry.version, *later]))


def _overruled(entry: Entry, known: Iterable[Version]) -> bool:
    return entry.source != "operator" and any(
        live and old.source == "operator" and old.name in (entry.name, entry.key) for _, old, live in known
    )


def _insert(db: Connection, scope: str, entry: Entry, *, live: bool) -> None:
    row = {"scope": scope, "key": entry.key, "run_id": entry.run, "at": entry.at, "entry": vars(entry)}
    state = {"live": live, "standing": live and (entry.binding or bool(entry.cue))}
    inserted = db.execute(insert(entries), row | state).inserted_primary_key
    if live and inserted:
        index.add_entry(db, scope, inserted[0], entry)


def _retire(db: Connection, retired: list[Version]) -> None:
    if ids := [version.id for version in retired]:
        db.execute(update(entries).where(entries.c.id.in_(ids)).values(live=False, standing=False))
        index.remove(db, passages.c.entry_id.in_(ids))
