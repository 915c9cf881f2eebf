"""Recall at the moment of need: does a reply trip an entry's cue, or repeat a failure for no reason?"""

from collections.abc import Iterable, Iterator, Sequence

from .._support.text import one_line
from ..run import Call, Step, Turn
from .actions import calls_of, describe, failure_entry
from .bank import Entry
from .repeats import recent_attempts, repeated_by


def tripped(
    reply: Turn, earlier: Sequence[Step], number: int, cued: Iterable[Entry]
) -> Iterator[tuple[Entry, str]]:
    """Each entry that bears on `reply`, which is to be step `number`, with the sentence that recalls it.

    `earlier` are the last steps before it.
    """
    calls = calls_of(reply)
    if series := next(repeated_by(reply, earlier, number, times=1), None):
        failure = failure_entry(series[-1])
        yield failure, f"At step {failure.step}, {failure.content} Nothing has been changed since."
    for entry in cued:
        if entry.source == "inferred" or (entry.step >= number and not entry.run):
            continue
        for call in calls:
            if (entry.cue == call.name or entry.cue in describe(call)) and not _is_retry(
                entry, call, earlier
            ):
                yield entry, f"Noted for `{one_line(entry.cue, 60)}`: {entry.content}"
                break


def _is_retry(entry: Entry, call: Call, earlier: Sequence[Step]) -> bool:
    """Whether this is the very call whose failure the entry records. Then `repeated_by` decides alone."""
    return entry.outcome == "failed" and any(
        attempt.error and attempt.action == describe(call)
        for attempt in recent_attempts(earlier, len(earlier))
    )
