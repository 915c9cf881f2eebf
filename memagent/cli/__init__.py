"""The `memagent` command."""

import io
import logging
import os
import sys

import typer

from ..errors import MemagentError
from . import ablate, bank, bench, canary, hosts, judging, replay, rules, runs, serve, stats, train, view
from .console import complain

app = typer.Typer(
    name="memagent",
    help="A memory agent beside your agent: it recalls what was learned, at the step where it matters.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(replay.replay)
app.command()(runs.runs)
app.command()(runs.show)
app.command()(stats.stats)
app.command()(judging.feedback)
app.command()(judging.outcome)
app.command()(view.view)
app.command()(hosts.install)
app.command()(hosts.uninstall)
app.command()(hosts.doctor)
app.command()(rules.rules)
app.command()(rules.mute)
app.command()(hosts.mcp)
app.command(cls=hosts.HookCommand)(hosts.hook)
app.command()(serve.serve)
app.command()(canary.canary)
app.command()(ablate.ablate)
app.add_typer(bank.app, name="bank")
app.add_typer(bench.app, name="bench")
app.add_typer(train.app, name="train")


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
        complain(error.format_message())
        sys.exit(2)
