"""The types through which a `ModelCall` reads, changes and sends a request, whatever the way in."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from .._support.masking import MASK, mask
from .._support.text import squeeze
from ..memory.evidence import full_text
from ..memory.reminder import TAG
from ..models.borrowed import ClientConfig
from ..run import Request
from ..wire.shapes import Reply, is_compaction

M = TypeVar("M")  # a request's messages in their own form: HTTP bytes, or a harness's objects

InContext = Callable[[str], bool]  # says whether the agent's own request still holds a text

_REFUSALS = (400, 413, 422, 500)  # llama.cpp reports a turn that its template rejects as a 500
_TOO_LONG = re.compile(r"too long|too large|context[ _](?:length|window|size)")


class Note(NamedTuple):
    text: str  # If this is empty, the thinking of the reply at `before` is dropped instead.
    # This says whether the text is appended to the preceding message, instead of being a message of its own.
    inside: bool
    before: int | None = None  # the position of the reply that the note goes before; None means the end


class MessageAdapter(Protocol[M]):
    """Reads and changes one request, whether that is an HTTP body or a list of a harness's messages."""

    original: M
    url: str  # where the request goes, if that is known
    secrets: tuple[str, ...]  # the keys that this request is sent with
    endpoint: str  # names the server and model, which may refuse a note as a message of its own

    @property
    def inside(self) -> bool:
        """Say whether a note goes inside the last message, even if the provider would take another."""

    def read(self) -> Request: ...

    def write(self, notes: Sequence[Note]) -> M:
        """Return a copy of the messages with these notes, which are given from the last to the first."""

    def client_config(self) -> ClientConfig | None:
        """Return the agent's own client and model, if a memory agent could borrow them."""


class Outgoing(NamedTuple, Generic[M]):
    """One sending of a request."""

    messages: M
    # This says whether to read a stream to its end first, so that the draft can be used if it fails.
    buffer: bool = False
    within: float | None = None  # seconds, after which the sender answers with a TimeoutError
    attempt: int = 0  # 0 for the first sending of one call of the agent, 1 for the second

    def header(self, name: str, value: str) -> str:
        """Return the value that a header has in this sending.

        A repeated sending gets a new idempotency key, or a gateway would only repeat its earlier answer.
        """
        return f"{value}-{self.attempt}" if self.attempt and name == "idempotency-key" else value


@dataclass
class Response:
    """The response to one sending of a request."""

    value: Any  # the sender's own object, or the exception that it got instead
    status: int = 0
    error: str = ""  # what the provider said, if it refused
    # This reads the reply. It is None for a stream that the agent reads as it comes.
    reply: Callable[[], Reply] | None = None
    broken: bool = False  # a stream that was read to its end, and held no whole reply
    stream: bytes = b""  # an HTTP stream that was read to its end, decompressed

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_live(self) -> bool:
        """Whether it is a stream that the agent reads as it comes."""
        return self.ok and not (self.reply or self.broken)

    @property
    def refused(self) -> bool:
        return self.status in _REFUSALS

    @property
    def too_long(self) -> bool:
        return self.status == 413 or bool(_TOO_LONG.search(self.error))


def everything(_quote: str) -> bool:
    """Say that the agent's context holds every text.

    This is the `InContext` for a history that someone else keeps with our reminders in it.
    """
    return True


def all_steps(quote: str) -> bool:
    """Say that the agent's context holds every step and no earlier reminder.

    This is the `InContext` for a history that we cannot see.
    """
    return not quote.startswith(f"<{TAG}>")


def context_of(
    request: Request, pinned: Sequence[Note] = (), clean: Callable[[str], str] = mask
) -> InContext:
    """Return a test for whether a request still holds a quote, which has been through `clean`."""
    texts: dict[bool, str] = {}

    def text(as_stored: bool) -> str:
        if as_stored not in texts:
            parts = _in_view(request, pinned)
            texts[as_stored] = squeeze("".join(map(clean, parts))) if as_stored else "\n".join(parts)
        return texts[as_stored]

    def holds(quote: str) -> bool:
        return quote in text(False) or all(squeeze(part) in text(True) for part in quote.split(MASK))

    return everything if request.follows else holds


def _in_view(request: Request, pinned: Sequence[Note]) -> Iterator[str]:
    """Yield the texts of a request that the model still reads.

    After a compaction the provider skips the older turns, although the request may hold them.
    """
    turns = request.turns
    start = next((index for index in reversed(range(len(turns))) if is_compaction(turns[index])), None)
    yield from (turn.text for turn in turns[: start or 0] if turn.source == "system")
    yield from map(full_text, turns[start:])
    yield from (note.text for note in pinned if start is None or (note.before or 0) > turns[start].position)
