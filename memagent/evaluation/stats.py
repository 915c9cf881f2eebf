"""The statistics. The task is the unit: repeats of one task are not independent."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.stats import t

CONFIDENCE = 0.95

Outcomes = Mapping[str, Sequence[bool]]  # by task, one for each repeat


class Difference(NamedTuple):
    mean: float
    low: float
    high: float


def mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return fmean(values) if values else None


def pass_at_1(outcomes: Outcomes) -> float | None:
    return mean(map(fmean, outcomes.values()))


def pass_hat_k(outcomes: Outcomes, k: int) -> float | None:
    """The chance that `k` repeats of a task all pass."""
    return mean(math.comb(sum(passed), k) / math.comb(len(passed), k) for passed in outcomes.values())


def paired(ours: Outcomes, theirs: Outcomes) -> Difference | None:
    """Student's t interval over the tasks' own differences."""
    differences = [fmean(ours[task]) - fmean(theirs[task]) for task in ours if task in theirs]
    if not differences:
        return None
    n, centre, tail = len(differences), fmean(differences), (1 - CONFIDENCE) / 2
    half = float(t.ppf(1 - tail, n - 1)) * stdev(differences) / math.sqrt(n) if n > 1 else 0.0
    # When nearly all differences are equal, that interval shrinks to nothing. It may never claim more than
    # tasks that all agree would: this share of tasks could lie at the far end and still have gone unseen.
    unseen, best, worst = 1 - tail ** (1 / n), max(differences), min(differences)
    low = min(centre - half, best - unseen * (1 + best))
    high = max(centre + half, worst + unseen * (1 - worst))
    return Difference(centre, max(low, -1.0), min(high, 1.0))
