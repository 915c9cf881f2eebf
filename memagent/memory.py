"""What the memory agent holds about one run, and how it reads on. No threads and no store."""

from collections.abc import Callable
from dataclasses import dataclass, field

from . import cues
from .actions import failure_in
from .bank import Bank, Entry, Operation
from .evidence import Evidence
from .models.base import MemoryAgent, Question
from .prices import charged
from .records import CUE, History, Review
from .relevance import Index
from .reminder import Reminder
from .review import Reviewed, review
from .run import Run, Step
from .settings import Settings
from .text import one_line
from .window import Window

_MOST_CUED = 3


@dataclass
class Memory:
    run: Run
    settings: Settings
    bank: Bank = field(default_factory=Bank)
    window: Window = field(default_factory=Window)
    read: int = -1  # the last step that a review has read; 0 is the opening
    log: list[tuple[int, Operation]] = field(default_factory=list)  # each with the steps there were by then
    reminders: list[tuple[int, Reminder]] = field(default_factory=list)  # each with the step it came before
    spent: float = 0.0  # as the cap counts it
    recalled: set[tuple[str, str]] = field(
        default_factory=set
    )  # the versions that a cue has already recalled

    def __post_init__(self) -> None:
        self.index = Index(self.bank)

    def review(self, agent: MemoryAgent, steps: int, in_context: Callable[[str], bool]) -> Reviewed:
        """Read on towards step `steps`. A backlog takes several reviews, and only the last one decides."""
        schedule, size = self.settings.schedule, self.settings.window
        last = min(steps, max(self.read, 0) + max(2 * size, schedule.every))
        evidence = Evidence(self.run, last, self.reminders)
        question = Question(
            ask="update" if schedule.two_calls or last < steps else "review",
            window=self.window.slide(
                evidence, self.bank, self.index, read=self.read, size=size, strides=schedule.strides
            ),
            bank=self.bank,
            evidence=evidence,
            unread=range(self.read + 1, last + 1),
            in_context=in_context,
            max_chars=self.settings.max_chars,
            preset=schedule,
        )
        done = review(agent, question, decide=last == steps)
        self.spent += charged(done.review.usage)
        if done.review.read > self.read or done.review.operations:
            self.bank, self.window, self.read = done.bank, done.window, done.review.read
            self.log += [(last, operation) for operation in done.review.operations if operation.changes]
            self.index.add(operation.saved for operation in done.review.operations if operation.saved)
        return done

    def cued(self, step: Step, number: int) -> Reminder | None:
        """What to recall for the reply in `step`, at most once for each version of an entry."""
        earlier = self.run.steps[max(number - 1 - cues.LOOK_BACK, 0) : number - 1]
        just_read = {e.name for at, sent in self.reminders[-2:] if at == number for e in sent.entries}
        text = ""
        entries: list[Entry] = []
        for entry, sentence in cues.tripped(step.reply, earlier, number, self.index.cued(self.bank)):
            if entry.name in just_read or _version(entry) in self.recalled or len(entries) >= _MOST_CUED:
                continue
            if step.results and entry.outcome == "failed" and not any(map(failure_in, step.results)):
                continue  # the reply could not be held, and this time its call worked
            longer = one_line(f"{text} {sentence}", self.settings.max_chars)
            if not entries or longer.endswith(one_line(sentence, len(sentence))):
                self.recalled.add(_version(entry))
                text = longer
                entries += self.bank.live.get(entry.name, [entry]) if entry.cue else [entry]
        return Reminder(text, tuple(e for e in entries if e.source != "inferred")) if entries else None

    def just_sent(self, review: Review) -> bool:
        """Whether, while a review was under way, a cue has recalled all that its reminder would."""
        since = {e.name for at, sent in self.reminders[-4:] if at >= review.before_step for e in sent.entries}
        return review.reminder is not None and all(entry.name in since for entry in review.reminder.entries)

    def retract(self, review: Review) -> None:
        self.reminders[-2:] = [pair for pair in self.reminders[-2:] if pair[1] is not review.reminder]

    def fork(self, run: Run, shared: int) -> "Memory":
        """The memory as it was after `shared` steps, for a run that went another way from there."""
        log = [(steps, operation) for steps, operation in self.log if steps <= shared]
        # A review that also saw later steps is left behind, so what it read must be read again.
        read = self.read if self.read <= shared else (log[-1][0] if log else -1)
        reminders = [(step, reminder) for step, reminder in self.reminders if step <= shared]
        return Memory(
            run, self.settings, Bank.fold(op for _, op in log), Window(), read, log, reminders, self.spent
        )

    def resumed(self, history: History) -> "Memory":
        read = max((review.read for review in history.reviews), default=-1)
        spent = sum(charged(review.usage) for review in history.reviews)
        cued = (review.reminder for review in history.reviews if review.model == CUE and review.reminder)
        recalled = {_version(entry) for reminder in cued for entry in reminder.entries}
        return Memory(
            self.run, self.settings, history.bank, Window(), read, [], history.reminders, spent, recalled
        )


def _version(entry: Entry) -> tuple[str, str]:
    return entry.name, f"{entry.version} {entry.content}"
