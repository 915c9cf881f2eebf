"""Run the memory agent over a recorded or a stored run, step by step, as if it were happening now."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from queue import SimpleQueue
from typing import TYPE_CHECKING

from . import store as stores
from ._support import lifecycle
from ._support.faults import cause_of
from ._support.usage import Usage
from .comparison import Replayed
from .errors import ModelError, StoreError
from .matching.sanitize import Sanitizer
from .memory.history import CUE, FAULT, SHADOW, History, Review
from .memory.in_force import InstructionFile, Mute
from .memory.reasons import REVERSIBLE, UNSEEN
from .memory.reminder import stopping_reminder_in
from .memory.sorting import draft_of
from .models.fallback import Fallback
from .models.named import named
from .recordings import Recording
from .run import Step, Tool, Turn
from .runtime.active_run import ActiveRun
from .runtime.registry import Caller
from .settings import Settings
from .sidecar import Sidecar
from .store.changes import NewReview
from .store.location import MEMORY

if TYPE_CHECKING:
    from .store.database import Database

_UNANSWERED_BEFORE_STOP = 3
_STORE_MAY_TAKE = 120.0  # seconds, since many runs share the processor and nobody waits
_OF_A_HELD_DRAFT = ("draft", "cue")  # These are the causes of a review that holds a draft.


def replay(
    sidecar: Sidecar,
    recording: Recording,
    on_step: Callable[[], object] = lambda: None,
    mutes: Sequence[Mute] = (),
) -> History:
    """Replay a recorded run through a sidecar, and return the run's history.

    The recorded agent cannot react, so this shows which reminders it would have got, not what they would
    change.
    """
    settings, store = sidecar.settings, sidecar.store
    store.check()
    caller = replace(sidecar.caller(), run_id="", times=recording.times, replayed=True)
    run = sidecar.open_run(
        recording.opening,
        caller,
        label=settings.run_id or recording.name,
        sanitizer=Sanitizer.of(settings.user_turns, recording.user_turns, turns=recording.opening),
        tools=recording.tools,
    )
    run.set_mutes(mutes)
    unanswered: dict[str, Review] = {}
    answered = False
    first = [file.turn for file in recording.instructions.get(0, ())]
    own = [InstructionFile("", t.text) for t in recording.opening if t.source == "system" and t not in first]
    for number, step in enumerate(recording.steps):
        if number in recording.instructions:
            run.set_instructions([*own, *recording.instructions[number]], recording.folder)
        run.before_call()
        run.check(step.reply)
        if (review := run.last_review) and review.unanswered:
            unanswered[review.id] = review
        elif review:
            answered, unanswered = True, {}
        if len(unanswered) >= _UNANSWERED_BEFORE_STOP:
            break
        run.record(step._replace(results=tuple(map(_without_hook_stop, step.results))))
        on_step()
    run.close()
    if len(unanswered) >= _UNANSWERED_BEFORE_STOP or (unanswered and not answered):
        raise ModelError(unanswered.popitem()[1].fault)
    if store.failing or not (history := store.history(run.run.id)):
        raise StoreError(f"the run could not be written to the store {store.location}")
    return history


def _without_hook_stop(result: Turn) -> Turn:
    """Blank a result that only reports a stop by our own hook.

    A host reports such a stop as a failed call, although the call never ran.
    """
    return result._replace(text="", failed=False) if stopping_reminder_in(result.text) else result


def replay_stored(
    settings: Settings, histories: Sequence[History], jobs: int
) -> Generator[Replayed, None, None]:
    """Review runs of `settings.store` again, `jobs` at a time, and yield each as it ends.

    Each run gets its own in-memory store, which holds the run's scope as it was when the run began.
    """
    from .store.database import Database
    from .store.past import PastScopes

    source, agent = Database(settings.store, patience=30), named(settings)
    past, taking, stopped = PastScopes(source), threading.Lock(), threading.Event()
    waiting = iter(sorted(histories, key=lambda history: (history.run.scope, history.started)))
    results: SimpleQueue[Replayed] = SimpleQueue()
    # The fallback to `rules` is turned off: if it stood in for a failing model, that model's reminders would
    # seem to be gone.
    fixed = {"model": agent.model if isinstance(agent, Fallback) else agent, "store": MEMORY}
    settings = settings.model_copy(update=fixed | {"holdout": 0.0, "disabled": False, "on_review": None})

    def work() -> None:
        while not stopped.is_set():
            stored = None
            try:
                with taking:
                    if not (stored := next(waiting, None)):
                        return
                    was_shadow = any(review.silence == SHADOW for review in stored.reviews)
                    sidecar = Sidecar.of(settings.model_copy(update={"shadow": was_shadow}), live=False)
                    past.copy_for(stored, sidecar.store.database)
                replayed = _StoredRun(sidecar, stored, _earlier_reviews(source, stored)).replay(stopped)
                with taking:
                    past.clear(sidecar.store.database)
                results.put(replayed)
            except Exception as error:
                assert stored
                results.put(Replayed(stored, [], cause_of(error)))

    try:
        for _ in histories[:jobs]:
            lifecycle.spawn("memagent-replay", work)
        yield from (results.get() for _ in histories)
    finally:
        stopped.set()


def _earlier_reviews(source: "Database", fork: History) -> list[Review]:
    """Return the reviews that a fork's ancestors had made before the fork branched off."""
    if not fork.parent:
        return []
    with source.transaction() as db:
        parent = stores.reads.history(db, fork.parent)
    if not parent:
        return []
    older = (review for review in _earlier_reviews(source, parent) if review.read <= parent.shared)
    return [*older, *(review for review in parent.reviews if review.at < fork.started)]


