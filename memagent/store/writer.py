"""The queue and the thread through which a store is written, so that a slow or locked one holds no one up."""

import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from .._support import lifecycle
from .._support.faults import Faults, cause_of
from .._support.text import counted
from ..errors import StoreError
from .changes import Change, NewRun, NewStep

LINGER = 0.25  # seconds for which writes that no one waits for are gathered into one transaction
_STUCK_AFTER = 10.0
_LONGEST_REST = 30.0
_IDLE = 5.0  # seconds between an idle thread's checks of whether it is still needed
_MOST_QUEUED = 100_000


class UnavailableError(StoreError):
    """The store as a whole cannot be used now. The same write may work later."""


class _Write(NamedTuple):
    change: Change
    faults: Faults
    done: Future[bool]


class Writer:
    def __init__(self, commit: Callable[[Sequence[Change], Faults], list[bool]]) -> None:
        """Make a writer. `commit` writes changes in one transaction, and says of each if it was stored."""
        self._commit = commit
        self._users: weakref.WeakSet[object] = weakref.WeakSet()
        self._queue: deque[_Write] = deque()
        self._finished = 0  # writes that have left the queue
        self._failures = 0  # tries that found the store unavailable
        self._reset()

    @property
    def failing(self) -> bool:
        since = self._writing_since
        return self._failed or (since is not None and time.monotonic() - since > _STUCK_AFTER)

    def keep_for(self, user: object) -> None:
        """Keep the writer's thread running for as long as `user` lives.

        The last writes need the thread, so that they can be abandoned if they hang, and none can start at
        exit.
        """
        self._users.add(user)

    def put(self, change: Change, faults: Faults) -> Future[bool]:
        """Queue a write, and return a future that says whether its first try worked.

        If the store is unavailable, the write stays queued and is tried again.
        """
        write = _Write(change, faults, Future())
        with self._changed:
            if len(self._queue) < _MOST_QUEUED:
                self._queue.append(write)
                if self._start() and len(self._queue) == 1:
                    self._changed.notify_all()
                return write.done
        faults.record("store", "a write was lost: too many are waiting for the store")
        write.done.set_result(False)
        return write.done

    def hurry(self) -> None:
        with self._changed:
            if not self._queue:
                return
            if self._start():
                self._urgent = True
                self._changed.notify_all()
                return
        self._write_batch()

    def flush(self, until: float) -> bool:
        """Wait until what is queued now is written, or until a new try has failed.

        Return False if the monotonic time `until` comes first.
        """
        with self._changed:
            wanted = self._finished + len(self._queue)
            # The failure of a try that is already under way does not count, since its lock may be gone by
            # now.
            hopeless = self._failures + 1 + (self._writing_since is not None)
        self.hurry()
        with self._changed:
            return self._changed.wait_for(
                lambda: self._finished >= wanted or self._failures >= hopeless or not self._running,
                until - time.monotonic(),
            )

    def report_unwritten(self) -> None:
        with self._changed:
            left = list(self._queue)
        if left:
            left[-1].faults.record(
                "store", f"{counted(len(left), 'write')} will be lost, unless the store answers in time"
            )

    def after_fork(self, *, private: bool) -> None:
        """Reset the writer in a forked child, and keep only the queued writes that the child needs.

        Those are the runs and steps, on which the child's next steps build. The parent writes the rest. A
        `private` store is one in memory, which the fork has copied, so there the child keeps every write.
        """
        self._queue = deque(
            write._replace(done=Future())
            for write in self._queue
            if private or isinstance(write.change, NewRun | NewStep)
        )
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._turn = threading.Lock()
        self._running = self._urgent = self._failed = False
        self._writing_since: float | None = None

    def _start(self) -> bool:
        if not self._running:
            with suppress(RuntimeError):  # the interpreter is exiting, and `hurry` will do the work
                lifecycle.spawn("memagent-store", self._serve)
                self._running = True
        return self._running

    def _serve(self) -> None:
        from tenacity import Retrying, retry_if_not_result, wait_exponential

        until_written = Retrying(
            retry=retry_if_not_result(bool),
            wait=wait_exponential(2 * LINGER, max=_LONGEST_REST),
            sleep=self._rest,
        )
        while self._await_work():
            self._rest(LINGER)
            until_written(self._write_batch)

    def _await_work(self) -> bool:
        with self._changed:
            while not self._changed.wait_for(lambda: self._queue, _IDLE):
                if not self._users:
                    self._running = False
                    return False
            return True

    def _rest(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._urgent, seconds)

    def _write_batch(self) -> bool:
        """Try all that is queued, and say whether the store was available."""
        with self._turn:
            with self._changed:
                batch, self._urgent, self._writing_since = list(self._queue), False, time.monotonic()
            results = self._try(batch) if batch else []
            with self._changed:
                for _ in results:
                    self._queue.popleft()
                self._finished += len(results)
                self._failed, self._writing_since = len(results) < len(batch), None
                self._failures += self._failed
                self._urgent = self._urgent and bool(self._queue)
                for index, write in enumerate(batch):
                    if not write.done.done():
                        write.done.set_result(index < len(results) and results[index])
                self._changed.notify_all()
            return len(results) == len(batch)

    def _try(self, batch: list[_Write]) -> list[bool]:
        """Write a batch, and return a result for each write before the store was found unavailable."""
        results: list[bool] = []
        try:
            try:
                return self._commit([write.change for write in batch], batch[-1].faults)
            except UnavailableError:
                raise
            except Exception:  # one bad write must not take the others with it
                results.extend(map(self._try_alone, batch))
        except UnavailableError as error:
            batch[-1].faults.record("store", cause_of(error))
        return results

    def _try_alone(self, write: _Write) -> bool:
        try:
            return self._commit([write.change], write.faults)[0]
        except UnavailableError:
            raise
        except Exception as error:
            write.faults.record("store", f"a write was lost: {cause_of(error)}")
            return False
