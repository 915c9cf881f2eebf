"""Estimate from marks and outcomes how well memory works, with 95% intervals.

docs/measuring.md explains the choices.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import NormalDist
from typing import NamedTuple

from ..wire.shapes import Json

_Z = NormalDist().inv_cdf(0.975)
_Z_POWER = NormalDist().inv_cdf(0.8)  # the runs that we ask for show a real difference four times in five
_FEWEST_RUNS = 10  # on each side, before the verdict makes any claim
_MANY_SCOPES = 10
_SMALL_DIFFERENCE = 0.05


class Trial(NamedTuple):
    """One conversation that ran under a holdout."""

    scope: str
    held_out: bool
    passed: bool | None


def good_share(good: int, bad: int) -> Json | None:
    """Return the share of marks that are good, with Wilson's interval."""
    if not (marks := good + bad):
        return None
    centre = (good + _Z**2 / 2) / (marks + _Z**2)
    half = _Z * math.sqrt(good * bad / marks + _Z**2 / 4) / (marks + _Z**2)
    return {
        "share": good / marks,
        "interval": [centre - half if good else 0.0, centre + half if bad else 1.0],
    }


def holdout(trials: Collection[Trial]) -> Json | None:
    """Compare the pass rates with and without memory."""
    if not trials:
        return None
    sides = {
        name: [trial for trial in trials if trial.held_out == held_out]
        for name, held_out in (("with_memory", False), ("without_memory", True))
    }
    judged = {name: [trial for trial in side if trial.passed is not None] for name, side in sides.items()}
    ours, theirs = judged.values()
    figures: Json = {name: {"runs": len(side), "passed": _passes(side)} for name, side in judged.items()}
    figures |= {"difference": None, "interval": None}
    if ours and theirs:
        figures["difference"] = _passes(ours) / len(ours) - _passes(theirs) / len(theirs)
        figures["interval"] = _interval(ours, theirs)
    figures["no_outcome"] = {name: len(sides[name]) - len(judged[name]) for name in sides}
    return figures | {"verdict": _verdict(figures)}


def _passes(side: Sequence[Trial]) -> int:
    return sum(bool(trial.passed) for trial in side)


def _interval(ours: Sequence[Trial], theirs: Sequence[Trial]) -> list[float]:
    """Return Agresti and Caffo's interval for the difference between two pass rates.

    It adds a pass and a fail to each side, and so stays valid for rates near 0 and 1. It is widened if the
    scopes differ from each other more than the runs alone suggest.
    """
    sizes = [len(side) + 2 for side in (ours, theirs)]
    rates = [(_passes(side) + 1) / (len(side) + 2) for side in (ours, theirs)]
    variance = sum(rate * (1 - rate) / size for rate, size in zip(rates, sizes, strict=True))
    centre, half = rates[0] - rates[1], max(_Z * math.sqrt(variance), _half_across_scopes(ours, theirs))
    return [max(centre - half, -1.0), min(centre + half, 1.0)]


def _half_across_scopes(ours: Sequence[Trial], theirs: Sequence[Trial]) -> float:
    """Return half the width of the interval that takes the scopes as a sample of the scopes to come.

    That interval is wider than the one over runs when memory helps some scopes more than others. With too few
    scopes to make a sample, return zero: the result then holds only for the scopes that were seen.
    """
    sizes: defaultdict[str, int] = defaultdict(int)
    pulls: defaultdict[str, float] = defaultdict(float)  # how far each scope moves the difference
    for sign, side in ((1, ours), (-1, theirs)):
        rate = _passes(side) / len(side)
        for trial in side:
            sizes[trial.scope] += 1
            pulls[trial.scope] += sign * (bool(trial.passed) - rate) / len(side)
    # The effective number of scopes, which is lower if their sizes differ.
    scopes = sum(sizes.values()) ** 2 / sum(size**2 for size in sizes.values())
    if round(scopes) < _MANY_SCOPES:
        return 0.0
    students_t = _Z + (_Z**3 + _Z) / (4 * (scopes - 2))  # this approximation is within 1% from ten scopes on
    return students_t * math.sqrt(sum(pull**2 for pull in pulls.values()) * scopes / (scopes - 1))


def _verdict(figures: Json) -> str:
    sizes = [figures[side]["runs"] for side in ("with_memory", "without_memory")]
    if min(sizes) < _FEWEST_RUNS:
        started = [size + more for size, more in zip(sizes, figures["no_outcome"].values(), strict=True)]
        shares = [(count + 1) / (sum(started) + 2) for count in started]
        if min(started) >= _FEWEST_RUNS:
            return (
                "It is too early to tell: too few of the runs have an outcome. `memagent outcome` adds them."
            )
        needed = max((_FEWEST_RUNS - size) / share for size, share in zip(sizes, shares, strict=True))
        return (
            f"It is too early to tell: about {_roughly(needed)} more runs with an outcome are needed "
            f"before each side has {_FEWEST_RUNS}."
        )
    difference, (low, high) = figures["difference"], figures["interval"]
    if low > 0:
        return f"Memory helped: the pass rate was {_points(difference)} higher with it."
    if high < 0:
        return f"Memory harmed: the pass rate was {_points(difference)} lower with it."
    half = (high - low) / 2
    sought = max(abs(difference), min(_SMALL_DIFFERENCE, half))
    needed = sum(sizes) * ((half / _Z * (_Z + _Z_POWER) / sought) ** 2 - 1)
    return (
        f"There is no clear difference yet: about {_roughly(needed)} more runs with an outcome are needed "
        f"to show a difference of {_points(sought)}."
    )


def _roughly(runs: float) -> str:
    whole = max(math.ceil(runs), 2)
    return f"{round(whole, 2 - len(str(whole))):,}"


def _points(share: float) -> str:
    return f"{abs(share) * 100:.1f} percentage points"
