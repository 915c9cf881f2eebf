"""memagent install, memagent uninstall"""

import difflib
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from .._support.masking import mask
from ..errors import SettingsError
from ..settings import Settings
from . import options
from .console import say

if TYPE_CHECKING:
    from memagent.adapters.hosts.settings_file import SettingsEdit


class HostName(StrEnum):
    claude = "claude"
    codex = "codex"
    gemini = "gemini"
    opencode = "opencode"


Host = Annotated[HostName, Argument(help="The coding agent.", show_default=False)]
User = Annotated[bool, Option("--user", help="For all your projects, and not only this folder.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the change, and do not make it.")]


@options.with_settings(without=("user_turns", "run_id", "disabled"))
def install(context: typer.Context, host: Host, user: User = False, dry_run: DryRun = False) -> None:
    """Give a coding agent a memory. By default: `rules` under `check`, and a scope for the repository."""
    from memagent.adapters.hosts import HOSTS, project, settings_file

    given = context.params
    for name, value in given.items():
        if isinstance(value, str) and mask(value) != value:
            raise SettingsError(f"a secret would be written into a file: set MEMAGENT_{name.upper()} instead")
    flags, chosen = flags_of(given), HOSTS[host]
    settings = project.settings_for(Path.cwd(), project.flags_in(flags))
    change = settings_file.installing(chosen, chosen.settings_file(None if user else Path.cwd()), flags)
    if _made(change, dry_run):
        say(f"{chosen.title} has memagent's hooks in {change.path}", describe(settings, for_all=user))
        say(chosen.after_install, "`memagent doctor` shows whether they fire.")


def uninstall(host: Host, user: User = False, dry_run: DryRun = False) -> None:
    """Take memagent out of a coding agent's settings. The store stays."""
    from memagent.adapters.hosts import HOSTS, client, settings_file

    change = settings_file.uninstalling(HOSTS[host].settings_file(None if user else Path.cwd()))
    if change.before == change.after:
        say(f"{change.path} has no hooks of memagent's")
    elif _made(change, dry_run):
        client.dismiss(host)
        say(f"memagent's hooks are out of {change.path}. The store is as it was.")


def flags_of(given: Mapping[str, Any]) -> list[str]:
    """The settings among a command's parameters, as the installed hook takes them."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in sorted(given.items())
        if name in Settings.model_fields and value is not None and value is not False
    ]


def describe(settings: Settings, *, for_all: bool = False) -> str:
    memory = f"model {settings.model}, preset {settings.preset.base}" + ", shadow" * settings.shadow
    place = f"store {mask(settings.store)}, scope {settings.scope or 'none'}"
    return f"{memory}; {'in this project: ' * for_all}{place}"


def _made(change: "SettingsEdit", dry_run: bool) -> bool:
    if dry_run:
        before, after, name = change.before.splitlines(), change.after.splitlines(), str(change.path)
        lines = [*map(mask, difflib.unified_diff(before, after, name, name, n=1, lineterm=""))]
        say(*(line.expandtabs(4) for line in lines or [f"{name} would not change"]))
    elif change.before != change.after:
        change.apply()
    return not dry_run
