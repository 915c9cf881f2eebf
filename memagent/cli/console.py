"""Results go to standard output; everything else goes to standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ..errors import MemagentError


def console(*, stderr: bool = False) -> Console:
    """Text from a run is never markup. A pipe gets long lines, so that grep finds whole phrases."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 200
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)


def complain(message: str) -> None:
    print(f"memagent: {' '.join(message.split())}", file=sys.stderr)


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports that only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MemagentError(f"this needs {error.name}: install memagent with its extra [{name}]") from None


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def progress() -> Progress:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    return Progress(
        *columns,
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
