"""What the memory agent holds about one run, and how it reads on. No threads and no store."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .bank import Bank, Operation
from .evidence import Evidence
from .models.base import MemoryAgent, Question
from .records import History
from .reminder import Reminder
from .review import Reviewed, review
from .run import Run
from .settings import Settings
from .window import Window


@dataclass
class Memory:
    run: Run
    settings: Settings
    bank: Bank = field(default_factory=Bank)
    window: Window = field(default_factory=Window)
    read: int = -1  # the last step that a review has read; 0 is the opening
    log: list[tuple[int, Operation]] = field(default_factory=list)  # each with the steps there were by then
    reminders: list[tuple[int, Reminder]] = field(default_factory=list)  # each with the step it came before

    def review(self, agent: MemoryAgent, steps: int, in_context: Callable[[str], bool]) -> Reviewed:
        """Read on towards step `steps`. A backlog takes several reviews, and only the last one decides."""
        schedule, size = self.settings.schedule, self.settings.window
        last = min(steps, max(self.read, 0) + max(2 * size, schedule.every))
        evidence = Evidence(self.run, last, self.reminders)
        question = Question(
            ask="update" if schedule.two_calls or last < steps else "review",
            window=self.window.slide(
                evidence, self.bank, read=self.read, size=size, strides=schedule.strides
            ),
            bank=self.bank,
            evidence=evidence,
            unread=range(self.read + 1, last + 1),
            in_context=in_context,
            max_chars=self.settings.max_chars,
        )
        done = review(agent, question, decide=last == steps)
        if done.review.read > self.read or done.review.operations:
            self.bank, self.window, self.read = done.bank, done.window, done.review.read
            self.log += [(last, operation) for operation in done.review.operations if operation.changes]
        return done

    def fork(self, run: Run, shared: int) -> "Memory":
        """The memory as it was after `shared` steps, for a run that went another way from there."""
        log = [(steps, operation) for steps, operation in self.log if steps <= shared]
        # A review that also saw later steps is left behind, so what it read must be read again.
        read = self.read if self.read <= shared else (log[-1][0] if log else -1)
        reminders = [(step, reminder) for step, reminder in self.reminders if step <= shared]
        return Memory(run, self.settings, Bank.fold(op for _, op in log), Window(), read, log, reminders)

    def resumed(self, history: History) -> "Memory":
        read = max((review.read for review in history.reviews), default=-1)
        return replace(self, bank=history.bank, window=Window(), read=read, reminders=history.reminders)
