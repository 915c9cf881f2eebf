"""Get back a stored run's prompts, which are not stored, by going through it again with the same answers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from .._support.masking import mask
from ..memory.agent import Answer, Question
from ..memory.history import CUE, LATE, PASSED_ON, History, Review
from ..memory.preset import Preset
from ..memory.schedule import Checking
from ..memory.tools import DECISIONS, ToolCall, masked
from ..run import Draft, Turn
from ..runtime.messages import everything
from ..runtime.registry import Caller
from ..settings import Settings
from ..sidecar import Sidecar
from .examples import Example

_OF_DRAFTS = ("draft", "cue", "reply")  # the causes of a review that was shown a draft


class _EveryDraft(Checking):
    """The stored reviews already say which drafts were checked, so each one that is shown is checked."""

    def checks(self, draft: Draft) -> bool:
        return True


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
        draft = question.draft and question.draft._replace(shown=review.cause == "reply")
        self.examples.append(Example.of(replace(question, draft=draft), calls))
        return Answer(calls)


class Reenactment:
    """Give it a scope's runs in their order, so that each finds what the earlier ones left there."""

    def __init__(self, settings: Settings) -> None:
        shaping = {name: getattr(settings, name) for name in ("preset", "window", "max_chars", "embedder")}
        self._checks = isinstance(trigger := settings.preset.schedule(None).trigger, Checking)
        if isinstance(trigger, Checking):
            shaping["preset"] = Preset("check", trigger=_EveryDraft(trigger.steps))
        self._secrets, self._understudy = settings.secrets, _Understudy()
        own = Settings.model_construct(model=self._understudy, store=":memory:", **shaping)
        self._sidecar = Sidecar.of(own, live=False)

    def examples(self, history: History) -> Iterator[tuple[Review, Example]]:
        """Yield the reviews that are worth copying: no fault, refusal or bad mark, and every quote found."""
        caller, understudy, sent = Caller(scope=history.run.scope), self._understudy, history.reminders
        run = self._sidecar.open_run(history.run.opening, caller, bank=history.inherited)
        drafts, bad = _drafts(history) if self._checks else {}, _marked_bad(history)

        def record_until(end: int | None) -> None:
            for step in history.run.steps[run.next_step - 1 : end]:
                run.record(step, reminders=[reminder for before, reminder in sent if before == run.next_step])

        for review in history.reviews:
            reads = review.read >= review.before_step - 1  # or else it only recalled what the scope knows
            if review.model == CUE or (review.fault and not review.operations):
                continue
            if not (reads or any(operation.changes for operation in review.operations)):
                continue
            record_until(review.before_step - 1)
            understudy.review, understudy.examples = review, []
            # A decision about a draft makes no sense without it, so then only the bank is brought up to date.
            lacks_draft = _judged_a_draft(review) and review.id not in drafts
            if draft := drafts.get(review.id):
                reminder = run.check(draft, everything)
            else:
                force = _decided(review) and not lacks_draft
                reminder = run.before_call(
                    everything, force="review" if force else "update", shows_drafts=bool(drafts)
                )
            if reminder and not review.stopped:
                reminder.cancel(review.silence or LATE)  # the stored run says if and when the agent read it
            if lacks_draft or review.id in bad or not _flawless(review):
                continue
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


def _drafts(history: History) -> dict[str, Turn]:
    """Return the draft that each review judged, by the review's id, where that is known.

    A review stores its draft only with a reminder. Otherwise it let the draft through, which so became the
    step, unless the agent drafted that step again.
    """
    last_tries = {r.before_step: r for r in history.reviews if r.cause in _OF_DRAFTS}
    steps = history.run.steps
    passed = {r.id: steps[step - 1].reply for step, r in last_tries.items() if step <= len(steps)}
    judged = filter(_judged_a_draft, history.reviews)
    return {review.id: draft for review in judged if (draft := review.draft or passed.get(review.id))}


def _marked_bad(history: History) -> set[str]:
    """A reminder that went out with a later one shares that one's mark."""
    spoke = [review for review in history.reviews if review.reminder]
    joined = (
        first for first, then in pairwise(spoke) if first.silence == PASSED_ON and then.feedback == "bad"
    )
    return {review.id for review in spoke if review.feedback == "bad"} | {review.id for review in joined}


def _decided(review: Review) -> bool:
    return any(operation.tool in DECISIONS for operation in review.operations)


def _judged_a_draft(review: Review) -> bool:
    """A backlog takes several reviews of one cause, and only the one that decides sees the draft."""
    return review.cause in _OF_DRAFTS and _decided(review)


def _flawless(review: Review) -> bool:
    return not review.fault and not any(
        operation.refused or (operation.saved and operation.saved.source == "inferred")
        for operation in review.operations
    )
