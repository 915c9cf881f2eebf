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
        """A POST is a step. A GET asks for a reply that was queued, and ends in that reply's id."""

    def recognises(self, body: Any) -> bool:
        """An application may have a route of the same name."""

    def read(self, body: Json) -> Request:
        """What it cannot read it passes over: whatever else a request holds, its pins must be found.

        It is also given bodies with only the end of a history, from a reply on.
        """

    def conclude(self, request: Request, body: Json, path: str) -> Request:
        """Add what depends on the whole request: can a note go into it, does it resume, does it compact?"""

    def prefers_inside(self, body: Json) -> bool:
        """Whether a note as a message of its own would cost the model its earlier reasoning."""

    def place(
        self, body: Json, note: str, *, inside: bool, before: int | None = None, path: str = ""
    ) -> Json:
        """A copy with `note` at the end, or before the reply at `before`: as a message, or inside one.

        `path` is the request's, for an API that names its model only there.
        """

    def without_thinking(self, body: Json, position: int) -> Json: ...

    def reply(self, response: Json) -> Reply: ...

    def completes(self, event: Json) -> bool:
        """Whether a stream holds a whole reply once this event has come."""

    def assemble(self, events: list[Json]) -> Json:
        """The response that a complete stream stands for."""

    def content_of(self, event: Json) -> Content:
        """Say what one event of a stream holds."""

    def join(self, shown: list[Json], held: list[Json], second: list[Json], gap: str) -> list[Json]:
        """Return the events with which `shown` becomes one reply that ends as `second` does.

        `held` is the rest of the stopped draft. `gap` goes between two texts that would run together. Signed
        thinking is valid only after what it was written after, so that of the second reply is left out.
        """


WIRES: tuple[Wire, ...] = (chat, responses, messages, gemini, converse, invoke, ollama)


def wire_for(path: str, method: str = "POST") -> Wire | None:
    """The API that a request may belong to. Its body has the last word."""
    path = path.rstrip("/")
    if method == "POST" and enclosed.serves(path):
        return messages  # the answer is not read, so any API whose errors are JSON will do
    return next((wire for wire in WIRES if wire.serves(method, path)), None)
