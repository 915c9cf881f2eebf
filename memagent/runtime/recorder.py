"""Keep the stored copy of a run up to date: its steps, its reviews, and what became of each reminder."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from .._support.lifecycle import Lock
from .._support.prices import charged
from .._support.usage import Usage
from ..matching.fingerprint import RunFingerprint
from ..memory.history import CUE, LATE, Review
from ..memory.reasons import UNSEEN
from ..memory.state import Memory
from ..store.changes import AmendedReview, NewReview, NewRun, NewStep
from ..store.client import StoreClient
from .deadline import Deadline


class Recorder:
    """Writes one run to the store, and loads what other processes have added to it.

    Call a `save` method with the run's lock held. `amend` and `load` take that lock themselves.
    """

    def __init__(self, fingerprint: RunFingerprint, memory: Memory, lock: Lock, store: StoreClient) -> None:
        self._fingerprint, self._memory, self._lock, self._store = fingerprint, memory, lock, store
        self._run, self._generation = fingerprint.run, store.known_generation
        self._steps = -1  # how many steps the store has; -1 until it has the run
        self.history_steps = 0  # how many steps the run's first request brought with it
        self._position = 0  # the store's position of the last review that was loaded from it
        self.review_ids: set[str] = set()  # the reviews that this process knows
        self.erasure_version = 0.0  # the stored run's erasure version when the memory last applied an erasure

    @property
    def lost(self) -> bool:
        """Whether the store that had this run is gone, as when someone deletes its file."""
        return self._generation != self._store.known_generation

    def save_run(self, parent: str = "", shared: int = 0) -> None:
        """Store the run itself, without its steps.

        A fork has its first `shared` steps in common with `parent`, so those are not stored twice.
        """
        self._generation, self._steps, self.erasure_version = self._store.known_generation, shared, 0
        bank = [operation for _, operation in self._memory.log]
        first_reply = "".join(self._fingerprint.step_ids[:1])
        self._store.put(NewRun(self._run, time.time(), parent, bank, shared, first_reply))

    def save_steps(self, *, is_fork: bool = False) -> None:
        run, ids = self._run, self._fingerprint.step_ids
        if is_new := self._steps < 0 or self.lost:
            self.save_run()
            self.history_steps = len(run.steps)
        # If several steps arrive at once, the agent is resending its history. Only the last step's results
        # are new.
        brings_history = is_new or is_fork or len(run.steps) - self._steps > 1
        for number, step in enumerate(run.steps[self._steps :], self._steps + 1):
            resent = len(step.turns) if number < len(run.steps) else int(brings_history)
            self.save_step(NewStep(run, number, ids[number - 1], step, resent=resent))
        self._steps = max(self._steps, len(run.steps))

    def save_step(self, new: NewStep) -> None:
        memory = self._memory
        why = (memory.unreviewed.get if new.open else memory.unreviewed.pop)(new.number, UNSEEN)
        follows_stop = any(stop.step == new.number for stop in memory.stops[-2:])
        self._store.put(new._replace(unreviewed=why, follows_stop=follows_stop))

    def save_review(self, review: Review) -> Future[bool]:
        self.save_steps()
        self.review_ids.add(review.id)
        return self._store.put(NewReview(self._run, review, self.erasure_version))

    def amend(self, review: Review, spent: float = 0.0) -> Review:
        """Record what has become of a review's reminder, and what that has `spent` of the run's budget."""
        with self._lock:
            self._memory.remember(review)
            self._memory.spent += spent
            self._store.put(AmendedReview(review))
            return review

    def load(self, deadline: Deadline, is_idle: Callable[[], bool]) -> Review | None:
        """Load the stored steps that the run lacks and, if the run `is_idle`, the stored reviews too.

        Return the newest review that was loaded, if any.
        """
        run, fingerprint = self._run, self._fingerprint
        history = self._store.history(run.id, len(run.steps), self._position, within=deadline.for_store)
        if not history:
            return None
        steps = list(zip(history.marks, history.run.steps, strict=True))
        last = steps.pop() if history.open_end else None
        with self._lock:
            fingerprint.catch_up(history.run.opening, steps[len(run.steps) - history.skipped :])
            self._steps = max(self._steps, whole := history.skipped + len(steps))
            if last and whole == len(run.steps):
                fingerprint.reply_ids[last[0]], fingerprint.pending[last[0]] = whole + 1, last[1].reply
            if not is_idle():
                return None
            reviews = [review for review in history.reviews if review.id not in self.review_ids]
            self._memory.inherit(history.inherited)
            self._memory.take_over(reviews)
            self.review_ids.update(review.id for review in reviews)
            self._position = history.position
        return next((review for review in reversed(reviews) if review.model != CUE), None)


class Injection:
    """A reminder on its way to the agent. It counts as sent unless it is withdrawn or cancelled."""

    def __init__(self, review: Review, before_step: int, recorder: Recorder) -> None:
        self._unsent, self._recorder = review, recorder
        review = replace(review, sent_before=before_step, silence="")
        usage = review.usage + Usage(extra_agent_calls=int(review.stopped))
        self.review = recorder.amend(replace(review, usage=usage))
        self.note = review.note
        self.repeated = False  # whether an earlier try of the same call has carried this reminder

    def cancel(self, reason: str = LATE) -> None:
        """Record that the reminder could not be passed on, so it caused no model call."""
        if not self.repeated:
            self.review = self._recorder.amend(self._unsent.withheld(reason))

    def withdraw(self, reason: str) -> None:
        """Record that the reminder was in a request, but the agent does not get the reply to that request."""
        self.review = self._recorder.amend(self.review.withheld(reason))

    def charge(self, usage: Usage, extra_calls: int = 0) -> None:
        """Add the cost of a reply that was thrown away because of the reminder."""
        extra = Usage(extra_agent_calls=extra_calls, cost=usage.cost, assumed_cost=usage.assumed_cost)
        self.review = self._recorder.amend(
            replace(self.review, usage=self.review.usage + extra), charged(extra)
        )


def note_of(injection: Injection | None) -> str | None:
    return injection.note if injection else None
