"""The path from an agent's request to a reminder.

request ─▶ its run ─▶ due? ─▶ memory agent ─▶ operations ─▶ bank ─▶ store
                                    └─▶ decision ─▶ policy ─▶ reminder ─▶ model call

A way in that sees the agent's requests calls `Sidecar.prepare`, and sends through the `ModelCall` that it
gets. A loop that reports its own steps holds a `RunHandle`, and gets the reminder as a text. Both use
`consult`. Under `check`, both then show the reply to the memory agent before the agent's loop acts on it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Literal, Self, Unpack

from ._support.threads import interrupted, off_loop
from ._support.usage import Usage
from .errors import SettingsError
from .matching.sanitize import Intake
from .memory.agent import MemoryAgent
from .memory.history import LATE, Review
from .models.borrowed import Lender
from .models.named import named
from .run import Call, Run, Step, Turn
from .runtime.active_run import ActiveRun
from .runtime.caller import Caller
from .runtime.carrier import Carrier, M, all_steps
from .runtime.deadline import Deadline
from .runtime.model_call import ModelCall, Place
from .runtime.pins import Pins
from .runtime.registry import Registry
from .runtime.services import Services
from .settings import Options, Settings, name_from

_STRAYS_BEFORE_WARNING = 3


class Sidecar:
    """A memory agent beside any number of runs. Only `run` is public; the rest serves the other ways in."""

    def __init__(self, **settings: Unpack[Options]) -> None:
        self._set_up(Settings.load(**settings), live=True)
        self.require_model("there is no model to borrow here")

    @classmethod
    def of(cls, settings: Settings, *, live: bool = True) -> Self:
        """One that may have no model, and then borrows the agent's. `live` is as in `Services`."""
        sidecar = cls.__new__(cls)
        sidecar._set_up(settings, live=live)
        return sidecar

    def _set_up(self, settings: Settings, *, live: bool) -> None:
        self.services = Services(settings, live=live)
        self.settings, self.store, self.faults = settings, self.services.store, self.services.faults
        self.runs = Registry(self.services)
        self.agent = named(settings)
        self._pins = Pins(self.store, self.faults)
        self._lender = Lender(self.faults)

    def run(self, task: str, *, system: str = "") -> "RunHandle":
        """Start a run. `system` is the agent's system prompt, if it has one."""
        if not isinstance(task, str) or not isinstance(system, str):
            raise TypeError("task and system must be strings")
        opening = [*([Turn("system", system)] if system else []), Turn("user", task)]
        handle = RunHandle(self, opening, self.caller(task))
        if not self.settings.disabled:
            with self.faults.shield("run"):
                handle.open()
        return handle

    def prepare(self, carrier: Carrier[M], caller: Caller, *, only_pins: bool = False) -> ModelCall[M]:
        """Find a request's run, review it if that is due, and return the call that carries the reminder.

        A pin is an earlier reminder that must be sent again, because the model signed its thinking over it.
        """
        call, deadline = ModelCall(carrier, self.services, self.runs, self._pins), self.services.deadline()
        caller.requests += 1
        with self.faults.shield("request"):
            # Even when disabled: a request that lacks a pin is refused.
            request = call.read(deadline, scoped=bool(caller.scope))
            if only_pins or self.settings.disabled:
                return call
            stated = self.settings.user_turns, caller.user_turns
            intake = Intake.of(*stated, has_tools=request.has_tools, turns=request.turns)
            intake = self.services.private(intake, carrier.secrets)
            active = self.runs.find(request, intake, caller, deadline)
            active.memory.tools = intake.tools(request.tools)
            agent = self.agent or self._lender.agent(carrier.loan())
            call.place = Place(active, active.next_step, caller, intake, agent)
            self._warn_of_strays(caller)
            if (
                agent
                and request.changeable
                and (review := self.consult(active, agent, call.in_context, deadline))
            ):
                call.offer(review, deadline)
        return call

    def consult(
        self, active: ActiveRun, agent: MemoryAgent, in_context: Callable[[str], bool], deadline: Deadline
    ) -> Review | None:
        """Review the run if that is due. Return the review whose reminder should go out next.

        That is the new one if the agent waits for it, and else one that is ready. A retry gets its own again.
        """
        active.closing.expect(agent)
        review, cause = active.ready(deadline), active.due(deadline)
        if cause == "start" and self.services.schedule.background:
            # What the scope knows must reach this very request, so code picks it, with no memory call.
            review = active.fresh(active.recall(in_context), deadline)
            cause = "" if self.services.schedule.checks_drafts else cause
        if cause:
            job = active.review(agent, in_context, cause)
            if not self.services.schedule.background:
                review = active.fresh(job, deadline) or review
        return review if review and review.state in ("pending", "sent") else None

    def caller(self, /, *args: object, **kwargs: object) -> Caller:
        """A caller with the names that the settings give to a call with these arguments."""
        caller = Caller()
        with self.faults.shield("run_id"):
            caller.run_id = name_from(self.settings.run_id, args, kwargs)
        with self.faults.shield("scope"):
            caller.scope = name_from(self.settings.scope, args, kwargs)
        return caller

    def leave(self, caller: Caller, *, finished: bool = False) -> None:
        """The caller is done, though a chat may come back with its next turn unless it is `finished`."""
        deadline, services = self.services.deadline(), self.services
        waits = finished or not (services.live and (services.schedule.background or self.settings.shadow))
        with self.faults.shield("review"):
            runs = [active for active in (caller.runs or {}).values() if not active.worker.paused]
            for active, job in [(active, active.closing.leave(finished=finished)) for active in runs]:
                if job and waits:
                    active.worker.wait(job, deadline)
                elif active.worker.job and (not services.live or (finished and self.settings.shadow)):
                    active.worker.job.done.wait(deadline.left)
        with self.faults.shield("store"):
            self.store.flush(deadline.for_store if waits or not caller.scope else 0)

    def require_model(self, why: str) -> None:
        if not (self.agent or self.settings.disabled):
            raise SettingsError(f"{why}: name one, such as model='rules'")

    def _warn_of_strays(self, caller: Caller) -> None:
        if caller.runs is not None and caller.strays >= _STRAYS_BEFORE_WARNING:
            self.faults.warn_once(
                "request after request continues no earlier one, so each starts a run with an empty bank. "
                "If they are one run (a prompt rebuilt as one text, a summarised history), set run_id"
            )


