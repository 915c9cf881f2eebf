"""Record when each hook of a project last fired, and the last fault, for `memagent doctor`.

The record is a temporary file, so it may not survive a restart of the machine.
"""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from memagent._support.lifecycle import Lock
from memagent._support.text import digest, one_line
from memagent.wire.shapes import Json

from .base import Host
from .client import private_folder
from .project import main_checkout

_WRITING = Lock()


def read(host: Host, folder: Path) -> Json:
    """Return a project's record: `fired` has each event's last time, and `fault` a text and its time."""
    with suppress(OSError, ValueError, AttributeError):
        return dict(json.loads(_path(host, folder).read_bytes()))
    return {"fired": {}, "fault": None}


def note(host: Host, folder: Path, event: str, faults: Sequence[str]) -> None:
    with _WRITING, suppress(OSError, ValueError, AttributeError):
        activity, now = read(host, folder), time.time()
        if event:
            activity["fired"][one_line(event, 80)] = now
        if faults:
            activity["fault"] = faults[-1], now
        path = _path(host, folder)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(activity))
        draft.replace(path)


def _path(host: Host, folder: Path) -> Path:
    return Path(private_folder(), f"{host.name}-{digest(str(main_checkout(folder)))[:16]}.json")
