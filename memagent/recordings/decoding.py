"""Read the JSON values in a file, each with its line. The file may be compressed."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from .._support.log import logger
from .._support.text import counted, decode_text
from .._support.zstd import zipfile, zstd
from ..errors import RecordingError

MAX_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 512 << 20
MAX_DEPTH = 200

_MOST_WARNINGS = 10
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd starts with a frame that is to be skipped
# Between values there may be the byte order mark of a concatenated file, or the line that `opencode export`
# prints before its output.
_BETWEEN_VALUES = re.compile(r"[ \t\n\ufeff]*(?:Exporting session: \w+\s*)?")
_HALF_A_TOKEN = re.compile(r"[\w.+\\-]*\s*")
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_DECODER = json.JSONDecoder()


@dataclass
class JsonFile:
    """The objects and lists that a file holds, and the lines of it that could not be read."""

    name: str
    values: list[Any] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # the line on which each value starts
    skipped: list[str] = field(default_factory=list)  # for each skipped line, its place and what is wrong

    @property
    def records(self) -> list[tuple[int, Any]]:
        """List each record with its line, whether the file holds one list of them or one on each line."""
        values = zip(self.lines, self.values, strict=True)
        return [(line, item) for line, v in values for item in (v if isinstance(v, list) else [v])]

    @property
    def warnings(self) -> list[str]:
        """Return a warning for each of the first skipped lines, and one that counts the others."""
        more = len(self.skipped) - _MOST_WARNINGS
        rest = [f"{self.name}: {counted(more, 'more line')} cannot be read"] if more > 0 else []
        return [f"{problem}; skipped" for problem in self.skipped[:_MOST_WARNINGS] + rest]


def load(path: Path) -> JsonFile:
    """Read one JSON document or several in a row. In JSON Lines, a damaged line is skipped.

    The path `-` is standard input.
    """
    file = JsonFile("<stdin>" if str(path) == "-" else str(path))
    for name, data in _unpack(_read_bytes(path, file.name), file.name):
        # A byte that cannot be decoded becomes an escape that JSON does not have, so its line is damaged.
        _parse(decode_text(data, errors="backslashreplace"), name, file)
    return file


def read_text(path: Path) -> tuple[str, str]:
    """Return the name and the text of a file that may be compressed. The path `-` is standard input."""
    name = "<stdin>" if str(path) == "-" else str(path)
    if (data := _read_bytes(path, name)).startswith(_ZIP):
        raise RecordingError(f"{name}: a workbook or a zip file; save the sheet as CSV, or unpack the file")
    [(_, data)] = _unpack(data, name)
    return name, decode_text(data, errors="backslashreplace")


def parse(text: str, name: str) -> JsonFile:
    """Read the JSON values in a text, as `load` does for a file."""
    _parse(text, name, file := JsonFile(name))
    return file


def read_records(path: Path) -> list[tuple[int, Any]]:
    """Return the records of a file with their lines, and log a warning for each damaged line."""
    file = load(path)
    for warning in file.warnings:
        logger().warning("a line is damaged", cause=warning)
    return file.records


def _read_bytes(path: Path, name: str) -> bytes:
    data = io.BytesIO()
    try:
        size = 0 if str(path) == "-" else path.stat().st_size
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream:
            while size <= MAX_BYTES and (chunk := stream.read(1 << 20)):
                data.write(chunk)
                size = max(size, data.tell())
    except OSError as error:
        raise RecordingError(f"{name}: {error.strerror}") from None
    if size > MAX_BYTES:
        raise RecordingError(f"{name}: larger than the limit of {MAX_BYTES >> 20} MiB; split it")
    return data.getvalue()


def _unpack(data: bytes, name: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the bytes of each part. Only an Inspect `.eval` log, a zip, has several."""
    try:
        if data.startswith(_ZIP):
            yield from _inspect_samples(zipfile.ZipFile(io.BytesIO(data)), name)
        elif data.startswith((_GZIP, *_ZSTD)):
            packed = io.BytesIO(data)
            with gzip.open(packed) if data.startswith(_GZIP) else zstd.open(packed) as stream:
                # The size is measured first, so that a small file that unpacks endlessly cannot fill the
                # memory.
                _check_unpacked_size(stream.seek(MAX_UNPACKED_BYTES + 1), name)
                stream.seek(0)
                yield name, stream.read()
        else:
            yield name, data
    except EOFError:
        raise RecordingError(f"{name}: the compressed data is cut off") from None
    except (OSError, ValueError, RuntimeError, zlib.error, zstd.ZstdError, zipfile.BadZipFile) as error:
        raise RecordingError(f"{name}: cannot be unpacked, so it is damaged or cut off: {error}") from None


