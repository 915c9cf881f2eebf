"""Find the instruction files that a host shows to its model, such as CLAUDE.md. Each host has its own way."""

import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import accumulate, islice, takewhile
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from memagent._support.text import decode_text
from memagent.memory.effects import paths_named
from memagent.memory.in_force import InstructionFile
from memagent.run import Call
from memagent.wire.shapes import nested

from . import HOSTS
from .jsonc import Document
from .project import checkout

_LONGEST_FILE, _MOST_FILES, _DEEPEST_IMPORT = 100_000, 200, 5  # a file's length is in characters
_IMPORT = re.compile(r"(?:^|\s)@((?:\\ |[^\s#\0])+)")
_CODE = re.compile(r"(?ms)^[ \t]*```.*?(?:^[ \t]*```|\Z)|`[^`\n]*`")
_FRONT_MATTER = re.compile(r"(?s)\A---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)")
_PATHS = re.compile(r"(?m)^paths:(.*(?:\n[ \t-].*)*)")
_GLOB = re.compile(r"(?:\{[^{}\n]*\}|[^\s,\"'\[\]])+")


class Candidate(NamedTuple):
    """A file that the host reads if it is there."""

    path: Path
    # The file and its imports are read only from inside this folder, unless they are the user's own. Whoever
    # wrote a repository must not choose what else the memory model reads.
    within: Path | None = None
    folder: Path | None = None  # the sub-folder to which the file applies


class InstructionFinder:
    """Find the files for one conversation in `folder`. A subclass says where its host looks."""

    follows_imports: ClassVar[bool] = False

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.abspath(folder))  # noqa: PTH100  links stay, as in the agent's paths
        self._top = checkout(self.folder)
        self._above = [*reversed(self.folder.parents), self.folder]
        self._in_repository = self._above[self._above.index(self._top) :]
        self._entered: dict[Path, None] = {}  # the visited sub-folders that have instruction files

    def read(self) -> list[InstructionFile]:
        """Return the files as they are now, the most general first."""
        below = (
            Candidate(path, self._top, folder) for folder in self._entered for path in self._below(folder)
        )
        seen: set[str] = set()
        found = (file for one in (*self._at_start(), *below) for file in self._with_imports(one, seen))
        return [*islice(found, _MOST_FILES)]

    def follow(self, calls: Iterable[Call]) -> None:
        """Take in the files of the sub-folders that these calls name, as the host does."""
        named = dict.fromkeys(path for call in calls for path in paths_named(call))
        for path in (Path(os.path.normpath(self.folder / name)) for name in named):
            parts = path.parts[len(self.folder.parts) :] if path.is_relative_to(self.folder) else ()
            downwards = islice(accumulate(parts, Path.joinpath, initial=self.folder), 1, None)
            for folder in takewhile(os.path.isdir, downwards):
                self._enter(folder)

    def enter_all(self) -> None:
        """Take in the files of every sub-folder, other than hidden ones and installed packages."""
        for parent, folders, _ in os.walk(self.folder):
            folders[:] = sorted(name for name in folders if name[0] != "." and name != "node_modules")
            for name in folders:
                self._enter(Path(parent, name))

    def _enter(self, folder: Path) -> None:
        if folder not in self._entered and self._below(folder):
            self._entered[folder] = None

    def _at_start(self) -> Iterable[Candidate]:
        raise NotImplementedError

    def _below(self, folder: Path) -> list[Path]:
        """Return the files that the host adds once the agent works in a sub-folder."""
        return []

    def _with_imports(self, one: Candidate, seen: set[str], depth: int = 0) -> Iterator[InstructionFile]:
        if not (text := _text(one.path)) or (real := os.path.realpath(one.path)) in seen:
            return
        if one.within and not real.startswith(os.path.join(os.path.realpath(one.within), "")):  # noqa: PTH118
            return
        seen.add(real)
        yield (file := self._file(one, text))
        for name in _imports(text) if self.follows_imports and depth < _DEEPEST_IMPORT else ():
            path = Path(os.path.normpath(one.path.parent / os.path.expanduser(name)))  # noqa: PTH111
            for imported in self._with_imports(one._replace(path=path), seen, depth + 1):
                yield imported._replace(folder=file.folder, globs=file.globs)

    def _file(self, one: Candidate, text: str) -> InstructionFile:
        return InstructionFile(str(one.path), text, one.folder.as_posix() if one.folder else "")


