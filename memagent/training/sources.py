"""Make examples from stored runs: those of a store, of an ablation's trials, or of the teacher."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .._support.masking import mask
from .._support.text import digest
from ..errors import SettingsError, StoreError
from ..evaluation.conditions import PRODUCT
from ..evaluation.runner import rows_in
from ..memory.agent import Answer, Question
from ..memory.history import CUE, History, Review
from ..memory.tools import DECISIONS, ToolCall, masked
from ..models.rules import Rules
from ..runtime.messages import everything
from ..runtime.registry import Caller
from ..settings import Settings
from ..sidecar import Sidecar
from ..store import reads
from ..store.database import Database
from .examples import Example, Origin
from .teacher import Flawless, Lesson, curriculum


class Material(NamedTuple):
    """Runs that belong together, in their order: those of one trial or one scope, or a single one."""

    task: str
    histories: list[History]
    family: str = ""
    origin: Origin | None = None

    @property
    def by_a_model(self) -> bool:
        return any(r.model != Rules.name and r.operations for h in self.histories for r in h.reviews)

    def examples(self, settings: Settings) -> Iterator[Example]:
        reenactment = Reenactment(settings)
        numbers = {r.id: n for n, r in enumerate(r for history in self.histories for r in history.reviews)}
        for history in self.histories:
            for review, example in reenactment.examples(history):
                origin = self.origin and self.origin.model_copy(update={"review": numbers[review.id]})
                about = {"task": self.task or digest(history.run.task)[:12], "family": self.family}
                yield example.model_copy(update=about | {"origin": origin})


def from_store(location: str) -> list[Material]:
    by_scope: dict[str, list[History]] = {}
    for history in _histories(location):
        by_scope.setdefault(history.run.scope or history.run.id, []).append(history)
    return [Material("", histories) for histories in by_scope.values()]


def from_trials(folder: Path, *, only_passed: bool) -> list[Material]:
    """The trials in which memagent itself was the memory, and none of its rivals."""
    try:
        rows = rows_in(folder)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SettingsError(f"cannot read the trials in {folder}: {error!r}") from None
    if not rows:
        raise SettingsError(f"{folder} holds no trials; give the --out of `memagent ablate`")
    kept = [row for row in rows if row.condition in PRODUCT and (row.passed or not only_passed)]
    stored = {history.run.id: history for history in _histories(str(folder / "store.db"))}
    found = []
    for row in kept:
        # The folder's store holds every trial, and so no scopes.
        scope = "trial" if row.earlier_runs else ""
        runs = [
            replace(stored[id], run=replace(stored[id].run, scope=scope)) for id in row.runs if id in stored
        ]
        found.append(Material(row.task, runs, row.family))
    return found


def from_teacher(tasks: int, seed: int) -> Iterator[Material]:
    for origin in islice(curriculum(seed), tasks):
        lesson = Lesson(origin, Flawless(origin))
        lesson.play(lesson.teacher)
        histories = [lesson.history(run) for run in lesson.stage.run_ids]
        yield Material(lesson.case.id, histories, origin.family, origin)


def _histories(location: str) -> Iterable[History]:
    """The oldest first."""
    database = Database(location, patience=30)
    if not database.exists:
        raise StoreError(f"there is no store at {database.location}")
    with database.transaction() as db:
        return [history for run in reads.run_ids(db) if (history := reads.history(db, run))]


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
    """Gets back the prompts, which are not stored, by going through a run again with its reviews' answers.

    Give it a scope's runs in their order, so that each finds what the earlier ones left there.
    """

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
            if reminder := run.before_call(
                everything, force="review" if decided else "update", shows_drafts=False
            ):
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
