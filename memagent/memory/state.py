"""The memory of one run, and how reviews advance through its steps. It uses no threads and no store."""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .._support.prices import charged
from .._support.text import one_line
from ..run import Draft, Passage, Run, Source, Step, Tool, Turn
from . import cues
from .actions import action_of, failure_in
from .agent import Question
from .bank import Bank, Entry, Operation
from .evidence import Evidence
from .history import CUE, History, Review
from .in_force import Instructions, Mute, exclusion
from .relevance import Index, query_for
from .reminder import Reminder, Stop
from .repeats import LOOK_BACK
from .review import Reviewed
from .schedule import Schedule
from .search import StepIndex
from .window import Window

_MOST_CUED, _MOST_PASSAGES, _MOST_REMINDERS = 3, 64, 256
_NO_STEP = Step(Turn("agent", ""))


class Recalled(NamedTuple):
    """The entries, passages and mutes that a scope supplies for one review."""

    entries: Mapping[str, Sequence[Entry]] = {}  # the live versions of each name
    relevant: Sequence[str] = ()
    passages: Sequence[Passage] = ()
    complete: bool = False  # If True, a name that the scope supplied earlier and omits now has ended there.
    mutes: Sequence[Mute] | None = None  # None if they have not changed


class Snapshot(NamedTuple):
    """What one review reads. Nothing that the run does meanwhile changes it."""

    run: Run
    unread: range
    last: int  # the last step in the snapshot that has its results
    reminders: Sequence[tuple[int, Reminder]]
    stops: Sequence[Stop]
    decides: bool
    reads: bool


