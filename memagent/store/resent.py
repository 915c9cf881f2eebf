"""An agent's history keeps the words that were forgotten here, and each request sends them again.

What is known to be the same message is stored as it was left. Anything else has been said anew.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, select

from .._support.blanking import may_have_been
from ..matching.fingerprint import has_provider_id, reply_id
from ..memory.evidence import full_text
from ..run import Run, Step, Turn
from . import lineage, rows
from .tables import runs, scopes, steps


def erased_from(db: Connection, names: Collection[str]) -> set[str]:
    """Those of these scopes in which anything has been erased."""
    query = select(scopes.c.name).where(scopes.c.name.in_(names), scopes.c.erased > 0)
    return set(db.scalars(query)) if any(names) else set()


def opening(db: Connection, run: Run) -> tuple[Turn, ...]:
    """Of a run that begins with another's history, as when a restart leaves it unclear which one goes on."""
    turns = run.opening
    if run.steps and erased_from(db, [run.scope]):
        for _, stored in _with_reply(db, run.scope, run.steps[0].reply):
            turns = _as_left(turns, stored)
    return turns


def step(db: Connection, run: Run, parent: str, number: int, sent: Step) -> Step:
    turns = sent.turns
    for stored, _ in _with_reply(db, run.scope, sent.reply):
        turns = _as_left(turns, stored)
    # With no id to go by, only its place tells that a reply is the same.
    own = [row for row in lineage.steps_of(db, run.id, number, number) if row.open]
    for row in [*own, *lineage.steps_of(db, parent, number, number)]:
        turns = _as_left(turns, rows.to_turns(row.turns)[:1])
    return Step(turns[0], turns[1:])


def _with_reply(db: Connection, scope: str, reply: Turn) -> list[tuple[Sequence[Turn], Sequence[Turn]]]:
    """The scope's steps that began with this very reply, each with its run's opening."""
    query = select(steps.c.turns, runs.c.opening, runs.c.scope).join(runs, runs.c.id == steps.c.run_id)
    found = db.execute(query.where(steps.c.reply_id == reply_id(reply))) if has_provider_id(reply) else ()
    return [(rows.to_turns(row.turns), rows.to_turns(row.opening)) for row in found if row.scope == scope]


def _as_left(sent: tuple[Turn, ...], stored: Sequence[Turn]) -> tuple[Turn, ...]:
    def left(new: Turn, old: Turn) -> Turn:
        words, held = full_text(new), full_text(old)
        return old if old.source == new.source and held != words and may_have_been(held, words) else new

    return (*map(left, sent, stored), *sent[len(stored) :])
