"""Run a plan's trials into a folder. What is there already is kept, so a killed run can go on."""

import json
import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from .. import records, viewer
from .._support.faults import cause_of
from ..errors import MemagentError
from ..memory.history import History
from ..store import rows as stored
from ..store import writes
from ..store.changes import NewRun, NewStep
from ..store.database import Database
from .plan import Key, Plan, write_whole
from .trial import Row, Trial, blank, play

_MOST_ATTEMPTS = 3
_ROW = TypeAdapter(Row)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._database = Database(str(path / "store.db"), patience=60)

    def has(self, key: Key) -> bool:
        return self._file(key, "json").exists()

    def rows(self, plan: Plan) -> list[Row]:
        return [_row_in(self._file(key, "json")) for key in plan.trials()]

    def reopen_crashed(self, plan: Plan) -> None:
        for key in filter(self.has, plan.trials()):
            if _row_in(self._file(key, "json")).status == "crashed":
                write_whole(self._file(key, "started"), "1")
                self._file(key, "json").unlink()

    def attempt(self, key: Key) -> int:
        """Count one more start of a trial, and return how many there have been."""
        file = self._file(key, "started")
        write_whole(file, str(count := int(file.read_text()) + 1 if file.exists() else 1))
        return count

    def keep(self, trial: Trial) -> None:
        """The transcript comes last: it is what says that the trial is done."""
        row, histories = trial
        with self._database.transaction(write=True) as db:
            for history in histories:
                run = replace(history.run, name=row.key.file_name, scope="")
                writes.add_run(db, NewRun(run, history.started, "", history.inherited))
                each = enumerate(zip(history.marks, run.steps, history.unreviewed, strict=True), 1)
                writes.add_steps(
                    db, [NewStep(run, n, id, step, unreviewed=why) for n, (id, step, why) in each]
                )
                for review in history.reviews:
                    writes.save_review(db, run, review)
        heading = f"{row.task} under {row.condition}, repeat {row.repeat}: {row.outcome}"
        heading += f" ({row.error})" if row.error else ""
        write_whole(
            self._file(row.key, "html"), viewer.page(histories, heading=heading, back="../report.html")
        )
        write_whole(
            self._file(row.key, "json"),
            json.dumps({"row": asdict(row), "runs": [*map(_transcript, histories)]}, indent=1),
        )
        self._file(row.key, "started").unlink(missing_ok=True)

    def _file(self, key: Key, suffix: str) -> Path:
        return self.path / "trials" / f"{key.file_name}.{suffix}"


class Threads:
    """Runs trials in local threads, since they mostly wait for a model."""

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(workers, "memagent-trial")

    def submit(self, plan: Plan, key: Key) -> Future[Trial]:
        return self._threads.submit(play, plan, key)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Cluster:
    """Runs trials on Ray. Each node needs memagent, the keys, and a user's suite at the same path."""

    def __init__(self, address: str) -> None:
        import ray

        self._ray: Any = ray
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise MemagentError(f"cannot join the Ray cluster at {address}: {error}") from None
        # The runner retries, so that it can mark the trial.
        self._play = self._ray.remote(max_retries=0)(play)

    def submit(self, plan: Plan, key: Key) -> Future[Trial]:
        future: Future[Trial] = self._play.remote(plan, key).future()
        return future

    def close(self) -> None:
        self._ray.shutdown()


def run(
    plan: Plan,
    keys: list[Key],
    folder: Folder,
    pool: Threads | Cluster,
    workers: int,
    on_trial: Callable[[], object],
) -> None:
    waiting = deque(keys)
    running: dict[Future[Trial], tuple[Key, int]] = {}
    causes: dict[Key, str] = {}
    while waiting or running:
        while waiting and len(running) < workers:
            key = waiting.popleft()
            if (attempt := folder.attempt(key)) <= _MOST_ATTEMPTS:
                running[pool.submit(plan, key)] = key, attempt
                continue
            error = f"it was cut off {_MOST_ATTEMPTS} times: {causes.get(key, 'the runner was stopped')}"
            folder.keep(Trial(replace(blank(plan, key), status="crashed", retried=True, error=error), []))
            on_trial()
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            key, attempt = running.pop(future)
            if lost := future.exception():  # the worker was lost: a trial's own crash is in its row
                causes[key] = cause_of(lost)
                waiting.append(key)
            else:
                row, histories = future.result()
                folder.keep(Trial(replace(row, retried=attempt > 1), histories))
                on_trial()


def rows_in(folder: Path) -> list[Row]:
    """Of the trials that are done, for a reader that has no plan."""
    return [*map(_row_in, sorted(folder.glob("trials/*.json")))]


def _row_in(transcript: Path) -> Row:
    return _ROW.validate_python(json.loads(transcript.read_bytes())["row"])


def _transcript(history: History) -> dict[str, object]:
    steps = [stored.from_turns(history.run.turns(number)) for number in range(len(history.run.steps) + 1)]
    return records.run_with_timeline(history) | {"steps": steps}
