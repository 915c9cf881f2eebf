"""A plan file: values for the flags of `memagent ablate`, a benchmark, and figures to compare with."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from .._support.text import decode_text
from ..errors import SettingsError
from ..settings import MODEL_NAME, Count
from .plan import known_condition

ModelName = Annotated[str, Field(pattern=MODEL_NAME.pattern)]
ConditionName = Annotated[str, AfterValidator(known_condition)]
Percent = Annotated[float, Field(ge=0, le=100)]


class _PlanSection(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Published(_PlanSection):
    source: str  # the paper and its table
    set_up: str
    tasks: Count
    passed: dict[ConditionName, dict[str, Percent]]  # by family, `macro` or `micro`


class PlanFile(_PlanSection):
    agent: ModelName | None = None
    model: str | None = None
    conditions: Annotated[list[ConditionName], Field(min_length=1)] | None = None
    tasks: Count | None = None
    repeats: Count | None = None
    every: Count | None = None
    window: Count | None = None
    max_cost: Annotated[float, Field(ge=0)] | None = None
    embedder: str | None = None

    models: dict[ConditionName, ModelName] = {}  # for conditions that cannot use `model`
    benchmark: dict[str, Any] | None = None  # each benchmark reads its own
    paper: Published | None = None

    @property
    def flags(self) -> dict[str, Any]:
        flags = self.model_dump(exclude={"models", "benchmark", "paper"}, exclude_none=True)
        return flags | ({"conditions": ",".join(self.conditions)} if self.conditions else {})


def read(file: Path) -> PlanFile:
    try:
        return PlanFile.model_validate(tomllib.loads(decode_text(file.read_bytes())))
    except OSError as error:
        raise SettingsError(f"cannot read the plan {file}: {error.strerror}") from None
    except (UnicodeError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"the plan {file} is not TOML in UTF-8: {error}") from None
    except ValidationError as error:
        raise SettingsError(f"in the plan {file}, {first_problem(error)}") from None


def first_problem(error: ValidationError, table: str = "") -> str:
    # A misspelt key is also a missing one, and the spelling is what to show.
    problems = error.errors()
    unknown = [p for p in problems if p["type"] in ("extra_forbidden", "unexpected_keyword_argument")]
    problem = (unknown or problems)[0]
    key = ".".join(filter(None, [table, *map(str, problem["loc"])])).removesuffix(".[key]")
    if unknown:
        return f"{key} is not a known key"
    if problem["type"] == "string_pattern_mismatch":
        return f"{key}: write openai:NAME or anthropic:NAME"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message[0].lower()}{message[1:]}"
