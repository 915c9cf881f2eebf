"""The rules that the user has muted in a scope."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, select

from ..memory.bank import Entry
from ..memory.history import History
from ..memory.in_force import Mute
from ..run import Run
from . import lasting, rows
from .tables import mutes, reviews, runs, upsert

_RECENT_REVIEWS = 5000


def of_scope(db: Connection, scope: str) -> list[Mute]:
    query = select(mutes.c["key"], mutes.c.words).where(mutes.c.scope == scope).order_by(mutes.c["key"])
    return [Mute(*row) for row in db.execute(query)]


def add(db: Connection, scope: str, mute: Mute) -> None:
    lasting.lock(db, scope, changing=True)  # the scope's new revision tells runs in progress of the mute
    db.execute(upsert(db, mutes, "scope key", "words"), {"scope": scope} | mute._asdict())


def remove(db: Connection, scope: str, keys: Iterable[str]) -> None:
    lasting.lock(db, scope, changing=True)
    db.execute(delete(mutes).where(mutes.c.scope == scope, mutes.c["key"].in_(list(keys))))


def recent_entry(db: Connection, scope: str, key: str) -> Entry | None:
    """Return the newest entry with this key that a run of the scope has saved or cited, lasting or not."""
    query = select(reviews).join(runs, runs.c.id == reviews.c.run_id).where(runs.c.scope == scope)
    newest = db.execute(query.order_by(reviews.c.position.desc()).limit(_RECENT_REVIEWS)).mappings().all()
    found = (entry for row in newest for entry in History(Run(""), [rows.to_review(row)]).entries())
    return next((entry for entry in found if lasting.stands_for(key, entry.name)), None)
