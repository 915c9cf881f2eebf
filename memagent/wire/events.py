"""Read server-sent events from chunks that may end anywhere."""

from collections.abc import Iterator

from .shapes import Json, decode


class EventReader:
    def __init__(self) -> None:
        self._partial = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[Json]:
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif not line.strip() and self._data:
                data, self._data = b"\n".join(self._data), []
                if data.startswith(b"{"):
                    yield decode(data)
