"""Decide which rules are in force.

A rule is not in force if the user has muted it, if it has been taken out of its instruction file, or if its
file is for another part of the project than the one in which the agent is at work.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from .._support.text import squeeze
from ..run import Step, Turn
from .bank import Entry
from .effects import paths_named, start_folders
from .shell import resolve

_MADE_BY_CODE = re.compile(r"rule-.*-[\da-f]{4}")
_SHORTEST_PART = 6  # A shorter run of letters than this may well appear in two different rules.
_LOOK_BACK, _LOOK_BACK_FOR_FOLDER = 20, 200  # steps


class Mute(NamedTuple):
    """A rule that the user has muted. A memory model may save it under any key, so its words are kept too."""

    key: str
    words: str

    def covers(self, key: str, words: str) -> bool:
        if key == self.key:
            return True
        # Code makes a key from a rule's words, so two such keys that differ belong to two rules.
        both_exact = _MADE_BY_CODE.fullmatch(key) and _MADE_BY_CODE.fullmatch(self.key)
        return not both_exact and _same_rule(self.words, words)


def _same_rule(one: str, other: str) -> bool:
    """Say whether two quotes are of the same rule. A memory model may quote more or less of a rule."""
    shorter, longer = sorted((_letters(one), _letters(other)), key=len)
    return shorter in longer if len(shorter) >= _SHORTEST_PART else bool(shorter) and shorter == longer


def listed_key(entry: Entry, listed: Mapping[str, str]) -> str:
    """Return the key of the listed rule that an entry quotes, or else the entry's own name.

    `listed` maps each rule's key to its words.
    """
    if _MADE_BY_CODE.fullmatch(entry.key):
        return entry.name
    return next((key for key, words in listed.items() if _same_rule(words, entry.quote)), entry.name)


@lru_cache(maxsize=4096)
def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text).casefold()


class InstructionFile(NamedTuple):
    """A file such as CLAUDE.md. With a `folder`, it is only for the files there that match its `globs`."""

    path: str
    text: str
    folder: str = ""
    globs: tuple[str, ...] = ()

    @property
    def turn(self) -> Turn:
        """The file as a part of the run's system prompt."""
        where = ", ".join(f"{self.folder}/{glob}" for glob in self.globs or ("",))
        return Turn("system", f"<!-- for {where} -->\n{self.text}" if self.folder else self.text)

    def is_for(self, path: str) -> bool:
        if not f"{path}/".startswith(f"{self.folder}/"):
            return False
        inside = path.removeprefix(self.folder)
        patterns = (glob.replace("**/", "*").removeprefix("./").strip("/") for glob in self.globs)
        return not self.globs or any(fnmatchcase(f"{inside}/", f"*/{pattern}/*") for pattern in patterns)


class Instructions:
    """The instruction files of the project in `folder`, as they are at one moment."""

    def __init__(self, files: Mapping[InstructionFile, Collection[str]], folder: str) -> None:
        """Set up the files. `files` maps each file to the keys of the rules that code finds in it."""
        self._files, self._folder = files, resolve("", folder)
        self._texts = {file: squeeze(file.text) for file in files}
        self._holders: dict[Entry, list[InstructionFile]] = {}

    def test_for(self, draft: Turn | None, steps: Sequence[Step]) -> Callable[[Entry], bool]:
        """Return a test of whether an entry is in a file that applies to this draft, or to the last step."""
        places = self._places(draft, steps) if any(file.folder for file in self._files) else []

        def holds(entry: Entry) -> bool:
            if entry not in self._holders:
                self._holders[entry] = [file for file in self._files if self._states(file, entry)]
            return any(not file.folder or any(map(file.is_for, places)) for file in self._holders[entry])

        return holds

    def _states(self, file: InstructionFile, entry: Entry) -> bool:
        """Say whether a file still states an entry's rule.

        A rule that code found is matched by its key. Its quote is not enough, since the heading above a
        list's item may have changed.
        """
        if _MADE_BY_CODE.fullmatch(entry.key):
            return entry.key in self._files[file]
        return squeeze(entry.quote) in self._texts[file]

    def _places(self, draft: Turn | None, steps: Sequence[Step]) -> list[str]:
        """Return where in the project the agent is at work: the paths in its newest reply that names any."""
        replies = [*enumerate((step.reply for step in steps[-_LOOK_BACK:]), max(len(steps) - _LOOK_BACK, 0))]
        for number, reply in reversed([*replies, (len(steps), draft)] if draft else replies):
            earlier = steps[max(number - _LOOK_BACK_FOR_FOLDER, 0) : number]
            named = (path for c in reply.calls for path in paths_named(c, start_folders(c, earlier)[0]))
            paths = (resolve(self._folder, path) for path in named)
            if inside := [path for path in paths if path.startswith(f"{self._folder}/")]:
                return inside
        return []


def exclusion(
    mutes: Sequence[Mute], instructions: Instructions | None, draft: Turn | None, steps: Sequence[Step]
) -> Callable[[Entry], bool]:
    """Return a test of whether an entry is out of force for this draft, or else for the last step."""
    holds = instructions.test_for(draft, steps) if instructions else None

    def excludes(entry: Entry) -> bool:
        words = entry.quote or entry.content
        if holds and entry.source == "system" and (entry.run or not entry.step) and not holds(entry):
            return True
        return any(mute.key == entry.key or mute.covers(entry.name, words) for mute in mutes)

    return excludes
