"""Compare memory models from their ablations on a built-in suite, as in docs/results.md.

    python -m benchmarks.training none=rules:none rules=rules:rules-check untrained=untrained tuned=tuned

Each folder is the --out of `memagent ablate` with one condition, or is given as FOLDER:CONDITION. Success is
also given against the first, on the tasks that both ran.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

from memagent.evaluation import stats
from memagent.evaluation.runner import rows_in
from memagent.evaluation.trial import Row
from memagent.memory.history import Review
from memagent.store import reads
from memagent.store.database import Database

SHARES = ["valid operations", "quotes found", "precision", "recall", "success"]


class Share(NamedTuple):
    part: int
    whole: int


class Trial(NamedTuple):
    row: Row
    reviews: list[Review]

    def shares(self) -> list[Share]:
        """In the order of SHARES. A reply that cannot be read counts as one operation that is not valid."""
        row, operations = self.row, [op for review in self.reviews for op in review.operations]
        saved = [op.saved for op in operations if op.saved]
        right, needed = row.right_reminders or 0, 0 if row.family == "control" else row.choices
        return [
            Share(sum(not op.refused for op in operations), len(operations) + row.faults),
            Share(sum(entry.source != "inferred" for entry in saved), len(saved)),
            Share(right, row.reminders),
            Share(right, needed),
            Share(row.passed, 1),
        ]


def trials(source: str) -> Iterator[Trial]:
    folder, _, condition = source.partition(":")
    with Database(f"{folder}/store.db").transaction() as db:
        for row in rows_in(Path(folder)):
            if condition in ("", row.condition):
                histories = filter(None, (reads.history(db, run) for run in row.runs))
                yield Trial(row, [review for history in histories for review in history.reviews])


def wilson(share: float, n: int) -> tuple[float, float]:
    z = NormalDist().inv_cdf((1 + stats.CONFIDENCE) / 2)
    centre, half = share + z * z / (2 * n), z * math.sqrt(share * (1 - share) / n + z * z / (4 * n * n))
    return max(0.0, (centre - half) / (1 + z * z / n)), (centre + half) / (1 + z * z / n)


def pooled(shares: Iterable[Share]) -> str:
    """One task's operations are not independent, so the interval counts each task as one draw."""
    if not (counted := [share for share in shares if share.whole]):
        return ""
    share = sum(part for part, _ in counted) / sum(whole for _, whole in counted)
    return "{:.0f}% [{:.0f}, {:.0f}]".format(*(100 * x for x in (share, *wilson(share, len(counted)))))


def outcomes(played: list[Trial]) -> stats.Outcomes:
    return {row.task: [row.passed] for row, _ in played}


def table(models: dict[str, list[Trial]]) -> Iterator[list[str]]:
    first = next(iter(models))
    yield ["", "tasks", *SHARES, f"against {first}"]
    yield ["---"] * (len(SHARES) + 3)
    for name, played in models.items():
        gain = name != first and stats.paired(outcomes(played), outcomes(models[first]))
        against = "{:+.0f} [{:+.0f}, {:+.0f}]".format(*(100 * x for x in gain)) if gain else ""
        shares = zip(*(trial.shares() for trial in played), strict=True)
        yield [name, str(len(played)), *map(pooled, shares), against]


def main() -> None:
    models = {name: [*trials(source)] for name, source in (given.split("=", 1) for given in sys.argv[1:])}
    if not models or not all(0 < len(played) == len(outcomes(played)) for played in models.values()):
        sys.exit("give NAME=FOLDER for each model, with one trial of each task")
    print(*(f"| {' | '.join(cells)} |" for cells in table(models)), sep="\n")


if __name__ == "__main__":
    main()
