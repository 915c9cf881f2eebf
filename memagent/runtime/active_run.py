"""A run in progress: its steps, its reviews, and what becomes of each reminder. One lock guards it all."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from .._support.lifecycle import Lock
from .._support.prices import charged
from .._support.usage import Usage
from ..matching.fingerprint import Trail
from ..memory.agent import MemoryAgent
from ..memory.effects import draft_of
from ..memory.history import CUE, LATE, SHADOW, Cause, History, Review
from ..memory.schedule import Checking, Interval, overtaken
from ..memory.state import Memory
from ..memory.values import may_guess
from ..models.rules import Recaller, Rules
from ..run import Step, Turn
from ..store.changes import ERASED
from .closing import Closing, settle
from .deadline import Deadline
from .recorder import Recorder
from .services import Services
from .worker import Job, Worker

_MOST_QUEUED = 16  # reviews that nobody waits for, behind a slow memory model


class ActiveRun:
    def __init__(self, trail: Trail, services: Services, memory: Memory | None = None) -> None:
        self.trail, self.run = trail, trail.run
        self.lock = Lock()
        self.memory = memory or Memory(self.run, services.schedule)
        self.recorder = Recorder(trail, self.memory, services.store)
        self.worker = Worker(self.memory, self.recorder, self.lock, services)
        self.closing = Closing(self.memory, self.worker, self.lock, services)
        self.seen = time.monotonic()
        self._services, self._schedule = services, services.schedule
        self._scope_asked = False
        self._sent: Review | None = None  # the newest review whose reminder went into a first request

    @property
    def next_step(self) -> int:
        return len(self.run.steps) + 1

    def due(self, deadline: Deadline) -> Cause:
        """Why to review now, if at all. The trigger decides, except before a run's first review."""
        with self.lock:
            job, read = self.worker.job, self.memory.read
            if self.worker.paused or (self.worker.busy and not self._queues):
                return ""
            reviewed = max(job.steps, read) if job and job.reads else read
            unread = self.run.steps[max(reviewed, 0) :]
        if reviewed < 0 and (self._scope_knows_something(deadline) or self._schedule.reviews_opening):
            return "start"
        trigger = self._schedule.trigger
        if not (unread and self._triggered(lambda: trigger.due(unread))):
            return ""
        if isinstance(trigger, Interval):
            return "interval" if len(unread) >= trigger.steps else "news"
        return "trigger"

    def review(self, agent: MemoryAgent, in_context: Callable[[str], bool], cause: Cause) -> Job:
        """Start a review of the steps so far, in a worker."""
        with self.lock:
            job = self.worker.job
            if job and job.reads and self.worker.busy and job.steps == len(self.run.steps):
                return job  # a parallel request of this run was first
            return self.worker.start(Job(agent, len(self.run.steps), in_context, cause=cause))

    def recall(self, in_context: Callable[[str], bool]) -> Job:
        """Start a review in which code alone recalls what the scope knows."""
        with self.lock:
            return self.worker.start(
                Job(Recaller(), len(self.run.steps), in_context, cause="start", reads=False)
            )

    def fresh(self, job: Job, deadline: Deadline) -> Review | None:
        """Wait for a job, unless under `shadow`. Return its review if that has a reminder for now."""
        if self._services.settings.shadow and self._services.live:
            return None
        review = self.worker.wait(job, deadline)
        if job.draft or not job.reads:
            job.last = None  # no later request is to pick it up
        return review if review and review.state == "pending" else None

    def check(self, reply: Turn, agent: MemoryAgent, in_context: Callable[[str], bool]) -> Job | None:
        """Start a review that also sees the draft of the next step, if the trigger wants one."""
        draft, worker = draft_of(reply, self.memory.tools), self.worker
        trigger = self._schedule.trigger
        wanted = self._triggered(lambda: trigger.checks(draft))
        if not (wanted or (isinstance(trigger, Checking) and may_guess(draft, self.run, in_context))):
            return None
        if worker.job and not self._services.live:
            worker.job.done.wait()
        with self.lock:
            stuck = bool(worker.busy and worker.job and worker.job.overdue)
            if stuck or worker.paused or len(worker.unfinished) >= _MOST_QUEUED:
                return None
            if self.memory.stopped_twice_before(self.next_step):
                return None
            self.memory.checked = self.next_step
            return worker.start(Job(agent, len(self.run.steps), in_context, draft=draft, cause="draft"))

    def hold(
        self, reply: Turn, agent: MemoryAgent, in_context: Callable[[str], bool], deadline: Deadline
    ) -> Review | None:
        """The review whose reminder the agent should read before `reply` becomes the next step."""
        if self._schedule.cues and (cued := self._cue(Step(reply), self.next_step, self.next_step, deadline)):
            return cued
        job = self.check(reply, agent, in_context) if self._schedule.checks_drafts else None
        return self.fresh(job, deadline) if job else None

    def ready(self, deadline: Deadline) -> Review | None:
        """A reminder from before this request: for a retry, or from a cue, a check or a background review."""
        if (review := self._ready(deadline)) and (review.model != CUE or review.sent_before):
            self.worker.erasures.take_in(deadline.for_store)
            if not self.worker.erasures.spared(review):
                if review.state == "pending":
                    self.withhold(review, ERASED)
                return None
        return review

    def _ready(self, deadline: Deadline) -> Review | None:
        job, steps = self.worker.job, len(self.run.steps)
        if self._sent and self._sent.sent_before == steps + 1:
            return self._sent
        if job and job.steps < steps and not self._services.live:
            job.done.wait()
        if job and job.draft and job.steps == steps - 1:  # a draft that could not be held
            if not (job.done.is_set() or job.overdue or self._services.settings.shadow):
                self.worker.wait(job, deadline)
            review, job.last = job.last, None
            if review and review.state == "pending":
                return review
        if not self._schedule.background:
            return None
        if (
            steps
            and self._schedule.cues
            and (cued := self._cue(self.run.steps[-1], steps, steps + 1, deadline))
        ):
            return cued
        with self.lock:
            if not (job and job.steps < steps and job.done.is_set()):
                return None
            if not (review := job.last) or review.state != "pending":
                return None
            job.last = None
            if overtaken(self.run.steps[job.steps :]) or self.memory.just_sent(review):
                self.withhold(review, LATE)
                return None
            return review

    def send(self, review: Review, before_step: int, *, again: bool = False) -> Review:
        """Record that a pending reminder goes out now: `again` if that is in place of a held draft."""
        with self.lock:
            if review.state == "pending" and self._sent is not review:
                review = review.sent(before_step)
                self.memory.remember(review)
                self.recorder.amend(review)
                self._sent = self._sent if again else review
            return review

    def charge(self, review: Review, usage: Usage) -> Review:
        """Add the agent's extra call, and what the stopped draft had cost, to the review that stopped it."""
        with self.lock:
            extra = Usage(extra_agent_calls=1, cost=usage.cost, assumed_cost=usage.assumed_cost)
            review = replace(review, usage=review.usage + extra)
            self.memory.spent += charged(usage)
            self.recorder.amend(review)
            return review

    def withhold(self, review: Review, reason: str) -> None:
        """Record that a reminder does not reach the agent after all."""
        with self.lock:
            if self._sent is review:
                self._sent = None
            self.memory.retract(review)
            self.recorder.amend(review.withheld(reason))

    def hear(self, number: int, reply: Turn, masked: Step, ids: Sequence[str]) -> list[str]:
        """Note the reply that may become step `number`, and return the marks by which it is now known."""
        with self.lock:
            marks = self.trail.replied(number, reply, ids)
            self.closing.last_reply = number, masked
            self.recorder.save_reply(number, marks[0], masked)
            return marks

    def fork(self, run_id: str, shared: int) -> "ActiveRun":
        """A run that has this one's first `shared` steps, and goes another way from there."""
        with self.lock:
            self.recorder.save_steps()
            trail = self.trail.fork(run_id, shared)
            fork = ActiveRun(trail, self._services, self.memory.fork(trail.run, shared))
        fork.recorder.save_run(self.run.id, shared)
        return fork

    def catch_up(self, deadline: Deadline) -> None:
        """Take in what the store has beyond us: from before a restart, or from another process."""
        trail, recorder = self.trail, self.recorder
        history = self._services.store.history(
            self.run.id, len(self.run.steps), recorder.position, within=deadline.for_store
        )
        if not history:
            return
        marked = list(zip(history.marks, history.run.steps, strict=True))
        last = marked.pop() if history.open_end else None
        with self.lock:
            trail.catch_up(history.run.opening, marked[len(self.run.steps) - history.skipped :])
            recorder.steps = max(recorder.steps, history.skipped + len(marked))
            if last and history.skipped + len(marked) == len(self.run.steps):
                trail.marks[last[0]], trail.pending[last[0]] = self.next_step, last[1].reply
            if not self.worker.busy:
                self._take_over(history)

    @property
    def _queues(self) -> bool:
        """A shadow does each review that the agent would have waited for, one after another."""
        waited_for = self._services.settings.shadow and not self._schedule.background
        return waited_for and len(self.worker.unfinished) < _MOST_QUEUED

    def _take_over(self, history: History) -> None:
        reviews = [review for review in history.reviews if review.id not in self.recorder.reviews]
        if reviews or not self.recorder.position:
            self.memory.take_over(history, reviews)
        self.recorder.reviews.update(review.id for review in reviews)
        self.recorder.position = history.position
        last = next((review for review in reversed(reviews) if review.model != CUE), None)
        if last and self._schedule.background and not last.fault:  # its reminder may still be in time
            self.worker.job = Job(Rules(), last.before_step - 1, last=last)
            self.worker.job.done.set()

    def _triggered(self, ask: Callable[[], object]) -> bool:
        with self._services.faults.shield("trigger"):
            if isinstance(answer := ask(), bool):
                return answer
            raise TypeError(f"a trigger returns True or False, not {answer!r}")
        return False

    def _scope_knows_something(self, deadline: Deadline) -> bool:
        asked, self._scope_asked = self._scope_asked, True
        if asked or not self.worker.scope:
            return False
        if not self._services.settings.shadow:
            settle(self._services.settings.store, self.run.scope, deadline)
        return self.worker.scope.holds_entries(deadline)

    def _cue(self, step: Step, number: int, before_step: int, deadline: Deadline) -> Review | None:
        shadow = self._services.settings.shadow
        with self.lock:
            if not self.memory.trips(step, number):
                return None
        self.worker.erasures.take_in(deadline.for_store)
        with self.lock:
            if not (reminder := self.memory.cued(step, number)):
                return None
            draft = step.reply if before_step == number else None
            review = Review(before_step=before_step, model=CUE, reminder=reminder, cause="cue", draft=draft)
            review = review.withheld(SHADOW) if shadow else review
            self.recorder.save_review(review)
        self.worker.announce(review)
        return None if shadow else review
