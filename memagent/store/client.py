"""A sidecar's way to the store. It never waits for a write, and never for a read beyond a given time."""

import time
from collections.abc import Collection
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING

from .._support.faults import Faults
from ..memory.bank import Entry
from ..memory.history import History, Pin
from ..run import Run
from .changes import Change
from .shared import SharedStore

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from .database import Database
    from .finder import Finder


class StoreClient:
    """Cheap to make: the thread and the connections belong to the location. It works on in a forked child.

    A read raises StoreError after `within` seconds, or at once while an earlier one is still stuck. It never
    creates a store.
    """

    def __init__(self, location: str, faults: Faults) -> None:
        self._faults = faults
        self._shared = SharedStore.at(location)
        self._writer = self._shared.writer
        self._writer.keep_for(self)
        self.pending_reviews = self._shared.pending_reviews
        self.finish_pending_reviews = self._shared.finish_pending_reviews

    @property
    def location(self) -> str:
        """With its password masked."""
        return self._shared.location

    @property
    def failing(self) -> bool:
        return self._writer.failing

    @property
    def generation(self) -> int:
        """Goes up when the store's file is found to be gone. Runs in progress must then be added again."""
        return self._shared.generation(self._faults)

    @property
    def known_generation(self) -> int:
        """As of the last write, with no look at the disk."""
        return self._shared.known_generation

    @property
    def database(self) -> "Database":
        """For work that may take as long as it takes, and so not for an agent's thread."""
        return self._shared.database

    def finder(self, embedder: str | None) -> "Finder":
        """Its searches have no time limit either."""
        return self._shared.finder(embedder)

    def check(self) -> None:
        """Create the store if need be, and raise if it cannot be written."""
        with self.database.transaction(write=True):
            pass

    def put(self, change: Change) -> Future[bool]:
        """Queue a write. The future says whether its first try worked."""
        return self._writer.put(change, self._faults)

    def confirm(self, write: Future[bool], within: float = 10) -> bool:
        """Wait for a write, and say whether it is in the store. One that is not may still get there."""
        if not write.done():
            self._writer.hurry()
        return bool(wait([write], within).done) and write.result()

    def flush(self, within: float = 10) -> bool:
        """Wait for what has been queued, unless the store is failing. Say whether it has all been written."""
        return not self.failing and self._writer.flush(time.monotonic() + within) and not self.failing

    def history(self, run_id: str, skip: int = 0, after: int = 0, *, within: float = 10) -> History | None:
        def query(db: "Connection") -> History | None:
            from . import reads

            return reads.history(db, run_id, skip, after)

        return self._shared.read(query, within)

    def runs_with(
        self, reply_ids: Collection[str], tenant: str, scope: str, *, within: float = 10
    ) -> list[str]:
        def query(db: "Connection") -> list[str]:
            from . import reads

            return reads.runs_with(db, reply_ids, tenant, scope)

        return self._shared.read(query, within) or []

    def find_pins(
        self, signatures: Collection[str], anchors: Collection[str], *, within: float = 10
    ) -> list[Pin]:
        def query(db: "Connection") -> list[Pin]:
            from . import reads

            return reads.find_pins(db, signatures, anchors)

        return self._shared.read(query, within) or []

    def holds_entries(self, scope: str, *, within: float = 10) -> bool:
        def query(db: "Connection") -> bool:
            from . import reads

            return reads.holds_entries(db, scope)

        return self._shared.read(query, within) or False

    def live_entries(self, scope: str, keys: Collection[str], *, within: float = 10) -> list[Entry]:
        def query(db: "Connection") -> list[Entry]:
            from . import lasting

            return [version.entry for version in lasting.of_keys(db, scope, keys) if version.live]

        return self._shared.read(query, within) or []

    def erasure_version(self, run: Run, *, within: float = 10) -> float | None:
        def query(db: "Connection") -> float:
            from . import erased

            return erased.erasure_version(db, run.id, run.scope)

        return self._shared.read(query, within)

    def erased_pins(self, ids: Collection[str], *, within: float = 10) -> set[str]:
        def query(db: "Connection") -> set[str]:
            from . import erased

            return set(ids) - erased.whole_pins(db, ids)

        return self._shared.read(query, within) or set()
