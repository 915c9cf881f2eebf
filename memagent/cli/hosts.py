"""The commands for coding agents: `memagent install`, `uninstall`, `doctor`, `hook` and `mcp`."""

import difflib
import shlex
import sys
import time
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from .._support.masking import mask
from ..errors import SettingsError
from ..settings import Settings
from ..store.control import Store
from ..store.location import is_path
from . import options
from .console import extra, say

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
    flags, chosen = _flags_of(given), HOSTS[host]
    settings = project.settings_for(Path.cwd(), project.flags_in(flags))
    change = settings_file.installing(chosen, chosen.settings_file(None if user else Path.cwd()), flags)
    if _made(change, dry_run):
        say(f"{chosen.title} has memagent's hooks in {change.path}", _describe(settings, for_all=user))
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


def doctor() -> None:
    """Say which coding agents have memagent here, how it is set, when its hooks fired, and what is wrong."""
    from memagent.adapters.hosts import HOSTS
    from memagent.adapters.hosts.diagnosis import diagnose

    found = [diagnose(host, Path.cwd()) for host in HOSTS.values()]
    for one in found:
        say(f"{one.host.title}: {', '.join(one.places) or 'not installed'}")
        if one.settings:
            say(f"  {_describe(one.settings)}")
        for event, at in one.fired.items():
            say(f"  {event:<20} {_when(at)}")
        if one.fault:
            say(f"  last fault, {_when(one.fault[1])}: {one.fault[0]}")
        say(*(f"  wrong: {mask(problem)}" for problem in one.problems))
    if not any(one.places for one in found):
        say(f"To begin: memagent install {'|'.join(HOSTS)}")
    if any(one.problems for one in found):
        raise SystemExit(1)


def _when(at: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at)) if at else "not since this machine started"


class HookCommand(TyperCommand):
    """A usage error exits with 1. To Claude Code, the usual 2 means "block the prompt, stop the agent"."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if not hasattr(error, "format_message"):
                raise
            raise SettingsError(error.format_message()) from None


@options.with_settings(without=("user_turns",))
def hook(
    context: typer.Context,
    for_plugin: Annotated[bool, Option("--for-plugin", hidden=True)] = False,
) -> None:
    """Be a Claude Code hook that you list by hand. Those of `memagent install` are much faster."""
    from memagent.adapters.hosts import HOSTS, client, project, settings_file

    if for_plugin:
        print("exec", shlex.join(settings_file.command(HOSTS["claude"])))
        return
    options.with_model(context)
    flags = _flags_of(project.as_by_hand(Path(client.project("claude")), context.params))
    output, faults = client.ask(["claude", *flags], sys.stdin.buffer.read())
    print(faults.decode(), end="", file=sys.stderr)
    if output:
        print(output.decode(), flush=True)


def mcp(scope: options.Scope = None, store: options.Store = None, embedder: options.Embedder = None) -> None:
    """Let an MCP client search and list a scope, over standard input and output. It can change nothing.

    By default the store and the scope are those that `memagent install` gives to this repository.
    """
    from memagent.adapters.hosts import project

    with extra("mcp"):
        from memagent.adapters.mcp_server import server

    store = str(Path(store).expanduser().absolute()) if store and is_path(store) else store
    given = {"scope": scope, "store": store, "embedder": embedder}
    settings = project.settings_for(Path.cwd(), {name: value for name, value in given.items() if value})
    server(Store(settings.store, embedder=settings.embedder), settings.scope).run()


def _flags_of(given: Mapping[str, Any]) -> list[str]:
    """Turn the settings among a command's parameters into the flags that the installed hook takes."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in sorted(given.items())
        if name in Settings.model_fields and value is not None and value is not False
    ]


def _describe(settings: Settings, *, for_all: bool = False) -> str:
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
