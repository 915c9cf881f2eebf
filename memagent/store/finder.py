"""Find a scope's entries and raw steps: by keyword, and with an embedder also by meaning."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import false, select

from .._support.blanking import REPLACED, Blanker
from .._support.distinctive import distinctive_values, is_plain_word
from ..memory.bank import Entry
from ..memory.in_force import Mute
from ..run import Passage
from . import lasting, muting, search
from .database import Database
from .tables import entries, scopes

if TYPE_CHECKING:
    from .vectors import Meanings

_STANDING, _RECENT, _ENDED = 100, 30, 300


class Found(NamedTuple):
    entries: list[Entry]
    passages: list[Passage]


class Finder:
    def __init__(self, database: Database, embedder: str | None) -> None:
        self._database = database
        self._embedder = embedder

    def search(self, scope: str, query: str, limit: int, *, patient: bool = True) -> Found:
        """Return up to `limit` entries and up to `limit` passages that match a query, the best first."""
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
        """Return the passages with the words of replaced or deleted entries marked as out of date.

        Otherwise a search would bring an old fact back as if it still held.
        """
        mark = self.marker(scope, self.ended(scope, {p.run for p in passages}) if passages else ())
        return [passage._replace(text=mark(passage.text)) for passage in passages]

    def ended(self, scope: str, runs: Collection[str]) -> set[Entry]:
        """Return the replaced or deleted entries that came from these runs, and the scope's newest ones."""
        query = select(entries.c.scope, entries.c.entry).where(entries.c.run_id.in_(runs), ~entries.c.live)
        is_ended = entries.c.live == false(), entries.c.standing == false()
        with self._database.transaction() as db:
            ended = {Entry(**row.entry) for row in db.execute(query) if row.scope == scope}
            ended.update(version.entry for version in lasting.versions(db, scope, *is_ended, newest=_ENDED))
        live = {
            (entry.name, entry.quote) for entry in self.live(scope, {e.key for e in ended} if ended else ())
        }
        return {entry for entry in ended if (entry.name, entry.quote) not in live}

    def marker(self, scope: str, ended: Collection[Entry]) -> Callable[[str], str]:
        """Return a function that marks the words and values of these entries, if no live entry has them."""
        if not ended:
            return str
        live = [*self.live(scope, {entry.key for entry in ended}), *self.standing(scope)]
        holds = "\n".join(f"{entry.content}\n{entry.quote}" for entry in live).casefold()
        keys, words = {entry.key for entry in live}, {entry.quote for entry in ended}
        for entry in ended:  # a plain word is only known to be out of date if its key has a new value
            words.update(
                v for v in distinctive_values(entry.quote) if entry.key in keys or not is_plain_word(v)
            )
        return Blanker((word for word in words if word.casefold() not in holds), REPLACED)

    def revision(self, scope: str) -> str:
        with self._database.transaction() as db:
            return db.scalar(select(scopes.c.revision).where(scopes.c.name == scope)) or ""

    def standing(self, scope: str) -> list[Entry]:
        """Return the entries that a run gets without a search.

        They are the scope's newest requirements and entries with a cue, and a few of its newest other
        entries.
        """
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
