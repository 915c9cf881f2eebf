"""Read how runs ended from a CSV or JSON Lines file, as a spreadsheet or a warehouse saves it."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .._support.text import one_line
from ..errors import RecordingError
from . import decoding

_PASS = ("pass", "passed", "true", "t", "yes", "y", "1", "success", "succeeded", "resolved")
_FAIL = ("fail", "failed", "false", "f", "no", "n", "0", "failure", "unresolved")
_OUTCOMES = dict.fromkeys(_PASS, True) | dict.fromkeys(_FAIL, False)

# The names that a column may have, without case and punctuation. An earlier group wins over a later one.
_HEADERS = {
    "run": [
        {"runid", "run"},
        {"runname", "chatid", "conversationid", "sessionid", "threadid", "ticketid", "taskid"},
        {"chat", "xchat", "conversation", "session", "thread", "ticket"},
        {"id"},
        {"name"},
    ],
    "outcome": [
        {"passed", "outcome", "pass", "passfail"},
        {"success", "succeeded", "resolved", "ispassed", "issuccess", "isresolved"},
        {"result"},
        {"status"},
    ],
    "scope": [{"scope"}],
}
_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 20
_JSON_START = re.compile(r'\s*[{\[]|(?:.*\n){1,3}\{ ?"\w')  # a tool may have printed a few lines first
_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]0+$")

Columns = dict[str, list[str]]  # for "run", "outcome" and "scope", the headers that it is found under
Record = tuple[str, dict[str, Any]]  # the place of a row, and its cells by header


class Outcome(NamedTuple):
    place: str  # such as "line 7"
    names: tuple[str, ...]  # the run's name as written, and without any ".0" that a spreadsheet added
    passed: bool
    scope: str | None


@dataclass
class OutcomeFile:
    name: str
    outcomes: list[Outcome]
    problems: list[str]  # for each row that cannot be used, its place and what is wrong


def read(path: Path, run_column: str = "", outcome_column: str = "") -> OutcomeFile:
    """Read every row that can be read. The path `-` is standard input."""
    name, text = decoding.read_text(path)
    file, text = OutcomeFile(name, [], []), text.replace("\ufeff", "")  # `cat` leaves each file's BOM inside
    if not text.strip():
        raise RecordingError(f"{name}: the file is empty")
    given = {"run": run_column, "outcome": outcome_column}
    records = _json_records if _JSON_START.match(text) else _csv_records
    for place, cells in records(text, given, file):
        run, outcome = _text(cells.get("run")), _text(cells.get("outcome"))
        if (passed := passed_of(outcome)) is not None and run:
            names = run, _ZERO_DECIMALS.sub("", run)  # a column of numbers with a gap is saved as 1042.0
            file.outcomes.append(Outcome(place, names, passed, _text(cells.get("scope")) or None))
        elif run and outcome:
            file.problems.append(
                f"{name}, {place}: the outcome {one_line(outcome, 60)!r} is not pass or fail"
            )
        else:
            file.problems.append(f"{name}, {place}: it {'has no outcome' if run else 'names no run'}")
    return file


def passed_of(word: str) -> bool | None:
    """Say whether a word such as "pass", "FALSE" or "1" means a pass, or None if it is no outcome."""
    return _OUTCOMES.get(_ZERO_DECIMALS.sub("", word.lower()))


def _text(cell: object) -> str:
    return "" if cell is None else cell.strip() if isinstance(cell, str) else json.dumps(cell)


def _json_records(text: str, given: dict[str, str], file: OutcomeFile) -> Iterator[Record]:
    parsed = decoding.parse(text, file.name)
    file.problems += parsed.skipped
    # A warehouse leaves out a field that is null, so the columns are chosen for the file as a whole.
    headers = dict.fromkeys(key for _, item in parsed.records if isinstance(item, dict) for key in item)
    columns = _columns(headers, given)
    _require(columns, headers, given, file.name)
    for line, value in zip(parsed.lines, parsed.values, strict=True):
        for number, item in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"line {line}, item {number}" if isinstance(value, list) else f"line {line}"
            cells = item if isinstance(item, dict) else {}
            own = {role: [key for key in keys if key in cells] for role, keys in columns.items()}
            _refuse_rivals(own, file.name)
            yield place, {role: cells[keys[0]] for role, keys in own.items() if keys}


def _csv_records(text: str, given: dict[str, str], file: OutcomeFile) -> Iterator[Record]:
    csv.field_size_limit(decoding.MAX_BYTES)  # another column may hold a whole transcript
    delimiter, header_line, headers = _header(text, given)
    columns = _columns(headers, given)
    _require(columns, headers, given, file.name)
    _refuse_rivals(columns, file.name)
    places = {role: headers.index(keys[0]) for role, keys in columns.items() if keys}
    for line, row in _rows(text, delimiter):
        if line <= header_line or row == headers:  # files that were joined repeat their header
            continue
        if isinstance(row, str):
            file.problems.append(f"{file.name}, line {line}: {row}")
        elif any(row[len(headers) :]):
            file.problems.append(f"{file.name}, line {line}: it has more cells than the header")
        else:
            yield f"line {line}", {role: row[place] for role, place in places.items() if place < len(row)}


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str] | str]]:
    """Yield each row that is not blank, or what is wrong with it, with the line on which it starts."""
    lines, start = io.StringIO(text).readlines(), 0
    while start < len(lines):
        rest, offset = (lines[n] for n in range(start, len(lines))), start
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield start + 1, cells
                start = offset + reader.line_num
        except csv.Error:  # skip only the line with the open quote
            start += 1
            yield start, "a quote is not closed, or text follows it"


def _header(text: str, given: dict[str, str]) -> tuple[str, int, list[str]]:
    """Return the delimiter, and the line and the cells of the first row that names both columns."""
    starts = [
        (delimiter, line, row)
        for delimiter in _DELIMITERS
        for line, row in islice(_rows(text[: 1 << 20], delimiter), _MOST_TITLE_ROWS)
        if isinstance(row, list)
    ]
    starts.sort(key=lambda start: (start[1], -len(start[2])))
    for delimiter, line, row in starts:
        if (columns := _columns(row, given))["run"] and columns["outcome"]:
            return delimiter, line, row
    delimiter, line, row = next((start for start in starts if len(start[2]) > 1), (",", 0, []))
    has_no_header = len(row) == 2 and passed_of(row[1]) is not None
    return (delimiter, 0, ["run", "outcome"]) if has_no_header else (delimiter, line, row)


def _columns(headers: Collection[str], given: dict[str, str]) -> Columns:
    columns = {}
    for role, groups in _HEADERS.items():
        wanted = [{_plain(given[role])}] if given.get(role) else groups
        found = ([header for header in headers if _plain(header) in group] for group in wanted)
        columns[role] = next(filter(None, found), [])
    return columns


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def _require(columns: Columns, headers: Collection[str], given: dict[str, str], name: str) -> None:
    for role, usual in (("run", "run_id"), ("outcome", "outcome")):
        if not columns[role]:
            seen = f" among {one_line(', '.join(headers), 200)}" if headers else ""
            cure = "" if given[role] else f"; give its header with --{role}-column"
            raise RecordingError(f"{name}: there is no column {given[role] or usual!r}{seen}{cure}")


def _refuse_rivals(columns: Columns, name: str) -> None:
    for role, keys in columns.items():
        if len(keys) > 1:
            can_choose = role != "scope" and len({*map(_plain, keys)}) > 1
            cure = f"choose one with --{role}-column" if can_choose else "rename one"
            raise RecordingError(
                f"{name}: the columns {keys[0]!r} and {keys[1]!r} may both be the {role}; {cure}"
            )
