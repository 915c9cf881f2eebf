"""Follow one run from request to request, although each request may bring only part of its history."""

import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from .._support.blanking import may_have_been
from .._support.text import digest, squeeze
from ..run import Request, Run, Step, Turn, absorb_greeting, split
from .sanitize import Sanitizer

_RANDOM = re.compile(r"(?=[A-Za-z]*\d|[a-z\d]*[A-Z])[A-Za-z\d]{16,}|[\da-f]{8}-[\da-f-]{27}")


def new_run_id() -> str:
    return secrets.token_hex(6)


def has_provider_id(reply: Turn) -> bool:
    """Say whether a reply's first call has a random id, which can tell runs apart.

    Some servers number their calls from zero in every reply.
    """
    return bool(reply.calls) and bool(_RANDOM.search(reply.calls[0].id))


def reply_id(reply: Turn) -> str:
    """Return the id by which a reply is recognised when it comes back in a later request."""
    if has_provider_id(reply):
        return digest(reply.calls[0].id)
    if reply.calls:
        return digest(*(f"{call.name} {call.arguments}" for call in reply.calls))
    return digest(squeeze(reply.text.rpartition("</think>")[2]))


@dataclass(eq=False)
class RunFingerprint:
    """A run, together with what is needed to recognise its next request.

    A reply becomes a step only once a request continues it, so one that the agent throws away leaves no
    trace, and steps never change.
    """

    run: Run
    reply_ids: dict[str, int] = field(default_factory=dict)  # the step number for each reply's id
    step_ids: list[str] = field(default_factory=list)
    pending: dict[str, Turn] = field(default_factory=dict)  # replies that no request has continued yet
    hosted: dict[str, Sequence[Turn]] = field(default_factory=dict)  # results that only a server holds
    arrived: set[str] = field(default_factory=set)  # ids of the replies that we saw the model give
    # This maps the hash of each turn that is not the agent's to the first step that held it.
    texts: dict[int, int] = field(default_factory=dict)
    history: list[int] = field(default_factory=list)  # after each step, a hash of everything so far
    # If True, the first request got no whole reply, so an equal request is a retry and not a parallel task.
    expects_retry: bool = False
    claimed: int = 0  # the last step that a request was matched to, though it may not have been added yet
    prompt: str = ""  # the last request's text, if it held no reply

    @property
    def begun(self) -> bool:
        return bool(self.history)

    @property
    def reach(self) -> int:
        return max(len(self.run.steps), self.claimed)

    def catch_up(self, opening: tuple[Turn, ...], steps: Iterable[tuple[str, Step]]) -> None:
        """Add stored steps, each with its reply's id."""
        if not self.begun:
            self.run.opening, self.prompt = opening, _prompt(opening)
            self._note_turns(opening)
        for id, step in steps:
            self._append(id, step, step.results)

    def begin(self, request: Request, sanitizer: Sanitizer) -> None:
        opening, steps = absorb_greeting(*split(request.turns))
        self.run.opening = sanitizer.opening(opening)
        self.prompt = _prompt(opening)
        self._note_turns(opening)
        self.extend(steps, sanitizer)

    def extend(self, steps: Iterable[Step], sanitizer: Sanitizer) -> None:
        for step in steps:
            self.add(step, sanitizer.step(step))

    def add(self, as_sent: Step, masked: Step) -> None:
        self._append(reply_id(as_sent.reply), masked, as_sent.results)

    def add_reply(self, number: int, step: Step, provider_ids: Sequence[str] = ()) -> list[str]:
        """Note the reply that may become step `number`, and return the ids by which it is now known."""
        ids = [reply_id(step.reply), *map(digest, filter(None, provider_ids))]
        for id in ids:
            self.reply_ids[id], self.pending[id] = number, step.reply
            self.arrived.add(id)
        # A request that names the reply by the provider's id does not repeat its hosted results.
        for id in ids[1:]:
            # A conversation keeps one id for all its replies, so older results must be replaced.
            if step.results or id in self.hosted:
                self.hosted[id] = step.results
        return ids

    def continued(self, reply: Turn, request: Request) -> list[Step]:
        """Return the new steps of a request whose server holds the history.

        Its system prompt is left out, since that is sent again with each request.
        """
        news = (turn for turn in request.turns if turn.source != "system")
        return split([reply, *self.hosted.get(digest(request.follows), ()), *news])[1]

    def knows(self, turns: Iterable[Turn], before: int) -> bool:
        """Say whether this run held all these turns, other than the agent's, before step `before`."""
        return all(self.texts.get(hash(t.text), before) < before for t in turns if t.source != "agent")

    def is_exactly(self, opening: Sequence[Turn], steps: Sequence[Step]) -> bool:
        if len(steps) != len(self.run.steps):
            return False
        history = _chain(0, "", opening)
        for step in steps:
            history = _chain(history, reply_id(step.reply), step.results)
        return history == self.history[-1]

    def has(self, number: int, step: Step) -> bool:
        """Say whether step `number`, as its request sent it, is exactly `step`."""
        pair = self.history[number - 1 : number + 1]
        return len(pair) == 2 and pair[1] == _chain(pair[0], reply_id(step.reply), step.results)

    def holds(self, number: int, masked: Sequence[Step]) -> int:
        """Count how many of these steps, which start at step `number`, this run already has."""
        pairs = zip(self.run.steps[number - 1 : number - 1 + len(masked)], masked, strict=False)
        same = [_same(held.results, step.results) for held, step in pairs]
        return same.index(False) if False in same else len(same)

    def fork(self, steps: int, last_ids: Sequence[str]) -> "RunFingerprint":
        """Return a new run with this one's first `steps`.

        `last_ids` are the reply ids of the last of those steps.
        """
        return RunFingerprint(
            replace(self.run, id=new_run_id(), steps=self.run.steps[:steps]),
            reply_ids={id: number for number, id in enumerate(last_ids, steps + 1 - len(last_ids))},
            step_ids=self.step_ids[:steps],
            texts={text: step for text, step in self.texts.items() if step <= steps},
            history=self.history[: steps + 1],
        )

    def absorb(self, request: Request, sanitizer: Sanitizer) -> None:
        """Add the new steps of a request that is known to be this run's, whatever shape its history has."""
        opening, steps = split(request.turns)
        if not self.begun:
            self.begin(request, sanitizer)
        elif request.follows:
            reply = self.pending.get(digest(request.follows)) or self.last_reply
            number = max(1, len(self.run.steps) + bool(self.pending))
            self._take(number, self.continued(reply, request), sanitizer)
        elif anchor := self._anchor(steps):
            index, number = anchor
            known = self._came_back(number, steps[index:], sanitizer)
            self._take(number + known, steps[index + known :], sanitizer)
        elif steps and self.knows(opening, before=1):
            self.extend(absorb_greeting(opening, steps)[1], sanitizer)
        elif (prompt := _prompt(opening)) != self.prompt or steps:
            # If the history was rebuilt as one text, nobody can tell who wrote its new part.
            new = _new_lines(self.prompt, prompt)
            news = Turn("user" if new == prompt or sanitizer.later_user_turns == "tool" else "unknown", new)
            self.extend([Step(self.last_reply, (news,)), *steps], sanitizer)
            self.prompt = prompt

    def _append(self, id: str, step: Step, as_sent: Sequence[Turn]) -> None:
        self.run.steps.append(step)
        self.step_ids.append(id)
        self.reply_ids[id] = len(self.run.steps)
        self._note_turns(as_sent, id)
        self.pending.clear()

    def _take(self, number: int, steps: list[Step], sanitizer: Sanitizer) -> None:
        masked = [*map(sanitizer.step, steps)]
        for pair in list(zip(steps, masked, strict=True))[self.holds(number, masked) :]:
            self.add(*pair)

    def _came_back(self, number: int, steps: list[Step], sanitizer: Sanitizer) -> bool:
        """Say whether the first of `steps` is step `number` of the run, sent again.

        The harness may have shortened it, or have dropped a temporary status line.
        """
        if number > len(self.run.steps):
            return False
        return len(steps) > 1 or _same(
            self.run.steps[number - 1].results[:1], sanitizer.step(steps[0]).results[:1]
        )

    def _anchor(self, steps: list[Step]) -> tuple[int, int] | None:
        """Return the index in `steps` of the last reply that we know, and that reply's step number."""
        whole = len(self.run.steps)
        if steps and reply_id(steps[-1].reply) in self.pending:
            return len(steps) - 1, whole + 1  # the reply just seen, even if an earlier one was the same
        if 0 < whole <= len(steps) and self.reply_ids.get(reply_id(steps[whole - 1].reply), 0) >= whole:
            return whole - 1, whole  # nothing was dropped, so position settles it even if replies repeat
        for index in reversed(range(len(steps))):
            if number := self.reply_ids.get(reply_id(steps[index].reply)):
                return index, number
        return None

    @property
    def last_reply(self) -> Turn:
        return next(reversed(self.pending.values()), Turn("agent", ""))

    def _note_turns(self, turns: Sequence[Turn], id: str = "") -> None:
        for turn in turns:
            self.texts.setdefault(hash(turn.text), len(self.history))
        self.history.append(_chain(self.history[-1] if self.history else 0, id, turns))


def _same(held: Sequence[Turn], sent: Sequence[Turn]) -> bool:
    """Say whether the results in a request are the ones that the run holds.

    They may differ in the words that were forgotten here, which the agent's own history still has.
    """
    return len(held) == len(sent) and all(
        old._replace(text=new.text) == new and may_have_been(old.text, new.text)
        for old, new in zip(held, sent, strict=True)
    )


def _chain(history: int, id: str, turns: Sequence[Turn]) -> int:
    return hash((history, id, *(turn.text for turn in turns)))


def _prompt(opening: Sequence[Turn]) -> str:
    return "\n".join(turn.text for turn in opening if turn.source != "system")


def _new_lines(old: str, new: str) -> str:
    before, after = old.splitlines(), new.splitlines()
    for _ in range(2):  # drop the common start, then the common end
        same = next((i for i, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), None)
        same = min(len(before), len(after)) if same is None else same
        before, after = before[same:][::-1], after[same:][::-1]
    return "\n".join(after)
