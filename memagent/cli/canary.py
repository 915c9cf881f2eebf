"""memagent canary"""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer
from rich.table import Table
from typer import Option

from ..errors import SettingsError
from ..settings import MODEL_NAME
from . import options
from .console import complain, console, print_json

if TYPE_CHECKING:
    from ..canary.receipt import Receipt

_EXIT_CODES = {"healthy": 0, "failed": 1, "uncertain": 3}


@options.with_settings(
    without=(
        "scope",
        "run_id",
    )
)
def canary(
    context: typer.Context,
    agent: Annotated[
        str | None, Option(help="The model that acts on the reminder: openai:NAME or anthropic:NAME.")
    ] = None,
    agent_base_url: Annotated[
        str | None, Option(help="Its server. By default the memory model's, if the provider is the same.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="How often to make every check, each with new values.")] = 1,
    as_json: Annotated[bool, Option("--json", help="Print the receipt as one JSON object.")] = False,
) -> None:
    """Check the memory path, from a write to an agent's action. Exit 0: healthy, 1: failed, 3: uncertain."""
    from ..canary.agent import Agent
    from ..canary.flight import Flight

    _check_agent(agent, agent_base_url)
    try:
        settings = options.with_model(context)
    except SettingsError as error:  # it would exit with 1, which here says that the deployment is broken
        raise typer.BadParameter(str(error)) from None
    actor = Agent(agent, agent_base_url, settings) if agent else None
    receipt = Flight(settings, actor, repeats, complain).run()
    if as_json:
        print_json(receipt.as_json())
    else:
        _show(receipt)
    raise typer.Exit(_EXIT_CODES[receipt.verdict])


def _check_agent(agent: str | None, url: str | None) -> None:
    if agent is not None and not MODEL_NAME.fullmatch(agent):
        raise typer.BadParameter("write openai:NAME or anthropic:NAME", param_hint="--agent")
    if url is None:
        return
    if not agent:
        raise typer.BadParameter("it needs an --agent", param_hint="--agent-base-url")
    try:
        valid = urlsplit(url).scheme in ("http", "https") and bool(urlsplit(url).hostname)
    except ValueError:
        valid = False
    if not valid:
        raise typer.BadParameter("write an http or https URL", param_hint="--agent-base-url")


def _show(receipt: "Receipt") -> None:
    table = Table("repeat", "check", "result", "seconds", "reason", box=None, pad_edge=False)
    for check in receipt.checks:
        table.add_row(str(check.repeat or ""), check.name, check.result, f"{check.seconds:.2f}", check.reason)
    console().print(table)
    usage, good = receipt.usage, receipt.last_good
    cost = "unknown" if usage["cost"] is None else f"${usage['cost']:.4f}"
    last = f"{datetime.fromtimestamp(good):%Y-%m-%d %H:%M:%S}" if good else "none known"
    print(f"{receipt.verdict}; last good: {last}; model calls: {usage['calls']}; cost: {cost}")
