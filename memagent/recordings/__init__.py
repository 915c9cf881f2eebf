"""Read recorded runs. Each format has a module, and `formats` tells them apart."""

import os

from ..errors import RecordingError
from .formats import scan
from .recording import Recording, Skipped

__all__ = ["Recording", "Skipped", "read", "scan"]


def read(path: str | os.PathLike[str]) -> list[Recording]:
    """Return every run in a file or folder, or raise the first error. `scan` goes on, and also warns."""
    found = []
    for item in scan(path):
        if isinstance(item, RecordingError):
            raise item
        if isinstance(item, Recording):
            found.append(item)
    return found
