"""Play one task under one condition, and boil it down to a row."""

import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from .._support.faults import cause_of
from .._support.masking import mask
from .._support.text import one_line
from .._support.usage import Usage
from ..memory.actions import action_of
from ..memory.agent import MemoryAgent
from ..memory.history import CUE, History
from ..sidecar import Sidecar
from ..store import reads
from ..store.database import Database
from .conditions import BASELINE, CONDITIONS, Parts
from .plan import Key, Plan, cases, memory_agent, settings_of
from .rivals import Rival
from .stage import Place, Stage

NEVER_STORED, NOT_FOUND = "never stored", "stored but not found"
MISTIMED, IGNORED = "recalled at another step", "recalled and ignored"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One line of trials.parquet."""

    task: str
    condition: str
    repeat: int
    passed: bool = False
    status: Literal["done", "crashed", "skipped"] = "done"
    retried: bool = False
    error: str = ""
    family: str
    scorer: str
    distance: int | None
    earlier_runs: bool
    subtasks: list[bool] = field(default_factory=list)
    lost: str = ""  # where the fact of a failed trial was lost, if that can be told
    in_request: bool | None = None  # whether the deciding request held the needed value, if code can tell
    actions: list[str] = field(default_factory=list)  # of all its runs
    reminded_steps: int = 0
    reminders: int = 0
    stopped_drafts: int = 0
    right_reminders: int | None = None  # those that held the needed fact at a step that needed it
    faults: int = 0
    models: list[str] = field(default_factory=list)  # that did its reviews; `rules` joins them at the cap
    choices: int = 0  # steps at which the agent itself acted,
    reminded_choices: int = 0  # and those of them with a reminder
    added_characters: int = 0  # by those reminders
    seconds: float = 0.0
    agent: Usage = field(default_factory=Usage)
    memory: Usage = field(default_factory=Usage)
    runs: list[str] = field(default_factory=list)
    run_steps: list[int] = field(default_factory=list)  # how many of the actions each run has

    @property
    def key(self) -> Key:
        return Key(self.task, self.condition, self.repeat)

    @property
    def outcome(self) -> str:
        return "passed" if self.passed else "failed" if self.status == "done" else self.status

    def place_of(self, action: int) -> Place | None:
        """The run and step of an action, counted from 1 through all runs; None if there is no such action."""
        for run, steps in zip(self.runs, self.run_steps, strict=False):
            if action <= steps:
                return run, action
            action -= steps
        return None


class Trial(NamedTuple):
    row: Row
    histories: list[History]


def blank(plan: Plan, key: Key) -> Row:
    case = cases(plan)[key.task]
    return Row(
        task=key.task,
        condition=key.condition,
        repeat=key.repeat,
        family=case.family,
        scorer=case.scorer,
        distance=case.distance,
        earlier_runs=case.has_earlier_runs,
    )


def play(plan: Plan, key: Key) -> Trial:
    case, condition, row = cases(plan)[key.task], CONDITIONS[key.condition], blank(plan, key)
    if condition.needs_facts and not case.has_facts:
        return Trial(replace(row, status="skipped", error="the task states no fact"), [])
    stage = Stage(key.repeat, plan.calls_model(key.condition))
    started, agent, own = time.monotonic(), None, plan.under(key.condition)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        stage.records = Path(plan.records or folder, key.file_name)
        scope = "trial" if condition.keeps_bank and case.has_earlier_runs else None
        settings = settings_of(own, store=f"{folder}/store.db", scope=scope)
        settings = settings.model_copy(update={"preset": condition.preset})
        if not condition.keeps_bank:  # a rival is asked at every step, and never gives way to `rules`
            settings = settings.model_copy(update={"every": None, "max_cost": math.inf})
        try:
            agent = condition.make(Parts(stage, settings, memory_agent(own)))
            stage.new_sidecar = lambda: Sidecar.of(settings.model_copy(update={"model": agent}), live=False)
            subtasks = case.play(stage)
            row = replace(row, subtasks=subtasks, passed=all(subtasks))
        except (Exception, SystemExit) as error:
            row = replace(row, status="crashed", error=mask(cause_of(error)))
        database = Database(settings.store)
        with database.transaction() as db:
            histories = [history for run in stage.run_ids if (history := reads.history(db, run))]
        database.engine.dispose()
    row = _tallied(replace(row, seconds=time.monotonic() - started), stage, histories, case.has_facts)
    if (
        row.status == "done"
        and not row.passed
        and agent
        and key.condition != BASELINE
        and (holds := case.lost(stage, row.subtasks))
    ):
        row = replace(row, lost=_where_lost(holds, agent, stage, histories))
    return Trial(row, histories)


def _tallied(row: Row, stage: Stage, histories: list[History], has_facts: bool) -> Row:
    sent = _sent(histories)
    right = sum(place in stage.needs and stage.needs[place](note) for place, note in sent)
    reviews = ((history.run.id, review) for history in histories for review in history.reviews)
    return replace(
        row,
        in_request=stage.in_request,
        added_characters=sum(len(r.note) for run, r in reviews if (run, r.sent_before) in stage.choices),
        actions=[one_line(action_of(step.reply), 300) for history in histories for step in history.run.steps],
        reminded_steps=len({place for place, _ in sent}),
        reminders=len(sent),
        stopped_drafts=sum(review.stopped for history in histories for review in history.reviews),
        right_reminders=right if has_facts else None,
        faults=sum(len(history.faults) for history in histories),
        models=sorted({review.model for history in histories for review in history.reviews} - {CUE}),
        choices=len(stage.choices),
        reminded_choices=len(stage.choices & {place for place, _ in sent}),
        agent=stage.agent_usage,
        memory=sum((history.usage for history in histories), Usage()),
        runs=[history.run.id for history in histories],
        run_steps=[len(history.run.steps) for history in histories],
    )


def _sent(histories: list[History]) -> list[tuple[Place, str]]:
    return [
        ((history.run.id, step), reminder.note)
        for history in histories
        for step, reminder in history.reminders
    ]


def _where_lost(
    holds: Callable[[str], bool], agent: MemoryAgent, stage: Stage, histories: list[History]
) -> str:
    needed = [place for place, test in stage.needs.items() if test == holds]
    if recalled := [place for place, note in _sent(histories) if holds(note)]:
        # A reminder leaves the request after its step, so only the one at the deciding step can be ignored.
        return IGNORED if needed and needed[-1] in recalled else MISTIMED
    saved = (op.saved for history in histories for op in history.operations() if op.saved)
    kept = agent.kept() if isinstance(agent, Rival) else "\n".join(f"{e.content}\n{e.quote}" for e in saved)
    return "" if kept is None else NOT_FOUND if holds(kept) else NEVER_STORED
