"""The changes that a run in progress asks to have written to the store. `writes.py` writes them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._support.usage import Usage
from ..memory.bank import Operation
from ..memory.history import Pin, Review
from ..run import Run, Step, Turn

ERASED = "something was erased meanwhile"  # why a review is silent if an erasure came while it ran


class NewRun(NamedTuple):
    run: Run
    started: float
    parent: str = ""
    inherited: Sequence[Operation] = ()
    shared: int = 0  # how many first steps it has in common with `parent`
    first_reply: str = ""  # the id of the agent's first reply, if the run began with a history


class NewOpening(NamedTuple):
    """The run's system prompt has changed. Only the system turns of `opening` are written."""

    run: Run
    opening: tuple[Turn, ...]


class NewStep(NamedTuple):
    run: Run
    number: int
    reply_id: str
    step: Step
    open: bool = False  # whether the step is only a reply so far, with no results
    resent: int = 0  # how many of its first turns are from an agent's history, and were not said just now
    unreviewed: str = ""  # why no review came before it
    follows_stop: bool = False  # whether a draft of this step was stopped


class NewReview(NamedTuple):
    run: Run
    review: Review
    erasure_version: float | None = None  # the run's erasure version when the review was made


class AmendedReview(NamedTuple):
    review: Review


class AgentCost(NamedTuple):
    """The cost of one reply of the agent's own model.

    It is given as a function for the writer's thread to call, because prices are slow to load.
    """

    run_id: str
    priced: Callable[[], Usage]


class NewPin(NamedTuple):
    pin: Pin


class DroppedPin(NamedTuple):
    pin: Pin


Change = NewRun | NewOpening | NewStep | NewReview | AmendedReview | AgentCost | NewPin | DroppedPin


def emptied(review: Review) -> Review:
    """Return a review that began before an erasure, without the parts that may repeat the erased words."""
    silence = review.silence if review.fault else ERASED
    return replace(review, read=-1, operations=(), reminder=None, draft=None, silence=silence)
