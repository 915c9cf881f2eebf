"""The public `Store`, which reads, corrects and erases from a store. The `bank` commands call it."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from .. import records, store
from .._support.masking import mask, storable
from ..errors import StoreError
from ..memory.in_force import Mute
from ..settings import Settings
from ..wire.shapes import Json
from .shared import SharedStore

if TYPE_CHECKING:
    from sqlalchemy import Connection

_PATIENCE = 60.0  # seconds to wait for a lock: no agent is waiting here
_FLUSH_WITHIN = 10.0
_SMALL_STORE = 2**20  # bytes; up to this size, rebuilding the whole index adds little to an erasure
_BYTES_A_PASSAGE = 4096  # about twice the space that a scope takes for each of its passages


class Store:
    """A store, opened by its path or URL. The default is the store that the settings name.

    Entries are returned as dicts, with the same fields as in the commands' `--json` output.
    """

    def __init__(self, store: str | os.PathLike[str] | None = None, *, embedder: str | None = None) -> None:
        settings = Settings.load(store=store, embedder=embedder)
        self._shared = SharedStore.at(settings.store)
        self._database = self._shared.database
        self._finder = self._shared.finder(settings.embedder)

    def scopes(self) -> list[str]:
        with self._open() as db:
            return store.reads.scope_names(db)

    def entries(self, scope: str) -> list[Json]:
        """Return a scope's live entries, the oldest first."""
        return [version for version in self.export(scope) if version["live"]]

    def history(self, scope: str, key: str) -> list[Json]:
        """Return every version of a key, in all its contexts unless it is given as `key@context`."""
        with self._open(scope) as db:
            found = store.lasting.of_key(db, storable(scope), storable(key))
        return [records.entry(entry) | {"live": live} for _, entry, live in found]

    def search(self, scope: str, query: str, *, limit: int = 10) -> list[Json]:
        """Return up to `limit` matching entries, and then up to `limit` matching passages of steps.

        The `kind` of a passage is "step".
        """
        with self._open(scope):
            pass
        with self._database.waiting(_PATIENCE):
            found = self._finder.search(storable(scope), storable(query), max(limit, 0))
        return [*map(records.entry, found.entries), *map(records.passage, found.passages)]

    def export(self, scope: str) -> list[Json]:
        """Return every version of every entry, in the order in which they were saved."""
        with self._open(scope) as db:
            return [
                records.entry(entry) | {"live": live}
                for _, entry, live in store.lasting.versions(db, storable(scope))
            ]

    def set(self, scope: str, key: str, content: str) -> Json:
        """Add or correct an entry as the operator, and return it. No memory agent can change it.

        It ends the key's live versions from every source: in all contexts, unless it is `key@context`.
        """
        entry, scope = store.given.correction(key, content), _named(scope)
        with self._open(scope, write=True, create=True) as db:
            return records.entry(store.lasting.correct(db, scope, entry)) | {"live": True}

    def import_(self, scope: str, entries: Iterable[Mapping[str, Any]]) -> int:
        """Add exported entries to a scope, and return how many were new.

        If any entry is invalid, none is added. An imported entry never replaces one that was said later.
        """
        checked, scope = store.given.imported(entries), _named(scope)
        with self._open(scope, write=True, create=True) as db:
            return sum(store.lasting.put(db, scope, entry, fresh=False, live=live) for entry, live in checked)

    def forget(self, scope: str, key: str) -> int:
        """Erase a key's versions, and return how many there were.

        The entry's words and values are also erased from the scope's steps and reviews.
        """
        with self._erasing(storable(scope)) as db:
            return len(store.forgetting.forget(db, storable(scope), storable(key)).versions)

    def erase_fact(
        self,
        scope: str,
        key: str,
        *,
        also: Iterable[str] = (),
        in_others: bool = False,
        dry_run: bool = False,
    ) -> Json:
        """Erase a key as `forget` does, and return what has changed. With `dry_run`, change nothing.

        The words in `also` are erased too, however common they are. Other live entries that hold the erased
        words are changed only with `in_others`.
        """
        scope, words = storable(scope), [*map(storable, [also] if isinstance(also, str) else also)]
        with self._open(scope, write=True) if dry_run else self._erasing(scope) as db:
            trial = db.begin_nested() if dry_run else None
            done = store.forgetting.forget(db, scope, storable(key), words, in_others=in_others)
            if trial:
                trial.rollback()
        return {
            "versions": [*map(records.entry, done.versions)],
            "others": [
                records.entry(entry) | {"without": done.blank(entry.content)} for entry in done.others
            ],
            **{name: getattr(done, name) for name in ("values", "common", "steps", "reviews")},
        }

    @property
    def exists(self) -> bool:
        return self._database.exists

    def words_of(self, scope: str, key: str) -> str:
        """Return the quote of an entry that a recent run has saved or cited, or "" if there is none."""
        if not self.exists:
            return ""
        with self._open(scope) as db:
            entry = store.muting.recent_entry(db, storable(scope), storable(key))
        return (entry.quote or entry.content) if entry else ""

    def mutes(self, scope: str) -> list[Mute]:
        if not self.exists:
            return []
        with self._open(scope) as db:
            return store.muting.of_scope(db, storable(scope))

    def mute(self, scope: str, key: str, words: str) -> None:
        """Mute the rule with this key or these words, so that it causes no reminder or stop in the scope."""
        with self._open(_named(scope), write=True, create=True) as db:
            store.muting.add(db, _named(scope), Mute(storable(key), mask(words)))

    def unmute(self, scope: str, key: str, words: str = "") -> list[Mute]:
        """End the mutes that cover a rule, and return them."""
        if ended := [mute for mute in self.mutes(scope) if mute.covers(key, words)]:
            with self._open(scope, write=True) as db:
                store.muting.remove(db, storable(scope), [mute.key for mute in ended])
        return ended

    def set_feedback(
        self,
        run: str,
        step: int,
        verdict: Literal["good", "bad"] | bool,
        note: str = "",
        *,
        scope: str | None = None,
    ) -> None:
        """Mark the reminder before a step as good or bad. `run` is an id or a `run_id`."""
        verdict = ("good" if verdict else "bad") if isinstance(verdict, bool) else verdict
        with self._open(write=True) as db:
            ids = store.judging.find(db, storable(str(run)), scope, by_start=True)
            store.judging.mark_newest(db, ids, step, verdict, note)

    def set_outcome(self, run: str, passed: bool, *, scope: str | None = None) -> None:
        """Say whether a run ended well. `run` is an id or a `run_id`, which `scope` can narrow down."""
        with self._open(write=True) as db:
            store.judging.set_outcome(db, store.judging.find(db, storable(str(run)), scope), passed)

    def load_outcomes(
        self,
        file: str | os.PathLike[str],
        *,
        run_column: str = "",
        outcome_column: str = "",
        scope: str | None = None,
    ) -> Json:
        """Store the outcomes in a CSV or JSON Lines file.

        Return how many runs `passed` and `failed`, and the `problems`: one for each row that was left out.
        """
        from ..recordings import outcomes

        found = outcomes.read(Path(file), run_column, outcome_column)
        with self._open(write=True) as db:
            return store.judging.load_outcomes(db, found, scope)

    def erase_run(self, run: str) -> int:
        """Erase a run, its forks, and the entries that came from them. Return the number of runs."""
        with self._open() as db:
            run_id = store.reads.resolve(db, run, exactly=True)
            scope = store.reads.scope_of(db, run_id)
        with self._erasing(scope) as db:
            return store.erasing.erase_runs(db, [run_id])

    def erase_scope(self, scope: str) -> int:
        """Erase a scope with its entries and runs. Return the number of runs."""
        with self._erasing(storable(scope)) as db:
            if storable(scope) not in store.reads.scope_names(db):
                raise StoreError(f"the store has no scope {scope!r}")
            return store.erasing.erase_scope(db, storable(scope))

    def prune(self, days: float, *, scope: str | None = None) -> dict[str, int]:
        """Erase the runs and entry versions older than `days`, in one scope or in the whole store."""
        if not days >= 0:
            raise StoreError(f"the age to prune from must be zero days or more, not {days}")
        with self._erasing(None) as db:
            runs, entries = store.erasing.prune(db, time.time() - days * 86_400, scope and storable(scope))
        return {"runs": runs, "entries": entries}

    @contextmanager
    def _open(
        self, scope: str | None = None, *, write: bool = False, create: bool = False
    ) -> Iterator["Connection"]:
        if scope:
            self._shared.finish_pending_reviews(storable(scope))
        # So that we see what this process has recorded.
        self._shared.writer.flush(time.monotonic() + _FLUSH_WITHIN)
        if not (create or self._database.exists):
            raise StoreError(f"there is no store at {self._database.location}")
        with self._database.waiting(_PATIENCE), self._database.transaction(write=write) as db:
            yield db

    @contextmanager
    def _erasing(self, scope: str | None) -> Iterator["Connection"]:
        """Open a transaction for an erasure, and afterwards clear what the database keeps of deleted rows."""
        with self._open(scope, write=True) as db:
            is_most = scope is None or (
                store.database.size_of(db) <= _SMALL_STORE + _BYTES_A_PASSAGE * store.index.size(db, scope)
            )
            yield db
            if is_most:
                store.fulltext.purge(db)
            elif scope and db.dialect.name == "sqlite":  # PostgreSQL vacuums its index by itself
                store.index.salt_anew(db, scope)
            # SQLite leaves copies of moved rows in unused space, and only rewriting the file clears those.
            rewrite = is_most or db.dialect.name == "sqlite"
        with self._database.waiting(_PATIENCE):
            self._database.clean(rewrite=rewrite)


def _named(scope: str) -> str:
    if not scope:
        raise StoreError("a scope needs a name")
    return storable(scope)
