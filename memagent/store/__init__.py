"""The store: tables, queries and migrations.

The modules with queries need SQLAlchemy, which is slow to import. So code that loads with `import memagent`
writes `store.reads.history(...)`, and the module is imported at its first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "database",
    "erased",
    "erasing",
    "forgetting",
    "fulltext",
    "given",
    "index",
    "judging",
    "lasting",
    "muting",
    "reads",
    "tombstones",
]

if TYPE_CHECKING:
    from . import (
        database,
        erased,
        erasing,
        forgetting,
        fulltext,
        given,
        index,
        judging,
        lasting,
        muting,
        reads,
        tombstones,
    )


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
