"""Parse a shell script into its commands and redirections, as far as that can be done without running it."""

import posixpath
import re
import time
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

_MOST_CHARACTERS, _MOST_NESTED_SHELLS, _LONGEST_VARIABLE = 100_000, 4, 200
_MOST_PIPES = 1000  # The parser cannot be interrupted while it recovers from a long broken pipeline.
_MOST_SECONDS = 0.2  # This limits processor time, as the parser needs quadratic time for some broken scripts.
_SHELLS = frozenset({"bash", "dash", "sh", "zsh"})
# These programs run the command that follows them. Each is listed with its own options that take a value.
_WRAPPERS = {
    **dict.fromkeys(["builtin", "command", "exec", "nohup", "setsid", "stdbuf", "time"], ""),
    "env": "-u --unset",
    "nice": "-n",
    "sudo": "-g -u --user",
    "timeout": "-k -s",
    "xargs": "-I -L -P -a -d -n",
}
_SUBSHELLS = frozenset({"subshell", "command_substitution", "process_substitution", "function_definition"})
_VARIABLE = r"\$(\w+)|\$\{(\w+)\}"
# A backslash before a letter stays, since it separates the folders of a Windows path.
_UNQUOTED = re.compile(rf"\\(\W)|{_VARIABLE}")
_DOUBLE_QUOTED = re.compile(rf"\\([$`\"\\])|{_VARIABLE}")
_HERE_DOCUMENT = re.compile(r"(?<!<)<<(-?)[ \t]*(['\"\\]?)([^\W\d][\w.-]*)['\"]?")
_SUBSTITUTION = re.compile(r"(?<!\\)(?:\$\(([^()]*+)|`([^`]*+)`)")
_ROOTED = re.compile(r"[/~$`]|[A-Za-z]:/")


class ShellCommand(NamedTuple):
    """One simple command. Its words have no quotes, and a variable that is not known stays as `$NAME`."""

    words: tuple[str, ...]
    folder: str  # where it runs: absolute, or relative to where the script starts


@dataclass
class ShellScript:
    """What a shell script does. Do not change one that `parse` has returned, since results are cached."""

    commands: list[ShellCommand] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)  # the files to which output is redirected
    inputs: list[str] = field(default_factory=list)  # the texts of here-documents and here-strings
    folder: str = ""  # the shell's folder when the script ends
    complete: bool = True  # if not, this is only the part before the place where parsing failed


@lru_cache(maxsize=1024)
def parse(source: str) -> ShellScript:
    """Parse a script, with the scripts that it passes to `bash -c` or `eval`. This never raises."""
    reader = _ScriptReader()
    reader.read(source, depth=0)
    return reader.script


def resolve(folder: str, path: str) -> str:
    """Return `path` as seen from `folder`, with forward slashes."""
    path = path.replace("\\", "/")
    joined = posixpath.normpath(path if _ROOTED.match(path) else posixpath.join(folder, path))
    return "" if joined == "." else joined


def unwrap(words: tuple[str, ...]) -> tuple[str, ...]:
    """Return a command without its wrappers or its program's folder.

    For example, `sudo -u ann /bin/rm a` gives `rm a`.
    """
    start, wrapper = 0, ""
    while start < len(words):
        word = words[start]
        program = word.rpartition("/")[2].removeprefix("\\")
        if wrapper == "command" and word in ("-v", "-V"):  # this only looks a program up
            return ()
        if program in _WRAPPERS:
            wrapper = program
        elif wrapper and re.match(r"-|\d", word):
            start += word in _WRAPPERS[wrapper].split()
        elif not re.match(r"\w+=", word):
            is_module = program.startswith("python") and words[start + 1 : start + 2] == ("-m",)
            return words[start + 2 :] if is_module else (program, *words[start + 1 :])
        start += 1
    return ()


