"""Work out what a tool call reads, changes and runs.

Each answer errs on its own safe side. A call that is not understood does not count as one that only reads,
and it is not said to change any particular file.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from ..run import UNNAMED, Call, Step, Tool
from .actions import calls_of, failure_in
from .shell import ShellCommand, ShellScript, nested_script, parse, resolve, unwrap

# A file that is written may be new, while one that is edited existed before. "makes" is for folders.
ChangeKind = Literal["edits", "writes", "deletes", "makes"]


class FileChange(NamedTuple):
    kind: ChangeKind
    path: str


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READING_VERBS = _words(
    "calculate cat count describe find get glob grep inspect list look lookup ls read retrieve search show "
    "think view"
)
# One of these anywhere in a name outweighs a reading verb: `get_or_create`, `search_replace`.
_WRITING_WORDS = _words(
    "add and append apply book buy cancel clear create delete drop edit exec execute fix insert mark modify "
    "move or patch pay post push put remove rename replace reset run save send set submit then update upload "
    "write"
)
_AGENTS_OWN_NOTES = _words("todowrite update_plan write_todos")
_READING_PROGRAMS = _words(
    "[ awk basename cat cd cmp comm cut df diff dirname du echo egrep fgrep file find free grep head hexdump "
    "id jq ls lsof md5sum nl nproc od printenv printf ps pwd readlink realpath rg sed sha256sum sort stat "
    "strings tac tail test tr tree true type uname view wc which whoami"
)
# These arguments make one of the reading programs write, or run something else.
_WRITING_ARGUMENTS = {
    "awk": r"(?s).*(?:system|getline|print.{0,500}[>|])|-[fi]",
    "find": r"-(?:delete|exec|ok|fprint|fls)",
    "git": r"--output",
    "rg": r"--pre",
    "sed": r"(?s)-[a-zA-Z]*[if]|--(?:in-place|file)|.*(?:^|[;/\d$])[gp]*[we](?:\s|$)",
    "sort": r"-[a-zA-Z]*o|--output",
    "tree": r"-o",
}
_READING_GIT_COMMANDS = _words("blame diff grep log ls-files rev-parse show status")

# These words in the name of a file tool say what it does. The most specific come first.
_FILE_TOOLS: dict[ChangeKind, frozenset[str]] = {
    "deletes": _words("delete remove rm"),
    "writes": _words("create save write"),
    "edits": _words("append edit editor insert modify move patch rename replace update"),
}
_PATH_ARGUMENT = re.compile(r"(?i)\w*paths?|files?|file_?name|target_?file")
_FOLDER_ARGUMENTS = ("workdir", "cwd", "dir_path", "directory", "working_dir", "working_directory")
_SCRIPT_ARGUMENTS = ("command", "cmd", "commands", "keystrokes", "code", UNNAMED)
# Some shell tools stay in a folder from one call to the next, and others start afresh for each call.
_LASTING_SHELLS = _words("Bash bash_command execute_bash")
_FRESH_SHELLS = _words("exec_command local_shell run_shell_command shell_command")

# For each program that changes files, this matches the options that take a value.
_VALUED_OPTIONS = {
    "mkdir": r"-m",
    "perl": r"-\w*[eE]",
    "sed": r"-\w*[ef]|--expression|--file",
    "touch": r"-[drt]",
    "truncate": r"-[rs]",
}
_PATCHED = re.compile(r"^(?:\*\*\* (Update|Add|Delete|Move to)(?: File)?: |--- a/)([^\t\r\n]+)", re.MULTILINE)
_PATCH_VERBS: dict[str, ChangeKind] = {"Add": "writes", "Move to": "writes", "Delete": "deletes"}
_OPENED = re.compile(
    r"\bopen\(\s*([^,()\n]{1,200}),\s*(?:mode=)?['\"](?:[wa]|r\+)|\bPath\(([^()\n]{1,200})\)\.write_"
    r"|\b(\w+)\.write_(?:text|bytes)\(|\b(?:write|append)File(?:Sync)?\(\s*([^,()\n]{1,200}),"
)
_LITERAL = r"(?:[\w.]*Path\()?[rf]?['\"]([\w ./\\:@+-]+)['\"]"
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|bun|deno")
_RUNNERS = _words("bunx conda hatch npx pdm pipenv pixi pnpm poetry uv uvx yarn")  # as in `uv run python`
_MOST_OPENED = 20


def only_reads(call: Call, tools: Sequence[Tool] = ()) -> bool:
    """Say whether a call changes nothing, judged by the tool's own hint, then its name, then its commands."""
    name = call.name
    if not name and (written := re.fullmatch(r"([\w.]+)\([^()]*\)", call.arguments.strip())):
        name = written[1]
    for tool in tools:
        if tool.name == name and tool.read_only is not None:
            return tool.read_only
    words = words_of_name(name)
    has_reading_name = _READING_VERBS.intersection(words[:2]) and _WRITING_WORDS.isdisjoint(words)
    if has_reading_name or name.lower() in _AGENTS_OWN_NOTES or call.input.get("command") == "view":
        return True
    script = script_of(call)
    is_plain = script.complete and bool(script.commands) and not script.outputs
    return is_plain and all(command_only_reads(command.words) for command in script.commands)


