"""memagent feedback, memagent outcome"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .._support.text import counted
from ..errors import MemagentError
from ..store.control import Store
from . import options
from .console import complain, say
from .help_page import RareOption


class Mark(StrEnum):
    good = "good"
    bad = "bad"


Among = Annotated[
    str | None,
    RareOption(
        "--scope", help="The run's scope. It is needed only if several scopes have a run of that name."
    ),
]


def feedback(
    run: Annotated[
        str,
        Argument(help="The run: its id, the start of its id, its name (the setting `run_id`), or `last`."),
    ],
    step: Annotated[
        int,
        Argument(help="The number of the step that the reminder came before, as `memagent show` prints it."),
    ],
    mark: Annotated[
        Mark,
        Argument(metavar="good|bad", case_sensitive=False, help="Whether the reminder was worth saying."),
    ],
    note: Annotated[str, Option(metavar="TEXT", help="Your reason, which is stored with the mark.")] = "",
    scope: Among = None,
    store: options.NearestStore = None,
) -> None:
    """Mark a reminder as good or bad.

    `memagent stats` then gives the share of good reminders. See docs/measuring.md.

    memagent feedback last 4 bad --note "The customer had already agreed."
    """
    Store(store).set_feedback(run, step, mark is Mark.good, note, scope=scope)
    say(f"marked the reminder before step {step} as {mark}")


def outcome(
    run: Annotated[
        str | None, Argument(help="The run: its id, its name (the setting `run_id`), or `last`.")
    ] = None,
    result: Annotated[str | None, Argument(metavar="pass|fail", help="How the run ended.")] = None,
    file: Annotated[
        Path | None,
        Option(
            help="A CSV or JSON Lines file with a run and its outcome in each row, or - for standard input."
        ),
    ] = None,
    run_column: Annotated[
        str,
        Option(
            metavar="HEADER", help="The file's column that names the run, if it is not found by its header."
        ),
    ] = "",
    outcome_column: Annotated[
        str,
        Option(
            metavar="HEADER",
            help="The file's column that holds the outcome, if it is not found by its header.",
        ),
    ] = "",
    scope: Among = None,
    store: options.NearestStore = None,
) -> None:
    """Record whether a run passed or failed.

    `memagent stats` then compares the runs that had memory with those that were held out. Name one run, or
    give a --file with many. See docs/measuring.md.

    memagent outcome last pass
    memagent outcome --file tickets.csv --run-column chat_id --outcome-column resolved
    """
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
        say(f"stored that the run {run!r} {'passed' if passed else 'failed'}")
