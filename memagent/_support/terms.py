"""Split text into the words by which it is found. Paths, identifiers, Hindi and Chinese all have to work.

A store's index holds these words, so a change to them needs a migration.
"""

import re
import unicodedata
from itertools import pairwise

_SIGNS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"  # kana, Han, Hangul
_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer have no spaces either
_UNSPACED = _SIGNS + _LETTERS
_WORD = re.compile(rf"([{_UNSPACED}]+)|[^\x00-/:-@\[-^`{{-\x7f{_UNSPACED}]+")
_ONE_LETTER = re.compile(rf"[{_LETTERS}]\W*")
# Writers often leave out these marks of Latin, Greek, Cyrillic, Hebrew and Arabic. Hindi's marks are vowels,
# and so are kept.
_OPTIONAL = re.compile(
    "[\u0300-\u036f\u0591-\u05c7\u0610-\u065f\u0670\u06d6-\u06ed\u1dc0-\u20ff\ufe00-\ufe0f]"
)
_STROKES = dict(
    zip("øØłŁđĐðÐħĦıæÆœŒßẞ\u0640", [*"oOlLdDdDhHi", "ae", "Ae", "oe", "Oe", "ss", "SS", ""], strict=True)
)
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LONGEST = 48
STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been but by can could did do does for from get had
    has have he her here him his how i if in into is it its just me my no not now of on one or our out please
    she should so some than that the their them then there these they this to up us was we were what when
    where which who why will with would you your""".split()  # noqa: SIM905
)


class _Plain(dict[int, str]):
    """A table for `str.translate` that drops accents, and turns what is no part of a word into a space."""

    def __missing__(self, code: int) -> str:
        character, category = chr(code), unicodedata.category(chr(code))
        if (category[0] == "M" and _OPTIONAL.match(character)) or (category == "Cf" and code != 0x200B):
            plain = ""
        else:
            plain = _STROKES.get(character, character) if category[0] in "LMN" or character == "_" else " "
        return self.setdefault(code, plain)


_PLAIN = _Plain()


def terms(text: str) -> list[str]:
    """Return the distinct words of a text, without case or accents.

    An identifier is returned both whole and in its parts.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).translate(_PLAIN))
    found: list[str] = []
    for match in _WORD.finditer(text):
        word = match[0]
        # This script has no spaces, so each character with its marks counts as a word, and so does each pair.
        if match[1]:
            signs = re.findall(r".\W*", word)
            found += [*signs, *map("".join, pairwise(signs))]
        elif word.isalpha() and (word.islower() or word.istitle()):
            found.append(_singular(word.casefold()))
        else:
            parts = _PART.findall(word) if word.isascii() else word.split("_")
            found += [_singular(part.casefold()) for part in (word.replace("_", ""), *parts) if part]
    return list(dict.fromkeys(word[:_LONGEST] for word in found))


def sought(query: str) -> list[str]:
    """Return the words of a query to look up.

    Stop words and single letters of scripts such as Thai are in any text, so they are used only as a last
    resort.
    """
    return [word for word in keywords(query) if not _ONE_LETTER.fullmatch(word)] or terms(query)


def keywords(text: str) -> list[str]:
    return [word for word in terms(text) if word not in STOP_WORDS]


def _singular(word: str) -> str:
    if len(word) < 4 or word in STOP_WORDS or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    return word[:-3] + "y" if word.endswith("ies") else word[:-1]
