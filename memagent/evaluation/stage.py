"""One trial's surroundings: a sidecar for each of its runs, and a tally of what the agent spent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from .._support import prices
from .._support.usage import Usage
from ..intercept.context import Route
from ..models.anthropic import MessagesApi
from ..models.api import Api
from ..models.endpoint import Endpoint
from ..models.openai import ChatApi, ResponsesApi
from ..run import Turn
from ..runtime.active_run import ActiveRun
from ..runtime.registry import Caller
from ..sidecar import Sidecar
from ..wire.shapes import Json

CONTROL = "control"  # the family of tasks at which the right move is silence
NO_AGENT = "request"  # the scorer of a trial with no agent model: it passes if the request held the value

Place = tuple[str, int]  # a run, and a step of it


@dataclass
class Stage:
    repeat: int
    calls_model: bool = True  # whether the condition's memory agent does
    new_sidecar: Callable[[], Sidecar] = field(init=False)
    fact: str = ""  # what the agent's next step needs to know; the oracle is handed this
    needs: dict[Place, Callable[[str], bool]] = field(default_factory=dict)  # in the order of the steps
    choices: set[Place] = field(default_factory=set)  # the steps that were not scripted
    in_request: bool | None = None  # whether the deciding request held the needed value, if code can tell
    run_ids: list[str] = field(default_factory=list)
    agent_usage: Usage = field(default_factory=Usage)
    records: Path = field(init=False)  # a folder, not yet made, for a benchmark's own files on this trial

    def decides(self, place: Place, holds: Callable[[str], bool] | None) -> None:
        """The agent chooses at this step. `holds` tests a text for the fact that it needs, if any."""
        self.choices.add(place)
        if holds:
            self.needs[place] = holds

    @contextmanager
    def run(self, task: str, label: str, system: str = "") -> Iterator[ActiveRun]:
        """A new sidecar each time, so that only the store carries anything from run to run."""
        sidecar = self.new_sidecar()
        opening = [*([Turn("system", system)] if system else []), Turn("user", task)]
        with closing(sidecar.open_run(opening, sidecar.caller(), label=label)) as active:
            self.run_ids.append(active.run.id)
            yield active

    @contextmanager
    def routed_run(self) -> Iterator[Route]:
        """A run of an agent that sends its own requests: it must make them under `patch.routed`."""
        sidecar = self.new_sidecar()
        caller = replace(sidecar.caller(), runs={}, on_response=self.meter)
        try:
            yield Route(sidecar, caller)
        finally:
            if caller.runs:
                ActiveRun.close(*caller.runs.values(), finished=False)
                self.run_ids += caller.runs
        if not caller.requests:
            raise RuntimeError(
                "the agent made no model call that memagent could see, so no condition applied"
            )
        self.choices.update(places_of(caller))

    def meter(self, response: Json, url: str) -> None:
        api: Api = (
            ChatApi() if "choices" in response else ResponsesApi() if "output" in response else MessagesApi()
        )
        usage = api.completion(response).usage
        provider = "anthropic" if isinstance(api, MessagesApi) else "openai"
        cost = (
            prices.price(usage, provider, str(response.get("model")), url) if response.get("usage") else None
        )
        self.agent_usage += replace(usage, cost=cost)


def places_of(caller: Caller) -> list[Place]:
    """Each run and step at which its agent was asked."""
    return [(id, step) for id, run in (caller.runs or {}).items() for step in range(1, run.next_step + 1)]


class Case(Protocol):
    """A task together with the agent that plays it."""

    id: str
    family: str
    scorer: str
    distance: int | None  # steps between a fact and its use
    has_facts: bool  # whether the oracle can be handed anything, if only that nothing is needed
    has_earlier_runs: bool

    @property
    def expected_steps(self) -> int | None:
        """At which a memory model would be asked, for the estimate; None if that cannot be known."""

    def play(self, stage: Stage) -> list[bool]:
        """Whether each subtask passed."""

    def lost(self, stage: Stage, passed: list[bool]) -> Callable[[str], bool] | None:
        """A test for whether a text holds the fact that the first failed subtask needed, if it needed one."""


class Benchmark(Protocol):
    """What the runner asks of a public benchmark. Those that we have are in adapters/tasks/.

    It is a frozen dataclass, since it is a part of the plan: hashed, written out and sent to other nodes.
    """

    def cases(self, agent: Endpoint) -> Sequence[Case]:
        """Its tasks, played by its own agent on that model. Raises if its code or data is missing."""

    def check_ready(self, cases: Sequence[Case]) -> None:
        """Raise if this machine lacks something else that these tasks need."""

    def versions(self) -> dict[str, str]: ...
