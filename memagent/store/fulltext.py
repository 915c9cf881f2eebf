"""The database's own full-text index: FTS5 in SQLite, a GIN index in PostgreSQL.

Neither database splits text or parses a user's query. Both are given a digest of each word from `terms`,
keyed by its scope's salt. So both find the same rows, and one scope's size never slows a search in another.
An index keeps traces of a deleted row until its next merge, but they reveal nothing once the salt is gone.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2s
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, text

from .tables import scopes

_MATCHES = {"sqlite": "memagent_words MATCH :q{n}", "postgresql": "words @@ CAST(:q{n} AS tsquery)"}
_SALT = select(scopes.c.salt).where(scopes.c.name == bindparam("scope"))


class Shelf(NamedTuple):
    """The part of the index that holds one scope's entries, or its steps."""

    salt: str
    of_entries: bool

    @classmethod
    def of(cls, db: Connection, scope: str, *, of_entries: bool) -> "Shelf":
        return cls(db.scalar(_SALT, {"scope": scope}) or "", of_entries)

    def digests(self, words: Iterable[str]) -> list[str]:
        prefix = f"{self.salt} {self.of_entries:d} "
        return [blake2s((prefix + word).encode(), digest_size=6).hexdigest() for word in words]


def add(db: Connection, rows: Sequence[tuple[int, Shelf, Sequence[str]]]) -> None:
    """Add rows to the index. Each row is a passage's id, its shelf and its words."""
    words = ":words" if db.dialect.name == "sqlite" else "array_to_tsvector(string_to_array(:words, ' '))"
    values = [{"id": id, "words": " ".join(shelf.digests(found))} for id, shelf, found in rows]
    db.execute(text(f"INSERT INTO memagent_words (rowid, words) VALUES (:id, {words})"), values)


def remove(db: Connection, ids: Sequence[int]) -> None:
    db.execute(text("DELETE FROM memagent_words WHERE rowid = :id"), [{"id": id} for id in ids])


def newest(db: Connection, shelf: Shelf, queries: Sequence[Sequence[str]], limit: int) -> list[list[int]]:
    """Return, for each query, the ids of the newest rows that hold all of its words."""
    both = " AND " if db.dialect.name == "sqlite" else " & "
    values = {f"q{n}": both.join(shelf.digests(words)) for n, words in enumerate(queries)}
    match, order = _MATCHES[db.dialect.name], f"ORDER BY rowid DESC LIMIT {limit}"
    parts = (
        f"SELECT {n}, id FROM (SELECT rowid AS id FROM memagent_words WHERE {match.format(n=n)} {order}) t"
        for n in range(len(queries))
    )
    found: list[list[int]] = [[] for _ in queries]
    for number, id in db.execute(text(" UNION ALL ".join(parts)), values).all() if queries else ():
        found[number].append(id)
    return found


def purge(db: Connection) -> None:
    """Rebuild SQLite's index, which otherwise keeps a deleted row's words until its pages are merged."""
    if db.dialect.name == "sqlite":
        db.execute(text("INSERT INTO memagent_words (memagent_words) VALUES ('rebuild')"))
