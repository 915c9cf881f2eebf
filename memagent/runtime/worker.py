"""Do one run's reviews in order, in threads of their own, so that the agent can always stop waiting."""

import contextvars
import secrets
import time
import weakref
from concurrent.futures import Future, wait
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
from ..memory.history import FAULT, LATE, NOT_STORED, PASSED_ON, SHADOW, Cause, Review
from ..memory.review import review
from ..memory.state import Memory, Snapshot
from ..models.rules import Recaller, Rules
from ..models.small import SmallModel
from ..run import Draft, Step
from ..store.changes import AmendedReview, emptied
from .deadline import Deadline
from .messages import InContext, everything
from .recorder import Recorder
from .scope import Scope
from .services import Services
from .watch import CueWatch

REVIEW_THREAD = "memagent-review"


@dataclass
class Job:
    """The reviews that bring the memory up to step `steps`. Only a long backlog takes more than one."""

    agent: MemoryAgent
    steps: int
    in_context: InContext = everything
    cause: Cause = "end"
    # If this is not None, the job makes no decision. The tuple holds the run's last reply, if that is to be
    # read too.
    closing: tuple[Step, ...] | None = None
    draft: Draft | None = None
    # For a held draft, this is the background job before it, whose reminder has not been sent yet.
    unsent: "Job | None" = None
    reads: bool = True  # False if it only recalls, and leaves its steps to a later review
    snapshot: Snapshot | None = None  # what the job reads in place of the run's steps
    result: Future[Review | None] = field(default_factory=Future)  # This resolves to the job's last review.
    trace: Any = field(default_factory=tracing.current)
    # This is the id of the review under way.
    review_id: str = field(default_factory=lambda: secrets.token_hex(8))
    erasure_version: float = 0.0  # the run's erasure version when the review under way took its snapshot
    overdue: str = ""  # why the agent stopped waiting
    waited: float = 0.0
    would_wait: int = 0  # under a shadow, the step before which a live agent would have waited for it


