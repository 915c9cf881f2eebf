"""A run in progress. Its reviews work in a thread of their own, so the agent can always stop waiting."""

import atexit
import contextvars
import os
import secrets
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .errors import ModelError
from .faults import Faults, cause_of
from .memory import Memory
from .models.base import MemoryAgent
from .records import FAULT, LATE, NOT_STORED, SHADOW, Review
from .schedule import due
from .store.client import Store
from .trail import Trail

_WAIT_AT_EXIT = 20.0


@dataclass
class _Job:
    """The reviews that bring the memory up to step `steps`: nearly always just one."""

    agent: MemoryAgent
    steps: int
    in_context: Callable[[str], bool]
    review_id: str = field(default_factory=lambda: secrets.token_hex(8))  # of the one under way
    done: threading.Event = field(default_factory=threading.Event)
    last: Review | None = None
    overdue: str = ""  # why the agent stopped waiting
    waited: float = 0.0


class LiveRun:
    def __init__(self, trail: Trail, memory: Memory, store: Store, faults: Faults, tenant: str) -> None:
        self.trail = trail
        self.memory = memory
        self.tenant = tenant
        self.seen = time.monotonic()
        self.stored_steps = 0
        self._store = store
        self._faults = faults
        self._lock = threading.RLock()
        self._job: _Job | None = None
        self._offer: Review | None = None  # the newest review whose reminder went out

    @property
    def busy(self) -> bool:
        return self._job is not None and not self._job.done.is_set()

    @property
    def last_review(self) -> Review | None:
        return self._job.last if self._job else None

    def save_steps(self) -> None:
        run, first = self.trail.run, self.stored_steps
        if marked := list(zip(self.trail.step_marks[first:], run.steps[first:], strict=True)):
            self._store.write("add_steps", run.id, first + 1, marked)
            self.stored_steps += len(marked)

    def consult(
        self, agent: MemoryAgent, in_context: Callable[[str], bool], deadline: float | None
    ) -> Review | None:
        """Review the run if that is due. Return the review if its reminder should go into this request."""
        steps = len(self.trail.run.steps)
        with self._lock:
            if self._offer and self._offer.sent_before == steps + 1:
                return self._offer  # a retry of the same request
            if self.busy or not self._due(steps) or self._faults.paused(self.tenant):
                return None
            job = _Job(agent, steps, in_context)
            # In an empty context, the memory agent's calls can never be taken for the agent's.
            run = contextvars.Context().run
            threading.Thread(target=run, args=(self._work, job), name="memagent-review", daemon=True).start()
            self._job = job
            _STARTED.add(self)
        started = time.monotonic()
        job.done.wait(deadline)
        with self._lock:
            job.waited = time.monotonic() - started
            if not job.done.is_set():
                self._give_up(job, f"timed out: no decision within the deadline of {deadline:g} s")
                return None
            return self._deliver(job, before_step=steps + 1)

    def withdraw(self, review: Review, reason: str) -> None:
        """Record that a reminder did not reach the agent after all."""
        with self._lock:
            if self._offer is review:
                self._offer = None
                self.memory.reminders.pop()
                self._save(replace(review, sent_before=None, silence=reason))

    def finish(self, since: float) -> None:
        """Give a review that is under way one more deadline, counted from `since`, to end."""
        patience = since + min(self.memory.settings.schedule.deadline or _WAIT_AT_EXIT, _WAIT_AT_EXIT)
        patience -= time.monotonic()
        if (job := self._job) and not job.done.wait(max(patience, 0)):
            with self._lock:
                if not job.done.is_set() and not job.overdue:
                    self._give_up(job, "timed out: the process ended before the memory model answered")

    def _due(self, steps: int) -> bool:
        if self._job:
            return due(self.memory.settings.schedule, steps, self._job.steps)
        return due(self.memory.settings.schedule, steps, None if self.memory.read < 0 else self.memory.read)

    def _deliver(self, job: _Job, before_step: int) -> Review | None:
        if not (review := job.last):
            return None
        review = replace(review, usage=replace(review.usage, waited_seconds=job.waited))
        if (reminder := review.reminder) and review.silence == LATE:
            if self.memory.settings.shadow:
                review = replace(review, silence=SHADOW)
            else:
                self.memory.reminders.append((before_step, reminder))
                self._offer = review = replace(review, silence="", sent_before=before_step)
        self._save(review)
        return review if review is self._offer else None

    def _give_up(self, job: _Job, cause: str) -> None:
        """Store the cause now. If the review still ends, it takes this record's place."""
        job.overdue = cause
        self._faults.record("review", cause)
        self._faults.review_failed(self.tenant)
        self._save(self._failure(job, cause))

    def _failure(self, job: _Job, cause: str) -> Review:
        review = Review(before_step=job.steps + 1, model=job.agent.name, silence=FAULT, fault=cause)
        return replace(review, id=job.review_id, usage=replace(review.usage, waited_seconds=job.waited))

    def _work(self, job: _Job) -> None:
        try:
            while self._review(job) and self.memory.read < job.steps:
                pass
        finally:
            job.in_context = bool  # it holds the whole request
            job.done.set()

    def _review(self, job: _Job) -> bool:
        """Do and store one review. Return whether it went well."""
        error: Exception | None
        try:
            review, _, _, error = self.memory.review(job.agent, job.steps, job.in_context)
        except Exception as bug:
            review, error = self._failure(job, cause_of(bug)), bug
        if review.fault:
            self._faults.record("review", review.fault)
        with self._lock:
            review = replace(
                review,
                id=job.review_id,
                silence=review.silence or LATE,  # until it is delivered
                fault="; ".join(filter(None, [job.overdue, review.fault])),
                usage=replace(review.usage, waited_seconds=job.waited),
            )
            stored = self._store.write("save_review", self.trail.run.id, review)
            job.review_id, job.waited = secrets.token_hex(8), 0.0
        # The agent never gets a reminder that nobody could look up afterwards.
        if review.silence == LATE and not self._store.confirm(stored):
            self._save(review := replace(review, silence=NOT_STORED))
        job.last = review
        if error or review.silence in (FAULT, NOT_STORED) or self._store.failing:
            spent_quota = job.agent.borrowed and isinstance(error, ModelError) and error.status == 429
            self._faults.review_failed(self.tenant, pause_now=spent_quota)
            return False
        if not job.overdue:
            self._faults.review_worked(self.tenant)
        return True

    def _save(self, review: Review) -> None:
        self._store.write("save_review", self.trail.run.id, review)


_STARTED: weakref.WeakSet[LiveRun] = weakref.WeakSet()


@atexit.register
def finish_reviews() -> None:
    now = time.monotonic()
    for live in list(_STARTED):
        live.finish(now)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_STARTED.clear)
