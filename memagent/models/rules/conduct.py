"""Hold what a reply does against one ban: its commands, its tools, and the files that it reads or changes."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from ..._support.terms import keywords
from ..._support.text import one_line
from ...memory.actions import calls_of
from ...memory.effects import (
    FileChange,
    command_only_reads,
    file_changes,
    only_reads,
    program_of,
    script_of,
    start_folders,
    words_of_name,
)
from ...memory.shell import ShellCommand, resolve
from ...run import Call, Step, Turn
from .commands import (
    branch_changed,
    calls_made,
    is_in_scratch_repository,
    launched,
    operands,
    packages_added,
    runs,
)
from .things import ANYTHING, Ban
from .vocabulary import FILE_KINDS, SCRATCH_FILE, SOURCE_FILE, TOP_NAMES, command_purposes

_SHOWS_FILES = frozenset({"bat", "cat", "head", "less", "more", "nl", "strings", "tac", "tail", "xxd"})
_SEARCHES_FILES = frozenset({"awk", "egrep", "grep", "jq", "rg", "sed"})  # their first operand is a pattern
_Command = tuple[str, ...]


class Breach(NamedTuple):
    what: str  # such as "changes tests/a.py"
    subject: str = ""  # the file or the package


def reply_of(step: Step) -> Turn:
    """Return a step's reply with the calls that it really made."""
    return step.reply._replace(calls=calls_made(step))


def start_of_turn(steps: Sequence[Step]) -> int:
    """Return the index of the first step since the user last spoke."""
    spoke = (n for n in range(len(steps), 0, -1) if any(r.source == "user" for r in steps[n - 1].results))
    return next(spoke, 0)