class ClaudeFinder(InstructionFinder):
    follows_imports = True
    _OWN, _SHARED = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"), ("AGENTS.md", ".claude/AGENTS.md")
    _MANAGED = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._home = HOSTS["claude"].settings_file(None).parent
        own = (self.folder / ".claude" / name for name in ("settings.json", "settings.local.json"))
        settings = map(_settings, (self._home / "settings.json", *own))
        self._excluded = [glob for one in settings for glob in _strings(one.get("claudeMdExcludes"))]
        self._has_own = self._look_for_own()

    def _look_for_own(self) -> bool:
        """Say whether the project has a CLAUDE.md. If it has none, its AGENTS.md files are read instead."""
        users = f"{self._home}/CLAUDE.md"
        paths = (os.path.join(folder, name) for folder in self._above for name in self._OWN)  # noqa: PTH118
        return any(map(os.path.isfile, filter(users.__ne__, paths)))

    def _at_start(self) -> Iterator[Candidate]:
        self._has_own = self._look_for_own()
        yield Candidate(Path(self._MANAGED, "CLAUDE.md"))
        yield from map(Candidate, self._wanted([self._home / "CLAUDE.md", *_markdown(self._home / "rules")]))
        for folder in self._above:
            within = self._top if folder in self._in_repository else folder
            yield from (Candidate(path, within) for path in self._below(folder))

    def _below(self, folder: Path) -> list[Path]:
        names = _existing(folder, self._OWN) or ([] if self._has_own else _existing(folder, self._SHARED))
        return self._wanted([*names, *_markdown(folder / ".claude/rules")])

    def _wanted(self, paths: list[Path]) -> list[Path]:
        return [path for path in paths if not any(fnmatchcase(path.as_posix(), g) for g in self._excluded)]

    def _file(self, one: Candidate, text: str) -> InstructionFile:
        """Read a file, with the `paths` to which its front matter limits it, as one under rules/ may."""
        file = super()._file(one, _FRONT_MATTER.sub("", text).strip())
        listed = (front := _FRONT_MATTER.match(text)) and _PATHS.search(front[1])
        globs = [g for word in _GLOB.findall(listed[1] if listed else "") for g in _expand(word) if g != "-"]
        if not globs or "**" in globs:
            return file
        beside = (p.parent for p in one.path.parents if p.name == ".claude" and p != self._home)
        return file._replace(folder=next(beside, self.folder).as_posix(), globs=tuple(globs))


class CodexFinder(InstructionFinder):
    """Find Codex's files: one in each folder from the repository's top down to the working folder.

    Codex cuts them off at a total size, and reads none in sub-folders.
    """

    _NAMES = ("AGENTS.override.md", "AGENTS.md")

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._home = HOSTS["codex"].settings_file(None).parent
        config = _settings(self._home / "config.toml") | _settings(self._top / ".codex/config.toml")
        self._names = [*self._NAMES, *_strings(config.get("project_doc_fallback_filenames"))]
        self._most_bytes = most if isinstance(most := config.get("project_doc_max_bytes"), int) else 32_768

    def read(self) -> list[InstructionFile]:
        files, left = [], self._most_bytes
        for file in super().read():
            if Path(file.path).parent != self._home:
                data = file.text.encode()
                file, left = (
                    file._replace(text=data[: max(left, 0)].decode(errors="ignore")),
                    left - len(data),
                )
            files += [file] if file.text else []
        return files

    def _at_start(self) -> Iterator[Candidate]:
        yield from map(Candidate, [*filter(_text, _existing(self._home, self._NAMES))][:1])
        for folder in self._in_repository:
            yield from (Candidate(path, self._top) for path in _existing(folder, self._names)[:1])


