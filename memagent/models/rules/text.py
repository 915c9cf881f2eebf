"""Split a message or an instruction file into statements, each with the heading that gives it its meaning."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BULLET = re.compile(r"(\s*)(?:[-*+•]|\d+[.)])\s+(?:\[[ x]\] )?")
_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)")
_PARTS = re.compile(r"(?ms)^[ \t]*```([^\n]*)(.*?)(?:^[ \t]*```|\Z)")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)(?<!\s\.)(?<!\.\.)\s+|(?<=[.!]\*\*)\s+|(?<=[。！？])"
)
# These make no sense without the sentence before them.
_GOES_ON = re.compile(
    r"(?i)\W*(?:(?:please )?(?:never|do not|don[’']?t)(?: \w+ly)? (?:hand-)?(?:edit|modify|change|touch)"
    r"(?: it| them| these| this)?(?: files?)?(?: \w+ly| by hand)?(?:;|\W*$)"
    r"|except|unless|(?:the )?(?:only |one )?exception)"
)
# After a ban, these say where it does not hold.
_LIMITS = re.compile(
    r"(?i)\W*(?:only (?!use)|but |however)|.*(?:\bis|\bare|'s) (?:still )?(?:fine|ok|okay|allowed)\b"
)
_BANS = re.compile(r"(?i)\b(?:never|do not|don[’']?t|avoid)\b")
_FORBIDDING = re.compile(
    r"(?i)(?:(?:the following|these) (?:\w+ )?are |you (?:must|should) |(?:things|what) (?:to |you \w+ )?)?"
    r"(?:strictly )?(?:forbidden|prohibited|banned|disallowed|not allowed|off[ -]limits|never|avoid|not to"
    r"|do not|don[’']?ts?|must not|not)"
    r"(?: (?:do|run|use|edit|modify|change|touch|read|delete|or|any|of|the|these|following|this|git|shell"
    r"|commands?|actions|operations|files|paths|folders|directories))*"
)
_ORDERING = re.compile(r"(?i)\bbefore\b.{0,40}\b(?:commit|push|finish|done)|^pre-(?:commit|push) check")
_CONDITIONAL = re.compile(r"(?i)(?:only )?(?:when|if|while|during)\b")
_OWN_RULE = re.compile(r"(?i)\W*(?:never|do not|don[’']?t|no|avoid|always)\b")
_SHELLS = ("", "bash", "console", "sh", "shell", "zsh")
_LONGEST_HEADING, _MOST_COMMANDS = 100, 8


class Statement(NamedTuple):
    words: str  # with the heading before it, if it needs one
    quote: str  # as it stands in the text
    is_listed: bool = False  # under a heading that forbids or demands it


def sentences(text: str) -> Iterator[str]:
    """Yield each sentence as it stands in the text. Code blocks and comments are nobody's words."""
    for prose in _PARTS.split(_COMMENT.sub("", text))[::3]:
        for paragraph in _paragraphs(prose):
            yield from _sentences_of(paragraph)


def statements(text: str) -> Iterator[Statement]:
    """Yield each sentence, and each item or command under a heading such as "Forbidden"."""
    parts = _PARTS.split(_COMMENT.sub("", text))
    for prose, language, block in zip(parts[::3], [*parts[1::3], "-"], [*parts[2::3], ""], strict=True):
        heading, indent, distance = "", None, 0
        for paragraph in _paragraphs(prose):
            bullet, said = _BULLET.match(paragraph), [*_sentences_of(paragraph)]
            is_item = bullet and heading and indent in (None, bullet[1])
            if bullet and is_item:
                indent = bullet[1]
                if said and (_CONDITIONAL.match(heading) or not _OWN_RULE.match(said[0])):
                    item = said.pop(0)
                    yield Statement(f"{heading}: {item}", item, not _CONDITIONAL.match(heading))
            elif said and (opened := _heading(paragraph, said[-1])):
                heading, indent, distance = opened, None, 0
                if _FORBIDDING.fullmatch(opened) or re.fullmatch(r"(?i)before [^,:`]*", opened):
                    said.pop()  # it is no rule by itself
            elif not (bullet and indent is not None and len(bullet[1]) > len(indent)):
                distance += 1
                # One line of prose may stand between a heading and its list, unless it allows something.
                is_aside = distance == 1 and not re.search(
                    r"(?i)^#|^\W*(?:if|for|when)\b|\b(?:may|can|optional)", paragraph
                )
                heading = heading if is_aside and indent is None and _ORDERING.search(heading) else ""
            yield from (Statement(sentence, sentence) for sentence in said if paragraph[0] != "|")
        if heading and indent is None and language.strip() in _SHELLS:
            yield from _commands_under(heading, block)


def _heading(paragraph: str, last: str) -> str:
    """Return the words of a heading or of a line with a colon, if they decide what the list below means."""
    is_heading = re.fullmatch(r"#+ .*|\W*\*\*[^*]+\*\*:?", paragraph) or last.rstrip("*").endswith(":")
    words = re.sub(r"^[^\w`]+|[\s:*#]+$|\*\*", "", last[: _LONGEST_HEADING + 1])
    bare = re.sub(r"\s*\(.*\)", "", words)
    decides = _FORBIDDING.fullmatch(bare) or _ORDERING.search(bare) or _CONDITIONAL.match(bare)
    return words if is_heading and decides and len(last) <= _LONGEST_HEADING else ""


def _commands_under(heading: str, block: str) -> Iterator[Statement]:
    """A comment may make the commands after it optional, or show what to use instead."""
    certain = re.split(r"(?im)^.*#.*\b(?:if|only|optional\w*|or|instead|good|correct|ok)\b", block)[0]
    lines = [line.strip().removeprefix("$ ") for line in certain.splitlines()]
    commands = [*filter(None, (re.split(r"(?:^|\s)#", line)[0].strip() for line in lines))]
    if not _ORDERING.search(heading):
        is_list = _FORBIDDING.match(heading) and not re.search(r"(?m)^\s*#", block)
        yield from (Statement(f"{heading}: `{one}`", one, True) for one in commands if is_list)
    elif 0 < len(commands) <= _MOST_COMMANDS:
        yield Statement(f"{heading}: {', '.join(f'`{one}`' for one in commands)}", certain.strip(), True)


def _paragraphs(text: str) -> Iterator[str]:
    """Yield each line that is not empty. A wrapped line is joined to the one before it."""
    held: list[str] = []
    for line in [*map(str.rstrip, text.splitlines()), ""]:
        is_open = held and held[-1][-1] not in ".:!?" and not held[0].startswith("#")
        goes_on = line.lstrip()[:1].islower() or re.match(r"\s+[`(]", line)
        if not (is_open and goes_on) or _BULLET.match(line) or (line[0] != " " and _OWN_RULE.match(line)):
            yield from ["\n".join(held)] if held else ()
            held = []
        held += [line] if line else []


def _sentences_of(paragraph: str) -> Iterator[str]:
    bullet = _BULLET.match(paragraph)
    text, start = paragraph[bullet.end() if bullet else 0 :], 0
    for end in _SENTENCE_END.finditer(text):
        following = text[end.end() : end.end() + 80].partition(". ")[0]
        is_limit = _LIMITS.match(following) and _BANS.search(text[start : end.start()][-200:])
        if not (is_limit or _GOES_ON.match(following)):
            yield from filter(None, [text[start : end.start()].strip()])
            start = end.end()
    yield from filter(None, [text[start:].strip()])
