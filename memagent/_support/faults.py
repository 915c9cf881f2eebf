"""Keep the sidecar's faults away from its host: log them, count them, and pause when they keep coming."""

import time
from collections import Counter
from typing import NamedTuple

from pydantic import ValidationError

from ..errors import MemagentError
from .lifecycle import Lock
from .log import logger
from .text import one_line

_FAULTS_BEFORE_PAUSE = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 30.0, 600.0


def cause_of(error: BaseException) -> str:
    return one_line(str(error) if isinstance(error, MemagentError) else repr(error), 400)


def first_problem(error: ValidationError) -> str:
    """Describe a validation error's first problem, as `path.to.field: what is wrong`."""
    problem = error.errors()[0]
    field, cause = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    return f"{field}: {cause}" if field else cause


class Faults:
    def __init__(self, *, live: bool = True) -> None:
        """Start with no faults.

        Without a `live` agent to protect there are no pauses, and the command reports faults itself.
        """
        self._live = live
        self.counts: Counter[str] = Counter()
        self._lock = Lock()
        self._said: set[tuple[str, ...]] = set()
        self._streaks: dict[str, tuple[int, float]] = {}  # by tenant: faults in a row, and the pause's end

    def record(self, kind: str, cause: str) -> None:
        with self._lock:
            self.counts[kind] += 1
            count = self.counts[kind]
        # A lasting fault must not flood the host's log.
        loud = self._live and (count <= 10 or count % 100 == 0)
        (logger().warning if loud else logger().debug)(f"{kind} fault", cause=cause, count=count)

    def warn_once(self, event: str, **fields: str) -> None:
        if (said := (event, *fields.values())) not in self._said:
            self._said.add(said)
            logger().warning(event, **fields)

    def shield(self, kind: str) -> "_Shield":
        """Return a context manager that records an exception as a fault of this kind, and suppresses it."""
        return _Shield(self, kind)

    def paused(self, tenant: str) -> bool:
        return tenant in self._streaks and time.monotonic() < self._streaks.get(tenant, (0, 0.0))[1]

    def review_failed(self, tenant: str, *, pause_now: bool = False) -> None:
        if not self._live:
            return
        with self._lock:
            streak = max(self._streaks.get(tenant, (0, 0.0))[0] + 1, _FAULTS_BEFORE_PAUSE * pause_now)
            beyond = streak - _FAULTS_BEFORE_PAUSE
            pause = min(_FIRST_PAUSE * 2 ** min(beyond, 8), _LONGEST_PAUSE) if beyond >= 0 else 0.0
            self._streaks[tenant] = streak, time.monotonic() + pause
        if pause:
            logger().warning("reviews are paused; the agent goes on without reminders", seconds=pause)

    def review_worked(self, tenant: str) -> None:
        with self._lock:
            if not self.paused(tenant):
                self._streaks.pop(tenant, None)


class _Shield(NamedTuple):
    faults: Faults
    kind: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        if isinstance(error, Exception):
            self.faults.record(self.kind, cause_of(error))
        return isinstance(error, Exception)
