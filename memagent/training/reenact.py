"""Prompts are not stored. To get them back, go through a stored run again and give its reviews' answers."""

from collections.abc import Iterator

from .._support.masking import mask
from ..memory.agent import Answer, Question
from ..memory.history import CUE, History, Review
from ..memory.tools import DECISIONS, ToolCall, masked
from ..runtime.messages import everything
from ..runtime.registry import Caller
from ..settings import Settings
from ..sidecar import Sidecar
from .examples import Example


class _Understudy:
    """A memory agent that answers as a stored review did, and writes down what it was asked."""

    def __init__(self) -> None:
        self.review: Review | None = None
        self.examples: list[Example] = []

    def answer(self, question: Question) -> Answer:
        review = self.review
        if not review or question.step < review.before_step:  # steps that no stored review has read
            return Answer([])
        calls = [
            ToolCall(operation.tool, operation.arguments)
            for operation in review.operations
            if question.ask in ("review", "decide" if operation.tool in DECISIONS else "update")
        ]
        # A check's prompt holds a draft, which may have been stopped, and so is never trained on.
        if _flawless(review) and review.cause != "draft":
            self.examples.append(Example.of(question, calls))
        return Answer(calls)


class Reenactment:
    """Give it a scope's runs in their order, so that each finds what the earlier ones left there."""

    def __init__(self, settings: Settings) -> None:
        shaping = {name: getattr(settings, name) for name in ("preset", "window", "max_chars", "embedder")}
        self._secrets, self._understudy = settings.secrets, _Understudy()
        own = Settings.model_construct(model=self._understudy, store=":memory:", **shaping)
        self._sidecar = Sidecar.of(own, live=False)

    def examples(self, history: History) -> Iterator[tuple[Review, Example]]:
        """Yield the run's reviews that are worth copying: no fault, no refusal, and every quote found."""
        caller, understudy, sent = Caller(scope=history.run.scope), self._understudy, history.reminders
        run = self._sidecar.open_run(history.run.opening, caller, bank=history.inherited)

        def record_until(end: int | None) -> None:
            for step in history.run.steps[run.next_step - 1 : end]:
                run.record(step, reminders=[reminder for before, reminder in sent if before == run.next_step])

        for review in history.reviews:
            if review.model == CUE or (review.fault and not review.operations):
                continue
            record_until(review.before_step - 1)
            understudy.review, understudy.examples = review, []
            decided = any(operation.tool in DECISIONS for operation in review.operations)
            if reminder := run.before_call(everything, force="review" if decided else "update"):
                reminder.cancel()  # the stored run says whether and when the agent read it
            if (again := run.last_review) and _flawless(again) and again.state != "withheld":
                yield from ((review, self._masked(example)) for example in understudy.examples)
        understudy.review = None
        record_until(None)
        run.close()

    def _masked(self, example: Example) -> Example:
        """A secret that is known now may not have been when the run was stored."""
        for message in example.messages[1:]:
            message.content = mask(message.content or "", *self._secrets)
            for call in message.tool_calls:
                call.function.arguments = masked(call.function.arguments, *self._secrets)
        return example


def _flawless(review: Review) -> bool:
    return not review.fault and not any(
        operation.refused or (operation.saved and operation.saved.source == "inferred")
        for operation in review.operations
    )
