"""What is to be run, frozen with all that could change its result, and what it will cost."""

import difflib
import json
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib import metadata, resources
from itertools import cycle, product
from pathlib import Path
from typing import Any, NamedTuple

from .._support import prices
from .._support.masking import mask
from .._support.text import counted, digest
from .._support.usage import Usage
from ..errors import SettingsError
from ..memory.agent import MemoryAgent
from ..models.endpoint import Endpoint
from ..models.named import named
from ..models.rules import Rules
from ..settings import MODEL_NAME, Settings
from . import dialogues, task
from . import hard as hard_suite
from .conditions import CONDITIONS, Parts
from .player import BuiltInCase, Player
from .scene import Scene, SceneCase
from .stage import Benchmark, Case, Stage
from .suite import FAMILIES

_PACKAGES = ("memagent", "openai", "anthropic", "genai-prices", "mem0ai", "MemoryOS")


class Key(NamedTuple):
    task: str
    condition: str
    repeat: int

    @property
    def file_name(self) -> str:
        readable = re.sub(r"[^A-Za-z0-9-]+", "_", self.task)[:60]
        return f"{readable}.{digest(self.task)[:6]}.{self.condition}.{self.repeat}"


@dataclass(frozen=True)
class Plan:
    conditions: tuple[str, ...]
    tasks: int | None = None
    repeats: int = 1
    settings: tuple[tuple[str, Any], ...] = ()  # the memory agent's
    model_tasks: int | None = None  # how many of the tasks the conditions that call a memory model get
    suite: str | None = None  # a user's file; without it, the basic suite or one of these, and our agent:
    hard: bool = False
    dialogues: str | None = None
    split: hard_suite.Split | None = None
    agent: str | None = None
    agent_base_url: str | None = None
    seed: int = 0
    distances: tuple[int, ...] = ()  # empty for the suite's own
    context: int = 2
    benchmark: Benchmark | None = None  # its tasks and its agent, on the model `agent`
    models: tuple[tuple[str, str], ...] = ()  # the conditions that have a memory model of their own
    records: str | None = None  # where a benchmark's own files are kept

    def under(self, condition: str) -> "Plan":
        """The plan with that condition's memory model in its settings."""
        if not (model := dict(self.models).get(condition)):
            return self
        settings = dict(self.settings)
        if Endpoint(model).provider != Endpoint(str(settings.get("model"))).provider:
            settings["base_url"] = None
        return replace(self, settings=tuple((settings | {"model": model}).items()))

    def calls_model(self, condition: str) -> bool:
        model = dict(self.under(condition).settings).get("model")
        return CONDITIONS[condition].calls_a_step > 0 and model not in (None, "rules")

    def trials(self) -> list[Key]:
        """Repeat by repeat and task by task, so that a run that is stopped early still holds whole pairs."""
        beyond = set([*cases(self)][self.model_tasks :] if self.model_tasks else ())
        grid = product(range(1, self.repeats + 1), cases(self), self.conditions)
        return [Key(t, c, r) for r, t, c in grid if not (t in beyond and self.calls_model(c))]

    @property
    def has_scenes(self) -> bool:
        return self.hard or bool(self.dialogues)

    def check(self) -> None:
        """Raise now for what would otherwise crash every trial."""
        sources = {
            "a --suite": self.suite or self.hard,
            "--dialogues": self.dialogues,
            "a plan with a benchmark": self.benchmark,
        }
        if len(given := [name for name in sources if sources[name]]) > 1:
            raise SettingsError(f"give {given[0]} or {given[1]}, not both")
        if self.split and not self.has_scenes:
            raise SettingsError("--split needs --suite hard or --dialogues")
        needs_agent = not self.suite and (self.agent or not self.has_scenes)
        if needs_agent and not MODEL_NAME.match(self.agent or ""):
            raise SettingsError(
                "name the agent's model as --agent openai:NAME or anthropic:NAME, or give a --suite"
            )
        for name in map(known_condition, self.conditions):
            try:
                own = self.under(name)
                CONDITIONS[name].make(Parts(Stage(1), settings_of(own), memory_agent(own)))
            except SettingsError as error:
                raise SettingsError(f"cannot run the condition {name}: {error}") from None
        cases(self)

    def check_ready(self) -> None:
        """Raise if this machine lacks a key or the like. With no key, memory would only fall silent."""
        if self.suite:  # it may load its keys as it runs
            return
        if self.agent:
            self.endpoint.check_key("the agent", or_token=not self.benchmark)
        for name in filter(self.calls_model, self.conditions):
            Endpoint.of(settings_of(self.under(name))).check_key(f"the memory model of {name}")
        if self.benchmark:
            self.benchmark.check_ready([*cases(self).values()])

    @property
    def endpoint(self) -> Endpoint:
        """The agent's."""
        return Endpoint(str(self.agent), self.agent_base_url)

    def freeze(self, folder: Path) -> None:
        """Write the plan; or, if the folder has one, make sure that it is the same."""
        described = asdict(self) | {
            "settings": dict(self.settings),
            "task_ids": [*cases(self)],
            "versions": _versions(self),
        }
        del described["records"]  # the folder may be moved
        del described["model_tasks"]  # it changes no trial, so a later run may raise it
        frozen, file = json.loads(mask(json.dumps(described))), folder / "plan.json"
        if not file.exists():
            write_whole(file, json.dumps(frozen, indent=2))
            return
        try:
            earlier = json.loads(file.read_text())
            changed = [name for name in frozen if earlier.get(name) != frozen[name]]
        except (ValueError, AttributeError):
            raise SettingsError(f"{file} is not a plan; choose another --out") from None
        if changed:
            raise SettingsError(
                f"{folder} holds a plan with other {', '.join(changed)}; choose another --out"
            )


