"""The flags that commands share: the settings, and those by which `runs` and `stats` select runs."""

import inspect
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial, update_wrapper
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from ..errors import StoreError
from ..settings import DEFAULT_STORE, TENANT_MARK, Settings
from .console import complain
from .help_page import RARE_SETTINGS, SETTINGS, RareOption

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
        help="Where runs are kept: a SQLite file or a PostgreSQL URL. The default is .memagent/store.db, "
        "here or else at the top of the repository.",
    ),
]
_EMBEDDER = (
    "Make searches find by meaning too, with this ONNX model: a name on the Hugging Face hub, or a folder."
)

Store = Annotated[
    str | None,
    Option(
        help="Where runs are kept: a SQLite file, a PostgreSQL URL or :memory:. The default is "
        ".memagent/store.db."
    ),
]
Scope = Annotated[
    str | None, Option(help="The scope to use. The default is the one that this project's hooks use.")
]
Embedder = Annotated[str | None, RareOption(help=_EMBEDDER)]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]

_Setting = partial(Option, rich_help_panel=SETTINGS)
_RareSetting = partial(Option, rich_help_panel=RARE_SETTINGS)
_FLAGS: dict[str, Any] = {
    "model": Annotated[
        str | None,
        _Setting(
            help="The memory model, as PROVIDER:NAME, such as anthropic:claude-haiku-4-5. `rules` "
            "calls no model and only matches patterns."
        ),
    ],
    "base_url": Annotated[
        str | None,
        _RareSetting(help="The address of the memory model's server. The default is the provider's."),
    ],
    "small_model": Annotated[
        bool | None,
        _RareSetting(
            "--small-model",
            help="Set this for a memory model of a few billion parameters. It then only chooses among "
            "words that code has found.",
        ),
    ],
    "preset": Annotated[
        str | None,
        _Setting(
            help="When the memory model is asked: check (the default) before a draft that cannot be "
            "undone, standard before every step, lean in the background, or paper as in the "
            "paper."
        ),
    ],
    "every": Annotated[
        int | None, _RareSetting(help="The number of steps between reviews. By default the preset decides.")
    ],
    "window": Annotated[
        int | None,
        _RareSetting(help="The least number of recent steps that a review reads in full. The default is 8."),
    ],
    "deadline": Annotated[
        float | None,
        _RareSetting(help="The most seconds that the agent waits for a review. The default is 20."),
    ],
    "timeout": Annotated[
        float | None,
        _RareSetting(
            help="The seconds after which a call to the memory model is given up. The default is 300."
        ),
    ],
    "max_chars": Annotated[
        int | None,
        _RareSetting(help="Withhold a reminder that has more characters than this. The default is 600."),
    ],
    "max_cost": Annotated[
        float | None,
        _Setting(
            help="The US dollars that memory may spend on one run, after which `rules` takes over. The "
            "default is 5."
        ),
    ],
    "user_turns": Annotated[
        str | None,
        _RareSetting(
            help="Who writes the user messages after the task: `tool` if they hold command output, "
            "`user` if only people do, or `auto` (the default)."
        ),
    ],
    "store": Store,
    "scope": Annotated[
        str | None, _Setting(help="A name, such as a customer's, under which entries outlive the run.")
    ],
    "embedder": Annotated[str | None, _RareSetting(help=_EMBEDDER)],
    "run_id": Annotated[str | None, _RareSetting(help="A name for the run, such as your own id for a chat.")],
    "instructions": Annotated[
        str | None, _Setting(help='Your own words for the memory model, such as "Never store health data."')
    ],
    "model_options": Annotated[
        str | None, _RareSetting(help="A JSON object that is merged into each call to the memory model.")
    ],
    "redact": Annotated[
        str | None,
        _RareSetting(
            help="A function, as MODULE:FUNCTION, that takes personal data out of a text before it is "
            "stored or sent to the memory model."
        ),
    ],
    "hold_streams": Annotated[
        bool | None,
        _RareSetting(
            "--hold-streams",
            help="Also hold a streamed reply's text until it is checked, and not only its tool calls.",
        ),
    ],
    "shadow": Annotated[
        bool | None, _Setting("--shadow", help="Review and record, but never remind the agent.")
    ],
    "holdout": Annotated[
        float | None,
        _RareSetting(
            help="The share of runs in which memory stays silent, such as 0.1, so that you can compare "
            "pass rates. The default is 0."
        ),
    ],
    "disabled": Annotated[bool | None, _RareSetting("--disabled", help="Review nothing and record nothing.")],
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
    complain("no --model given, so `rules` reviews the runs: it calls no model and only matches patterns")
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


InScope = Annotated[
    str | None,
    Option("--scope", help="Take only the runs of this scope. Give '' for the runs that have none."),
]
since_flag = partial(
    Option, parser=_moment, metavar="WHEN", help=f"Take only the runs that started since {_WHEN}."
)
until_flag = partial(since_flag, help="Take only the runs that started before this age or date.")
Since = Annotated[float | None, since_flag()]
Until = Annotated[float | None, until_flag()]


def selection(db: "Connection", scope: str | None, since: float | None, until: float | None) -> "Selection":
    """Select runs by these flags. A scope's name also stands for those of the proxy's callers under it."""
    from ..store import reads
    from ..store.selection import Selection

    if scope is None:
        return Selection(since=since, until=until)
    callers = [name for name in reads.scope_names(db) if scope and name.startswith(scope + TENANT_MARK)]
    return Selection(scopes=(scope, *callers), since=since, until=until)
