"""Queries that read runs, reviews, pins and summaries of scopes from the store."""

import re
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, case, func, or_, select

from .._support.text import squeeze
from ..errors import StoreError
from ..memory.bank import Entry
from ..memory.history import History, Pin, Summary
from ..run import Passage, Run, Step
from ..wire.shapes import Json
from . import lineage, rows, search
from .selection import EVERY_RUN, KINDS, Selection, columns_of, rank, tallies, usage_of
from .tables import entries, passages, pins, reviews, runs, scopes, steps

_NO_LIMIT = 2**31 - 1
_RECENT_RUNS = 8


def summaries(
    db: Connection, limit: int, selection: Selection = EVERY_RUN, *, order: str = "started", after: str = ""
) -> list[Summary]:
    """Summarise up to `limit` runs, sorted by `order` with the highest first.

    For the next page, give the id of the last run as `after`.
    """
    key = rank(order)
    query = select(runs).where(*selection.conditions(db)).order_by(key.desc(), runs.c.id.desc())
    if after and (last := db.scalar(select(key).select_from(runs).where(runs.c.id == after))) is not None:
        query = query.where(key <= last, or_(key < last, runs.c.id < after))
    found = db.execute(query.limit(min(limit, _NO_LIMIT))).all()
    counted: dict[str, Row[Any]] = {}
    for ids in rows.batches([row.id for row in found]):
        counted |= {row.id: row for row in db.execute(tallies(runs.c.id).where(runs.c.id.in_(ids)))}
    return [
        Summary(
            rows.to_run(row),
            row.started,
            steps=tally.steps,
            reviews=tally.reviews,
            reminders=tally.sent,
            shadow_reminders=tally.shadow,
            drafts_stopped=tally.stopped,
            faults=tally.faults,
            usage=usage_of(columns_of([tally])),
            passed=row.passed,
        )
        for row in found
        if (tally := counted.get(row.id))  # on PostgreSQL, the run may have been erased since the first query
    ]


def run_ids(db: Connection) -> list[str]:
    """Return the ids of all runs, the oldest first."""
    return list(db.scalars(select(runs.c.id).order_by(runs.c.started)))


def resolve(db: Connection, wanted: str, *, exactly: bool = False) -> str:
    """Return the id of the run that `wanted` means.

    It can be an id, a name (for the newest run of that name), "last", or the start of an id. With `exactly`,
    it must be a whole id or the name of only one run.
    """
    newest = select(runs.c.id).order_by(runs.c.started.desc())
    named = db.scalars(newest.where(or_(runs.c.name == wanted, runs.c.id == wanted)).limit(2)).all()
    if exactly and len(named) != 1:
        raise StoreError(
            f"several runs have the name {wanted!r}; give an id"
            if named
            else f"the store has no run {wanted!r}"
        )
    if named:
        return str(named[0])
    if wanted == "last" and (last := db.scalar(newest)):
        return str(last)
    ids = db.scalars(newest.where(runs.c.id.startswith(wanted, autoescape=True)).limit(2)).all()
    if len(ids) != 1:
        raise StoreError(f"{wanted!r} starts several run ids" if ids else f"the store has no run {wanted!r}")
    return str(ids[0])


def scope_of(db: Connection, run_id: str) -> str:
    return db.scalar(select(runs.c.scope).where(runs.c.id == run_id)) or ""


def names_of(db: Connection, ids: Collection[str]) -> dict[str, str]:
    """Map the id of each of these runs that is in the store to its name, the oldest run first."""
    query = select(runs.c.id, runs.c.name).where(runs.c.id.in_(ids)).order_by(runs.c.started)
    return {row.id: row.name for row in db.execute(query)}


def newest_named(db: Connection, name: str) -> str:
    """Return the id of the newest run with this name, or "" if there is none."""
    query = select(runs.c.id).where(runs.c.name == name, runs.c.name != "").order_by(runs.c.started.desc())
    return db.scalar(query.limit(1)) or ""


