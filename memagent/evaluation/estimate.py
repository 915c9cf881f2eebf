"""What a plan's trials will cost, before they are run."""

from typing import NamedTuple

from .._support import prices
from .._support.usage import Usage
from .conditions import CONDITIONS
from .plan import Key, Plan, cases, settings_of


class _Size(NamedTuple):
    """The tokens of a typical call."""

    fresh: int
    cached: int
    output: int


_SHORT_REVIEW, _BACKLOG_REVIEW, _LONG_REVIEW = (
    _Size(300, 2100, 120),
    _Size(900, 1800, 120),
    _Size(3000, 7500, 120),
)
_SMALL_REVIEW = _Size(130, 350, 15)
_CHOICE, _LONG_STEP = _Size(250, 0, 20), _Size(8000, 0, 250)


def estimate(plan: Plan, keys: list[Key]) -> str:
    opening = f"{len(keys)} trials to run"
    expected = {key: cases(plan)[key.task].expected_steps for key in keys}
    steps = {key: count for key, count in expected.items() if count is not None}
    if len(steps) < len(keys):
        return (
            f"{opening}. Their cost cannot be known before your agent has run: to measure that of one task, "
            "use --tasks 1 --repeats 1 --details with another --out"
        )
    small = settings_of(plan).small_model
    calls = sum(
        (1 if small and plan.has_scenes else n) * CONDITIONS[key.condition].calls_a_step
        for key, n in steps.items()
        if plan.calls_model(key.condition)
    )
    size = _LONG_REVIEW if plan.benchmark else _BACKLOG_REVIEW if plan.has_scenes else _SHORT_REVIEW
    size = _SMALL_REVIEW if small else size
    opening += f"; estimated of the memory model {_priced(settings_of(plan).model, round(calls), size)}"
    if plan.benchmark:
        agent = _priced(plan.agent, sum(steps.values()), _LONG_STEP)
        return (
            f"{opening}, of the agent {agent}, and the calls of any simulated user or judge. "
            "This assumes a typical run, and may be off by several times"
        )
    return f"{opening}, and of the agent {_priced(plan.agent, len(keys), _CHOICE)}"


def _priced(model: str | None, calls: int, size: _Size) -> str:
    provider, _, name = str(model).partition(":")
    if not (calls and name):
        return "no calls"
    each = prices.price(Usage(1, size.fresh, 0, size.cached, size.output), provider, name, "")
    cost = "price unknown" if each is None else f"${each * calls:,.2f}"
    return f"{calls:,} calls ({calls * sum(size):,} tokens, {cost})"
