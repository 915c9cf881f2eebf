"""memagent stats"""

from collections.abc import Iterable, Iterator

import typer
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from .._support.text import counted
from ..wire.shapes import Json
from . import options
from .console import console, dollars, excerpt, print_json, styled

_MOST_ROWS = 10
_COUNTS = {
    "runs": "runs",
    "reminders": "sent",
    "shadow_reminders": "would-be",
    "drafts_stopped": "stopped",
    "faults": "faults",
}


def stats(
    context: typer.Context,
    in_scope: options.InScope = None,
    since: options.Since = None,
    until: options.Until = None,
    as_json: options.AsJson = False,
    store: options.NearestStore = None,
) -> None:
    """Sum up what memory did across runs, and what it cost.

    It counts reminders, stops, marks and faults. With a holdout, it says whether memory helped. See
    docs/measuring.md.

    memagent stats --since 7d
    """
    from ..store.stats import stats

    with options.opened(options.settings_of(context)) as db:
        figures = stats(db, options.selection(db, in_scope, since, until))
    if as_json:
        print_json(figures)
    else:
        console().print(Group(*_sections(figures)))


def _sections(figures: Json) -> Iterator[RenderableType]:
    sizes = {"run": figures["runs"], "step": figures["agent_steps"], "review": figures["reviews"]}
    yield styled(", ".join(counted(count, word) for word, count in sizes.items()), "bold")
    if not figures["runs"]:
        return
    yield _totals(figures)
    if figures["holdout"]:
        yield from _holdout(figures["holdout"])
    yield from _section(
        "Behind most bad marks",
        "--with bad --entry KEY",
        ["bad", "good", "scope", "key", "content"],
        [
            [
                it["bad"],
                it["good"],
                "(several)" if it["scope"] is None else it["scope"],
                it["key"],
                it["content"],
            ]
            for it in figures["bad_entries"]
        ],
    )
    yield from _section(
        "Recalled most",
        "--entry KEY",
        ["sent", "would-be", "runs", "scope", "key", "content"],
        [
            [it["reminders"], it["shadow_reminders"], it["runs"], it["scope"], it["key"], it["content"]]
            for it in figures["entries"]
        ],
    )
    yield from _section(
        "Silence",
        "--silence CAUSE",
        ["reviews", "runs", "cause", ""],
        [[it["reviews"], it["runs"], it["cause"], _more(it, "meaning")] for it in figures["silences"]],
    )
    yield from _section(
        "Faults",
        "--fault CAUSE",
        ["reviews", "runs", "cause", "the newest"],
        [[it["reviews"], it["runs"], it["cause"], _more(it, "newest")] for it in figures["fault_causes"]],
    )
    headers, period = [*_COUNTS.values(), "cost", "waited"], figures["period"]
    times = [[it["label"], *_amounts(it)] for it in reversed(figures["by_time"]) if it["runs"]]
    yield from _section(f"By {period}", "--since WHEN --until WHEN", [period, *headers], times)
    if any(it["scope"] for it in figures["by_scope"]):
        scopes = [[it["scope"] or "(none)", *_amounts(it)] for it in figures["by_scope"]]
        yield from _section("By scope", "--scope S", ["scope", *headers], scopes)


def _totals(figures: Json) -> Group:
    usage = figures["usage"]
    waited, unpriced = usage["waited_seconds"], "unknown" if usage["calls"] else "none"
    table = Table.grid(Column(), Column(justify="right"), Column(), padding=(0, 2))
    for name, value, flags in [
        ("reminders sent", f"{figures['reminders']:,}", "--with sent"),
        ("would-be reminders", f"{figures['shadow_reminders']:,}", "--with shadow"),
        ("drafts stopped", f"{figures['drafts_stopped']:,}", "--with stopped"),
        *_marks(figures),
        ("faults", f"{figures['faults']:,}", "--with faults"),
        ("cost", dollars(usage["cost"]) or unpriced, "--sort cost"),
        ("the agent waited", f"{waited:,.1f} s", "--sort waiting"),
    ]:
        table.add_row(name, styled(value, "bold"), _hint(flags))
    return Group(table, *map(styled, _findings(figures)))


def _marks(figures: Json) -> Iterator[tuple[str, str, str]]:
    if figures["good_share"]:
        for mark, count in figures["feedback"].items():
            yield f"marked {mark}", f"{count:,}", f"--with {mark}"
        unmarked = figures["reminders"] + figures["shadow_reminders"] - sum(figures["feedback"].values())
        yield "not marked", f"{unmarked:,}", "--with unmarked"


def _findings(figures: Json) -> Iterator[str]:
    if good := figures["good_share"]:
        share, (low, high) = good["share"], good["interval"]
        yield f"Of the marked reminders, {share:.0%} are good (95% interval: {low:.0%} to {high:.0%})."
    if any((stops := figures["stops"]).values()):
        changed, insisted = counted(stops["changed"], "time"), counted(stops["insisted"], "time")
        yield f"After a stop, the agent changed course {changed} and insisted {insisted}."
    if cost := figures["bill"]["per_1000_runs"]:
        share = figures["bill"]["share_of_agent"]
        of_agent = "" if share is None else f", which is {share:.1%} of what the agent itself costs"
        yield f"Memory costs ${cost:,.2f} per 1,000 runs{of_agent}."


def _holdout(holdout: Json) -> Iterator[RenderableType]:
    table = Table("", box=None, pad_edge=False, header_style="dim")
    for header in ("with an outcome", "passed", "pass rate", "no outcome"):
        table.add_column(header, justify="right")
    for side, unknown in holdout["no_outcome"].items():
        runs, passed = holdout[side]["runs"], holdout[side]["passed"]
        rate = f"{passed / runs:.1%}" if runs else ""
        table.add_row(side.replace("_", " "), f"{runs:,}", f"{passed:,}", rate, f"{unknown:,}")
    yield Text.assemble(styled("\nHoldout  ", "bold"), styled("memagent outcome --file FILE", "dim"))
    yield table
    if holdout["interval"]:
        difference, low, high = (f"{100 * it:+.1f}" for it in (holdout["difference"], *holdout["interval"]))
        yield styled(f"The difference is {difference} percentage points (95% interval: {low} to {high}).")
    yield styled(holdout["verdict"], "bold")


def _amounts(totals: Json) -> list[object]:
    usage = totals["usage"]
    return [*(totals[name] for name in _COUNTS), dollars(usage["cost"]), f"{usage['waited_seconds']:,.1f} s"]


def _more(item: Json, field: str) -> str:
    return "" if item[field] == item["cause"] else str(item[field])


def _section(
    title: str, flags: str, headers: list[str], rows: list[list[object]]
) -> Iterable[RenderableType]:
    if not rows:
        return []
    table = Table(box=None, pad_edge=False, header_style="dim")
    for header, cell in zip(headers, rows[0], strict=True):
        is_amount = isinstance(cell, int) or header in ("cost", "waited")
        table.add_column(header, justify="right" if is_amount else "left", overflow="fold")
    for row in rows[:_MOST_ROWS]:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else excerpt(str(cell), 160) for cell in row))
    more = [styled("… and more, which --json has", "dim")] if len(rows) > _MOST_ROWS else []
    return [Text.assemble(styled(f"\n{title}  ", "bold"), _hint(flags)), table, *more]


def _hint(flags: str) -> Text:
    """How to list the runs behind a figure."""
    return styled(f"memagent runs {flags}", "dim")
