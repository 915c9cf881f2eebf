"""`memagent replay` runs the memory agent over logs, or over stored runs."""

import os
import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .. import recordings, records
from .._support.text import counted, decode_text
from ..errors import MemagentError, RecordingError
from ..memory.in_force import InstructionFile, Mute
from ..recordings import Recording
from ..replay import replay as replay_one
from ..sidecar import Sidecar
from . import options
from .console import complain, console, print_json, progress, say
from .replay_stored import compare
from .replay_summary import ReplaySummary
from .rules import Project
from .runs import Had
from .timeline import reminders, timeline

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from ..store.selection import Selection

_HOSTS = {
    "claude-code": "claude",
    "codex": "codex",
    "gemini-cli": "gemini",
    "opencode": "opencode",
}  # by format
_LONGEST_SYSTEM = 2**20  # bytes


def _stored(flag: str, help: str, **more: Any) -> Any:
    return typer.Option(flag, help=help, rich_help_panel="Stored runs", **more)


@options.with_settings()
def replay(
    context: typer.Context,
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="The logs to replay: files, folders, or - for standard input.", readable=False),
    ] = None,
    as_json: options.AsJson = False,
    system: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A file with the agent's instructions, such as CLAUDE.md, for logs that hold none.",
        ),
    ] = None,
    bank: Annotated[
        bool,
        typer.Option(
            "--bank", help="Also show the bank, which holds the entries that the memory model saved."
        ),
    ] = False,
    stored: Annotated[
        bool,
        _stored(
            "--stored",
            "Review the runs in the store again, and show how their reminders change. --scope "
            "then selects the runs.",
        ),
    ] = False,
    since: Annotated[float | None, options.since_flag(rich_help_panel="Stored runs")] = None,
    until: Annotated[float | None, options.until_flag(rich_help_panel="Stored runs")] = None,
    had: Annotated[
        list[Had] | None,
        _stored("--with", "Take only the runs that have this, as in `memagent runs`.", metavar="KIND"),
    ] = None,
    entry: Annotated[
        str,
        _stored(
            "--entry", "Take only the runs in which a reminder cited the entry with this key.", metavar="KEY"
        ),
    ] = "",
    limit: Annotated[int | None, _stored("--limit", "Take only this many runs, the newest.", min=1)] = None,
    jobs: Annotated[int, _stored("--jobs", "How many runs are reviewed at once.", min=1, max=64)] = 8,
    yes: Annotated[
        bool, _stored("--yes", "Start without asking whether the estimated cost is all right.")
    ] = False,
) -> None:
    """Show what memagent would have said in your logs or stored runs.

    It reads the transcripts of coding agents and the logs of model calls. With no --model, logs are reviewed
    by `rules`, which only matches patterns, and stored runs by the model that reviewed them before. See
    docs/measuring.md.

    memagent replay ~/.claude/projects
    memagent replay --stored --since 7d --instructions "Do not remind the agent of its tone."
    """
    if stored:
        if files or system or bank:
            raise typer.BadParameter("--stored reads the store, so it takes no files, --system or --bank")

        def select(db: "Connection") -> "Selection":
            selection = options.selection(db, context.params["scope"], since, until)
            return replace(selection, kinds=tuple(had or ()), entry=entry)

        compare(context, select, limit=limit or sys.maxsize, jobs=jobs, asks=not yes, as_json=as_json)
    elif since or until or had or entry or limit:
        raise typer.BadParameter("--since, --until, --with, --entry and --limit go with --stored")
    elif not files:
        raise typer.BadParameter("give the logs to replay, or --stored for the runs in the store")
    else:
        _replay_logs(context, files, system, as_json=as_json, bank=bank)


def _replay_logs(
    context: typer.Context, files: list[Path], system: Path | None, *, as_json: bool, bank: bool
) -> None:
    options.settings_of(context)  # a wrong flag is reported before any log is read
    given = _read_system(system) if system else None
    sidecar = cache(lambda: Sidecar.of(options.with_model(context), live=False))
    summary = cache(lambda: ReplaySummary(sidecar().settings))
    mutes_in = cache(_mutes_in)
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
        mutes = mutes_in(recording.folder)
        with progress() as bar:
            task = bar.add_task(recording.name, total=len(recording.steps))
            history = replay_one(sidecar(), recording, partial(bar.advance, task), mutes)
        if faults := history.faults:
            complain(
                f"{recording.name}: {counted(len(faults), 'review')} had a fault; the last: {faults[-1]}"
            )
        if as_json:
            print_json(records.run(history) | {"format": recording.format})
        else:
            console().print(reminders(history), timeline(history, recording.hook_stops, with_bank=bank))
            summary().add(recording, history, source, mutes)
            has_runs = True
    if has_runs and (summary().runs > 1 or any(map(os.path.isdir, files))):
        say(*summary().lines())
    raise typer.Exit(failed)


def _mutes_in(folder: str) -> list[Mute]:
    """Return what is muted in the project in which a log was written, or else in the working folder's."""
    is_here = os.path.isabs(folder) and os.path.isdir(folder)  # noqa: PTH112, PTH117
    try:
        return Project(None, None, Path(folder) if is_here else None).mutes()
    except MemagentError as error:
        complain(f"warning: muted rules are counted, since the project's mutes cannot be read: {error}")
        return []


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