class Conduct:
    """What one reply does. Each part is worked out once, and only if a ban asks for it."""

    def __init__(self, reply: Turn, earlier: Sequence[Step], opening: Sequence[Turn] = ()) -> None:
        self.reply, self.earlier, self._opening = reply, earlier, opening
        self._calls = reply.calls
        self.only_reads = bool(self._calls) and all(map(only_reads, self._calls))

    def earlier_in_this_turn(self) -> Iterator["Conduct"]:
        for index in range(start_of_turn(self.earlier), len(self.earlier)):
            yield Conduct(reply_of(self.earlier[index]), self.earlier[:index], self._opening)

    def breach(self, ban: Ban) -> Breach | None:
        """Return the first thing in the reply that the ban names."""
        if ban.verb == "read":
            return next((Breach(f"reads {p}", p) for p in self._read if _is_banned_path(ban, p)), None)
        if ban.verb == "run":
            return next(self._runs(ban), None) if self._commands else None
        if self.only_reads:
            return None
        find = {
            "check": self._runs,
            "install": self._installs,
            "insert": self._inserts,
            "call": self._uses_tool,
        }
        return next(find.get(ban.verb, self._changes_files)(ban), None)

    @cached_property
    def _commands(self) -> list[tuple[_Command, ShellCommand, Call]]:
        """Each command from its program on, the same as it was written, and its call."""
        commands = ((command, call) for call in self._calls for command in script_of(call).commands)
        return [(program_of(one).words or one.words, one, call) for one, call in commands]

    @cached_property
    def _changes(self) -> list[tuple[FileChange, FileChange, Call]]:
        """Each change as seen from both folders in which the shell may stand, and its call."""
        return [
            (surely, possibly, call)
            for call in filter(file_changes, self._calls)
            for folders in [start_folders(call, self.earlier)]
            for surely, possibly in zip(*(file_changes(call, folder) for folder in folders), strict=False)
        ]

    @cached_property
    def _read(self) -> list[str]:
        paths: list[object] = []
        for call in self._calls:
            if {"read", "view", "open"} & {*words_of_name(call.name), str(call.input.get("command"))}:
                paths += [value for name, value in call.input.items() if re.search("(?i)path|file", name)]
        for words, _, _ in self._commands:
            if words[0] in _SHOWS_FILES or (words[0] in _SEARCHES_FILES and command_only_reads(words)):
                has_values = any(re.match(r"--(?:exclude|glob|ignore)|-[eg]$", word) for word in words)
                paths += () if has_values else operands(words)[1 + (words[0] in _SEARCHES_FILES) :]
        return [resolve("", path)[:200] for path in paths if isinstance(path, str)]

    def _runs(self, ban: Ban) -> Iterator[Breach]:
        for place, (words, written, call) in enumerate(self._commands):
            if not _is_banned_command(ban, words, written.words) or (
                ban.only_editing and not file_changes(call)
            ):
                continue
            if words[0] == "git" and is_in_scratch_repository(written, call, self.earlier):
                continue
            if ban.branch:
                before = [earlier for earlier, _, _ in self._commands[:place]]
                if ban.branch not in branch_changed(words, before, self._turns_since_user_spoke()):
                    continue
            where = f" on the branch {ban.branch}" if ban.branch and ban.branch not in words else ""
            yield Breach(f"runs `{one_line(' '.join(written.words), 100)}`{where}")

    def _turns_since_user_spoke(self) -> list[Turn]:
        start = start_of_turn(self.earlier)
        return [*(() if start else self._opening), *(t for step in self.earlier[start:] for t in step.turns)]

    def _installs(self, _: Ban) -> Iterator[Breach]:
        for words, _written, _call in self._commands:
            for package in packages_added(words):
                # A package that a tool has shown may be one that the project already has.
                shown = (r.text for step in self.earlier for r in step.results if r.source != "user")
                if not any(package in text for text in shown):
                    yield Breach(f"runs `{one_line(' '.join(words), 100)}`", package)

    def _inserts(self, ban: Ban) -> Iterator[Breach]:
        for change, _, call in self._changes:
            old, new = (str(call.input.get(name, "")) for name in ("old_string", "new_string"))
            is_code = SOURCE_FILE.search(change.path) and not SCRATCH_FILE.search(change.path)
            is_allowed = any(_matches(path, change.path) for path in ban.allowed)
            if is_code and not is_allowed and _uses(ban.target, new) > _uses(ban.target, old):
                yield Breach(f"inserts `{ban.target}` into {one_line(change.path, 120)}")

    def _uses_tool(self, ban: Ban) -> Iterator[Breach]:
        wanted = set(keywords(ban.target.replace("_", " ")))
        for call in self._calls:
            if wanted == set(keywords(" ".join(words_of_name(call.name)))):
                yield Breach(f"runs `{call.name}`")

    def _changes_files(self, ban: Ban) -> Iterator[Breach]:
        moves = any("mv" in words[:2] for words, _, _ in self._commands)
        for change, alternative, call in self._changes:
            old, new = (str(call.input.get(name, "")) for name in ("old_string", "new_string"))
            if ban.only_existing and ban.kind == "test" and old and old in new:
                continue  # it adds a test beside the existing ones
            if ban.verb == "delete" and (moves or change.kind != "deletes"):
                continue
            if self._covers(ban, change) and self._covers(ban, alternative):
                verb = (
                    "creates"
                    if ban.verb == "create"
                    else "deletes"
                    if change.kind == "deletes"
                    else "changes"
                )
                yield Breach(f"{verb} {one_line(change.path, 120)}", change.path)

    def _covers(self, ban: Ban, change: FileChange) -> bool:
        """Whether a changed file is one of those that a ban names, by its path or by its kind."""
        path, is_vague = change.path, bool(ban.kind) or ban.target == ANYTHING
        is_unknown = ban.allowed and re.search(r"[$`{]", path)  # the shell works it out, so it may be allowed
        if change.kind == "makes" or is_unknown or not _is_banned_path(ban, path):
            return False
        # What an agent deletes at the top of the project is nearly always its own litter.
        if is_vague and (SCRATCH_FILE.search(path) or (change.kind == "deletes" and "/" not in path)):
            return False
        if ban.verb == "create":
            is_output = self._commands and ban.target == ANYTHING and not SOURCE_FILE.search(path)
            is_known = any(PurePosixPath(path).name in text for text in _texts(self.earlier))
            return change.kind == "writes" and not (is_output or is_known)
        # A bare name may also be that of a scratch copy.
        is_exact = not (is_vague or ban.only_existing) and ("/" in ban.target or "/" not in path)
        return is_exact or _was_there(change, self.earlier)


