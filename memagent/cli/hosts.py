"""The commands for coding agents: `memagent install`, `uninstall`, `doctor`, `hook` and `mcp`."""

import difflib
import os
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from .._support.masking import mask
from ..errors import MemagentError, SettingsError
from ..settings import Settings
from ..store.control import Store
from ..store.location import is_path
from . import options
from .console import dollars, extra, say
from .help_page import Command
from .model_choice import choose_model, what_to_expect

if TYPE_CHECKING:
    from memagent.adapters.hosts.settings_file import SettingsEdit


class HostName(StrEnum):
    claude = "claude"
    codex = "codex"
    gemini = "gemini"
    opencode = "opencode"


HostArgument = Annotated[
    HostName, Argument(help="The coding agent: claude, codex, gemini or opencode.", show_default=False)
]
User = Annotated[
    bool, Option("--user", help="Change your settings for all projects, and not only for this one.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Show the change, and do not make it.")]
Shared = Annotated[
    bool, Option("--shared", help="Change the team's hook, which has no personal path and can be committed.")
]


@options.with_settings(without=("user_turns", "run_id", "disabled"))
def install(
    context: typer.Context,
    host: HostArgument,
    user: User = False,
    shared: Shared = False,
    dry_run: DryRun = False,
) -> None:
    """Add memagent to a coding agent in this project.

    In a terminal, it asks which memory model to use, unless you give --model. Elsewhere the default is
    `rules`, which calls no model. What is learned lasts from one conversation to the next, in the scope
    `project`. See docs/coding-agents.md.

    memagent install claude
    memagent install codex --model openai:gpt-5.4-mini
    """
    from memagent.adapters.hosts import HOSTS, project, settings_file

    chosen, folder, flags = HOSTS[host], Path.cwd(), _flags_of(context.params)
    _check_flags(context.params, shared=shared)
    common, personal = chosen.settings_file(None if user else folder), chosen.personal_file(folder)
    path = common if user or shared or not personal else personal
    listed, moves = [*settings_file.installed(chosen, common).values()], []
    if path != common:  # an earlier release put the personal hook into the team's file
        flags = flags or next((hook.flags for hook in listed if not hook.is_shared), [])
        moves = [settings_file.uninstalling(common, shared=False)]
    elif not (user or shared) and any(hook.is_shared for hook in listed):
        kept = f"{common} has the team's hook, and {chosen.title} has no personal file for a project"
        if flags:
            raise SettingsError(f"{kept}: add --user for hooks of your own, or --shared to change the team's")
        say(
            f"{kept}.", "Nothing was changed. For hooks of your own, which then run in its place, add --user."
        )
        return
    if not (user or shared) and project.is_tracked(path, folder):
        raise SettingsError(
            f"git tracks {path}, so your own paths were not written into it: "
            "add --user for hooks of your own, or --shared for hooks that the team can commit"
        )
    settings = project.settings_for(folder, project.flags_in(flags))
    settings_file.installing(chosen, path, flags)  # a file that cannot be read is named before any question
    has_model = "model" in project.flags_in(flags) or os.environ.get("MEMAGENT_MODEL")
    if not (has_model or shared or dry_run) and _in_terminal():
        flags = [*flags, f"--model={choose_model(chosen.name, chosen.title)}"]
        settings = project.settings_for(folder, project.flags_in(flags))
    if not _made([settings_file.installing(chosen, path, flags, shared=shared), *moves], dry_run):
        return
    in_git = not user and project.set_ignored(path, folder, ignored=not shared)
    say(f"{chosen.title} has memagent's hooks in {path}", _describe(settings, for_all=user))
    say(*(f"The older hooks were moved out of {move.path}." for move in moves if move.before != move.after))
    if shared:
        say("Commit that file. The hooks run for each colleague who has `memagent` on the PATH.")
    elif not user and path != personal:
        holds = "That file now holds your own paths" + ", so git ignores it in this clone" * in_git
        say(f"{holds}. For hooks that a team can commit, add --shared.")
    say(chosen.after_install, "`memagent doctor` shows whether they run.", "", *what_to_expect(settings))


def uninstall(
    host: HostArgument, user: User = False, shared: Shared = False, dry_run: DryRun = False
) -> None:
    """Take memagent out of a coding agent's settings.

    It removes your own hooks, or the team's if you have none. The store stays as it is.

    memagent uninstall claude
    """
    from memagent.adapters.hosts import HOSTS, client, project, settings_file

    chosen, folder = HOSTS[host], Path.cwd()
    paths = (
        [chosen.settings_file(None)] if user else [chosen.personal_file(folder), chosen.settings_file(folder)]
    )

    def changes(*, shared: bool) -> list["SettingsEdit"]:
        edits = (settings_file.uninstalling(path, shared=shared) for path in paths if path)
        return [edit for edit in edits if edit.before != edit.after]

    if not (edits := ([] if shared else changes(shared=False)) or changes(shared=True)):
        say(f"{paths[-1]} has none of memagent's hooks")
    elif _made(edits, dry_run):
        client.dismiss(host)
        if not user:  # a host's personal file stays ignored, since it may hold other settings of the user's
            project.set_ignored(chosen.settings_file(folder), folder, ignored=False)
        say(*(f"memagent's hooks are out of {edit.path}. The store is as it was." for edit in edits))
        say(
            *(
                f"The team's hook in {left.path} still runs; --shared takes it out."
                for left in changes(shared=True)
            )
        )


