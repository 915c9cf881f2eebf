"""What a run in progress asks to have written. `writes.py` does it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._support.usage import Usage
from ..memory.bank import Operation
from ..memory.history import Pin, Review
from ..run import Run, Step, Turn

ERASED = "something was erased meanwhile"  # a reason for silence


class NewRun(NamedTuple):
    run: Run
    started: float
    parent: str = ""
    inherited: Sequence[Operation] = ()
    shared: int = 0  # how many first steps it has in common with `parent`
    first_reply: str = ""  # its id, if the run began with a history


class NewOpening(NamedTuple):
    """The run's system prompt has changed. Only the system turns of `opening` are written."""

    run: Run
    opening: tuple[Turn, ...]


class NewStep(NamedTuple):
    run: Run
    number: int
    reply_id: str
    step: Step
    open: bool = False  # a reply to which nothing has come back yet
    resent: int = 0  # how many of its first turns are from an agent's history, and were not said just now
    unreviewed: str = ""  # why no review came before it
    follows_stop: bool = False  # whether a draft of this step was stopped


class NewReview(NamedTuple):
    run: Run
    review: Review
    erasure_version: float | None = None  # of the run, when the review was made


class AmendedReview(NamedTuple):
    review: Review


class AgentCost(NamedTuple):
    """A reply of the agent's own model. Prices are slow to load, so the writer works its cost out."""

    run_id: str
    priced: Callable[[], Usage]


class NewPin(NamedTuple):
    pin: Pin


class DroppedPin(NamedTuple):
    pin: Pin


Change = NewRun | NewOpening | NewStep | NewReview | AmendedReview | AgentCost | NewPin | DroppedPin


def emptied(review: Review) -> Review:
    """What is kept of a review that began before an erasure. Anything else may tell of what is gone."""
    silence = review.silence if review.fault else ERASED
    return replace(review, read=-1, operations=(), reminder=None, draft=None, silence=silence)
