"""Find a scope's entries and raw steps: by keyword, and with an embedder also by meaning."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import select

from .._support.text import spaced, squeeze
from ..memory.bank import Entry
from ..memory.in_force import Mute
from ..run import Passage
from . import lasting, muting, search
from .database import Database
from .tables import entries, scopes

if TYPE_CHECKING:
    from .vectors import Meanings

_STANDING, _RECENT = 100, 30


class Found(NamedTuple):
    entries: list[Entry]
    passages: list[Passage]


class Finder:
    def __init__(self, database: Database, embedder: str | None) -> None:
        self._database = database
        self._embedder = embedder

    def search(self, scope: str, query: str, limit: int, *, patient: bool = True) -> Found:
        """Up to `limit` of each kind, the best first."""
        with self._database.transaction() as db:
            ranked = {
                kind: search.by_keyword(db, scope, query, of_entries=kind, limit=2 * limit)
                for kind in (True, False)
            }
        if self._meanings and query.strip():
            near = self._meanings.nearest(scope, query, 2 * limit, patient=patient)
            ranked = {kind: search.fused(hits, near[kind]) for kind, hits in ranked.items()}
        ids = [hit.entry_id for hit in ranked[True][:limit]]
        with self._database.transaction() as db:
            found = {
                row.id: row.entry
                for row in db.execute(select(entries.c.id, entries.c.entry).where(entries.c.id.in_(ids)))
            }
        distinct = {hit.passage.text: hit.passage for hit in reversed(ranked[False])}
        texts = list(dict.fromkeys(hit.passage.text for hit in ranked[False]))[:limit]
        return Found([Entry(**found[id]) for id in ids if id in found], [distinct[text] for text in texts])

    def without_ended(self, scope: str, passages: list[Passage]) -> list[Passage]:
        """Mark words whose entry was since replaced or deleted, or a search would bring them back as news."""
        with self._database.transaction() as db:
            query = select(entries.c.scope, entries.c.live, entries.c.entry)
            rows = db.execute(query.where(entries.c.run_id.in_({passage.run for passage in passages}))).all()
        saved = [(Entry(**row.entry), row.live) for row in rows if row.scope == scope]
        ended = {e.quote for e, live in saved if not live} - {e.quote for e, live in saved if live}
        for quote in filter(None, map(squeeze, ended)):
            pattern = re.compile(spaced(quote))
            passages = [
                p._replace(text=pattern.sub("[since replaced or withdrawn]", p.text)) for p in passages
            ]
        return passages

    def revision(self, scope: str) -> str:
        with self._database.transaction() as db:
            return db.scalar(select(scopes.c.revision).where(scopes.c.name == scope)) or ""

    def standing(self, scope: str) -> list[Entry]:
        """What a run gets with no search: the newest requirements and cued entries, and a few others."""
        with self._database.transaction() as db:
            return [
                version.entry
                for wanted, most in ((False, _RECENT), (True, _STANDING))
                for version in lasting.versions(
                    db, scope, entries.c.live, entries.c.standing == wanted, newest=most
                )
            ]

    def mutes(self, scope: str) -> list[Mute]:
        with self._database.transaction() as db:
            return muting.of_scope(db, scope)

    def live(self, scope: str, keys: Iterable[str]) -> list[Entry]:
        with self._database.transaction() as db:
            return [version.entry for version in lasting.of_keys(db, scope, keys) if version.live]

    @cached_property
    def _meanings(self) -> "Meanings | None":
        if not self._embedder:
            return None
        from . import embedding
        from .vectors import Meanings

        return Meanings(self._database, embedding.load(self._embedder))