def doctor() -> None:
    """Check that the hooks work here, and say what is wrong.

    It lists the coding agents that have memagent, their settings, and when each hook last ran. It makes one
    short call to each memory model that is in use.

    memagent doctor
    """
    from memagent.adapters.hosts import HOSTS
    from memagent.adapters.hosts.diagnosis import diagnose, try_model

    found = [diagnose(host, Path.cwd()) for host in HOSTS.values()]
    tried: set[tuple[str, str | None]] = {("rules", None)}
    for one in found:
        say(f"{one.host.title}: {', '.join(one.places) or 'memagent is not installed'}")
        if one.settings:
            say(f"  {_describe(one.settings)}")
        for event, at in one.fired.items():
            say(f"  {event:<20} {_when(at)}")
        if one.fired and not any(one.fired.values()):
            say(f"  If you have used {one.host.title} here, check that it trusts this folder and its hooks.")
        if one.fault:
            say(f"  last fault, {_when(one.fault[1])}: {one.fault[0]}")
        if one.settings and (model := (one.settings.model, one.settings.base_url)) not in tried:
            tried.add(model)
            try:
                usage = try_model(one.settings)
                cost = f" and cost {dollars(usage.cost)}" * bool(usage.cost)
                say(f"  a memory call worked: it took {usage.seconds:.1f} s{cost}")
            except MemagentError as error:
                one.problems.append(str(error))
        say(*(f"  wrong: {mask(problem)}" for problem in one.problems))
    if not any(one.places for one in found):
        say(f"To begin: memagent install {'|'.join(HOSTS)}")
    if any(one.problems for one in found):
        raise SystemExit(1)


def _when(at: float | None) -> str:
    return (
        time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))
        if at
        else "has not run since this machine started"
    )


class HookCommand(Command):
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
    host: Annotated[
        HostName, Argument(help="The coding agent: claude, codex, gemini or opencode.")
    ] = HostName.claude,
    for_plugin: Annotated[bool, Option("--for-plugin", hidden=True)] = False,
) -> None:
    """Handle one event of a coding agent, which runs this itself.

    `memagent install HOST --shared` writes this command into the coding agent's settings.

    memagent hook claude
    """
    from memagent.adapters.hosts import HOSTS, client, settings_file

    if for_plugin:
        print("exec", shlex.join(settings_file.command(HOSTS["claude"])))
    else:  # the installed command gets there without loading the package; see _memagent_command.py
        raise typer.Exit(client.shared_hook([host.value, *_flags_of(context.params)]))


def mcp(scope: options.Scope = None, store: options.Store = None, embedder: options.Embedder = None) -> None:
    """Let an MCP client search and list what is remembered.

    It serves over standard input and output, and can change nothing. By default the store and the scope are
    those that `memagent install` gives to this repository.

    memagent mcp --scope project
    """
    from memagent.adapters.hosts import project

    with extra("mcp"):
        from memagent.adapters.mcp_server import server

    store = str(Path(store).expanduser().absolute()) if store and is_path(store) else store
    given = {"scope": scope, "store": store, "embedder": embedder}
    settings = project.settings_for(Path.cwd(), {name: value for name, value in given.items() if value})
    server(Store(settings.store, embedder=settings.embedder), settings.scope).run()


def _in_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _check_flags(given: Mapping[str, Any], *, shared: bool) -> None:
    """Refuse what must not be written into a settings file."""
    if shared and given["user"]:
        raise SettingsError("--shared is for a project's file and --user for your own: give one of them")
    for name, value in given.items():
        if isinstance(value, str) and mask(value) != value:
            raise SettingsError(f"a secret would be written into a file: set MEMAGENT_{name.upper()} instead")
        if shared and name in ("store", "embedder") and value and Path(value).is_absolute():
            raise SettingsError(f"a shared hook holds no personal path: give --{name} as a relative one")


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


def _made(changes: Sequence["SettingsEdit"], dry_run: bool) -> bool:
    for change in (change for change in changes if change.before != change.after):
        if dry_run:
            before, after, name = change.before.splitlines(), change.after.splitlines(), str(change.path)
            lines = difflib.unified_diff(before, after, name, name, n=1, lineterm="")
            say(*(mask(line).expandtabs(4) for line in lines))
        else:
            change.apply()
    if dry_run and all(change.before == change.after for change in changes):
        say(f"{changes[0].path} would not change")
    return not dry_run
