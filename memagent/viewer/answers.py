"""Answer the requests of the local viewer's pages. Every answer reads the store afresh."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from difflib import get_close_matches
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat, field_validator
from sqlalchemy import Connection

from .. import records
from .._support.masking import storable
from ..store import given, lasting, reads, stats
from ..store.control import Store
from ..store.database import Database
from ..store.location import MEMORY
from ..store.selection import Selection
from ..wire.shapes import Json
from . import data

_MOST_WORDS = 32  # how many words of a search are used
_MOST_SIMILAR = 10  # how many similar entries, and how many passages, to show if nothing matches exactly
_Kind = Literal["", "reminders", "sent", "shadow", "stopped", "faults", "unmarked", "good", "bad"]


class Query(BaseModel):
    """The fields of a page's address."""

    id: str = ""
    step: int = 0
    key: str = ""
    scope: str | None = None
    days: FiniteFloat | None = None
    since: FiniteFloat | None = None
    until: FiniteFloat | None = None
    had: Annotated[_Kind, Field(alias="with")] = ""
    silence: str = ""
    fault: str = ""
    entry: str = ""
    sort: Literal["started", "cost", "waiting", "reminders"] = "started"
    after: str = ""
    q: str = ""
    most: Annotated[int, Field(gt=0, le=1_000_000)] = 100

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


class Mark(BaseModel):
    run: str
    step: int
    verdict: Literal["good", "bad"]
    note: str = ""


class Answers:
    def __init__(self, location: str, limit: int) -> None:
        """Prepare to answer from a store. `limit` is how many runs a page of the list has."""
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
        """List the entries and passages that have every word of the search, or else the most similar ones."""
        scope, words = query.scope or "", query.q.split()[:_MOST_WORDS]
        with self._reading() as db:
            names, entry_count = reads.entry_names(db, scope, words, query.most)
            found, passage_count = reads.passages_with(db, scope, words, query.most) if words else ([], 0)
            scopes = reads.scope_names(db)
        passages = [*map(records.passage, found)]
        if words and not (names or passages) and scope in scopes:
            hits = self._store.search(scope, query.q, limit=_MOST_SIMILAR)
            names = [*dict.fromkeys((hit["key"], hit["context"]) for hit in hits if hit["kind"] != "step")]
            passages = [hit for hit in hits if hit["kind"] == "step"]
        with self._reading() as db:
            held = lasting.of_keys(db, scope, [key for key, _ in names])
            recalls = {entry["key"]: entry for entry in stats.recalled(db, Selection(scopes=(scope,)))}
        versions: dict[tuple[str, str], list[lasting.Version]] = {name: [] for name in names}
        for version in held:
            versions.get((version.entry.key, version.entry.context), []).append(version)
        return {
            "entries": [_card(own, recalls) for own in versions.values() if own],
            "passages": passages,
            "counts": {"entries": entry_count, "passages": passage_count},
            "known": scope in scopes,
            "similar_scopes": [] if scope in scopes else get_close_matches(scope, scopes),
        }

    def ending(self, query: Query) -> Json:
        """List the live entries that would end if the operator set this key."""
        scope, name = query.scope or "", given.name_of(query.key)
        with self._reading() as db:
            held = lasting.of_key(db, scope, name)
            known = scope in reads.scope_names(db)
        return {"entries": [records.entry(entry) for _, entry, live in held if live], "known": known}

    def unmarked(self, query: Query) -> Json:
        """Find the next reminder with no mark after a step of a run, and count all that have none."""
        with self._reading() as db:
            places = reads.unmarked(db, query.selection(), query.sort, after=(query.id, query.step))
        return {"next": {"run": places[0][0], "step": places[0][1]} if places else None, "left": len(places)}

    def mark(self, mark: Mark) -> None:
        self._store.set_feedback(mark.run, mark.step, mark.verdict, mark.note)

    def set(self, change: EntryEdit) -> Json:
        return self._store.set(change.scope, change.key, change.content)

    def forget(self, change: EntryEdit) -> Json:
        return self._store.erase_fact(
            change.scope, change.key, in_others=change.in_others, dry_run=change.dry_run
        )

    def close(self) -> None:
        self._database.close()

    def _reading(self) -> AbstractContextManager[Connection]:
        """Open a transaction for reading. A missing store reads as an empty one, and is not created."""
        return (self._database if self._database.exists else self._empty).transaction()

    def _about(self, db: Connection) -> Json:
        return {
            "store": self._database.location,
            "exists": self._database.exists,
            "scopes": reads.scope_names(db),
        }


class MissingError(Exception):
    pass


def _card(versions: list[lasting.Version], recalls: Mapping[str, Json]) -> Json:
    """Describe the versions of one entry, and how many reminders have cited it."""
    name = versions[0].entry.name
    return {
        "name": name,
        "live": [records.entry(version.entry) for version in versions if version.live],
        "earlier": [records.entry(version.entry) for version in reversed(versions) if not version.live],
        **{count: recalls.get(name, {}).get(count, 0) for count in ("reminders", "shadow_reminders")},
    }
