"""Find the logs in a file, a folder or standard input, tell their formats apart, and read each run."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..errors import RecordingError
from . import (
    atif,
    claude_code,
    cline,
    codex,
    codex_exec,
    gemini,
    gemini_cli,
    gemini_stream,
    inspect_ai,
    messages,
    mini_swe_agent,
    opencode,
    openhands,
    otel,
    sharegpt,
    swe_agent,
    tau2_bench,
    tau_bench,
)
from .decoding import JsonFile, load
from .recording import Found, NotARunError, Recording, Skipped
from .records import MALFORMED

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval")
_LOGS = tuple(suffix + packed for suffix in _SUFFIXES for packed in ("", ".gz", ".zst", ".zstd"))
_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[0-9a-fA-F-]+)?\.json")


class LogFormat(Protocol):
    """The two functions that the module of each format has."""

    def runs(self, document: Any) -> list[Any] | None:
        """Return the main agent's runs in a document, still unread, or None if it has another format."""

    def read(self, run: Any, name: str) -> Recording:
        """Read one of those runs. A record of an unknown type is no step and no error."""


# Several formats are a list of messages and something more, so the plain list comes last.
FORMATS: tuple[LogFormat, ...] = (
    atif,
    tau_bench,
    tau2_bench,
    openhands,
    swe_agent,
    claude_code,
    codex,
    codex_exec,
    gemini_cli,
    gemini_stream,
    opencode,
    otel,
    inspect_ai,
    sharegpt,
    gemini,
    cline,
    mini_swe_agent,
    messages,
)
_UNKNOWN = (
    "not a known format (ATIF, SWE-agent, mini-swe-agent, OpenHands, tau-bench, tau2-bench, "
    "Claude Code, Codex CLI, Gemini CLI, OpenCode, Cline, Inspect, ShareGPT, OpenTelemetry, "
    "or a list of OpenAI, Anthropic or Gemini messages)"
)


class _UnreadRun(NamedTuple):
    format: LogFormat
    data: Any
    line: int


def scan(path: str | os.PathLike[str]) -> Iterator[Found]:
    """Yield each run under `path` (`-` is standard input), and the warnings and errors met on the way."""
    # Unlike `Path.is_dir`, this never raises, and opening the path will name what is wrong with it.
    is_folder = os.fspath(path) != "-" and os.path.isdir(path)  # noqa: PTH112
    return _folder(Path(path)) if is_folder else _runs_in(_load_file, Path(path))


def _runs_in(load_log: Callable[[Path], JsonFile], path: Path) -> Iterator[Found]:
    try:
        file = load_log(path)
    except RecordingError as error:
        yield error
    else:
        yield from recordings_in(file)


def _folder(root: Path) -> Iterator[Found]:
    nothing = True
    for item in _walk(root):
        if isinstance(item, NotARunError):
            yield Skipped(f"{item}; skipped")
        else:
            nothing = nothing and isinstance(item, Skipped)
            yield item
    if nothing:
        yield RecordingError(f"{root}: no recorded run in this folder (looked at {', '.join(_SUFFIXES)})")


