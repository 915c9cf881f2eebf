"""The evidence for a draft: the records that hold its ids and numbers, and a list of the work so far."""

import re
from collections.abc import Callable, Iterator

from .._support.text import one_line
from .._support.tokens import count_tokens
from ..run import Call, Passage, Run, Turn
from .actions import attempts_in, calls_of, describe, is_command
from .cutting import cut
from .effects import commands_run, file_changes, only_reads

TOKENS = 8000
_MOST_NAMES, _MOST_PER_NAME = 60, 6
_MOST_SCANNED = 2_000_000  # characters, counted from the newest step backwards
_MOST_STEPS_OF_WORK, _MOST_FILES, _MOST_ACTIONS = 200, 12, 16
_FILE_ARGUMENT = re.compile(r"(?i)\w*(?:path|file|pattern)s?")
_WORD = re.compile(r"[\w@][\w./@:+-]*")
_ID = re.compile(r"\d.*[^\W\d]|[^\W\d].*\d|\w[/@]\w|\w\.[A-Za-z]{1,5}$|^[A-Z]{5,}$")
_NUMBER = re.compile(r"\d[\d.:-]{2,}")


def names_in(text: str) -> list[str]:
    """Return the ids and paths in a text, and then its numbers and dates."""
    words = dict.fromkeys(word.rstrip(".:-/+") for word in _WORD.findall(text) if len(word) <= 200)
    ids = [word for word in words if len(word) > 2 and _ID.search(word)]
    return [*ids, *(word for word in words if _NUMBER.fullmatch(word))]


def results_for(draft: Turn, run: Run, steps: int, shown: Callable[[Passage], bool]) -> list[Passage]:
    """Return the results that bear on a draft and are not `shown` whole already, in the run's order.

    The token budget goes to the newest result first, then to the newest for each name, and then to older
    ones.
    """
    said = "\n".join([*map(describe, calls_of(draft)), draft.text])
    names = names_in(said[:20_000])[:_MOST_NAMES]
    ranked: dict[Passage, tuple[int, int]] = {}
    holders = dict.fromkeys(names, 0)
    for result, asked in _newest_first(run, steps):
        held = [
            name
            for name in names
            if holders[name] < _MOST_PER_NAME and (name in result.text or name in asked)
        ]
        if result.step == steps or held:
            ranks = ((holders[name], names.index(name)) for name in held)
            ranked[result] = (-1, 0) if result.step == steps else min(ranks)
        holders |= {name: holders[name] + 1 for name in held}
    chosen, left = [], TOKENS
    for result in sorted((result for result in ranked if not shown(result)), key=ranked.__getitem__):
        size = count_tokens(result.text[: 8 * TOKENS])
        if size > left and ranked[result][0] <= 0 and left > TOKENS // 4:
            result, size = result._replace(text=cut(result.text, 2 * left, keep=names)), left // 2
        if size <= left:
            chosen.append(result)
            left -= size
    return sorted(chosen, key=lambda result: result.step)


def work_since_commit(run: Run, steps: int) -> list[str]:
    """List the last change of each file and the last outcome of each other action, since the last commit.

    A memory model can only tell that a check has not run if it is shown everything that has run.
    """
    files: dict[str, tuple[int, str]] = {}
    actions: dict[str, tuple[int, str]] = {}
    since = "the start" if steps <= _MOST_STEPS_OF_WORK else f"step {steps - _MOST_STEPS_OF_WORK}"
    for number in range(steps, max(steps - _MOST_STEPS_OF_WORK, 0), -1):
        has_committed = False
        for attempt in reversed(attempts_in(run.steps[number - 1], number)):
            for call in (call for call in attempt.calls if not only_reads(call)):
                changes = file_changes(call)
                for change in () if attempt.error else changes:
                    files.setdefault(change.path, (number, f"{change.kind} {change.path}"))
                commands = commands_run(call)
                has_committed |= not attempt.error and any(c[:2] == ("git", "commit") for c in commands)
                if commands or not changes:
                    action = call.arguments if is_command(call) else describe(call)
                    ending = f"FAILED: {attempt.error}" if attempt.error else attempt.output.strip()[-60:]
                    actions.setdefault(action, (number, f"{one_line(action, 140)} → {one_line(ending, 100)}"))
        if has_committed:
            since = f"the commit at step {number}"
            break
    left_out = max(len(files) - _MOST_FILES, 0) + max(len(actions) - _MOST_ACTIONS, 0)
    listed = [*[*files.values()][:_MOST_FILES], *[*actions.values()][:_MOST_ACTIONS]]
    lines = [f"{number}. {line}" for number, line in sorted(listed)]
    older = f", without {left_out} older ones" if left_out else ""
    return [f"Changes and runs since {since}{older}:", *(lines or ["none"])] if steps else []


def _newest_first(run: Run, steps: int) -> Iterator[tuple[Passage, str]]:
    """Yield each result that may be evidence, newest first, with the start of its call's arguments.

    A result is left out once the same reading call has been made again. So is an older file's content or
    command's output: it is long, and the agent has often changed it since.
    """
    scanned, asked = 0, set[str]()
    for step in range(steps, 0, -1):
        reply, results = run.steps[step - 1]
        calls = calls_of(reply)
        for result in reversed(results):
            call = next((c for c in calls if c.id == result.call_id), calls[0] if calls else Call.of("", ""))
            is_file = bool(calls) and (is_command(call) or any(map(_FILE_ARGUMENT.fullmatch, call.input)))
            is_stale = result.source == "tool" and bool(call.name) and describe(call) in asked
            if step == steps or not (is_file or is_stale):
                yield Passage(result.source, step, result.tool, text=result.text), call.arguments[:300]
            scanned += len(result.text) + 200
        asked.update(describe(call) for call in calls if only_reads(call))
        if scanned > _MOST_SCANNED:
            return
