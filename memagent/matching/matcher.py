"""Which run is this? Match a request by the last reply in it that we saw. In doubt, fork; never guess."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from .._support.text import digest
from ..run import Request, Step, Turn, absorb_greeting, split
from .fingerprint import RunFingerprint, has_provider_id, reply_id

_LONG_REPLY = 200  # no two conversations get a reply this long by chance


class Match(NamedTuple):
    """A request holds `steps` of this run, from step `number` on. It may go another way from there."""

    fingerprint: RunFingerprint
    number: int
    steps: list[Step]


class Matcher:
    """The runs of one scope and one key that are in memory."""

    def __init__(self) -> None:
        self._by_reply: defaultdict[str, dict[RunFingerprint, None]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._by_reply)

    def __contains__(self, id: str) -> bool:
        return id in self._by_reply

    def match(self, request: Request, own: Container[str]) -> Match | None:
        """None if the request starts a run. `own` are the ids of the runs of the same caller."""
        if match := self._match(request, own):
            match.fingerprint.claimed = max(match.fingerprint.claimed, match.number - 1 + len(match.steps))
        return match

    def add(self, fingerprint: RunFingerprint, request: Request) -> None:
        """Take in a run that began with this request."""
        fingerprint.reply_ids[_opening_id(absorb_greeting(*split(request.turns))[0])] = 0
        self.index(fingerprint, fingerprint.reply_ids)

    def _match(self, request: Request, own: Container[str]) -> Match | None:
        if request.follows and (id := digest(request.follows)) in self._by_reply:
            fingerprint = next(
                reversed(self._by_reply[id])
            )  # a conversation goes on where it last got a reply
            number = fingerprint.reply_ids[id]
            reply = fingerprint.pending.get(id) or fingerprint.run.steps[number - 1].reply
            return Match(fingerprint, number, fingerprint.continued(reply, request))
        last = next(
            (i for i in reversed(range(len(request.turns))) if request.turns[i].source == "agent"), None
        )
        id = (
            reply_id(request.turns[last]) if last is not None and has_provider_id(request.turns[last]) else ""
        )
        if sole := self._sole(id):  # the usual case, which needs no look at the rest of the history
            return Match(sole, sole.reply_ids[id], split(request.turns[last:])[1])
        opening, steps = split(request.turns)
        for index in reversed(range(len(steps))):
            if (id := reply_id(steps[index].reply)) in self._by_reply:
                if found := self._choose(id, opening, steps, index, own):
                    return Match(*found, steps[index:])
                break
        opening, steps = absorb_greeting(opening, steps)
        # A run whose first reply we never saw: its request failed or was paused, or nobody read its stream.
        for fingerprint in self._by_reply.get(_opening_id(opening), ()):
            if not fingerprint.reach and (not fingerprint.pending if steps else fingerprint.expects_retry):
                fingerprint.expects_retry = False
                return Match(fingerprint, 1, steps)
        return None

    def index(self, fingerprint: RunFingerprint, ids: Iterable[str]) -> None:
        for id in ids:
            self._by_reply[id].pop(fingerprint, None)
            self._by_reply[id][fingerprint] = None

    def forget(self, fingerprint: RunFingerprint) -> None:
        for id in list(fingerprint.reply_ids):
            self._by_reply[id].pop(fingerprint, None)
            if not self._by_reply[id]:
                del self._by_reply[id]

    def _sole(self, id: str) -> RunFingerprint | None:
        """A reply that only ever came in a request may be one that the harness writes into every run."""
        fingerprints = list(self._by_reply.get(id, ()))
        return fingerprints[0] if len(fingerprints) == 1 and id in fingerprints[0].arrived else None

    def _choose(
        self, id: str, opening: Sequence[Turn], steps: list[Step], index: int, own: Container[str]
    ) -> tuple[RunFingerprint, int] | None:
        """Return the right one of the runs that had the reply of `steps[index]`, and that reply's number."""
        reply = steps[index].reply
        numbers = {known: known.reply_ids[id] for known in self._by_reply[id]}
        unique = self._sole(id)
        if unique and has_provider_id(reply):
            return next(iter(numbers.items()))
        for known, number in numbers.items():
            # An agent may say the same thing twice. If nothing was dropped, position says which time it is.
            if index + 1 < number and known.is_exactly(opening, steps[: index + 1]):
                numbers[known] = index + 1
        before = [*opening, *(turn for step in steps[:index] for turn in step.results)]
        spoken = [turn for turn in before if turn.source != "system"]
        is_long = len(reply.text) >= _LONG_REPLY
        fits = [known for known, number in numbers.items() if known.knows(before, number)]
        if not (spoken or reply.calls or is_long):
            # A shared system prompt and "How can I help?" prove nothing, unless the run had no more.
            fits = [
                known for known in fits if known.run.id in own or (numbers[known] == 1 and not known.run.task)
            ]
        if not fits and unique:
            # Harnesses shorten old output and put the time into the system prompt.
            ((known, number),) = numbers.items()
            same_task = bool(spoken) and known.knows(spoken[:1], 1)
            same_talk = len(spoken) > 1 and known.knows(spoken, number)
            return (known, number) if same_talk or (same_task and (is_long or known.run.id in own)) else None
        fits = [known for known in fits if numbers[known] == index + 1] or fits
        if len({tuple(known.history[numbers[known] - 1 : numbers[known]]) for known in fits}) != 1:
            return None  # the request does not show the part in which these runs differ

        # Their pasts are equal, so any of them is right. Take the one that saves a fork.
        def merit(known: RunFingerprint) -> tuple[bool, bool, bool]:
            return (
                known.run.id in own,
                known.reach < numbers[known],
                known.has(numbers[known], steps[index]),
            )

        best = max(reversed(fits), key=merit)
        return best, numbers[best]


def _opening_id(opening: Sequence[Turn]) -> str:
    return digest("opening", *(turn.text for turn in opening))
