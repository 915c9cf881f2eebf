"""`memagent replay` runs the memory agent over logs."""

import os
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Annotated

import typer

from .. import recordings, records
from .._support.text import decode_text
from ..errors import MemagentError, RecordingError
from ..memory.in_force import InstructionFile
from ..recordings import Recording
from ..replay import replay as replay_one
from ..sidecar import Sidecar
from . import options
from .console import complain, console, print_json, progress, say
from .replay_summary import ReplaySummary
from .timeline import timeline

_HOSTS = {
    "claude-code": "claude",
    "codex": "codex",
    "gemini-cli": "gemini",
    "opencode": "opencode",
}  # by format
_LONGEST_SYSTEM = 2**20  # bytes


@options.with_settings()
def replay(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(help="Recorded runs: files, folders, or - for standard input.", readable=False),
    ],
    as_json: options.AsJson = False,
    system: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The system prompt, such as a CLAUDE.md, for logs that hold none."),
    ] = None,
) -> None:
    """Run the memory agent over recorded runs, and show what it would have said."""
    options.settings_of(context)  # a wrong flag is reported before any log is read
    given = _read_system(system) if system else None
    sidecar = cache(lambda: Sidecar.of(options.with_model(context), live=False))
    summary = cache(lambda: ReplaySummary(sidecar().settings))
    failed = has_runs = False
    for recording in (found for file in files for found in recordings.scan(file)):
        if isinstance(recording, RecordingError):
            complain(str(recording))
            failed = True
            continue
        if isinstance(recording, recordings.Skipped):
            complain(f"warning: {recording.message}")
            continue
        recording, source = _with_instructions(recording, given)
        with progress() as bar:
            task = bar.add_task(recording.name, total=len(recording.steps))
            history = replay_one(sidecar(), recording, partial(bar.advance, task))
        if faults := history.faults:
            complain(f"{recording.name}: {len(faults)} reviews had a fault; the last: {faults[-1]}")
        if as_json:
            print_json(records.run(history) | {"format": recording.format})
        else:
            console().print(timeline(history, recording.hook_stops))
            summary().add(recording, history, source)
            has_runs = True
    if has_runs and (summary().runs > 1 or any(map(os.path.isdir, files))):
        say(*summary().lines())
    raise typer.Exit(failed)


def _read_system(path: Path) -> InstructionFile:
    try:
        with path.open("rb") as file:
            data = file.read(_LONGEST_SYSTEM + 1)
        if len(data) > _LONGEST_SYSTEM:
            raise MemagentError(f"{path}: a system prompt may have at most 1 MiB")
        return InstructionFile(str(path), decode_text(data).strip())
    except OSError as error:
        raise MemagentError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise MemagentError(f"{path}: the text is not in UTF-8, UTF-16 or UTF-32") from None


def _with_instructions(recording: Recording, given: InstructionFile | None) -> tuple[Recording, str]:
    """Give a run instructions if its log holds none, and say where the run's instructions come from."""
    host = _HOSTS.get(recording.format)
    # A coding agent's own prompt and its notices are system turns too, but they are not the project's rules.
    if recording.instructions or (not host and any(turn.source == "system" for turn in recording.opening)):
        return recording, "the logs"
    if given:
        return replace(recording, instructions={0: (given,)}), given.path
    if host and os.path.isabs(recording.folder) and os.path.isdir(recording.folder):  # noqa: PTH112, PTH117
        from memagent.adapters.hosts.instructions import FINDERS

        finder = FINDERS[host](Path(recording.folder))
        finder.follow(call for step in recording.steps for call in step.reply.calls)
        if found := tuple(finder.read()):
            return replace(recording, instructions={0: found}), "their projects' files, as those are today"
    return recording, ""