class GeminiFinder(InstructionFinder):
    follows_imports = True

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        users, own = (HOSTS["gemini"].settings_file(place) for place in (None, self.folder))
        chosen = (_strings(nested(_settings(path), "context", "fileName")) for path in (own, users))
        self._home, self._names = users.parent, [*next(filter(None, chosen), []), "GEMINI.md"]

    def _at_start(self) -> Iterator[Candidate]:
        yield from map(Candidate, self._below(self._home))
        yield from (
            Candidate(path, self._top) for above in self._in_repository for path in self._below(above)
        )

    def _below(self, folder: Path) -> list[Path]:
        return _existing(folder, self._names)


class OpenCodeFinder(InstructionFinder):
    """Find OpenCode's files: AGENTS.md, or CLAUDE.md if there is none, and those that its config lists."""

    _NAMES = ("AGENTS.md", "CLAUDE.md")

    def _at_start(self) -> Iterator[Candidate]:
        home = HOSTS["opencode"].settings_file(None).parent.parent
        users = _existing(home, ["AGENTS.md"]) or _existing(Path.home(), [".claude/CLAUDE.md"])
        yield from map(Candidate, users)
        by_name = ([p for above in self._in_repository for p in _existing(above, [n])] for n in self._NAMES)
        yield from (Candidate(path, self._top) for path in next(filter(None, by_name), []))
        for folder in (home, *self._in_repository):
            configs = map(_settings, _existing(folder, ["opencode.json", "opencode.jsonc"]))
            for glob in (glob for config in configs for glob in _strings(config.get("instructions"))):
                path = self._top / os.path.expanduser(glob)  # noqa: PTH111
                within = None if folder == home else self._top
                with suppress(ValueError):  # the item is not a valid glob
                    found = Path(path.anchor).glob(str(path.relative_to(path.anchor)))
                    yield from (Candidate(one, within) for one in sorted(islice(found, _MOST_FILES)))

    def _below(self, folder: Path) -> list[Path]:
        return _existing(folder, self._NAMES)[:1]


FINDERS: dict[str, type[InstructionFinder]] = {
    "claude": ClaudeFinder,
    "codex": CodexFinder,
    "gemini": GeminiFinder,
    "opencode": OpenCodeFinder,
}


def _existing(folder: Path, names: Iterable[str]) -> list[Path]:
    return [folder / name for name in names if os.path.isfile(f"{folder}/{name}")]  # noqa: PTH113


def _markdown(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.md")) if os.path.isdir(folder) else []  # noqa: PTH112


def _text(path: Path) -> str:
    """Return a file's text, or "" if it cannot be read. It is cached, because every hook asks for it."""
    with suppress(OSError, ValueError):
        if path.is_file():
            found = path.stat()
            return _read(path, found.st_ino, found.st_size, found.st_ctime_ns)
    return ""


@lru_cache(maxsize=2 * _MOST_FILES)
def _read(path: Path, *_version: int) -> str:
    with path.open("rb") as file:  # a character takes at most four bytes
        return decode_text(file.read(4 * _LONGEST_FILE), errors="replace")[:_LONGEST_FILE].strip()


@lru_cache(maxsize=2 * _MOST_FILES)
def _imports(text: str) -> list[str]:
    """Return the paths that follow an `@` outside of code. A sentence may end right after one."""
    return [name.replace("\\ ", " ").rstrip(".,;:)") for name in _IMPORT.findall(_CODE.sub("", text))]


def _expand(glob: str) -> list[str]:
    """Write out the choices of a glob such as `*.{ts,tsx}`."""
    globs = [""]
    for number, part in enumerate(re.split(r"\{([^{}]*)\}", glob)):
        globs = [start + end for start in globs for end in (part.split(",") if number % 2 else [part])][:64]
    return globs


def _settings(path: Path) -> dict[str, Any]:
    """Return a host's settings. A damaged file counts as empty, and is left for the host to report."""
    with suppress(ValueError, RecursionError):
        found = tomllib.loads(_text(path)) if path.suffix == ".toml" else Document(_text(path)).value
        return found if isinstance(found, dict) else {}
    return {}


def _strings(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
