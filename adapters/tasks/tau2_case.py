"""One task of τ²-bench: its own simulated user, environment and grader, and a sidecar on its agent."""

# τ²-bench cannot be installed beside Harbor, so mypy takes its classes for Any.
# mypy: disable-error-code="import-not-found, misc"

import random
from contextvars import ContextVar
from typing import Any

import litellm
from loguru import logger

from memagent._support.text import counted
from memagent.errors import MemagentError, SettingsError
from memagent.evaluation.plan import write_whole
from memagent.evaluation.stage import Stage
from memagent.intercept import patch
from memagent.intercept.context import Route
from memagent.models.endpoint import Endpoint

from ._common import BenchmarkCase, for_litellm

logger.disable("tau2")  # τ²-bench logs pages when it is imported, and then every message
litellm.suppress_debug_info = True

from tau2 import LLMAgent, Task, TextRunConfig, config, registry, runner  # noqa: E402
from tau2.metrics.agent_metrics import is_successful  # noqa: E402

_AGENT = "llm_agent_memagent"
_ROUTE: ContextVar[Route] = ContextVar("memagent_tau2_route")


class _RemindedAgent(LLMAgent):
    def generate_next_message(self, message: Any, state: Any) -> Any:
        """Route the agent's calls through the sidecar. The simulated user's and the judge's never meet it."""
        with patch.routed(_ROUTE.get()):
            return super().generate_next_message(message, state)


def _new_agent(tools: Any, domain_policy: str, llm: str, llm_args: Any, **_with_gold: Any) -> _RemindedAgent:
    return _RemindedAgent(tools, domain_policy, llm, llm_args)


registry.register_agent_factory(_new_agent, _AGENT)


class Tau2Case(BenchmarkCase):
    expected_steps = 20

    def __init__(self, task: Task, run_config: TextRunConfig) -> None:
        self._task, self._config = task, run_config
        self.id, self.family = f"{run_config.domain}-{task.id}", run_config.domain
        # How many questions the judge is asked is all that we take from the grading criteria.
        criteria = task.evaluation_criteria
        judged = criteria and "NL_ASSERTION" in criteria.reward_basis
        self._questions = len(criteria.nl_assertions or ()) if judged else 0
        self.scorer = "judge" if self._questions else "code"

    def play(self, stage: Stage) -> list[bool]:
        with self.run(stage, user_turns="user") as route:
            _ROUTE.set(route)
            simulation = runner.run_single_task(self._config, self._task, seed=_seed(stage.repeat))
        write_whole(stage.records / "simulation.json", simulation.model_dump_json(indent=1))
        grade = simulation.reward_info
        passed, answers = is_successful(grade.reward), len(grade.nl_assertions or ())
        if passed and answers < self._questions:  # τ²-bench takes a question with no answer as met
            raise MemagentError(f"the judge answered {answers} of {counted(self._questions, 'question')}")
        return [passed]


def load(domain: str, split: str, agent: Endpoint, user: Endpoint) -> list[Tau2Case]:
    if domain not in (domains := registry.get_domains()):
        raise SettingsError(f"τ²-bench has no domain {domain!r}; try {', '.join(domains)}")
    try:
        tasks = runner.get_tasks(domain, split)
        runner.build_environment(domain)  # reads its database and its policy
    except FileNotFoundError as error:
        raise SettingsError(f"τ²-bench's {domain} data is incomplete: there is no {error.filename}") from None
    except ValueError as error:
        raise SettingsError(f"cannot load τ²-bench's {domain} tasks: {error}") from None
    (agent_model, agent_arguments), (user_model, user_arguments) = for_litellm(agent), for_litellm(user)
    run_config = TextRunConfig(
        domain=domain,
        agent=_AGENT,
        llm_agent=agent_model,
        llm_args_agent=config.DEFAULT_LLM_ARGS_AGENT | agent_arguments,
        llm_user=user_model,
        llm_args_user=config.DEFAULT_LLM_ARGS_USER | user_arguments,
    )
    return [Tau2Case(task, run_config) for task in tasks]


def check_judge() -> None:
    """Raise if the judge that the checkout's config.py names lacks a key, according to LiteLLM."""
    judge = config.DEFAULT_LLM_NL_ASSERTIONS
    if missing := litellm.validate_environment(judge)["missing_keys"]:
        raise SettingsError(f"τ²-bench's judge, {judge}, needs a key: set {' and '.join(missing)}")


def _seed(repeat: int) -> int:
    """Return the seed that `tau2 run` gives its trial of this number."""
    draws = random.Random(config.DEFAULT_SEED)
    return [draws.randint(0, 1_000_000) for _ in range(repeat)][-1]
