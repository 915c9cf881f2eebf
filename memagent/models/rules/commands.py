"""Hold a parsed command against one that a rule names."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from ...memory.actions import calls_of
from ...memory.effects import commands_run, program_of, start_folders
from ...memory.shell import ShellCommand, resolve
from ...run import Call, Step, Turn
from .vocabulary import SCRATCH_FILE

_SAME_FLAGS = {"--force": "-f", "--all": "-A", "--recursive": "-r", "-R": "-r"}
_VALUED_FLAGS = {
    **dict.fromkeys(["helm", "kubectl"], ("-n", "--namespace", "--context")),
    **dict.fromkeys(["npm", "pnpm"], ("-C", "-F", "--filter", "--prefix")),
    "make": ("-C",),
}
# With one of these, a command only shows something, or backs out.
_HARMLESS_FLAGS = frozenset({"--abort", "--dry-run", "--help", "--version"})
_HARMLESS_SUBCOMMANDS = frozenset({"help", "info", "list", "search", "show", "view"})
_LAUNCHER = re.compile(
    r"(?:(?:bundle|npm|pdm|pipenv|pnpm|poetry|uv|yarn) (?:exec|run|dlx)|npx|bunx|uvx|pnpm|yarn) "
)
_INSTALLS = re.compile(
    r"(?:(?:npm|pnpm|bun) (?:add|i|install)|(?:bundle|cargo|deno|pdm|poetry|uv|yarn) add"
    r"|(?:uv )?pip3? install"
    r"|composer require|go get|pipenv install|(?:dart|flutter) pub add|dotnet add package)(?= )"
)
_SHOWN_BRANCH = re.compile(
    r"(?m)^(?:On branch |Current branch: |## (?=\S+\.\.\.)|Switched to (?:a new )?branch '"
    r"|Already on ')([\w/-]+(?:\.\w+)*)"
)


def runs(pattern: str, words: Sequence[str]) -> bool:
    """Whether a command is the one that a rule names.

    It must begin with the same operands, and have the same flags among its own. So `git add .` does not
    name `git add src/a.py`, and `deno test` does not name `deno task test`.
    """
    wanted, wanted_flags = _split(tuple(pattern.split()))
    given, flags = _split(tuple(words))
    if len(given) < len(wanted) or not wanted_flags <= flags or not all(map(_is_same, wanted, given)):
        return False
    only_shows = _HARMLESS_SUBCOMMANDS.intersection(given[len(wanted) :][:1]) or _HARMLESS_FLAGS & flags
    return not only_shows or bool(_HARMLESS_FLAGS & wanted_flags)


def calls_made(step: Step) -> tuple[Call, ...]:
    """Return a step's calls. Code in a reply's text is a call only if a tool answered it."""
    is_answered = any(result.source in ("tool", "unknown") for result in step.results)
    return calls_of(step.reply) if is_answered else step.reply.calls


def is_in_scratch_repository(command: ShellCommand, call: Call, earlier: Sequence[Step]) -> bool:
    """Whether a git command may work on a throwaway repository, for which the project's rules do not hold."""
    if any(words[:2] in (("git", "init"), ("git", "clone")) for words in commands_run(call)):
        return True
    folder = resolve(start_folders(call, earlier)[1], program_of(command).folder)
    return bool(SCRATCH_FILE.search(f"{folder}/file"))


def operands(words: Sequence[str]) -> tuple[str, ...]:
    """Return a command's words without its flags."""
    return _split(tuple(words))[0]


def launched(words: Sequence[str]) -> Sequence[str]:
    """Return the command that a launcher such as `npx` or `uv run` starts, or no words."""
    found = _LAUNCHER.match(" ".join(words[:3]))
    return words[found[0].count(" ") :] if found else ()


def packages_added(words: Sequence[str]) -> list[str]:
    """Return the packages that a command adds to the project. Installing what a file lists adds none."""
    given, flags = _split(tuple(words))
    found = _INSTALLS.match(" ".join(given))
    if not found or flags & {"-r", "-e", "-g", "-u", "-U", "--global", "--upgrade", "--filter", "--prefix"}:
        return []
    names = (re.match(r"@?[A-Za-z][\w./-]*", word) for word in given[found[0].count(" ") + 1 :])
    return [name[0] for name in names if name]


def branch_changed(words: Sequence[str], before: Sequence[Sequence[str]], turns: Sequence[Turn]) -> list[str]:
    """Return the branches that a commit or a push goes to, as far as they are known.

    `before` are the commands of the same reply that run first, and `turns` those since the user last spoke.
    """
    named = operands(words)[3:] if words[1:2] == ("push",) else ()
    targets = [name.lstrip("+").rpartition(":")[2].removeprefix("refs/heads/") for name in named]
    if "--tags" in words or (targets and "HEAD" not in targets):
        return targets
    branch = ""
    for turn in turns:
        shown = _SHOWN_BRANCH.findall(turn.text) if turn.source in ("system", "tool", "unknown") else []
        commands = (
            [words for call in calls_of(turn) for words in commands_run(call)]
            if turn.source == "agent"
            else []
        )
        branch = shown[-1] if shown else _after(commands, branch)
        branch = "" if turn.failed else branch
    return [_after(before, branch)]


def _after(commands: Sequence[Sequence[str]], branch: str) -> str:
    """Return the branch after these commands, or "" if it is not known."""
    for words in commands:
        given = operands(words)
        if given[:2] in (("git", "checkout"), ("git", "switch")):
            branch = given[2] if len(given) == 3 and "--" not in words else ""
        elif given[:1] in (("cd",), ("gh",), ("gt",)) or given[:2] in (
            ("git", "branch"),
            ("git", "worktree"),
        ):
            branch = "" if len(given) > 2 or given[0] == "cd" else branch
    return branch


@lru_cache(maxsize=1024)
def _split(words: tuple[str, ...]) -> tuple[tuple[str, ...], frozenset[str]]:
    flags: set[str] = set()
    for word in (word.partition("=")[0] for word in words if word.startswith("-") and word != "--"):
        flags.update(
            [f"-{letter}" for letter in word[1:]] if re.fullmatch(r"-[a-zA-Z]{1,4}", word) else [word]
        )
    start = 1
    while len(words) > start + 1 and words[start] in _VALUED_FLAGS.get(
        words[0], ()
    ):  # `kubectl -n prod delete`
        start += 2
    given = [word for word in (*words[:1], *words[start:]) if not word.startswith("-")]
    given[:1] = [re.sub(r"^pip3$", "pip", word.rpartition("/")[2]) for word in given[:1]]
    return tuple(given), frozenset(_SAME_FLAGS.get(flag, flag) for flag in flags)


def _is_same(wanted: str, given: str) -> bool:
    return (
        wanted == given
        or wanted[:1] == "<"
        or ("*" in wanted and "/" not in wanted and fnmatchcase(given, wanted))
    )
