"""Read the object of a ban: an action, a command, a path, a kind of file, a piece of code or a tool."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..._support.terms import keywords
from .vocabulary import ACTIONS, FILE_KINDS, PROGRAMS, purposes

Verb = Literal["change", "delete", "create", "read", "run", "check", "install", "insert", "call"]
ANYTHING = "*"


class Ban(NamedTuple):
    verb: Verb
    target: str  # a path pattern, a command, a kind of check, a piece of code, or a tool's name
    kind: str = ""  # of files, where no path is given: "test", or the name of a folder
    on: str = ""  # the path that a command must name,
    branch: str = ""  # or the branch that it must change
    allowed: tuple[str, ...] = ()  # the paths and commands that the rule names without banning them
    unless_asked: bool = False
    only_existing: bool = False  # new files may be added
    only_editing: bool = False  # the program may still be used to read
    only_directly: bool = False  # the program may still be used through another one


_DETERMINERS = re.compile(
    r"(?i)^(?:(?:the|an?|any|all|of|my|our|your|these|those|this|existing|new|other|extra|additional"
    r"|following"
    r"|unit|source|(?:anything|files?|code) (?:in|under|inside|within|matching)) )+"
)
_FILE_NOUN = re.compile(r"(?i) (?:files?|folder|dir|director(?:y|ies)|module|package|suite|code|config)$")
_COMMAND_NOUN = re.compile(r"(?i) (?:command|flag|option|tool|script|statement|call|comment)s?$")
PATH = re.compile(r"[\w.*~@+-]*[/\\][\w./\\*@+-]*|[\w*@+-]*\.[A-Za-z*][\w.*-]*|[A-Z][a-z]+file")
QUALIFIER = re.compile(
    r"(?i) (?:in|on|for|to|with|without|when|while|if|unless|until|before|after|during|from|that|against|at"
    r"|as|inside|outside|except|instead|is|are)\b"
)
# "Don't touch the API" is about how the code behaves, and not about a file of that name.
_ABSTRACT = frozenset(
    keywords(
        """api app behavior behaviour branch cache cluster comment data database db function import index
        interface it layout logic main master name network order output prod production rest schema server
        signature staging state structure style system them type ui value version"""
    )
)


class Things:
    """Reads the things that one rule names. `code` holds the pieces that the rule has in backticks."""

    def __init__(self, code: list[str]) -> None:
        self._code = code

    def action(self, words: str) -> list[Ban]:
        """Read an action that is named in English, such as "force push"."""
        words = re.sub(
            r"(?i) (?:anything|it|this|(?:(?:your|the|any|my|these) )?(?:changes|work|code))$", "", words
        )
        flag = re.fullmatch(r"(.+) with (--[\w-]+)", self.restored(words))
        for pattern, commands in ACTIONS.items():
            if re.fullmatch(pattern, flag[1] if flag else words, re.IGNORECASE):
                return [Ban("run", f"{command} {flag[2]}" if flag else command) for command in commands]
        return []

    def object_of(self, verb: str, words: str) -> Iterator[Ban]:
        """Read what one verb must not be done to. After "no" or a heading, there may be no verb."""
        thing, path = _DETERMINERS.sub("", words), self.path(words)
        is_new = verb == "create" or (not verb and re.match(r"(?i)new|extra|additional", words))
        if is_new and re.fullmatch(
            r"(?i)(?:(?:npm|pip|python|external|third-party|runtime) )?(?:dependenc(?:y|ies)|deps|packages"
            r"|libraries)",
            thing,
        ):
            yield Ban("install", "dependency")
        elif verb in ("run", "use", "") and not is_new:
            yield from self._command(verb, _COMMAND_NOUN.sub("", thing), path)
        elif verb == "commit":
            yield from [Ban("run", "git add", on=path)] if path else []
        else:
            action: Verb = (
                "create"
                if is_new
                else "delete"
                if verb == "delete"
                else "read"
                if verb == "read"
                else "change"
            )
            kind = self.kind(words, any_noun=verb == "touch")
            if action != "create" and re.search(r"(?i)\bother\b", words):
                return  # only the task tells which files are not "other files"
            is_everything = re.fullmatch(r"(?i)anything|code|files?", thing) or (
                not words and verb == "change"
            )
            if is_new and re.fullmatch(r"`\d+`", _COMMAND_NOUN.sub("", thing)):
                yield from self._command("use", _COMMAND_NOUN.sub("", thing), "")
            if path and not (is_new and re.fullmatch(r"\w+\.log", path)):
                yield Ban(action, path)
            elif kind and action != "read":
                yield Ban(action, "", kind)
            elif is_everything and (action == "change" or (is_new and "file" in thing.lower())):
                yield Ban(action, "", "code") if thing.lower() == "code" else Ban(action, ANYTHING)

    def _command(self, verb: str, thing: str, path: str) -> Iterator[Ban]:
        text, is_code = self.restored(thing), bool(re.fullmatch(r"`\d+`", thing))
        first, *more = text.split() or [""]
        is_plain = is_code or not (
            QUALIFIER.search(thing) or re.search(r"\b(?:the|an?|any|my|your)\b", thing)
        )
        is_program = (first.lower() if verb and not more else first) in PROGRAMS or first.startswith(
            ("--", "./")
        )
        if (
            verb == "run"
            and not is_code
            and re.fullmatch(r"(?i)tests?(?: suite)?|build|linter|formatter", thing)
        ):
            yield from (Ban("check", purpose) for purpose in purposes(thing))
        elif is_plain and is_program and not re.search(r"[|&;]", text):
            yield Ban("run", " ".join([first.lower() if first.istitle() else first, *more]))
        elif re.fullmatch(r"[a-z]+(?:_[a-z]+)+", text) and verb:
            yield from (Ban("call", text), Ban("run", text))
        elif (is_code and re.fullmatch(r"[a-z][\w-]*(?: [\w./:=*<>-]+)+", text)) or (
            verb == "run" and re.fullmatch(r"[\w./-]+", text) and (is_code or path)
        ):
            yield Ban("run", text)
        elif not verb and "/" in path:
            yield Ban("change", path)
        elif is_code and re.fullmatch(
            r"[\w.]+(?:\.\w+|!|\(\))(?:\(\))?|[@#.].{3,}|\w+-(?:disable|ignore)", text
        ):
            yield Ban("insert", text.removesuffix("()"))

    def tool(self, clause: str) -> list[Ban]:
        """Read "cancel an order" as the name of a tool."""
        found = re.fullmatch(
            r"(?i)(book|cancel|refund|send|transfer)(?:[lr]?ing)? (?:an?y? |the )?(\w+)", clause
        )
        return [Ban("call", f"{found[1]}_{found[2]}".lower())] if found else []

    def path(self, words: str) -> str:
        """Return the path pattern that some words consist of, or ""."""
        thing = _FILE_NOUN.sub("", _DETERMINERS.sub("", words))
        # "The tests in `tests/`" are that folder, but "the types in `a.ts`" are only a part of the file.
        if (found := re.fullmatch(r"(\w+?)s? (?:files )?(?:in|under) (.+)", thing)) and (
            path := self.path(found[2])
        ):
            return path if found[1].lower() in path.lower() or found[1].lower() == "generated" else ""
        text, is_code = self.restored(thing), bool(re.fullmatch(r"`\d+`", thing))
        is_named = is_code and thing != words and re.fullmatch(r"[\w-]+", text) and _FILE_NOUN.search(words)
        if is_named or PATH.fullmatch(re.sub(r"[ ,]", "_", text) if is_code else text):
            is_extension = re.fullmatch(r"\.(?!env|git)[a-z]{1,5}", text) and words.endswith("files")
            return "*" * bool(is_extension) + text.replace("\\", "/")
        return ""

    def kind(self, words: str, *, any_noun: bool = False) -> str:
        """Return the kind of files that some words name, as "test" for "the unit tests", or ""."""
        thing = _DETERMINERS.sub("", words).lower().replace("lock file", "lockfile").replace("auto-", "")
        noun = self.restored(_FILE_NOUN.sub("", thing))
        if not re.fullmatch(r"[a-z_]+", noun) or not (name := "".join(keywords(noun)[:1])):
            return ""
        is_place = re.search(r" (?:folder|dir|director\w+|module|package)$", thing)
        is_vague = name in _ABSTRACT or name in ("anything", "code", "file")
        return name if is_place or (not is_vague and (any_noun or name in FILE_KINDS)) else ""

    def restored(self, words: str) -> str:
        """Put the pieces of code back in place of their numbers."""
        return re.sub(r"`(\d+)`", lambda found: "".join(self._code[int(found[1]) :][:1]), words)
