"""Use a benchmark's code where the user has checked it out, and say in one line what is missing."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memagent._support.masking import mask
from memagent._support.text import one_line
from memagent.errors import MemagentError


@contextmanager
def importing(benchmark: str, checkout: Path, package: str) -> Iterator[None]:
    """Make a benchmark importable, and explain a failed import. `package` is its folder in the checkout."""
    folder = checkout.absolute() / package
    if not folder.is_dir():
        raise MemagentError(f"{checkout} is no checkout of {benchmark}: it has no {package}/")
    sys.path.insert(0, str(folder.parent))
    try:
        yield
    except ImportError as error:
        raise MemagentError(
            f"{benchmark} cannot be imported ({error}): install its dependencies beside memagent"
        ) from None


@contextmanager
def needing(what: str) -> Iterator[None]:
    """Turn any error inside the block into a one-line message that `what` is not ready."""
    try:
        yield
    except Exception as error:
        raise MemagentError(f"{what} is not ready: {mask(one_line(str(error), 300))}") from None
