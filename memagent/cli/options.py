"""The flags that commands share: the settings, and those by which `runs` and `stats` select runs."""

import inspect
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import update_wrapper
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from ..errors import StoreError
from ..settings import DEFAULT_STORE, TENANT_MARK, Settings
from .console import complain

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from ..store.selection import Selection


def _nearest_store(given: str | None) -> str | None:
    """If no store is named and this folder has none, return the one at the top of the repository."""
    if given is not None or os.environ.get("MEMAGENT_STORE") or Path(DEFAULT_STORE).exists():
        return given
    from memagent.adapters.hosts.project import main_checkout

    at_the_top = main_checkout(Path.cwd()) / DEFAULT_STORE
    return str(at_the_top) if at_the_top.exists() else None


NearestStore = Annotated[
    str | None,
    Option(
        callback=_nearest_store,
        help="A path or a database URL. The default is .memagent/store.db, here or else at the top of the "
        "repository.",
    ),
]
Store = Annotated[
    str | None, Option(help="A path, a database URL or :memory:. The default is .memagent/store.db.")
]
Scope = Annotated[str | None, Option(help="A name under which lasting entries outlive a run.")]
Embedder = Annotated[
    str | None, Option(help="An ONNX embedder, on the hub or in a folder, for hybrid search.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]

_FLAGS: dict[str, Any] = {
    "model": Annotated[
        str | None,
        Option(help="The memory model: PROVIDER:NAME, such as openai:NAME or claude-code:NAME, or rules."),
    ],
    "base_url": Annotated[str | None, Option(help="The memory model's server, if it is not the provider's.")],
    "small_model": Annotated[
        bool | None,
        Option("--small-model", help="The memory model only chooses among words that code has found."),
    ],
    "preset": Annotated[str | None, Option(help="check (the default), standard, lean or paper.")],
    "every": Annotated[int | None, Option(help="Steps between reviews.")],
    "window": Annotated[
        int | None, Option(help="The least number of recent steps that a review reads in full.")
    ],
    "deadline": Annotated[float | None, Option(help="Seconds that a live agent waits for a review.")],
    "timeout": Annotated[float | None, Option(help="Seconds after which a memory call is given up.")],
    "max_chars": Annotated[int | None, Option(help="The longest reminder.")],
    "max_cost": Annotated[
        float | None, Option(help="US dollars a run, after which `rules` takes over. The default is 5.")
    ],
    "user_turns": Annotated[
        str | None, Option(help="Who writes the later user messages: auto, user or tool.")
    ],
    "store": Store,
    "scope": Scope,
    "embedder": Embedder,
    "run_id": Annotated[str | None, Option(help="A name for the run.")],
    "instructions": Annotated[
        str | None, Option(help="Your own words for the memory model, added to its prompt.")
    ],
    "model_options": Annotated[
        str | None, Option(help="A JSON object that is merged into each memory call.")
    ],
    "redact": Annotated[
        str | None, Option(help="MODULE:FUNCTION, from text to text, applied before anything is kept.")
    ],
    "hold_streams": Annotated[
        bool | None, Option("--hold-streams", help="Also hold a streamed reply's text until it is checked.")
    ],
    "shadow": Annotated[bool | None, Option("--shadow", help="Review and record, but never remind.")],
    "holdout": Annotated[
        float | None, Option(help="The share of runs in which memory stays silent, such as 0.1.")
    ],
    "disabled": Annotated[bool | None, Option("--disabled", help="Do not review.")],
}

Command = Callable[..., None]
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_WHEN = "an age such as 30m, 12h, 7d or 2w, or a local date such as 2026-01-31"


def with_settings(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each setting. It reads them with `settings_of`."""
    flags = {name: flag for name, flag in _FLAGS.items() if name not in without}

    def decorate(command: Command) -> Command:
        def run(**given: Any) -> None:
            command(**{name: value for name, value in given.items() if name not in flags})

        own = inspect.signature(command)
        more = (
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            for name, flag in flags.items()
        )
        update_wrapper(run, command)
        run.__dict__["__signature__"] = own.replace(parameters=[*own.parameters.values(), *more])
        run.__annotations__ = command.__annotations__ | flags
        return run

    return decorate


def settings_of(context: typer.Context, **fixed: Any) -> Settings:
    flags = {name: value for name, value in context.params.items() if name in Settings.model_fields}
    return Settings.load(**{name: None if value is False else value for name, value in flags.items()} | fixed)


def with_model(context: typer.Context) -> Settings:
    """For a command that has no agent whose model it could borrow."""
    if (settings := settings_of(context)).model:
        return settings
    complain(
        "no --model given, so the memory agent is `rules`, which uses no model and only matches patterns"
    )
    return settings_of(context, model="rules")


@contextmanager
def opened(settings: Settings) -> Iterator["Connection"]:
    """A transaction on a store that exists already."""
    from ..store.database import Database

    database = Database(settings.store, patience=30)
    if not database.exists:
        raise StoreError(f"there is no store at {database.location}; nothing has run here, or pass --store")
    with database.transaction() as db:
        yield db


def _moment(given: str) -> float:
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", given):
        return time.time() - float(age[1]) * _UNITS[age[2]]
    try:
        return datetime.fromisoformat(given).timestamp()
    except (ValueError, OverflowError, OSError):
        raise typer.BadParameter(f"{given!r} is not {_WHEN}") from None


InScope = Annotated[str | None, Option("--scope", help="Only this scope's runs; '' is for those with none.")]
Since = Annotated[
    float | None, Option(parser=_moment, metavar="WHEN", help=f"Only runs that started since {_WHEN}.")
]
Until = Annotated[
    float | None, Option(parser=_moment, metavar="WHEN", help="Only runs that started before then.")
]


def selection(db: "Connection", scope: str | None, since: float | None, until: float | None) -> "Selection":
    """Select runs by these flags. A scope's name also stands for those of the proxy's callers under it."""
    from ..store import reads
    from ..store.selection import Selection

    if scope is None:
        return Selection(since=since, until=until)
    callers = [name for name in reads.scope_names(db) if scope and name.startswith(scope + TENANT_MARK)]
    return Selection(scopes=(scope, *callers), since=since, until=until)
