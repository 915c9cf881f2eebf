"""memagent view"""

import os
import webbrowser
from pathlib import Path
from threading import Thread
from typing import Annotated
from urllib.parse import urlencode

import typer
from typer import Argument, Option

from ..errors import MemagentError
from ..settings import Settings
from . import options
from .console import complain


def view(
    context: typer.Context,
    runs: Annotated[
        list[str] | None,
        Argument(help="Runs to put in the file, or the one to open: an id, its start, a name, or 'last'."),
    ] = None,
    out: Annotated[Path | None, Option(help="Write one HTML file to share, and serve nothing.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 takes a free one.")] = 0,
    limit: Annotated[int, Option(min=1, help="How many of the newest runs to list.")] = 200,
    browser: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
    store: options.Store = None,
) -> None:
    """Show the stored runs in a browser: a local page, or with --out one HTML file."""
    from ..store import reads

    settings = options.settings_of(context)
    with options.opened(settings) as db:
        ids = list(dict.fromkeys(reads.resolve(db, run) for run in runs or ()))
        if out and not ids:
            ids = [summary.run.id for summary in reads.summaries(db, limit)]
    if out:
        _write(settings, ids, out, browser)
    elif len(ids) > 1:
        raise MemagentError("the local page opens at one run; several can be named only with --out")
    else:
        _serve(settings, f"#{urlencode({'run': ids[0]})}" if ids else "", port, limit, browser)


def _write(settings: Settings, ids: list[str], out: Path, browser: bool) -> None:
    from ..store import reads
    from ..viewer import page

    with options.opened(settings) as db:
        histories = [history for run_id in ids if (history := reads.history(db, run_id))]
    html = page(histories)
    try:
        # As private as the store, until its owner decides to share it.
        with open(out, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(html)
    except OSError as error:
        raise MemagentError(f"cannot write {out}: {error.strerror}") from None
    count = f"{len(histories)} run{'' if len(histories) == 1 else 's'}"
    complain(f"wrote {out}; it holds the full text of {count}, so read it before you share it")
    if browser:
        webbrowser.open(out.resolve().as_uri())


def _serve(settings: Settings, fragment: str, port: int, limit: int, browser: bool) -> None:
    from ..store.database import Database
    from ..viewer.server import Server

    with Server(Database(settings.store, patience=30), port, limit) as server:
        complain(f"the runs are at {server.url}{fragment} (Ctrl-C stops)")
        if browser:  # in a thread, since opening a terminal browser returns only when it quits
            Thread(target=webbrowser.open, args=[server.url + fragment], daemon=True).start()
        server.serve_forever()
