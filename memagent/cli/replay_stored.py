"""`memagent replay --stored` reviews stored runs again, and reports how their reminders change."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import typer

from .._support.text import counted
from .._support.usage import Usage
from ..comparison import Comparison
from ..errors import MemagentError, SettingsError
from ..memory.history import CUE, History
from ..models.endpoint import Endpoint
from ..models.rules import Rules
from ..replay import replay_stored
from ..settings import Settings
from . import options
from .console import complain, excerpt, print_json, progress, say
from .replay_summary import estimated_cost, estimated_usage, rounded_dollars

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from ..store.selection import Selection

_SECONDS_BETWEEN_LINES = 15.0  # of progress, where there is no terminal for a bar
_FAULTS_BEFORE_STOP = 5  # runs in a row
_LISTS = (
    ("Good reminders that are lost", "gone", "good"),
    ("Bad reminders that are still there", "kept", "bad"),
    ("New reminders", "new", "unmarked"),
    ("Unmarked reminders that are gone", "gone", "unmarked"),
)


def compare(
    context: typer.Context,
    select: Callable[["Connection"], "Selection"],
    *,
    limit: int,
    jobs: int,
    asks: bool,
    as_json: bool,
) -> None:
    from ..store import reads

    # Here `--scope` selects runs, and the model is chosen once the runs are known.
    given = options.settings_of(context, scope=None, model=context.params["model"] or Rules.name)
    with options.opened(given) as db:
        found = reads.summaries(db, limit, select(db))
        histories = [history for one in found if (history := reads.history(db, one.run.id))]
    if not histories:
        raise MemagentError("there are no such runs; `memagent runs` takes the same filters")
    settings = _with_model(context, histories)
    complain(_estimate(settings, histories))
    if asks and settings.model != Rules.name and sys.stdin.isatty() and sys.stderr.isatty():
        typer.confirm("Go on?", abort=True, err=True)
    comparison, interrupted = Comparison(len(histories)), False
    try:
        _run(settings, histories, jobs, comparison)
    except KeyboardInterrupt:
        interrupted = True
    if as_json:
        print_json(comparison.record() | {"model": settings.model})
    else:
        say(*_report(comparison, settings.model))
    if interrupted:
        complain("interrupted; the report covers the runs that were done")
        sys.stdout.flush()
        os._exit(130)  # an orderly exit would wait for the reviews under way, and pay for closing ones
    if comparison.faults:
        complain(f"{counted(len(comparison.faults), 'run')} had a fault: {[*comparison.faults.values()][-1]}")
        raise typer.Exit(1)


def _with_model(context: typer.Context, histories: list[History]) -> Settings:
    """Return the settings with the model that was given, or else with the one that reviewed these runs."""
    if context.params["model"] or os.environ.get("MEMAGENT_MODEL"):
        settings = options.settings_of(context, scope=None)
    else:
        settings = _with_stored_model(context, histories)
    if settings.model == Rules.name and settings.instructions:
        complain("warning: `rules` only matches patterns, and ignores --instructions; give a --model")
    return settings


def _with_stored_model(context: typer.Context, histories: list[History]) -> Settings:
    reviews = [r for history in histories for r in history.reviews if r.model not in (CUE, Rules.name)]
    names = sorted({review.model for review in reviews}) or [Rules.name]
    reviewed_by = f"these runs were reviewed by {' and '.join(names)}"
    try:
        (name,) = names
        Settings.load(model=name)
    except (ValueError, SettingsError):
        raise MemagentError(f"{reviewed_by}: say which model to try, with --model PROVIDER:NAME") from None
    settings = options.settings_of(context, scope=None, model=name)
    usage = sum((review.usage for review in reviews), Usage())
    # Only a server on a private network has no price and no assumed one. Its runs must not go elsewhere.
    was_private = usage.fresh_tokens and usage.cost is None and not usage.assumed_cost
    if was_private and not Endpoint.of(settings).server:
        raise MemagentError(f"{reviewed_by}, on a server of your own: give its address with --base-url")
    return settings


def _estimate(settings: Settings, histories: list[History]) -> str:
    start = f"reviewing {counted(len(histories), 'run')} again with {settings.model}"
    if settings.model == Rules.name:
        return f"{start}, which only matches patterns and costs nothing"
    usages = (h.usage if h.usage.fresh_tokens else estimated_usage(h, settings.schedule) for h in histories)
    usage, endpoint = sum(usages, Usage()), Endpoint.of(settings)
    cost = estimated_cost(usage, endpoint.provider, endpoint.name, endpoint.server or "")
    tokens = f"{usage.fresh_tokens + usage.cached_tokens:,} input tokens, at a price that is not known"
    about = tokens if cost is None else f"cost about {rounded_dollars(cost)}"
    line = f"{start} will take about {counted(usage.calls, 'call')} and {about}"
    if settings.model_fields_set & {"preset", "every"}:
        return f"{line}, if these settings review as often as the stored runs' did"
    return line


def _run(settings: Settings, histories: list[History], jobs: int, comparison: Comparison) -> None:
    in_a_row, last_line = 0, time.monotonic()
    with progress() as bar, closing(replay_stored(settings, histories, jobs)) as results:
        task = bar.add_task("runs", total=len(histories))
        for done, replayed in enumerate(results, 1):
            comparison.add(replayed)
            bar.advance(task)
            is_due = time.monotonic() - last_line > _SECONDS_BETWEEN_LINES or done in (1, len(histories))
            if bar.disable and is_due:
                complain(f"{done:,} of {counted(len(histories), 'run')} done")
                last_line = time.monotonic()
            if (in_a_row := in_a_row + 1 if replayed.fault else 0) >= _FAULTS_BEFORE_STOP:
                return


def _report(comparison: Comparison, model: str) -> Iterator[str]:
    """The totals come last, where a long list leaves them in sight."""
    record = comparison.record()
    for title, change, mark in _LISTS:
        if those := comparison.those(change, mark):
            yield title
            for one in those:
                name, note = one.name and f" ({excerpt(one.name, 80)})", excerpt(one.note, 200)
                yield f"  run {one.run}{name}, step {one.step}: {excerpt(one.text, 600)}"
                yield from [f"    note: {note}"] * bool(note)
            yield ""
    yield f"Compared {comparison.runs:,} of {counted(comparison.selected, 'stored run')}, with {model}"
    if comparison.runs:
        yield "  good reminders:      {kept:,} kept, {lost:,} lost".format(**record["good"])
        yield "  bad reminders:       {gone:,} gone, {kept:,} still there".format(**record["bad"])
        yield "  unmarked reminders:  {kept:,} kept, {gone:,} gone".format(**record["unmarked"])
        yield f"  new reminders:       {record['new']:,}"
        yield f"  cost:                {_cost(comparison.usage)}"
        yield f"  cost as stored:      {_cost(comparison.stored_usage)}"
    if faults := comparison.faults:
        yield f"Left out because of a fault: {counted(len(faults), 'run')}."
        for cause in dict.fromkeys(faults.values()):
            runs = [run for run in faults if faults[run] == cause]
            yield f"  {excerpt(', '.join(runs), 90)}: {cause}"
        if comparison.spent.calls > comparison.usage.calls:
            yield f"With those, this replay has spent {_cost(comparison.spent)}."
    if left := comparison.selected - comparison.runs - len(faults):
        yield f"Not reached: {counted(left, 'run')}."


def _cost(usage: Usage) -> str:
    if not usage.calls:
        return "nothing, with no memory call"
    cost = "an unknown price" if usage.cost is None else rounded_dollars(usage.cost)
    return f"{cost} for {counted(usage.calls, 'call')}"
