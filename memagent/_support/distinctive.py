"""Find the values that identify a fact: its addresses, numbers, names and ids.

A call or a reply repeats these without the sentence around them. Common words are never among them.
"""

import re
from collections.abc import Iterator

from .terms import STOP_WORDS

_STREETS = (
    "street|st|road|rd|lane|avenue|ave|walk|way|drive|close|court|place|square|row|hill|park|terrace"
    "|crescent|gardens|boulevard|blvd|flat|apartment|apt|suite|unit|floor"
)
# These words are often capitalised, and yet they name nothing.
_COMMON = STOP_WORDS | frozenset(
    f"""{_STREETS}|north|south|east|west|new|old|city|town|house|mr|mrs|ms|dr|user|remember|always|never
    |must|only|id|ok|phone|address|email|name|number|order|account
    |monday|tuesday|wednesday|thursday|friday|saturday|sunday|january|february|march|april
    |may|june|july|august|september|october|november|december""".replace("|", " ").split()
)
_TOKEN = re.compile(r"(?a)[\w+][\w.@:/+%?&=#~-]*")
_ID = re.compile(r"(?i)\w@\w|://|\w\.\w+\.[a-z]{2}|\d.*[a-z]|[a-z].*\d")
_QUANTITY = re.compile(r"(?i)[\d.:]+-?[a-z]{1,6}|(?:utf|sha|base|python|x|v)-?[\d.]+")
_NUMBER = re.compile(r"(?a)(?<!\w)(?:\((?=\d+\)))?\d(?:[ ()./-]{0,2}\d){3,}(?!\w)")
_YEAR = re.compile(r"(?:19|20)\d\d")
_WORD = re.compile(r"\w+(?:['’-](?!s\b)\w+)*")
_STARTS_SENTENCE = re.compile(r"(?:\A|[.!?\n])[\W_]*\Z")
_IS_SUBJECT = re.compile(r"(?:['’]s| is| was| has| lives| works)\b")
# This finds addresses and names by the words around them, since people also type them in lower case and some
# scripts have no case.
_INTRODUCED = re.compile(
    rf"""(?x)
      \b\d+[a-z]?\ ((?:[^\W\d]+\ ){{1,3}}(?:{_STREETS}))\b(?:,\ ([^\W\d]+)(?=[.,;]|$))?
    | \b(?:name\ is|named|lives?\ in)\ ([^\W\d]+(?:\ [^\W\d]+)?)(?=[.,;]|$|\ and\b)
    | (?:是|叫|住在|は)([^\s，。、；！？,.]{{2,}}?)(?:です)?(?=[\s，。、；！？,.]|$)"""
)


def distinctive_values(text: str) -> set[str]:
    """Return the addresses, numbers, names and ids in a text, each whole and by its distinctive parts."""
    found = {*_ids(text), *_numbers(text), *_names(text), *_introduced(text)}
    return {form for value in found if len(value) > 1 and not _is_common(value) for form in _forms(value)}


def is_plain_word(value: str) -> bool:
    """Say whether a value is one word of letters, which other facts may well have too."""
    return value.isalpha() and value.lower() != value.upper()


def _forms(value: str) -> list[str]:
    """Return the ways in which a program may write a value, such as YORK, 9-heron-walk or 415.555.0134."""
    parts = re.findall(r"[^\s()./-]+", value)
    has_parts = len(parts) > 1 and all(map(str.isalnum, parts))
    return [value, value.upper(), *(mark.join(parts) for mark in ("", "-", "_", ".") if has_parts)]


def _is_common(value: str) -> bool:
    return all(word in _COMMON for word in re.split(r"[\s'’]+", value.lower()) if len(word) > 1)


def _ids(text: str) -> Iterator[str]:
    for token in (token.rstrip(".:/?-") for token in _TOKEN.findall(text)):
        if 3 <= len(token) <= 300 and _ID.search(token) and not _QUANTITY.fullmatch(token):
            yield from (token, token.lower()) if len(token) < 8 else (token,)
            if "=" in token and "://" not in token:
                yield from _ids(token.replace("=", " "))


def _numbers(text: str) -> Iterator[str]:
    """Yield each long number as written, as bare digits, and by its long groups.

    A phone number may be repeated with other separators.
    """
    for number in _NUMBER.findall(text):
        forms = (number, *re.findall(r"\d{4,}", number))
        yield from (form for form in forms if not _YEAR.fullmatch(form))


def _names(text: str) -> Iterator[str]:
    """Yield each sequence of capitalised words and numbers, and the names in it.

    A sentence's first word is not taken for a name just because it is capitalised.
    """
    rows: list[list[re.Match[str]]] = []
    for word in _WORD.finditer(text):
        if word[0][0].isupper() or word[0][0].isdigit():
            if not (rows and text[rows[-1][-1].end() : word.start()] == " "):
                rows.append([])
            rows[-1].append(word)
    for row in rows:
        words = [word[0] for word in row]
        before = text[max(row[0].start() - 20, 0) : row[0].start()]
        begins = bool(_STARTS_SENTENCE.search(before)) and not _IS_SUBJECT.match(text, row[-1].end())
        names = [word for word in words[begins:] if word[0].isupper() and not _is_common(word)]
        if names:
            yield from (*names, " ".join(words[begins:]))
        if begins and len(words) > 1 and not _is_common(words[0]):
            yield " ".join(words)


def _introduced(text: str) -> Iterator[str]:
    for found in _INTRODUCED.finditer(text):
        street, town, name, unspaced = found.groups("")
        if street and STOP_WORDS.isdisjoint(street.split()[:-1]):
            yield from (text[found.start() : found.end(1)], street, town, town.title())
        yield from (unspaced, name, *name.split(), *name.title().split())
