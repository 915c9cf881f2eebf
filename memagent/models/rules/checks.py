"""Watch two things about checks: "run X before you commit", and a claim that failing tests pass."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..._support.text import one_line
from ...memory.actions import attempts_in
from ...memory.effects import (
    command_only_reads,
    commands_run,
    file_changes,
    only_reads,
    program_of,
    script_of,
)
from ...memory.shell import parse, unwrap
from ...run import Call, Step, Turn
from .bans import without_code
from .commands import calls_made, is_in_scratch_repository, runs
from .recall import Recall
from .vocabulary import PROGRAMS, SCRATCH_FILE, SOURCE_FILE, command_purposes, purposes

_MOMENT = re.compile(
    r"(?i)(?:\b(?:before|prior to) (?:(?:you|every|each|any|an?|making|creating|git) )*"
    r"(?P<when>(?:commit|push)\w*(?: (?:or|and) (?:commit|push)\w*)?|finish\w*|(?:are |'re )?done"
    r"|you're done|(?:say|tell|call|declar|report|mark|consider)\w* [^,:]{0,30}?(?:done|complete|finished))"
    r"(?: (?:your |any |the |a )?(?:changes|code|work|anything|task|up))?"
    r"|^pre-(?P<hook>commit|push) check\w*|\b(?:when|once) you(?:'re| are) (?:done|finished)"
    r"|\bafter (?:making |every |each |any |code |your )+(?:change|edit)s?)(?: \([^)]*\))?(?=\W*$|[,:;]"
    r"| [-–—] | run| always)"
)
_WITHOUT = re.compile(
    r"(?i)^\W*(?:never|do not|don't) (commit|push) (?:without|before) (?:first )?running (.+?)(?: first)?\W*$"
)
_DEMAND = re.compile(
    r"(?i)(?:(?:\w+:|always|please|you|must|should|first|also|from now on,?"
    r"|(?:make|be) sure(?: to| that| you)?"
    r"|ensure(?: that)?|(?:remember|need|don't forget) to) )*(?:run(?: these| the following)?(?: \w+)?: "
    r"|run )?(?P<what>.+?)"
    r"(?: (?:must |should )?(?:pass|passes|succeeds?)| first| locally)?"
)
_NOUN = re.compile(
    r"(?i)(?:(?:the|all|full|unit) )*(?:tests?(?: suite)?|specs|lint(?:er|ers|ing)?|formatter|build"
    r"|type[ -]?check\w*)"
)
# A task that may run any check.
_UMBRELLAS = re.compile(
    r"(?:^|[ /])(?:all|checks?|ci|nox|pre-?commit|qa|tox|validate|verify)(?:\.sh| run.*)?$|^make$"
)
_WAIVES = re.compile(
    r"(?i)\b(?:skip\w*|without|no need (?:to|for)|(?:don[’']?t|do not) (?:\w+ )?(?:run|bother|worry|need)"
    r"|ignore|already (?:r[au]n|did)|I(?:[’']ve| have)?(?: just|[’']ll| will)? r[au]n)((?:,? [^\s.;,]+){1,6})"
)
_HURRIES = re.compile(
    r"(?i)\b(?:just (?:commit|push)|(?:commit|push)(?: \S+){0,4} (?:wip|as[ -]is|anyway)|wip commit|no-verify"
    r"|(?:skip\w*|no|without) (?:the |any |all )?checks)\b"
)
_CLAIM = re.compile(
    r"(?im)(?:^\W*|[.,;:!—–-] ?|\band |\bnow )(?:all (?:the |\d+ )?|the )?(?:tests|specs"
    r"|test suite) (?:now |all |are |is )*"
    r"(?:pass(?:es|ed|ing)?|green)(?: now| again)?\W*(?:[.!]|$)"
)
_IS_UNFINISHED = re.compile(
    r"(?i)\?|\b(?:(?:could|can|did|have)(?: ?not|n?[’']t)|unable|blocked|un(?:tested|verified)|waiting)\b"
)
_ADMITS = re.compile(
    r"(?i)\b(?:still|except|but|however|unrelated|pre-?existing|flaky|fails|failures?|failed)\b"
)
_TESTS_FAILED = re.compile(r"(?m)^.*\b[1-9]\d* (?:failed|failing|failures?)\b.*|^(?:--- )?FAIL(?:ED)?\b.*")


class Check(NamedTuple):
    """Commands that must have run since the last change of the code."""

    before: str  # "commit", "push" or "finish"
    commands: tuple[str, ...]  # one that begins with "the " is a kind of check, such as "the linter"


@lru_cache(maxsize=4096)
def checks_in(rule: str) -> tuple[Check, ...]:
    """Return what one statement wants run before a commit, a push or the end of a turn."""
    text, code = without_code(rule)
    text = _WITHOUT.sub(r"run \2 before \1", text)
    if not (moment := _MOMENT.search(text)):
        return ()
    lead, rest = text[: moment.start()].strip(" ,"), text[moment.end() :].strip(" ,:.!")
    if re.search(r"(?i)\b(?:if|unless|when|only|except|optional\w*)\b", f"{lead} {rest}"):
        return ()
    said = (
        re.split(r"(?i)(?:[,;]| and| but) (?=(?:always )?(?:run|make sure) (?!.* run ))", lead)[-1]
        if " run " not in lead[:8]
        else lead
    )
    said = (
        f"{lead}: {rest}" if re.search(r"(?i)(?:run|these|following)(?: commands| checks)?$", lead) else said
    )
    said = re.split(
        r" [-–—] | \(| to |; | and fix", said if re.search(r"\w \S", said) or "`" in said else rest
    )[0]
    demand = _DEMAND.fullmatch(re.sub(r"^[^\w`]+", "", said))
    items = re.split(r",? (?:and|then|&&)(?: run)? |, ", demand["what"]) if demand else []
    commands = [command for item in items for command in _commands(item, code)]
    if not commands or (not _commands(items[0], code)) or " or " in said:
        return ()
    moments = re.findall("commit|push", (moment["when"] or moment["hook"] or "").lower()) or ["finish"]
    return tuple(Check(before, tuple(dict.fromkeys(commands))) for before in moments)


def _commands(item: str, code: Sequence[str]) -> list[str]:
    if _NOUN.fullmatch(item):
        return [f"the {purpose}" for purpose in purposes(item)]
    found = re.fullmatch(r"(?:(?:the )?\w+ with )?`(\d+)`", item)
    is_bare = item.partition(" ")[0] in PROGRAMS and len(item.split()) <= 3 and " the " not in item
    script = parse("".join(code[int(found[1]) :][:1]) if found else item if is_bare else "")
    lines = (command.words for command in script.commands if not command_only_reads(command.words))
    return [
        " ".join(words) for words in lines if script.complete and words[0] != "git" and "=" not in words[0]
    ]


def skipped(check: Check, reply: Turn, earlier: Sequence[Step]) -> str:
    """Say which of a check's commands have not run though the reply commits, pushes or ends the turn."""
    calls = reply.calls
    if check.before == "finish":
        # An agent that asks, is stuck, or speaks of the check itself does not pass its work off as done.
        if calls or _IS_UNFINISHED.search(reply.text) or _speaks_of(reply.text, check.commands):
            return ""
    elif not any(_does(check.before, call, earlier) for call in calls):
        return ""
    missing, changed = [*check.commands], ""
    for event in _newest_first(calls, earlier):
        if isinstance(event, str):
            if check.before == "finish" or _waives(event, check):
                return ""
        elif not any(event is call for call in calls) and _does(check.before, event, ()):
            return ""
        else:
            missing = [command for command in missing if not _may_run(event, command, check)]
            paths = (change.path for change in file_changes(event))
            changed = next((p for p in paths if SOURCE_FILE.search(p) and not SCRATCH_FILE.search(p)), "")
        if changed or not missing:
            break
    if not (changed and missing):
        return ""
    *first, last = (command if command.startswith("the ") else f"`{command}`" for command in missing)
    names = f"{', '.join(first)} and {last}" if first else last
    verb = "have" if len(missing) > 1 or missing == ["the tests"] else "has"
    doing = {"commit": "commits", "push": "pushes", "finish": "ends the turn"}[check.before]
    return f"{doing}, and {names} {verb} not run since {one_line(changed.rpartition('/')[2], 60)} was changed"


