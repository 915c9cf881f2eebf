"""Match a request to a run by the last reply in it that we saw. In doubt, start a new run or a fork."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from .._support.text import digest
from ..run import Request, Step, Turn, absorb_greeting, split
from .fingerprint import RunFingerprint, has_provider_id, reply_id

_LONG_REPLY = 200  # No two conversations get the same reply of this many characters by chance.


class Match(NamedTuple):
    """The run that a request continues.

    The request holds `steps` from step `number` on, and may diverge from the run there.
    """

    fingerprint: RunFingerprint
    number: int
    steps: list[Step]


class Matcher:
    """An index of the runs of one scope and one tenant that are in memory, by the ids of their replies."""

    def __init__(self) -> None:
        self._by_reply: defaultdict[str, dict[RunFingerprint, None]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._by_reply)

    def __contains__(self, id: str) -> bool:
        return id in self._by_reply

    def match(self, request: Request, own: Container[str]) -> Match | None:
        """Return the run that a request continues, or None if it starts a new run.

        `own` holds the ids of the same caller's runs.
        """
        if match := self._match(request, own):
            match.fingerprint.claimed = max(match.fingerprint.claimed, match.number - 1 + len(match.steps))
        return match

    def add(self, fingerprint: RunFingerprint, request: Request) -> None:
        """Index a run that began with this request."""
        fingerprint.reply_ids[_opening_id(absorb_greeting(*split(request.turns))[0])] = 0
        self.index(fingerprint, fingerprint.reply_ids)

    def _match(self, request: Request, own: Container[str]) -> Match | None:
        if request.follows and (id := digest(request.follows)) in self._by_reply:
            # A conversation's id may belong to several runs. It continues in the one that last got a reply.
            fingerprint = next(reversed(self._by_reply[id]))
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
        # Look for a run whose first reply we never saw, because its request failed or was paused, or nobody
        # read its stream.
        for fingerprint in self._by_reply.get(_opening_id(opening), ()):
            if not fingerprint.reach and (not fingerprint.pending if steps else fingerprint.expects_retry):
                fingerprint.expects_retry = False
                return Match(fingerprint, 1, steps)
        if steps and [call.name for call in steps[0].reply.calls] == [""]:
            # A nameless call stands in for a reply that the harness dropped. Only the opening tells whose.
            waiting = [known for known in self._by_reply.get(_opening_id(opening), ()) if not known.reach]
            return Match(waiting[0], 1, steps) if len(waiting) == 1 else None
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
        """Return the only run that has this reply, provided that we saw the model give it.

        A reply that only ever came in a request may be one that the harness writes into every run.
        """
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
            # A shared system prompt and "How can I help?" prove nothing, unless the run is the caller's own
            # or began with nothing else.
            fits = [
                known for known in fits if known.run.id in own or (numbers[known] == 1 and not known.run.task)
            ]
        if not fits and unique:
            # Accept a looser match, since harnesses shorten old output and put the time into the system
            # prompt.
            ((known, number),) = numbers.items()
            same_task = bool(spoken) and known.knows(spoken[:1], 1)
            same_talk = len(spoken) > 1 and known.knows(spoken, number)
            return (known, number) if same_talk or (same_task and (is_long or known.run.id in own)) else None
        fits = [known for known in fits if numbers[known] == index + 1] or fits
        if len({tuple(known.history[numbers[known] - 1 : numbers[known]]) for known in fits}) != 1:
            return None  # the request does not show the part in which these runs differ

        # These runs have equal histories, so any of them is right. Prefer the one that avoids a fork.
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
