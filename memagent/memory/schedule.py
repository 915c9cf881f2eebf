"""When the memory agent is asked, and how much it reads and says."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..run import Draft, Step
from .actions import brings_news

_MOST_STEPS_LATE = 2


class Trigger:
    """Says when the memory agent is asked. This one never asks: override either method, or both."""

    def due(self, unread: Sequence[Step]) -> bool:
        """Whether a review is due, given the steps since the last one. Asked before each model call."""
        return False

    def checks(self, draft: Draft) -> bool:
        """Whether the memory agent sees this draft before the agent's loop does."""
        return False


@dataclass(frozen=True)
class Interval(Trigger):
    steps: int
    or_on_news: bool = False  # a failure or a user's turn does not wait for the interval

    def due(self, unread: Sequence[Step]) -> bool:
        return len(unread) >= self.steps or (self.or_on_news and any(map(brings_news, reversed(unread))))


class Checking(Interval):
    """Holds each draft that cannot be undone or that trips a cue, and reviews the others at the interval."""

    def checks(self, draft: Draft) -> bool:
        return not draft.reversible


@dataclass(frozen=True)
class Schedule:
    """A preset, with the settings that change it worked in."""

    trigger: Trigger
    window: int = 8
    max_chars: int = 600
    reviews_opening: bool = False  # before step 1, when there is only the task to read
    reviews_last_reply: bool = True  # a closing review also reads a reply to which nothing came back
    two_calls: bool = False  # one to update the bank, then one to decide
    strides: bool = True  # the prompt grows at its end instead of sliding by one, so providers cache it
    most_windows: int = 2  # when the prompt has grown to this many windows of steps, it starts anew
    deadline: float | None = 20.0  # how long the agent waits; None is for as long as it takes
    background: bool = False  # the agent does not wait for a review that is due
    waits_at_start: bool = False  # but it does wait for the first one, of what the scope knows
    cues: bool = False  # a tripped cue recalls its entry, with no review
    sees_more: bool = True  # than the paper's: the agent's tools, a search of the run, structured cuts
    instructions: str = ""  # the user's own, for the memory model

    @property
    def checks_drafts(self) -> bool:
        return type(self.trigger).checks is not Trigger.checks

    @property
    def sorts_drafts(self) -> bool:
        """Whether code lets drafts pass that can be undone, unless they trip a cue."""
        return isinstance(self.trigger, Checking)

    def without_drafts(self, every: int | None) -> "Schedule":
        """Return the schedule for a loop that shows no drafts. For `check`, it is that of `standard`."""
        if not self.sorts_drafts:
            return self
        return replace(self, trigger=Interval(every or 1), background=False, most_windows=2)

    @property
    def sees_drafts(self) -> bool:
        """Whether a draft can be stopped, by a check or by a cue."""
        return self.cues or self.checks_drafts

    def cause(self, unread: Sequence[Step]) -> Literal["interval", "news", "trigger"]:
        """Say why the trigger has found a review of these steps due."""
        if not isinstance(self.trigger, Interval):
            return "trigger"
        return "interval" if len(unread) >= self.trigger.steps else "news"

    @property
    def most_unread(self) -> int:
        """How many steps one review takes in. A longer backlog takes several."""
        return max(2 * self.window, self.trigger.steps if isinstance(self.trigger, Interval) else 0)


def overtaken(since: Sequence[Step]) -> bool:
    """Whether these steps make a background review's reminder stale: a user may change their mind."""
    return len(since) > _MOST_STEPS_LATE or user_spoke(since)


def user_spoke(steps: Sequence[Step]) -> bool:
    return any(turn.source == "user" for step in steps for turn in step.results)
