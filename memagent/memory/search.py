"""Search a run's own raw steps, saved or not, in a time that does not grow with the run."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .._support.terms import keywords
from ..run import Passage, Run
from .actions import describe

_LENGTH = 400  # the most characters in a passage
_HEAD, _TAIL = 16_000, 4_000  # the characters that are indexed at the start and the end of a turn
_NEWEST_PER_WORD = 64
_MOST_QUERY_WORDS, _MOST_HITS = 200, 24
_BREAK = re.compile(r"\n|(?<=[.!?。])\s|(?<=[}\]],) ")


class StepMatch(NamedTuple):
    passage: Passage
    score: float
    rarity: float  # the number of shared words, where a word counts for less the more passages have it


class StepIndex:
    """An index of a run's steps. It reads new steps only when asked, so it costs nothing until then."""

    def __init__(self) -> None:
        self._places: list[tuple[int, int, int, int, int]] = []  # step, turn, start, end, and number of words
        self._by_word: defaultdict[str, list[int]] = defaultdict(list)
        self._words, self._next_step = 0, 0

    def find(self, run: Run, steps: int, query: str) -> list[StepMatch]:
        """Return the passages up to step `steps` that best match a query, by BM25. The newer wins a tie."""
        self._read(run, steps)
        scores: Counter[int] = Counter()
        rarity: defaultdict[int, float] = defaultdict(float)
        total = len(self._places)
        for word in keywords(query[:_HEAD])[:_MOST_QUERY_WORDS]:
            places = self._by_word.get(word, [])
            weight = math.log(1 + (total - len(places) + 0.5) / (len(places) + 0.5))
            for place in places[-_NEWEST_PER_WORD:]:
                length = self._places[place][4] * total / self._words
                scores[place] += round(1000 * weight * 2.2 / (1.3 + 0.9 * length))
                rarity[place] += min(1.0, 3 / len(places))
        best = sorted(scores, key=lambda place: (scores[place], place), reverse=True)[:_MOST_HITS]
        return [StepMatch(self._passage(run, place), scores[place] / 1000, rarity[place]) for place in best]

    def _read(self, run: Run, steps: int) -> None:
        for step in range(self._next_step, steps + 1):
            turns = run.turns(step)
            for number, turn in enumerate(turns):
                # A result is also indexed by the words of the call that asked for it.
                asked = [describe(call)[:200] for call in turns[0].calls if turn.call_id in ("", call.id)]
                for start, end in () if turn.calls else _spans(turn.text):
                    words = keywords(" ".join([*asked[: not start], turn.text[start:end]]))
                    for word in words:
                        self._by_word[word].append(len(self._places))
                    self._places.append((step, number, start, end, len(words)))
                    self._words += len(words)
        self._next_step = max(self._next_step, steps + 1)

    def _passage(self, run: Run, place: int) -> Passage:
        step, number, start, end, _ = self._places[place]
        turn = run.turns(step)[number]
        return Passage(turn.source, step, turn.tool, text=turn.text[start:end].strip())


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each passage, ending after a line, a sentence or a JSON item if possible."""
    start = 0
    while start < len(text):
        if _HEAD <= start < len(text) - _TAIL:
            start = len(text) - _TAIL
        end = start + _LENGTH
        if end < len(text):
            end = max(
                (found.end() for found in _BREAK.finditer(text, start + _LENGTH // 4, end)), default=end
            )
        yield start, end
        start = end
