"""Let `rules` carry on while the memory model fails."""

import time
from dataclasses import replace

from .._support.faults import cause_of
from .._support.log import logger
from .._support.masking import mask
from .._support.usage import Usage
from ..errors import ModelError
from ..memory.agent import Answer, MemoryAgent, Question, name_of
from .rules import Rules

_NOTICE = "the memory model failed, so `rules` carries on until it works again"
_SHORTEST_PAUSE = 60.0  # seconds
_PAUSE_FOR_EACH_SECOND_LOST = 10


class Fallback:
    """A memory model, with `rules` in its place from a failed call until a call works again.

    After a pause, the model is tried at a review that holds no draft, so that the agent does not wait for it.
    """

    def __init__(self, model: MemoryAgent) -> None:
        self.model = model
        # This says when to try the model again, on the monotonic clock; None while it works.
        self._retry_at: float | None = None
        self._has_failed = False
        self._notices: list[str] = []
        self._caught_up: set[str] = set()  # the runs that `rules` has read since the model last answered

    @property
    def name(self) -> str:
        return name_of(self.model) if self._retry_at is None else Rules.name

    def answer(self, question: Question) -> Answer:
        started, usage = time.monotonic(), Usage()
        if self._retry_at is None or (started > self._retry_at and not question.draft):
            try:
                answer = self.model.answer(question)
                if answer.calls or not answer.fault:
                    self._retry_at = None
                    self._caught_up.clear()
                    return answer
                usage, error = answer.usage, ModelError(answer.fault)
            except ModelError as failure:
                error = failure
            self._pause(error, time.monotonic() - started)
        return replace(Rules().answer(self._for_rules(question)), usage=usage)

    def take_notice(self) -> str:
        """Return the line that tells the user of the first failure. Only one caller gets it."""
        try:
            return self._notices.pop()
        except IndexError:
            return ""

    def _pause(self, error: ModelError, lost: float) -> None:
        pause = max(_SHORTEST_PAUSE, _PAUSE_FOR_EACH_SECOND_LOST * lost, error.retry_after)
        is_new, self._retry_at = self._retry_at is None, time.monotonic() + pause
        if is_new:
            logger().warning(_NOTICE, cause=cause_of(error))
        if not self._has_failed:
            self._has_failed = True
            self._notices.append(f"memagent: {_NOTICE}. {mask(cause_of(error))}")

    def _for_rules(self, question: Question) -> Question:
        """Return the question for `rules`, which the first time has the whole run as unread.

        The model may not have saved the entries that `rules` needs.
        """
        if question.ask == "decide" or (run := question.evidence.run.id) in self._caught_up:
            return question
        if question.evidence.steps:  # A review with no steps may be of a changed instruction file alone.
            self._caught_up.add(run)
        whole = range(question.evidence.steps + 1)
        return replace(question, unread=whole, evidence=replace(question.evidence, unread=whole))
