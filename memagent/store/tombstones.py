"""Keep a conversation that goes on from bringing back what was erased from it.

The agent's history still has the erased words, and the agent may send them again to any process. So an
erasure leaves a tombstone for each run that it changed: hashes of the turns as they were, and hashes of the
erased values.

A run whose history has those turns is taken to be the same conversation. Its old turns are stored as the
erasure left them. The values are taken out of its new turns too, until the user says them again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from .._support.blanking import FORGOTTEN, Blanker, HashedWords
from .._support.text import digest, squeeze
from ..memory.evidence import full_text
from ..run import Run, Turn
from . import rows
from .tables import erased_turns, tombstones, upsert

_OF_RUNS = select(tombstones).where(tombstones.c.run_id.in_(bindparam("ids", expanding=True)))
_OF_TURNS = select(erased_turns).where(erased_turns.c.hash.in_(bindparam("hashes", expanding=True)))


class Tombstone(NamedTuple):
    """What is kept of an erasure from a run: hashes of the erased values, and the run's length."""

    hashes: Sequence[str] = []
    # How many steps the run had when it was erased whole; 0 if an earlier run of its conversation was erased
    # whole, and None if neither was.
    steps: int | None = None


class Placed(NamedTuple):
    """A turn, with its place in a run."""

    turn: Turn
    step: int
    reply_id: str = ""  # empty unless the turn is the agent's reply
    resent: bool = False  # whether it is from an agent's history, and was not said just now
    may_be_retried: bool = False  # It ends a history that was resent, so it is either new or asked again.


def of_runs(db: Connection, ids: Collection[str]) -> dict[str, Tombstone]:
    found = (row for some in rows.batches([*ids]) for row in db.execute(_OF_RUNS, {"ids": some}))
    return {row.run_id: Tombstone(row.hashes, row.steps) for row in found}


def erased_values(db: Connection, run: Run) -> HashedWords:
    return HashedWords(run.scope, of_runs(db, [run.id]).get(run.id, Tombstone()).hashes)


def after_forget(db: Connection, run: Run, blanker: Blanker, turns: Iterable[Placed]) -> None:
    """Record that the blanker's words were taken out of these turns."""
    _add_values(db, run, blanker)
    _add_turns(db, run, turns)


def after_erase(db: Connection, run: Run, blanker: Blanker, turns: Iterable[Placed], steps: int) -> None:
    """Record that a run was erased whole. `blanker` has the words of the entries that went with it."""
    _add_values(db, run, blanker, steps)
    _add_turns(db, run, (placed for placed in turns if placed.turn.source != "system"))


def as_left(db: Connection, run: Run, turns: Sequence[Placed], known: dict[str, Tombstone]) -> list[Turn]:
    """Return the turns with everything taken out that was erased from their conversation.

    `known` holds tombstones by run id. If this run's tombstone changes, it is saved and updated in `known`.
    """
    before = own = known.get(run.id, Tombstone())
    # Some agents send a named run's history again one step at a time, so a turn at a step that the erased run
    # had counts as resent. So does any reply, which may come from an erased fork of the conversation.
    if (last := own.steps) is not None:
        turns = [p._replace(resent=p.resent or p.step <= last or bool(p.reply_id)) for p in turns]
    values, whole = HashedWords(run.scope, own.hashes), set[int]()
    resent = {place for place, placed in enumerate(turns) if placed.resent}
    for tombstone, places in _earlier_runs(db, run, turns):
        resent.update(places)
        # Two conversations may share a question or a stock reply. So to match a run that was erased whole, a
        # history must share with it both a reply of the agent's and a turn of someone else's.
        has_both = len({turns[place].turn.source == "agent" for place in places}) == 2
        if tombstone.steps is None:
            values.hashes.update(tombstone.hashes)
        elif has_both or own.steps is not None:
            values.hashes.update(tombstone.hashes)
            whole.update(places)
            own = own._replace(steps=own.steps or 0)
    left = [_emptied(placed.turn) if place in whole else placed.turn for place, placed in enumerate(turns)]
    for place, (turn, step, *_) in enumerate(turns if values.hashes else ()):
        if turn.source == "user" and place not in resent:
            values.discard_those_in(turn.text)
        if place not in whole and (blanked := turn.rewrite(values.blank)) != turn:
            left[place] = blanked
            _add_turns(db, run, [Placed(turn, step)])
    if (own := own._replace(hashes=sorted(values.hashes))) != before:
        known[run.id] = _save(db, run.id, own)
    return left


def inherit(db: Connection, fork: str, parent: str) -> None:
    """Give a fork the values that were erased from its parent."""
    found = of_runs(db, [fork, parent]) if parent else {}
    if theirs := found.get(parent):
        hashes = {*theirs.hashes, *found.get(fork, Tombstone()).hashes}
        _save(db, fork, Tombstone(sorted(hashes), None if theirs.steps is None else 0))


def _earlier_runs(db: Connection, run: Run, turns: Sequence[Placed]) -> list[tuple[Tombstone, list[int]]]:
    """Return the tombstone of each run that had some of the resent turns, with their indexes in `turns`."""
    sought: defaultdict[int, list[int]] = defaultdict(list)
    for place, placed in enumerate(turns):
        for hashed in _hashes(run, placed) if placed.resent or placed.may_be_retried else ():
            sought[hashed].append(place)
    places: defaultdict[str, list[int]] = defaultdict(list)
    for row in chain(*(db.execute(_OF_TURNS, {"hashes": some}).all() for some in rows.batches([*sought]))):
        # The same words at another step are not a retry: the user has said them again.
        if same := [
            place for place in sought[row.hash] if turns[place].resent or turns[place].step == row.step
        ]:
            places[row.run_id] += same
    return [(tombstone, places[run_id]) for run_id, tombstone in of_runs(db, places).items()]


def _emptied(turn: Turn) -> Turn:
    return turn._replace(text=FORGOTTEN, calls=tuple(replace(call, input={}) for call in turn.calls))


def _hashes(run: Run, placed: Placed) -> list[int]:
    """Return the hashes by which a turn is recognised: of its text, and for a reply also of its id.

    The id still matches after an earlier erasure has changed the reply's stored text.
    """
    texts = [squeeze(full_text(placed.turn)), *filter(None, [placed.reply_id])]
    return [int(digest(run.tenant, run.scope, text)[:15], 16) for text in texts]


def _add_values(db: Connection, run: Run, blanker: Blanker, steps: int | None = None) -> None:
    before = of_runs(db, [run.id]).get(run.id, Tombstone())
    values = HashedWords(run.scope, before.hashes)
    values.add(blanker)
    steps = before.steps if steps is None else max(steps, before.steps or 0)
    _save(db, run.id, Tombstone(sorted(values.hashes), steps))


def _add_turns(db: Connection, run: Run, turns: Iterable[Placed]) -> None:
    added = [{"hash": _hashes(run, placed)[-1], "run_id": run.id, "step": placed.step} for placed in turns]
    if added:
        db.execute(upsert(db, erased_turns, "hash run_id step"), added)


def _save(db: Connection, run_id: str, tombstone: Tombstone) -> Tombstone:
    db.execute(upsert(db, tombstones, "run_id", "hashes steps"), {"run_id": run_id} | tombstone._asdict())
    return tombstone
