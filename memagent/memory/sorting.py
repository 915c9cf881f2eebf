"""Sort drafts into those that can be undone, which pass, and those for which the agent must wait.

A call can be undone if it reads, builds, tests, lints, keeps a to-do list or edits files of the project.
Any call that code does not know counts as one that cannot.
"""

import re
from collections.abc import Sequence

from .._support.text import squeeze
from ..run import Call, Draft, Tool, Turn
from .actions import calls_of
from .effects import command_only_reads, file_changes, only_reads, program_of, script_of, words_of_name
from .shell import ShellCommand


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These are the coding agents' own tools for planning and for looking things up.
_HARMLESS_TOOLS = _words(
    "EnterPlanMode LSP Skill TaskCreate TaskOutput TaskUpdate WebFetch google_web_search todoread web_fetch "
    "webfetch"
)
# A local file tool's name has only these words. `create_or_update_file` commits to a remote repository.
_FILE_TOOL_WORDS = _words(
    "append apply based create edit editor file insert multi multiedit notebook patch replace search str "
    "text tool write"
)
_OUTSIDE_THE_PROJECT = re.compile(
    r"[~$`]|\.\.(?:/|$)|/(?:bin|boot|dev|etc|lib\w*|proc|sbin|sys|usr/(?!src/)|var/(?!folders/|tmp/|www/))"
    r"|/(?:root|(?:home|Users)/[^/]+)/\.(?!claude/plans/)|(?:.*/)?\.(?:git/|env(?:\.local)?$)"
)
_EDITORS = _words("apply_patch cp mkdir mv patch sed tee touch")
_HARMLESS_PROGRAMS = _words(
    "biome black break c++ cc clang clang-format continue date eslint false flake8 g++ gcc gofmt gofumpt "
    "goimports golangci-lint isort javac jest json.tool mocha mypy oxlint pgrep phpunit prettier py_compile "
    "pyflakes pylint pyright pytest read rspec rubocop ruff rustc rustfmt seq shellcheck sleep staticcheck "
    "stylelint tsc uniq unittest vitest xxd"
)
# For programs that can also do harm, these patterns match the command lines that are harmless.
_HARMLESS_USES = {
    "gh": r"\w+ (?:checks|diff|list|status|view)\b.*"
    r"|api(?!.* (?:-[XfF]|--(?:method|input|(?:raw-)?field))).*",
    "git": r"(?:add|cat-file|count-objects|describe|fetch|for-each-ref|ls-remote|ls-tree|merge-base|mv"
    r"|rev-list|shortlog|show-ref|(?:stash|worktree) list|config --(?:get|list)\S*)(?: .*)?"
    r"|(?:branch|remote|reflog|tag)(?: (?:-[alrv]+|--all|--list|--show-current))*",
    "go": r"(?:build|doc|fmt|list|test|version|vet)(?: .*)?|env(?: \w+)*",
}
_LAUNCHERS = re.compile(r"(?:npx|bunx|uvx|(?:bundle|hatch|pdm|pipenv|pnpm|poetry|uv|yarn) (?:exec|run)) ")
_TASK_RUNNERS = _words(
    "bazel bun cargo composer deno dotnet gradle gradlew just make mise mix mvn mvnw nox npm pnpm rake swift "
    "task tox yarn"
)
_HARMLESS_TASK = re.compile(
    r"(?!.*(?:deploy|drop|install|live|migrat|prod|publish|push|release|reset|ship|upload))"
    r"(?:build|check|clippy|compile|fmt|format|lint|tests?|type-?check|verify|vet)(?:[:_-][\w:-]+)?"
)


def draft_of(reply: Turn, tools: Sequence[Tool] = (), *, shown: bool = False) -> Draft:
    """Make a `Draft` of a reply. A reply with no call ends the agent's turn, which cannot be undone."""
    # For an agent that has tools, code in a reply's text is only shown to the user.
    calls = reply.calls if tools else calls_of(reply)
    others = [call for call in calls if not only_reads(call, tools)]
    reversible = bool(calls) and all(map(_can_be_undone, others))
    return Draft(reply.text, reply.calls, bool(calls) and not others, reversible, shown)


def _can_be_undone(call: Call) -> bool:
    if call.name in _HARMLESS_TOOLS:
        return True
    changes, script = file_changes(call), script_of(call)
    if any(_OUTSIDE_THE_PROJECT.match(change.path) for change in changes):
        return False
    if script.commands:
        return script.complete and all(map(_is_harmless, script.commands))
    is_file_tool = _FILE_TOOL_WORDS.issuperset(words_of_name(call.name))
    return is_file_tool and bool(changes) and all(change.kind != "deletes" for change in changes)


def _is_harmless(command: ShellCommand) -> bool:
    words = program_of(command).words
    if "sudo" in command.words:
        return False
    if not words or command_only_reads(command.words):
        return True
    if launcher := _LAUNCHERS.match(" ".join(words)):
        words = program_of(ShellCommand(words[launcher[0].count(" ") :], "")).words or ("",)
        if _HARMLESS_TASK.fullmatch(words[0]):  # `pnpm run test` names a task, and no program
            return True
    program, *arguments = words
    if program in _HARMLESS_USES:
        return bool(re.fullmatch(_HARMLESS_USES[program], " ".join(arguments), re.DOTALL))
    if program in _TASK_RUNNERS:
        return _runs_harmless_tasks(program, arguments)
    return program in _HARMLESS_PROGRAMS or program in _EDITORS


def _runs_harmless_tasks(program: str, arguments: list[str]) -> bool:
    """Say whether a task runner's arguments name only harmless tasks.

    `make test deploy` runs two tasks, but the words after `npm test` or `cargo test` only choose tests.
    """
    tasks = [word for word in arguments if not (word.startswith("-") or "=" in word or word.isdigit())]
    tasks = tasks[1:] if tasks[:1] in (["run"], ["task"]) and program != "cargo" else tasks
    takes_many = program in ("gradle", "gradlew", "just", "make", "mise", "mvn", "mvnw", "rake", "task")
    return bool(tasks) and all(map(_HARMLESS_TASK.fullmatch, tasks if takes_many else tasks[:1]))


def repeats_draft(reply: Turn, draft: Turn) -> bool:
    """Say whether a reply repeats all the changes of a stopped draft or, if that had no calls, its text."""
    drafted = calls_of(draft)
    changing = [call for call in drafted if not draft_of(Turn("agent", "", (call,))).only_reads] or drafted
    made = {(call.name, squeeze(call.arguments)) for call in calls_of(reply)}
    if changing:
        return all((call.name, squeeze(call.arguments)) in made for call in changing)
    return not made and squeeze(reply.text) == squeeze(draft.text)
