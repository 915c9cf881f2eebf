"""One module for each provider API. Each reads a request, reads a response, and places a reminder."""

from typing import Any, Protocol

from ..run import Request
from . import chat, converse, enclosed, gemini, invoke, messages, ollama, responses
from .events import Content, Framing
from .shapes import Json, Reply


class Wire(Protocol):
    STREAM: Framing
    HISTORY: str  # the field of a request that holds its messages

    def serves(self, method: str, path: str) -> bool:
        """Say whether this API has the route.

        A POST is a step. A GET fetches a reply that was queued, and its path ends in that reply's id.
        """

    def recognises(self, body: Any) -> bool:
        """Say whether a body is this API's, since an application may have a route of the same name."""

    def read(self, body: Json) -> Request:
        """Read a request's turns and tools.

        Anything that cannot be read is skipped, since the request's pins must be found whatever else it
        holds. The body may hold only the end of a history, from a reply on.
        """

    def conclude(self, request: Request, body: Json, path: str) -> Request:
        """Add what depends on the whole request: whether it takes a note, resumes a reply, or compacts."""

    def prefers_inside(self, body: Json) -> bool:
        """Say whether a note as a message of its own would cost the model its earlier reasoning."""

    def place(
        self, body: Json, note: str, *, inside: bool, before: int | None = None, path: str = ""
    ) -> Json:
        """Return a copy of the body with `note` at the end, or before the reply at position `before`.

        With `inside`, the note joins the preceding message instead of being a message of its own. `path` is
        the request's path, for an API that names its model only there.
        """

    def without_thinking(self, body: Json, position: int) -> Json: ...

    def reply(self, response: Json) -> Reply: ...

    def completes(self, event: Json) -> bool:
        """Say whether a stream holds a whole reply once this event has come."""

    def assemble(self, events: list[Json]) -> Json:
        """Return the response that a complete stream stands for."""

    def content_of(self, event: Json) -> Content:
        """Say what one event of a stream holds."""

    def join(self, shown: list[Json], held: list[Json], second: list[Json], gap: str) -> list[Json]:
        """Return the events with which `shown` becomes one reply that ends as `second` does.

        `held` is the rest of the stopped draft. `gap` goes between two texts that would run together. Signed
        thinking is valid only in its original place, so the second reply's is left out.
        """


WIRES: tuple[Wire, ...] = (chat, responses, messages, gemini, converse, invoke, ollama)


def wire_for(path: str, method: str = "POST") -> Wire | None:
    """Return the API that a request may belong to by its path. Only its body can confirm that."""
    path = path.rstrip("/")
    if method == "POST" and enclosed.serves(path):
        return messages  # the answer is not read, so any API whose errors are JSON will do
    return next((wire for wire in WIRES if wire.serves(method, path)), None)