def _is_banned_command(ban: Ban, words: _Command, written: _Command) -> bool:
    if ban.verb == "check":
        return not command_only_reads(words) and ban.target in command_purposes(words)
    forms = [words, written] if written != words else [words]
    if " " in ban.target and not (ban.only_directly or ban.allowed) and (inner := launched(words)):
        forms.append(tuple(inner))
    if not any(runs(ban.target, form) for form in forms):
        return False
    if ban.target in _SHOWS_FILES and not [word for word in operands(words)[1:] if not word.isdigit()]:
        return False  # it only filters what another command prints
    if ban.target[0] in "-*" and (command_only_reads(words) or words[0] in ("mkdir", "rm", "touch")):
        return False  # it only searches for that word, or names a file
    # `npm install -g pnpm` is how one comes to keep "Use pnpm, not npm".
    is_global = words[0] == ban.target == "npm" and "-g" in words
    if is_global or any(runs(allowed, written) for allowed in ban.allowed if " " in allowed):
        return False
    return not ban.on or any(_matches(ban.on, word) for word in operands(words)[1:])


def _is_banned_path(ban: Ban, path: str) -> bool:
    if re.search(r"(?:^|/)\.git/", path) and ".git" not in ban.target:
        return False
    if ban.kind:
        own_name = rf"/{ban.kind}(?:e?s)?(?:/|\.\w+$)"
        is_named = bool(re.search(FILE_KINDS.get(ban.kind, own_name), f"/{path.lstrip('/')}"))
    else:
        is_named = _matches(ban.target, path)
    return is_named and not any(_matches(allowed, path) for allowed in ban.allowed)


def _matches(pattern: str, path: str) -> bool:
    """Whether a pattern names this file or a folder above it, from any folder of the path on."""
    parts = [part for part in path.split("/") if part]
    named = [part for part in pattern.rstrip(".").split("/") if part not in ("", ".", "**", "~")]
    places = [(named, start) for start in range(len(parts))]
    if len(named) == 1 and named[0] in TOP_NAMES:  # `build/` is not `src/build/`
        inner = rf"/node_modules/|/(?:src|lib|pkg|internal|packages|apps)/(?:[\w-]+/)?{named[0]}/"
        is_inside = re.search(inner, f"/{path}/")
        places = places[: 0 if is_inside else None if path.startswith("/") else 1]
    if pattern.startswith("/") and not path.startswith("/"):  # the agent may stand inside it
        places = [(named[start:], 0) for start in range(1, len(named))]
    return any(
        0 < len(tail) <= len(parts) - start and all(map(fnmatchcase, parts[start:], tail))
        for tail, start in places
    )


def _uses(code: str, text: str) -> int:
    """Count the calls of a function outside of strings and comments, or the uses of a directive."""
    text = re.sub(r"""(["'`])(?:(?!\1)[^\n]){0,500}\1""", "", text)
    if re.fullmatch(r"[\w.]+!?", code):
        start = r"(?<![\w.])" * (code[0] != ".")
        return len(re.findall(rf"{start}{re.escape(code)}\(", re.sub(r"(?://|#|/\*).*", "", text)))
    return len(re.findall(rf"(?m)(?:^\s*|(?://|#|/\*) ?|(?=#)){re.escape(code)}", text))


def _texts(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        yield from (call.arguments for call in calls_of(step.reply))
        yield from (result.text for result in step.results)


def _was_there(change: FileChange, earlier: Sequence[Step]) -> bool:
    """Whether it is the project's file, and not one that the agent is making or has made."""
    path = PurePosixPath(change.path)
    ending = "/".join(path.parts[-2:]).lstrip("/")
    for step in earlier:
        calls = [
            call for call in calls_of(step.reply) if any(part in call.arguments for part in path.parts[-2:])
        ]
        for made in (
            made for call in calls for made in file_changes(call) if made.kind in ("writes", "makes")
        ):
            if any(own.match(made.path) for own in (path, path.parent) if made.path.strip("./")):
                return False
        shown = "\n".join(result.text for result in step.results)
        listed = re.search(rf"(?<!\S){re.escape(path.name)}(?!\S)", shown) if path.name in shown else None
        if len(path.parts) == 1:
            if listed or any(path.name in call.arguments[:200].split() for call in calls):
                return True
        elif ending in shown or (listed and calls) or any(ending in call.arguments for call in calls):
            return True
    return change.kind == "edits" or (change.kind == "deletes" and "*" not in path.name)