class Worker:
    def __init__(
        self,
        memory: Memory,
        recorder: Recorder,
        scope: Scope,
        lock: lifecycle.Lock,
        services: Services,
        shadow: bool,
    ) -> None:
        """Set up the worker.

        `lock` is the run's lock, which is never held while the store or the memory agent is asked.
        """
        self._memory, self._recorder, self._scope, self._lock = memory, recorder, scope, lock
        self._settings, self._store, self._faults = services.settings, services.store, services.faults
        self._services, self._run, self._shadow = services, memory.run, shadow
        self._capped = False
        self.cue_watch = CueWatch(memory, recorder)
        self.queued = 0  # how many jobs are under way or waiting their turn
        self.job: Job | None = None  # the newest job
        self.last_review: Review | None = None

    @property
    def busy(self) -> bool:
        return self.queued > 0

    @property
    def paused(self) -> bool:
        return self._faults.paused(self._run.tenant)

    @property
    def reviewed(self) -> int:
        """The last step that a review has been started for; 0 is the opening, and -1 is none."""
        return max(self.job.steps if self.job and self.job.reads else -1, self._memory.read)

    def start(self, job: Job) -> Job:
        """Queue a job behind the newest one. The caller holds the run's lock."""
        work = partial(self._work, job, self.job if self.busy else None)
        self.job, self.queued = job, self.queued + 1
        _STARTED.add(self)
        try:
            lifecycle.spawn(REVIEW_THREAD, work)
        except RuntimeError:  # the interpreter is exiting, or out of threads
            if job.closing is None:
                self._end(job, None)
                raise
            contextvars.Context().run(work)
        return job

    def resume_after(self, review: Review) -> Job:
        """Go on from a review that another process made, and return it as a finished job."""
        job = Job(Rules(), review.before_step - 1)
        job.result.set_result(review)
        self.job = self.job if self.busy else job
        return job

    def wait(self, job: Job, deadline: Deadline) -> Review | None:
        """Return the job's last review, with the time that the agent waited for it, or None if it is late."""
        started = time.monotonic()
        wait([job.result], deadline.left)
        with self._lock:
            is_first = not job.waited
            # A replay waits where a live shadow would not, so that time is not counted.
            if self._services.live or not self._shadow:
                job.waited = time.monotonic() - started
            if not job.result.done():
                self._give_up(job, f"timed out: no decision within the deadline of {deadline.seconds:g} s")
                return None
            # Only the first waiter amends the record, since a parallel request may have sent the reminder by
            # now.
            if (review := job.result.result()) and is_first:
                self._store.put(AmendedReview(review := review.waited(job.waited)))
            return review

    def pretend_to_wait(self, job: Job, before_step: int) -> None:
        """Once the job has ended, count its reminder as one that a live agent would have got at this step."""
        with self._lock:
            job.would_wait = before_step
            if job.result.done():
                self._count_would_be(job, job.result.result())

    def _count_would_be(self, job: Job, review: Review | None) -> Review | None:
        if not (job.would_wait and review and review.state == "pending"):
            return review
        self.last_review = self._recorder.amend(self._as_would_be(job, review))
        return self.last_review

    def _as_would_be(self, job: Job, review: Review) -> Review:
        longest = self._services.deadline().seconds
        is_late = longest is not None and review.usage.seconds > longest
        return review.withheld(LATE) if is_late else review.would_be(job.would_wait)

    def join(self, within: float | None = None) -> None:
        """Wait for all queued jobs, without counting that as the agent's time."""
        if self.job:
            wait([self.job.result], within)

    def announce(self, review: Review) -> None:
        if callback := self._settings.on_review:
            with self._faults.shield("on_review"):
                silence = SHADOW if self._shadow and review.state == "pending" else review.silence
                shown = records.review(review) | {"silence": silence}
                contextvars.Context().run(callback, {"run": self._run.id} | shown)

    def _work(self, job: Job, before: Job | None) -> None:
        review = None
        try:
            if before:
                before.result.result()
                if self.paused and job.reads:  # A fault of the previous job may have paused reviews.
                    return
            with self._faults.shield("review"):
                if self._shadow and job.cause == "start" and not self._is_start_due():
                    return
                review, went_well = self._review(job)
                while went_well and job.reads and self._memory.read < job.steps:
                    review, went_well = self._review(job)
        finally:
            self._end(job, review)

    def _is_start_due(self) -> bool:
        """Under a shadow, wait for the scope's closing reviews as a live agent would have, and then look."""
        scope = self._run.scope
        self._store.finish_pending_reviews(scope)
        return self._memory.schedule.reviews_opening or not scope or self._store.holds_entries(scope)

    def _end(self, job: Job, review: Review | None) -> None:
        # These would keep a whole request and older jobs in memory.
        job.in_context, job.unsent = everything, None
        with self._lock:
            self.queued -= 1
            job.result.set_result(self._count_would_be(job, review))

    def _review(self, job: Job) -> tuple[Review, bool]:
        """Do, store and announce one review. Return it, and whether it went well."""
        job.agent = self._affordable(job.agent)
        review, error = self._traced(job)
        if review.fault:
            self._faults.record("review", review.fault)
        with self._lock:
            review = review if job.erasure_version == self._recorder.erasure_version else emptied(review)
            review = self._with_unsent_reminder(review, job)
            offered = review.state == "pending"
            fault = "; ".join(filter(None, [job.overdue, review.fault]))
            review = replace(review.waited(job.waited), id=job.review_id, fault=fault, cause=job.cause)
            if offered and (job.overdue or job.would_wait):
                review = review.withheld(LATE) if job.overdue else self._as_would_be(job, review)
                self._memory.remember(review)
            written = self._recorder.save_review(review)
            job.review_id, job.waited = secrets.token_hex(8), 0.0
        # A reminder or an `on_review` call waits until its review is stored, so that it can be looked up
        # afterwards. So does a change to the bank under the proxy, since another proxy may serve the run's
        # next request.
        shared = self._run.tenant and any(operation.changes for operation in review.operations)
        stored = not (offered or shared or self._settings.on_review) or self._confirm(review, written)
        with self._lock:
            if review.state == "pending" and (job.overdue or not stored):
                review = self._recorder.amend(review.withheld(LATE if stored else NOT_STORED))
            self.last_review = review
        if stored:
            self.announce(review)
        if error or review.silence == FAULT or not stored or self._store.failing:
            self._faults.review_failed(self._run.tenant, pause_now=isinstance(error, QuotaError))
            return review, False
        if not job.overdue:
            self._faults.review_worked(self._run.tenant)
        return review, True

    def _with_unsent_reminder(self, review: Review, job: Job) -> Review:
        """Add the unsent reminder of an earlier background review to the review of a held draft.

        That reminder is about steps that passed unchecked, and must reach the agent before the draft is run.
        """
        if not (job.unsent and job.draft and review.before_step > job.steps):
            return review
        earlier, is_current = job.unsent.result.result(), job.unsent.erasure_version == job.erasure_version
        if not (earlier and earlier.reminder and earlier.state == "pending" and is_current):
            return review
        reminder = earlier.reminder
        if review.reminder and review.state == "pending":
            reminder = review.reminder.joined(reminder)
        self._recorder.amend(earlier.withheld(PASSED_ON))
        return replace(review, reminder=reminder, silence="", draft=job.draft.turn)

    def _confirm(self, review: Review, written: Future[bool]) -> bool:
        stored = self._store.confirm(written)
        if self._recorder.lost:  # The review went into a new store, which did not have the run.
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
        memory, scope = self._memory, self._scope
        scope.apply_erasures()
        scope.replaced.mark()
        with self._lock:
            job.erasure_version = self._recorder.erasure_version
            snapshot = job.snapshot or memory.snapshot(job.steps, job.closing, reads=job.reads)
        recalled = scope.recall(snapshot, job.erasure_version)
        as_text = type(job.agent) not in (Rules, Recaller, SmallModel)
        job.draft = job.draft and scope.without_erased(job.draft)
        question = memory.question(snapshot, recalled, job.in_context, job.draft, as_text=as_text)
        if question.draft and as_text:
            with self._lock:
                question = replace(question, noticed=self.cue_watch.noticed(question))
        policy, redact = self._settings.preset.policy, self._services.redact
        done = review(job.agent, question, policy, decide=snapshot.decides, redact=redact)
        scope.apply_erasures()
        with self._lock:
            # Something was erased meanwhile, so the result is dropped and the steps are reviewed again.
            if job.erasure_version != self._recorder.erasure_version:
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
        """Stop waiting for a job, and store the cause now.

        If the review still ends, its record replaces this one.
        """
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
    """Wait for the reviews under way as the process ends. They share one deadline, counted from `since`."""
    for worker in list(_STARTED):
        worker.join(Deadline(worker._services.wait_at_exit, since).left)
        with worker._lock:
            if worker.job and worker.busy:
                worker._give_up(worker.job, "timed out: the process ended before the memory model answered")
        _STARTED.discard(worker)  # so that a second run of the exit hooks does not wait for it again


def _forget_jobs() -> None:
    """Forget the jobs under way in a forked child, which has none of our threads to finish them."""
    for worker in _STARTED:
        worker.job, worker.queued = None if worker.busy else worker.job, 0
    _STARTED.clear()


lifecycle.at_exit(_finish_all, order=1)
lifecycle.in_child(_forget_jobs)
