"""From rows to figures. A crashed trial counts as failed; a skipped one does not count."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from statistics import fmean
from typing import NamedTuple, TypeVar

from .._support.usage import Usage
from . import stats
from .conditions import BASELINE, PLAIN_RETRIEVAL
from .plan_file import Published
from .stage import CONTROL
from .trial import IGNORED, MISTIMED, NEVER_STORED, NOT_FOUND, Row

G = TypeVar("G")

_LOSSES = (NEVER_STORED, NOT_FOUND, MISTIMED, IGNORED)
# What the report's columns mean, by a pattern for the column's heading.
_MEANINGS = {
    r"against \S+": "the gain in points on the tasks that both ran, with its 95% interval",
    "gap closed": "how much of the way from no memory to the oracle, which is handed the fact",
    "value in request": "how often the deciding request held the value that was needed, controls aside",
    "silent on controls": "choices with no reminder, in the tasks that need none",
    "added characters": "of reminders in the requests at which the agent chose, a trial",
    "memory calls": "to the memory model, a trial",
    "memory cost": "US dollars for those calls, a trial",
    "crashed": "trials that ended in an error; they count as failed",
    "pass@1": "the chance that one trial of a task passes",
    r"pass\^\d+": "the chance that all of a task's repeats pass",
    "macro": "the mean over the families of tasks",
    "micro": "the mean over trials",
    "subtasks passed": "the share of a task's parts that passed",
    r"subtask \d+": "success at the part in that position",
    r"distance \d+": "success with that many steps between the fact and its use",
    "benefit": "trials that pass where bm25 fails",
    "tax": "trials that fail where bm25 passes",
    "reminders": "sent in a trial, at scripted steps too",
    "stopped drafts": "replies that a reminder stopped before they were carried out, a trial",
    "reminded steps": "the share of steps with a reminder",
    "precision": "the share of reminders that held the needed fact at a step that needed it",
    "silent on control steps": "all steps with no reminder, in the tasks that need none",
    "controls lost": "trials of those tasks that fail, though the baseline passes them",
    NEVER_STORED: "memory did not keep it. Code looks for the fact's words, so a paraphrase counts as absent",
    NOT_FOUND: "memory kept it, but no reminder held it",
    MISTIMED: "a reminder held it, but not in the deciding request, which in your own suite is the last",
    IGNORED: "a reminder in the deciding request held it",
    "fresh": "input tokens of the memory model that were not cached",
    "cached": "those that were",
    "output": "its output tokens",
    "waited": "by the agent, for reviews",
    "time": "of the whole trial",
    "retried": "trials that were started again after a kill or a crash",
    "skipped": "tasks that state no fact for the oracle or the placebo; they do not count",
    "memory faults": "reviews that failed",
    "scorer": "code; judge, if a model grades; request, if there was no agent model",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    @property
    def terms(self) -> dict[str, str]:
        """Explain the table's columns. Those of one kind, such as the distances, are explained once."""
        found = {}
        for pattern, meaning in _MEANINGS.items():
            if name := next((name for name in self.header if re.fullmatch(pattern, name)), None):
                found[name] = meaning
        return {name: found[name] for name in self.header if name in found}

    def without_empty_columns(self) -> "Table":
        kept = [n for n in range(len(self.header)) if any(row[n] for row in self.rows)]
        return Table(
            self.title, [self.header[n] for n in kept], [[row[n] for n in kept] for row in self.rows]
        )


class Parting(NamedTuple):
    """Where a trial whose outcome differs from the baseline's first acted differently."""

    ours: Row
    theirs: Row
    step: int | None


