"""What all benchmarks' entrants share.

Each session of a benchmark becomes a run in a scope, and each question a run that only reads that scope.
"""

from collections.abc import Iterable, Iterator, Sequence

from memagent._support.log import logger
from memagent._support.masking import storable
from memagent.errors import ModelError, SettingsError, StoreError
from memagent.memory.bank import Entry
from memagent.memory.relevance import query_for
from memagent.memory.reminder import origin
from memagent.models.endpoint import Endpoint
from memagent.models.named import check_key
from memagent.run import Passage, Run, Step, Turn
from memagent.runtime.active_run import ActiveRun
from memagent.runtime.registry import Caller
from memagent.settings import Settings
from memagent.sidecar import Sidecar
from memagent.store import erasing
from memagent.store.search import fused

_DATED = "This session took place on "
_NO_REPLY = Turn("agent", "")


class Entrant:
    """memagent as a benchmark's memory system.

    A fault of the memory model is raised until that model has answered once. After that it is only logged.
    """

    def __init__(self, settings: Settings) -> None:
        check_model(settings)
        if settings.disabled:  # the sessions are still stored, and found by a search
            settings = settings.model_copy(update={"model": None, "disabled": False})
        self.sidecar = Sidecar.of(settings, live=False)
        self.sidecar.store.check()
        self._answered = False

    def learn(self, scope: str, turns: Iterable[Turn], *, when: str = "", name: str = "") -> str:
        """Read a session, or the next turns of the one with this `name`. Return its run's id."""
        system, steps = _steps_of(turns)
        active = self._open(scope, name, system, when)
        self._read(active, steps)
        self._account(active)
        return active.run.id

    def learn_once(self, scope: str, name: str, turns: Iterable[Turn]) -> None:
        """Read a session unless the store has it. If the model fails, raise and leave it for the next try."""
        system, steps = _steps_of(turns)
        active = self._open(scope, name, system, "")
        self._read(active, steps[len(active.run.steps) :])
        if (review := active.last_review) and review.unanswered:
            with self.sidecar.store.database.transaction(write=True) as db:
                erasing.erase_runs(db, [active.run.id])
            raise ModelError(review.fault)
        self._account(active)

    def recall(self, scope: str, question: str, limit: int = 10) -> list[str]:
        """Return the memory agent's reminder for a question, if any, and then what a search finds."""
        caller = Caller(scope=storable(scope), read_only=True)
        active, reminder = self.sidecar.open_run([Turn("user", question)], caller), None
        if not self.sidecar.services.without_drafts.background:  # a background review would be too late
            reminder = active.before_call(shows_drafts=False)
            self._account(active)
        found = self.search(scope, query_for(active.run, range(1)), limit)
        return [*([reminder.note] if reminder else []), *map(self._shown, found)][:limit]

    def search(self, scope: str, query: str, limit: int) -> list[Entry | Passage]:
        """Return matching entries and passages in turn, the best of each first."""
        finder, scope = self.sidecar.store.finder(self.sidecar.settings.embedder), storable(scope)
        found = finder.search(scope, storable(query), limit)
        kinds: list[Sequence[Entry | Passage]] = [found.entries, finder.without_ended(scope, found.passages)]
        return fused(*kinds)[:limit]

    def forget(self, scope: str) -> None:
        self.sidecar.store.flush()
        with self.sidecar.store.database.transaction(write=True) as db:
            erasing.erase_scope(db, storable(scope))

    def _open(self, scope: str, name: str, system: list[Turn], when: str) -> ActiveRun:
        # The store dates a step by the clock, so the benchmark's own date has to be part of the run.
        date = [Turn("system", _DATED + when)] if when else []
        caller = Caller(run_id=storable(name), scope=storable(scope))
        return self.sidecar.open_run([*date, *system], caller)

    def _read(self, active: ActiveRun, steps: Iterable[Step]) -> None:
        """Record a session's steps and close its run. The closing review reads many steps in each call."""
        for step in steps:
            active.record(step)
        active.close()
        if self.sidecar.store.failing:
            raise StoreError(f"a session could not be written to {self.sidecar.store.location}")

    def _account(self, active: ActiveRun) -> None:
        """Raise if the memory model has never answered, since the score would then not be that model's."""
        if not (review := active.last_review):
            return
        self._answered = self._answered or not review.unanswered
        if not self._answered:
            raise ModelError(review.fault)
        if review.fault:
            logger().warning("review fault", cause=review.fault, run=active.run.id)

    def _shown(self, hit: Entry | Passage) -> str:
        who = origin(Passage(hit.source, hit.step, hit.tool)).rpartition(", ")[0]
        history = self.sidecar.store.history(hit.run)
        label = ", ".join([who, *_dates(history.run)] if history else [who])
        if isinstance(hit, Passage):
            return f"[{label}] {hit.text}"
        quote = "" if hit.quote in hit.content else f' ("{hit.quote}")'
        return f"[{label}] {hit.context + ': ' if hit.context else ''}{hit.content}{quote}"


def check_model(settings: Settings) -> None:
    """Check the model and its key now. The first review comes only after the benchmark has spent money."""
    if not settings.model:
        raise SettingsError("there is no model to borrow here: set MEMAGENT_MODEL, for example to rules")
    if settings.model != "rules":
        check_key(Endpoint.of(settings))


def _steps_of(turns: Iterable[Turn]) -> tuple[list[Turn], list[Step]]:
    """Return the system turns, and the other turns as steps. Only a tool's turn can be a second result."""
    system, steps = [], list[Step]()
    for turn in turns:
        if turn.source == "system":
            system.append(turn)
        elif turn.source == "agent":
            steps.append(Step(turn))
        elif steps and (turn.source == "tool" or not steps[-1].results):
            steps[-1] = steps[-1]._replace(results=(*steps[-1].results, turn))
        else:
            steps.append(Step(_NO_REPLY, (turn,)))
    return system, steps


def _dates(run: Run) -> Iterator[str]:
    return (turn.text.removeprefix(_DATED) for turn in run.opening if turn.text.startswith(_DATED))
