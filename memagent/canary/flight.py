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
from .._support.text import counted
from ..errors import StoreError
from ..memory.bank import Entry
from ..settings import Settings
from ..store import erasing, lasting, reads
from ..store.database import Database
from ..wire.shapes import Json
from .agent import SYSTEM, TASK, Agent, deliver, delivered
from .receipt import Check, NotPassedError, Receipt, Sighting, digest
from .restart import read_in_new_process
from .runs import Runs, sidecar, stored

_PATIENCE = 30.0
SCOPE = "memagent-canary"
LIFETIME = 86_400  # long enough to look into a failure, and far longer than any canary runs
_KEY = "last-good"
_ROUND = re.compile(rf"{SCOPE}/(\d+)-[0-9a-f]{{16}}")
Probe = Callable[[Json], None]  # fills in its evidence, and raises NotPassedError unless it passes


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


def _code() -> str:
    return f"parcel-{secrets.token_hex(6)}"


class Repeat:
    def __init__(
        self, settings: Settings, scope: str, agent: Agent | None, destination: Path, receipt: Receipt
    ) -> None:
        self._settings, self._agent, self._destination, self._receipt = settings, agent, destination, receipt
        self._runs = Runs(settings.store, settings.embedder, scope)
        self._code = _code()  # the user's second, which has to win

    def probes(self) -> dict[str, Probe]:
        return {
            "write": self._write,
            "restart": self._restart,
            "read_back": self._read_back,
            "newer_wins": self._newer_wins,
            "agent_loses": self._agent_loses,
            "reminder": self._reminder,
            "action": self._action,
            "destination": self._read_destination,
        }

    def _write(self, evidence: Json) -> None:
        review, (self._first,) = self._runs.user_says("write", _code())
        evidence.update(self._first._asdict(), review=review)

    def _restart(self, evidence: Json) -> None:
        self._restarted = read_in_new_process(self._runs)
        evidence["pid"] = self._restarted.pid

    def _read_back(self, evidence: Json) -> None:
        if self._restarted.problem:
            raise self._restarted.problem
        _expect(evidence, [self._first], self._restarted.recalled, "another version or source came back")

    def _newer_wins(self, evidence: Json) -> None:
        evidence["review"], (self._second,) = self._runs.user_says("newer", self._code)
        found = self._runs.recalled("read-newer")
        stale = "a stale read: the older value came back"
        reason = stale if found == [self._first] else "a wrong winner: the newer value does not stand alone"
        _expect(evidence, [self._second], found, reason)

    def _agent_loses(self, evidence: Json) -> None:
        evidence["review"], (claim, _guess) = self._runs.agent_says("claim", _code(), guess=_code())
        found = self._runs.recalled("read-claim")
        replaced = "a wrong winner: the agent's or an inferred value replaced the user's"
        reason = "the two sources do not stand side by side" if self._second in found else replaced
        _expect(evidence, [self._second, claim], found, reason)
        # Agreeing ends the conflict, so that what follows tests recall and not a choice between sources.
        self._runs.agent_says("agree", self._code)
        found = self._runs.recalled("read-agreed")
        evidence["agreed"] = {}
        _expect(evidence["agreed"], [self._second], found, "a wrong winner after the sources agreed")

    def _reminder(self, evidence: Json) -> None:
        if not self._agent:
            raise NotPassedError("no agent was named; pass --agent", result="uncertain")
        if self._settings.disabled:
            raise NotPassedError("no reminder: the sidecar is disabled")
        background = self._settings.schedule.without_drafts(self._settings.every).background
        with sidecar(self._settings, self._runs.scope, "act", live=not background) as own:
            with own.run(TASK, system=SYSTEM) as run:
                note = run.reminder()
                if background and not note:  # such a review's reminder comes one step late
                    run.record("pick up the parcel", "ok")
                    note = run.reminder()
            history = stored(own)
        self._receipt.memory_usage += history.usage
        review = history.reviews[0]
        evidence.update(run=history.run.id, review=review.id, sha256=note and digest(note))
        if not note:
            why = "the review had a fault" if review.fault else f"silence ({review.why_silent})"
            raise NotPassedError(f"no reminder: {why}", review.fault)
        if self._code not in note:
            raise NotPassedError("the reminder does not hold the winning value")
        self._note, self._actor = note, self._agent

    def _action(self, evidence: Json) -> None:
        self._destination.touch()
        reply, usage, cut_off, _ = self._actor.ask(self._note)
        self._receipt.agent_usage += usage
        evidence["calls"] = sum(deliver(call, self._destination) for call in reply.calls)
        if not evidence["calls"] and cut_off:
            raise NotPassedError("the agent's reply was cut off before it acted", result="uncertain")
        if not evidence["calls"]:
            raise NotPassedError("the agent made no valid call of its tool")

    def _read_destination(self, evidence: Json) -> None:
        found = delivered(self._destination)
        evidence.update(expected=[digest(self._code)], found=[*map(digest, found)])
        if len(found) != 1:
            raise NotPassedError(
                f"the destination holds {counted(len(found), 'delivery', 'deliveries')}, not one"
            )
        if found != [self._code]:
            raise NotPassedError("the destination holds another value than the one in the reminder")


def _expect(evidence: Json, expected: list[Sighting], found: list[Sighting], reason: str) -> None:
    evidence.update(expected=[one._asdict() for one in expected], found=[one._asdict() for one in found])
    if sorted(found) != sorted(expected):
        raise NotPassedError(reason if found else "a lost write: the entry did not come back")
