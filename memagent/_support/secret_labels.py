"""Find the values that a name marks as secrets: in configuration, code, markup, URLs and commands."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from .secret_values import Suspicion, is_random, is_secret, suspicion_of
from .terms import STOP_WORDS

Span = tuple[int, int]

_NOUNS = ("key", "secret", "token", "pass", "pwd", "auth", "credential", "sig=", "signature=")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
# A value is judged by this many first characters, since reading every candidate to its end would take
# quadratic time.
_JUDGED = 100
_LOOK_BACK = 80

_QUOTE = r"""(?:\\{0,7}["'`])"""
_LINK = re.compile(
    rf"""[\w.-]{{0,60}}+(?P<end>)(?:
      (?P<pair>(?:{_QUOTE}|</\w{{1,9}}>)?,?\s{{0,80}}+
               {_QUOTE}?(?:Parameter)?[Vv]alue{_QUOTE}?\ ?[:=]\ {{0,9}}+
             | </\w{{1,9}}>\s{{0,80}}+<(?:value|string)>)
    | (?P<tag>(?:\ [\w:]{{1,30}}={_QUOTE}[^"<>]{{0,200}}")?>(?:<!\[CDATA\[|\s{{0,80}}+))
    | (?:{_QUOTE}\]?|\]|\*\*)?[ \t]{{0,80}}+(?:
          (?P<block>:\ [|>][-+]?\r*\n\ {{1,80}}+)
        | (?P<compared>[=!]==?\ ?(?={_QUOTE}))
        | (?P<assigned>=> | [:?]?=(?!=)
                     | :\ ?[\w.\[\]&]{{1,40}}+(?:\ \|\ \w{{1,9}})?\ =\x20   # with a type
                     | :-(?=[^}}\s]{{1,200}}\}}))   # a shell's default
        | (?P<colon>:(?!:)(?:\*\*)?|：)
      )[ \t]{{0,80}}+
    | (?P<argument>{_QUOTE},\ ?(?={_QUOTE}))
    | (?P<call>\((?={_QUOTE}))
    | (?P<spaced>{_QUOTE}?[ \t]{{1,80}}+(?:(?:is:?|to|\|)\ {{1,80}}+)?)
    )(?=\S)""",
    re.VERBOSE,
)
_QUOTED = re.compile(
    r"""[bru]?(?:(["'`])(?:\1\1)?((?:(?!\1)[^\\\r\n]|\\.){0,200}+)\1"""
    r"""|(\\{1,7}["'])((?:(?!\3)[^\r\n"]|(?<=\\)"){0,200}+)\3)"""
)
_ELEMENT = re.compile(r"([^<\r\n]{1,200}?)(?:\]\]>)?\s{0,80}+</")
_OPENING = re.compile(rf"[bru]?{_QUOTE}")
_BARE = r"""(?:[^\s"'`<\\{stop}]++|['`](?=\w)|<(?!/)|\\\\|\\(?!["'\\\s]){more})*+"""
_IN_ENVIRONMENT = re.compile(_BARE.format(stop="", more=""))
_IN_QUERY = re.compile(_BARE.format(stop="&#", more=""))
_IN_LIST = re.compile(_BARE.format(stop="&;,", more=r"|[&;,](?![\w .-]{1,30}[=:]|[\"'])"))
_BLOCK_LINE = re.compile(r"\r*\n +[A-Za-z\d+/=]++(?=[\r\n]|$)")
_LINE_END = re.compile(r"""[ \t]*+(?:$|[\r\n]|\ ?\#|\\*["'](?!\w))""")
_CODE_GOES_ON = re.compile(r"[,)]|;(?!\w)| (?:if|or|\|\||\?\??) ")
_EXPRESSION = re.compile(
    r"[(\[{]+[A-Za-z_\"'(\[{]*(?:$|[.,:(\[])|[&*@!]{0,2}(?:[A-Za-z_]{2}[A-Za-z_.]|b\d\d)[\w.:?>-]*+!?[(\[<]"
)
_IDENTIFIER = re.compile(r"[&*@$]?[A-Za-z_']++\d{0,3}(?:(?:\??\.|->|::|_)[A-Za-z_]++\d?)*+[!?:]?")
_TYPE = re.compile(r"[A-Z]\w*(?:Array|Buffer|Bytes|Credentials?|Field|Key|Object|Str|String|Token|Type)")
_HELP = re.compile(r"-.*|[A-Z_]+|\[.*")  # what follows a flag in a command's help
_AFTER_A_TEXT = re.compile(r"\s|[),;+.]+(?:\s|$)|\)?\.[a-z]+\(")
_OTHER_NAME = re.compile(r"[A-Z]+(?:_[A-Z]+)+|[Xx](?:-[A-Za-z]+)+")
_SENTENCE = re.compile(r"(?i)\b(?:the|your|an?|is|must|not|of|for|to|enter|pass\w*|secret|token|key)\b")
_NAMING = re.compile(rf"(?i)(?:name|key){_QUOTE}?\ ?[:=>]\s*{_QUOTE}?$")
# After one of these commands, a name is separated from its value by only a space.
_COMMANDS = re.compile(
    r"(?:\b(?:ENV|setenv|set -\w+|(?:config|configure|CONFIG) (?:set|SET))|\blogin \S+)\s+$"
)


class _Label(NamedTuple):
    name: str
    before: str  # the text that leads up to the name
    link: str  # the text that joins the name to its value
    kind: str  # which group of _LINK matched

    @property
    def is_variable(self) -> bool:
        """Whether this looks like an environment variable, whose value is never code."""
        return self.name.isupper() and not (self.kind == "assigned" and self.link.endswith(" "))


def labelled(text: str, lowered: str) -> Iterator[Span]:
    for noun in filter(lowered.__contains__, _NOUNS):
        at = lowered.find(noun)
        while at >= 0:
            resume = at + len(noun)
            if link := _LINK.match(text, at):
                resume = max(resume, link.end("end"))
                if span := _after(text, at, link):
                    yield span
                    resume = span[1]
            at = lowered.find(noun, resume)


def _after(text: str, at: int, link: re.Match[str]) -> Span | None:
    lead = text[max(at - _LOOK_BACK, 0) : at]
    before = lead.rstrip(_NAME_CHARACTERS)
    name = lead[len(before) :] + text[at : link.end("end")]
    in_query = before.endswith(("?", "&", "&amp;")) and text[link.end("end")] == "="
    if not (suspicion := suspicion_of(name) or Suspicion(in_query and name == "key")):
        return None
    label = _Label(name, before, text[link.end("end") : link.end()], link.lastgroup or "")
    start = link.end()
    opening = _OPENING.match(text, start)
    if not (suspicion := min(suspicion, _most(label, quoted=bool(opening)))):
        return None
    if enclosed := (_ELEMENT if label.kind == "tag" else _QUOTED).match(text, start):
        group = enclosed.lastindex or 0
        return enclosed.span(group) if _enclosed_is_secret(label, enclosed[group], suspicion) else None
    if opening or label.kind == "tag":  # a long value, or one that was cut off
        start, suspicion = opening.end() if opening else start, min(suspicion, Suspicion.RANDOM)
    bare = _IN_QUERY if in_query else _IN_ENVIRONMENT if opening or label.is_variable else _IN_LIST
    value = _trimmed(text, start, bare, start + _JUDGED)
    if not is_secret(value, suspicion, name):
        return None
    if not is_secret(value, _most_if_bare(label, value, text, start + len(value))):
        return None
    end = start + len(_trimmed(text, start, bare, len(text)))
    while label.kind == "block" and (line := _BLOCK_LINE.match(text, end)):
        end = line.end()
    return start, end


def _most(label: _Label, *, quoted: bool) -> Suspicion:
    """Return the highest suspicion that a label's surroundings allow.

    In prose or in a list, the word after "password" is rarely a password.
    """
    name, before, link, kind = label
    # The name is part of a file's path or a test's id.
    if before.endswith(("/", "::")) and kind != "tag" and link != "=":
        return Suspicion.NONE
    if kind == "tag":
        return Suspicion.ANY if re.search(r"(?<!\?P)<(?:\w+:)?$", before) else Suspicion.NONE
    if kind == "pair":
        return Suspicion.ANY if _NAMING.search(before) else Suspicion.NONE
    if kind == "colon" and not quoted and link == ":":
        return Suspicion.NONE if before.endswith(":") else Suspicion.MIXED
    if kind == "colon" and name == "PASS":
        return Suspicion.NONE
    if kind == "argument":
        if not re.search(rf"\w\(\s*{_QUOTE}$", before):
            return Suspicion.RANDOM
        return Suspicion.ANY if name.isupper() else Suspicion.MIXED
    if kind == "call":
        return Suspicion.ANY if re.search(r"(?:^|\.)(?:set|with)", name) else Suspicion.NONE
    if kind == "spaced":
        if name.startswith("-") or name == "requirepass" or _COMMANDS.search(before):
            return Suspicion.ANY
        if quoted and name == "PASSWORD" and not link.strip():  # SQL
            return Suspicion.ANY
        if suspicion_of(name) < Suspicion.ANY:
            return Suspicion.RANDOM if name.lower() == "token" else Suspicion.NONE
        return Suspicion.MIXED if quoted or link.strip(" \t\"'`") or "  " in link else Suspicion.RANDOM
    return Suspicion.MIXED if kind == "compared" else Suspicion.ANY


def _enclosed_is_secret(label: _Label, value: str, suspicion: Suspicion) -> bool:
    # The quotation mark closes a text instead of opening one, as in input("Password: ").
    if _AFTER_A_TEXT.match(value):
        return False
    if " " in value and _SENTENCE.search(value) and not (label.name.isupper() or "phrase" in label.name):
        return False
    if value == "password" and label.name == "password" and label.kind == "colon" and label.link[0] == ":":
        return True  # a weak password, as in `password: "password"`
    if value.lower() == label.name.lower() or (_OTHER_NAME.fullmatch(value) and suspicion_of(value)):
        return False  # a constant that holds the name of a field, a variable or a header
    return is_secret(value, suspicion, label.name)


def _most_if_bare(label: _Label, value: str, text: str, end: int) -> Suspicion:
    """Return the highest suspicion for an unquoted value, which may be code or the start of a sentence."""
    if label.kind in ("block", "pair"):
        return Suspicion.ANY
    if label.kind == "spaced":
        in_sentence = STOP_WORDS.intersection([value, *text[end : end + 12].split(" ")[1:2]])
        return Suspicion.NONE if _HELP.fullmatch(value) else Suspicion.MIXED if in_sentence else Suspicion.ANY
    if _is_code(label, value, goes_on="]" in label.link or bool(_CODE_GOES_ON.match(text, end))):
        return Suspicion.NONE
    is_prose = label.kind == "colon" and _IDENTIFIER.fullmatch(value) and not _LINE_END.match(text, end)
    return Suspicion.MIXED if is_prose else Suspicion.ANY


def _is_code(label: _Label, value: str, *, goes_on: bool) -> bool:
    name, before, link, kind = label
    if call := _EXPRESSION.match(value):
        is_word = re.fullmatch(r"[a-z_.]+.|(?:[A-Z][a-z]{3,})+.+", call[0]) is not None
        return (is_word or not label.is_variable) and not (is_random(call[0]) or re.search("[#%^~]", value))
    if kind == "colon" and _TYPE.fullmatch(value) and not label.is_variable:
        return True
    if not _IDENTIFIER.fullmatch(value) or is_random(value) or re.fullmatch(r"[A-Za-z]+\d\d+!?", value):
        return False
    names_a_secret = bool(suspicion_of(value))
    if re.search(r"\w(?:\??\.|->|::)\w", value):
        return names_a_secret or not label.is_variable
    if label.is_variable:
        return goes_on and names_a_secret and "_" in value
    if goes_on or value == name:
        return True
    # `a = b` may also be a line of an INI file, but that has no indent, and its value has no underscore.
    indented = before.endswith(("  ", "\t", ", ")) or name.startswith(("self.", "this."))
    return kind == "assigned" and link != "=" and (indented or "_" in value)


def _trimmed(text: str, start: int, bare: re.Pattern[str], limit: int) -> str:
    found = bare.match(text, start, limit)
    return found[0].rstrip(",;)]}\\") if found else ""
