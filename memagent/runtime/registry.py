"""The runs that are in memory: find a request's run, or start or resume one, and let idle ones go.

The lock here covers look-ups only. Masking and the store may take long, and hold up only their own run.
"""

import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from .._support.lifecycle import Lock
from .._support.masking import storable
from .._support.text import digest
from ..matching.fingerprint import RunFingerprint, has_provider_id, new_run_id, reply_id
from ..matching.matcher import Matcher
from ..matching.sanitize import Sanitizer
from ..memory.agent import MemoryAgent
from ..run import Request, Run, Turn, UserTurns
from ..store.writer import LINGER
from ..wire.shapes import Json
from .active_run import ActiveRun
from .deadline import Deadline
from .services import Services

IDLE_SECONDS = 1800.0
MOST_RUNS = 2000
_UNMATCHED_BEFORE_WARNING = 3


@dataclass
class Caller:
    """Who makes the model calls: one decorated call, wrapped client, run handle or request to the proxy."""

    run_id: str = ""
    scope: str = ""
    read_only: bool = False  # its runs recall from the scope, and add nothing to it
    conversation: str = ""  # for a sub-agent, the name of the run whose holdout decision it shares
    tenant: str = ""  # callers of different tenants share nothing
    # These are the runs that the caller has used, by id. It is None if the caller serves many conversations.
    runs: dict[str, ActiveRun] | None = None
    user_turns: UserTurns = "auto"  # what an adapter knows of who writes the user messages
    # An HTTP request blurs what its harness knows. An adapter can say what the request's turns really are,
    # and how a reply will look in the next request.
    reread: Callable[[Request], Iterable[Turn]] | None = None
    as_kept: Callable[[Turn], Turn] | None = None
    acts_in_text: bool = False  # a reply's text is its call, so all of a stream is held
    # This callback is given each HTTP response and its URL.
    on_response: Callable[[Json, str], None] | None = None
    times: tuple[float, ...] = ()  # when the opening and each step happened, if a log recorded that
    replayed: bool = False  # its agent is a recording
    only_pins: bool = False  # its calls are not steps, and get only their pinned reminders
    requests: int = 0
    unmatched_requests: int = 0  # requests in a row that followed a reply and yet continued no run
    got_reply: bool = False


class Registry:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._lock = Lock()
        self._runs: dict[str, ActiveRun] = {}
        self._last_used: OrderedDict[str, float] = OrderedDict()  # the longest idle run first
        self._matchers: defaultdict[tuple[str, str], Matcher] = defaultdict(Matcher)  # by tenant and scope

    def find(
        self,
        request: Request,
        caller: Caller,
        sanitizer: Sanitizer,
        agent: MemoryAgent | None,
        deadline: Deadline,
    ) -> ActiveRun:
        """Return the request's run, with the request's new steps added."""
        if caller.run_id:
            run = self.of(caller, deadline)
            last = next(_replies_in(request), None)
            if run.fingerprint.begun and last and reply_id(last) not in run.fingerprint.arrived:
                run.catch_up(deadline)
            run.follow(request, sanitizer, agent)
        else:
            with self._services.faults.shield("store"):
                self._load(request, caller, deadline)
            with self._lock:
                match = self._matchers[caller.tenant, caller.scope].match(request, caller.runs or ())
                known = self._runs[match.fingerprint.run.id] if match else None
            run = (known or self.of(caller, deadline)).follow(request, sanitizer, agent, match)
            if not known:
                with self._lock:
                    self._matchers[caller.tenant, caller.scope].add(run.fingerprint, request)
                self._count_unmatched(caller)
            elif run is known:
                caller.unmatched_requests = 0
        if caller.runs is not None:
            caller.runs[run.run.id] = run
        return run

    def of(self, caller: Caller, deadline: Deadline, label: str = "") -> ActiveRun:
        """Return the run that the caller names, from memory or from the store. Any other run is a new one."""
        if not caller.run_id:
            return self._new(new_run_id(), caller, label)
        run_id = digest(caller.tenant, caller.scope, caller.run_id)[:16]
        if run := self._runs.get(run_id):
            return run
        run = self._new(run_id, caller, caller.run_id)
        run.catch_up(deadline)
        with self._lock:
            self._keep(run := self._runs.get(run_id, run), ())
        return run

    def _new(self, run_id: str, caller: Caller, name: str = "") -> ActiveRun:
        run = Run(run_id, name=storable(name), tenant=caller.tenant, scope=caller.scope)
        run.read_only, run.times = caller.read_only, caller.times
        run.replayed = caller.replayed
        run.held_out = self._services.holds_out(caller.conversation or caller.run_id or run_id)
        return ActiveRun(RunFingerprint(run), self._services, self._keep)

    def _keep(self, active: ActiveRun, reply_ids: Sequence[str]) -> None:
        """Keep a run in memory after it has made progress, so that requests can find it by these replies."""
        run, now = active.run, time.monotonic()
        with self._lock:
            self._runs[run.id], self._last_used[run.id] = active, now
            self._last_used.move_to_end(run.id)
            if reply_ids and not run.name:
                self._matchers[run.tenant, run.scope].index(active.fingerprint, reply_ids)
            while len(self._runs) > MOST_RUNS or now - next(iter(self._last_used.values())) > IDLE_SECONDS:
                self._release(self._runs.pop(self._last_used.popitem(last=False)[0]).fingerprint)

    def _release(self, fingerprint: RunFingerprint) -> None:
        if (space := (fingerprint.run.tenant, fingerprint.run.scope)) in self._matchers:
            self._matchers[space].forget(fingerprint)
            if not self._matchers[space]:
                del self._matchers[space]

    def _load(self, request: Request, caller: Caller, deadline: Deadline) -> None:
        """If this process never saw the request's last reply, load the run that another one has stored.

        Only the ids that a provider gave to tool calls can tell a stored run from all others.
        """
        store, space = self._services.store, (caller.tenant, caller.scope)
        replies = [*islice(_replies_in(request), 2)]
        reply_ids = [*map(reply_id, islice(filter(has_provider_id, _replies_in(request)), 3))]
        known = self._matchers.get(space, ())
        if not reply_ids or (reply_ids[0] in known and reply_id(replies[0]) in known):
            return
        found = store.runs_with(reply_ids, *space, within=deadline.for_store)
        if not found and caller.tenant and len(replies) == 1 and deadline.for_store > 4 * LINGER:
            # Another proxy may have given the first reply just now, and not yet have stored it.
            time.sleep(2 * LINGER)
            found = store.runs_with(reply_ids, *space, within=deadline.for_store)
        if len(found) != 1:
            return
        run = self._runs.get(found[0]) or self._new(found[0], caller)
        run.catch_up(deadline)
        with self._lock:
            if run.fingerprint.begun and self._runs.get(found[0], run) is run:
                self._keep(run, ())
                self._matchers[space].index(run.fingerprint, list(run.fingerprint.reply_ids))

    def _count_unmatched(self, caller: Caller) -> None:
        caller.unmatched_requests += caller.got_reply
        caller.got_reply = False
        if caller.runs is not None and caller.unmatched_requests >= _UNMATCHED_BEFORE_WARNING:
            self._services.faults.warn_once(
                "request after request continues no earlier one, so each starts a run with an empty bank. "
                "If they are one run (a prompt rebuilt as one text, a summarised history), set run_id"
            )


def _replies_in(request: Request) -> Iterator[Turn]:
    """Yield the agent's replies in a request, the newest first."""
    return (turn for turn in reversed(request.turns) if turn.source == "agent")