def _walk(root: Path) -> Iterator[Found]:
    unreadable: list[OSError] = []
    for parent, folders, names in os.walk(root, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        folder = Path(parent)
        if "message" in folders and opencode.is_storage(folder):
            folders.clear()
            yield from _runs_in(_load_opencode_storage, folder)
        elif folder.resolve().name == "events" and any(map(_EVENT_FILE.fullmatch, names)):
            yield from _runs_in(_load_openhands_events, folder)
        else:
            for path in (folder / name for name in sorted(names) if _is_log(name)):
                if not path.is_fifo():  # opening a named pipe could wait for ever
                    yield from _runs_in(_load_file, path)
    yield from (RecordingError(f"{error.filename}: {error.strerror}") for error in unreadable)


def _is_log(name: str) -> bool:
    return name == "opencode.db" or (name.lower().endswith(_LOGS) and not name.startswith("."))


def _load_file(path: Path) -> JsonFile:
    return _as_file(path, opencode.from_database(path)) if opencode.is_database(path) else load(path)


def _load_opencode_storage(folder: Path) -> JsonFile:
    return _as_file(folder, opencode.from_storage(folder))


def _load_openhands_events(folder: Path) -> JsonFile:
    """Join the files in which OpenHands keeps a conversation, one for each event."""
    numbered = [
        (int(found[1]), path) for path in folder.iterdir() if (found := _EVENT_FILE.fullmatch(path.name))
    ]
    return _as_file(folder, [[value for _, path in sorted(numbered) for value in load(path).values]])


def _as_file(path: Path, documents: list[Any]) -> JsonFile:
    return JsonFile(str(path), documents, [1] * len(documents))


def recordings_in(file: JsonFile) -> Iterator[Found]:
    """Yield each run in a file, after the warnings about what was skipped."""
    name = file.name
    try:
        runs = _find_runs(file)
    except NotARunError as error:
        yield from map(Skipped, file.warnings)
        yield NotARunError(f"{name}: {error}")
        return
    yield from map(Skipped, file.warnings)
    for number, run in enumerate(runs, 1):
        result = _read(run, f"{name}#{number}" if len(runs) > 1 else name, file)
        if isinstance(result, Recording) and result.lacks:
            yield Skipped(f"{result.name}: {result.lacks}")
        yield result


def _find_runs(file: JsonFile) -> list[_UnreadRun]:
    """Find the runs in a file. Its values may be the records of one log, or each a log or a list of logs."""
    runs = _recognise(file.values, 1)
    if runs is None:
        values = zip(file.values, file.lines, strict=True)
        found = [(line, part) for value, line in values for part in _recognise_each(value, line)]
        if all(part is None for _, part in found):
            raise NotARunError(_UNKNOWN if file.values else "empty")
        file.skipped += (
            f"{file.name}, line {n}: no run of a known format" for n, part in found if part is None
        )
        runs = [run for _, part in found for run in part or ()]
    if not runs:
        raise NotARunError("no agent step: the log is a sub-agent's, or lists no run")
    return runs


def _recognise_each(value: Any, line: int) -> list[list[_UnreadRun] | None]:
    runs = _recognise(value, line)
    return [_recognise(item, line) for item in value] if runs is None and isinstance(value, list) else [runs]


def _recognise(document: Any, line: int) -> list[_UnreadRun] | None:
    for format in FORMATS:
        try:
            runs = format.runs(document)
        except MALFORMED:
            continue  # the document has this format's keys, but other values under them
        if runs is not None:
            return [_UnreadRun(format, run, line) for run in runs]
    return None


def _read(run: _UnreadRun, name: str, file: JsonFile) -> Recording | RecordingError:
    try:
        recording = _read_and_check(run.format, run.data, name)
    except MALFORMED as error:
        cause = f"missing or unknown {error}" if isinstance(error, KeyError) else str(error)
        return RecordingError(f"{name}, {_place_of_fault(run, file)}: a malformed record: {cause}")
    if not recording.steps:
        return NotARunError("; ".join(filter(None, [f"{name}: the run has no agent step", recording.lacks])))
    return recording


def _read_and_check(format: LogFormat, data: Any, name: str) -> Recording:
    """Read a run, and check that its texts, ids and names are strings.

    Readers pass them on as they find them, and a wrong type would otherwise fail in the middle of a replay.
    """
    recording = format.read(data, name)
    for turn in (*recording.opening, *(turn for step in recording.steps for turn in step.turns)):
        names = (part for call in turn.calls for part in (call.name, call.id))
        for value in (turn.text, turn.call_id, turn.tool, *names):
            if not isinstance(value, str):
                raise TypeError(f"expected a string, found {type(value).__name__}")
    return recording


def _place_of_fault(run: _UnreadRun, file: JsonFile) -> str:
    """Say where a run's malformed record is, by finding the shortest prefix that cannot be read."""
    if not (isinstance(run.data, list) and run.data):
        return f"in the run that starts on line {run.line}"

    def fails(index: int) -> bool:
        try:
            _read_and_check(run.format, run.data[: index + 1], "")
        except MALFORMED:
            return True
        return False

    index = bisect_left(range(len(run.data) - 1), True, key=fails)
    lines = (line for value, line in zip(file.values, file.lines, strict=True) if value is run.data[index])
    line = next(lines, None)
    return f"line {line}" if line else f"record {index + 1} of the list that starts on line {run.line}"
