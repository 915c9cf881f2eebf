"""Let a stream's text through at once, and hold the stream from its first tool call on."""

import time
from collections.abc import Callable
from typing import Generic, Literal, NamedTuple, TypeVar

from ..wire.events import Content
from .messages import Response

E = TypeVar("E")  # an event, in the form that the agent reads

# This says which part of a stream is held back until its draft has been checked.
Holds = Literal["nothing", "calls", "everything"]


class Held(NamedTuple):
    """A stream that has ended, and whose last events are still held back from the agent."""

    draft: Response
    # This joins what the agent was shown with a later reply, into one response.
    join: Callable[[Response], Response]
    begun: bool  # whether the agent has got any event; if so, it keeps this reply's id and thinking
    shown: str  # the text that the agent has read
    since: float  # when the agent last got an event, on the monotonic clock


class Gate(Generic[E]):
    """Sorts a stream's events into those that the agent has been shown and those that are held.

    An event with no visible content is held until one with such content follows. So the agent gets nothing of
    a draft that is only a tool call, and another reply can take its place. Signed thinking is held in the
    same way if the request `has_tools`, because a joined reply can keep the thinking of only one of its two
    parts.
    """

    def __init__(self, holds: Holds, *, has_tools: bool) -> None:
        self.shown: list[E] = []
        self.held: list[E] = []
        self._holds, self._has_tools = holds, has_tools
        self._closed = holds == "everything"
        self._texts: list[str] = []  # the text of each event, whether shown or held
        self._since = time.monotonic()

    def take(self, event: E, content: Content) -> list[E]:
        """Take the stream's next event, and return the events that the agent gets now."""
        self.held.append(event)
        self._texts.append(content.text)
        self._closed = self._closed or content.calls
        shows = content.shows or (content.thinks and not self._has_tools)
        return self.flush() if self._holds == "nothing" or (shows and not self._closed) else []

    def flush(self) -> list[E]:
        """Release the held events, and return them."""
        events, self.held = self.held, []
        self.shown += events
        self._since = time.monotonic()
        return events

    @property
    def can_stop(self) -> bool:
        """Whether another reply could still take the place of this one, or of its calls."""
        return self._holds != "nothing" and (self._closed or not self.shown)

    @property
    def text(self) -> str:
        """The text that has been shown."""
        return "".join(self._texts[: len(self.shown)])

    @property
    def gap(self) -> str:
        """What sets the text of a second reply apart from the text that was shown."""
        return "\n\n" if self.text else ""

    def holding(self, draft: Response, join: Callable[[Response], Response]) -> Held:
        return Held(draft, join, bool(self.shown), self.text, self._since)
