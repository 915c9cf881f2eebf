"""Public benchmarks as task sources for `memagent ablate`. See docs/evaluation.md.

Each benchmark has two modules. One describes it and says what is not installed. Only the other imports the
benchmark's code.
"""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from memagent.errors import SettingsError
from memagent.evaluation.plan_file import first_problem
from memagent.evaluation.stage import Benchmark

from .tau2_bench import Tau2Bench
from .terminal_bench import TerminalBench

_SOURCES: dict[str, type[Tau2Bench | TerminalBench]] = {
    "tau2-bench": Tau2Bench,
    "terminal-bench": TerminalBench,
}


def named(table: dict[str, Any], plan: str, checkout: Path | None) -> Benchmark:
    """Return the benchmark that a plan file's table `[benchmark]` describes."""
    if not (source := _SOURCES.get(str(table.get("name")))):
        raise SettingsError(f"in the plan {plan}, benchmark.name must be {' or '.join(_SOURCES)}")
    if not checkout:
        raise SettingsError(f"give --checkout, the folder of your clone of {source.REPOSITORY}")
    if not checkout.is_dir():
        raise SettingsError(f"there is no folder {checkout}; clone {source.REPOSITORY}")
    if "checkout" in table:
        raise SettingsError(f"in the plan {plan}, benchmark.checkout is not a known key; use --checkout")
    try:
        return source(**table, checkout=str(checkout.resolve()))
    except ValidationError as error:
        raise SettingsError(f"in the plan {plan}, {first_problem(error, 'benchmark')}") from None
