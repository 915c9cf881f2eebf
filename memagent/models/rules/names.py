"""The names, ids and numbers in a text: what an agent cannot work out again once it has lost them."""

import re
from collections.abc import Callable

from ...memory.values import values_in
from ...run import Call, Passage

_MOST_READ = 480  # characters
# Capitals inside a sentence, two capitalised words that begin one, and whatever has a digit, - or _ in it.
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w'-]+|^[A-Z]\w+ [A-Z]\w+|\b\w+(?:[-_]\w+)+|\b[^\W\d]*\d[\w:.-]*\w")


def names_in(text: str) -> list[str]:
    return [name for name in _NAME.findall(text[:_MOST_READ]) if len(name) > 2]


def has_one_name(text: str) -> bool:
    """It may have several words."""
    return bool(names := names_in(text)) and " ".join(names) in text


def passed(passage: Passage) -> dict[str, str]:
    """If it is a call's arguments, their values."""
    return dict(values_in([Call.of(passage.tool, passage.text)])) if passage.source == "agent" else {}


def lost_names(passage: Passage, in_context: Callable[[str], bool]) -> list[str]:
    return [name for name in passed(passage).values() or names_in(passage.text) if not in_context(name)]
