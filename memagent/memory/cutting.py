"""Shorten a long text along its structure: JSON by its items, and anything else by its lines."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from .._support.text import clip, error_lines, some_of

T = TypeVar("T")

_LARGEST_JSON = 2_000_000  # characters
_MOST_KEPT = 12  # the most lines or items that are kept from the part that is cut
# Each pair is how many items of a list and characters of a string stay, from the mildest cut to the hardest.
_CUTS = ((20, 2000), (10, 800), (5, 400), (3, 200), (2, 120), (1, 80))


def cut(text: str, limit: int, keep: Sequence[str] = ()) -> str:
    """Shorten a text to about `limit` characters.

    Each cut is marked, and spares the lines or items that report an error or hold one of `keep`.
    """
    text = text.strip()
    if len(text) <= limit:
        return text
    if text[0] in "[{" and len(text) <= _LARGEST_JSON:
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            for items, characters in _CUTS:
                shorter = json.dumps(_shrunk(value, items, characters, keep), ensure_ascii=False)
                if len(shorter) <= limit * 1.25:
                    return shorter
    return _by_lines(text, limit, keep)


def _shrunk(value: object, items: int, characters: int, keep: Sequence[str]) -> object:
    """Shorten a JSON value.

    A list keeps its first items, and an object keeps its fields unless it has very many.
    """
    if isinstance(value, str):
        return _by_lines(value, characters, keep)
    if isinstance(value, dict):
        fields = [*value.items()]
        shown = _chosen(fields, 12 * items, keep)
        more = {"…": f"{len(fields) - len(shown):,} more fields cut"} if len(shown) < len(fields) else {}
        return {name: _shrunk(item, items, characters, keep) for name, item in shown} | more
    if isinstance(value, list):
        flat = all(not isinstance(item, dict | list) for item in value)
        kept = [
            _shrunk(item, items, characters, keep)
            for item in _chosen(value, items * (5 if flat else 1), keep)
        ]
        return kept + [f"… {len(value) - len(kept):,} more items cut"] * (len(kept) < len(value))
    return value


def _chosen(items: list[T], first: int, keep: Sequence[str]) -> list[T]:
    wanted = (item for item in items[first:] if _matters(str(item), keep))
    return [*items[:first], *islice(wanted, min(first, _MOST_KEPT))]


def _matters(text: str, keep: Sequence[str]) -> bool:
    return any(name in text for name in keep) or bool(
        re.search(r"(?i)['\"](?:error|failed)['\"](?!: None)", text)
    )


def _by_lines(text: str, limit: int, keep: Sequence[str]) -> str:
    """Shorten a text by cutting whole lines from its middle, so that a table keeps its header and rows."""
    text = re.sub(r"\n{3,}", "\n\n", text)
    if len(text) <= limit:
        return text
    head, tail = text.rfind("\n", 0, limit // 2 + 1), text.find("\n", len(text) - limit // 2 - 1)
    if head < limit // 8 or not 0 < tail < len(text) - limit // 8:
        return clip(text, limit)  # The lines are too long to cut between them.
    middle = text[head + 1 : tail]
    named = (line[:300] for line in middle.splitlines() if any(name in line for name in keep)) if keep else ()
    shown = text[:head] + text[tail:]
    kept = [*islice(named, _MOST_KEPT), *some_of([line for line in error_lines(middle) if line not in shown])]
    mark = f"[… {len(middle.splitlines()):,} lines of {len(middle):,} characters cut"
    inside = [f"{mark}, except these:", *dict.fromkeys(kept), "… end of cut]"] if kept else [f"{mark} …]"]
    return "\n".join([text[:head], *inside, text[tail + 1 :]])