def commands_run(call: Call) -> list[tuple[str, ...]]:
    """Return the words of each command that a call runs, both without and with wrappers such as `sudo`."""
    commands = script_of(call).commands
    unwrapped = [program_of(command).words for command in commands]
    return [*dict.fromkeys(filter(None, [*unwrapped, *(command.words for command in commands)]))]


def file_changes(call: Call, folder: str = "") -> list[FileChange]:
    """Return the files that a call would change if its shell starts in `folder`."""
    if only_reads(call):
        return []
    changes = [*_changes_by_file_tool(call)] or [*_changes_by_script(call)]
    folder = resolve(folder if _source_of(call) else "", _text_argument(call, _FOLDER_ARGUMENTS))
    return [FileChange(kind, resolve(folder, path)) for kind, path in dict.fromkeys(changes)]


def paths_named(call: Call, folder: str = "") -> list[str]:
    """Return the files that a call would change or, if there are none, the paths that it names or runs in."""
    if changes := file_changes(call, folder):
        return [change.path for change in changes]
    script = script_of(call)
    named = [_text_argument(call, [name]) for name in call.input if _PATH_ARGUMENT.fullmatch(name)]
    for words, inside in script.commands:
        named += [inside, *(resolve(inside, word) for word in words[1:] if "/" in word)]
    folder = resolve(folder if _source_of(call) else "", _text_argument(call, _FOLDER_ARGUMENTS))
    return [*dict.fromkeys(filter(None, (resolve(folder, path) for path in (*named, script.folder))))]


def start_folders(call: Call, earlier: Sequence[Step]) -> tuple[str, str]:
    """Return two guesses at the folder in which a call's shell starts.

    The first follows only the earlier `cd`s that surely lasted, and the second all that may have lasted.
    """
    surely = possibly = ""
    if call.name in _FRESH_SHELLS or _text_argument(call, _FOLDER_ARGUMENTS):
        return surely, possibly
    for reply, results in earlier:
        for made in calls_of(reply):
            may_move = made.name == call.name and re.search("cd|pushd|popd", _source_of(made))
            if not (may_move and (moved := script_of(made).folder)):
                continue
            own = [result for result in results if result.call_id in ("", made.id)]
            possibly = resolve(possibly, moved)
            if any("Shell cwd was reset" in result.text for result in own):
                surely = possibly = ""
            # Codex's hooks also call its shell `Bash`, and only the ids tell it from Claude Code's.
            elif made.name in _LASTING_SHELLS and not made.id.startswith(("call_", "exec-")):
                surely = surely if any(map(failure_in, own)) else resolve(surely, moved)
    return surely, possibly


def script_of(call: Call) -> ShellScript:
    """Return the shell script that a call runs, which is empty for a call of another kind."""
    return parse(source) if (source := _source_of(call)) else ShellScript()


