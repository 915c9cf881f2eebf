"""All that a command prints. Results go to standard output; everything else goes to standard error.

Stored text may hold anything, so output for people shows its control characters as text.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TimeElapsedColumn
from rich.text import Text

from .._support.text import one_line, printable
from ..errors import MemagentError

UNLIMITED_WIDTH = 100_000  # for a pipe, so that no line is wrapped
_LAYOUT = "\n\t"  # rich lays these out itself


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        """rich brings every string here, a table's cells too, before it measures them."""
        return super().render_str(printable(text, keep=_LAYOUT), **options)

    def print(self, *objects: Any, **options: Any) -> None:
        """rich pads each row of a table to the table's width, which a pipe must not get."""
        if self.file.isatty():
            super().print(*objects, **options)
            return
        with self.capture() as captured:
            super().print(*objects, **options)
        self.file.write("\n".join(line.rstrip(" ") for line in captured.get().split("\n")))
        self.file.flush()


class _Description(ProgressColumn):
    def render(self, task: Task) -> Text:
        return styled(task.description, no_wrap=True)


def console(*, stderr: bool = False) -> Console:
    """Text from a run is never markup. A pipe gets whole lines, so that grep finds whole phrases."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else UNLIMITED_WIDTH
    return _Console(file=stream, markup=False, emoji=False, highlight=False, width=width)


def styled(text: str, style: str = "", *, no_wrap: bool = False) -> Text:
    """In place of rich's own `Text`, which lets ESC through."""
    return Text(printable(text, keep=_LAYOUT), style, no_wrap=no_wrap)


def excerpt(text: str, limit: int) -> str:
    """The start of a text, on one line. `one_line` alone would blank its control characters out."""
    return one_line(printable(text, keep="\r\n\t"), limit)


def dollars(cost: float | None) -> str:
    return "" if cost is None else f"${cost:,.4f}"


def say(*lines: object) -> None:
    """Print results that need no layout, each on exactly one line."""
    for line in lines:
        print(printable(str(line)))


def complain(message: str) -> None:
    print(f"memagent: {printable(' '.join(message.split()))}", file=sys.stderr)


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
    return Progress(
        _Description(),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
