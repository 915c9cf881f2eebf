"""memagent view"""

import html
import os
import re
import webbrowser
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from .._support.text import counted
from ..errors import MemagentError
from ..memory.history import History
from ..settings import Settings
from . import options
from .console import complain
from .help_page import RareOption

if TYPE_CHECKING:
    from sqlalchemy import Connection

_SQLITE = b"SQLite format 3\0"  # how each of its databases begins


def view(
    context: typer.Context,
    runs: Annotated[
        list[str] | None,
        Argument(
            help="The run to open, or the runs to put in the --out file. Name each by its id, the "
            "start of its id, its name, or `last`."
        ),
    ] = None,
    out: Annotated[Path | None, Option(help="Write this HTML file, and serve nothing.")] = None,
    port: Annotated[
        int | None,
        RareOption(
            min=0,
            max=65535,
            help="The port on 127.0.0.1. By default each store has a port that stays the same. 0 takes "
            "a free one.",
        ),
    ] = None,
    limit: Annotated[
        int,
        RareOption(
            min=1,
            help="How many runs a page of the list shows, or how many of the newest go into the --out file.",
        ),
    ] = 200,
    browser: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
    store: options.NearestStore = None,
) -> None:
    """Look at the stored runs in a browser.

    It serves a page on this machine, or with --out writes one HTML file that you can share.

    memagent view --open
    memagent view last --out run.html
    """
    settings = options.settings_of(context)
    if out:
        _write(settings, runs or [], limit, out)
        if browser:
            webbrowser.open(out.resolve().as_uri())
    else:
        _serve(settings, runs or [], limit, port, browser)


def _write(settings: Settings, wanted: list[str], limit: int, out: Path) -> None:
    from ..store import reads
    from ..viewer import page

    with options.opened(settings) as db:
        ids = _resolved(db, wanted) or [summary.run.id for summary in reads.summaries(db, limit + 1)]
        cut = not wanted and len(ids) > limit
        histories = [history for run_id in ids[: len(ids) - cut] if (history := reads.history(db, run_id))]
        contents = _contents(db, histories)
    document = page(histories)
    try:
        if _belongs_to_a_database(out):
            raise MemagentError(f"{out} belongs to a store or another database; give --out a file of its own")
        # As private as the store, until its owner decides to share it.
        if out.is_file():
            out.chmod(0o600)
        with open(out, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(document)
    except OSError as error:
        raise MemagentError(f"cannot write {out}: {error.strerror}") from None
    complain(f"wrote {out}; it holds {contents}, so read it before you share it")
    if cut:
        complain("the store has more runs; raise --limit to include them")


def _belongs_to_a_database(out: Path) -> bool:
    """By what the file holds, so that no link or other spelling of a store's path gets past."""
    main = Path(re.sub(r"-(wal|shm|journal)$", "", os.path.realpath(out)))
    if not main.is_file():
        return False
    with main.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def _contents(db: "Connection", histories: list[History]) -> str:
    from ..store import reads

    recalled = [entry for history in histories for entry in history.entries() if entry.run]
    others = {entry.run for entry in recalled} - {history.run.id for history in histories}
    names = reads.names_of(db, others)
    parts = [f"the full text of {counted(len(histories), 'run')}"]
    if names:
        listed = ", ".join(f"{run} ({name})" if name else run for run, name in names.items())
        parts.append(f"quotes from {counted(len(names), 'other run')}: {listed}")
    if keys := sorted({entry.name for entry in recalled if entry.run in others - names.keys()}):
        parts.append(f"these entries of a scope: {', '.join(keys)}")
    return ", and ".join(parts)


def _serve(settings: Settings, wanted: list[str], limit: int, port: int | None, browser: bool) -> None:
    from ..store.database import Database
    from ..viewer.server import Server

    ids = []
    if wanted or Database(settings.store).exists:  # so that a store which cannot be read is reported here
        with options.opened(settings) as db:
            ids = _resolved(db, wanted)
    if len(ids) > 1:
        raise MemagentError("the local page opens at one run; several can be named only with --out")
    with Server(settings.store, port, limit) as server, ExitStack() as cleanup:
        address = server.address(run=ids[0]) if ids else server.address()
        complain(f"the runs are at {address} (Ctrl-C stops)")
        if browser:
            # Other users can read a command line, so the browser gets a private file that redirects it.
            redirect = Path(cleanup.enter_context(TemporaryDirectory(prefix="memagent-"))) / "open.html"
            redirect.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(address)}">')
            # In a thread, since opening a terminal browser returns only when it quits.
            Thread(target=webbrowser.open, args=[redirect.as_uri()], daemon=True).start()
        server.serve_forever()


def _resolved(db: "Connection", wanted: list[str]) -> list[str]:
    from ..store import reads

    return list(dict.fromkeys(reads.resolve(db, run) for run in wanted))
