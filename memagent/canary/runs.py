"""The canary's runs. Each has a sidecar of its own, so all that passes between two goes through the store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ..memory.agent import Answer, Question
from ..memory.bank import Entry
from ..memory.history import History
from ..memory.tools import ToolCall
from ..settings import Settings
from ..sidecar import Sidecar
from .receipt import NotPassedError, Sighting

KEY = "delivery-code"
_DEADLINE = 120.0  # a scripted review waits only for the store, and for an embedder to load


def statement(code: str) -> str:
    return f"The delivery code for the parcel is {code}."


@dataclass
class _CanaryScript:
    """Stands where the memory model would, so that no model's judgement decides what is saved."""

    statements: Sequence[str] = ()
    held: tuple[Entry, ...] = field(default=(), init=False)
    name = "canary"

    def answer(self, question: Question) -> Answer:
        self.held = question.bank.live.get(KEY, ())
        saves = ({"key": KEY, "content": text, "quote": text, "lasting": True} for text in self.statements)
        return Answer([ToolCall("memory_save_knowledge", arguments) for arguments in saves])


class Written(NamedTuple):
    review: str
    saved: list[Sighting]


@dataclass(frozen=True)
class Runs:
    """Scripted runs in one scope. Each has one review, the one that closes it."""

    store: str
    embedder: str | None
    scope: str

    def user_says(self, label: str, code: str) -> Written:
        return self._write(label, statement(code), "", [statement(code)], ["user"])

    def agent_says(self, label: str, code: str, guess: str = "") -> Written:
        """Nobody says `guess`, so saving it makes an inferred entry."""
        codes = {"agent": code} | ({"inferred": guess} if guess else {})
        return self._write(label, "Wait.", statement(code), [*map(statement, codes.values())], [*codes])

    def recalled(self, label: str) -> list[Sighting]:
        """What a new run's memory agent is given under the key."""
        self._play(label, "Wait.", "", script := _CanaryScript())
        return [Sighting.of(entry) for entry in script.held]

    def _write(self, label: str, task: str, reply: str, texts: list[str], sources: list[str]) -> Written:
        history = self._play(label, task, reply, _CanaryScript(texts))
        saved = [Sighting.of(op.saved, history.run.id) for op in history.operations() if op.saved]
        if [sighting.source for sighting in saved] != sources:
            raise NotPassedError("the stored review does not hold what was saved, with its source")
        return Written(history.reviews[-1].id, saved)

    def _play(self, label: str, task: str, reply: str, script: _CanaryScript) -> History:
        # Not from the environment: its `disabled` or `max_cost` would silence or replace the script.
        settings = Settings.model_construct(
            model=script, store=self.store, embedder=self.embedder, deadline=_DEADLINE
        )
        with sidecar(settings, self.scope, label) as own:
            with own.run(task) as run:
                if reply:
                    run.record(reply, "ok")
            if own.faults.counts:
                raise NotPassedError(f"the sidecar had faults: {', '.join(sorted(own.faults.counts))}")
            return stored(own)


@contextmanager
def sidecar(settings: Settings, scope: str, label: str, *, live: bool = True) -> Iterator[Sidecar]:
    """For one run. The scope and the run's name are never those of the deployment."""
    own = Sidecar.of(settings.model_copy(update={"scope": scope, "run_id": f"{scope}/{label}"}), live=live)
    try:
        yield own
    finally:
        own.store.flush()


def stored(own: Sidecar) -> History:
    """Return the sidecar's one run as the store has it."""
    history = own.store.history(own.runs.of(own.caller(), own.services.deadline()).run.id)
    if not history or not history.reviews:
        raise NotPassedError("the store does not hold the run's review")
    return history
