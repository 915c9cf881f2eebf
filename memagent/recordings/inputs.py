"""Find the logs in a file, a folder or standard input."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..errors import RecordingError
from . import opencode
from .decoding import JsonFile, load
from .formats import recordings_in
from .recording import Found, NotARunError, Skipped

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval")
_LOGS = tuple(suffix + packed for suffix in _SUFFIXES for packed in ("", ".gz", ".zst", ".zstd"))
_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[0-9a-fA-F-]+)?\.json")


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
                if not path.is_fifo():  # opening one would wait for ever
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