def words_of_name(tool: str) -> list[str]:
    """Split a tool's name into words, without the name of its MCP server."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", tool.rpartition("__")[2])
    return [word.lower() for word in words]


def _source_of(call: Call) -> str:
    name = next((name for name in _SCRIPT_ARGUMENTS if name in call.input), None)
    if name is None or "patch" in call.name:
        return ""
    value = call.input[name]
    if "path" in call.input and str(value).isidentifier():  # an editor's command, such as `str_replace`
        return ""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return "\n".join(value) if name == "commands" else shlex.join(value)
    return value if isinstance(value, str) else ""


def _text_argument(call: Call, names: Sequence[str]) -> str:
    return next((value for name in names if isinstance(value := call.input.get(name), str)), "")


def program_of(command: ShellCommand) -> ShellCommand:
    """Return a command without its wrappers, and without the options before a subcommand of git."""
    words, folder = unwrap(command.words), command.folder
    if words[:1] != ("git",):
        return ShellCommand(words, folder)
    start = 1
    while start + 1 < len(words) and words[start].startswith("-"):
        folder = resolve(folder, words[start + 1]) if words[start] == "-C" else folder
        start += 2 if words[start] in ("-C", "-c") else 1
    return ShellCommand(("git", *words[start:]), folder)


def command_only_reads(words: tuple[str, ...]) -> bool:
    if nested_script(words) is not None:  # The nested script's commands are listed and judged separately.
        return True
    program, *arguments = program_of(ShellCommand(words, "")).words or ("",)
    # `./test` and `python -m test` are not the program `test`.
    if words[0] not in (program, "xargs") or program not in words:
        return False
    if program == "git":
        is_reader = bool(arguments) and arguments[0] in _READING_GIT_COMMANDS and "-c" not in words[:2]
    else:
        is_reader = program in _READING_PROGRAMS
    writing = _WRITING_ARGUMENTS.get(program)
    return is_reader and not (writing and any(re.match(writing, word) for word in arguments))


def _changes_by_file_tool(call: Call) -> Iterator[FileChange]:
    words = {*words_of_name(call.name), *["create"] * (call.input.get("command") == "create")}
    kind = next((kind for kind, verbs in _FILE_TOOLS.items() if verbs & words), None)
    has_path = any(map(_PATH_ARGUMENT.fullmatch, call.input))
    for name, value in call.input.items() if kind else ():
        is_path = _PATH_ARGUMENT.fullmatch(name) or ("file" in words and name in ("source", "destination"))
        for text in value if isinstance(value, list) else [value]:
            if kind and is_path and text and isinstance(text, str):
                yield FileChange(kind, text)
            elif isinstance(text, str) and ("patch" in words or (name == "input" and not has_path)):
                yield from _changes_by_patch(text)
            elif name == "operation" and isinstance(text, dict):  # as OpenAI's own `apply_patch` has it
                yield from _changes_by_file_tool(Call(str(text.get("type")), {"path": text.get("path")}))


def _changes_by_script(call: Call) -> Iterator[FileChange]:
    script = script_of(call)
    yield from (FileChange("writes", path) for path in script.outputs)
    inputs, read_as = "\n".join(script.inputs), set()
    for words, folder in map(program_of, script.commands):
        program, *arguments = (words[1:] if words[:1] == ("git",) else words) or ("",)
        changes = _changes_by_program(program, arguments)
        # Code or a patch counts only if a program is given it, and not if it is part of a document or a
        # message.
        is_patch = program in ("apply", "apply_patch", "patch")
        if is_patch or any(map(_INTERPRETER.fullmatch, words[: 6 if program in _RUNNERS else 1])):
            reader = _changes_by_patch if is_patch else _changes_by_code
            changes += reader("\n".join([*arguments, "" if reader in read_as else inputs]))
            read_as.add(reader)
        yield from (FileChange(kind, resolve(folder, path)) for kind, path in changes)
    # A script that is written is assumed to be run by the next call.
    if any(path.endswith((".py", ".js")) for path in script.outputs):
        yield from _changes_by_code(_source_of(call))
    if "python" in words_of_name(call.name):
        yield from _changes_by_code(call.arguments)
    # The code may be in another language than the shell's.
    if not script.complete and not {"code", UNNAMED}.isdisjoint(call.input):
        yield from _changes_by_code(_source_of(call))


def _changes_by_program(program: str, arguments: list[str]) -> list[FileChange]:
    valued = _VALUED_OPTIONS.get(program, r"-[a-zA-Z]*t")
    options = [word for word in arguments if word.startswith("-")]
    files = [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if word and not word.startswith(("-", "/dev/")) and not re.fullmatch(valued, before)
    ]
    if program in ("cp", "mv"):
        files += [word for before, word in pairwise(arguments) if re.fullmatch(valued, before)]
    match program:
        case "sed" | "perl" if any(re.match(r"-[a-zE\d]*i|--in-place", word) for word in options):
            has_script_option = any(re.fullmatch(valued, word.partition("=")[0]) for word in options)
            return [FileChange("edits", path) for path in files[0 if has_script_option else 1 :]]
        case "rm" | "rmdir" | "unlink" | "shred" if "--cached" not in options:
            return [FileChange("deletes", path) for path in files]
        case "mv" if len(files) > 1:
            return [*(FileChange("deletes", path) for path in files[:-1]), FileChange("writes", files[-1])]
        case "cp" if len(files) > 1:
            return [FileChange("writes", files[-1])]
        case "mkdir":
            return [FileChange("makes", path) for path in files]
        case "tee" | "truncate" | "touch":
            return [FileChange("writes", path) for path in files]
    return []


def _changes_by_patch(patch: str) -> list[FileChange]:
    return [
        FileChange(_PATCH_VERBS.get(verb, "edits"), path.strip()) for verb, path in _PATCHED.findall(patch)
    ]


def _changes_by_code(code: str) -> list[FileChange]:
    """Find the files that Python or JavaScript opens for writing, by a literal or a variable set to one."""
    targets = ("".join(groups).strip() for groups in _OPENED.findall(code)[:_MOST_OPENED])
    literals = (
        re.search(rf"\b{target} *= *{_LITERAL}", code)
        if target.isidentifier()
        else re.fullmatch(_LITERAL, target)
        for target in targets
    )
    return [FileChange("writes", literal[1]) for literal in literals if literal]
