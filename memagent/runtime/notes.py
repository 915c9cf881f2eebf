"""Put reminders into one request: the pinned ones that must go back in, and a new one at its end."""

from dataclasses import dataclass, replace
from typing import Generic

from .._support.faults import Faults
from .._support.text import counted
from ..memory.history import FAULT, NO_PIN, Pin
from ..run import Request, Turn
from .deadline import Deadline
from .messages import M, MessageAdapter, Note, Response
from .pins import Pins
from .recorder import Injection

# After a server's first, second and any later refusal in a row, this many reminders go inside the last
# message.
_STINTS = (4, 64, 1024)


@dataclass
class Placed(Generic[M]):
    """A reminder, with the messages that carry it."""

    injection: Injection
    run_id: str
    inside: bool
    pin: Pin
    messages: M


@dataclass
class Refusals:
    """How often a server has refused a reminder as a message of its own. One refusal may be chance."""

    in_a_row: int
    run_id: str  # the run that met the last refusal
    left: int  # how many more reminders go inside the last message


class Notes(Generic[M]):
    """Puts reminders into copies of one request, and leaves the agent's own messages unchanged.

    No method raises a fault of memagent's own.
    """

    def __init__(
        self, adapter: MessageAdapter[M], pins: Pins, refusals: dict[str, Refusals], faults: Faults
    ) -> None:
        self._adapter, self._pins, self._refusals, self._faults = adapter, pins, refusals, faults
        self._request = Request(())
        self._resumed: Pin | None = None  # the pin of the paused reply that this request resumes
        self._found: list[tuple[Turn, Pin]] = []
        self.pinned: list[Note] = []
        self.plain = adapter.original  # the messages with the pinned reminders, and no new one

    def restore(self, request: Request, deadline: Deadline, *, scoped: bool = False) -> None:
        """Put back the reminders that the request's signed thinking depends on."""
        self._request = request
        with self._faults.shield("pin"):
            found = self._pins.of(request, deadline, scoped=scoped)
            self._resumed = next((pin for turn, pin in found if turn is request.resumes), None)
            self._write(found)

    def place(
        self, injection: Injection, run_id: str, note: str, deadline: Deadline, *, signs: bool = True
    ) -> Placed[M] | None:
        """Return the messages with `note` at their end.

        If that cannot be done, the reminder is withheld and the result is None. If `signs` is False, the
        agent will not get the reply's thinking, so the note needs no pin.
        """
        request = self._request if signs else replace(self._request, signs=False)
        pin, reason = None, FAULT
        with self._faults.shield("request"):
            inside = self._adapter.inside or self._was_refused(run_id)
            if pin := self._pins.hold(request, run_id, note, inside, deadline):
                messages = self._adapter.write([Note(note, inside), *self.pinned])
                return Placed(injection, run_id, inside, pin, messages)
            reason = NO_PIN
        with self._faults.shield("request"):
            self._pins.bind(pin)
            injection.cancel(reason)
        return None

    def withdraw(self, placed: Placed[M], reason: str) -> None:
        with self._faults.shield("request"):
            self.bind_pin(placed)
            placed.injection.withdraw(reason)

    def bind_pin(self, placed: Placed[M] | None, *signatures: str) -> None:
        """Keep the reminder's pin if the agent's reply is signed or paused, and otherwise drop the pin."""
        self._pins.bind(placed.pin if placed else self._resumed, signatures)
        if any(signatures):
            self._pins.link(self._request, self._found, signatures)

    def accepted(self, placed: Placed[M]) -> None:
        if not placed.inside:
            self._refusals.pop(self._adapter.endpoint, None)

    def refused(self, placed: Placed[M], refusal: Response) -> None:
        """Note that the provider refused a request with a reminder, and accepted it without."""
        cause = (
            f"the provider answered {refusal.status} to the request with a reminder, and took the original"
        )
        if not (placed.inside or refusal.too_long):
            earlier = known.in_a_row if (known := self._refusals.get(self._adapter.endpoint)) else 0
            stint = _STINTS[min(earlier, len(_STINTS) - 1)]
            self._refusals[self._adapter.endpoint] = Refusals(earlier + 1, placed.run_id, stint)
            cause += ". The next reminders go inside the last message"
        self._faults.record("placement", cause)

    def lost_pins(self, response: Response) -> list[Turn]:
        """Return the replies whose thinking the provider refused because their pins are lost."""
        with self._faults.shield("pin"):
            if response.status == 400:
                added = [turn.position for turn, pin in self._found if pin.note and not pin.inside]
                return self._pins.lost(self._request, response.error, added)
        return []

    def drop_thinking(self, lost: list[Turn]) -> None:
        """Leave the thinking of these replies out of this request, and the reminders before them too."""
        self._faults.record(
            "pin", f"a pin is lost; the thinking of {counted(len(lost), 'reply', 'replies')} is dropped"
        )
        with self._faults.shield("pin"):
            kept = [pair for pair in self._found if pair[0] not in lost]
            dropped = [(turn, Pin()) for turn in lost]
            self._write(sorted(kept + dropped, key=lambda pair: -pair[0].position))

    def _write(self, found: list[tuple[Turn, Pin]]) -> None:
        if pinned := [Note(pin.note, pin.inside, turn.position) for turn, pin in found]:
            self._found, self.pinned, self.plain = found, pinned, self._adapter.write(pinned)

    def _was_refused(self, run_id: str) -> bool:
        """Say whether to put the reminder inside the last message, because of an earlier refusal.

        A single refusal may be about one run's history, so it changes the placement in that run alone.
        """
        refusals = self._refusals.get(self._adapter.endpoint)
        if not (refusals and refusals.left > 0 and (refusals.in_a_row > 1 or refusals.run_id == run_id)):
            return False
        refusals.left -= 1
        return True
