"""Tell the formats apart, and read each run of a log on its own."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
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
from .decoding import Decoded
from .holes import Hole, Zeros
from .recording import Found, NotARunError, Recording, Skipped
from .records import MALFORMED, objects


class Reader(Protocol):
    def runs(self, document: Any) -> list[Any] | None:
        """The main agent's runs in a document, still unread; None if it has another format."""

    def read(self, run: Any, name: str) -> Recording: ...


# Several formats are a list of messages and something more, so the plain list comes last.
READERS: tuple[Reader, ...] = (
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


class _Run(NamedTuple):
    reader: Reader | None
    data: Any
    line: int


def recordings_in(decoded: Decoded, name: str) -> Iterator[Found]:
    try:
        yield from _recordings_in(decoded, name)
    except NotARunError as error:  # a reader knows the file, and why it holds no run
        yield decoded.damage[0] if decoded.damage else NotARunError(f"{name}: {error}")


def _recordings_in(decoded: Decoded, name: str) -> Iterator[Found]:
    if decoded.cut_off:
        yield Skipped(f"{name}, line {decoded.cut_off}: the last line is cut off; skipped")
    runs = _recognise(decoded.values, 1)
    harmless = _harmless(decoded, runs[0].reader if runs else None)
    damage = [error for error in decoded.damage if error not in harmless]
    yield from [Skipped(f"{error}; skipped") for error in decoded.damage if error in harmless][:10]
    if len(harmless) > 10:
        yield Skipped(f"{name}: {len(harmless) - 10} more lines hold no step; skipped")
    yield from damage[:10]
    if len(damage) > 10:
        yield RecordingError(f"{name}: {len(damage) - 10} more lines cannot be read")
    if runs is not None and damage:
        return  # the lines are the records of one run, and a hole would shift its steps
    if runs is None:
        found = [_within(value, line) for value, line in zip(decoded.values, decoded.lines, strict=True)]
        if all(part is None for part in found):
            if not damage:
                yield NotARunError(f"{name}: {_UNKNOWN}")
            return
        runs = []
        for part, line in zip(found, decoded.lines, strict=True):
            runs += [_Run(None, None, line)] if part is None else part
    if not runs:
        yield NotARunError(f"{name}: no agent step: the log is a sub-agent's, or lists no run")
    for number, run in enumerate(runs, 1):
        result = _read(run, f"{name}#{number}" if len(runs) > 1 else name, decoded)
        if isinstance(result, Recording) and result.lacks:
            yield Skipped(f"{result.name}: {result.lacks}")
        yield result


def _harmless(decoded: Decoded, reader: Reader | None) -> set[RecordingError]:
    """The damaged lines that held no step. A reader that can tell has a function `stepless`."""
    harmless: set[RecordingError] = {error for error in decoded.damage if isinstance(error, Zeros)}
    holes = [error for error in decoded.damage if isinstance(error, Hole)]
    if holes and (stepless := getattr(reader, "stepless", None)):
        with suppress(*MALFORMED):
            harmless.update(stepless(holes, objects(decoded.values)))
    return harmless


def _recognise(document: Any, line: int) -> list[_Run] | None:
    for reader in READERS:
        try:
            runs = reader.runs(document)
        except MALFORMED:
            continue  # it has this format's keys, but with other things under them
        if runs is not None:
            return [_Run(reader, run, line) for run in runs]
    return None


def _within(value: Any, line: int) -> list[_Run] | None:
    """The runs in a value that is either a document or a list of documents."""
    runs = _recognise(value, line)
    if runs is not None or not isinstance(value, list):
        return runs
    found = [_recognise(item, line) for item in value]
    if all(part is None for part in found):
        return None
    return [run for part in found for run in ([_Run(None, None, line)] if part is None else part)]


def _read(run: _Run, name: str, decoded: Decoded) -> Recording | RecordingError:
    if run.reader is None:
        return RecordingError(f"{name}, line {run.line}: {_UNKNOWN}")
    try:
        recording = _checked(run.reader, run.data, name)
    except MALFORMED as error:
        cause = f"missing or unknown {error}" if isinstance(error, KeyError) else str(error)
        return RecordingError(f"{name}, {_place(run.reader, run, decoded)}: a malformed record: {cause}")
    return recording if recording.steps else RecordingError(f"{name}: the run has no agent step")


def _checked(reader: Reader, data: Any, name: str) -> Recording:
    """Readers pass ids and names on as they find them, and a wrong type must not fail mid-replay."""
    recording = reader.read(data, name)
    for turn in (*recording.opening, *(turn for step in recording.steps for turn in step.turns)):
        for value in (
            turn.text,
            turn.call_id,
            turn.tool,
            *(part for call in turn.calls for part in (call.name, call.id)),
        ):
            if not isinstance(value, str):
                raise TypeError(f"expected a string, found {type(value).__name__}")
    return recording


def _place(reader: Reader, run: _Run, decoded: Decoded) -> str:
    """In a list of records, the one at fault ends the shortest prefix that fails."""
    if not isinstance(run.data, list):
        return f"in the run that starts on line {run.line}"

    def fails(index: int) -> bool:
        try:
            _checked(reader, run.data[: index + 1], "")
        except MALFORMED:
            return True
        return False

    index = bisect_left(range(len(run.data) - 1), True, key=fails)
    lines = (
        line for value, line in zip(decoded.values, decoded.lines, strict=True) if value is run.data[index]
    )
    line = next(lines, None)
    return f"line {line}" if line else f"record {index + 1} of the list that starts on line {run.line}"