def history(db: Connection, run_id: str, skip: int = 0, after: int = 0) -> History | None:
    """Load a run with its steps and reviews, or return None if it is not stored.

    To load only what is new, leave out the first `skip` steps and the reviews up to the position `after`.
    """
    row = db.execute(select(runs).where(runs.c.id == run_id)).first()
    if row is None:
        return None
    run = rows.to_run(row)
    newer = lineage.steps_of(db, run_id, skip + 1)
    # Stop at the first gap, since another process may not have written an earlier step yet.
    stored = [step for number, step in enumerate(newer, skip + 1) if step.number == number]
    for step in stored:
        reply, *results = rows.to_turns(step.turns)
        run.steps.append(Step(reply, tuple(results)))
    later = select(reviews).where(reviews.c.run_id == run_id, reviews.c.position > after)
    done = db.execute(later.order_by(reviews.c.position)).mappings().all()
    return History(
        run,
        reviews=[rows.to_review(review) for review in done],
        inherited=rows.to_operations(row.inherited),
        marks=[step.reply_id for step in stored],
        open_end=bool(stored and stored[-1].open),
        skipped=skip,
        position=done[-1]["position"] if done else after,
        started=row.started,
        times=[step.at for step in stored],
        parent=row.parent,
        shared=row.shared,
        unreviewed=[step.unreviewed for step in stored],
        passed=row.passed,
    )


def runs_with(db: Connection, reply_ids: Collection[str], tenant: str, scope: str) -> list[str]:
    """Return the ids of up to two unnamed runs that had one of these replies."""
    query = select(runs.c.id).join(steps, steps.c.run_id == runs.c.id).where(steps.c.reply_id.in_(reply_ids))
    theirs = query.where(runs.c.tenant == tenant, runs.c.scope == scope, runs.c.name == "")
    return list(db.scalars(theirs.distinct().limit(2)))


def scope_names(db: Connection) -> list[str]:
    return sorted(db.scalars(select(scopes.c.name)))


def scope_summaries(db: Connection) -> list[Json]:
    """List each scope with its live entries and runs counted, the most recently used first."""
    live = select(entries.c.scope, func.count().label("held")).where(entries.c.live).group_by(entries.c.scope)
    held = {row.scope: row.held for row in db.execute(live)}
    used = select(runs.c.scope, func.count(), func.max(runs.c.started)).group_by(runs.c.scope)
    ran = {scope: {"runs": count, "last_run": last} for scope, count, last in db.execute(used)}
    found: list[Json] = [
        {"scope": name, "entries": held.get(name, 0)} | ran.get(name, {"runs": 0, "last_run": 0})
        for name in scope_names(db)
    ]
    return sorted(found, key=lambda scope: -scope["last_run"])


def entry_names(
    db: Connection, scope: str, words: Collection[str], limit: int
) -> tuple[list[tuple[str, str]], int]:
    """Find the entries of a scope that have all of these words, the most recently saved first.

    Return the key and context of the first `limit`, and how many there are in all.
    """
    context, content, quote = (entries.c.entry[name].as_string() for name in ("context", "content", "quote"))
    text = entries.c.key + "@" + context + " " + content + " " + quote
    versions = select(entries.c.id, entries.c.key, context.label("context"))
    found = versions.where(entries.c.scope == scope, *_has_words(text, words)).subquery()
    query = select(found.c.key, found.c.context, func.count().over()).group_by(found.c.key, found.c.context)
    names = db.execute(query.order_by(func.max(found.c.id).desc()).limit(limit)).all()
    return [(key, context) for key, context, _ in names], names[0][2] if names else 0


def passages_with(
    db: Connection, scope: str, words: Collection[str], limit: int
) -> tuple[list[Passage], int]:
    """Return the newest stretches of a scope's steps that have all of these words, and how many there are."""
    of_steps = passages.c.scope == scope, passages.c.entry_id.is_(None)
    query = select(passages.c.id).where(*of_steps, *_has_words(passages.c.text, words))
    ids = db.scalars(query.order_by(passages.c.id.desc())).all()
    hits = [hit for some in rows.batches(list(ids[:limit])) for hit in search.hits(db, scope, some)]
    return [hit.passage for hit in hits], len(ids)


def _has_words(text: ColumnElement[str], words: Collection[str]) -> list[ColumnElement[bool]]:
    """Return conditions that a text has each of these words, in any case.

    LIKE may ignore the case of ASCII letters only, so other words use a regular expression, which is slower.
    """
    return [
        text.icontains(word, autoescape=True) if word.isascii() else text.regexp_match(_in_any_case(word))
        for word in words
    ]


def _in_any_case(word: str) -> str:
    forms = (sorted({sign, sign.lower(), sign.upper()}) for sign in word)
    return "".join(f"(?:{'|'.join(map(re.escape, each))})" for each in forms)


