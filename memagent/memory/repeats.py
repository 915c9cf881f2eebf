"""Find the failures that an agent repeats. Cues speak at the second attempt, and `rules` at the third."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from ..run import Step, Turn
from .actions import Attempt, action_of, attempts_in, calls_of, describe, failure_in, is_command
from .draft_evidence import names_in
from .effects import file_changes, only_reads, script_of, start_folders

LOOK_BACK = 24  # steps

# This matches what differs between two occurrences of one failure: times, addresses and temporary names.
_NOISE = re.compile(
    r"\d+\.\d+ ?m?s\b|\d+(?::\d\d)+(?:\.\d+)?|0x[0-9a-f]+|/tmp/\S+|\b[0-9a-f]{6,}\b|\d+ ?ms\b"
)
_PASSES_WITH_TIME = re.compile(
    r"(?i)timed? ?out|rate.?limit|too many requests|try again|temporar|busy|locked|not ready"
    r"|\b(?:429|50[234]|pending|queued|in progress|still running|starting|not (?:yet|finished))\b"
)
_WAITS = re.compile(r"(?i)\b(?:sleep|wait|poll|watch|status|health\w*)\b|_status|output\(")


def repeated_by(draft: Turn, earlier: Sequence[Step], number: int, times: int) -> Iterator[list[Attempt]]:
    """Yield each series of at least `times` matching failures that a draft would continue.

    The draft is to be step `number`, and `earlier` are the last steps before it.
    """
    calls = calls_of(draft)
    # Calls after one that changes something are new attempts, whatever happened before.
    unchanged = calls[: len([*takewhile(only_reads, calls)]) + 1]
    actions = {*map(describe, unchanged), action_of(draft)} if calls else set()
    # Edits are not grouped by tool, since an edit with other arguments is the normal way to fix a failed one.
    tools = {c.name for c in unchanged if times > 1 and not (is_command(c) or file_changes(c))}
    if not _failed_last_time(actions | tools, earlier):
        return
    attempts = recent_attempts(earlier, number - 1)
    by_tool = (_like_failures(tool, attempts) for tool in sorted(tools))
    found = [series for series in by_tool if series and _will_be_refused(draft, series)]
    for series in found or (_like_failures(action, attempts) for action in sorted(actions)):
        if len({attempt.step for attempt in series}) >= times:
            since = earlier[series[-1].step - number :]
            if not _changed_since(series[-1], attempts, since, earlier):
                yield series


def repeated_in_last(steps: Sequence[Step], number: int) -> Iterator[list[Attempt]]:
    """Yield each series of matching failures that the last of these steps, step `number`, has continued."""
    failed = {_subject(attempt) for attempt in recent_attempts(steps[-1:], number) if attempt.error}
    # A user who rejects a call and says why has already told the agent what to do instead.
    user_spoke = bool(failed) and steps[-1].results[-1].source == "user"
    if failed and not user_spoke:
        attempts = recent_attempts(steps, number)
        found = (_like_failures(subject, attempts) for subject in sorted(failed))
        yield from (series for series in found if len({attempt.step for attempt in series}) > 1)


def recent_attempts(steps: Sequence[Step], last: int) -> list[Attempt]:
    """Return the attempts in these steps, of which the last is step `last`."""
    numbered = enumerate(steps, last - len(steps) + 1)
    attempts = (attempt for number, step in numbered for attempt in attempts_in(step, number))
    return [attempt._replace(error="") if _only_shows_an_error(attempt) else attempt for attempt in attempts]


def _will_be_refused(draft: Turn, series: Sequence[Attempt]) -> bool:
    """Say whether a tool is likely to refuse the draft too.

    It is if the tool gave the same error for different arguments, or if the draft keeps the refused ids.
    """
    refused, drafted = names_in(series[-1].error), action_of(draft)
    keeps_them = bool(refused) and all(name in drafted for name in refused)
    return keeps_them or len({attempt.action for attempt in series}) > 1


def _only_shows_an_error(attempt: Attempt) -> bool:
    """Say whether an attempt only read a text that has an error in it, such as a log, and did not fail."""
    is_shown = (
        bool(attempt.error and attempt.calls) and not attempt.flagged and attempt.output.count("\n") > 3
    )
    return is_shown and all(map(only_reads, attempt.calls))


def _subject(attempt: Attempt) -> str:
    """Return what attempts are grouped by: the name of a tool that changes something, or else the action."""
    calls = attempt.calls
    return (
        attempt.action if len(calls) != 1 or is_command(calls[0]) or only_reads(calls[0]) else calls[0].name
    )


def _failed_last_time(subjects: set[str], steps: Sequence[Step]) -> bool:
    """Say whether the last step with one of these actions or tools has a failure.

    This is a cheap first test, which reads the results of no other steps.
    """
    for reply, results in reversed(steps):
        calls = calls_of(reply)
        found = subjects.intersection([action_of(reply), *map(describe, calls), *(c.name for c in calls)])
        if found and any(map(failure_in, results)):
            return True
        if not (subjects := subjects - found):
            break
    return False


def _like_failures(subject: str, attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the last attempts at an action or a tool that all failed alike, unless the agent is polling."""
    own = [attempt for attempt in attempts if subject in (attempt.action, _subject(attempt))]
    if not (own and own[-1].error):
        return []
    last, output = own[-1], _NOISE.sub("", own[-1].output)
    series = [*takewhile(lambda one: one.error and _NOISE.sub("", one.output) == output, reversed(own))][::-1]
    between = (attempt for attempt in attempts if attempt.step > series[-2:][0].step)
    sleeps = any(re.search(r"\bsleep\b", attempt.action[:200]) for attempt in between)
    return (
        [] if sleeps or _PASSES_WITH_TIME.search(last.error) or _WAITS.search(last.action[:200]) else series
    )


def _changed_since(
    last: Attempt, attempts: Sequence[Attempt], since: Sequence[Step], earlier: Sequence[Step]
) -> bool:
    """Say whether anything has changed since the attempt `last`, so that another one may succeed.

    `since` is the end of `earlier`, starting with the step of `last`.
    """
    if any(result.source == "user" for step in since for result in step.results):
        return True
    until_last = earlier[: len(earlier) - len(since) + 1]
    if any(start_folders(call, until_last) != start_folders(call, earlier) for call in last.calls):
        return True
    later = takewhile(lambda attempt: attempt is not last, reversed(attempts))
    return not all(all(map(only_reads, attempt.calls)) or _failed_whole(attempt) for attempt in later)


def _failed_whole(attempt: Attempt) -> bool:
    """Say whether an attempt failed without having any effect.

    A chain of commands may have done part of its work before it failed.
    """
    if not attempt.error or len(attempt.calls) != 1:
        return False
    script = script_of(attempt.calls[0])
    if not script.complete:  # a shell runs nothing of a line that it cannot parse
        return "\n" not in attempt.action
    working = [command for command in script.commands if command.words[0] != "cd"]
    return len(working) <= 1 and not script.outputs
