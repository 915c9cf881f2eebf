"""All waits of one model call share one deadline, so that they do not add up."""

import time

_LONGEST_FOR_STORE = 10.0


class Deadline:
    """How long the agent may still be kept waiting. With no `seconds`, there is no limit."""

    def __init__(self, seconds: float | None, since: float | None = None) -> None:
        self.seconds = seconds
        self._since = since or time.monotonic()

    def at_most(self, seconds: float) -> "Deadline":
        is_sooner = self.seconds is not None and self.seconds <= seconds
        return self if is_sooner else Deadline(seconds, self._since)

    @property
    def left(self) -> float | None:
        return None if self.seconds is None else max(self._since + self.seconds - time.monotonic(), 0.0)

    @property
    def for_store(self) -> float:
        left = self.left
        return _LONGEST_FOR_STORE if left is None else min(left, _LONGEST_FOR_STORE)