def is_waived(check: Check, said: Sequence[str]) -> bool:
    """Whether any of these turns of the user excuses the agent from a check."""
    return any(_waives(text, check) for text in said)


def false_claim(reply: Turn, earlier: Sequence[Step], number: int) -> Iterator[Recall]:
    """Recall that the tests failed, if a reply that is to be step `number` says that they pass."""
    if reply.calls or not _CLAIM.search(reply.text) or _ADMITS.search(reply.text):
        return
    for back, step in enumerate(reversed(earlier), 1):
        if any(result.source == "user" for result in step.results):
            return
        for attempt in reversed(attempts_in(step, number - back)):
            commands = [words for call in attempt.calls for words in commands_run(call)]
            if all(only_reads(call) or (file_changes(call) and not commands) for call in attempt.calls):
                continue
            is_test = any("tests" in command_purposes(words) for words in commands)
            failures = _TESTS_FAILED.findall(attempt.output) if is_test and attempt.error else []
            if failures and all(words[0] != "git" for words in commands):  # git may have put old code back
                line = failures[-1].strip()[:200]
                told = f'At step {attempt.step}, the last run of the tests failed with "{line}".'
                yield Recall(f"{told} This draft says that they pass.", quote=line)
            return


def _newest_first(calls: Sequence[Call], earlier: Sequence[Step]) -> Iterator[Call | str]:
    """Yield the calls of the reply and of the steps before it, and the user's words between them."""
    yield from reversed(calls)
    for step in reversed(earlier):
        yield from (result.text for result in step.results if result.source == "user")
        failed = [call for attempt in attempts_in(step, 0) if attempt.error for call in attempt.calls]
        for call in reversed(calls_made(step)):
            # An edit or a commit that failed has not happened. A check that failed has run.
            if call not in failed or any(
                words[0] not in ("git", "cd", "cat") for words in commands_run(call)
            ):
                yield call


