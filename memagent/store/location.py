"""Interpret a store's location without SQLAlchemy, which is slow to import."""

import os
import re

MEMORY = ":memory:"


def normalised(location: str) -> str:
    """Return the one spelling that all names of a store share: `MEMORY`, a file's real path, or a URL."""
    if re.fullmatch(r":memory:|sqlite(\+\w+)?://(/(:memory:)?)?(\?.*)?", location):
        return MEMORY
    if plain := re.fullmatch(r"sqlite(?:\+pysqlite)?:///([^?%]+)", location):
        return os.path.realpath(plain[1])
    if "://" in location:
        return re.sub(r"^postgres(ql)?(\+psycopg)?://", "postgresql://", location)
    return os.path.realpath(location)


def is_path(location: str) -> bool:
    return location != MEMORY and "://" not in location
