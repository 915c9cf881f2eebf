"""What both task sources share."""

import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata

from memagent.evaluation.stage import Stage
from memagent.intercept.context import Route
from memagent.models.endpoint import Endpoint
from memagent.run import UserTurns

# Otherwise LiteLLM fetches its tables from GitHub as it is imported, and Harbor reports its use.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
os.environ.setdefault("HARBOR_TELEMETRY", "0")


class BenchmarkCase:
    """One task, graded by its benchmark. No benchmark says which fact a task needs, so there is no oracle."""

    id: str
    distance: int | None = None
    has_facts = has_earlier_runs = False

    def lost(self, stage: Stage, passed: list[bool]) -> None:
        return None

    @contextmanager
    def run(self, stage: Stage, user_turns: UserTurns) -> Iterator[Route]:
        with stage.routed_run() as route:
            # With a name, the run outlives a summary of its history.
            route.caller.run_id = f"{self.id}-{secrets.token_hex(4)}"
            route.caller.user_turns = user_turns
            yield route


def for_litellm(endpoint: Endpoint) -> tuple[str, dict[str, str]]:
    """Return LiteLLM's name and arguments for a model.

    A real key stays in its environment variable, because benchmarks save their arguments to disk.
    """
    arguments = {"api_base": endpoint.server} if endpoint.server else {}
    if endpoint.key == "none":  # a local server wants no key, but LiteLLM does
        arguments["api_key"] = "none"
    return endpoint.model.replace(":", "/", 1), arguments


def versions_of(checkout: str, *packages: str) -> dict[str, str]:
    versions = {name: metadata.version(name) for name in packages}
    with suppress(OSError, subprocess.CalledProcessError):  # the checkout may not be a git clone
        command = ["git", "--git-dir", f"{checkout}/.git", "rev-parse", "HEAD"]
        versions["checkout"] = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return versions
