"""`Sidecar` holds the runs of one set of settings. `RunHandle` is one run, for a loop that uses no SDK."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from types import TracebackType
from typing import ClassVar, Literal, Self, Unpack
from weakref import WeakValueDictionary

from ._support.lifecycle import interrupted, off_loop
from .errors import SettingsError
from .matching.sanitize import Sanitizer
from .memory.bank import Operation
from .memory.schedule import Schedule
from .run import Call, Step, Tool, Turn
from .runtime.active_run import ActiveRun
from .runtime.deadline import Deadline
from .runtime.recorder import Injection, note_of
from .runtime.registry import Caller, Registry
from .runtime.services import Services
from .settings import Options, Settings, name_from


class Sidecar:
    """Keeps a memory for any number of runs.

    Only `run` is public; the other methods serve the other ways in.
    """

    alive: ClassVar["WeakValueDictionary[int, Sidecar]"] = WeakValueDictionary()

    def __init__(self, **settings: Unpack[Options]) -> None:
        self._set_up(Settings.load(**settings), None, live=True)
        self.require_model("there is no model to borrow here")

    @classmethod
    def of(cls, settings: Settings, schedule: Schedule | None = None, *, live: bool = True) -> Self:
        """Make a sidecar that borrows the agent's model if it has none. A replay is not `live`."""
        sidecar = cls.__new__(cls)
        sidecar._set_up(settings, schedule, live=live)
        return sidecar

    def _set_up(self, settings: Settings, schedule: Schedule | None, *, live: bool) -> None:
        self.services = services = Services(settings, schedule or settings.schedule, live=live)
        self.settings, self.store, self.faults = settings, services.store, services.faults
        self.agent, self.runs = services.agent, Registry(services)
        Sidecar.alive[id(self)] = self

    def run(self, task: str, *, system: str = "") -> "RunHandle":
        """Start a run. `system` is the agent's system prompt, if it has one."""
        if not isinstance(task, str) or not isinstance(system, str):
            raise TypeError("task and system must be strings")
        opening = [*([Turn("system", system)] if system else []), Turn("user", task)]
        return RunHandle(self, opening, self.caller(task))

    def open_run(
        self,
        opening: Sequence[Turn],
        caller: Caller,
        *,
        label: str = "",
        sanitizer: Sanitizer | None = None,
        tools: tuple[Tool, ...] = (),
        bank: Sequence[Operation] = (),
        deadline: Deadline | None = None,
    ) -> ActiveRun:
        """Begin a run whose caller records each step itself, or resume the one that the caller names."""
        run = self.runs.of(caller, deadline or self.services.deadline(), label)
        run.open(opening, self.services.private(sanitizer or Sanitizer()), tools, bank)
        return run

    def caller(self, /, *args: object, **kwargs: object) -> Caller:
        """Return a caller with the `run_id` and `scope` that the settings give to these arguments."""
        caller = Caller()
        with self.faults.shield("run_id"):
            caller.run_id = name_from(self.settings.run_id, args, kwargs)
        with self.faults.shield("scope"):
            caller.scope = name_from(self.settings.scope, args, kwargs)
        return caller

    def require_model(self, why: str) -> None:
        if not (self.agent or self.settings.disabled):
            raise SettingsError(f"{why}: name one, such as model='rules'")


class RunHandle:
    """One run. Ask for a `reminder` before each model call, and `record` each step after it.

    A fault of memagent's own is logged, and never raised.
    """

    def __init__(self, sidecar: Sidecar, opening: Sequence[Turn], caller: Caller) -> None:
        self._sidecar, self._open = sidecar, partial(sidecar.open_run, opening, caller)
        self._run: ActiveRun | None = None
        # Steps wait here while the store cannot be asked how far a named run had got.
        self._backlog: deque[Step] = deque()
        self._checks = False  # whether the loop has ever called `check`
        self._use()

    def reminder(self) -> str | None:
        """Return a text for the agent's next model call only, or None."""
        return note_of(self._before_call())

    async def areminder(self) -> str | None:
        return note_of(await off_loop(self._before_call, _cancel))

    def check(self, action: object) -> str | None:
        """Check `action` before the loop carries it out, and return None if it may go ahead.

        Otherwise return a reminder, with which to ask the agent's model once more. Check the second try too:
        only a different entry can stop that one, and the third try always passes.
        """
        return note_of(self._check(action))

    async def acheck(self, action: object) -> str | None:
        return note_of(await off_loop(partial(self._check, action), _cancel))

    def record(self, action: object, result: object, *, source: Literal["tool", "user"] = "tool") -> None:
        """Add a step: what the agent did, and what came back. With source="user", a person answered."""
        if source not in ("tool", "user"):
            raise ValueError(f"source must be 'tool' or 'user', not {source!r}")
        if not self._sidecar.settings.disabled:
            with self._sidecar.faults.shield("run"):
                self._backlog.append(_step_of(action, result, source))
            self._use(lambda run, _: run.prepare_for_termination())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if not interrupted(error):
            self._use(lambda run, _: run.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if not interrupted(error):
            await off_loop(partial(self._use, lambda run, _: run.close()))

    def _before_call(self) -> Injection | None:
        return self._use(lambda run, deadline: run.before_call(deadline=deadline, shows_drafts=self._checks))

    def _check(self, action: object) -> Injection | None:
        self._checks = True
        return self._use(lambda run, deadline: run.check(_reply_of(action), deadline=deadline))

    def _use(self, work: Callable[[ActiveRun, Deadline], Injection | None] | None = None) -> Injection | None:
        """Open the run if that has not worked yet, add the steps that it lacks, and do `work` with it."""
        if not self._sidecar.settings.disabled:
            with self._sidecar.faults.shield("run"):
                deadline = self._sidecar.services.deadline()
                self._run = self._run or self._open(deadline=deadline)
                while self._backlog:
                    self._run.record(self._backlog.popleft())
                return work(self._run, deadline) if work else None
        return None


def _cancel(injection: Injection | None) -> None:
    if injection:
        injection.cancel()


def _reply_of(action: object) -> Turn:
    return Turn("agent", "", (Call.of("", str(action)),))


def _step_of(action: object, result: object, source: Literal["tool", "user"]) -> Step:
    reply = Turn("agent", str(action)) if source == "user" else _reply_of(action)
    failed = isinstance(result, BaseException)
    text = f"{type(result).__name__}: {result}" if failed else str(result)
    return Step(reply, (Turn(source, text, failed=failed or None),))
