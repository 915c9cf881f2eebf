"""How often the holdout's 95% interval covers the true difference, and how often it finds a real gain."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from memagent.store.measuring import Trial, holdout

from .figures import Figure

REPEATS = 2000
_LEAST_COVERAGE = 0.98  # of 95%, which leaves room for the simulation's own error


@dataclass(frozen=True)
class Traffic:
    """Each scope draws its own pass rate and its own gain, evenly within a spread around the means."""

    sizes: Sequence[int]  # the number of runs in each scope
    rate: float = 0.5  # without memory
    gain: float = 0.0
    held_out: float = 0.5
    rate_spread: float = 0.0
    gain_spread: float = 0.0
    of_all_scopes: bool = False  # the truth is the mean gain of scopes to come, and not that of these runs


_DOMINANT, _FEW, _SOME, _MANY = [320, *[2] * 40], [133] * 3, [100] * 12, [4] * 100
_uneven = partial(Traffic, rate=0.45, rate_spread=0.2, gain_spread=0.15)
CASES = {
    "30 runs": Traffic([30]),
    "400 runs, no gain": Traffic([400]),
    "400 runs, a gain of 15 points": Traffic([400], gain=0.15),
    "4,000 runs, a gain of 5 points": Traffic([4000], gain=0.05),
    "100 runs, 2% pass": Traffic([100], rate=0.02),
    "400 runs, 97% pass, a gain of 2 points": Traffic([400], rate=0.97, gain=0.02),
    "100 runs, a 10% holdout": Traffic([100], held_out=0.1),
    "400 runs, a 10% holdout, 95% pass": Traffic([400], rate=0.95, held_out=0.1),
    "400 runs, a 10% holdout, a gain of 25 points": Traffic([400], gain=0.25, held_out=0.1),
    "one scope with 320 of 400 runs, no gain": _uneven(_DOMINANT, gain_spread=0),
    "one scope with 320 of 400 runs, a gain of 20 points": _uneven(_DOMINANT, gain=0.2),
    "3 scopes of 133 runs, no gain": _uneven(_FEW, gain_spread=0),
    "3 scopes of 133 runs, a gain of 20 points": _uneven(_FEW, gain=0.2),
    "12 scopes of 100 runs, no gain on average": _uneven(_SOME, of_all_scopes=True),
    "12 scopes of 100 runs, a gain of 20 points": _uneven(_SOME, gain=0.2, of_all_scopes=True),
    "100 scopes of 4 runs, no gain on average": _uneven(_MANY, of_all_scopes=True),
    "100 scopes of 4 runs, a gain of 20 points": _uneven(_MANY, gain=0.2, of_all_scopes=True),
}


def simulate(traffic: Traffic, repeats: int) -> tuple[float, float]:
    """Return the shares of experiments whose interval covers the truth, and that say that memory helped."""
    chance, covered, helped = random.Random(26), 0, 0
    for _ in range(repeats):
        trials, gains = [], 0.0
        for scope, size in enumerate(traffic.sizes):
            rate = traffic.rate + chance.uniform(-1, 1) * traffic.rate_spread
            gain = traffic.gain + chance.uniform(-1, 1) * traffic.gain_spread
            gains += gain * size
            for _ in range(size):
                held_out = chance.random() < traffic.held_out
                trials.append(Trial(str(scope), held_out, chance.random() < rate + gain * (not held_out)))
        truth = traffic.gain if traffic.of_all_scopes else gains / len(trials)
        result = holdout(trials)
        assert result
        low, high = result["interval"] or (-1, 1)
        covered += low <= truth <= high
        helped += result["verdict"].startswith("Memory helped")
    return covered / repeats, helped / repeats


def measure() -> Iterator[Figure]:
    for name, traffic in CASES.items():
        covered, helped = simulate(traffic, REPEATS)
        note = f"says that memory helped in {helped:.1%} of {REPEATS:,} experiments"
        yield Figure(f"covers the truth: {name}", 100 * covered, 95, "%", _LEAST_COVERAGE, True, note)
