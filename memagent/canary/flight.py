"""A whole canary: the store, each repeat's checks, and the last good time. It always ends in a receipt.

From one canary to the next, the store keeps the last good time and the scopes that are to expire.
"""

import re
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from .._support.faults import cause_of
from ..errors import StoreError
from ..memory.bank import Entry
from ..settings import Settings
from ..store import erasing, lasting, reads
from ..store.database import Database
from ..wire.shapes import Json
from .agent import Agent
from .checks import Probe, Repeat
from .receipt import Check, NotPassedError, Receipt

_PATIENCE = 30.0
SCOPE = "memagent-canary"
LIFETIME = 86_400  # long enough to look into a failure, and far longer than any canary runs
_KEY = "last-good"
_ROUND = re.compile(rf"{SCOPE}/(\d+)-[0-9a-f]{{16}}")


class Flight:
    """`explain` gets the words of a server or a database about a failure, which the receipt must not hold."""

    def __init__(
        self, settings: Settings, agent: Agent | None, repeats: int, explain: Callable[[str], object]
    ) -> None:
        self._settings, self._agent, self._explain = settings, agent, explain
        self._receipt = Receipt(time.time(), settings.model, agent.name if agent else None, repeats)
        self._cleanup = ExitStack()

    def run(self) -> Receipt:
        receipt = self._receipt
        with self._cleanup:
            usable = self._check("store", None, self._open)
            for number in range(1, receipt.repeats + 1):
                self._repeat(number, go_on=usable)
            if receipt.verdict == "healthy":
                self._check("record", None, self._record)
        return receipt

    def _open(self, evidence: Json) -> None:
        self._database = Database(self._settings.store, patience=_PATIENCE)
        self._cleanup.callback(self._database.engine.dispose)
        self._receipt.last_good = last_good(self._database)  # first: it may be readable and no more
        evidence["expired_scopes"] = expire(self._database)

    def _repeat(self, number: int, *, go_on: bool) -> None:
        scope = new_scope()
        self._receipt.scopes += [scope] if go_on else []
        with TemporaryDirectory(prefix="memagent-canary-") as folder:
            repeat = Repeat(self._settings, scope, self._agent, Path(folder, "deliveries"), self._receipt)
            for name, probe in repeat.probes().items():
                if go_on:
                    go_on = self._check(name, number, probe)
                else:
                    self._receipt.checks.append(Check(name, number))

    def _record(self, _evidence: Json) -> None:
        record_good(self._database, self._receipt.at)
        if (last_good(self._database) or 0.0) < self._receipt.at:
            raise NotPassedError("a lost write: the store did not keep the last good time")
        self._receipt.last_good = self._receipt.at

    def _check(self, name: str, repeat: int | None, probe: Probe) -> bool:
        check, started, detail = Check(name, repeat, "failed"), time.monotonic(), ""
        try:
            probe(check.evidence)
            check.result = "passed"
        except NotPassedError as error:
            check.result, check.reason, detail = error.result, error.reason, error.detail
        except StoreError as error:
            check.reason, detail = "the store cannot be used", cause_of(error)
        except Exception as error:  # a damaged row can raise anything, and a monitor still needs its receipt
            check.reason, detail = f"an unexpected {type(error).__name__}", cause_of(error)
        check.seconds = time.monotonic() - started
        self._receipt.checks.append(check)
        if detail:
            self._explain(f"{name}: {detail}")
        return check.result == "passed"


def new_scope() -> str:
    """Name a scope for one repeat, so that canaries share no entry. The name says when it began."""
    return f"{SCOPE}/{time.time():.0f}-{secrets.token_hex(8)}"


def last_good(database: Database) -> float | None:
    with database.transaction() as db:
        return max((version.entry.at for version in lasting.of_keys(db, SCOPE, [_KEY])), default=None)


def record_good(database: Database, at: float) -> None:
    """Store the time of a healthy canary. A slower one that began earlier does not turn the time back."""
    text = f"The canary was healthy at {at!r}."
    entry = Entry(
        key=_KEY, kind="knowledge", content=text, quote=text, source="tool", step=0, lasting=True, at=at
    )
    with database.transaction(write=True) as db:
        lasting.put(db, SCOPE, entry, fresh=False)
        # By what is there and not by `at`: if the store dropped this write, the time before it must stay.
        times = [version.entry.at for version in lasting.of_keys(db, SCOPE, [_KEY])]
        erasing.prune(db, max(times, default=0.0), SCOPE)


def expire(database: Database) -> int:
    """Erase the old scopes, and say how many. They hold only random codes, so no VACUUM holds anyone up."""
    with database.transaction(write=True) as db:
        ours = filter(None, map(_ROUND.fullmatch, reads.scope_names(db)))
        old = [name[0] for name in ours if int(name[1]) < time.time() - LIFETIME]
        for scope in old:
            erasing.erase_scope(db, scope)
    return len(old)
