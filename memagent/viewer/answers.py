"""What each page of the local viewer asks for. Every answer reads the store afresh."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat, field_validator
from sqlalchemy import Connection

from .. import records
from .._support.masking import storable
from ..store import lasting, reads, stats
from ..store.control import Store
from ..store.database import Database
from ..store.location import MEMORY
from ..store.selection import Selection
from ..wire.shapes import Json
from . import data

_MOST_FOUND = 20  # by a search of a scope: so many entries, and so many stretches of steps


class Query(BaseModel):
    """The fields of a page's address."""

    id: str = ""
    scope: str | None = None
    days: FiniteFloat | None = None
    since: FiniteFloat | None = None
    until: FiniteFloat | None = None
    had: Annotated[Literal["", "reminders", "sent", "shadow", "stopped", "faults"], Field(alias="with")] = ""
    silence: str = ""
    fault: str = ""
    entry: str = ""
    sort: Literal["started", "cost", "waiting"] = "started"
    after: str = ""
    q: str = ""
    most: Annotated[int, Field(gt=0, le=10_000)] = 100

    @field_validator("id", "scope", "after", "q")
    @classmethod
    def _storable(cls, text: str) -> str:
        return storable(text)

    def selection(self) -> Selection:
        starts = [self.since, self.days and time.time() - self.days * 86_400]
        return Selection(
            scopes=None if self.scope is None else (self.scope,),
            since=max(filter(None, starts), default=None),
            until=self.until,
            kinds=(self.had,) if self.had else (),
            silence=self.silence,
            fault=self.fault,
            entry=self.entry,
        )


class EntryEdit(BaseModel):
    scope: str
    key: str
    content: str = ""
    in_others: bool = False
    dry_run: bool = False


class Answers:
    def __init__(self, location: str, limit: int) -> None:
        """`limit` is how many runs a page of the list has."""
        self._database, self._limit = Database(location, patience=30), limit
        self._empty = Database(MEMORY)
        self._store = Store(location)

    def stats(self, query: Query) -> Json:
        with self._reading() as db:
            return stats.stats(db, query.selection()) | self._about(db)

    def runs(self, query: Query) -> Json:
        with self._reading() as db:
            found = reads.summaries(
                db, self._limit + 1, query.selection(), order=query.sort, after=query.after
            )
            return {
                "runs": data.listed(found[: self._limit]),
                "more": len(found) > self._limit,
            } | self._about(db)

    def run(self, query: Query) -> Json:
        with self._reading() as db:
            history = reads.history(db, query.id) or reads.history(db, reads.newest_named(db, query.id))
        if history is None:
            raise MissingError(f"The store has no run {query.id}. It may have been erased.")
        return data.detailed(history)

    def scopes(self, _query: Query) -> Json:
        with self._reading() as db:
            return {"listed": reads.scope_summaries(db)} | self._about(db)

    def scope(self, query: Query) -> Json:
        scope, words = query.scope or "", query.q.strip()
        hits = self._store.search(scope, words, limit=_MOST_FOUND) if words and self._database.exists else []
        with self._reading() as db:
            keys = reads.entry_keys(db, scope, query.most + 1, words)
            shown = dict.fromkeys([*keys[: query.most], *(hit["key"] for hit in hits if "key" in hit)])
            versions = lasting.of_keys(db, scope, shown)
            recalls = {entry["key"]: entry for entry in stats.recalled(db, Selection(scopes=(scope,)))}
        places = {key: place for place, key in enumerate(shown)}
        return {
            "entries": _by_name(sorted(versions, key=lambda version: places[version.entry.key]), recalls),
            "more": len(keys) > query.most,
            "passages": [hit for hit in hits if hit["kind"] == "step"],
        }

    def set(self, change: EntryEdit) -> Json:
        return self._store.set(change.scope, change.key, change.content)

    def forget(self, change: EntryEdit) -> Json:
        return self._store.erase_fact(
            change.scope, change.key, in_others=change.in_others, dry_run=change.dry_run
        )

    def close(self) -> None:
        self._database.close()

    def _reading(self) -> AbstractContextManager[Connection]:
        """A store that is not there yet reads as an empty one, and looking does not create it."""
        return (self._database if self._database.exists else self._empty).transaction()

    def _about(self, db: Connection) -> Json:
        return {
            "store": self._database.location,
            "exists": self._database.exists,
            "scopes": reads.scope_names(db),
        }


class MissingError(Exception):
    pass


def _by_name(versions: list[lasting.Version], recalls: Mapping[str, Json]) -> list[Json]:
    names: defaultdict[str, list[lasting.Version]] = defaultdict(list)
    for version in versions:
        names[version.entry.name].append(version)
    return [
        {
            "name": name,
            "live": [records.entry(version.entry) for version in held if version.live],
            "earlier": [records.entry(version.entry) for version in reversed(held) if not version.live],
            **{count: recalls.get(name, {}).get(count, 0) for count in ("reminders", "shadow_reminders")},
        }
        for name, held in names.items()
    ]
