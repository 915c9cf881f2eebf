"""Match cues against drafts. The memory model writes a cue once, and code compares it with every draft.

Under `check` a tripped cue has the draft reviewed (`match`). Under `lean` it recalls its entry (`tripped`).
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from .._support.text import one_line
from ..run import Call, Step, Turn, format_value
from .actions import calls_of, describe, failure_entry
from .bank import Entry
from .effects import commands_run, file_changes
from .repeats import recent_attempts, repeated_by

_OLD_TEXT = re.compile(r"(?i)old|search|original")  # the name of an argument that holds what an edit replaces


def match(cue: str, calls: Sequence[Call]) -> str:
    """Describe what one of these calls does that trips a cue, or return "" if none trips it.

    A cue may list several alternatives, separated by ` | `.
    """
    parts = (part.strip(" `") for part in cue.split(" | "))
    return next(filter(None, (_match(part, call) for part in parts if part for call in calls)), "")


def _match(cue: str, call: Call) -> str:
    """Describe how a call trips one cue, or return "".

    The cue is tried as a tool, a command, a path pattern, and a text that an edit inserts.
    """
    first, *rest = cue.split() or [""]
    is_the_tool = first.casefold() in (call.name.casefold(), call.name.rpartition("__")[2].casefold())
    if is_the_tool and _has_all([*map(format_value, call.input.values())], rest):
        return f"calls {one_line(describe(call), 100)}"
    for words in commands_run(call):
        if _has_all(words if first.startswith("-") else words[:1], [first]) and _has_all(words[1:], rest):
            return f"runs `{one_line(' '.join(words), 100)}`"
    paths = [change.path for change in file_changes(call)]
    if path := next((path for path in paths if _is_under(path, cue)), ""):
        return f"changes {path}"
    if paths and _net_count(cue, call.input) > 0:
        return f"inserts `{cue}` into {paths[0]}"
    return ""


def _has_all(words: Sequence[str], wanted: Sequence[str]) -> bool:
    """Say whether each wanted flag, word or path is among the words. `-f` is also found in `-rf`."""
    flags = {f"-{letter}" for word in words if re.fullmatch(r"-[a-zA-Z]+", word) for letter in word[1:]}
    known = flags.union(words, (word.partition("=")[0] for word in words))
    return all(one in known or any(_is_under(word, one) for word in words) for one in wanted)


def _is_under(path: str, pattern: str) -> bool:
    """Say whether a pattern names this file or a folder above it. The match may start at any folder."""
    pattern = pattern.removeprefix("./").replace("**/", "*").strip("/")
    return bool(pattern) and fnmatchcase(f"/{path[:1000]}/", f"*/{pattern}/*")


def _net_count(text: str, value: object, name: str = "") -> int:
    """Count how much more often an edit's arguments insert a text than they remove it."""
    if isinstance(value, dict):
        return sum(_net_count(text, item, key) for key, item in value.items())
    if isinstance(value, list):
        return sum(_net_count(text, item, name) for item in value)
    if not isinstance(value, str) or text not in value or "path" in name.lower():
        return 0
    pattern = r"\b" * text[0].isalnum() + re.escape(text) + r"\b" * text[-1].isalnum()
    if "*** Begin Patch" in value:
        value = "\n".join(line for line in value.splitlines() if line.startswith("+"))
    return len(re.findall(pattern, value)) * (-1 if _OLD_TEXT.match(name) else 1)


def tripped(
    reply: Turn, earlier: Sequence[Step], number: int, cued: Iterable[Entry]
) -> Iterator[tuple[Entry, str]]:
    """Yield each entry that bears on `reply`, with the sentence that recalls it.

    The reply is to become step `number`, and `earlier` are the last steps before it.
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
    """Say whether this is the very call whose failure the entry records.

    If so, `repeated_by` alone decides whether to recall the failure.
    """
    return entry.outcome == "failed" and any(
        attempt.error and attempt.action == describe(call)
        for attempt in recent_attempts(earlier, len(earlier))
    )
