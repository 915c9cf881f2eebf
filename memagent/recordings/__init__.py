"""Read recorded runs. One module for each format; `formats` tells them apart."""

from pathlib import Path

from ..errors import RecordingError
from .inputs import scan
from .recording import Recording, Skipped

__all__ = ["Recording", "Skipped", "read", "scan"]


def read(path: Path) -> list[Recording]:
    """Every run in a file or folder, or the first error. `scan` goes on after one, and also warns."""
    found = []
    for item in scan(path):
        if isinstance(item, RecordingError):
            raise item
        if isinstance(item, Recording):
            found.append(item)
    return found
