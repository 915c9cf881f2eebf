"""Read recorded runs. One module for each format; `read` tells them apart."""

import json
from pathlib import Path

from ..errors import RecordingError
from . import atif, messages
from .recording import Recording

__all__ = ["Recording", "read"]

FORMATS = (atif, messages)


def read(path: Path) -> list[Recording]:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise RecordingError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise RecordingError(f"{path}: not JSON: {error}") from None
    reader = next((reader for reader in FORMATS if reader.matches(document)), None)
    if not reader:
        raise RecordingError(f"{path}: not a known format (ATIF, or an OpenAI or Anthropic message list)")
    try:
        recording: Recording = reader.read(document, str(path))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise RecordingError(f"{path}: a malformed message: {error!r}") from None
    if not recording.steps:
        raise RecordingError(f"{path}: the run has no agent step")
    return [recording]