class _StoredRun:
    """Replays a stored run with the calls that its original caller made.

    The store does not record which way in was used, so that is inferred from the run's reviews.
    """

    def __init__(self, sidecar: Sidecar, stored: History, earlier: Sequence[Review]) -> None:
        self._sidecar, self._stored, self._earlier = sidecar, stored, earlier
        steps, reviews = stored.run.steps, [*earlier, *stored.reviews]
        names = dict.fromkeys(call.name for step in steps for call in step.reply.calls)
        self._tools, self._is_handle = tuple(map(Tool, filter(None, names))), "" in names
        causes = {review.cause for review in reviews if review.model != CUE}
        self._streams = "reply" in causes
        # Some steps came as a part of the agent's history, and were never drafts.
        unseen = {number for number, why in enumerate(stored.unreviewed, 1) if why == UNSEEN and reviews}
        self._unseen = unseen - {review.before_step for review in reviews if review.cause != "end"}
        seen = (step for number, step in enumerate(steps, 1) if number not in self._unseen)
        # The original loop showed no drafts if a draft that needed a check got none, or if its first step was
        # followed by a review at the interval.
        was_checked = causes & {"reply", *_OF_A_HELD_DRAFT} or any(review.draft for review in reviews)
        was_checked = was_checked or REVERSIBLE in stored.unreviewed
        was_unchecked = any(not draft_of(step.reply, self._tools).reversible for step in seen) or any(
            review.cause == "interval" and review.before_step == 2 for review in reviews
        )
        may_differ = "preset" in sidecar.settings.model_fields_set and not self._is_handle
        self._shows_drafts = bool(was_checked) or may_differ or not (reviews and was_unchecked)

    def replay(self, stopped: threading.Event) -> Replayed:
        sidecar, stored = self._sidecar, self._stored
        caller = Caller(scope=stored.run.scope, replayed=True)
        run = sidecar.open_run(
            stored.run.opening,
            caller,
            sanitizer=Sanitizer.of("user"),
            tools=self._tools,
            bank=stored.inherited,
        )
        for step in stored.run.steps[: stored.shared]:
            run.record(step)
        taken_over = self._take_over(run) if stored.parent else set()
        for _ in self._steps(run):
            if stopped.is_set() or ((review := run.last_review) and review.silence == FAULT):
                break
        run.close()
        store = sidecar.store
        if not store.flush(_STORE_MAY_TAKE) or not (
            history := store.history(run.run.id, within=_STORE_MAY_TAKE)
        ):
            raise StoreError("the run could not be written to a store in memory")
        reviews = [review for review in history.reviews if review.id not in taken_over]
        faults = [review.fault for review in reviews if review.silence == FAULT]
        faults += [f"a {kind} fault" for kind in sidecar.faults.counts if kind != "review"]
        return Replayed(stored, reviews, faults[0] if faults else "")

    def _take_over(self, run: ActiveRun) -> set[str]:
        """Give a fork its ancestors' reminders and reading position, and return the ids of those records.

        The records are left out of the comparison and the cost, since they belong to the ancestors.
        """
        shared, earlier, store = self._stored.shared, self._earlier, self._sidecar.store
        if (read := max((review.read for review in earlier), default=-1)) > shared:
            saved = (r.before_step - 1 for r in earlier if any(op.changes for op in r.operations))
            read = max((step for step in saved if step <= shared), default=-1)
        said = (review for review in earlier if 0 < (review.reminded_before or 0) <= shared)
        reviews = [replace(review, operations=(), usage=Usage(), read=-1) for review in said]
        reviews.append(Review(before_step=read + 1, read=read, model=""))
        for review in reviews:
            store.put(NewReview(run.run, review))
        store.flush()
        run.catch_up(self._sidecar.services.deadline())
        return {review.id for review in reviews}

    def _steps(self, run: ActiveRun) -> Iterator[None]:
        """Replay the steps that the run does not share with a parent. Yield wherever it is safe to stop."""
        from .store.past import add_recalled

        stored, steps = self._stored, self._stored.run.steps
        for number in range(stored.shared + 1, len(steps) + 2):
            here = [r for r in stored.reviews if r.before_step == number and r.cause != "end"]
            was_asked = here or any(review.reminded_before == number for review in stored.reviews)
            if number > len(steps) and (stored.open_end or not was_asked):
                return
            if number in self._unseen:
                run.record(steps[number - 1], open_as=number * (stored.open_end and number == len(steps)))
                continue
            if recalled := [e for r in here if r.reminder for e in r.reminder.entries if e.run and e.lasting]:
                add_recalled(self._sidecar.store.database, stored.run.scope, recalled)
            # A `RunHandle` learns that its loop shows drafts only at the first check.
            run.before_call(shows_drafts=self._shows_drafts and not (self._is_handle and number == 1))
            yield
            for draft in (review.draft for review in here if review.draft and review.stopped):
                run.check(draft)
                yield
            if number <= len(steps):
                self._take(run, number, steps[number - 1], {review.cause for review in here})
                yield

    def _take(self, run: ActiveRun, number: int, step: Step, causes: set[str]) -> None:
        stored = self._stored
        is_held = bool(causes.intersection(_OF_A_HELD_DRAFT) or step.reply.calls or not self._streams)
        is_held = is_held and "reply" not in causes
        if self._shows_drafts and is_held:
            run.check(step.reply)
        is_open = stored.open_end and number == len(stored.run.steps)
        # A chat's caller leaves after each reply, and a run with a scope then gets a closing review.
        closings = ((r.read, r.before_step) for r in stored.reviews if r.cause == "end")
        has_left = (number - 1, number + 1) in closings
        if is_open or has_left:
            run.record(step if is_open else Step(step.reply), open_as=number)
        if self._shows_drafts and not is_held:
            run.check(step.reply, hold=False)
        if has_left:
            run.close(finished=False)
        if not is_open:
            run.record(step)
