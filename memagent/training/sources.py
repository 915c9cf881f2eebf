"""Make examples from stored runs: those of a store, of an ablation's trials, or of a teacher."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .._support.text import digest
from ..errors import SettingsError, StoreError
from ..evaluation import hard
from ..evaluation.conditions import PRODUCT
from ..evaluation.runner import rows_in
from ..memory.history import History
from ..models.rules import Rules
from ..settings import Settings
from ..store import reads
from ..store.database import Database
from . import draft_teacher
from .examples import Example, Origin
from .reenactment import Reenactment
from .teacher import Flawless, Lesson, curriculum


class Material(NamedTuple):
    """Runs that belong together, in their order: those of one trial or one scope, or a single one."""

    task: str
    histories: list[History]
    family: str = ""
    origin: Origin | None = None
    only_passed: bool = False  # the other runs are still gone through, for what they left in the scope

    @property
    def by_a_model(self) -> bool:
        return any(r.model != Rules.name and r.operations for h in self.histories for r in h.reviews)

    def examples(self, settings: Settings) -> Iterator[Example]:
        reenactment, by_a_model = Reenactment(settings), self.by_a_model
        numbers = {r.id: n for n, r in enumerate(r for history in self.histories for r in history.reviews)}
        for history in self.histories:
            for review, example in reenactment.examples(history):
                if (self.only_passed and not history.passed) or (by_a_model and review.model == Rules.name):
                    continue
                origin = self.origin and self.origin.model_copy(update={"review": numbers[review.id]})
                about = {"task": self.task or digest(history.run.task)[:12], "family": self.family}
                yield example.model_copy(update=about | {"origin": origin})


def from_store(location: str, *, only_passed: bool = False) -> list[Material]:
    by_scope: dict[str, list[History]] = {}
    for history in _histories(location):
        by_scope.setdefault(history.run.scope or history.run.id, []).append(history)
    kept = [runs for runs in by_scope.values() if not only_passed or any(run.passed for run in runs)]
    if only_passed and not kept:
        raise SettingsError("no run in the store is recorded as passed, so --passed leaves none")
    return [Material("", histories, only_passed=only_passed) for histories in kept]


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


def from_hard_suite(tasks: int, seed: int, distances: Sequence[int] = ()) -> Iterator[Material]:
    """Only the tuning split is taught, so that the reporting split can measure the result."""
    for number in range(seed, seed + tasks):
        scene = hard.scene("tuning", number, distances or hard.DISTANCES)
        yield Material(scene.id, [draft_teacher.play(scene)], scene.family)


def _histories(location: str) -> Iterable[History]:
    """The oldest first."""
    database = Database(location, patience=30)
    if not database.exists:
        raise StoreError(f"there is no store at {database.location}")
    with database.transaction() as db:
        return [history for run in reads.run_ids(db) if (history := reads.history(db, run))]
