"""Find a quote in a run. Code does this, not the model, so a source cannot be made up."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from .._support.terms import keywords
from .._support.text import spaced, squeeze
from ..run import Passage, Run, Source, Tool, Turn
from .actions import describe, failure_in
from .reminder import Reminder, Stop
from .search import StepIndex, StepMatch

# When several sources used the same words, the lowest rank here is taken as the origin that the others
# repeated.
_PRECEDENCE = {"user": 0, "operator": 0, "system": 0, "tool": 1, "unknown": 2, "agent": 3}
_RECENT_STEPS = 64
_ECHO_LENGTH = 30
_SHORT = 8
_ASSENT = frozenset(keywords("yes ok okay sure thanks thank hi hello very more other any each only too"))


@dataclass(frozen=True)
class Evidence:
    """The part of a run in which a review may find quotes: its first `steps` steps.

    Each of the `reminders` comes with the number of the step that it came before.
    """

    run: Run
    steps: int
    reminders: Sequence[tuple[int, Reminder]] = ()
    earlier: Collection[Passage] = ()  # what the memory agent was shown of earlier runs
    stops: Sequence[Stop] = ()
    tools: Sequence[Tool] = ()
    unread: range = range(0)  # the steps that the review is about
    index: StepIndex = field(default_factory=StepIndex)

    @property
    def last_words(self) -> str:
        """The text of the user's last turn."""
        turns = (self.run.turns(step) for step in (*range(self.steps, 0, -1)[:_RECENT_STEPS], 0))
        return next((turn.text for some in turns for turn in reversed(some) if turn.source == "user"), "")

    @property
    def just_said(self) -> str:
        """What the user said in the last step."""
        return "\n".join(turn.text for turn in self.run.turns(self.steps) if turn.source == "user")

    @property
    def news(self) -> str:
        """What the user said in the last step, and the lines that report its failures."""
        turns = self.run.turns(self.steps)
        return "\n".join(filter(None, (t.text if t.source == "user" else failure_in(t) for t in turns)))

    def search(self, query: str) -> list[StepMatch]:
        """Search the run's steps, leaving out the newest one, which has just been read anyway."""
        return self.index.find(self.run, max(self.steps - 1, 0), query)

    def has_dropped(self, in_context: Callable[[str], bool]) -> bool:
        """Say whether the agent's context has lost steps, judged by samples of the first and last steps."""
        steps = dict.fromkeys([*range(self.steps + 1)[:4], *range(self.steps + 1)[-_RECENT_STEPS:]])
        turns = (turn for step in steps for turn in self.run.turns(step) if turn.source != "agent")
        return not all(in_context(turn.text[-200:].strip()) for turn in turns)

    def mentions(self, name: str) -> bool:
        """Say whether an id or a part of a path appears anywhere in the evidence, ignoring case."""
        texts = (full_text(turn) for step in range(self.steps, -1, -1) for turn in self.run.turns(step))
        others = [*(old.text for old in self.earlier), *(tool.name for tool in self.tools)]
        return any(name.lower() in text.lower() for text in chain(others, texts))

    def holds(self, quote: str) -> bool:
        """Say whether the user or the system prompt of this run has said the quote."""
        return bool(self.find(quote, "user") or self.find(quote, "system"))

    def find(self, quote: str, source: Source | None = None) -> Passage | None:
        """Return the passage where a quote most likely originates, preferring the newest among equals.

        The quote is looked for in the steps that the review is about, then in recent ones, and then in the
        rest.
        """
        if seen := [s for s in self._sightings(quote, self.unread[::-1]) if s.source == (source or s.source)]:
            best = min(seen, key=lambda seen: _PRECEDENCE[seen.source])
            if best.source != "agent":  # The agent may only be repeating someone else, so the search goes on.
                return best
        recent = max(1, self.steps - _RECENT_STEPS)
        for steps in ([*range(self.steps, recent - 1, -1), 0], range(recent - 1, 0, -1)):
            found = [seen for seen in self._sightings(quote, steps) if source in (None, seen.source)]
            if found:
                return min(found, key=lambda seen: _PRECEDENCE[seen.source])
        found = [old for old in self.earlier if not source and _test_for(quote)(old.text)]
        return min(found, key=lambda seen: (_PRECEDENCE[seen.source], -seen.at), default=None)

    def cite(self, quote: str, *, of_outcome: bool = False) -> Passage | None:
        """Find a quote as `find` does, and return the passage with the matched words as its `text`.

        The quote is also tried without the quotation marks or ellipses that a model may have put around it.
        """
        if not _is_distinctive(quote):
            return None
        for words in (quote, quote.strip("\"'`“”‘’….。 ")):
            # The outcome of an attempt is attributed to the tool, even if the task quoted the same error.
            if seen := (of_outcome and self.find(words, "tool")) or self.find(words):
                return seen._replace(text=words)
        return None

    def stops_in_this_turn(self) -> list[Stop]:
        """Return the stops since the user last spoke."""
        stops: list[Stop] = []
        until = self.steps
        for stop in reversed(self.stops):
            since = self.run.steps[stop.step - 1 : until]
            if any(result.source == "user" for step in since for result in step.results):
                break
            stops, until = [stop, *stops], stop.step - 1
        return stops

    def has_stopped(self, quote: str) -> bool:
        """Say whether an entry with this quote has stopped a draft since the user last spoke."""
        cited = (entry.quote for stop in self.stops_in_this_turn() for entry in stop.reminder.entries)
        return any(words and quote.startswith(words) for words in cited)

    def echoes(self, quote: str, step: int) -> bool:
        """Say whether a quote repeats a reminder that the agent had read by `step`."""
        words = squeeze(quote).casefold()
        pieces = [words[i : i + _ECHO_LENGTH] for i in range(max(1, len(words) - _ECHO_LENGTH + 1))]
        for before_step, reminder in self.reminders[-_RECENT_STEPS:]:
            note = squeeze(reminder.note).casefold()
            if before_step <= step and (
                squeeze(reminder.text).casefold() in words or any(piece in note for piece in pieces)
            ):
                return True
        return False

    def _sightings(self, quote: str, steps: Iterable[int]) -> Iterator[Passage]:
        holds = _test_for(quote)
        for step in steps:
            turns = [turn for turn in self.run.turns(step) if holds(full_text(turn))]
            if turns and turns[0].source == "agent" and self.echoes(quote, step):
                # The agent is repeating a reminder, and a terminal may print that back. So only the user's
                # words count as evidence in this step.
                turns = [turn for turn in turns if turn.source == "user"]
            yield from (Passage(turn.source, step, turn.tool) for turn in turns)


def _is_distinctive(quote: str) -> bool:
    """Say whether a quote has more than common words, which appear in any run and so prove nothing."""
    return bool(set(keywords(quote)) - _ASSENT or re.search(r"\d|/\w|\w/", quote))


def _test_for(quote: str) -> Callable[[str], object]:
    """Return a test for whether a text holds a quote.

    White space is ignored, but a short quote must match whole words.
    """
    words = squeeze(quote)
    if len(words) >= _SHORT or not words.isascii():
        return lambda text: words in squeeze(text)
    before, after = (r"(?<![A-Za-z\d])" * words[:1].isalnum(), r"(?![A-Za-z\d])" * words[-1:].isalnum())
    return re.compile(before + spaced(words) + after if words else r"(?!)").search


def full_text(turn: Turn) -> str:
    return "\n".join([turn.text, *map(describe, turn.calls)]) if turn.calls else turn.text
