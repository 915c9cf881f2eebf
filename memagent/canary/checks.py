"""One repeat of the canary: its checks in order, each of which builds on the one before."""

import secrets
from collections.abc import Callable
from pathlib import Path

from ..settings import Settings
from ..wire.shapes import Json
from .agent import SYSTEM, TASK, Agent, deliver, delivered
from .receipt import NotPassedError, Receipt, Sighting, digest
from .restart import read_in_new_process
from .runs import Runs, sidecar, stored

Probe = Callable[[Json], None]  # fills in its evidence, and raises NotPassedError unless it passes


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
        background = self._settings.schedule.background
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
        reply, usage, cut_off = self._actor.ask(self._note)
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
            raise NotPassedError(f"the destination holds {len(found)} deliveries, not one")
        if found != [self._code]:
            raise NotPassedError("the destination holds another value than the one in the reminder")


def _expect(evidence: Json, expected: list[Sighting], found: list[Sighting], reason: str) -> None:
    evidence.update(expected=[one._asdict() for one in expected], found=[one._asdict() for one in found])
    if sorted(found) != sorted(expected):
        raise NotPassedError(reason if found else "a lost write: the entry did not come back")
