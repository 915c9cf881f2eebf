"""Bring what a scope knows into a run, and take out of the run what has been erased from the scope."""

from collections import defaultdict
from collections.abc import Iterable

from .._support.blanking import HashedWords
from .._support.lifecycle import Lock
from ..memory.agent import MemoryAgent, name_of
from ..memory.bank import Entry
from ..memory.history import History, Review
from ..memory.relevance import query_for
from ..memory.reminder import Reminder
from ..memory.state import Memory, Recalled, Snapshot
from ..memory.tools import ToolCall
from ..models.rules import Rules
from ..models.small import SmallModel
from ..run import Draft, Passage, Run
from .deadline import Deadline
from .recorder import Recorder
from .replaced import ReplacedWords
from .services import Services

_ENTRIES, _PASSAGES = 6, 3


class Scope:
    """Connects one run to its scope.

    A run with no scope recalls nothing. A fault of the store is logged and not raised.
    """

    def __init__(self, memory: Memory, recorder: Recorder, lock: Lock, services: Services) -> None:
        self._memory, self._recorder, self._lock, self._run = memory, recorder, lock, memory.run
        self._store, self._faults, self._embedder = (
            services.store,
            services.faults,
            services.settings.embedder,
        )
        self._looked = False
        # This says whether an earlier run has read the same system prompt. It is None until the store is
        # asked.
        self.knows_instructions: bool | None = None
        self._seen: tuple[str, float] | None = None  # the scope's revision, and the run's erasure version
        self._keys: set[str] = set()  # the keys of the entries that the run has been given
        self._left: dict[str, Reminder | None] = {}  # what the last erasure left of each earlier reminder
        self._erased = HashedWords(self._run.scope)  # the values that were erased from this conversation
        # If the run itself has been erased, this is the first step that is still to be blanked.
        self._unrecorded_from: int | None = None
        self._may_continue_erased = True  # True until the store has been asked about erasures
        self.replaced = ReplacedWords(memory, recorder, lock, services)

    def first_look(self, deadline: Deadline, *, waits: bool) -> bool:
        """Say whether the scope has entries for a new run.

        Only the first call asks the store. If the caller `waits`, the closing reviews of the scope's earlier
        runs are finished first. Otherwise, a closing review that is still pending is assumed to leave some
        entries.
        """
        looked, self._looked = self._looked, True
        if self._run.scope and not looked:
            if waits:
                self._store.finish_pending_reviews(self._run.scope, deadline.left)
            elif any(review.scope == self._run.scope for review in self._store.pending_reviews.copy()):
                return True
            with self._faults.shield("recall"):
                return self._store.holds_entries(self._run.scope, within=deadline.for_store)
        return False

    def instructions_read_before(self, agent: MemoryAgent, deadline: Deadline) -> list[ToolCall]:
        """Return the calls with which this memory agent saved the same system prompt's rules in the scope.

        Only a new run's first call asks the store. Code looks for each quote again, in this run.
        """
        if self.knows_instructions is not None:
            return []
        self.knows_instructions, memory = False, self._memory
        is_new = (
            memory.read < 0 and memory.schedule.sorts_drafts and not isinstance(agent, Rules | SmallModel)
        )
        if not (is_new and self._run.scope):
            return []
        with self._faults.shield("recall"):
            entries = self._store.instruction_entries(self._run, name_of(agent), within=deadline.for_store)
            self.knows_instructions = entries is not None
            fields = ("key", "content", "quote", "context", "cue")
            return [
                ToolCall("memory_save_knowledge", {name: getattr(entry, name) for name in fields})
                for entry in entries or ()
            ]
        return []

    def recall(self, snapshot: Snapshot, erasure_version: float) -> Recalled:
        """Put the scope's lasting entries into the bank, and find stored steps that match the unread ones."""
        if not self._run.scope:
            return Recalled()
        with self._faults.shield("recall"):
            finder, scope = self._store.finder(self._embedder), self._run.scope
            state = finder.revision(scope), erasure_version
            found = finder.search(
                scope, query_for(snapshot.run, snapshot.unread), 4 * _PASSAGES, patient=False
            )
            hits = self._foreign(found.entries)[:_ENTRIES]
            keys = dict.fromkeys(entry.key for entry in hits if entry.key not in self._keys)
            if complete := state != self._seen:  # someone has saved, deleted, muted or forgotten something
                keys = dict.fromkeys([*self._keys, *(entry.key for entry in finder.standing(scope)), *keys])
            by_name = self._by_name(finder.live(scope, keys) if keys else ())
            first_shown = snapshot.last - self._memory.schedule.window + 1
            passages = [passage for passage in found.passages if self._out_of_sight(passage, first_shown)]
            passages = finder.without_ended(scope, passages[:_PASSAGES])
            self._seen, self._keys = state, self._keys | keys.keys()
            mutes = finder.mutes(scope) if complete else None
            recalled = Recalled(by_name, [entry.name for entry in hits], passages, complete, mutes)
            with self._lock:
                if erasure_version == self._recorder.erasure_version:
                    self._memory.adopt(recalled)
            return recalled
        return Recalled()

    def apply_erasures(self, within: float = 10) -> None:
        """If something has been erased from the store, keep only what the store has left of the run."""
        store, recorder, run, deadline = self._store, self._recorder, self._run, Deadline(within)
        # A run without a scope has to ask the store only if it resumes an earlier conversation, and only
        # once.
        if not (run.scope or (self._may_continue_erased and (run.name or recorder.history_steps))):
            return
        with self._faults.shield("recall"):
            # A run that is not written yet, or whose file is gone, would look like one that was erased.
            if not store.flush(deadline.for_store):
                return
            version = store.erasure_version(run, within=deadline.for_store)
            self._may_continue_erased = False
            if version in (None, recorder.erasure_version) or (store.generation and recorder.lost):
                self._blank_unrecorded_steps()
                return
            left = store.history(run.id, within=deadline.for_store) or History(Run(run.id), [])
            live = store.live_entries(run.scope, self._keys, within=deadline.for_store)
            erased = store.erased_values(run, within=deadline.for_store)
            with self._lock:
                recorder.erasure_version, self._erased = version, erased or self._erased
                self._unrecorded_from = None if left.started else len(run.steps)
                self.replaced.mark_again()
                self._memory.keep_only(left)
                self._memory.adopt(Recalled(self._by_name(live), complete=True))
                self._left = dict.fromkeys(recorder.review_ids) | {
                    old.id: old.reminder for old in left.reviews
                }

    def without_erased(self, draft: Draft) -> Draft:
        """Return the draft with erased values blanked, since the agent may repeat them from its history."""
        if not self._erased.hashes:
            return draft
        values = HashedWords(self._run.scope, self._erased.hashes)
        values.discard_those_in("\n".join(entry.quote for entry in self._memory.bank))
        turn = draft.turn.rewrite(values.blank)
        return draft._replace(text=turn.text, calls=turn.calls)

    def _blank_unrecorded_steps(self) -> None:
        """Blank the erased values in the new steps of a run that has itself been erased.

        The store does this for other runs, but it takes no steps of an erased run.
        """
        if (first := self._unrecorded_from) is not None:
            with self._lock:
                steps = self._run.steps
                steps[first:] = [step.rewrite(self._erased.blank) for step in steps[first:]]
                self._unrecorded_from = len(steps)

    def spares(self, review: Review, within: float) -> bool:
        """Say whether a review's reminder is untouched by all that has been erased since it was written."""
        self.apply_erasures(within)
        return self._left.get(review.id, review.reminder) == review.reminder

    def _by_name(self, entries: Iterable[Entry]) -> dict[str, list[Entry]]:
        by_name: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in self._foreign(entries):
            by_name[entry.name].append(entry)
        return by_name

    def _foreign(self, entries: Iterable[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.run != self._run.id]

    def _out_of_sight(self, passage: Passage, first_shown: int) -> bool:
        """Say whether a passage is outside the review's window, which has the steps from `first_shown` on."""
        return passage.run != self._run.id or 0 < passage.step < first_shown
