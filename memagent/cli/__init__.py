"""The `memagent` command."""

import io
import logging
import os
import sys
from importlib import metadata
from typing import Annotated, Any

import typer

from ..errors import MemagentError
from . import ablate, bank, bench, canary, hosts, judging, replay, rules, runs, serve, stats, train, view
from .console import complain, say
from .help_page import Command, Group

_JOBS: dict[str, list[Any]] = {
    "Give a coding agent a memory": [hosts.install, hosts.uninstall, hosts.doctor, rules.rules, rules.mute],
    "See what memory did": [runs.runs, runs.show, stats.stats, view.view],
    "Measure whether it helps": [replay.replay, judging.feedback, judging.outcome],
    "Run it for your own agent": [serve.serve, canary.canary],
    "Compare and train": [ablate.ablate],
    "Started by other programs": [hosts.hook, hosts.mcp],
}

app = typer.Typer(
    name="memagent", cls=Group, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for job, commands in _JOBS.items():
    for command in commands:
        app.command(cls=hosts.HookCommand if command is hosts.hook else Command, rich_help_panel=job)(command)
app.add_typer(bank.app, name="bank", rich_help_panel="See what memory did")
app.add_typer(bench.app, name="bench", rich_help_panel="Compare and train")
app.add_typer(train.app, name="train", rich_help_panel="Compare and train")


def _print_version(asked: bool) -> None:
    if asked:
        say(f"memagent {metadata.version('memagent')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version and exit."),
    ] = False,
) -> None:
    """Remind an LLM agent of what it already learned, at the step where it matters.

    memagent install claude
    memagent replay ~/.claude/projects
    memagent show last
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a run can hold what the terminal cannot show
    logging.basicConfig(format="%(message)s")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except MemagentError as error:
        complain(str(error))
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains at exit
        sys.exit(1)
    except (typer.Abort, KeyboardInterrupt):
        sys.exit(130)
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export the class of its usage errors
            raise
        context = getattr(error, "ctx", None)
        is_group = context and isinstance(context.command, Group)
        hint = f" `{context.command_path} --help` lists the commands." if context and is_group else ""
        complain(error.format_message().replace("Value error, ", "") + hint)
        sys.exit(2)