@dataclass
class Memory:
    run: Run
    schedule: Schedule
    bank: Bank = field(default_factory=Bank)  # replaced at each change, never changed in place
    read: int = -1  # the last step that a review has read; 0 is the opening
    # These are the operations that changed the bank, each with the number of steps at that time.
    log: list[tuple[int, Operation]] = field(default_factory=list)
    reminders: list[tuple[int, Reminder]] = field(default_factory=list)  # each with the step it came before
    spent: float = 0.0  # the dollars that count towards `max_cost`

    def __post_init__(self) -> None:
        self.stops: list[Stop] = []
        self.tools: Sequence[Tool] = ()
        self.checked = 0  # the last step whose draft a review has seen
        # For each step that is still to be stored, this says why it had no review.
        self.unreviewed: dict[int, str] = {}
        self.window, self._search = Window(), StepIndex()
        self._opening_shown = self.run.opening  # the opening as the window shows it
        self.index = Index(self.bank)
        self._mutes: Sequence[Mute] = ()
        self.instructions: Instructions | None = None  # None unless the caller follows instruction files
        self._adopted: Mapping[str, Sequence[Entry]] = {}
        self._passages: deque[Passage] = deque(maxlen=_MOST_PASSAGES)
        # This holds the last reply as an erasure left it, by the number of the step before it.
        self._last_replies: dict[int, tuple[Step, ...]] = {}
        self._cued: set[tuple[str, str]] = set()  # the versions that a cue has already recalled

    def snapshot(
        self, steps: int, closing: tuple[Step, ...] | None = None, *, reads: bool = True
    ) -> Snapshot:
        """Return a snapshot of the next unread steps, up to step `steps`.

        A backlog takes several reviews, and only the last one decides. A `closing` review decides nothing,
        and also reads the given last reply, which may yet get an answer.
        """
        run, last = self.run, min(steps, max(self.read, 0) + self.schedule.most_unread)
        last = last if reads else steps
        if closing and last == steps:
            closing = self._last_replies.get(steps, closing)
            run = replace(run, steps=[*run.steps[:last], *closing])
        unread = range(self.read + 1, (last if run is self.run else len(run.steps)) + 1)
        decides = last == steps and closing is None
        reminders, stops = self.reminders[-_MOST_REMINDERS:], self.stops[-_MOST_REMINDERS:]
        return Snapshot(run, unread, last, reminders, stops, decides, reads)

    def replace_system_prompt(self, system: Sequence[Turn]) -> Snapshot | None:
        """Replace the opening's system prompt with these turns.

        Return a snapshot of only the new turns, for a review to read, or None if nothing has changed.
        """
        run = self.run
        before = [turn for turn in run.opening if turn.source == "system"]
        if before == [*system]:
            return None
        run.opening = (*system, *(turn for turn in run.opening if turn.source != "system"))
        self._search = StepIndex()
        new = replace(run, opening=tuple(turn for turn in system if turn not in before), steps=[])
        return Snapshot(new, range(1), 0, (), (), decides=False, reads=False)

    def question(
        self,
        snapshot: Snapshot,
        recalled: Recalled,
        in_context: Callable[[str], bool],
        draft: Draft | None,
        *,
        as_text: bool = True,
    ) -> Question:
        """Build the question for a review of this snapshot.

        If `as_text` is False, the memory agent reads no prompt, so the window stays empty.
        """
        run, unread, schedule = snapshot.run, snapshot.unread, self.schedule
        earlier, stops = self._earlier(), snapshot.stops
        evidence = Evidence(
            run, unread.stop - 1, snapshot.reminders, earlier, stops, self.tools, unread, self._search
        )
        draft, window = draft if snapshot.decides else None, Window()
        bank = self._bank_for(draft and draft.turn)
        not_in_force: list[str] = []
        if as_text:
            excluded = (entry.quote for entry in self.bank if bank.excludes(entry))
            not_in_force = [*dict.fromkeys([*(mute.words for mute in self._mutes), *excluded])]
            if self._opening_shown is not run.opening:
                self.window, self._opening_shown = Window(), run.opening
            window = self.window.slide(evidence, bank, self.index, schedule, draft and draft.turn)
            window = window.showing(bank, recalled.relevant, recalled.passages, run.id)
            window = window.checking(draft.turn) if draft else window
        return Question(
            ask="review" if snapshot.decides and not schedule.two_calls else "update",
            draft=draft,
            window=window,
            bank=bank,
            evidence=evidence,
            unread=unread,
            in_context=in_context,
            schedule=schedule,
            related=lambda: self.index.relevant(bank, query_for(run, unread)),
            not_in_force=not_in_force,
        )

    def _bank_for(self, draft: Turn | None) -> Bank:
        """Return the bank, set to leave out what is not in force for this draft, or for the last step."""
        if not (self._mutes or self.instructions):
            return self.bank
        return replace(self.bank, excludes=exclusion(self._mutes, self.instructions, draft, self.run.steps))

    def apply(self, snapshot: Snapshot, done: Reviewed) -> Review:
        """Apply a review's result to the memory, and return the review's record."""
        review = replace(
            done.review, read=min(done.review.read, snapshot.last if snapshot.reads else self.read)
        )
        self.bank = replace(done.bank, excludes=self.bank.excludes)
        self._note(review)
        whole = snapshot.run is self.run and not done.error
        self.window = done.window if whole else self.window.noting(review.operations)
        return review

    def inherit(self, operations: Sequence[Operation]) -> None:
        """Begin with the bank that a stored fork took over from its parent."""
        if operations and not self.log:
            self.log, self.bank = [(0, operation) for operation in operations], Bank.fold(operations)
            self.index.add(operation.saved for operation in operations if operation.saved)

    def take_over(self, reviews: Sequence[Review]) -> None:
        """Apply the reviews that another process made."""
        if not reviews:
            return
        bank = self.bank.copy()
        for operation in (operation for taken in reviews for operation in taken.operations):
            bank.apply(operation)
        self.bank, self.window = bank, Window()
        for taken in reviews:
            self._note(taken)
            self.remember(taken)
            self.checked = max(self.checked, taken.before_step * (taken.cause in ("draft", "cue")))
            if taken.reminder and taken.model == CUE:
                self._cued.update(map(_version, taken.reminder.entries))
        self.reminders.sort(key=lambda pair: pair[0])

    def keep_only(self, left: History) -> None:
        """Replace the run's steps, bank and reminders with what the store has `left` after an erasure.

        Otherwise the erased words could be recalled or stored again.
        """
        self.run.opening = left.run.opening
        stored = left.run.steps[: len(left.run.steps) - left.open_end]
        last = left.run.steps[len(stored) :]
        if not left.started:  # the run itself is gone
            stored, last = [_NO_STEP] * len(self.run.steps), [_NO_STEP]
        self.run.steps[: len(stored)] = stored[: len(self.run.steps)]
        self._last_replies = {len(stored): tuple(last)} if last else {}
        # A review that was under way during the erasure has left nothing, so its steps are read again.
        unread = -1 if left.started and not left.parent else self.read
        self.read = min(self.read, max((review.read for review in left.reviews), default=unread))
        self.bank, self.window, self._adopted = left.bank, Window(), {}
        self.log = [(0, operation) for operation in left.inherited]
        self.log += [(r.before_step - 1, op) for r in left.reviews for op in r.operations if op.changes]
        self.reminders, self.stops = [], []
        for review in sorted(left.reviews, key=lambda review: review.reminded_before or review.before_step):
            self.remember(review)
        self._passages.clear()
        self._search = StepIndex()

    def end_entries(self, ended: Collection[Entry], mark: Callable[[str], str]) -> None:
        """Drop the run's own copies of entries that have been replaced or deleted in the scope."""
        gone = {(entry.name, entry.quote) for entry in ended}
        left = {n: tuple(e for e in held if (n, e.quote) not in gone) for n, held in self.bank.live.items()}
        if (status := mark(self.bank.status)) != self.bank.status or left != self.bank.live:
            self.bank = replace(self.bank, status=status, live={n: held for n, held in left.items() if held})
            self.window = Window()

    def mark(self, change: Callable[[str], str], steps: range, sources: Collection[Source]) -> None:
        """Rewrite what these sources said in these steps. The store keeps their words as they were."""
        run = self.run
        for number in steps[: len(run.steps) + 1 - steps.start]:
            turns = tuple(t.rewrite(change) if t.source in sources else t for t in run.turns(number))
            if turns == run.turns(number):
                continue
            if number:
                run.steps[number - 1] = Step(turns[0], turns[1:])
            else:
                run.opening = turns
            if number <= self.read:
                self.window, self._search = Window(), StepIndex()

    def _note(self, review: Review) -> None:
        self.spent += charged(review.usage)
        self.read = max(self.read, review.read)
        self.log += [
            (review.before_step - 1, operation) for operation in review.operations if operation.changes
        ]
        self.index.add(operation.saved for operation in review.operations if operation.saved)

    def adopt(self, recalled: Recalled) -> None:
        """Put the scope's entries into the bank, beside the run's own.

        They are not added to the log of operations.
        """
        self._passages.extend(passage for passage in recalled.passages if passage.run != self.run.id)
        self._mutes = self._mutes if recalled.mutes is None else recalled.mutes
        before = self._adopted
        self._adopted = recalled.entries if recalled.complete else {**before, **recalled.entries}
        changed = [
            name for name in {**before, **self._adopted} if before.get(name) != self._adopted.get(name)
        ]
        if not changed:
            return
        bank = self.bank.copy()
        for name in changed:
            own = [entry for entry in bank.live.pop(name, ()) if entry not in before.get(name, ())]
            for entry in sorted([*self._adopted.get(name, ()), *own], key=lambda entry: entry.version):
                bank.apply(Operation("", {}, saved=entry, across_tools=not entry.run))
            self.index.add(self._adopted.get(name, ()))
        for name in (
            name for name in changed if any(e.source == "operator" for e in bank.live.get(name, ()))
        ):
            for narrower in [other for other in bank.live if other.startswith(f"{name}@")]:
                if narrower not in self._adopted:
                    del bank.live[narrower]
        self.bank = bank
        if self.window.shown.intersection(changed) or recalled.complete:
            self.window = Window()

    def _earlier(self) -> list[Passage]:
        adopted = (e for entries in self._adopted.values() for e in entries if e.source != "inferred")
        return [*(Passage(e.source, e.step, e.tool, e.run, e.at, e.quote) for e in adopted), *self._passages]

    def trips(self, step: Step, number: int) -> list[tuple[Entry, str]]:
        """Return the entries that the reply in `step` trips, and that no cue has recalled yet."""
        earlier = self.run.steps[max(number - 1 - LOOK_BACK, 0) : number - 1]
        bank = self._bank_for(step.reply)
        tripped = cues.tripped(step.reply, earlier, number, self.index.cued(bank))
        return [(e, words) for e, words in tripped if _version(e) not in self._cued and not bank.excludes(e)]

    def cued(self, step: Step, number: int) -> Reminder | None:
        """Return the reminder that cues recall for the reply in `step`.

        Each version of an entry is recalled at most once.
        """
        just_read = {e.name for at, sent in self.reminders[-2:] if at == number for e in sent.entries}
        text = ""
        entries: list[Entry] = []
        for entry, sentence in self.trips(step, number):
            if entry.name in just_read or _version(entry) in self._cued or len(entries) >= _MOST_CUED:
                continue
            if step.results and entry.outcome == "failed" and not any(map(failure_in, step.results)):
                continue  # the reply could not be held, and this time its call worked
            longer = one_line(f"{text} {sentence}", self.schedule.max_chars)
            if not entries or longer.endswith(one_line(sentence, len(sentence))):
                self._cued.add(_version(entry))
                text = longer
                entries += self.bank.live.get(entry.name, [entry]) if entry.cue else [entry]
        return Reminder(text, tuple(entries)).backed() if entries else None

    def just_sent(self, review: Review) -> bool:
        """Say whether all the entries that a review's reminder cites were sent while it was under way."""
        since = {e.name for at, sent in self.reminders[-4:] if at >= review.before_step for e in sent.entries}
        return review.reminder is not None and all(entry.name in since for entry in review.reminder.entries)

    def remember(self, review: Review) -> None:
        """Note what has become of a review's reminder. This replaces what was noted of it just before."""
        self.reminders[-2:] = [pair for pair in self.reminders[-2:] if pair[1] is not review.reminder]
        self.stops[-1:] = [stop for stop in self.stops[-1:] if stop.reminder is not review.reminder]
        # A shadow must not repeat itself any more than a live run would.
        if review.reminder and review.reminded_before:
            self.reminders.append((review.reminded_before, review.reminder))
        elif review.reminder and review.model == CUE:
            self._cued.difference_update(map(_version, review.reminder.entries))
        if review.reminder and review.draft and review.reminded_before == review.before_step:
            self.stops.append(Stop(review.before_step, action_of(review.draft), review.reminder))

    def stopped_twice(self, step: int) -> bool:
        """Say whether two tries of this step have been stopped, in which case the third must pass."""
        return [stop.step for stop in self.stops[-2:]] == [step, step]

    def forget_unseen_reminders(self, in_context: Callable[[str], bool]) -> None:
        """Forget the reminders that are no longer in the agent's context, so that they may be sent again."""
        self.reminders = [(step, sent) for step, sent in self.reminders if in_context(sent.head)]

    def fork(self, run: Run, shared: int) -> "Memory":
        """Return the memory as it was after `shared` steps, for a run that diverged there."""
        log = [(steps, operation) for steps, operation in self.log if steps <= shared]
        # The fork does not inherit a review that also saw later steps, so that review's steps must be read
        # again.
        read = self.read if self.read <= shared else (log[-1][0] if log else -1)
        reminders = [(step, reminder) for step, reminder in self.reminders if step <= shared]
        fork = Memory(run, self.schedule, Bank.fold(op for _, op in log), read, log, reminders, self.spent)
        fork.stops, fork.tools = [stop for stop in self.stops if stop.step <= shared], self.tools
        return fork


def _version(entry: Entry) -> tuple[str, str]:
    return entry.name, f"{entry.version} {entry.content}"
