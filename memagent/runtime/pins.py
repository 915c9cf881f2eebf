"""Keep sending a reminder for as long as signed thinking, or a paused reply, depends on it."""

import re
import secrets
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import dropwhile

from .._support.faults import Faults
from .._support.lifecycle import Lock
from .._support.text import digest
from ..memory.history import Pin
from ..run import Request, Turn
from ..store.changes import DroppedPin, NewPin
from ..store.client import StoreClient
from .deadline import Deadline

_MOST_KNOWN = 200_000
_REPLY = "reply"  # This prefix sets the digest of a reply's id apart from that of a signature.
_LINK = "link"  # This prefix marks a link, which names the last pinned reminder in a reply's request.
# This stands for a reply that we saw arrive, and whose request had no new reminder.
_OURS_UNPINNED = Pin(id="unpinned")


class Pins:
    def __init__(self, store: StoreClient, faults: Faults) -> None:
        self._faults = faults
        self._store = store
        self._lock = Lock()
        self._known: OrderedDict[str, Pin | None] = OrderedDict()  # pins by the digest of a signature
        self.in_use = False  # whether any known pin has held a reminder

    def of(self, request: Request, deadline: Deadline, *, scoped: bool = False) -> list[tuple[Turn, Pin]]:
        """Return the request's replies that have a pin, each with its pin, the last one first.

        If the run is `scoped`, a pin whose reminder has been erased is replaced by one that drops the
        thinking.
        """
        signed = _signed(request)
        if unknown := {key: turn for key, turn in signed.items() if key not in self._known}:
            with self._faults.shield("pin"):  # Even if the store fails, the pins that we know must go out.
                self._look_up(unknown, request, deadline)
        with self._faults.shield("pin"):
            signed = self._linked(request, deadline) | signed
        if scoped:
            with self._faults.shield("pin"):
                self._drop_erased(signed, deadline)
        return [
            (turn, pin if pin.signature else replace(pin, signature=key))
            for key, turn in reversed(signed.items())
            if (pin := self._known.get(key)) and pin is not _OURS_UNPINNED and (pin.note or turn.signature)
        ]

    def has_seen(self, request: Request) -> bool:
        """Say whether any signed reply in this request has passed through this sidecar."""
        return any(map(self._known.get, _signed(request)))

    def link(self, request: Request, held: Sequence[tuple[Turn, Pin]], signatures: Iterable[str]) -> None:
        """Store a link from a signed reply to the last pinned reminder that its request `held`.

        An agent may drop its oldest thinking. The reminders before it must stay, for the sake of later
        thinking, but their own signatures are gone. A link says how many replies back such a reminder stood.
        """
        keys = [digest(_LINK, digest(signature)) for signature in signatures if signature]
        last = next(((turn, pin) for turn, pin in held if pin.note and turn is not request.resumes), None)
        if not last:
            self._remember((key, None) for key in keys)
            return
        turn, pin = last
        back = sum(reply.position >= turn.position for reply in _replies(request.turns))
        for key in keys:
            self._keep(Pin(run_id=pin.run_id, signature=key, anchor=f"{back} {pin.signature}"))

    def hold(self, request: Request, run_id: str, note: str, inside: bool, deadline: Deadline) -> Pin | None:
        """Make the pin for a reminder that is about to go out, or return None if it cannot be stored.

        If the reply may hold signed thinking, the pin is stored before the reminder is sent.
        """
        if not request.signs:
            # The reply may be signed all the same, since a gateway can serve Claude under any name.
            return Pin(run_id=run_id, note=note, inside=inside)
        pin = Pin(run_id=run_id, anchor=_anchors(request)[-1], note=note, inside=inside)
        if self._store.confirm(self._store.put(NewPin(pin)), deadline.for_store):
            return pin
        self._store.put(DroppedPin(pin))
        return None

    def bind(self, pin: Pin | None, signatures: Sequence[str] = ()) -> None:
        """Bind a pin to the signatures and tokens of the reply that came. If there are none, drop the pin."""
        keys = [digest(signature) for signature in signatures if signature]
        if not pin:
            self._remember((key, _OURS_UNPINNED) for key in keys)
            return
        if not keys and pin.anchor and not pin.signature:
            self._store.put(DroppedPin(pin))
        for index, key in enumerate(keys):
            another = index or pin.signature
            self._keep(replace(pin, signature=key, id=secrets.token_hex(8) if another else pin.id))

    def lost(self, request: Request, refusal: str, notes: Sequence[int]) -> list[Turn]:
        """Return the replies whose thinking a provider refused, if a lost pin can be the cause.

        `notes` has the position of each reply before which we added a message.
        """
        if "thinking" not in refusal or not re.search(r"signature|bound|binding|prefix|mismatch", refusal):
            return []
        signed = [pair for pair in _signed(request).items() if pair[1] is not request.resumes]
        if named := re.search(r"messages[.\[](\d+)", refusal):
            # The provider's index counts our added messages too. Each thinking block is bound to everything
            # before it, so all later blocks are invalid as well.
            signed = [
                (key, turn)
                for key, turn in signed
                if turn.position + sum(at <= turn.position for at in notes) >= int(named[1])
            ]
        if signed and self._known.get(signed[0][0]) is _OURS_UNPINNED:
            # A framework or a gateway may join messages, so the index may point to too early a reply.
            signed = list(dropwhile(lambda pair: self._known.get(pair[0]), signed))
        return [turn for _, turn in signed]

    def drop_thinking(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            self._keep(Pin(signature=digest(turn.signature)))

    def saw_reply(self, reply_id: str) -> None:
        """Note that a reply has just come, so that the request that follows it need not ask the store."""
        self._remember([(digest(_REPLY, reply_id), None)])

    def redirect(self, reply_id: str, kept_as: str, deadline: Deadline) -> None:
        """Store the id under which the server keeps a reply.

        It goes into the store because another process may get the next request.
        """
        if reply_id and kept_as:
            pin = Pin(signature=digest(_REPLY, reply_id), note=kept_as)
            self._remember([(pin.signature, pin)])
            self._store.confirm(self._store.put(NewPin(pin)), deadline.for_store)

    def redirected(self, reply_id: str, deadline: Deadline) -> str:
        """Return the id under which the server keeps this reply, or "" if it is the same."""
        with self._faults.shield("pin"):
            return pin.note if (pin := self._get(digest(_REPLY, reply_id), deadline)) else ""
        return ""

    def _get(self, key: str, deadline: Deadline) -> Pin | None:
        if key not in self._known:
            stored = self._store.find_pins([key], [], within=deadline.for_store)
            self._remember([(key, min(stored, key=lambda pin: bool(pin.note), default=None))])
        return self._known.get(key)

    def _linked(self, request: Request, deadline: Deadline) -> dict[str, Turn]:
        """Return the pinned replies that have lost their thinking, by their former keys and in order."""
        replies = _replies(_turns(request))
        at = next((index for index, reply in enumerate(replies) if reply.signature), 0)
        found, key = {}, digest(replies[at].signature) if at else ""
        while at and (link := self._get(digest(_LINK, key), deadline)):
            back, _, key = link.anchor.partition(" ")
            if (at := at - int(back)) < 0:
                break
            if self._get(key, deadline):
                found[key] = replies[at]
        return dict(reversed(found.items()))

    def _drop_erased(self, signed: dict[str, Turn], deadline: Deadline) -> None:
        """Drop the first pinned reminder that has been erased, and the thinking of all replies after it.

        That thinking is bound to a history that held the reminder.
        """
        noted = {pin.id: at for at, key in enumerate(signed) if (pin := self._known.get(key)) and pin.note}
        if noted and (erased := self._store.erased_pins(noted, within=deadline.for_store)):
            for key in [*signed][min(noted[id] for id in erased) :]:
                self._keep(Pin(signature=key))

    def _keep(self, pin: Pin) -> None:
        self._remember([(pin.signature, pin)])
        self._store.put(NewPin(pin))

    def _look_up(self, unknown: dict[str, Turn], request: Request, deadline: Deadline) -> None:
        before = dict(zip(_turns(request), _anchors(request), strict=False))
        anchors = {key: before[turn] for key, turn in unknown.items()}
        stored = self._store.find_pins(list(unknown), list(anchors.values()), within=deadline.for_store)
        # A pin with no note says that the thinking was dropped, which outranks an older pin.
        found = {pin.signature or pin.anchor: pin for pin in sorted(stored, key=lambda pin: not pin.note)}
        self._remember((key, found.get(key) or found.get(anchors[key])) for key in unknown)

    def _remember(self, pairs: Iterable[tuple[str, Pin | None]]) -> None:
        with self._lock:
            for key, pin in pairs:
                self._known[key] = pin
                self.in_use = self.in_use or bool(pin and pin.note)
            while len(self._known) > _MOST_KNOWN:
                self._known.popitem(last=False)


def _turns(request: Request) -> Sequence[Turn]:
    return [*request.turns, request.resumes] if request.resumes else request.turns


def _replies(turns: Iterable[Turn]) -> list[Turn]:
    """Return one agent's turn for each message, since a compaction shares its message with a reply."""
    return [*{turn.position: turn for turn in turns if turn.source == "agent"}.values()]


def _signed(request: Request) -> dict[str, Turn]:
    return {digest(turn.signature): turn for turn in _turns(request) if turn.signature}


def _anchors(request: Request) -> list[str]:
    """Return a digest of the history before each turn, and then a digest of the whole history."""
    anchors = [request.tenant]
    for turn in request.turns:
        anchors.append(digest(anchors[-1], turn.text, turn.call_id, turn.signature))
    return anchors