class RunHandle:
    """One run. Ask for a `reminder` before each model call, and `record` each step after it.

    The methods down to `__aexit__` are public, and log a fault of ours. The rest serve replay and the hooks,
    which want to hear of one.
    """

    def __init__(
        self,
        sidecar: Sidecar,
        opening: Sequence[Turn],
        caller: Caller,
        intake: Intake | None = None,
        label: str = "",
    ) -> None:
        self._sidecar, self._opening, self._label = sidecar, tuple(opening), label
        self._caller = replace(caller, runs={})
        self.intake = sidecar.services.private(intake or Intake())
        self._active: ActiveRun | None = None
        self._backlog: deque[Step] = deque()  # while the store cannot say where a named run had got to

    def reminder(self) -> str | None:
        """A text for the agent's next model call only, or None."""
        return self._shielded(self.remind)

    async def areminder(self) -> str | None:
        return await self.aremind()

    def check(self, action: object) -> str | None:
        """A note with which to ask the agent's model once more instead of doing `action`, or None.

        A step is checked once: until the next `record`, the agent's second try gets None.
        """
        return self._shielded(lambda: self.hold(_reply_of(action)))

    async def acheck(self, action: object) -> str | None:
        draft = self._shielded(lambda: _reply_of(action))
        return await self.ahold(draft) if draft else None

    def record(self, action: object, result: object, *, source: Literal["tool", "user"] = "tool") -> None:
        """Add a step: what the agent did, and what came back. With source="user", a person answered."""
        if source not in ("tool", "user"):
            raise ValueError(f"source must be 'tool' or 'user', not {source!r}")
        self._shielded(lambda: self.add(_step_of(action, result, source)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if not interrupted(error):
            self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if not interrupted(error):
            await off_loop(self.close)

    def open(self, deadline: Deadline | None = None) -> ActiveRun:
        """The run in progress: started or resumed at the first use, and with every step added."""
        sidecar = self._sidecar
        if not self._active:
            opening, deadline = self.intake.opening(self._opening), deadline or sidecar.services.deadline()
            self._active = sidecar.runs.open(opening, self._caller, self._label, deadline)
        if sidecar.agent and not sidecar.settings.disabled:
            self._active.closing.expect(sidecar.agent)
        while self._backlog:
            masked = self.intake.step(step := self._backlog.popleft())
            with self._active.lock:
                self._active.trail.add(step, masked)
            sidecar.runs.touch(self._active, self._caller)
        return self._active

    @property
    def run(self) -> Run:
        return self.open().run

    @property
    def last_review(self) -> Review | None:
        return self.open().worker.last

    def add(self, step: Step) -> None:
        self._backlog.append(step)
        self.open()

    def remind(
        self, in_context: Callable[[str], bool] = all_steps, deadline: Deadline | None = None
    ) -> str | None:
        """Like `reminder`, for a caller that knows what the agent's context still holds."""
        return self._deliver(self._pending(in_context, deadline))

    async def aremind(
        self, in_context: Callable[[str], bool] = all_steps, deadline: Deadline | None = None
    ) -> str | None:
        """If the caller is cancelled while it waits, the reminder is withheld."""
        pending = partial(self._shielded, partial(self._pending, in_context, deadline))
        return self._deliver(await off_loop(pending, self._withhold))

    def hold(
        self, draft: Turn, in_context: Callable[[str], bool] = all_steps, deadline: Deadline | None = None
    ) -> str | None:
        """Like `check`, for a whole reply."""
        return self._deliver(self._stopping(draft, in_context, deadline), again=True)

    async def ahold(
        self, draft: Turn, in_context: Callable[[str], bool] = all_steps, deadline: Deadline | None = None
    ) -> str | None:
        stopping = partial(self._shielded, partial(self._stopping, draft, in_context, deadline))
        return self._deliver(await off_loop(stopping, self._withhold), again=True)

    def close(self) -> None:
        if self._backlog:
            self._shielded(self.open)
        self._sidecar.leave(self._caller, finished=True)

    def _pending(
        self, in_context: Callable[[str], bool] = all_steps, deadline: Deadline | None = None
    ) -> Review | None:
        sidecar, deadline = self._sidecar, deadline or self._sidecar.services.deadline()
        active = self.open(deadline)
        return sidecar.consult(active, sidecar.agent, in_context, deadline) if sidecar.agent else None

    def _stopping(
        self, draft: Turn, in_context: Callable[[str], bool], deadline: Deadline | None
    ) -> Review | None:
        agent, deadline = self._sidecar.agent, deadline or self._sidecar.services.deadline()
        active = self.open(deadline)
        if not agent or active.memory.checked == active.next_step:
            return None
        review = active.hold(self.intake.step(Step(draft)).reply, agent, in_context, deadline)
        if review:
            active.memory.checked = active.next_step
        return review

    def _deliver(self, review: Review | None, *, again: bool = False) -> str | None:
        with self._sidecar.faults.shield("run"):
            if review and (active := self._active):
                sent = active.send(review, active.next_step, again=again)
                return (active.charge(sent, Usage()) if again else sent).note
        return None

    def _withhold(self, review: Review | None) -> None:
        if review and review.state == "pending" and self._active:
            self._active.withhold(review, LATE)

    def _shielded(self, work: Callable[[], M]) -> M | None:
        if not self._sidecar.settings.disabled:
            with self._sidecar.faults.shield("run"):
                return work()
        return None


def _reply_of(action: object) -> Turn:
    return Turn("agent", "", (Call.of("", str(action)),))


def _step_of(action: object, result: object, source: Literal["tool", "user"]) -> Step:
    reply = Turn("agent", str(action)) if source == "user" else _reply_of(action)
    failed = isinstance(result, BaseException)
    text = f"{type(result).__name__}: {result}" if failed else str(result)
    return Step(reply, (Turn(source, text, failed=failed or None),))
