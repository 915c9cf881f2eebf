"""When the memory agent is asked, and how much it reads and says."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..run import Draft, Step
from .actions import brings_news

_MOST_STEPS_LATE = 2


class Trigger:
    """Decides when the memory agent is asked. This base class never asks: override either method, or both."""

    def due(self, unread: Sequence[Step]) -> bool:
        """Say whether a review is due, given the steps since the last one.

        This is called before each call of the agent's model.
        """
        return False

    def checks(self, draft: Draft) -> bool:
        """Say whether the memory agent is to see this draft before the agent's loop does."""
        return False


@dataclass(frozen=True)
class Interval(Trigger):
    steps: int
    or_on_news: bool = False  # whether a failure or a user's turn makes a review due at once

    def due(self, unread: Sequence[Step]) -> bool:
        return len(unread) >= self.steps or (self.or_on_news and any(map(brings_news, reversed(unread))))


class Checking(Interval):
    """Holds each draft that cannot be undone or that trips a cue, and reviews the others at the interval."""

    def checks(self, draft: Draft) -> bool:
        return not draft.reversible


@dataclass(frozen=True)
class Schedule:
    """A preset, combined with the settings that change it."""

    trigger: Trigger
    window: int = 8
    max_chars: int = 600
    reviews_opening: bool = False  # whether there is a review before step 1, of the task alone
    reviews_last_reply: bool = True  # whether a closing review also reads a last reply that has no results
    two_calls: bool = False  # whether one call updates the bank and a second one decides
    # If True, the prompt grows at its end instead of sliding by one step, so that providers can cache it.
    strides: bool = True
    most_windows: int = 2  # when the prompt has grown to this many windows of steps, it starts anew
    deadline: float | None = 20.0  # how long the agent waits; None is for as long as it takes
    background: bool = False  # whether a due review runs without the agent waiting for it
    waits_at_start: bool = False  # whether the agent still waits for the first review of the scope's entries
    cues: bool = False  # whether a tripped cue recalls its entry without a review
    # If True, the prompt has more than the paper's: the agent's tools, a search of the run, and structured
    # cuts.
    sees_more: bool = True
    instructions: str = ""  # the user's own instructions for the memory model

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
    """Say whether the steps since a background review make its reminder stale.

    They do if there are too many, or if the user spoke and so may have changed their mind.
    """
    return len(since) > _MOST_STEPS_LATE or user_spoke(since)


def user_spoke(steps: Sequence[Step]) -> bool:
    return any(turn.source == "user" for step in steps for turn in step.results)
