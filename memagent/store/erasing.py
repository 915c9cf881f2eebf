"""Really erase: a key with its quoted words, a run, a scope, or all that is old.

Each reads only the rows of the scopes that it touches.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, delete, insert, select, update

from .._support.blanking import FORGOTTEN, Blanker
from .._support.terms import keywords
from .._support.text import squeeze
from ..memory.bank import Entry, Operation
from ..memory.history import Review
from ..memory.reminder import Reminder
from ..run import Call
from . import erased, index, lasting, lineage, muting, rows
from .tables import entries, mutes, passages, pins, reviews, runs, scopes, steps

T = TypeVar("T")

_FAMILY = select(runs.c.id, runs.c.parent, runs.c.scope)
# Only these fields of a stored row hold a run's words. The others are ours, and must stay readable.
_TEXTS = {"text", "arguments", "content", "quote", "status", "cue", "refused", "fault"}
_MADE_OF_WORDS = re.compile(r"([a-z]+)-.+-([\da-f]{4})")  # a key from `key_for`


def forget(db: Connection, scope: str, key: str) -> int:
    """Erase every version of a key, in all its contexts unless it names one. Return how many there were."""

    def named(entry: Entry) -> bool:
        return lasting.stands_for(key, entry.name)

    def names_it(operation: Operation) -> bool:
        name = operation.deleted or _name_saved(operation)
        return bool(name) and lasting.stands_for(key, name)

    erased.advance_version(db, scope)
    held, versions = _runs_of(db, scope), lasting.versions(db, scope)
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
    scrubber = _Scrubber(gone, names_it, _blanker_of(words))
    scrubber.rename(version.entry for version in others)
    scrubber.rename({*(op.saved for op in operations if op.saved), *(e for run in held for e in run.cited)})
    _drop_entries(db, [version.id for version in stored])
    scrubber.entries(db, scope, others)
    muted = muting.of_scope(db, scope)
    muting.remove(db, scope, [m.key for m in muted if m.key == key or scrubber.blank(m.words) != m.words])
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
    scrubber = _Scrubber(
        lambda entry: entry.run in doomed,
        lambda op: bool(_name_saved(op)) and squeeze(str(op.arguments.get("quote"))) in quotes,
    )
    for run in (run for scope in touched for run in _runs_of(db, scope)):
        scrubber.reviews(db, run)
    return len(doomed)


def erase_scope(db: Connection, scope: str) -> int:
    erased.advance_version(db, scope)
    index.remove(db, passages.c.scope == scope)
    for table in (entries, mutes):
        db.execute(delete(table).where(table.c.scope == scope))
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


@dataclass(frozen=True)
class _StoredRun:
    """A run without its steps."""

    row: Row[Any]
    inherited: tuple[Operation, ...]
    reviews: list[Review]

    @property
    def operations(self) -> list[Operation]:
        return [*self.inherited, *(operation for review in self.reviews for operation in review.operations)]

    @property
    def cited(self) -> list[Entry]:
        return [entry for review in self.reviews if review.reminder for entry in review.reminder.entries]


def _runs_of(db: Connection, scope: str) -> list[_StoredRun]:
    found = []
    for row in db.execute(select(runs).where(runs.c.scope == scope)).all():
        done = db.execute(select(reviews).where(reviews.c.run_id == row.id)).mappings()
        found.append(_StoredRun(row, rows.to_operations(row.inherited), [*map(rows.to_review, done)]))
    return found


@dataclass
class _Scrubber:
    """Rewrites what a scope's runs have stored, so that nothing in it tells of the entries that are gone."""

    gone: Callable[[Entry], bool]
    names_gone: Callable[[Operation], bool]  # for an operation that saved nothing
    blank: Callable[[str], str] = str
    _renamed: dict[str, str] = field(default_factory=dict)

    def rename(self, held: Iterable[Entry]) -> None:
        """A key that code made up begins with its entry's first words."""
        for entry in held:
            made = _MADE_OF_WORDS.fullmatch(entry.key)
            if made and self._scrubbed(vars(entry)) != vars(entry):
                self._renamed[entry.key] = f"{made[1]}-forgotten-{made[2]}"

    def entries(self, db: Connection, scope: str, versions: Iterable[lasting.Version]) -> None:
        for id, entry, live in versions:
            if (clean := self._scrubbed(vars(entry))) != vars(entry):
                db.execute(update(entries).where(entries.c.id == id).values(entry=clean, key=clean["key"]))
                index.remove(db, passages.c.entry_id == id)
                if live:
                    index.add_entry(db, scope, id, Entry(**clean))

    def steps(self, db: Connection, run: Row[Any]) -> None:
        """The steps that a fork shares are scrubbed with the run that holds them."""
        held = db.execute(select(steps.c.number, steps.c.at, steps.c.turns).where(steps.c.run_id == run.id))
        for number, at, stored in [(0, run.started, run.opening), *held]:
            if (clean := self._scrubbed(stored)) == stored:
                continue
            if number:
                step = update(steps).where(steps.c.run_id == run.id, steps.c.number == number)
                db.execute(step.values(turns=clean))
            else:
                db.execute(update(runs).where(runs.c.id == run.id).values(opening=clean))
            if index.holds_step(db, run.id, number):  # a read-only run's steps are not searched
                index.add_step(db, run.scope, run.id, number, at, rows.to_turns(clean))

    def reviews(self, db: Connection, run: _StoredRun) -> None:
        """With their drafts, the operations that the run inherited, and its pins."""
        # A status is the model's own wording, so in a run that knew the fact it may hold it in any words.
        knew = any(map(self._about, run.operations)) or any(map(self.gone, run.cited))
        changed: list[str] = []
        for review in run.reviews:
            clean = self._scrubbed(rows.from_review(self._review(review, knew)))
            if clean != rows.from_review(review):
                db.execute(update(reviews).where(reviews.c.id == review.id).values(clean))
            if review.reminder and review.reminder != rows.to_review(clean).reminder:
                changed.append(review.reminder.text)
        if run.inherited:
            inherited = self._scrubbed([*map(asdict, self._kept(run.inherited, knew))])
            db.execute(update(runs).where(runs.c.id == run.row.id).values(inherited=inherited))
        # A pin must go out unchanged or not at all. One with no note drops the thinking that it bound.
        for id, note in db.execute(select(pins.c.id, pins.c.note).where(pins.c.run_id == run.row.id)).all():
            if self.blank(note) != note or any(text in note for text in changed):
                db.execute(update(pins).where(pins.c.id == id).values(note=""))

    def _review(self, review: Review, knew: bool) -> Review:
        operations, reminder = self._kept(review.operations, knew), review.reminder
        if reminder and (lost := [*filter(self.gone, reminder.entries)]):
            left = tuple(entry for entry in reminder.entries if entry not in lost)
            reminder = Reminder(_without(self.blank(reminder.text), lost, left) if left else FORGOTTEN, left)
            decision = {"text": reminder.text, "keys": reminder.keys}
            operations = tuple(
                replace(op, arguments=decision) if op.tool == "remind" else op for op in operations
            )
        # A policy's reason may quote the run. Our own are constants, and those of one word are compared.
        silence = self.blank(review.silence) if " " in review.silence else review.silence
        return replace(review, operations=operations, reminder=reminder, silence=silence)

    def _about(self, operation: Operation) -> bool:
        return self.gone(operation.saved) if operation.saved else self.names_gone(operation)

    def _kept(self, operations: Iterable[Operation], knew: bool) -> tuple[Operation, ...]:
        return tuple(
            op for op in operations if not (self._about(op) or (knew and op.tool == "memory_update_status"))
        )

    def _scrubbed(self, value: Any, is_text: bool = False) -> Any:
        if isinstance(value, dict):
            if "input" in value and not is_text:  # a call, whose quotes were taken from its formatted text
                return rows.from_call(Call(**value).rewrite(self.blank))
            return {name: self._scrubbed(item, is_text or name in _TEXTS) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self._scrubbed(item, is_text) for item in value)
        if not isinstance(value, str):
            return value
        return self._renamed.get(value) or (self.blank(value) if is_text else value)


def _blanker_of(texts: Iterable[str]) -> Blanker:
    """A quote can run from a reply's text into a call, which is stored in fields of its own."""
    parts = (part for text in texts for part in (text, *re.split(r"(?m)^[\w.-]+\(|\)$", text)))
    return Blanker(part for part in parts if squeeze(part) not in FORGOTTEN)


def _without(text: str, lost: Sequence[Entry], left: Collection[Entry]) -> str:
    """A reminder words its facts anew, so each word goes that only the lost entries hold."""

    def words_of(some: Iterable[Entry]) -> set[str]:
        return {word for entry in some for word in keywords(f"{entry.content} {entry.quote}")}

    only_lost = words_of(lost) - words_of(left)
    text = _blanker_of(words for entry in lost for words in (entry.quote, entry.content))(text)
    text = re.sub(
        r"[^\s.,;:!?\"'()，。、]+",
        lambda word: FORGOTTEN if only_lost.intersection(keywords(word[0])) else word[0],
        text,
    )
    return re.sub(rf"{re.escape(FORGOTTEN)}(?:\s*{re.escape(FORGOTTEN)})+", FORGOTTEN, text)
