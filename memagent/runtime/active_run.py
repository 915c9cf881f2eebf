"""A run in progress. It alone decides when a review starts, who waits for it, and where its reminder goes.

Every way in drives it with the same three methods:

    reminder = run.before_call()  # goes into the request
    stop = run.check(draft)  # asks the agent's model once more
    run.record(step)
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from typing import Literal

from .._support.lifecycle import Lock, in_pool_worker
from ..matching.fingerprint import RunFingerprint, reply_id
from ..matching.matcher import Match
from ..matching.sanitize import Sanitizer
from ..memory import reasons
from ..memory.agent import MemoryAgent
from ..memory.bank import Entry, Operation
from ..memory.history import CUE, LATE, Cause, Review
from ..memory.in_force import InstructionFile, Instructions, Mute
from ..memory.reminder import Reminder
from ..memory.schedule import Schedule, overtaken, user_spoke
from ..memory.sorting import draft_of
from ..memory.state import Memory, Recalled
from ..models.rules import Recaller, Rules
from ..models.rules.listing import rules_in
from ..models.rules.statements import requirements
from ..models.small.values import may_guess
from ..run import Draft, Request, Run, Step, Tool, Turn
from ..store.changes import ERASED, NewOpening, NewStep
from .closing import Closing, abandoned_runs
from .deadline import Deadline
from .messages import InContext, all_steps
from .recorder import Injection, Recorder
from .scope import Scope
from .services import Services
from .worker import Job, Worker

_MOST_QUEUED = 16  # the most reviews that may queue up behind a slow memory model
_RECALLING_TAKES = 0.5  # the most seconds for which a shadow waits while code recalls the scope's entries

# Such a callback is given the run and the ids of its newest replies.
OnProgress = Callable[["ActiveRun", Sequence[str]], None]


class ActiveRun:
    def __init__(
        self,
        fingerprint: RunFingerprint,
        services: Services,
        on_progress: OnProgress,
        memory: Memory | None = None,
    ) -> None:
        self.run, self.fingerprint = fingerprint.run, fingerprint
        self._services, self._on_progress = services, on_progress
        self._shadow = services.settings.shadow or bool(self.run.held_out)
        # This says whether `check` must see each whole reply before the agent's loop does.
        self.holds_drafts = services.schedule.sees_drafts
        self.holds_streams = services.schedule.checks_drafts and not self._shadow
        self._agent = None if services.settings.disabled else services.agent
        self._sanitizer = Sanitizer()
        self._lock = Lock()  # guards the steps, the bank and the reminders
        self._memory = memory or Memory(self.run, services.schedule)
        self._recorder = Recorder(fingerprint, self._memory, self._lock, services.store)
        self._scope = Scope(self._memory, self._recorder, self._lock, services)
        self._worker = Worker(self._memory, self._recorder, self._scope, self._lock, services, self._shadow)
        self._closing = Closing(self._memory, self._worker, self._lock, services)
        # Nobody has waited for this job, so its reminder goes with a later call.
        self._pending: Job | None = None
        self._recalling: Job | None = None  # the last job in which code picked the scope's rules to recall
        # This says whether this run has yet to start the closing reviews that dead processes left undone.
        self._may_adopt = services.live and self.run.feeds_scope
        # This is the last reminder sent, which a retry of the same call gets again.
        self._sent: Injection | None = None

    def before_call(
        self,
        in_context: InContext = all_steps,
        deadline: Deadline | None = None,
        *,
        force: Literal["review", "update"] | None = None,
        shows_drafts: bool = True,
    ) -> Injection | None:
        """Review the run if that is due, and return the reminder for the agent's next model call.

        With `force`, a review runs now and is waited for. An "update" changes the bank and never reminds.
        A caller that never `shows_drafts` to `check` cannot be stopped, so it is reminded before each call.
        """
        if not (agent := self._agent):
            return None
        deadline, steps = deadline or self._services.deadline(), len(self.run.steps)
        self._memory.schedule = self._services.schedule if shows_drafts else self._services.without_drafts
        self._closing.expect(agent)
        self._join_quick_reviews()
        if self._may_adopt and not self._worker.paused:
            self._may_adopt = False
            self._close_abandoned_runs(agent, deadline)
        if force:
            return self._send(self._forced_review(agent, in_context, deadline, decides=force == "review"))
        if saves := self._scope.instructions_read_before(agent, deadline):
            self._wait(
                self._start(Job(Recaller(saves), steps, in_context, "start", (), reads=False)), deadline
            )
        review, cause = self._earlier_review(deadline), self._due(deadline)
        waits = not self._schedule.background or (cause == "start" and self._schedule.waits_at_start)
        has_unsaid_rules = self._leaves_rules_unsaid()
        if (cause == "start" and not waits) or (has_unsaid_rules and not review):
            # The scope's entries must reach this very call, so code picks them without a memory call.
            self._recalling = self._start(Job(Recaller(), steps, in_context, "start", reads=False))
            review = self._wait(self._recalling, deadline)
            cause = self._due(deadline) if self._schedule.checks_drafts else cause
        if cause:
            # No step has passed unchecked since the user spoke, so there is nothing to remind about yet.
            only_saves = cause == "news" and self._schedule.sorts_drafts and not waits
            job = self._start(Job(agent, steps, in_context, cause, () if only_saves else None))
            self._recalling = job if cause == "start" and waits else self._recalling
            review = (self._wait(job, deadline) if waits else None) or review
        return self._send(review)

    def check(
        self,
        reply: Turn,
        in_context: InContext = all_steps,
        deadline: Deadline | None = None,
        *,
        once: bool = False,
        hold: bool = True,
    ) -> Injection | None:
        """Return the reminder with which to ask the agent's model again, or None if its draft may pass.

        With `once`, a step that has passed a check is not checked again. If `hold` is False, the draft cannot
        be stopped, so nobody waits and the reminder goes with the next call.
        """
        step, memory, worker = self.next_step, self._memory, self._worker
        memory.schedule = self._services.schedule if hold else memory.schedule
        has_passed = memory.checked == step and all(stop.step != step for stop in memory.stops[-1:])
        if not (agent := self._agent) or (once and has_passed):
            return None
        if not (self._schedule.sees_drafts if hold else self._schedule.checks_drafts):
            return None
        deadline, reply = deadline or self._services.deadline(), self._sanitizer.step(Step(reply)).reply
        if hold and (cued := self._cued_review(Step(reply), step, deadline)):
            memory.checked = step
            return self._inject(cued)
        if not self._schedule.checks_drafts:
            return None
        self._join_quick_reviews()
        draft = draft_of(reply, memory.tools, shown=not hold)
        if not (cause := self._why_checked(draft, in_context)):
            return None
        with self._lock:
            stuck = worker.busy and worker.job and worker.job.overdue
            if stuck or worker.paused or worker.queued >= _MOST_QUEUED or memory.stopped_twice(step):
                memory.unreviewed[step] = reasons.PAUSED if worker.paused else reasons.BUSY
                return None
            memory.checked = step
            unsent = self._pending if hold and self._pending is worker.job else None
            if unsent and user_spoke(self.run.steps[unsent.steps :]):
                unsent = None
            job = self._start(
                Job(agent, step - 1, in_context, cause if hold else "reply", None, draft, unsent)
            )
        review = self._wait(job, deadline) if hold else None
        return self._inject(review) if review else None

    def record(
        self, step: Step, *, open_as: int = 0, ids: Sequence[str] = (), reminders: Sequence[Reminder] = ()
    ) -> None:
        """Add a step to the run.

        If the step comes from a stored run, `reminders` are those that the agent had read before it. With
        `open_as`, the step is a reply that has no results yet. It becomes the step of that number only if a
        later request continues it, and `ids` are the provider's ids for it.
        """
        masked = self._sanitizer.step(step)
        with self._lock:
            if open_as:
                ids = self.fingerprint.add_reply(open_as, step, ids)
                # A run's last reply is never sent back to us, and would otherwise be missing from the store.
                self._recorder.save_step(NewStep(self.run, open_as, ids[0], masked, open=True))
                self._closing.last_reply = open_as, masked
            else:
                self._memory.reminders += [(self.next_step, reminder) for reminder in reminders]
                self.fingerprint.add(step, masked)
                self._recorder.save_steps()
                self._closing.expect(self._agent)
            if self._services.live:
                self._closing.quiet_since = time.monotonic()
        self._on_progress(self, ids)

    def prepare_for_termination(self) -> None:
        """In a pool's worker process, store the steps and review the user's words now.

        A pool may terminate its workers without running their exit hooks.
        """
        if not in_pool_worker():
            return
        deadline = self._services.deadline()
        with self._services.faults.shield("review"):
            if self._closing.review_users_words():
                self._worker.join(deadline.left)
        with self._services.faults.shield("store"):
            self._services.store.flush()

    def set_instructions(self, files: Sequence[InstructionFile], folder: str) -> None:
        """Make these instruction files of the project in `folder` the run's system prompt from now on.

        A rule that is in none of the files is no longer in force. A review reads the files that are new, and
        the check of the next held draft waits for that review.
        """
        system = self._sanitizer.opening(tuple(file.turn for file in files))
        masked = (file._replace(text=turn.text) for file, turn in zip(files, system, strict=True))
        keys = {file: {rule.key for rule in rules_in(file.text)} for file in masked}
        memory, worker = self._memory, self._worker
        with self._lock:
            memory.instructions = Instructions(keys, folder)
            if not (new := memory.replace_system_prompt(system)):
                return
            self._services.store.put(NewOpening(self.run, self.run.opening))
            has_begun = worker.job or memory.read >= 0  # otherwise the first review reads the files
            if self._agent and new.run.opening and has_begun and not worker.paused:
                worker.start(Job(self._agent, len(self.run.steps), cause="news", reads=False, snapshot=new))

    def set_mutes(self, mutes: Sequence[Mute]) -> None:
        """Mute these rules in a run that has no scope from which to read its mutes."""
        with self._lock:
            self._memory.adopt(Recalled(mutes=mutes))

    def close(self, *others: "ActiveRun", finished: bool = True) -> None:
        """Note that the caller leaves this run and any `others`.

        Unless `finished` is True, a chat's next turn may still come. Runs with a scope get a review of their
        last steps, and all of those reviews share one deadline.
        """
        services, deadline = self._services, self._services.deadline()
        finished = finished or in_pool_worker()
        waits = finished or not (services.live and (self._schedule.background or self._shadow))
        with services.faults.shield("review"):
            runs = [run for run in (self, *others) if not run._worker.paused]
            jobs = [run._closing.leave(finished=finished or not services.live) for run in runs]
            for run, job in zip(runs, jobs, strict=True):
                if job and waits:
                    run._worker.wait(job, deadline)
                elif not services.live or (finished and self._shadow):
                    run._worker.join(deadline.left)
        with services.faults.shield("store"):
            services.store.flush(deadline.for_store if waits or not self.run.scope else 0)

    @property
    def next_step(self) -> int:
        return len(self.run.steps) + 1

    @property
    def _schedule(self) -> Schedule:
        return self._memory.schedule

    @property
    def entries(self) -> list[Entry]:
        return list(self._memory.bank)

    @property
    def last_review(self) -> Review | None:
        return self._worker.last_review

    # The registry calls the next three methods when it has found or made the run.

    def open(
        self,
        opening: Sequence[Turn],
        sanitizer: Sanitizer,
        tools: tuple[Tool, ...],
        bank: Sequence[Operation],
    ) -> None:
        """Begin or resume the run for a caller that records each step itself."""
        masked = sanitizer.opening(tuple(opening))
        self._sanitizer, self._memory.tools = sanitizer, sanitizer.tools(tools)
        with self._lock:
            if not self.fingerprint.begun:
                self.fingerprint.catch_up(masked, ())
                self._memory.inherit(bank)
                self._recorder.save_steps()
        self._closing.expect(self._agent)
        self._on_progress(self, ())

    def follow(
        self, request: Request, sanitizer: Sanitizer, agent: MemoryAgent | None, match: Match | None = None
    ) -> "ActiveRun":
        """Add a request's new steps, and return this run.

        If the request's history diverges from the run, return a fork instead.
        """
        run, steps = self, match.steps if match else []
        masked, ids = [*map(sanitizer.step, steps)], [reply_id(step.reply) for step in steps]
        with self._lock:
            if match:
                held = self.fingerprint.holds(match.number, masked)
                if (shared := match.number - 1 + held) < len(self.run.steps):
                    self._recorder.save_steps()
                    fork = self.fingerprint.fork(shared, ids[:held])
                    memory = self._memory.fork(fork.run, shared)
                    run = ActiveRun(fork, self._services, self._on_progress, memory)
                    run._recorder.save_run(self.run.id, shared)
                for as_sent, step in zip(steps[held:], masked[held:], strict=True):
                    run.fingerprint.add(as_sent, step)
            else:
                self.fingerprint.absorb(request, sanitizer)
            run._recorder.save_steps(is_fork=run is not self)
        run._sanitizer, run._agent, run._memory.tools = sanitizer, agent, sanitizer.tools(request.tools)
        self._on_progress(run, [id for id in ids if id in run.fingerprint.reply_ids])
        return run

    def catch_up(self, deadline: Deadline) -> None:
        """Load the steps and reviews that the store has from before a restart, or from another process."""
        last = self._recorder.load(deadline, lambda: not self._worker.busy)
        if last and self._schedule.background and not last.fault:  # its reminder may still be in time
            with self._lock:
                self._pending = self._worker.resume_after(last)

    def _close_abandoned_runs(self, agent: MemoryAgent, deadline: Deadline) -> None:
        """Start the closing reviews that dead processes left undone. `Scope.first_look` waits for them."""
        with self._services.faults.shield("recall"):
            for run_id, read in abandoned_runs(self.run, self._services, deadline).items():
                run = Run(run_id, tenant=self.run.tenant, scope=self.run.scope)
                abandoned = ActiveRun(RunFingerprint(run), self._services, lambda *_: None)
                abandoned.catch_up(deadline)
                if abandoned.fingerprint.begun:
                    abandoned._memory.read = read
                    abandoned._closing.expect(agent)
                    abandoned._closing.leave(finished=True)

    def _due(self, deadline: Deadline) -> Cause:
        """Say why a review is due, or "" if none is. The trigger decides, except before the first review."""
        worker, trigger = self._worker, self._schedule.trigger
        with self._lock:
            # Under a shadow the review is queued, since a live agent would have waited for the newest job and
            # then found none under way.
            queues = worker.job and worker.job.would_wait and worker.queued < _MOST_QUEUED
            # A closing review never reminds, so another review may queue behind it.
            is_closing = worker.queued == 1 and worker.job and worker.job.cause == "end"
            if worker.paused or (worker.busy and not (queues or is_closing)):
                self._memory.unreviewed[self.next_step] = reasons.PAUSED if worker.paused else reasons.BUSY
                return ""
            self._memory.unreviewed[self.next_step] = reasons.NOT_DUE
            reviewed = worker.reviewed
            unread = self.run.steps[max(reviewed, 0) :]
        scope_knows = reviewed < 0 and self._scope.first_look(deadline, waits=not self._shadow)
        if scope_knows or (reviewed < 0 and self._schedule.reviews_opening):
            return "start"
        if self._schedule.sorts_drafts and self._has_new_rule(unread, is_first=reviewed < 0):
            return "news"  # so that the rule has its cue before the agent's next edit
        is_due = unread and self._ask_trigger(lambda: trigger.due(unread))
        return self._schedule.cause(unread) if is_due else ""

    def _leaves_rules_unsaid(self) -> bool:
        """Say whether code has just recalled some of the scope's rules, and others are still to come."""
        job, self._recalling = self._recalling, None
        review = job.result.result() if job and job.result.done() and not job.overdue else None
        if not (review and review.reminder and review.model == Recaller.name and self._schedule.sorts_drafts):
            return False
        reminders = [review.reminder, *(sent for _, sent in self._memory.reminders)]
        said = {entry.name for reminder in reminders for entry in reminder.entries}
        return any(entry.binding and entry.run and entry.name not in said for entry in self._memory.bank)

    def _has_new_rule(self, unread: Sequence[Step], *, is_first: bool) -> bool:
        """Say whether the opening or the last step states a requirement that no review has read."""
        turns = unread[-1].results if unread else self.run.opening if is_first else ()
        sources = ("user",) if self._scope.knows_instructions else ("user", "system")
        return any(requirements(turn.text) for turn in turns if turn.source in sources)

    def _why_checked(self, draft: Draft, in_context: InContext) -> Cause:
        """Say why the memory agent is to see this draft, or "" if it may pass."""
        if self._ask_trigger(lambda: self._schedule.trigger.checks(draft)):
            return "draft"
        if not self._schedule.sorts_drafts:
            return ""
        with self._lock:
            if not (why := self._worker.cue_watch.why_passes(draft, in_context)):
                return "cue"
            self._memory.unreviewed[self.next_step] = why
        return "draft" if may_guess(draft, self.run, in_context) else ""

    def _ask_trigger(self, ask: Callable[[], object]) -> bool:
        with self._services.faults.shield("trigger"):
            if isinstance(answer := ask(), bool):
                return answer
            raise TypeError(f"a trigger returns True or False, not {answer!r}")
        return False

    def _start(self, job: Job) -> Job:
        """Queue a job, unless a parallel request of this run has just started the same review."""
        with self._lock:
            newest = self._worker.job
            is_twin = self._worker.busy and newest and newest.reads and newest.steps == job.steps
            is_twin = is_twin and newest and (newest.closing is None) == (job.closing is None)
            self._pending = newest if newest and is_twin and not job.draft else self._worker.start(job)
            return self._pending

    def _wait(self, job: Job, deadline: Deadline) -> Review | None:
        """Return the job's review if it ends in time and has a reminder. A shadow only pretends to wait."""
        self._pending = None
        if self._shadow:
            self._worker.pretend_to_wait(job, self.next_step)
            if not self._services.live:
                self._worker.join()
            return None
        review = self._worker.wait(job, deadline)
        return review if review and review.state == "pending" else None

    def _forced_review(
        self, agent: MemoryAgent, in_context: InContext, deadline: Deadline, *, decides: bool
    ) -> Review | None:
        if self._worker.paused:
            return None
        cause = self._due(deadline) or ("news" if decides else "start")
        with self._lock:
            self._memory.forget_unseen_reminders(in_context)
        closing = None if decides else ()
        return self._wait(self._start(Job(agent, len(self.run.steps), in_context, cause, closing)), deadline)

    def _earlier_review(self, deadline: Deadline) -> Review | None:
        """Return a review whose reminder is ready for this call, if no erasure has changed it since."""
        steps = self.run.steps
        if self._sent and self._sent.review.sent_before == self.next_step:
            review: Review | None = self._sent.review
        else:
            cued = self._cued_review(steps[-1], len(steps), deadline) if steps else None
            review = cued or self._pending_review(deadline)
        if review and not self._scope.spares(review, deadline.for_store):
            if review.state == "pending":
                self._recorder.amend(review.withheld(ERASED))
            return None
        return review

    def _pending_review(self, deadline: Deadline) -> Review | None:
        """Return the review that nobody has waited for, if it has a reminder that is still in time."""
        job, steps = self._pending, self.run.steps
        # In a forked process, the worker has forgotten its job.
        if not job or job is not self._worker.job or job.steps == len(steps):
            return None
        if job.draft and job.steps == len(steps) - 1 and not job.overdue:
            # The job's draft could not be held, and has since become the last step.
            return self._wait(job, deadline)
        with self._lock:
            if job is not self._pending or not job.result.done():
                return None
            self._pending, review = None, job.result.result()
            if not (review and review.state == "pending"):
                return None
            if overtaken(steps[job.steps :]) or self._memory.just_sent(review):
                self._recorder.amend(review.withheld(LATE))
                return None
            return review

    def _cued_review(self, step: Step, number: int, deadline: Deadline) -> Review | None:
        """Return a reminder of the entries whose cues the reply in `step` trips. It needs no memory call."""
        with self._lock:
            if not (self._schedule.cues and self._memory.trips(step, number)):
                return None
        self._scope.apply_erasures(deadline.for_store)
        with self._lock:
            if not (reminder := self._memory.cued(step, number)):
                return None
            upcoming = self.next_step
            draft = self._scope.without_erased(draft_of(step.reply)).turn if number == upcoming else None
            review = Review(before_step=upcoming, model=CUE, reminder=reminder, cause="cue", draft=draft)
            self._recorder.save_review(review)
        self._worker.announce(review)
        return review

    def _send(self, review: Review | None) -> Injection | None:
        if not review:
            return None
        with self._lock:
            if self._sent and self._sent.review.id == review.id:
                self._sent.repeated = True
            else:
                self._sent = self._inject(review)
            return self._sent

    def _inject(self, review: Review) -> Injection | None:
        """Give the agent a review's reminder. Under a shadow, only record that it would have been given."""
        if self._shadow:
            self._recorder.amend(review.would_be(self.next_step))
            return None
        return Injection(review, self.next_step, self._recorder)

    def _join_quick_reviews(self) -> None:
        """Wait for earlier reviews where the outcome must not depend on their speed.

        A replay waits for all of them, and a shadow waits briefly while code recalls the scope's entries.
        """
        if not self._services.live:
            self._worker.join()
        elif self._shadow and self._recalling and isinstance(self._recalling.agent, Recaller | Rules):
            # That job brings in the scope's cues, and is quick because it makes no memory call.
            wait([self._recalling.result], _RECALLING_TAKES)
