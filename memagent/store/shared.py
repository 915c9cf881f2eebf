"""What all users of one store location share in a process: a database, a writer and the finders."""

import os
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from .._support import lifecycle
from .._support.faults import Faults
from .._support.masking import mask
from ..errors import StoreError
from .changes import Change
from .location import MEMORY, is_path, normalised
from .writer import Writer

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from .database import Database
    from .finder import Finder

T = TypeVar("T")

EXIT_WITHIN = 10.0  # seconds for the last writes, to all stores together
_LOAD_WITHIN = 30.0  # seconds to wait before that for SQLAlchemy's import, which is slow on a busy machine

_stores: "weakref.WeakValueDictionary[object, SharedStore]" = weakref.WeakValueDictionary()
_listing = lifecycle.Lock()


class PendingReview(Protocol):
    """The closing review of a run whose caller has left. Whoever reads its scope waits for it first."""

    scope: str
    longest_wait: float  # seconds

    def finish(self) -> Future[Any] | None: ...


class SharedStore:
    def __init__(self, location: str) -> None:
        self.location = mask(location)
        self.writer = Writer(self._commit)
        self.pending_reviews: set[PendingReview] = set()
        self._location = location
        self._opening = lifecycle.Lock()
        self._database: Database | None = None
        self._finders: dict[str | None, Finder] = {}
        # Seconds to wait for another process's lock; None for the default.
        self._patience: float | None = None
        self.known_generation = 0  # the last generation whose loss of the file has been logged
        self._overdue: Future[None] | None = None  # the last read that its caller gave up on

    @staticmethod
    def at(location: str) -> "SharedStore":
        location = normalised(location)
        key = object() if location == MEMORY else location
        with _listing:
            return _stores.get(key) or _stores.setdefault(key, SharedStore(location))

    @property
    def database(self) -> "Database":
        if self._database is None:
            with lifecycle.no_fork(), self._opening:
                # These are imported together, so that no later import can be under way when the host forks.
                from . import database, finder, reads, writes  # noqa: F401

                if is_path(self._location) and not os.access(self._location, os.F_OK):
                    import alembic.command  # noqa: F401

                self._database = self._database or database.Database(self._location)
        return self._database

    def finder(self, embedder: str | None) -> "Finder":
        database = self.database
        from .finder import Finder

        return self._finders.setdefault(embedder, Finder(database, embedder))

    def generation(self, faults: Faults) -> int:
        generation = self._database.generation if self._database else 0
        if generation > self.known_generation:
            self.known_generation = generation
            faults.record("store", f"the file {self.location} was deleted or replaced; writing starts anew")
        return generation

    def finish_pending_reviews(self, scope: str, within: float | None = None) -> None:
        """Wait until this process's pending closing reviews for a scope are done and written."""
        pending = [review for review in self.pending_reviews.copy() if review.scope == scope]
        if results := [result for review in pending if (result := review.finish())]:
            seconds = max(review.longest_wait for review in pending) if within is None else within
            until = time.monotonic() + seconds
            wait(results, seconds)
            if not self.writer.failing:
                self.writer.flush(until)

    def read(self, query: Callable[["Connection"], T], within: float) -> T | None:
        """Run a query and return its result, or None if there is no store yet.

        Raise StoreError after `within` seconds. The query runs in its own thread, which can be abandoned if
        it hangs.
        """
        if is_path(self._location) and not os.access(self._location, os.F_OK):
            return None
        if self._overdue and not self._overdue.done():
            raise StoreError(f"the store {self.location} has still not answered an earlier read")
        found: list[T] = []
        done: Future[None] = Future()

        def work() -> None:
            try:
                if self.database.exists:
                    with self.database.transaction() as db:
                        found.append(query(db))
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(None)

        try:
            lifecycle.spawn("memagent-read", work)
        except RuntimeError:
            # No thread can start at exit, when the wait for a closing review has its own limit.
            work()
        if not wait([done], within).done:
            self._overdue = done
            raise StoreError(f"the store {self.location} did not answer within {within:.3g} s")
        done.result()
        return found[0] if found else None

    def _commit(self, changes: Sequence[Change], faults: Faults) -> list[bool]:
        with self.database.waiting(self._patience), self.database.transaction(write=True) as db:
            from . import writes

            stored = writes.perform(db, changes)
        # A write fails if its run is not in the store. That is intended if the run was erased, so it counts
        # as a failure only if the store's file has been lost.
        return stored if self.generation(faults) else [True] * len(stored)

    def _await_loading(self, until: float) -> None:
        while self._database is None and (now := time.monotonic()) < until:
            if self.writer.flush(now + 0.1):
                return

    def _after_fork(self) -> None:
        self._overdue = self._patience = None
        self.pending_reviews.clear()
        self.writer.after_fork(private=self._location == MEMORY)


def _all() -> list[SharedStore]:
    with _listing:
        return list(_stores.values())


def flush_all() -> None:
    """Try once more to write each store's queue, even if it is failing. What is not written stays queued."""
    stores, loaded_by = _all(), time.monotonic() + _LOAD_WITHIN
    for store in stores:  # start them all first, so that one that hangs does not use up the others' time
        store.writer.hurry()
    for store in stores:
        store._await_loading(loaded_by)
    until = time.monotonic() + EXIT_WITHIN
    for store in stores:
        store.writer.flush(until)


def _last_flush(_since: float) -> None:
    """Write what is still queued at exit, and report what could not be written.

    The time limit counts from now, since the closing reviews may have used all their time and left writes.
    """
    stores = _all()
    for store in stores:
        # Wait longer for locks, since this is the last try and several workers may be exiting at once.
        store._patience = EXIT_WITHIN
    flush_all()
    for store in stores:
        store._patience = None
        store.writer.report_unwritten()


def _after_fork() -> None:
    for store in _all():
        store._after_fork()


lifecycle.at_exit(_last_flush, order=2)
lifecycle.in_child(_after_fork)
