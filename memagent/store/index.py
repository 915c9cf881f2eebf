"""Keep the searchable passages up to date with a scope's steps and live entries."""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from .._support.terms import terms
from ..memory.bank import Entry
from ..memory.evidence import full_text
from ..run import Turn
from . import fulltext
from .rows import Row
from .tables import passages, scopes, vectors

_LENGTH = 400
# How many characters are indexed from each end of a turn; there is a limit because all scopes wait for the
# one writer.
_HEAD, _TAIL = 75_000, 25_000
# This matches encoded data such as base64, in one piece or wrapped into lines. It is not indexed, because
# nobody searches for it and it would fill the index with new words.
_ENCODED = re.compile(
    r"(?<![\w+/=-])(?:[\w+/=-]{256,}+|(?:(?=[a-z\d+/]*+[A-Z])[A-Za-z\d+/]{60,76}+(?:\r?\n|\\n)){4,}+)",
    re.ASCII,
)
_INSERT = insert(passages).returning(passages.c.id, sort_by_parameter_order=True)


def add_step(db: Connection, scope: str, run_id: str, step: int, at: float, turns: Iterable[Turn]) -> None:
    """Index a step's turns as passages. The system prompt is left out, since every run has its own."""
    remove(db, *_of_step(run_id, step))
    place = {"scope": scope, "entry_id": None, "run_id": run_id, "step": step, "at": at}
    rows = [
        place | {"source": turn.source, "tool": turn.tool, "text": piece}
        for turn in turns
        for piece in (_pieces(_searchable(full_text(turn))) if turn.source != "system" else ())
    ]
    add_passages(db, scope, rows)


def add_passages(db: Connection, scope: str, rows: Sequence[Row]) -> None:
    _add(db, fulltext.Shelf.of(db, scope, of_entries=False), rows)


def holds_step(db: Connection, run_id: str, step: int) -> bool:
    return db.scalar(select(passages.c.id).where(*_of_step(run_id, step)).limit(1)) is not None


def add_entry(db: Connection, scope: str, entry_id: int, entry: Entry) -> None:
    text = "\n".join(dict.fromkeys(filter(None, [entry.content, entry.quote, entry.name, entry.cue])))
    place = {"scope": scope, "entry_id": entry_id, "run_id": entry.run, "step": entry.step, "at": entry.at}
    _add(
        db,
        fulltext.Shelf.of(db, scope, of_entries=True),
        [place | {"source": entry.source, "tool": entry.tool, "text": text}],
    )


def remove(db: Connection, *where: ColumnElement[bool]) -> None:
    chosen = select(passages.c.id).where(*where)
    if ids := db.scalars(chosen).all():
        fulltext.remove(db, ids)
        db.execute(delete(vectors).where(vectors.c.passage_id.in_(chosen)))
        db.execute(delete(passages).where(*where))


def size(db: Connection, scope: str) -> int:
    return db.scalar(select(func.count()).where(passages.c.scope == scope)) or 0


def salt_anew(db: Connection, scope: str) -> None:
    """Index a scope again with a new salt, so that nobody can test guesses against its deleted rows."""
    salt = secrets.token_hex(16)
    db.execute(update(scopes).where(scopes.c.name == scope).values(salt=salt))
    query = select(passages.c.id, passages.c.entry_id, passages.c.text).where(passages.c.scope == scope)
    for rows in db.execute(query.order_by(passages.c.id)).partitions(1000):
        fulltext.remove(db, [row.id for row in rows])
        fulltext.add(db, [(id, fulltext.Shelf(salt, bool(entry)), terms(text)) for id, entry, text in rows])


def _add(db: Connection, shelf: fulltext.Shelf, rows: Sequence[Row]) -> None:
    if rows:
        ids = _insert(db, rows)
        fulltext.add(db, [(id, shelf, terms(row["text"])) for id, row in zip(ids, rows, strict=True)])


def _insert(db: Connection, rows: Sequence[Row]) -> Sequence[int]:
    if db.dialect.name == "sqlite":  # SQLite has no RETURNING before version 3.35
        return [db.execute(insert(passages), row).lastrowid for row in rows]
    return db.scalars(_INSERT, rows).all()


def _of_step(run_id: str, step: int) -> tuple[ColumnElement[bool], ...]:
    return passages.c.run_id == run_id, passages.c.step == step, passages.c.entry_id.is_(None)


def _searchable(text: str) -> str:
    text = _ENCODED.sub("…", text)
    return text if len(text) <= _HEAD + _TAIL else f"{text[:_HEAD]}\n…\n{text[-_TAIL:]}"


def _pieces(text: str) -> Iterator[str]:
    """Cut a text into passages: at a line's end if possible, else at a sentence's, else between words."""
    start = 0
    while start < len(text):
        end = start + _LENGTH
        if end < len(text):
            cuts = (text.rfind(mark, start + _LENGTH // 3, end) for mark in ("\n", ". ", "。", " ", ","))
            end = next((cut + 1 for cut in cuts if cut > 0), end)
        if piece := text[start:end].strip():
            yield piece
        start = end
