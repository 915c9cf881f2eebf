"""memagent feedback, memagent outcome"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..errors import MemagentError
from ..store.control import Store
from . import options
from .console import complain, counted, say


class Mark(StrEnum):
    good = "good"
    bad = "bad"


Among = Annotated[str | None, Option("--scope", help="The run's scope, if several scopes use its name.")]


def feedback(
    run: Annotated[str, Argument(help="A run's id, the start of one, its `run_id`, or 'last'.")],
    step: Annotated[int, Argument(help="The step that the reminder came before, as `show` prints it.")],
    mark: Annotated[Mark, Argument(case_sensitive=False, help="Whether the reminder was worth saying.")],
    note: Annotated[str, Option(metavar="TEXT", help="Why, in your own words.")] = "",
    scope: Among = None,
    store: options.NearestStore = None,
) -> None:
    """Mark a sent or would-be reminder as good or bad."""
    Store(store).set_feedback(run, step, mark is Mark.good, note, scope=scope)
    say(f"marked the reminder before step {step} as {mark}")


def outcome(
    run: Annotated[str | None, Argument(help="A run's id, its `run_id`, or 'last'.")] = None,
    result: Annotated[str | None, Argument(metavar="[pass|fail]", help="How the run ended.")] = None,
    file: Annotated[
        Path | None, Option(help="CSV or JSON Lines with a run and an outcome in each row, or - for stdin.")
    ] = None,
    run_column: Annotated[str, Option(metavar="HEADER", help="The file's column that names the run.")] = "",
    outcome_column: Annotated[str, Option(metavar="HEADER", help="The file's column of outcomes.")] = "",
    scope: Among = None,
    store: options.NearestStore = None,
) -> None:
    """Say how one run ended, or many, so that `stats` can compare the two sides of a holdout."""
    from ..recordings.outcomes import passed_of

    if file and run is None:
        done = Store(store).load_outcomes(
            file, run_column=run_column, outcome_column=outcome_column, scope=scope
        )
        for problem in done["problems"]:
            complain(problem)
        stored, left_out = done["passed"] + done["failed"], counted(len(done["problems"]), "row")
        if not stored:
            raise MemagentError(f"no outcome was stored; {left_out} left out")
        counts = f"{done['passed']:,} passed, {done['failed']:,} failed"
        say(
            f"stored {counted(stored, 'outcome')}: {counts}"
            + f"; {left_out} left out" * bool(done["problems"])
        )
    elif file or run is None or result is None:
        raise typer.BadParameter("give either RUN and pass or fail, or --file FILE")
    elif (passed := passed_of(result)) is None:
        raise typer.BadParameter(f"an outcome is pass or fail, not {result!r}")
    else:
        Store(store).set_outcome(run, passed, scope=scope)
        say(f"stored that the run {run} {'passed' if passed else 'failed'}")
