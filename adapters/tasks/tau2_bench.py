"""τ²-bench, as a plan describes it."""

import os
import sys
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path
from types import ModuleType
from typing import Annotated, ClassVar

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from memagent.errors import SettingsError
from memagent.evaluation.plan_file import ModelName
from memagent.evaluation.stage import Case
from memagent.models.endpoint import Endpoint

from ._common import versions_of


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid"))
class Tau2Bench:
    REPOSITORY: ClassVar = "https://github.com/sierra-research/tau2-bench"

    name: str
    checkout: str
    domains: Annotated[tuple[str, ...], Field(min_length=1)]
    split: str = "base"
    user: ModelName = "openai:gpt-5.4"  # the model that plays the user

    def cases(self, agent: Endpoint) -> list[Case]:
        """Return the tasks with the domains taking turns, so that the first few sample all domains."""
        load = self._code().load
        domains = [load(domain, self.split, agent, Endpoint(self.user)) for domain in self.domains]
        return [case for case in chain(*zip_longest(*domains)) if case]

    def check_ready(self, cases: Sequence[Case]) -> None:
        Endpoint(self.user).check_key("the simulated user", or_token=False)
        if any(case.scorer == "judge" for case in cases):
            self._code().check_judge()

    def versions(self) -> dict[str, str]:
        return versions_of(self.checkout, "litellm")

    def _code(self) -> ModuleType:
        """Import `tau2_case`, with τ²-bench's code and data from the checkout. PyPI's `tau2` is unrelated."""
        source = Path(self.checkout, "src")
        if not (source / "tau2/runner").is_dir():
            raise SettingsError(f"{self.checkout} is not a checkout of {self.REPOSITORY}, 1.0 or later")
        if sys.version_info[:2] < (3, 12):
            raise SettingsError("τ²-bench needs Python 3.12: install it and memagent there")
        if str(source) not in sys.path:
            sys.path.insert(0, str(source))
        os.environ["TAU2_DATA_DIR"] = str(Path(self.checkout, "data"))
        try:
            from . import tau2_case
        except ImportError as error:
            raise SettingsError(f"τ²-bench needs {error.name}: pip install -e {self.checkout}") from None
        return tau2_case
