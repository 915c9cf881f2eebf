"""Terminal-Bench 2.0, or any other folder of Harbor tasks, as a plan describes it."""

from collections.abc import Sequence
from dataclasses import field
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from pydantic import ConfigDict, PositiveFloat
from pydantic.dataclasses import dataclass

from memagent.errors import SettingsError
from memagent.evaluation.stage import Case
from memagent.models.endpoint import Endpoint

from ._common import versions_of


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid"))
class TerminalBench:
    REPOSITORY: ClassVar = "https://github.com/laude-institute/terminal-bench-2"

    name: str
    checkout: str
    environment: str = "docker"  # as for Harbor's --env: one of its own, or module:Class
    time_limit: PositiveFloat | None = None  # the agent's limit in seconds, in place of each task's own
    terminus: dict[str, Any] = field(default_factory=dict, hash=False)  # Terminus 2's options

    def cases(self, agent: Endpoint) -> list[Case]:
        root = Path(self.checkout)
        files = [*root.glob("task.toml")] or sorted(root.glob("*/task.toml"))
        if not files:
            raise SettingsError(f"{root} holds no task with a task.toml; clone {self.REPOSITORY}")
        terminus = _code().terminus(agent, self.terminus, self.time_limit)
        return [_code().HarborCase(file.parent, terminus, self.environment) for file in files]

    def check_ready(self, cases: Sequence[Case]) -> None:
        _code().check_environment(self.environment)

    def versions(self) -> dict[str, str]:
        return versions_of(self.checkout, "harbor", "litellm")


def _code() -> ModuleType:
    try:
        from . import harbor_case
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"this needs {error.name}: install memagent with its extra [harbor], on Python 3.12 or later"
        ) from None
    return harbor_case
