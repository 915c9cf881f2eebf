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
from .help_page import RareOption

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
        str | None,
        Option(help="Also check that this model, openai:NAME or anthropic:NAME, acts on the reminder."),
    ] = None,
    agent_base_url: Annotated[
        str | None,
        RareOption(
            help="The address of the agent's server. The default is the memory model's if the provider "
            "is the same."
        ),
    ] = None,
    repeats: Annotated[
        int, RareOption(min=1, help="How many times to make the checks, each time with new values.")
    ] = 1,
    as_json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Check that a deployment can store a fact and remind an agent of it.

    Give it the settings that your agent uses. It exits with 0 if all is healthy, 1 if a check failed, 2 for a
    wrong setting, and 3 if it cannot tell, as when there is no --agent. With no --model, it tests `rules`.
    See docs/scopes.md.

    memagent canary --model anthropic:claude-haiku-4-5 --agent anthropic:claude-sonnet-4-6
    """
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