def known_condition(name: str) -> str:
    if name not in CONDITIONS:
        near = difflib.get_close_matches(name, CONDITIONS, n=1) or CONDITIONS
        raise SettingsError(f"no such condition {name!r}; try {', '.join(near)}")
    return name


@cache
def cases(plan: Plan) -> dict[str, Case]:
    found: Sequence[Case]
    player = Player(plan.agent, plan.agent_base_url, plan.context) if plan.agent else None
    if plan.suite:
        found = task.load(Path(plan.suite))[: plan.tasks]
    elif plan.benchmark:
        found = plan.benchmark.cases(plan.endpoint)[: plan.tasks]
    elif plan.has_scenes:
        found = [SceneCase(scene, player, plan.context) for scene in _scenes(plan)]
    else:
        assert player
        # Every family meets every distance.
        kinds = cycle((family, distance) for distance in plan.distances or (4,) for family in FAMILIES)
        seeds = range(plan.seed, plan.seed + (plan.tasks or 4 * len(FAMILIES)))
        found = [
            BuiltInCase(family, seed, far, player) for seed, (family, far) in zip(seeds, kinds, strict=False)
        ]
    return {case.id: case for case in found}


def _scenes(plan: Plan) -> list[Scene]:
    if plan.dialogues:
        return dialogues.scenes(Path(plan.dialogues), plan.split)[: plan.tasks]
    seeds = range(plan.seed, plan.seed + (plan.tasks or hard_suite.TASKS))
    split, distances = plan.split or "reporting", plan.distances or hard_suite.DISTANCES
    return [hard_suite.scene(split, seed, distances) for seed in seeds]


def settings_of(plan: Plan, **more: Any) -> Settings:
    return Settings.load(**dict(plan.settings) | more).model_copy(
        update={
            "scope": more.get("scope"),
            "run_id": None,
            "shadow": False,
            "holdout": 0.0,
            "disabled": False,
        }
    )


@cache
def memory_agent(plan: Plan) -> MemoryAgent:
    """One for all trials, so that what it has learned about its server is not learned again."""
    return named(settings_of(plan)) or Rules()


class _Size(NamedTuple):
    """The tokens of a typical call."""

    fresh: int
    cached: int
    output: int


_SHORT_REVIEW, _BACKLOG_REVIEW, _LONG_REVIEW = (
    _Size(300, 2100, 120),
    _Size(900, 1800, 120),
    _Size(3000, 7500, 120),
)
_SMALL_REVIEW = _Size(130, 350, 15)
_CHOICE, _LONG_STEP = _Size(250, 0, 20), _Size(8000, 0, 250)


def estimate(plan: Plan, keys: list[Key]) -> str:
    """Say what these trials will cost, before they are run."""
    opening = f"{counted(len(keys), 'trial')} to run"
    expected = {key: cases(plan)[key.task].expected_steps for key in keys}
    steps = {key: count for key, count in expected.items() if count is not None}
    if len(steps) < len(keys):
        return (
            f"{opening}. Their cost cannot be known before your agent has run: to measure that of one task, "
            "use --tasks 1 --repeats 1 --details with another --out"
        )
    small = settings_of(plan).small_model
    calls = sum(
        (1 if small and plan.has_scenes else n) * CONDITIONS[key.condition].calls_a_step
        for key, n in steps.items()
        if plan.calls_model(key.condition)
    )
    size = _LONG_REVIEW if plan.benchmark else _BACKLOG_REVIEW if plan.has_scenes else _SHORT_REVIEW
    size = _SMALL_REVIEW if small else size
    opening += f"; estimated of the memory model {_priced(settings_of(plan).model, round(calls), size)}"
    if plan.benchmark:
        agent = _priced(plan.agent, sum(steps.values()), _LONG_STEP)
        return (
            f"{opening}, of the agent {agent}, and the calls of any simulated user or judge. "
            "This assumes a typical run, and may be off by several times"
        )
    return f"{opening}, and of the agent {_priced(plan.agent, len(keys), _CHOICE)}"


def _priced(model: str | None, calls: int, size: _Size) -> str:
    provider, _, name = str(model).partition(":")
    if not (calls and name):
        return "no calls"
    each = prices.price(Usage(1, size.fresh, 0, size.cached, size.output), provider, name, "")
    cost = "price unknown" if each is None else f"${each * calls:,.2f}"
    return f"{counted(calls, 'call')} ({calls * sum(size):,} tokens, {cost})"


def write_whole(file: Path, text: str) -> None:
    """A kill leaves the file whole or absent."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(file)


def _versions(plan: Plan) -> dict[str, str]:
    versions = {
        found.name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)
    }
    for part, package, pattern in (("code", "memagent", "*.py"), ("prompts", "memagent.prompts", "*.txt")):
        files = sorted(Path(str(resources.files(package))).rglob(pattern))
        versions[part] = digest(*(file.read_text(encoding="utf-8") for file in files))[:12]
    if plan.suite:
        versions["suite"] = digest(Path(plan.suite).read_bytes().hex())[:12]
    if plan.has_scenes:
        versions["tasks"] = digest(
            *(repr(c.scene) for c in cases(plan).values() if isinstance(c, SceneCase))
        )[:12]
    if plan.benchmark:
        versions |= plan.benchmark.versions()
    return versions | {"python": platform.python_version()}
