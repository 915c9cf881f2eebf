"""`memagent bank` lists, searches, corrects, copies and erases the entries of a scope."""

import sys
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column, Table
from typer import Argument, Option

from .._support.text import counted, printable
from ..errors import MemagentError, RecordingError
from ..recordings import decoding
from ..settings import TENANT_MARK
from ..store.control import Store
from ..wire.shapes import Json
from . import options
from .console import complain, console, excerpt, print_json, say
from .help_page import Command, Group, RareOption

app = typer.Typer(
    cls=Group,
    help="""Look at, correct and erase what is remembered across runs.

A scope is a name, such as a customer's, under which entries outlive a run. See docs/scopes.md.

memagent bank list --scope shop/ann""",
)

Scope = Annotated[str, Option(envvar="MEMAGENT_SCOPE", help="The scope's name, as `bank scopes` lists it.")]
Key = Annotated[
    str,
    Argument(
        help="The entry's key, as `bank list` shows it. Write KEY@CONTEXT for only one of a key's contexts."
    ),
]
Yes = Annotated[bool, Option("--yes", help="Erase without asking first.")]


@app.command(cls=Command)
def scopes(store: options.NearestStore = None) -> None:
    """List the scopes in the store.

    memagent bank scopes
    """
    say(*Store(store).scopes())


@app.command("list", cls=Command)
def list_(scope: Scope, as_json: options.AsJson = False, store: options.NearestStore = None) -> None:
    """List the entries that hold now in a scope.

    memagent bank list --scope shop/ann
    """
    opened = Store(store)
    _print(opened.entries(_known(opened, scope)), as_json)


@app.command(cls=Command)
def search(
    query: Annotated[list[str], Argument(help="The words to look for. There is no query syntax.")],
    scope: Scope,
    limit: Annotated[
        int, Option(min=1, max=1000, help="List at most this many entries, and this many passages of steps.")
    ] = 10,
    as_json: options.AsJson = False,
    embedder: options.Embedder = None,
    store: options.NearestStore = None,
) -> None:
    """Search a scope's entries and the steps of its runs.

    memagent bank search delivery address --scope shop/ann
    """
    opened = Store(store, embedder=embedder)
    _print(found := opened.search(_known(opened, scope), " ".join(query), limit=limit), as_json)
    if not (found or as_json):
        complain("nothing matches")


@app.command(cls=Command)
def history(
    key: Key, scope: Scope, as_json: options.AsJson = False, store: options.NearestStore = None
) -> None:
    """List every version of an entry.

    memagent bank history address --scope shop/ann
    """
    opened = Store(store)
    if not (versions := opened.history(_known(opened, scope), key)):
        raise MemagentError(f"the scope {scope!r} has no entry {key!r}")
    _print(versions, as_json)


@app.command("set", cls=Command)
def set_(
    key: Key,
    text: Annotated[str, Argument(help="The entry's new text.")],
    scope: Scope,
    as_json: options.AsJson = False,
    store: options.NearestStore = None,
) -> None:
    """Add or correct an entry, so that no memory model can change it.

    memagent bank set address "Deliver to 4 Elm Road, Leeds." --scope shop/ann
    """
    opened = Store(store)
    _print([opened.set(_to_write(opened, scope), key, text)], as_json)


@app.command(cls=Command)
def export(scope: Scope, store: options.NearestStore = None) -> None:
    """Print every version of a scope's entries, as one JSON object a line.

    memagent bank export --scope shop/ann
    """
    opened = Store(store)
    _print(opened.export(_known(opened, scope)), as_json=True)


@app.command("import", cls=Command)
def import_(
    scope: Scope,
    file: Annotated[
        Path, Argument(help="The file that `bank export` wrote, or - for standard input.", readable=False)
    ] = Path("-"),
    store: options.NearestStore = None,
) -> None:
    """Add the entries that `bank export` printed to a scope.

    If one line is wrong, nothing is added.

    memagent bank import ann.jsonl --scope shop/ann
    """
    exported = decoding.load(file)
    if exported.skipped:  # without the line of a correction, the value that it replaced would be live again
        raise RecordingError(f"{exported.skipped[0]}; nothing was imported")
    entries = [entry for _, entry in exported.records]
    opened = Store(store)
    added = opened.import_(_to_write(opened, scope), entries)
    complain(
        f"added {added:,} of {counted(len(entries), 'entry', 'entries')}"
        + "; the scope had the rest" * (added < len(entries))
    )


@app.command(cls=Command)
def forget(
    key: Key,
    scope: Scope,
    also: Annotated[
        list[str] | None,
        RareOption(
            help="Also erase this word, although the scope uses it elsewhere too. Repeat the flag for "
            "each word."
        ),
    ] = None,
    in_others: Annotated[
        bool,
        RareOption(
            "--in-others", help="Also take the fact's values out of the other entries that hold them."
        ),
    ] = False,
    yes: Yes = False,
    store: options.NearestStore = None,
) -> None:
    """Erase one fact from a scope.

    This erases the entry, and its addresses, numbers, names and ids wherever the scope holds them. It first
    shows what will change, and asks.

    memagent bank forget address --scope shop/ann
    """
    opened = Store(store)
    erase_fact = partial(opened.erase_fact, _known(opened, scope), key, also=also or ())
    if not yes:
        planned = erase_fact(in_others=in_others, dry_run=True)
        _tell(planned, "This will erase")
        _list_others(planned, "These other entries hold some of that:")
        _confirm(f"Erase {key!r} from the scope {scope!r}", yes)
        if planned["others"] and not in_others:
            in_others = _agrees("Change those other entries too")
    done = erase_fact(in_others=in_others)
    _tell(done, "Erased")
    kept = "These other entries hold some of that, and stay as they are. Forget each, or correct it:"
    _list_others(done, "These other entries were changed:" if in_others else kept, changed=in_others)


