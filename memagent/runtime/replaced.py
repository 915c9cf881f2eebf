"""Keep the old value of a corrected entry from reaching the memory model as if it still held."""

from collections.abc import Callable

from .._support.lifecycle import Lock
from ..memory.bank import Entry
from ..memory.state import Memory
from .recorder import Recorder
from .services import Services


class ReplacedWords:
    """Marks the words of the scope's replaced or deleted entries in the steps that a run holds in memory."""

    def __init__(self, memory: Memory, recorder: Recorder, lock: Lock, services: Services) -> None:
        self._memory, self._recorder, self._lock, self._services = memory, recorder, lock, services
        self._revision = ""  # the scope's revision when its ended entries were last looked up
        self._ended: set[Entry] | None = None  # the replaced or deleted entries; None until the first look-up
        self._ended_since: set[Entry] = set()  # those of them that ended during this conversation
        self._marker: Callable[[str], str] = str

    def mark(self) -> None:
        """Mark what has ended since the last call. A fault of the store is logged and not raised."""
        memory, run, history_steps = self._memory, self._memory.run, self._recorder.history_steps
        if not run.scope:
            return
        with self._services.faults.shield("recall"):
            finder, new = self._services.store.finder(self._services.settings.embedder), set[Entry]()
            if (revision := finder.revision(run.scope)) != self._revision:
                ended = finder.ended(run.scope, [run.id])
                # What had ended before a new conversation began is not marked, since its user may mean it.
                is_new_conversation = self._ended is None and memory.read < 0 and not history_steps
                new = set() if is_new_conversation else ended - (self._ended or set())
                self._revision, self._ended = revision, ended
                self._ended_since = (self._ended_since | new) & ended
                self._marker = finder.marker(run.scope, self._ended_since)
            marker_of_new = finder.marker(run.scope, new)
            with self._lock:
                if new:  # The user's newest words are left alone, because they may take the correction back.
                    memory.end_entries(new, marker_of_new)
                    memory.mark(marker_of_new, range(max(memory.read, history_steps - 1, 0) + 1), ["user"])
                if self._ended_since:
                    first = 0 if new else max(memory.read, 0)
                    memory.mark(self._marker, range(first, len(run.steps) + 1), ["agent", "tool", "unknown"])

    def mark_again(self) -> None:
        """Note that the run's steps have been loaded anew from the store, where they have no marks."""
        if self._ended:
            self._revision, self._ended = "", self._ended - self._ended_since
