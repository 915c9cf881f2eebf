"""memagent serve"""

from typing import Annotated

import typer
from typer import Option

from . import options
from .console import complain, extra


@options.with_settings()
def serve(
    context: typer.Context,
    upstream: Annotated[str, Option(envvar="MEMAGENT_UPSTREAM", help="The provider's root URL.")],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8787,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str, Option(envvar="MEMAGENT_PROXY_TOKEN", help="Callers send it as X-Memagent-Token.")
    ] = "",
) -> None:
    """Serve a proxy that gives a memory agent to any agent. With no --model it borrows each caller's."""
    settings = options.settings_of(context)
    with extra("proxy"):
        from memagent.adapters.proxy import server

    server.serve(settings, upstream, host, port, token, lambda url: complain(f"serving {upstream} at {url}"))
