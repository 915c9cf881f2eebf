"""memagent hook"""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ..errors import SettingsError
from . import options
from .install import flags_of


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
    for_plugin: Annotated[bool, typer.Option("--for-plugin", hidden=True)] = False,
) -> None:
    """Be a Claude Code hook that you list by hand. Those of `memagent install` are much faster."""
    from memagent.adapters.hosts import HOSTS, client, project, settings_file

    if for_plugin:
        print("exec", shlex.join(settings_file.command(HOSTS["claude"])))
        return
    options.with_model(context)
    flags = flags_of(project.as_by_hand(Path(client.project("claude")), context.params))
    output, faults = client.ask(["claude", *flags], sys.stdin.buffer.read())
    print(faults.decode(), end="", file=sys.stderr)
    if output:
        print(output.decode(), flush=True)
