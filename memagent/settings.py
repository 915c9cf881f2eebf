"""The settings, which are read from arguments or else from MEMAGENT_* variables."""

import difflib
import inspect
import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Self, TypedDict
from urllib.parse import urlsplit

from pydantic import (
    Field,
    ImportString,
    JsonValue,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from ._support.masking import mask, storable
from .errors import SettingsError
from .memory.agent import MemoryAgent
from .memory.preset import SCHEDULES, Preset, PresetName
from .memory.schedule import Schedule
from .run import UserTurns

DEFAULT_STORE = ".memagent/store.db"
MODEL_NAME = re.compile(r"^(openai|anthropic):\S+$")  # matches the models that can also play an agent
_PROVIDERS, _PROGRAMS = ("openai", "anthropic", "gemini", "bedrock", "ollama"), ("claude-code", "codex")
_MEMORY_MODEL = re.compile(rf"({'|'.join(_PROVIDERS + _PROGRAMS)}):\S+")
TENANT_MARK = "@key-"  # separates a scope's name from the proxy's caller that owns the scope

Name = str | Callable[..., object] | None
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]


class Options(TypedDict, total=False):
    """The settings as keyword arguments. docs/settings.md explains each."""

    model: str | MemoryAgent | None
    base_url: str | None
    api_key: str | None
    small_model: bool | None
    preset: PresetName | Preset | None
    every: int | None
    window: int | None
    deadline: float | None
    timeout: float | None
    max_chars: int | None
    max_cost: float | None
    instructions: str | None
    model_options: dict[str, Any] | None
    user_turns: UserTurns | None
    redact: Callable[[str], str] | str | None
    store: str | os.PathLike[str] | None
    scope: Name
    embedder: str | None
    run_id: Name
    hold_streams: bool | None
    shadow: bool | None
    holdout: float | None
    disabled: bool | None
    on_review: Callable[[dict[str, Any]], object] | None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        enable_decoding=False, env_prefix="MEMAGENT_", env_ignore_empty=True, frozen=True
    )

    model: Any = None  # a name, or a memory agent
    base_url: str | None = None
    api_key: SecretStr | None = None
    small_model: bool = False
    preset: Any = Preset()  # a preset's name is converted to a `Preset`
    every: Count | None = None
    window: Count = 8
    deadline: Seconds | None = None
    timeout: Seconds = 300
    max_chars: Count | None = None
    max_cost: Annotated[float, Field(ge=0)] = 5.0
    instructions: Annotated[str, Field(max_length=20_000)] = ""
    model_options: dict[str, JsonValue] = {}
    user_turns: UserTurns = "auto"
    redact: ImportString[Callable[[str], str]] | None = None
    store: str = DEFAULT_STORE
    scope: Any = None
    embedder: str | None = None
    run_id: Any = None
    hold_streams: bool = False
    shadow: bool = False
    holdout: Annotated[float, Field(ge=0, le=1)] = 0.0
    disabled: bool = False
    on_review: Callable[[dict[str, Any]], object] | None = None

    @classmethod
    def load(cls, **options: Any) -> Self:
        """Make the settings from keyword arguments, where None means unset.

        A bad setting raises a `SettingsError` whose message is one line.
        """
        for name in options.keys() - cls.model_fields.keys():
            near = difflib.get_close_matches(name, cls.model_fields, n=1)
            raise SettingsError(
                f"unknown setting {name!r}" + (f"; did you mean {near[0]!r}?" if near else "")
            )
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ")
            if not problem["loc"]:
                raise SettingsError(message) from None
            name = str(problem["loc"][0])
            label = name if options.get(name) is not None else f"MEMAGENT_{name.upper()}"
            shown = "…" if name == "api_key" else mask(repr(problem["input"]))
            raise SettingsError(f"{label}={shown}: {message[0].lower()}{message[1:]}") from None

    @property
    def schedule(self) -> Schedule:
        schedule: Schedule = self.preset.schedule(self.every)
        deadline = self.deadline or schedule.deadline
        schedule = replace(schedule, window=self.window, deadline=deadline)
        schedule = replace(schedule, max_chars=self.max_chars or schedule.max_chars)
        return replace(schedule, instructions=self.instructions.strip())

    @property
    def secrets(self) -> tuple[str, ...]:
        return (self.api_key.get_secret_value(),) if self.api_key else ()

    def check_names(self) -> None:
        """Raise if `run_id` or `scope` is a function that needs arguments.

        Callers that have no arguments to pass use this to fail at once, and not inside the agent's call.
        """
        for setting, name in (("run_id", self.run_id), ("scope", self.scope)):
            try:
                if inspect.isfunction(name):
                    inspect.signature(name).bind()
            except TypeError as error:
                raise SettingsError(
                    f"the function given as {setting} must take the call's arguments: {error}"
                ) from None

    @field_validator("model")
    @classmethod
    def _known_back_end(cls, model: object) -> object:
        if isinstance(model, str) and model != "rules" and not _MEMORY_MODEL.fullmatch(model):
            raise ValueError(f"write {':NAME, '.join(_PROVIDERS + _PROGRAMS)}:NAME or rules")
        if not isinstance(model, str | None):
            answer = getattr(model, "answer", None)
            if inspect.isclass(model) or not callable(answer) or inspect.iscoroutinefunction(answer):
                raise ValueError("give a model's name, or an object with a plain method `answer`")
        return model

    @field_validator("preset")
    @classmethod
    def _known_preset(cls, preset: Any) -> Preset:
        if isinstance(preset, Preset):
            return preset
        if not isinstance(preset, str) or preset not in SCHEDULES:
            raise ValueError(f"write one of {', '.join(SCHEDULES)}, or give a Preset")
        return Preset(preset)

    @field_validator("model_options", mode="before")
    @classmethod
    def _json_object(cls, options: object) -> object:
        return json.loads(options) if isinstance(options, str) else options

    @field_validator("base_url")
    @classmethod
    def _http_url(cls, url: str | None) -> str | None:
        if url is not None and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            raise ValueError("write an http or https URL, such as http://localhost:8080/v1")
        return url

    @field_validator("store", mode="before")
    @classmethod
    def _location(cls, store: object) -> str:
        if not isinstance(store, str | os.PathLike) or not (store := os.fspath(store)):
            raise ValueError("write a path, a database URL or :memory:")
        if "://" in store:
            if not re.match(r"(sqlite|postgres(ql)?)(\+\w+)?://", store):
                raise ValueError("only sqlite and postgresql URLs are supported")
            if re.match(r"postgres(ql)?(\+psycopg)?://", store) and not find_spec("psycopg"):
                raise ValueError("a PostgreSQL store needs memagent's extra [postgres]")
            return store
        # The path is resolved now, because an agent may change the working directory while it runs.
        return store if store == ":memory:" else str(Path(store).expanduser().absolute())

    @field_validator("embedder")
    @classmethod
    def _installed(cls, embedder: str | None) -> str | None:
        if embedder and not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
            raise ValueError("hybrid search needs memagent's extra [hybrid]")
        return embedder

    @field_validator("on_review", "redact")
    @classmethod
    def _plain_function(cls, callback: object) -> object:
        if inspect.iscoroutinefunction(callback):
            raise ValueError("it is called from our threads, so it cannot be a coroutine function")
        return callback

    @field_validator("run_id", "scope")
    @classmethod
    def _name_or_function(cls, name: object) -> object:
        if name is not None and not callable(name) and not (isinstance(name, str) and name):
            raise ValueError("write a string, or a function of the decorated function's arguments")
        return name

    @model_validator(mode="before")
    @classmethod
    def _preset_of_the_model(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Use the memory agent's `default_preset` unless a preset is given. `ScriptedMemory` has one."""
        preset = getattr(given.get("model"), "default_preset", None)
        return {"preset": preset} | given if isinstance(preset, str) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.every and self.preset.trigger:
            raise ValueError("every has no meaning with a trigger of your own; unset it, and MEMAGENT_EVERY")
        for name in ("base_url", "small_model"):
            if getattr(self, name) and not isinstance(self.model, str):
                raise ValueError(f"{name} needs a model, such as model='openai:NAME'")
        if self.base_url and self.model.partition(":")[0] in _PROGRAMS:
            raise ValueError(f"{self.model} takes its server from the program's own settings; unset base_url")
        return self


def name_from(name: Name, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Return a setting that is a string or a function of the call's arguments as a string, or "" if unset."""
    value = name(*args, **kwargs) if callable(name) else name
    return "" if value is None else storable(str(value))
