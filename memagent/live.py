"""A run in progress: when it is reviewed, and which reminder goes into which request."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

from .actions import brings_news
from .memory import Memory
from .models.base import MemoryAgent
from .records import CUE, LATE, SHADOW, Review
from .reviewer import Reviewer
from .run import Step
from .schedule import due, overtaken
from .trail import Trail
from .usage import Usage


class LiveRun:
    def __init__(self, trail: Trail, reviewer: Reviewer, tenant: str) -> None:
        self.trail = trail
        self.reviewer = reviewer
        self.tenant = tenant
        self.seen = time.monotonic()
        self.stored_steps = 0
        self._schedule = reviewer.memory.settings.schedule
        self._lock = threading.RLock()
        self._offer: Review | None = None  # the newest review whose reminder went into a first request
        self._news = self._scanned = 0  # the last step with a failure or a user turn, of those scanned

    @property
    def memory(self) -> Memory:
        return self.reviewer.memory

    def consult(
        self, agent: MemoryAgent, in_context: Callable[[str], bool], *, patient: bool
    ) -> Review | None:
        """Review the run if that is due. Return the review whose reminder should go into this request."""
        steps = len(self.trail.run.steps)
        with self._lock:
            if self._offer and self._offer.sent_before == steps + 1:
                return self._offer  # a retry of the same request
            review = self._ready(steps, patient) if self._schedule.background else None
            job = (
                self.reviewer.start(agent, steps, in_context)
                if self.reviewer.free and self._due(steps)
                else None
            )
        if job and not self._schedule.background:
            review = self.reviewer.wait(job, None if patient else self._schedule.deadline)
            review = self._send(review, steps + 1) if review else None
        self._offer = review or self._offer
        return review

    def hold(self, step: Step, number: int) -> Review | None:
        """The review whose reminder the agent should read before the reply in `step` counts."""
        with self._lock:
            if self._schedule.cues and number == len(self.trail.run.steps) + 1:
                return self._cue(step, number, before_step=number)
        return None

    def withdraw(self, review: Review, reason: str) -> None:
        """Record that a reminder did not reach the agent after all."""
        with self._lock:
            if self._offer is review:
                self._offer = None
            self.memory.retract(review)
            self.reviewer.save(replace(review, sent_before=None, silence=reason))

    def _due(self, steps: int) -> bool:
        job, read = self.reviewer.job, self.memory.read
        if self._schedule.background:
            for number in range(max(self._scanned, read) + 1, steps + 1):
                self._news = number if brings_news(self.trail.run.steps[number - 1]) else self._news
            self._scanned = steps
        return due(self._schedule, steps, job.steps if job else None if read < 0 else read, self._news)

    def _ready(self, steps: int, patient: bool) -> Review | None:
        """What needs no waiting: a cue that the last reply tripped, or a finished review's reminder."""
        job, run = self.reviewer.job, self.trail.run
        if job and patient and job.steps < steps:
            job.done.wait()
        if steps and self._schedule.cues and (cued := self._cue(run.steps[-1], steps, before_step=steps + 1)):
            return cued
        if not (job and job.steps < steps and job.done.is_set() and job.last and job.last.reminder):
            return None
        review, job.last = job.last, replace(job.last, reminder=None)
        if overtaken(run.steps[job.steps : steps]) or self.memory.just_sent(review):
            return None
        return self._send(review, steps + 1)

    def _cue(self, step: Step, number: int, before_step: int) -> Review | None:
        if not (reminder := self.memory.cued(step, number)):
            return None
        shadow = self.memory.settings.shadow
        usage = Usage(extra_agent_calls=int(before_step == number and not shadow))
        review = Review(before_step=before_step, model=CUE, reminder=reminder, silence=LATE, usage=usage)
        if not (sent := None if shadow else self._send(review, before_step)):
            self.reviewer.save(review := replace(review, silence=SHADOW))
        self.reviewer.announce(sent or review)
        return sent

    def _send(self, review: Review, before_step: int) -> Review | None:
        if not (review.reminder and review.silence == LATE):
            return None
        self.memory.reminders.append((before_step, review.reminder))
        self.reviewer.save(review := replace(review, silence="", sent_before=before_step))
        return review
