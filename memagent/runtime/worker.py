"""Do one run's reviews in a thread of their own, so that the agent can always stop waiting."""

import contextvars
import secrets
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from .. import records
from .._support import lifecycle, tracing
from .._support.faults import cause_of
from .._support.log import logger
from .._support.prices import charged
from ..errors import QuotaError
from ..memory.agent import MemoryAgent, name_of
from ..memory.history import FAULT, LATE, NOT_STORED, SHADOW, Cause, Review
from ..memory.relevance import query_for
from ..memory.review import review
from ..memory.state import Memory, Recalled
from ..models.rules import Recaller, Rules
from ..models.small import SmallModel
from ..run import Draft, Step
from ..store.changes import emptied
from .deadline import Deadline
from .erasures import Erasures
from .recorder import Recorder
from .scope import Scope
from .services import Services

REVIEW_THREAD = "memagent-review"


@dataclass
class Job:
    """The reviews that bring the memory up to step `steps`: nearly always just one."""

    agent: MemoryAgent
    steps: int
    in_context: Callable[[str], bool] = bool
    closing: tuple[Step, ...] | None = None  # as in `Memory.snapshot`
    draft: Draft | None = None
    cause: Cause = "end"
    reads: bool = True  # False if it only recalls, and leaves its steps to a later review
    trace: Any = field(default_factory=tracing.current)
    review_id: str = field(default_factory=lambda: secrets.token_hex(8))  # of the one under way
    done: threading.Event = field(default_factory=threading.Event)
    last: Review | None = None
    overdue: str = ""  # why the agent stopped waiting
    waited: float = 0.0
    edition: float = 0.0  # of the run, when the review under way took its snapshot


