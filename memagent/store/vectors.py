"""Search by meaning. A passage is embedded when a search first needs it; a scope's vectors stay in memory."""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
from sqlalchemy import and_, select

from .._support.lifecycle import Lock
from . import search
from .database import Database
from .embedding import Embedder, Vectors
from .tables import passages, upsert, vectors

_LEAST_SIMILARITY = 0.25
_BATCH = 512
_MOST_SCOPES = 32


@dataclass
class _Shelf:
    ids: list[int]
    matrix: Vectors  # with room to grow

    def extend(self, ids: list[int], rows: Vectors) -> None:
        held, needed = len(self.ids), len(self.ids) + len(ids)
        if needed > len(self.matrix):
            grown = np.empty((needed * 3 // 2, rows.shape[1]), np.float32)
            grown[:held] = self.matrix[:held] if held else 0
            self.matrix = grown
        self.matrix[held:needed] = rows
        self.ids += ids


class Meanings:
    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database = database
        self._embedder = embedder
        self._lock = Lock()
        self._generation = database.generation
        self._scopes: OrderedDict[str, dict[bool, _Shelf]] = OrderedDict()

    def nearest(self, scope: str, query: str, limit: int, *, patient: bool) -> dict[bool, list[search.Hit]]:
        """Return the entries (under True) and the passages (under False) that are nearest to a query.

        Unless `patient` is true, at most one batch of new passages is embedded first.
        """
        (asked,) = self._embedder.embed([query])
        with self._lock:
            if self._generation != (generation := self._database.generation):  # a new file reuses the ids
                self._generation = generation
                self._scopes.clear()
            empty = {kind: _Shelf([], np.empty((0, 0), np.float32)) for kind in (True, False)}
            shelves = self._scopes[scope] = self._scopes.pop(scope, empty)
            if len(self._scopes) > _MOST_SCOPES:
                self._scopes.popitem(last=False)
            while self._catch_up(scope, shelves, patient):
                pass
            # Some of the nearest may have been replaced or erased since they were loaded, so take extra ones.
            best = {kind: _best(shelf, asked, 4 * limit) for kind, shelf in shelves.items()}
        with self._database.transaction() as db:
            return {kind: search.hits(db, scope, ids)[:limit] for kind, ids in best.items()}

    def _catch_up(self, scope: str, shelves: dict[bool, _Shelf], patient: bool) -> bool:
        """Load the vectors of the next batch of passages, embedding any new ones. Say whether to go on."""
        last = max((shelf.ids[-1] for shelf in shelves.values() if shelf.ids), default=0)
        stored = and_(vectors.c.passage_id == passages.c.id, vectors.c.embedder == self._embedder.name)
        query = select(passages.c.id, passages.c.entry_id, passages.c.text, vectors.c.vector).outerjoin(
            vectors, stored
        )
        with self._database.transaction() as db:
            newer = query.where(passages.c.scope == scope, passages.c.id > last)
            rows = db.execute(newer.order_by(passages.c.id).limit(_BATCH)).all()
        made: dict[int, bytes] = {}
        if missing := [row for row in rows if row.vector is None]:
            embedded = self._embedder.embed([row.text for row in missing]).astype("<f2")
            made = {row.id: vector.tobytes() for row, vector in zip(missing, embedded, strict=True)}
            self._keep(scope, made)
        for of_entries, shelf in shelves.items():
            if mine := [row for row in rows if (row.entry_id is not None) == of_entries]:
                packed = b"".join(row.vector or made[row.id] for row in mine)
                matrix = np.frombuffer(packed, "<f2").reshape(len(mine), -1).astype(np.float32)
                shelf.extend([row.id for row in mine], matrix)
        return len(rows) == _BATCH and (patient or not made)

    def _keep(self, scope: str, made: dict[int, bytes]) -> None:
        with self._database.transaction(write=True) as db:
            left = search.hits(db, scope, list(made))  # some may have been erased while we embedded them
            if rows := [
                {"passage_id": hit.id, "embedder": self._embedder.name, "vector": made[hit.id]}
                for hit in left
            ]:
                db.execute(upsert(db, vectors, "passage_id embedder"), rows)


def _best(shelf: _Shelf, asked: Vectors, count: int) -> list[int]:
    if not shelf.ids:
        return []
    similarity = shelf.matrix[: len(shelf.ids)] @ asked
    count = min(count, len(similarity))
    top = np.argpartition(similarity, -count)[-count:]
    return [shelf.ids[i] for i in top[np.argsort(-similarity[top])] if similarity[i] >= _LEAST_SIMILARITY]
