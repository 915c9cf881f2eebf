"""`memagent replay` runs the memory agent over logs."""

from functools import cache, partial
from pathlib import Path
from typing import Annotated

import typer

from .. import recordings, records
from ..errors import RecordingError
from ..memory.preset import Preset
from ..replay import replay as replay_one
from ..settings import Settings
from ..sidecar import Sidecar
from . import options
from .console import complain, console, print_json, progress
from .timeline import timeline

# With no model or preset named, their logs are replayed under `check`, which is how their hooks run.
_CODING_AGENTS = ("claude-code", "codex", "gemini-cli", "opencode")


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
    given = options.settings_of(context)
    has_defaults = not (given.model or given.every or "preset" in given.model_fields_set)

    @cache
    def settings() -> Settings:
        return options.with_model(context)

    @cache
    def sidecar_for(as_the_hooks: bool) -> Sidecar:
        update = {"preset": Preset("check")} if as_the_hooks else {}
        return Sidecar.of(settings().model_copy(update=update), live=False)

    failed = False
    for recording in (found for file in files for found in recordings.scan(file)):
        if isinstance(recording, RecordingError):
            complain(str(recording))
            failed = True
            continue
        if isinstance(recording, recordings.Skipped):
            complain(f"warning: {recording.message}")
            continue
        sidecar = sidecar_for(has_defaults and recording.format in _CODING_AGENTS)
        with progress() as bar:
            task = bar.add_task(recording.name, total=len(recording.steps))
            history = replay_one(sidecar, recording, partial(bar.advance, task))
        if faults := history.faults:
            complain(f"{recording.name}: {len(faults)} reviews had a fault; the last: {faults[-1]}")
        if as_json:
            print_json(records.run(history) | {"format": recording.format})
        else:
            console().print(timeline(history, recording.hook_stops))
    raise typer.Exit(failed)
