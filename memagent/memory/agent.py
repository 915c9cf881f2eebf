"""What a memory agent is asked, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from .._support.usage import Usage
from ..run import Draft, Turn
from . import show
from .actions import brings_news
from .bank import Bank, Entry
from .draft_evidence import work_since_commit
from .evidence import Evidence
from .schedule import Schedule
from .tools import ToolCall
from .window import Window

Ask = Literal["review", "update", "decide"]  # "review" asks for an update and a decision in one answer


@dataclass(frozen=True)
class Question:
    """Everything that a memory agent is given for one answer.

    The public part is `ask`, `draft` and the first properties, which docs/extending.md lists.
    """

    ask: Ask
    draft: Draft | None
    window: Window
    bank: Bank
    evidence: Evidence
    unread: range  # the steps that no review has read; 0 is the opening
    in_context: Callable[[str], bool]  # whether the agent's own request still holds a text
    schedule: Schedule
    # This returns the names of live entries that share words with the unread steps, the best first.
    related: Callable[[], list[str]]
    noticed: Sequence[str] = ()  # the objections that code has to the draft
    not_in_force: Sequence[str] = ()  # the words of rules that are muted, or that do not hold here

    @property
    def step(self) -> int:
        """The number of the step that the agent takes next."""
        return self.evidence.steps + 1

    @property
    def text(self) -> str:
        """The run and the bank, as a memory model reads them."""
        return "".join(self.window.blocks) + self.hints

    @property
    def hints(self) -> str:
        """The hints that code adds to the prompt.

        They differ for each draft, so they come after everything that can be cached.
        """
        ignored = show.not_in_force(self.not_in_force)
        if not self.draft:
            return ignored
        return ignored + show.hints(work_since_commit(self.evidence.run, self.evidence.steps), self.noticed)

    @property
    def new_turns(self) -> list[Turn]:
        return [turn for step in self.unread for turn in self.evidence.run.turns(step)]

    @property
    def entries(self) -> list[Entry]:
        return list(self.bank)

    @property
    def news(self) -> bool:
        """Whether the unread steps hold the task, a user's turn or a failure."""
        return any(not step or brings_news(self.evidence.run.steps[step - 1]) for step in self.unread)


@dataclass(frozen=True)
class Answer:
    calls: Sequence[ToolCall]
    usage: Usage = field(default_factory=Usage)
    fault: str = ""  # describes any part of the answer that could not be read


class MemoryAgent(Protocol):
    def answer(self, question: Question, /) -> Answer:
        """Answer a question with tool calls.

        This is called from a review's thread. An exception is logged as a fault, and the agent goes on.
        """


def name_of(agent: MemoryAgent) -> str:
    """Return the name under which a memory agent's reviews are stored."""
    return str(getattr(agent, "name", type(agent).__name__))
