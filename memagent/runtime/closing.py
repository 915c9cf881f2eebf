"""Give a run with a scope a closing review of its last steps when its caller leaves, idles or exits.

A signal can end the process at any time, and a handler of ours would change how the host ends. So the user's
words are reviewed within seconds, and the scope's next run does what a dead process left undone.
"""

import math
import threading
import time
from concurrent.futures import Future

from .. import store
from .._support import lifecycle
from ..memory.agent import MemoryAgent
from ..memory.history import Review
from ..memory.schedule import user_spoke
from ..memory.state import Memory
from ..run import Run, Step
from ..store.location import MEMORY
from ..store.shared import SharedStore
from .deadline import Deadline
from .services import Services
from .worker import REVIEW_THREAD, Job, Worker

IDLE_SECONDS = 120.0
QUIET_SECONDS = 3.0  # If no review has read the user's last words, one starts this long after a reply.
_ABANDONED_AFTER = 180.0  # seconds: a live process would have stored its closing review by then
_MOST_TRIES = 3

_Ending = tuple[int, tuple[Step, ...]]  # the number of whole steps, and the reply after them if there is one


class Closing:
    def __init__(self, memory: Memory, worker: Worker, lock: lifecycle.Lock, services: Services) -> None:
        self._memory, self._worker, self._lock = memory, worker, lock
        self.pending_reviews = services.store.pending_reviews
        self._agent: MemoryAgent | None = None
        self._tried: tuple[_Ending | None, Job | None, int] = None, None, 0
        # This is the last reply, with the number of the step that it may become.
        self.last_reply: tuple[int, Step] | None = None
        self.scope, self.longest_wait, self.seen = memory.run.scope, services.wait_at_exit, 0.0
        self.run_id = memory.run.id
        self.quiet_since = math.inf  # the time of the last reply, unless another model call has begun

    def expect(self, agent: MemoryAgent | None) -> None:
        """Note that the run goes on. If its caller never closes it, `agent` will review its last steps."""
        if agent and self._memory.run.feeds_scope:
            self._agent, self.seen, self.quiet_since = agent, time.monotonic(), math.inf
            self.pending_reviews.discard(self)
            _watch.add(self)

    @property
    def is_needed(self) -> bool:
        """Whether the scope still lacks a review of the run's last steps, and another try is worth it."""
        ending, job, tries = self._tried
        if ending != self._ending():
            return True
        if not (job and job.result.done()):
            return False
        review = job.result.result()
        return (review is None or review.unanswered) and tries < _MOST_TRIES

    def review_users_words(self) -> Job | None:
        """Start the closing review if the user's last words need it, and return the job that reads them."""
        with self._lock:
            if not self._agent or self._worker.paused or not self._user_spoke_after(self._memory.read):
                return None
            job = self._worker.job if self._worker.busy else None
            return job if job and not self._user_spoke_after(self._worker.reviewed) else self.start()

    def _user_spoke_after(self, step: int) -> bool:
        return step < 0 or user_spoke(self._memory.run.steps[step:])

    def leave(self, *, finished: bool) -> Job | None:
        """Note that the caller has left, and return the job that reviews the run's last steps, if any.

        Unless the run is `finished`, a last reply alone starts no review, since a chat's next turn may come.
        """
        with self._lock:
            if not self._agent:
                return None
            self.pending_reviews.add(self)
            _watch.add(self)
            job = self._worker.job if self._worker.busy else None
            read = max(self._memory.read, job.steps if job else -1)
            is_behind = read < len(self._memory.run.steps) and self._worker.queued < 2
            return self.start() if finished or is_behind else job

    def finish(self) -> Future[Review | None] | None:
        """Start the closing review for a reader of the scope, and return what that reader has to wait for."""
        if self._worker.paused or threading.current_thread().name == REVIEW_THREAD:
            return None  # A call from `on_review` would wait for its own review.
        job = self.start() or self._worker.job
        return job.result if job else None

    def start(self) -> Job | None:
        """Start the closing review if it is needed, and return the job that the scope is waiting for."""
        with self._lock:
            if not (self._agent and self.is_needed):
                return None
            steps, reply = ending = self._ending()
            tries = self._tried[2] + 1 if self._tried[0] == ending else 1
            job = self._worker.job if self._worker.busy else None
            if reply or max(self._memory.read, job.steps if job else -1) < steps:
                job = self._worker.start(Job(self._agent, steps, closing=reply))
            self._tried = ending, job, tries
            return job

    def _ending(self) -> _Ending:
        steps, reply = len(self._memory.run.steps), self.last_reply
        is_read = self._memory.schedule.reviews_last_reply
        return steps, (reply[1],) if is_read and reply and reply[0] == steps + 1 else ()


def abandoned_runs(run: Run, services: Services, deadline: Deadline) -> dict[str, int]:
    """Return the runs of this run's scope whose process died before their closing review.

    Each id comes with the last step that was reviewed.
    """
    if services.settings.store == MEMORY:
        return {}
    before = time.time() - _ABANDONED_AFTER
    found = SharedStore.at(services.settings.store).read(
        lambda db: store.reads.unreviewed_runs(db, run, before, _MOST_TRIES), deadline.for_store
    )
    with _watch.changed:
        ours = {closing.run_id for closing in _watch.runs} if found else set()
    return {run_id: read for run_id, read in (found or {}).items() if run_id not in ours}


class _Watch:
    """Starts the closing reviews of runs that have gone idle, and of all runs when the process ends."""

    def __init__(self) -> None:
        # The references are strong, since a run's sidecar may be long gone.
        self.runs: dict[Closing, None] = {}
        self.changed = threading.Condition()
        self.ending = self.watching = False

    def add(self, closing: Closing) -> None:
        with self.changed:
            self.runs[closing] = None
            if not self.watching:
                lifecycle.spawn("memagent-idle", self._watch)
                self.watching = True

    def end(self, since: float) -> None:
        """Have the watching thread start all closing reviews, and wait until it has done so.

        That thread does the work because an exiting interpreter may refuse to start a new one.
        """
        with self.changed:
            waits = [Deadline(closing.longest_wait, since).left or 0.0 for closing in self.runs]
            self.ending = True
            self.changed.notify_all()
            self.changed.wait_for(lambda: not self.watching, max(waits, default=0.0))
            self.ending = False

    def _watch(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.ending, min(IDLE_SECONDS, QUIET_SECONDS) / 6)
                if not self.runs:
                    self.watching = False
                    self.changed.notify_all()
                    return
                now = time.monotonic()
                idle = [closing for closing in self.runs if self.ending or now - closing.seen > IDLE_SECONDS]
                for closing in idle:
                    closing.seen = now  # If this try fails, the next one comes after another idle period.
                    if self.ending or not closing.is_needed:
                        del self.runs[closing]
                        closing.pending_reviews.discard(closing)
                quiet = [closing for closing in self.runs if now - closing.quiet_since > QUIET_SECONDS]
            for closing in idle:
                closing.start()
            for closing in quiet:
                closing.quiet_since = math.inf
                closing.review_users_words()


_watch = _Watch()
lifecycle.at_exit(_watch.end, order=0)
lifecycle.in_child(lambda: _Watch.__init__(_watch))
