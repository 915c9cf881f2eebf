"""Follow a host's transcript as it grows, and know what of it the agent can still see."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from memagent._support.masking import MASK
from memagent._support.text import squeeze
from memagent.run import Turn
from memagent.wire.shapes import Json


class Transcript:
    """A file of JSON lines, of which each is read once."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._offset = 0

    def unread(self, path: Path | None) -> int:
        """Count the bytes that are still to be read. Another file, or one that has shrunk, is read anew."""
        size = path.stat().st_size if path and path.is_file() else 0
        if size and (path != self._path or size < self._offset):
            self._path, self._offset = path, 0
        return size and size - self._offset

    def records(self, path: Path | None) -> Iterator[Json]:
        if not (path and self.unread(path)):
            return
        with path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError):
                    if not line.endswith(b"\n"):  # the host is still writing it
                        return
                    record = None
                self._offset += len(line)
                if isinstance(record, dict):
                    yield record


class Context:
    """Knows what the agent's context holds, which is everything until a summary replaces it."""

    def __init__(self) -> None:
        self._texts: list[str] | None = None
        self._searched: dict[str, int] = {}  # for each quote, how many of the texts do not hold it

    def restart(self, turns: Iterable[Turn]) -> None:
        self._texts, self._searched = [], {}
        self.add(turns)

    def add(self, turns: Iterable[Turn]) -> None:
        if self._texts is not None:
            self._texts += (squeeze(turn.text + "".join(c.arguments for c in turn.calls)) for turn in turns)

    def holds(self, quote: str) -> bool:
        texts, searched = self._texts, self._searched
        if texts is None:
            return True
        parts = squeeze(quote).split(squeeze(MASK))
        for index in range(searched.get(quote, 0), len(texts)):
            if all(part in texts[index] for part in parts):
                return True
            searched[quote] = index + 1
        return False
