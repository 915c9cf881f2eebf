"""Count what memory did across runs. This is the JSON of `memagent stats`: add fields, but rename none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, case, func, select

from ..memory.reasons import kind_of_fault, meaning
from ..wire.shapes import Json
from . import lineage, measuring
from .selection import KINDS, SENT, SILENCE, Columns, Selection, cited, columns_of, name_of, tallies, usage_of
from .tables import reviews, runs

_MOST_LISTED = 20
_HOUR, _DAY = 3600, 86_400
_LABELS = {"hour": "%Y-%m-%d %H:00", "day": "%Y-%m-%d", "month": "%Y-%m"}


def stats(db: Connection, selection: Selection) -> Json:
    where = selection.conditions(db)
    query = tallies(runs.c.scope, runs.c.started, runs.c.agent_cost).where(*where)
    each_run = list(db.execute(query.order_by(runs.c.started)))
    scopes: defaultdict[str, list[Row[Any]]] = defaultdict(list)
    for run in each_run:
        scopes[run.scope].append(run)
    period = _period(each_run[-1].started - each_run[0].started) if each_run else "day"
    entries, columns = recalled(db, selection), columns_of(each_run)
    return _totals(columns) | {
        **_judged(db, where),
        "bad_entries": _bad_entries(entries),
        "holdout": measuring.holdout(_trials(db, where)),
        "bill": _bill(columns),
        "entries": entries[:_MOST_LISTED],
        "silences": _silences(db, where),
        "fault_causes": _faults(db, where),
        "period": period,
        "by_time": list(_by_time(each_run, period)),
        "by_scope": _most(
            ({"scope": name} | _totals(columns_of(own)) for name, own in scopes.items()), "runs"
        ),
    }


def recalled(db: Connection, selection: Selection) -> list[Json]:
    """List each entry that a sent or would-be reminder cites, the most often cited first."""
    entries = cited(db)
    query = _of_reviews(
        reviews.c.position,
        runs.c.id,
        runs.c.scope,
        SENT,
        reviews.c.feedback,
        name_of(entries),
        entries.c.value["content"].as_string(),
    )
    query = query.where(KINDS["reminders"], *selection.conditions(db)).order_by(reviews.c.position)
    citing: defaultdict[tuple[str, str], dict[int, tuple[str, bool, str]]] = defaultdict(dict)
    newest = {}
    for review, run, scope, sent, mark, name, content in db.execute(query):
        citing[scope, name][review] = run, sent, mark  # a reminder that cites two versions counts once
        newest[scope, name] = content
    found = [
        {
            "scope": scope,
            "key": name,
            "content": newest[scope, name],
            "reminders": sum(sent for _, sent, _ in cites.values()),
            "shadow_reminders": sum(not sent for _, sent, _ in cites.values()),
            "runs": len({run for run, _, _ in cites.values()}),
            "good": sum(mark == "good" for _, _, mark in cites.values()),
            "bad": sum(mark == "bad" for _, _, mark in cites.values()),
        }
        for (scope, name), cites in citing.items()
    ]
    return sorted(found, key=lambda entry: -entry["reminders"] - entry["shadow_reminders"])


def _totals(columns: Columns) -> Json:
    names = {"agent_steps": "steps", "reviews": "reviews", "reminders": "sent"}
    names |= {"shadow_reminders": "shadow", "drafts_stopped": "stopped", "faults": "faults"}
    counts = {name: sum(columns[column]) for name, column in names.items()}
    return {"runs": len(columns["steps"]), **counts, "usage": asdict(usage_of(columns))}


def _judged(db: Connection, where: list[ColumnElement[bool]]) -> Json:
    """Count how people have marked the reminders, and what the agents did after a stop."""
    marks = {mark: KINDS[mark] for mark in ("good", "bad")}
    stops = {reaction: reviews.c.reaction == reaction for reaction in ("changed", "insisted")}
    query = _of_reviews(*(func.count(case((it, 1))).label(name) for name, it in (marks | stops).items()))
    query = query.where((reviews.c.feedback != "") | (reviews.c.reaction != ""), *where)
    counts = db.execute(query).mappings().one()
    return {
        "feedback": {name: counts[name] for name in marks},
        "good_share": measuring.good_share(counts["good"], counts["bad"]),
        "stops": {name: counts[name] for name in stops},
    }


def _bad_entries(entries: list[Json]) -> list[Json]:
    """List the entries behind most bad marks. One that is the same in several scopes has no `scope`."""
    same: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    for entry in (entry for entry in entries if entry["good"] or entry["bad"]):
        same[entry["key"], entry["content"]].append(entry)
    marked = (
        {"scope": copies[0]["scope"] if len(copies) == 1 else None, "key": key, "content": content}
        | {mark: sum(copy[mark] for copy in copies) for mark in ("good", "bad")}
        for (key, content), copies in same.items()
    )
    return _most((entry for entry in marked if entry["bad"]), "bad")[:_MOST_LISTED]


def _trials(db: Connection, where: list[ColumnElement[bool]]) -> list[measuring.Trial]:
    """Return one trial for each conversation that ran under a holdout.

    A run and its forks are on the same side of the holdout, so they count once, with their newest outcome.
    """
    query = select(runs.c.id, runs.c.scope, runs.c.held_out, runs.c.passed).order_by(runs.c.started)
    found = db.execute(query.where(runs.c.held_out.is_not(None), ~runs.c.replayed, *where)).all()
    roots = lineage.roots(db) if found else {}
    families: dict[str, measuring.Trial] = {}
    for id, scope, held_out, passed in found:
        if (root := roots.get(id, id)) not in families or passed is not None:
            families[root] = measuring.Trial(scope, held_out, passed)
    return list(families.values())


def _bill(each_run: Columns) -> Json:
    """Return what memory costs for 1,000 runs, and as a share of the agent's own cost.

    A run with no call to the memory agent cost nothing. A run with a call of unknown price is left out.
    """
    names = "cost", "assumed_cost", "calls", "agent_cost"
    known = [
        (cost or 0.0, agents)
        for cost, assumed, calls, agents in zip(*(each_run[name] for name in names), strict=True)
        if not assumed and (cost is not None or not calls)
    ]
    total = sum(cost for cost, _ in known)
    # A cost of zero would mislead if every run that made a call was left out.
    if not known or (not total and len(known) < len(each_run["cost"])):
        return {"per_1000_runs": None, "share_of_agent": None}
    both = [(cost, agents) for cost, agents in known if agents]
    share = sum(cost for cost, _ in both) / sum(agents for _, agents in both) if both else None
    return {"per_1000_runs": 1000 * total / len(known), "share_of_agent": share}


def _silences(db: Connection, where: list[ColumnElement[bool]]) -> list[Json]:
    silent = _of_reviews(SILENCE.label("cause"), runs.c.id).where(*where).subquery()
    query = select(silent.c.cause, func.count(), func.count(silent.c.id.distinct()))
    found = db.execute(
        query.where(silent.c.cause.is_not(None)).group_by(silent.c.cause).order_by(silent.c.cause)
    )
    causes = (
        {"cause": cause, "meaning": meaning(cause, in_full=True), "reviews": count, "runs": in_runs}
        for cause, count, in_runs in found
    )
    return _most(causes, "reviews")[:_MOST_LISTED]


def _faults(db: Connection, where: list[ColumnElement[bool]]) -> list[Json]:
    query = _of_reviews(reviews.c.fault, runs.c.id).where(KINDS["faults"], *where)
    in_runs: defaultdict[str, Counter[str]] = defaultdict(Counter)
    newest = {}
    for fault, run in db.execute(query.order_by(reviews.c.position)):
        in_runs[kind_of_fault(fault)][run] += 1
        newest[kind_of_fault(fault)] = fault
    causes = (
        {"cause": cause, "newest": newest[cause], "reviews": counts.total(), "runs": len(counts)}
        for cause, counts in in_runs.items()
    )
    return _most(causes, "reviews")[:_MOST_LISTED]


def _of_reviews(*columns: ColumnElement[Any]) -> "Select[*tuple[Any, ...]]":
    return select(*columns).select_from(runs.join(reviews, reviews.c.run_id == runs.c.id))


def _most(items: Iterable[Json], field: str) -> list[Json]:
    return sorted(items, key=lambda item: -item[field])


def _period(seconds: float) -> str:
    return "hour" if seconds <= 48 * _HOUR else "day" if seconds <= 92 * _DAY else "month"


def _by_time(each_run: list[Row[Any]], period: str) -> Iterator[Json]:
    """Yield the totals of each period from the first run to the last, including empty periods.

    The runs must be sorted by their start.
    """
    waiting = each_run[::-1]
    for since, until in pairwise(_starts(each_run[0].started, period) if each_run else ()):
        if not waiting:
            return
        within = []
        while waiting and waiting[-1].started < until:
            within.append(waiting.pop())
        label = datetime.fromtimestamp(since).strftime(_LABELS[period])
        yield {"label": label, "since": since, "until": until} | _totals(columns_of(within))


def _starts(first: float, period: str) -> Iterator[float]:
    """Yield the start of each period from `first` on, in local time, where a day need not have 24 hours."""
    start = datetime.fromtimestamp(first).replace(minute=0, second=0, microsecond=0)
    if period != "hour":
        start = start.replace(hour=0, day=1 if period == "month" else start.day)
    while True:
        yield start.timestamp()
        if period == "hour":
            start = datetime.fromtimestamp(start.timestamp() + _HOUR)
        elif period == "day":
            start += timedelta(days=1)
        else:
            start = (start + timedelta(days=31)).replace(day=1)
