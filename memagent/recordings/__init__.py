"""Read recorded runs. Each format has a module, and `formats` tells them apart.

In every format, a step is one response of the main agent's model, however many records it is spread over. A
record of an unknown type is no step and no error. A benchmark's answers, rewards and scores are never read.

A reminder names the source of each fact, so the role `user` in a log is not taken at its word: a command's
output is a tool's, and the harness's own text is the system's.
"""

import os

from ..errors import RecordingError
from .formats import scan
from .recording import Recording, Skipped

__all__ = ["Recording", "Skipped", "read", "scan"]


def read(path: str | os.PathLike[str]) -> list[Recording]:
    """Return every run in a file or folder, or raise the first error. To go on after errors, use `scan`."""
    found = []
    for item in scan(path):
        if isinstance(item, RecordingError):
            raise item
        if isinstance(item, Recording):
            found.append(item)
    return found
