"""Take given words out of any text: however they are wrapped, capitalised or escaped there."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from .text import digest, squeeze

FORGOTTEN = "[forgotten]"
REPLACED = "[since replaced or withdrawn]"
_MARKS = re.compile(f"{re.escape(FORGOTTEN)}|{re.escape(REPLACED)}")

_SHORT = 8  # A text with fewer characters could be part of an unrelated word.
# This matches the escapes of JSON and of Python's repr, nested to any depth, and those of URLs and HTML.
_ESCAPE = r"""(?x:
      \\++u[dD][89abAB][\da-fA-F]{2}\\++u[dD][c-fC-F][\da-fA-F]{2}
    | \\++u[\da-fA-F]{4} | \\++U000[\da-fA-F]{5}
    | (?:\\++x|%)(?:[cdCD][\da-fA-F](?=\W++x?[89abAB])(?:\\++x|%)[\da-fA-F]{2}
                | [eE][\da-fA-F](?:(?:\\++x|%)[89abAB][\da-fA-F]){2}
                | [fF][0-4](?:(?:\\++x|%)[89abAB][\da-fA-F]){3} | [\da-fA-F]{2})
    | \\++[nrt]? | &\#?\w{1,30}; | \+ )"""
_ESCAPES = re.compile(_ESCAPE)
_UNITS = {False: re.compile(r"\S"), True: re.compile(rf"{_ESCAPE}|\S")}


class Blanker:
    """Replaces given texts with a mark wherever they appear.

    A short text is replaced only where it stands as a whole word, and in its own case.
    """

    def __init__(self, texts: Iterable[str], mark: str = FORGOTTEN) -> None:
        spellings = {_plain(text, unescape) for text in texts for unescape in (False, True)}
        self.words = {words for words in spellings if len(words) > 1 and words not in squeeze(mark)}
        self._folded, self._mark = [(words.casefold(), words) for words in self.words], mark

    def __call__(self, text: str) -> str:
        # The text is read both with and without decoding escapes: C:\nancy holds a name, and no line break.
        readings = (False, True) if _ESCAPES.search(text) else (False,)
        parts: list[str] = []
        copied = 0
        for start, end in sorted(span for unescape in readings for span in self._spans(text, unescape)):
            if start >= copied:
                parts += text[copied:start], self._mark
            copied = max(copied, end)
        return "".join([*parts, text[copied:]])

    def finds(self, text: str) -> bool:
        folded = _plain(text, unescape=False).casefold()
        present = [words for sought, words in self._folded if sought in folded]
        if any(len(words) >= _SHORT for words in present):
            return True
        return bool(present or _ESCAPES.search(text)) and self(text) != text

    def _spans(self, text: str, unescape: bool) -> Iterator[tuple[int, int]]:
        folded = _plain(text, unescape).casefold()
        if not (present := [pair for pair in self._folded if pair[0] in folded]):
            return
        # Mapping each character back to its origin is slow, so it is done only after a match.
        units = [(unit.span(), _unit(unit[0], unescape)) for unit in _UNITS[unescape].finditer(text)]
        origins = [unit for unit in units for _ in unit[1].casefold()]
        folded = "".join(plain for _, plain in units).casefold()
        for sought, words in present:
            for found in re.finditer(re.escape(sought), folded):
                first, last = found.start(), found.end() - 1
                start, end = origins[first][0][0], origins[last][0][1]
                if len(words) >= _SHORT or (
                    _plain(text[start:end], unescape) == words
                    and not (first and origins[first - 1][0][1] == start and _is_letter(folded[first - 1]))
                    and not (
                        last + 1 < len(folded)
                        and origins[last + 1][0][0] == end
                        and _is_letter(folded[last + 1])
                    )
                ):
                    yield start, end


class HashedWords:
    """Words that can be recognised in a text, although only a hash of each is kept."""

    def __init__(self, key: str, hashes: Iterable[str] = ()) -> None:
        """Start with these hashes. `key` keeps the hashes of one scope apart from those of another."""
        self._key, self.hashes = key, set(hashes)

    def add(self, blanker: Blanker) -> None:
        self.hashes.update(map(self._hash, blanker.words))

    def discard_those_in(self, text: str) -> None:
        self.hashes -= {self._hash(words) for words in self._found_in(text) if Blanker([words]).finds(text)}

    def blank(self, text: str) -> str:
        return Blanker(found)(text) if (found := self._found_in(text)) else text

    def _hash(self, words: str) -> str:
        """Return the hash of some words.

        It begins with their length and a hint of their first letters, which say where in a text to try it.
        """
        words = words.casefold() if len(words) >= _SHORT else words
        return f"{len(words)}:{self._hint(words[:2])}:{digest(self._key, words)[:10]}"

    def _hint(self, start: str) -> str:
        return digest(self._key, start)[:2]

    def _found_in(self, text: str) -> set[str]:
        lengths: defaultdict[str, set[int]] = defaultdict(set)
        for length, hint, _ in (hashed.split(":") for hashed in self.hashes):
            lengths[hint].add(int(length))
        lengths_from = cache(lambda start: lengths.get(self._hint(start), ()))
        plain = {_plain(text, unescape) for unescape in (False, True)} if lengths else set()
        tried = (
            reading[at : at + length]
            for reading in plain | {reading.casefold() for reading in plain}
            for at in range(len(reading))
            for length in lengths_from(reading[at : at + 2])
        )
        return {words for words in tried if self._hash(words) in self.hashes}


def may_have_been(stored: str, text: str) -> bool:
    """Say whether `stored` is `text`, but for words that were forgotten or replaced."""
    if not _MARKS.search(stored):
        return stored == text
    first, *middle, last = _MARKS.split(stored)
    at = len(first)
    for part in middle:
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part)
    return text.startswith(first) and text.endswith(last, at)


def _plain(text: str, unescape: bool) -> str:
    if unescape:
        text = _ESCAPES.sub(lambda escape: _decoded(escape[0]), text)
    return squeeze(unicodedata.normalize("NFKD", text))


_unit = lru_cache(maxsize=4096)(_plain)


def _is_letter(character: str) -> bool:
    """Say whether a character can be part of a word: an ASCII letter, a digit, or a combining accent."""
    return (character.isascii() and character.isalnum()) or "\u0300" <= character <= "\u036f"


@lru_cache(maxsize=4096)
def _decoded(escape: str) -> str:
    if escape.startswith("&"):
        return html.unescape(escape)
    kind, digits = escape.lstrip("\\")[:1], re.sub(r"[\\uUx%]", "", escape)
    if kind == "U":
        return chr(int(digits, 16))
    if kind == "u":
        return bytes.fromhex(digits).decode("utf-16-be", "replace")
    if kind in ("x", "%"):
        return bytes.fromhex(digits).decode("utf-8" if len(digits) > 2 else "latin-1", "replace")
    return ""