def unmarked(
    db: Connection, selection: Selection, order: str, after: tuple[str, int]
) -> list[tuple[str, int]]:
    """List the run and step of each sent or would-be reminder that has no mark, in the order of `summaries`.

    The list begins after the given run and step, and goes round to those before them.
    """
    ranked = select(runs.c.id, rank(order).label("place"))
    chosen = ranked.where(*selection.conditions(db)).subquery()
    step = func.coalesce(reviews.c.sent_before, reviews.c.before_step)
    query = select(chosen.c.place, chosen.c.id, -step).join_from(
        chosen, reviews, reviews.c.run_id == chosen.c.id
    )
    found = db.execute(query.where(KINDS["unmarked"]))
    places = sorted(map(tuple, found), reverse=True)
    if here := db.execute(ranked.where(runs.c.id == after[0])).first():
        start = here.place, here.id, -after[1]
        places.sort(key=lambda place: place >= start)
    return [(run, -negated_step) for _, run, negated_step in places]


def holds_entries(db: Connection, scope: str) -> bool:
    return (
        db.scalar(select(entries.c.id).where(entries.c.scope == scope, entries.c.live).limit(1)) is not None
    )


def instruction_entries(db: Connection, run: Run, model: str) -> list[Entry] | None:
    """Return what `model` saved from this run's system prompt in a recent run of its scope.

    If it has read that prompt in none of them, return None.
    """
    system = [turn.text for turn in run.opening if turn.source == "system"]
    recent = select(runs.c.id, runs.c.opening).where(runs.c.scope == run.scope, runs.c.id != run.id)
    for row in db.execute(recent.order_by(runs.c.started.desc()).limit(_RECENT_RUNS)).all() if system else ():
        theirs = [turn.text for turn in rows.to_turns(row.opening) if turn.source == "system"]
        if system == theirs[: len(system)]:  # instruction files of sub-folders may have been added later
            done = db.execute(select(reviews).where(reviews.c.run_id == row.id).order_by(reviews.c.position))
            past = History(run, [rows.to_review(review) for review in done.mappings()])
            own = [review for review in past.reviews if review.model == model]
            if own and not any(review.fault for review in own if review is own[0] or review.before_step == 1):
                text = squeeze("".join(system))
                return [e for e in past.bank if e.source == "system" and squeeze(e.quote) in text]
    return None


def unreviewed_runs(db: Connection, run: Run, before: float, most_faults: int) -> dict[str, int]:
    """Find recent runs of this run's scope that have had no step since `before`, and have unreviewed steps.

    Map the id of each to the last step that a review has read. A run is left out if its closing review has
    failed `most_faults` times, or if it has no passages, which means that it adds nothing to the scope.
    """
    recent = (
        select(runs.c.id, runs.c.parent, runs.c.shared)
        .where(runs.c.scope == run.scope, runs.c.tenant == run.tenant, runs.c.started < before)
        .order_by(runs.c.started.desc())
        .limit(4 * _RECENT_RUNS)
        .subquery()
    )
    its_reviews, its_steps = reviews.c.run_id == recent.c.id, steps.c.run_id == recent.c.id
    failed = its_reviews, reviews.c.cause == "end", reviews.c.fault != ""
    last_read = select(func.max(reviews.c.read)).where(its_reviews).scalar_subquery()
    last_step = select(func.max(steps.c.number)).where(its_steps, ~steps.c.open).scalar_subquery()
    read = func.coalesce(last_read, case((recent.c.parent != "", recent.c.shared), else_=-1))
    query = select(recent.c.id, read).where(
        read < func.coalesce(last_step, 0),
        ~select(steps.c.number).where(its_steps, steps.c.at >= before).exists(),
        select(func.count()).where(*failed).scalar_subquery() < most_faults,
        select(passages.c.id).where(passages.c.run_id == recent.c.id).exists(),
    )
    return {row[0]: row[1] for row in db.execute(query.limit(_RECENT_RUNS))}


def find_pins(db: Connection, signatures: Collection[str], anchors: Collection[str]) -> list[Pin]:
    unbound = (pins.c.signature == "") & pins.c.anchor.in_(anchors)
    found = db.execute(select(pins).where(or_(pins.c.signature.in_(signatures), unbound)))
    return [Pin(**row) for row in found.mappings()]
