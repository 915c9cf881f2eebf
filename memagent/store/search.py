"""Search a scope. The work for each word is bounded, so a large scope is about as quick as a small one."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection, select

from .._support.terms import sought, terms
from ..run import Passage
from . import fulltext
from .tables import passages

T = TypeVar("T")

_MOST_WORDS = 32
_ROWS_PER_WORD = 128
_CANDIDATES = 40


class Hit(NamedTuple):
    id: int
    entry_id: int | None
    passage: Passage


def by_keyword(db: Connection, scope: str, query: str, *, of_entries: bool, limit: int) -> list[Hit]:
    shelf = fulltext.Shelf.of(db, scope, of_entries=of_entries)
    words = sought(query)[:_MOST_WORDS]
    found = dict(
        zip(words, fulltext.newest(db, shelf, [[word] for word in words], _ROWS_PER_WORD), strict=True)
    )
    found = {word: ids for word, ids in found.items() if ids}
    if not found:
        return []
    weights = _weights(found)
    scores: Counter[int] = Counter()
    for word, ids in found.items():
        scores.update(dict.fromkeys(ids, weights[word]))
    candidates = sorted(scores, key=lambda id: (scores[id], id), reverse=True)[: max(_CANDIDATES, limit)]
    # Only the newest rows of each word were fetched, which misses an old row that has only common words. Few
    # rows have several of those words, so look for them together too.
    rarest = sorted(found, key=weights.__getitem__, reverse=True)
    common = [word for word in rarest if len(found[word]) == _ROWS_PER_WORD]
    if common and len(rarest) > 1:
        together = {tuple(rarest), tuple(rarest[:2]), tuple(common[:2]), tuple(common[:3])}
        candidates += [
            id for ids in fulltext.newest(db, shelf, list(together), _CANDIDATES // 4) for id in ids
        ]

    def score(hit: Hit) -> tuple[float, int]:
        held = terms(hit.passage.text)
        shared = sum(weights.get(word, 0) for word in held)
        return shared / (1 + len(held) / 200), hit.id

    return sorted(hits(db, scope, candidates), key=score, reverse=True)[:limit]


def hits(db: Connection, scope: str, ids: Sequence[int]) -> list[Hit]:
    """Load the passages with these ids that exist in this scope, in the same order."""
    found = {
        row.id: Hit(
            row.id, row.entry_id, Passage(row.source, row.step, row.tool, row.run_id, row.at, row.text)
        )
        for row in db.execute(select(passages).where(passages.c.id.in_(ids)))
        if row.scope == scope
    }
    return [found[id] for id in dict.fromkeys(ids) if id in found]


def fused(*rankings: Sequence[T]) -> list[T]:
    """Merge several rankings into one, by reciprocal rank fusion."""
    scores: dict[T, float] = {}
    for ranking in rankings:
        for rank, hit in enumerate(ranking):
            scores[hit] = scores.get(hit, 0) + 1 / (60 + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _weights(found: dict[str, list[int]]) -> dict[str, int]:
    """Give each word a weight, which is higher for a rarer word.

    Not all rows of a common word were fetched, so their number is estimated from how close its newest ids
    are.
    """
    last = max(max(ids) for ids in found.values())
    rows = {
        word: len(ids) * (last / (last - min(ids) + 1) if len(ids) == _ROWS_PER_WORD else 1)
        for word, ids in found.items()
    }
    total = 2 * max(rows.values()) + 10
    return {word: round(1000 * math.log(total / count)) for word, count in rows.items()}
