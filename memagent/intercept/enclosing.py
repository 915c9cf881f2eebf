"""Put pinned reminders into a count of tokens or a batch, whose signed thinking the provider checks too."""

from collections.abc import Awaitable, Callable, Sequence

from .._support.lifecycle import off_loop
from ..run import Request
from ..runtime.messages import Note, Outgoing, Response
from ..runtime.notes import Notes
from ..runtime.services import Services
from ..wire import Wire, enclosed
from ..wire.shapes import Json, decode, encode


def with_notes(wire: Wire, body: Json, notes: Sequence[Note], path: str) -> Json:
    for text, inside, before in notes:
        if text:
            body = wire.place(body, text, inside=inside, before=before, path=path)
        elif before is not None:
            body = wire.without_thinking(body, before)
    return body


class _Enclosed:
    """The `MessageAdapter` of a model call's body that is enclosed in a count of tokens or a batch."""

    url, endpoint, inside = "", "", False
    secrets: tuple[str, ...] = ()

    def __init__(self, wire: Wire, body: Json, path: str) -> None:
        self._wire, self.original, self._path = wire, body, path

    def read(self) -> Request:
        return self._wire.conclude(self._wire.read(self.original), self.original, self._path)

    def write(self, notes: Sequence[Note]) -> Json:
        return with_notes(self._wire, self.original, notes, self._path)

    def client_config(self) -> None:
        return None


class EnclosingCall:
    """A request for a count of tokens or a batch, which gets its pins but is not a step.

    If it is refused because a pin is lost, it is sent once more without the thinking concerned.
    """

    def __init__(self, content: bytes, path: str, services_for: Callable[[Request], Services]) -> None:
        self._content, self._path, self._services_for = content, path, services_for
        self._first = self._with_pins(None)

    def run(self, send: Callable[[Outgoing[bytes]], Response]) -> Response:
        response = send(Outgoing(self._first))
        again = self._after(response)
        return repaired if again and (repaired := send(again)).ok else response

    async def arun(self, send: Callable[[Outgoing[bytes]], Awaitable[Response]]) -> Response:
        response = await send(Outgoing(self._first))
        again = None if response.ok else await off_loop(lambda: self._after(response))
        return repaired if again and (repaired := await send(again)).ok else response

    def _after(self, response: Response) -> Outgoing[bytes] | None:
        content = self._with_pins(response) if response.status == 400 else self._first
        return None if content == self._first else Outgoing(content, attempt=1)

    def _with_pins(self, refusal: Response | None) -> bytes:
        def change(wire: Wire, body: Json, path: str) -> Json:
            if not wire.recognises(body):
                return body
            adapter = _Enclosed(wire, body, path)
            services = self._services_for(request := adapter.read())
            notes = Notes(adapter, services.pins, services.refusals, services.faults)
            notes.restore(request, services.deadline(), scoped=True)
            if refusal and (lost := notes.lost_pins(refusal)):
                notes.drop_thinking(lost)
            return notes.plain

        try:
            body = decode(self._content)
            new = enclosed.rewritten(body, self._path, change) if isinstance(body, dict) else body
        except ValueError:  # The body is not JSON, and the provider will report that.
            return self._content
        return self._content if new == body else encode(new)