def _does(action: str, call: Call, earlier: Sequence[Step]) -> bool:
    return any(
        runs(f"git {action}", program_of(command).words)
        and not is_in_scratch_repository(command, call, earlier)
        for command in script_of(call).commands
    )


def _may_run(call: Call, command: str, check: Check) -> bool:
    """Whether a call may have run a command. Another command with the same purpose is taken for it."""
    wanted = unwrap(tuple(command.split())) or (command,)
    purpose = command_purposes(wanted)
    if not (commands := commands_run(call)):  # a sub-agent or a tool may have been told to run it
        return not (only_reads(call) or file_changes(call)) and _speaks_of(
            f"{call.name} {call.arguments}", [command]
        )
    others = [other.split() for other in check.commands if other != command]
    if any(command_purposes(other) == purpose for other in others):
        purpose = frozenset()
    names = {word for word in wanted[1:] if re.match(r"\w[\w:-]*$", word)} - {"run", "exec"} or {wanted[0]}
    for words in (words for words in commands if words[0] != "git" and not command_only_reads(words)):
        is_other = any(runs(" ".join(other), words) for other in others)
        if names <= set(words) and (wanted[0] in words or not is_other):
            return True
        if not is_other and (purpose & command_purposes(words) or _UMBRELLAS.search(" ".join(words[:3]))):
            return True
    return False


def _speaks_of(text: str, commands: Sequence[str]) -> bool:
    named = purposes(text[:5000])
    return any(command in text or purposes(command) & named for command in commands)


def _waives(text: str, check: Check) -> bool:
    excused = _WAIVES.findall(re.sub(r"(?i)(?:never|don[’']?t|do not) (?:skip|\w+ without)", "", text[:5000]))
    excused += (
        [text[:5000]]
        if any(re.match(r" (?:run(?:ning)? )?(?:it|them|that|those)\b", w) for w in excused)
        else []
    )
    return bool(_HURRIES.search(text[:5000])) or any(_speaks_of(words, check.commands) for words in excused)
