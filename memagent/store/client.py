"""A sidecar's access to the store, in which writes are queued and reads have a time limit."""

import time
from collections.abc import Collection
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING

from .. import store
from .._support.blanking import HashedWords
from .._support.faults import Faults
from ..memory.bank import Entry
from ..memory.history import History, Pin
from ..run import Run
from .changes import Change
from .shared import SharedStore

if TYPE_CHECKING:
    from .database import Database


class StoreClient:
    """One sidecar's handle on a store. It survives a fork of the process.

    A client is cheap to make, because all clients of one location share a thread and connections.

    A read raises StoreError after `within` seconds, or at once while an earlier read is still stuck. A read
    never creates a store.
    """

    def __init__(self, location: str, faults: Faults) -> None:
        self._faults = faults
        self._shared = SharedStore.at(location)
        self._writer = self._shared.writer
        self._writer.keep_for(self)
        self.location = self._shared.location  # with its password masked
        self.finder = self._shared.finder  # its searches have no time limit
        self.pending_reviews = self._shared.pending_reviews
        self.finish_pending_reviews = self._shared.finish_pending_reviews

    @property
    def failing(self) -> bool:
        return self._writer.failing

    @property
    def generation(self) -> int:
        """Return how often the store's file was found deleted or replaced.

        When the number goes up, the runs in progress must be written to the store again.
        """
        return self._shared.generation(self._faults)

    @property
    def known_generation(self) -> int:
        """Return the last `generation` that was seen, without looking at the disk."""
        return self._shared.known_generation

    @property
    def database(self) -> "Database":
        """Return the database. Its work has no time limit, so an agent's thread must not use it."""
        return self._shared.database

    def check(self) -> None:
        """Create the store if need be, and raise if it cannot be written."""
        with self.database.transaction(write=True):
            pass

    def put(self, change: Change) -> Future[bool]:
        """Queue a write. The future says whether its first try worked."""
        return self._writer.put(change, self._faults)

    def confirm(self, write: Future[bool], within: float = 10) -> bool:
        """Wait for a write, and say whether it is in the store. If not, it may still be stored later."""
        if not write.done():
            self._writer.hurry()
        return bool(wait([write], within).done) and write.result()

    def flush(self, within: float = 10) -> bool:
        """Wait for what has been queued, unless the store is failing. Say whether it has all been written."""
        return not self.failing and self._writer.flush(time.monotonic() + within) and not self.failing

    def history(self, run_id: str, skip: int = 0, after: int = 0, *, within: float = 10) -> History | None:
        return self._shared.read(lambda db: store.reads.history(db, run_id, skip, after), within)

    def runs_with(self, ids: Collection[str], tenant: str, scope: str, *, within: float = 10) -> list[str]:
        return self._shared.read(lambda db: store.reads.runs_with(db, ids, tenant, scope), within) or []

    def find_pins(
        self, signatures: Collection[str], anchors: Collection[str], *, within: float = 10
    ) -> list[Pin]:
        return self._shared.read(lambda db: store.reads.find_pins(db, signatures, anchors), within) or []

    def holds_entries(self, scope: str, *, within: float = 10) -> bool:
        return self._shared.read(lambda db: store.reads.holds_entries(db, scope), within) or False

    def instruction_entries(self, run: Run, model: str, *, within: float = 10) -> list[Entry] | None:
        return self._shared.read(lambda db: store.reads.instruction_entries(db, run, model), within)

    def live_entries(self, scope: str, keys: Collection[str], *, within: float = 10) -> list[Entry]:
        versions = self._shared.read(lambda db: store.lasting.of_keys(db, scope, keys), within)
        return [version.entry for version in versions or () if version.live]

    def erasure_version(self, run: Run, *, within: float = 10) -> float | None:
        return self._shared.read(lambda db: store.erased.erasure_version(db, run.id, run.scope), within)

    def erased_values(self, run: Run, *, within: float = 10) -> HashedWords | None:
        return self._shared.read(lambda db: store.tombstones.erased_values(db, run), within)

    def erased_pins(self, ids: Collection[str], *, within: float = 10) -> set[str]:
        return self._shared.read(lambda db: set(ids) - store.erased.whole_pins(db, ids), within) or set()
