"""`memagent replay` runs the memory agent over logs."""

from functools import cache, partial
from pathlib import Path
from typing import Annotated

import typer

from .. import recordings, records
from ..errors import RecordingError
from ..replay import replay as replay_one
from ..sidecar import Sidecar
from . import options
from .console import complain, console, print_json, progress
from .timeline import timeline


@options.with_settings()
def replay(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(help="Recorded runs: files, folders, or - for standard input.", readable=False),
    ],
    as_json: options.AsJson = False,
) -> None:
    """Run the memory agent over recorded runs, and show what it would have said."""
    options.settings_of(context)  # a wrong flag is reported before any log is read
    sidecar = cache(lambda: Sidecar.of(options.with_model(context), live=False))
    failed = False
    for recording in (found for file in files for found in recordings.scan(file)):
        if isinstance(recording, RecordingError):
            complain(str(recording))
            failed = True
            continue
        if isinstance(recording, recordings.Skipped):
            complain(f"warning: {recording.message}")
            continue
        with progress() as bar:
            task = bar.add_task(recording.name, total=len(recording.steps))
            history = replay_one(sidecar(), recording, partial(bar.advance, task))
        if faults := history.faults:
            complain(f"{recording.name}: {len(faults)} reviews had a fault; the last: {faults[-1]}")
        if as_json:
            print_json(records.run(history) | {"format": recording.format})
        else:
            console().print(timeline(history, recording.hook_stops))
    raise typer.Exit(failed)