def _inspect_samples(archive: Any, name: str) -> Iterator[tuple[str, bytes]]:
    # If two members have the same name, the later one counts: it is a sample that was tried again.
    members = {item.filename: item for item in archive.infolist() if not item.is_dir()}
    samples = [item for path, item in members.items() if path.startswith("samples/")]
    if not samples:
        raise RecordingError(
            f"{name}: a zip file with no samples of Inspect's; unpack it, and name the folder"
        )
    if any(item.filename.endswith("/sample.json") for item in samples):
        raise RecordingError(f"{name}: its samples are stored in chunks, which cannot be read")
    _check_unpacked_size(sum(item.file_size for item in samples), name)
    for item in samples:
        with archive.open(item) as member:
            # The reads are small, since a member may hold far more than it declares.
            yield f"{name}, {item.filename}", b"".join(iter(partial(member.read, 4096), b""))


def _check_unpacked_size(size: int, name: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES >> 20
        raise RecordingError(f"{name}: unpacks to more than the limit of {limit} MiB; unpack and split it")


def _parse(text: str, name: str, file: JsonFile) -> None:
    """Add the values in `text` to `file`. A text that is not valid as a whole is read line by line."""
    try:
        found = list(_values(text))
    except json.JSONDecodeError as error:
        lines, found = text.split("\n"), []
        for number, line in enumerate(lines, 1):
            try:
                found += [(number, value) for _, value in _values(line)]
            except json.JSONDecodeError as damage:
                file.skipped.append(f"{name}, line {number}: {_describe(damage)}")
        # A line of a list, or of an indented document, may be JSON by itself, but it is not JSON Lines.
        is_list = next(filter(str.strip, lines), "").strip() == "["
        if is_list or all(lines[number - 1].startswith((" ", "\t")) for number, _ in found):
            raise RecordingError(f"{name}, line {error.lineno}: {_describe(error)}") from None
    file.lines += (number for number, _ in found)
    file.values += (value for _, value in found)


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each object or list in a text, with the line on which it starts."""
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        if text[start] not in "{[":
            raise json.JSONDecodeError("expected an object or a list", text, start)
        try:
            value, end = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise json.JSONDecodeError(_TOO_DEEP, text, start) from None
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise json.JSONDecodeError("a number with too many digits", text, start) from None
        if _is_too_deep(value):
            raise json.JSONDecodeError(_TOO_DEEP, text, start)
        yield line, value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        members = (parent.values() if isinstance(parent, dict) else parent for parent in level)
        level = [child for children in members for child in children if isinstance(child, (dict, list))]
        if not level:
            return False
    return True


def _describe(error: json.JSONDecodeError) -> str:
    """Say what is wrong with a text, in words that point to the cure."""
    if error.msg == _TOO_DEEP:
        return _TOO_DEEP
    if error.doc.startswith("\\x", error.pos):
        return f"a byte that is not UTF-8 (column {error.colno}); save the file as UTF-8"
    ends_early = error.msg.startswith("Unterminated") or _HALF_A_TOKEN.fullmatch(error.doc, error.pos)
    is_cut = ends_early and error.doc.lstrip().startswith(("{", "["))
    return f"not JSON: {'it is cut off' if is_cut else error.msg.removesuffix(' at')} (column {error.colno})"