class Worker:
    def __init__(self, memory: Memory, recorder: Recorder, lock: lifecycle.Lock, services: Services) -> None:
        """`lock` is the run's. It is never held while the store or the memory agent is asked."""
        self._memory, self._recorder, self._lock = memory, recorder, lock
        self._settings, self._store, self._faults = services.settings, services.store, services.faults
        self._services, self._run = services, memory.run
        self._capped = False
        self.scope = (
            Scope(self._run, self._store, self._faults, self._settings.embedder) if self._run.scope else None
        )
        self.erasures = Erasures(memory, recorder, self.scope, lock, services)
        self.job: Job | None = None
        self.last: Review | None = None
        self.unfinished: set[int] = set()  # the ids of the jobs that are under way or wait their turn

    @property
    def busy(self) -> bool:
        return self.job is not None and not self.job.done.is_set()

    @property
    def paused(self) -> bool:
        return self._faults.paused(self._run.tenant)

    def start(self, job: Job) -> Job:
        """The job begins once the one before it has ended."""
        work = partial(self._work, job, self.job)
        self.job = job
        self.unfinished.add(id(job))
        _STARTED.add(self)
        try:
            lifecycle.spawn(REVIEW_THREAD, work)
        except RuntimeError:  # the interpreter is exiting, or out of threads
            if job.closing is None:
                self._end(job)
                raise
            contextvars.Context().run(work)
        return job

    def wait(self, job: Job, deadline: Deadline) -> Review | None:
        """The job's last review, with the time that the agent waited for it; None if it is late."""
        started = time.monotonic()
        job.done.wait(deadline.left)
        with self._lock:
            job.waited = time.monotonic() - started
            if not job.done.is_set():
                self._give_up(job, f"timed out: no decision within the deadline of {deadline.seconds:g} s")
                return None
            if job.last:
                job.last = job.last.waited(job.waited)
                self._recorder.amend(job.last)
            return job.last

    def finish(self, since: float) -> None:
        """The process is ending. Give a review that is under way one deadline, counted from `since`."""
        if (job := self.job) and not job.done.wait(self._services.deadline_at_exit(since).left):
            with self._lock:
                if not job.done.is_set():
                    self._give_up(job, "timed out: the process ended before the memory model answered")

    def announce(self, review: Review) -> None:
        if callback := self._settings.on_review:
            with self._faults.shield("on_review"):
                shown = records.review(review) | {"silence": review.silence}
                contextvars.Context().run(callback, {"run": self._run.id} | shown)

    def _work(self, job: Job, before: Job | None) -> None:
        try:
            if before:
                before.done.wait()
            with self._faults.shield("review"):
                while self._review(job) and job.reads and self._memory.read < job.steps:
                    pass
        finally:
            self._end(job)

    def _end(self, job: Job) -> None:
        job.in_context = bool  # it holds the whole request
        self.unfinished.discard(id(job))
        job.done.set()

    def _review(self, job: Job) -> bool:
        """Do, store and announce one review. Return whether it went well."""
        job.agent = self._affordable(job.agent)
        review, error = self._traced(job)
        if review.fault:
            self._faults.record("review", review.fault)
        with self._lock:
            review = review if job.edition == self._recorder.edition else emptied(review)
            offered = review.state == "pending"
            fault = "; ".join(filter(None, [job.overdue, review.fault]))
            review = replace(review.waited(job.waited), id=job.review_id, fault=fault, cause=job.cause)
            if offered and (self._settings.shadow or job.overdue):
                review = review.withheld(SHADOW if self._settings.shadow else LATE)
                self._memory.remember(review)
            written = self._recorder.save_review(review)
            job.review_id, job.waited = secrets.token_hex(8), 0.0
        # Nobody gets a reminder, or word of a review, that could not be looked up afterwards. And another
        # proxy may serve the run's very next request.
        shared = self._run.tenant and any(operation.changes for operation in review.operations)
        stored = not (offered or shared or self._settings.on_review) or self._confirm(review, written)
        with self._lock:
            if review.state == "pending" and (job.overdue or not stored):
                self._recorder.amend(review := review.withheld(LATE if stored else NOT_STORED))
            job.last = self.last = review
        if stored:
            self.announce(review)
        if error or review.silence == FAULT or not stored or self._store.failing:
            self._faults.review_failed(self._run.tenant, pause_now=isinstance(error, QuotaError))
            return False
        if not job.overdue:
            self._faults.review_worked(self._run.tenant)
        return True

    def _confirm(self, review: Review, written: Future[bool]) -> bool:
        stored = self._store.confirm(written)
        if self._recorder.lost:  # it went into a new store, which did not have the run
            with self._lock:
                written = self._recorder.save_review(review)
            return self._store.confirm(written)
        return stored

    def _traced(self, job: Job) -> tuple[Review, Exception | None]:
        about = {"gen_ai.agent.name": "memagent", "gen_ai.conversation.id": self._run.id}
        about["gen_ai.provider.name"] = name_of(job.agent).partition(":")[0]
        error: Exception | None
        with tracing.span("invoke_agent", "memagent", about, job.trace) as annotate:
            try:
                review, error = self._ask(job)
            except Exception as bug:
                review, error = _failure(job, cause_of(bug)), bug
            annotate({"memagent.before_step": review.before_step, "memagent.silence": review.silence})
            annotate({"error.type": type(error).__name__ if error else "_OTHER"} if review.fault else {})
        return review, error

    def _ask(self, job: Job) -> tuple[Review, Exception | None]:
        """Take a snapshot, review it with no lock held, and apply the result."""
        memory, scope = self._memory, self.scope
        self.erasures.take_in()
        with self._lock:
            job.edition = self._recorder.edition
            snapshot = memory.snapshot(job.steps, job.closing, reads=job.reads)
        recalled = Recalled()
        if scope:
            first_shown = snapshot.last - memory.schedule.window + 1
            recalled = scope.recall(query_for(snapshot.run, snapshot.unread), first_shown, job.edition)
            with self._lock:
                if job.edition == self._recorder.edition:
                    memory.adopt(recalled)
        as_text = type(job.agent) not in (Rules, Recaller, SmallModel)
        question = memory.question(snapshot, recalled, job.in_context, job.draft, as_text=as_text)
        policy, redact = self._settings.preset.policy, self._services.redact
        done = review(job.agent, question, policy, decide=snapshot.decides, redact=redact)
        self.erasures.take_in()
        with self._lock:
            if job.edition != self._recorder.edition:  # its steps count as unread, and are reviewed again
                memory.spent += charged(done.review.usage)
                return done.review, done.error
            return memory.apply(snapshot, done), done.error

    def _affordable(self, agent: MemoryAgent) -> MemoryAgent:
        cap = self._settings.max_cost
        if self._memory.spent < cap or isinstance(agent, Recaller):
            return agent
        if not self._capped:
            self._capped = True
            event = "this run has reached max_cost, so its memory agent is now `rules`"
            logger().warning(event, run=self._run.id, dollars=cap)
        return Rules()

    def _give_up(self, job: Job, cause: str) -> None:
        """Store the cause now. If the review still ends, it takes this record's place."""
        if job.overdue:
            return
        job.overdue = cause
        self._faults.record("review", cause)
        self._faults.review_failed(self._run.tenant)
        self._recorder.save_review(_failure(job, cause).waited(job.waited))


def _failure(job: Job, cause: str) -> Review:
    failure = Review(before_step=job.steps + 1, model=name_of(job.agent), silence=FAULT, fault=cause)
    return replace(failure, id=job.review_id, cause=job.cause)


_STARTED: weakref.WeakSet[Worker] = weakref.WeakSet()


def _finish_all(since: float) -> None:
    for worker in list(_STARTED):
        worker.finish(since)
        _STARTED.discard(worker)  # so that a second ending does not wait for it again


def _forget_jobs() -> None:
    """A forked child has none of our threads, so a job that was under way would never end there."""
    for worker in _STARTED:
        worker.job = None if worker.busy else worker.job
        worker.unfinished.clear()
    _STARTED.clear()


lifecycle.at_exit(_finish_all, order=1)
lifecycle.in_child(_forget_jobs)