@app.command(cls=Command)
def erase(
    scope: Annotated[str | None, Option(help="Erase this scope, with all its entries and runs.")] = None,
    run: Annotated[
        str | None,
        Option(
            help="Erase this run, with the runs that branched from it and the entries that came from them."
        ),
    ] = None,
    yes: Yes = False,
    store: options.NearestStore = None,
) -> None:
    """Erase a whole scope or a whole run.

    memagent bank erase --scope shop/ann
    """
    if (scope is None) == (run is None):
        raise MemagentError("name either a --scope or a --run")
    opened = Store(store)
    scope = scope and _known(opened, scope)
    _confirm(f"Erase the {'scope' if run is None else 'run'} {scope or run!r}", yes)
    erased = opened.erase_scope(scope or "") if run is None else opened.erase_run(run)
    complain(
        f"erased the scope and its {counted(erased, 'run')}"
        if run is None
        else f"erased {counted(erased, 'run')}"
    )


@app.command(cls=Command)
def prune(
    days: Annotated[float, Option(min=0, help="Erase what is more than this many days old.")],
    scope: Annotated[
        str | None,
        Option(envvar="MEMAGENT_SCOPE", help="Erase only in this scope. The default is the whole store."),
    ] = None,
    yes: Yes = False,
    store: options.NearestStore = None,
) -> None:
    """Erase old runs and old versions of entries.

    memagent bank prune --days 90
    """
    opened = Store(store)
    scope = scope and _known(opened, scope)
    age, place = f"{days:g} day{'s' * (days != 1)}", f"the scope {scope!r}" if scope else "the store"
    _confirm(f"Erase all that is older than {age} from {place}", yes)
    counts = opened.prune(days, scope=scope)
    complain(f"erased {counted(counts['runs'], 'run')} and {counted(counts['entries'], 'entry version')}")


def _known(store: Store, scope: str, *, may_be_new: bool = False) -> str:
    """The proxy keeps scopes apart by key. If only one caller has used the name, that one is meant."""
    names = store.scopes()
    callers = [name for name in names if name.rpartition(TENANT_MARK)[0] == scope]
    if scope in names or not callers:
        if callers:
            complain(f"callers of the proxy have scopes of that name too: {', '.join(callers)}")
        elif scope not in names and not may_be_new:
            complain(f"the store has no scope {scope!r}")
        return scope
    if len(callers) > 1:
        raise MemagentError(f"several callers of the proxy have that scope; name one of {', '.join(callers)}")
    return callers[0]


def _to_write(store: Store, scope: str) -> str:
    store.import_(scope, [])  # the store may not exist yet
    return _known(store, scope, may_be_new=True)


def _tell(erased: Json, verb: str) -> None:
    _note(f"{verb} {counted(len(erased['versions']), 'version')} of the entry:")
    for version in erased["versions"]:
        _note(f"  [{_name(version)}] {excerpt(version['content'], 1000)}")
    listed, plural = ", ".join(map(repr, erased["values"])), "s" * (len(erased["values"]) > 1)
    values = f" and the value{plural} {listed}" if listed else ""
    places = f"{counted(erased['steps'], 'step')} and {counted(erased['reviews'], 'review')}"
    _note(f"{verb} its words{values} from {places}.")
    if erased["common"]:
        words = ", ".join(map(repr, erased["common"]))
        _note(
            f"The scope uses {words} elsewhere too, so that stays. To erase a word anyway, give --also WORD."
        )


def _list_others(erased: Json, heading: str, *, changed: bool = True) -> None:
    if erased["others"]:
        _note(heading)
    for other in erased["others"]:
        after = f" → {excerpt(other['without'], 1000)}" if changed else ""
        _note(f"  [{_name(other)}] {excerpt(other['content'], 1000)}{after}")


def _note(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _confirm(action: str, yes: bool) -> None:
    if not (yes or _agrees(f"{action}, for good")):
        raise MemagentError("nothing was erased; --yes skips the question")


def _agrees(question: str) -> bool:
    print(f"{question}? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _name(item: Json) -> str:
    return "@".join(filter(None, [item.get("key", "(raw step)"), item.get("context")]))


def _print(items: Iterable[Json], as_json: bool) -> None:
    table = Table(
        Column("key", overflow="fold"), "version", "saved", "source", "content", box=None, pad_edge=False
    )
    for item in items:
        if as_json:
            print_json(item)
            continue
        version = f"{item.get('version', '')}{'' if item.get('live', True) else ' (ended)'}"
        place = "" if item["source"] == "operator" else f", run {item['run']}, step {item['step']}"
        source = item["source"] + place
        saved = f"{datetime.fromtimestamp(item['at']):%Y-%m-%d %H:%M}"
        table.add_row(
            excerpt(_name(item), 200), version, saved, excerpt(source, 200), excerpt(item["content"], 1000)
        )
    if table.row_count:
        console().print(table)
