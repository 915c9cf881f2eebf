"""One Harbor task: Harbor's own trial, environment and verifier, with a sidecar on its Terminus 2."""

# Harbor ships no py.typed, so mypy takes its classes for Any.
# mypy: disable-error-code="import-untyped, misc"

import asyncio
import logging
import threading
from pathlib import Path
from typing import Any

from harbor.agents.terminus_2.terminus_2 import Terminus2
from harbor.environments.factory import EnvironmentFactory
from harbor.llms.base import BaseLLM
from harbor.models.environment_type import EnvironmentType
from harbor.models.task.task import Task
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig
from harbor.models.trial.result import TrialResult
from harbor.trial.trial import Trial

from memagent._support.text import one_line
from memagent.errors import MemagentError, SettingsError
from memagent.evaluation.stage import Stage
from memagent.intercept import patch
from memagent.intercept.context import Route
from memagent.models.endpoint import Endpoint

from ..harbor import AgentOnly
from ._common import BenchmarkCase, for_litellm

# Harbor logs each keystroke. That belongs in its trial.log, not in our terminal.
logging.getLogger("harbor").propagate = False
logging.getLogger("harbor").addHandler(logging.NullHandler())

# All trials share one loop, as under `harbor run`: Harbor's locks and LiteLLM's clients are bound to it.
_LOOP = asyncio.new_event_loop()
threading.Thread(target=_LOOP.run_forever, name="memagent-harbor", daemon=True).start()


class RoutedTerminus2(Terminus2):
    def _init_llm(self, *args: Any, **kwargs: Any) -> BaseLLM:
        return AgentOnly(super()._init_llm(*args, **kwargs))


class HarborCase(BenchmarkCase):
    family, scorer, expected_steps = "terminal-bench", "code", 25

    def __init__(self, folder: Path, agent: AgentConfig, environment: str) -> None:
        if not Task.is_valid_dir(folder):
            raise SettingsError(f"{folder} is not a whole Harbor task: check its task.toml and its files")
        self.id, self._folder = folder.name, folder
        self._agent = agent
        self._environment = _environment(environment)

    def play(self, stage: Stage) -> list[bool]:
        config = TrialConfig(
            task=TaskConfig(path=self._folder),
            trials_dir=stage.records,
            agent=self._agent,
            environment=self._environment,
        )
        with self.run(stage, user_turns="tool") as route:
            trial = _trial(config.model_copy(deep=True), route)
            return [_passed(asyncio.run_coroutine_threadsafe(trial, _LOOP).result())]


def check_environment(name: str) -> None:
    config = _environment(name)
    try:
        EnvironmentFactory.run_preflight(config.type, config.import_path)
    except (SystemExit, ImportError, ValueError) as error:
        raise SettingsError(f"Harbor cannot use the environment {name}: {error}") from None


async def _trial(config: TrialConfig, route: Route) -> TrialResult:
    with patch.routed(route):  # the verifier runs inside the environment, out of the sidecar's reach
        return await (await Trial.create(config)).run()


def _passed(result: TrialResult) -> bool:
    """Say whether a trial passed, and raise if an error may be the reason why it did not.

    A timeout of the agent is no such error: the agent is graded on what it left.
    """
    rewards, error = result.verifier_result and result.verifier_result.rewards, result.exception_info
    reward = rewards.get("reward") if rewards else None
    if reward == 1:
        return True
    if error and (reward is None or error.exception_type != "AgentTimeoutError"):
        raise MemagentError(f"Harbor: {error.exception_type}: {error.exception_message}")
    if reward is None:
        raise MemagentError(f"Harbor's verifier gave no `reward`, only {rewards}")
    return False


def terminus(endpoint: Endpoint, given: dict[str, Any], time_limit: float | None) -> AgentConfig:
    model, arguments = for_litellm(endpoint)
    options: dict[str, Any] = {"api_base": arguments.pop("api_base", None)} | given
    options["llm_kwargs"] = arguments | options.get("llm_kwargs", {})
    try:
        Terminus2.parse_options(options)
    except ValueError as error:
        raise SettingsError(f"in the plan, benchmark.terminus: {one_line(str(error), 300)}") from None
    return AgentConfig(
        import_path=f"{__name__}:{RoutedTerminus2.__name__}",
        model_name=model,
        override_timeout_sec=time_limit,
        kwargs=options,
    )


def _environment(name: str) -> EnvironmentConfig:
    if ":" in name:
        return EnvironmentConfig(import_path=name)
    if name not in (known := [kind.value for kind in EnvironmentType]):
        raise SettingsError(f"Harbor has no environment {name!r}; try module:Class, {', '.join(known)}")
    return EnvironmentConfig(type=name)
