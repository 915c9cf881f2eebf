"""The runs that are in memory: find a request's run, or start, fork or resume one, and let idle ones go."""

import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from .faults import Faults
from .intake import Intake
from .live import LiveRun
from .matching import Matcher, new_id
from .memory import Memory
from .records import History
from .reviewer import Reviewer
from .run import Request, Run, Step, Turn, UserTurns
from .settings import Settings
from .store.client import Store
from .text import digest
from .trail import Trail

IDLE_SECONDS = 1800.0
MOST_RUNS = 2000


@dataclass
class Caller:
    """One decorated call, wrapped client or request to the proxy."""

    run_id: str = ""
    tenant: str = ""  # callers of different tenants share nothing
    runs: dict[Trail, LiveRun] | None = None  # those it has touched; None if it serves many conversations
    secrets: tuple[str, ...] = ()
    user_turns: UserTurns = "auto"  # what an adapter knows of who writes the user messages
    requests: int = 0
    strays: int = 0  # requests in a row that followed a reply and yet continued no run
    heard_reply: bool = field(default=False, repr=False)


class Roster:
    def __init__(self, settings: Settings, store: Store, faults: Faults) -> None:
        self._settings = settings
        self._store = store
        self._faults = faults
        self._lock = threading.RLock()
        self._runs: OrderedDict[str, LiveRun] = OrderedDict()  # the longest idle first
        self._matchers: defaultdict[str, Matcher] = defaultdict(Matcher)

    def find(self, request: Request, intake: Intake, caller: Caller) -> LiveRun:
        """The request's run, with the request's new steps added."""
        if caller.run_id:
            live = self.named(caller)
            with self._lock:
                begun = bool(live.trail.history)
                live.trail.absorb(request, intake)
                return self._touch(live, caller, new=not begun)
        with self._lock:
            trail, parent, shared = self._matchers[caller.tenant].match(request, intake, caller.runs or ())
            if known := self._runs.get(trail.run.id):
                caller.strays = 0
                return self._touch(known, caller)
            if parent:
                memory = self._runs[parent.run.id].memory.fork(trail.run, shared)
                return self._touch(self._live(trail, caller, memory), caller, new=True, parent=parent.run.id)
            caller.strays += caller.heard_reply
            caller.heard_reply = False
            return self._touch(self._live(trail, caller), caller, new=True)

    def open(self, opening: Sequence[Turn], intake: Intake, caller: Caller, label: str = "") -> LiveRun:
        """A run for a caller that hands over each step itself."""
        live = self.named(caller) if caller.run_id else self._live(Trail(Run(new_id(), name=label)), caller)
        with self._lock:
            begun = bool(live.trail.history)
            live.trail.catch_up(intake.opening(tuple(opening)), ())
            return self._touch(live, caller, new=not begun)

    def add(self, live: LiveRun, step: Step, intake: Intake, caller: Caller) -> None:
        with self._lock:
            live.trail.extend([step], intake)
            self._touch(live, caller)

    def named(self, caller: Caller) -> LiveRun:
        """The run that the caller names: from memory, from the store, or an empty one."""
        run_id = digest(caller.tenant, caller.run_id)[:16]
        if live := self._runs.get(run_id):
            return live
        live = self._live(Trail(Run(run_id, name=caller.run_id)), caller)
        if history := self._store.read("history", run_id):
            _resume(live, history)
        with self._lock:
            return self._runs.setdefault(run_id, live)

    def replied(self, live: LiveRun, number: int, reply: Turn, ids: Sequence[str], intake: Intake) -> None:
        with self._lock:
            marks = live.trail.replied(number, reply, ids)
            if not live.trail.run.name and live.trail.run.id in self._runs:
                self._matchers[live.tenant].index(live.trail, marks)
            # A run's last reply is never sent back to us, and would otherwise be missing from the store.
            self._store.write(
                "add_steps", live.trail.run.id, number, [(marks[0], intake.step(Step(reply)))], True
            )

    def _live(self, trail: Trail, caller: Caller, memory: Memory | None = None) -> LiveRun:
        memory = memory or Memory(trail.run, self._settings)
        return LiveRun(trail, Reviewer(memory, self._store, self._faults, caller.tenant), caller.tenant)

    def _touch(self, live: LiveRun, caller: Caller, *, new: bool = False, parent: str = "") -> LiveRun:
        run = live.trail.run
        if new:
            self._store.write("add_run", run, time.time(), parent, [op for _, op in live.memory.log])
        first = live.stored_steps
        if marked := list(zip(live.trail.step_marks[first:], run.steps[first:], strict=True)):
            self._store.write("add_steps", run.id, first + 1, marked)
            live.stored_steps += len(marked)
        live.seen = time.monotonic()
        self._runs[run.id] = live
        self._runs.move_to_end(run.id)
        if caller.runs is not None:
            caller.runs[live.trail] = live
        self._release_idle()
        return live

    def _release_idle(self) -> None:
        while self._runs:
            oldest = next(iter(self._runs.values()))
            if len(self._runs) <= MOST_RUNS and time.monotonic() - oldest.seen < IDLE_SECONDS:
                return
            del self._runs[oldest.trail.run.id]
            if not oldest.trail.run.name:
                self._matchers[oldest.tenant].forget(oldest.trail)
                if not self._matchers[oldest.tenant]:
                    del self._matchers[oldest.tenant]


def _resume(live: LiveRun, history: History) -> None:
    marked = list(zip(history.marks, history.run.steps, strict=True))
    last = marked.pop() if history.open_end else None
    live.trail.catch_up(history.run.opening, marked)
    if last:
        mark, step = last
        live.trail.marks[mark], live.trail.pending[mark] = len(marked) + 1, step.reply
    live.stored_steps = len(marked)
    live.reviewer.memory = live.memory.resumed(history)
