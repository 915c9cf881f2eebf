"""memagent serve"""

from typing import Annotated

import typer
from typer import Option

from . import options
from .console import complain, extra
from .help_page import RareOption


@options.with_settings()
def serve(
    context: typer.Context,
    upstream: Annotated[
        str,
        Option(
            envvar="MEMAGENT_UPSTREAM", help="The root URL of the provider that the calls are passed on to."
        ),
    ],
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on. 0 takes a free one.")] = 8787,
    host: Annotated[
        str, RareOption(help="The address to listen on. One that other machines can reach needs a --token.")
    ] = "127.0.0.1",
    token: Annotated[
        str,
        RareOption(
            envvar="MEMAGENT_PROXY_TOKEN",
            help="A secret that callers must send in the header X-Memagent-Token.",
        ),
    ] = "",
) -> None:
    """Run a proxy that gives memory to any agent that calls through it.

    Point the agent's base URL at the proxy. With no --model, each caller's own model is its memory model. See
    docs/your-agent.md.

    memagent serve --upstream https://api.openai.com
    """
    settings = options.settings_of(context)
    with extra("proxy"):
        from memagent.adapters.proxy import server

    server.serve(settings, upstream, host, port, token, lambda url: complain(f"serving {upstream} at {url}"))