class _ScriptReader:
    """Walks the syntax tree in the order of the source, and follows the folder and simple variables."""

    def __init__(self) -> None:
        self.script = ShellScript()
        self._variables: dict[str, str] = {}
        self._documents: dict[str, tuple[str, bool]] = {}  # each here-document, and whether it is quoted
        self._left_folders: list[str] = []  # for `cd -` and `popd`
        self._deadline = time.thread_time() + _MOST_SECONDS

    def read(self, source: str, depth: int) -> None:
        script, source = self.script, self._without_documents(source) if "<<" in source else source
        head = "|".join(source[:_MOST_CHARACTERS].split("|", _MOST_PIPES)[:_MOST_PIPES])
        root = _syntax_tree(head, self._deadline)
        # Beside nodes, the stack holds what to restore at the end of a subshell.
        stack: list[Node | tuple[str, int | None]] = [root] if root else []
        current: int | None = None  # the index of the command that the next redirection belongs to
        while stack and script.complete:
            node = stack.pop()
            if isinstance(node, tuple):
                script.folder, current = node
                continue
            kind, children = node.type, node.named_children
            if node.is_error or node.is_missing:
                script.complete = False
            elif kind in _SUBSHELLS:
                stack.append((script.folder, current))
            elif kind in ("command", "unset_command"):
                for words in self._lines(node, source):
                    current = len(script.commands)
                    self._run(words, depth)
            elif kind in ("variable_assignment", "for_statement"):
                self._assign(node, source)
            elif kind == "file_redirect":
                self._redirect(node, source, current, depth)
            elif kind in ("heredoc_body", "herestring_redirect"):
                text = self._word(children[-1] if kind != "heredoc_body" and children else node, source)
                self._feed(text, current, depth)
            stack += reversed(children)
        if not root or root.has_error or head != source:
            script.complete = False

    def _without_documents(self, source: str) -> str:
        """Turn each here-document into input from a made-up file. The grammar fails on many valid ones."""
        lines, kept, at = source.replace("\r\n", "\n").split("\n"), [], 0
        last_place = {line.lstrip("\t"): number for number, line in enumerate(lines)}

        def take(opener: re.Match[str]) -> str:
            nonlocal at
            dash, quote, word = opener.groups()
            rest = range(at, last_place.get(word, -1) + 1)
            end = next((n for n in rest if (lines[n].lstrip("\t") if dash else lines[n]) == word), None)
            if end is None:  # With no closing line, this `<<` is a bit shift or part of a text.
                last_place.pop(word, None)
                return opener[0]
            name = f"here-document-{len(self._documents)}"
            self._documents[name], at = ("\n".join(lines[at:end]), bool(quote)), end + 1
            return f"< {name}"

        while at < len(lines):
            at += 1
            kept.append(_HERE_DOCUMENT.sub(take, lines[at - 1]))
        return "\n".join(kept)

    def _feed(self, text: str, current: int | None, depth: int) -> None:
        """Note a command's standard input, and read it as a script if that command is a shell."""
        self.script.inputs.append(text)
        if current is not None and _reads_a_script(self.script.commands[current].words):
            self._run_nested(text, depth)

    def _lines(self, command: "Node", source: str) -> list[tuple[str, ...]]:
        """Return a command's words, as one tuple for each line.

        After a long pipeline, the grammar wrongly joins the following lines to the command.
        """
        lines: list[list[str]] = [[]]
        end = command.start_byte
        for child in command.children:
            if child.is_error:
                break
            if re.search(r"(?<![\\\r])\r?\n", source[end : child.start_byte]):
                lines.append([])
            if not child.type.endswith(("_redirect", "_assignment", "comment")):
                lines[-1].append(self._word(child, source))
            end = child.end_byte
        return [tuple(words) for words in lines if words]

    def _run(self, words: tuple[str, ...], depth: int) -> None:
        script = self.script
        script.commands.append(ShellCommand(words, script.folder))
        program, *arguments = unwrap(words) or ("",)
        if program == "popd" or (program, arguments) == ("cd", ["-"]):
            script.folder = self._left_folders.pop() if self._left_folders else "$OLDPWD"
        elif program in ("cd", "pushd"):
            self._left_folders.append(script.folder)
            target = next((word for word in arguments if not word.startswith("-")), "~")
            script.folder = resolve(script.folder, target)[-1000:]
        elif program == "eval":
            self._run_nested(" ".join(arguments), depth)
        elif (nested := nested_script(words)) is not None:
            self._run_nested(nested, depth)

    def _run_nested(self, source: str, depth: int) -> None:
        folder = self.script.folder
        if depth < _MOST_NESTED_SHELLS:
            self.read(source, depth + 1)
        else:
            self.script.complete = False
        self.script.folder = folder

    def _assign(self, node: "Node", source: str) -> None:
        """Note a variable's value. A loop's variable stands for the first of its values."""
        name, value = node.named_children[0], node.child_by_field_name("value")
        text = self._word(value, source)[:_LONGEST_VARIABLE] if value else ""
        self._variables[variable := source[name.start_byte : name.end_byte]] = text
        if node.type == "variable_assignment":
            self.script.commands.append(ShellCommand((f"{variable}={text}",), self.script.folder))

    def _redirect(self, node: "Node", source: str, current: int | None, depth: int) -> None:
        script = self.script
        operator = next((child.type for child in node.children if not child.is_named), "")
        target, *more = [self._word(n, source) for n in node.children_by_field_name("destination")] or [""]
        is_descriptor = operator.endswith("&") and target.rstrip("-").isdigit()
        if ">" in operator and target and not is_descriptor and not target.startswith("/dev/"):
            script.outputs.append(resolve(script.folder, target))
        if document := self._documents.get(target):
            text, is_quoted = document
            self._feed(text, current, depth)
            for inner in () if is_quoted else _SUBSTITUTION.findall(text):
                self._run_nested("".join(inner), depth)
        if more and current is not None and not node.has_error:  # as in `rm 2>/dev/null a`
            words, folder = script.commands[current]
            script.commands[current] = ShellCommand((*words, *more), folder)

    def _word(self, node: "Node", source: str) -> str:
        text = source[node.start_byte : node.end_byte]
        match node.type:
            case "concatenation" | "command_name":
                return "".join(self._word(child, source) for child in node.children)
            case "raw_string" | "ansi_c_string":
                return text.removeprefix("$")[1:-1]
            case "string":
                return _DOUBLE_QUOTED.sub(self._expand, text[1:-1])
            case "word" | "simple_expansion" | "expansion":
                return _UNQUOTED.sub(self._expand, text)
        return text

    def _expand(self, found: re.Match[str]) -> str:
        return found[1] or self._variables.get(found[2] or found[3]) or found[0]


def nested_script(words: tuple[str, ...]) -> str | None:
    """Return the script of a command such as `bash -c SCRIPT`."""
    program, *arguments = unwrap(words) or ("",)
    for option, script in pairwise(arguments) if program in _SHELLS else ():
        if re.fullmatch(r"-[a-z]*c[a-z]?", option):
            return script
    return None


def _reads_a_script(words: tuple[str, ...]) -> bool:
    """Say whether a command is a shell that runs its standard input."""
    program, *arguments = unwrap(words) or ("",)
    return program in _SHELLS and all(word.startswith("-") for word in arguments)


def _syntax_tree(source: str, deadline: float) -> "Node | None":
    """Return the root of the tree, or None if the time ran out."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    # The parser is given ASCII, so that a node's byte offsets are also character offsets into the source.
    text = re.sub(r"[^\x01-\x7f]", "_", source)
    data = f"{text}\n".encode()

    def read_from(offset: int, _: object) -> bytes:
        return data[offset : offset + 256] if time.thread_time() < deadline else b""

    # A parser is cheap to make, and cannot be shared between threads.
    root = Parser(Language(tree_sitter_bash.language())).parse(read_from).root_node
    return root if time.thread_time() < deadline else None
