"""`memagent stats` and a page of the run list, with 10,000 stored runs against 1,000."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from sqlalchemy import insert

from memagent._support.usage import Usage
from memagent.memory.bank import Entry, Operation
from memagent.memory.history import CHOSEN, FAULT, Review
from memagent.memory.reminder import Reminder
from memagent.run import Turn
from memagent.store import rows, tables
from memagent.store.database import Database
from memagent.viewer.answers import Answers, Query

from .figures import Figure

SMALL, LARGE = 1_000, 10_000
STEPS, SCOPES, DAYS, PAGE = 10, 10, 60, 50
PAGES = {
    "the first page of runs": {},
    "the last page of runs": {"after": f"run-{PAGE}"},
    "a page of one scope's runs": {"scope": "scope-0"},
    "a page of runs with faults": {"with": "faults"},
}


def measure() -> Iterator[Figure]:
    note = f"CPU time on SQLite, against {SMALL:,} runs; {STEPS} steps and reviews each"
    with tempfile.TemporaryDirectory() as folder:
        stores = [Answers(_filled(Path(folder), count), PAGE) for count in (LARGE, SMALL)]
        many, few = _timed([partial(store.stats, Query()) for store in stores], repeats=5)
        yield Figure(f"stats, {LARGE:,} runs", many, few, "ms", 12, note=note)
        for what, fields in PAGES.items():
            many, few = _timed([partial(store.runs, Query.model_validate(fields)) for store in stores], 25)
            yield Figure(f"{what}, of {LARGE:,}", many, few, "ms", 2, note=note)
        for store in stores:
            store.close()


def _filled(folder: Path, count: int) -> str:
    """By bulk inserts of what the writer would store, which take seconds where runs would take minutes."""
    location = str(folder / f"{count}.db")
    database, first = Database(location), time.time() - DAYS * 86_400
    opening = rows.from_turns([Turn("user", "Fix the build. " * 60)])
    turns = rows.from_turns([Turn("agent", "make"), Turn("tool", "A line of output.\n" * 40)])
    run = {"name": "", "tenant": "", "erasure_version": 0, "opening": opening, "parent": "", "inherited": []}
    step = {"reply_id": "", "at": first, "turns": turns, "open": False}
    with database.transaction(write=True) as db:
        for n in range(count):
            id, started = f"run-{n}", first + n * DAYS * 86_400 / count
            db.execute(
                insert(tables.runs), run | {"id": id, "scope": f"scope-{n % SCOPES}", "started": started}
            )
            db.execute(insert(tables.steps), [step | {"run_id": id, "number": k + 1} for k in range(STEPS)])
            db.execute(insert(tables.reviews), [rows.from_review(it) | {"run_id": id} for it in _reviews(n)])
    database.close()
    return location


def _reviews(n: int) -> Iterator[Review]:
    """One saves an entry and reminds. In every seventh run, one has a fault."""
    usage = Usage(calls=1, fresh_tokens=900, output_tokens=80, seconds=0.8, waited_seconds=0.8, cost=0.001)
    entry = Entry(key=f"k{n % 97}", kind="knowledge", content="A fact.", quote="build", source="user", step=0)
    review = partial(Review, model="openai:memory", usage=usage, cause="interval")
    saved = Operation("memory_save_knowledge", {"key": entry.key}, saved=entry)
    yield review(before_step=2, operations=(saved,), reminder=Reminder("A fact.", (entry,)), sent_before=2)
    for step in range(3, STEPS + 2):
        fault = f"memory answered 500: request {n}" if step == 5 and n % 7 == 0 else ""
        yield review(before_step=step, silence=FAULT if fault else CHOSEN, fault=fault)


def _timed(answers: list[Callable[[], object]], repeats: int) -> list[float]:
    """The median milliseconds of each. They take turns, so that a busy machine slows them alike."""

    def once(answer: Callable[[], object]) -> float:
        started = time.process_time()
        json.dumps(answer())
        return (time.process_time() - started) * 1000

    rounds = [[*map(once, answers)] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
