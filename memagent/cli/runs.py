"""memagent runs, memagent show"""

from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from typing import Annotated

import typer
from rich.table import Column, Table
from typer import Option

from .. import records
from ..memory.history import Summary
from ..viewer.data import titles
from . import options
from .console import complain, console, dollars, excerpt, print_json
from .help_page import RareOption
from .timeline import timeline


class Had(StrEnum):
    reminders = "reminders"
    sent = "sent"
    shadow = "shadow"
    stopped = "stopped"
    faults = "faults"
    unmarked = "unmarked"
    good = "good"
    bad = "bad"


class Order(StrEnum):
    started = "started"
    cost = "cost"
    waiting = "waiting"
    reminders = "reminders"


def runs(
    context: typer.Context,
    in_scope: options.InScope = None,
    since: options.Since = None,
    until: options.Until = None,
    had: Annotated[
        list[Had] | None,
        Option(
            "--with",
            metavar="KIND",
            help="Take only the runs that have this: `reminders` of any kind, ones that were `sent`, "
            "ones that `shadow` mode kept back, `stopped` drafts, `faults`, or reminders that are "
            "`unmarked`, `good` or `bad`. The flag can be repeated.",
        ),
    ] = None,
    entry: Annotated[
        str,
        RareOption(
            metavar="KEY", help="Take only the runs in which a reminder cited the entry with this key."
        ),
    ] = "",
    silence: Annotated[
        str,
        RareOption(
            metavar="CAUSE",
            help="Take only the runs in which memory was silent for this cause, as `memagent stats` "
            "names it.",
        ),
    ] = "",
    fault: Annotated[
        str,
        RareOption(
            metavar="CAUSE",
            help="Take only the runs with a fault of this cause, as `memagent stats` names it.",
        ),
    ] = "",
    sort: Annotated[
        Order,
        Option(
            metavar="ORDER", help="Sort by `started`, `cost`, `waiting` or `reminders`, the greatest first."
        ),
    ] = Order.started,
    limit: Annotated[int, Option(min=1, help="How many runs to list.")] = 50,
    as_json: options.AsJson = False,
    store: options.NearestStore = None,
) -> None:
    """List the stored runs, the newest first.

    memagent runs
    memagent runs --since 7d --with stopped
    """
    from ..store import reads

    with options.opened(options.settings_of(context)) as db:
        selection = options.selection(db, in_scope, since, until)
        selection = replace(selection, kinds=tuple(had or ()), entry=entry, silence=silence, fault=fault)
        found = reads.summaries(db, limit + 1, selection, order=sort)
    if as_json:
        for summary in found[:limit]:
            print_json(records.summary(summary))
    elif not found:
        complain("there are no such runs")
    else:
        console().print(_table(found[:limit]))
        if len(found) > limit:
            complain("there are more runs; raise --limit to list them")


def _table(found: list[Summary]) -> Table:
    """A column with nothing to say is left out, which leaves a narrow terminal room for the names."""
    table = Table(Column("run", no_wrap=True), Column("started", min_width=10), box=None, pad_edge=False)
    columns = {
        "steps": [str(row.steps) for row in found],
        "reviews": [str(row.reviews) for row in found],
        "reminders": [str(row.reminders) for row in found],
        "would-be": [str(row.shadow_reminders or "") for row in found],
        "stopped": [str(row.drafts_stopped or "") for row in found],
        "faults": [str(row.faults or "") for row in found],
        "cost": [dollars(row.usage.cost) for row in found],
        "waited": [f"{row.usage.waited_seconds:.1f} s" * (row.usage.waited_seconds >= 0.05) for row in found],
    }
    texts = {
        "holdout": [{True: "held out", False: "with memory", None: ""}[row.run.held_out] for row in found],
        "outcome": [{True: "passed", False: "failed", None: ""}[row.passed] for row in found],
        "scope": [excerpt(row.run.scope, 80) for row in found],
        "name or task": [
            excerpt(title, 240 if row.run.name else 80)
            for row, title in zip(found, titles([row.run for row in found]), strict=True)
        ],
    }
    shown = {name: cells for name, cells in (columns | texts).items() if any(cells)}
    for name in shown:
        table.add_column(name, justify="left" if name in texts else "right", overflow="fold")
    for row, *cells in zip(found, *shown.values(), strict=True):
        table.add_row(row.run.id, f"{datetime.fromtimestamp(row.started):%Y-%m-%d %H:%M}", *cells)
    return table


def show(
    context: typer.Context,
    run: Annotated[
        str,
        typer.Argument(
            help="The run: its id, the start of its id, its name (the setting `run_id`), or `last`."
        ),
    ] = "last",
    as_json: options.AsJson = False,
    store: options.NearestStore = None,
) -> None:
    """Show one run: its steps, its reminders and what was saved.

    It also says why memory was silent at each review.

    memagent show last
    """
    from ..store import reads

    with options.opened(options.settings_of(context)) as db:
        history = reads.history(db, reads.resolve(db, run))
    assert history is not None
    if as_json:
        print_json(records.run_with_timeline(history))
    else:
        console().print(timeline(history))
