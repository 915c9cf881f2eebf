"""Report the results: as one sentence and one table, as trials.parquet, and as report.html."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pyarrow
import pyarrow.parquet
from jinja2 import Environment, PackageLoader, StrictUndefined

from .._support.text import counted
from . import stats
from .conditions import BASELINE, CONDITIONS, ORACLE, PLACEBO
from .figures import Results, Table, interval, money, number, percent
from .plan import write_whole
from .stage import NO_AGENT
from .trial import Row
from .verdict import Verdict

_NO_AGENT = "with no agent model, a task passes if the request held the value"


def sentence(results: Results) -> str:
    """Which condition won, by how much, how surely, and at what cost."""
    baseline, ranked = results.baseline, _ranked(results)
    if not ranked or not (gain := results.difference(ranked[0])):
        return f"No condition can be compared with {baseline}, which passed {results.passed(baseline)}."
    best = ranked[0]
    ours, theirs = results.rates(best, baseline)
    tasks = len(results.outcomes(best).keys() & results.outcomes(baseline).keys())
    if gain.low > 0:
        opening = f"{best} won: it"
    else:
        opening = f"No condition clearly beat {baseline}: the best, {best},"
    parts = [
        f"{opening} passed {ours:.0%} of {counted(tasks, 'task')} "
        f"against {theirs:.0%} under {baseline} ({_points(gain)})",
        *(_lead(results, best, second) for second in ranked[1:2] if gain.low > 0),
        f"at a cost of {_cost(results, best)} a trial",
    ]
    crashed = sum(row.status == "crashed" for row in results.rows)
    caveats = [_NO_AGENT] * (results.rows[0].scorer == NO_AGENT)
    caveats += [f"crashes count as failures, and there were {crashed}"] * bool(crashed)
    faults = sum(row.faults for row in results.rows)
    caveats += [f"memory faults may hide a gain, and there were {faults}"] * bool(faults)
    return "; ".join([", ".join(parts), *caveats]) + "."


def table(results: Results) -> Table:
    header = ["condition", "passed", f"against {results.baseline}", "gap closed", "value in request"]
    header += ["silent on controls", "added characters", "memory calls", "memory cost"]
    return Table("", header, [_line(results, name) for name in results.conditions]).without_empty_columns()


def _line(results: Results, name: str) -> list[str]:
    memory, trials = results.memory(name), len(results.of(name))
    return [
        name,
        results.passed(name),
        interval(results.difference(name)),
        percent(_gap_closed(results, name), 0),
        percent(results.mean(name, lambda row: row.in_request), 0),
        percent(results.silence_on_controls(name), 0),
        number(results.mean(name, lambda row: row.added_characters)),
        number(memory.calls / trials, 1) if memory.calls else "",
        money(memory, trials) if memory.cost is not None else "",
    ]


def _ranked(results: Results) -> list[str]:
    """The best first, on the tasks that all have; among equals, the cheapest. A bound wins only alone."""
    others = [name for name in results.conditions if name != results.baseline and results.of(name)]
    if not (rivals := [name for name in others if name not in (ORACLE, PLACEBO)] or others):
        return []
    rates = dict(zip(rivals, results.rates(*rivals), strict=False))

    def merit(name: str) -> tuple[float | None, ...]:
        calls = results.mean(name, lambda row: row.memory.calls)
        return -rates.get(name, 0), calls, results.mean(name, lambda row: row.added_characters)

    return sorted(rivals, key=merit)


def _lead(results: Results, best: str, second: str) -> str:
    lead = results.difference(best, second)
    assert lead, "conditions that are no bounds share their first tasks"
    if lead.mean == 0:
        return f"and is level with {second}"
    return f"{'and is' if lead.low > 0 else 'but is not'} clearly ahead of {second} ({_points(lead)})"


def _points(difference: stats.Difference) -> str:
    gain, low, high = (f"{100 * value:+.0f}" for value in difference)
    return f"{gain} point{'s' * (gain[1:] != '1')}, 95% interval {low} to {high}"


def _cost(results: Results, name: str) -> str:
    memory, trials = results.memory(name), len(results.of(name))
    price = "price unknown" if memory.cost is None else money(memory, trials)
    costs = [f"{memory.calls / trials:.1f} memory calls ({price})" if memory.calls else "no memory calls"]
    if memory.extra_agent_calls:
        costs.append(f"{memory.extra_agent_calls / trials:.1f} stopped drafts")
    return (
        f"{', '.join(costs)} and {number(results.mean(name, lambda r: r.added_characters))} added characters"
    )


def _gap_closed(results: Results, name: str) -> float | None:
    if name in (BASELINE, ORACLE) or not (rates := results.rates(name, BASELINE, ORACLE)):
        return None
    ours, least, most = rates
    return (ours - least) / (most - least) if most > least else None


def write_parquet(rows: Sequence[Row], file: Path) -> None:
    table = pyarrow.Table.from_pylist([asdict(row) for row in rows]).flatten()
    pyarrow.parquet.write_table(
        table.rename_columns([name.replace(".", "_") for name in table.column_names]), file
    )


def write_html(
    results: Results, sentence: str, tables: Sequence[Table], verdicts: Sequence[Verdict], folder: Path
) -> None:
    """The first table is the headline's."""
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    points = [
        {
            "name": name,
            "about": CONDITIONS[name].about,
            "passed": stats.pass_at_1(results.outcomes(name)) or 0,
            "difference": results.difference(name),
        }
        for name in results.conditions
    ]
    plan = (folder / "plan.json").read_text(encoding="utf-8")
    page = environment.get_template("report.html").render(
        results=results, sentence=sentence, tables=tables, verdicts=verdicts, points=points, plan=plan
    )
    write_whole(folder / "report.html", page)