class Results:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.conditions = list(dict.fromkeys(row.condition for row in rows))
        self.baseline = BASELINE if BASELINE in self.conditions else self.conditions[0]
        self.repeats = max(row.repeat for row in rows)
        self._counted = _grouped((row for row in rows if row.status != "skipped"), lambda row: row.condition)

    def of(self, condition: str, family: str | None = None) -> list[Row]:
        return [row for row in self._counted.get(condition, ()) if family in (None, row.family)]

    def outcomes(self, condition: str, family: str | None = None) -> stats.Outcomes:
        by_task = _grouped(self.of(condition, family), lambda row: row.task)
        return {task: [row.passed for row in rows] for task, rows in by_task.items()}

    def difference(self, condition: str, other: str | None = None) -> stats.Difference | None:
        """On the tasks that both have. By default the other is the baseline."""
        other = other or self.baseline
        return None if condition == other else stats.paired(self.outcomes(condition), self.outcomes(other))

    def rates(self, *conditions: str) -> list[float]:
        """The pass@1 of each on the tasks that all of them have; empty if there are none."""
        outcomes = [*map(self.outcomes, conditions)]
        shared = [task for task in outcomes[0] if all(task in other for other in outcomes)]
        return [fmean(fmean(own[task]) for task in shared) for own in outcomes if shared]

    def passed(self, condition: str) -> str:
        rows = self.of(condition)
        return f"{sum(row.passed for row in rows)} of {len(rows)}"

    def silence_on_controls(self, condition: str) -> float | None:
        rows = self.of(condition, CONTROL)
        return _share(sum(r.choices - r.reminded_choices for r in rows), sum(r.choices for r in rows))

    def memory(self, condition: str) -> Usage:
        return sum((row.memory for row in self.of(condition)), Usage())

    def mean(self, condition: str, figure: Callable[[Row], float | None]) -> float | None:
        """Over the trials that have this figure."""
        return stats.mean(value for value in map(figure, self.of(condition)) if value is not None)

    def pairs(self, condition: str, other: str) -> list[tuple[Row, Row]]:
        theirs = {(row.task, row.repeat): row for row in self.of(other)}
        return [
            (row, theirs[row.task, row.repeat])
            for row in self.of(condition)
            if (row.task, row.repeat) in theirs
        ]

    def partings(self) -> Iterator[Parting]:
        for ours, theirs in (pair for name in self.conditions for pair in self.pairs(name, self.baseline)):
            if ours.passed != theirs.passed:
                steps = enumerate(zip_longest(ours.actions, theirs.actions), 1)
                yield Parting(ours, theirs, next((step for step, (a, b) in steps if a != b), None))

    def tables(self) -> list[Table]:
        families = list(dict.fromkeys(row.family for row in self.rows))
        depths = range(max(len(row.subtasks) for row in self.rows))
        distances = sorted({row.distance for row in self.rows if row.distance is not None})
        quality = ["passed", "crashed", "pass@1", f"pass^{self.repeats}", f"against {self.baseline}"]
        reminders = ["reminders", "stopped drafts", "reminded steps", "precision"]
        reminders += ["silent on control steps", "silent on controls", "controls lost"]
        spent = [
            "agent calls",
            "agent tokens",
            "agent cost",
            "memory calls",
            "fresh",
            "cached",
            "output",
            "memory cost",
            "waited",
            "time",
        ]
        columns: list[tuple[str, list[str], Callable[[str], list[str]]]] = [
            ("Success", [*quality, "macro", "micro"], self._success),
            (
                "By family",
                families,
                lambda c: [percent(stats.pass_at_1(self.outcomes(c, f))) for f in families],
            ),
            (
                "Progress and depth",
                [
                    "subtasks passed",
                    *(f"subtask {d + 1}" for d in depths),
                    *(f"distance {d}" for d in distances),
                ],
                lambda c: self._progress(c, depths, distances),
            ),
            (
                "Against plain retrieval",
                [f"against {PLAIN_RETRIEVAL}", "benefit", "tax"],
                self._against_retrieval,
            ),
            ("Reminders", reminders, self._reminders),
            ("Where the fact of a failed trial was lost", [*_LOSSES], self._losses),
            ("Cost of a trial", spent, self._cost),
            ("Marks", ["retried", "skipped", "memory faults", "memory agent", "scorer"], self._marks),
        ]
        return [
            Table(title, ["condition", *header], [[name, *cells(name)] for name in self.conditions])
            for title, header, cells in columns
            if cells != self._against_retrieval or PLAIN_RETRIEVAL in self.conditions
        ]

    def beside(self, paper: Published) -> Table:
        """The paper's rows as it printed them, each below ours. They are never computed with."""
        names = list(dict.fromkeys(name for figures in paper.passed.values() for name in figures))
        rows = []
        for condition in self.conditions:
            ours = {name: stats.pass_at_1(self.outcomes(condition, name)) for name in names}
            ours |= self._averages(condition)
            tasks = str(len(self.outcomes(condition)))
            rows.append([condition, "this run", tasks, *(percent(ours[name]) for name in names)])
            if theirs := paper.passed.get(condition):
                cells = (percent(theirs[name] / 100) if name in theirs else "" for name in names)
                rows.append([condition, "the paper", str(paper.tasks), *cells])
        title = f"Beside the paper's figures ({paper.source}: {paper.set_up})"
        return Table(title, ["condition", "measured by", "tasks", *names], rows)

    def _averages(self, condition: str) -> dict[str, float | None]:
        rows = self.of(condition)
        by_family = _grouped(rows, lambda row: row.family).values()
        return {
            "macro": stats.mean(fmean(row.passed for row in family) for family in by_family),
            "micro": stats.mean(row.passed for row in rows),
        }

    def _success(self, condition: str) -> list[str]:
        rows, outcomes = self.of(condition), self.outcomes(condition)
        return [
            self.passed(condition),
            str(sum(row.status == "crashed" for row in rows)),
            percent(stats.pass_at_1(outcomes)),
            percent(stats.pass_hat_k(outcomes, self.repeats)),
            interval(self.difference(condition)),
            *map(percent, self._averages(condition).values()),
        ]

    def _progress(self, condition: str, depths: range, distances: list[int]) -> list[str]:
        rows = self.of(condition)
        # A crashed trial has no subtasks of its own; it failed as many as its task's other trials had.
        lengths = {row.task: len(row.subtasks) for row in self.rows if row.subtasks}
        subtasks = [row.subtasks or [False] * lengths.get(row.task, 1) for row in rows]
        shares = [stats.mean(map(fmean, subtasks))]
        shares += [
            stats.mean(passed[depth] for passed in subtasks if len(passed) > depth) for depth in depths
        ]
        shares += [
            stats.mean(row.passed for row in rows if row.distance == distance) for distance in distances
        ]
        return list(map(percent, shares))

    def _against_retrieval(self, condition: str) -> list[str]:
        pairs = self.pairs(condition, PLAIN_RETRIEVAL) if condition != PLAIN_RETRIEVAL else []
        changes = [ours.passed - theirs.passed for ours, theirs in pairs]
        shares = [stats.mean(change > 0 for change in changes), stats.mean(change < 0 for change in changes)]
        return [interval(self.difference(condition, PLAIN_RETRIEVAL)), *map(percent, shares)]

    def _reminders(self, condition: str) -> list[str]:
        rows = self.of(condition)
        judged = [row for row in rows if row.right_reminders is not None]
        precision = _share(
            sum(row.right_reminders or 0 for row in judged), sum(row.reminders for row in judged)
        )
        on_controls = _rate(self.of(condition, CONTROL))
        controls = [pair for pair in self.pairs(condition, self.baseline) if pair[0].family == CONTROL]
        shares = [_rate(rows), precision, None if on_controls is None else 1 - on_controls]
        return [
            number(self.mean(condition, lambda row: row.reminders), 1),
            number(self.mean(condition, lambda row: row.stopped_drafts), 1),
            *map(percent, [*shares, self.silence_on_controls(condition)]),
            str(sum(theirs.passed and not ours.passed for ours, theirs in controls)) if controls else "",
        ]

    def _losses(self, condition: str) -> list[str]:
        lost = Counter(row.lost for row in self.of(condition))
        return [str(lost[where]) for where in _LOSSES]

    def _cost(self, condition: str) -> list[str]:
        rows = self.of(condition)
        agent, memory, n = sum((r.agent for r in rows), Usage()), self.memory(condition), len(rows) or 1
        tokens = [memory.fresh_tokens, memory.cached_tokens, memory.output_tokens]
        return [
            f"{agent.calls / n:.1f}",
            f"{(agent.fresh_tokens + agent.cached_tokens + agent.output_tokens) / n:,.0f}",
            money(agent, n),
            f"{memory.calls / n:.1f}",
            *(f"{count / n:,.0f}" for count in tokens),
            money(memory, n),
            f"{memory.waited_seconds / n:.1f} s",
            f"{sum(row.seconds for row in rows) / n:.1f} s",
        ]

    def _marks(self, condition: str) -> list[str]:
        rows = [row for row in self.rows if row.condition == condition]
        counts = [
            sum(r.retried for r in rows),
            sum(r.status == "skipped" for r in rows),
            sum(r.faults for r in rows),
        ]
        return [
            *map(str, counts),
            ", ".join(sorted({model for row in rows for model in row.models})),
            ", ".join(sorted({row.scorer for row in rows})),
        ]


def percent(share: float | None, places: int = 1) -> str:
    return "" if share is None else f"{share:.{places}%}"


def number(value: float | None, places: int = 0) -> str:
    return "" if value is None else f"{value:,.{places}f}"


def interval(difference: stats.Difference | None) -> str:
    return "{:+.1f} [{:+.1f}, {:+.1f}]".format(*(100 * value for value in difference)) if difference else ""


def money(usage: Usage, trials: int) -> str:
    return "" if not usage.calls else "unknown" if usage.cost is None else f"${usage.cost / trials:.4f}"


def _rate(rows: Sequence[Row]) -> float | None:
    return _share(sum(row.reminded_steps for row in rows), sum(len(row.actions) for row in rows))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _grouped(rows: Iterable[Row], group: Callable[[Row], G]) -> dict[G, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[group(row)].append(row)
    return grouped
