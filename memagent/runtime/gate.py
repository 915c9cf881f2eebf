"""Let a stream's text through at once, and hold the stream from its first tool call on."""

import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from ..wire.events import Content
from .messages import Response

E = TypeVar("E")  # an event, in the form that the agent reads


class Held(NamedTuple):
    """A stream that has ended, and whose end the agent has yet to get."""

    draft: Response
    join: Callable[[Response], Response]  # makes one reply of what was shown and a reply that came after it
    shown: str = ""  # the text that the agent has read
    since: float = 0.0  # when it last got anything, on the monotonic clock


class Gate(Generic[E]):
    """An event that shows nothing waits for the next one that does.

    So the agent gets nothing at all of a draft that is only a call, and another reply can take its place.
    """

    def __init__(self) -> None:
        self.shown: list[E] = []
        self.held: list[E] = []
        self.text = ""  # of the events that were shown
        self._held_text = ""
        self._calling = False
        self._since = time.monotonic()

    def take(self, event: E, content: Content) -> list[E]:
        """Return the events that the agent gets now."""
        self.held.append(event)
        self._held_text += content.text
        self._calling = self._calling or content.calls
        return self.flush() if content.shows and not self._calling else []

    def flush(self) -> list[E]:
        events, self.held = self.held, []
        self.shown += events
        self.text, self._held_text, self._since = self.text + self._held_text, "", time.monotonic()
        return events

    @property
    def can_stop(self) -> bool:
        """Whether another reply could still take the place of this one, or of its calls."""
        return self._calling or not self.shown

    @property
    def gap(self) -> str:
        """What sets the text of a second reply apart from the text that was shown."""
        return "\n\n" if self.text else ""

    def holding(self, draft: Response, join: Callable[[Response], Response]) -> Held:
        return Held(draft, join, self.text, self._since)
