"""Choose the entries that a prompt shows, in a time that does not grow with the bank."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from functools import partial

from .._support.terms import keywords
from ..run import Run
from .actions import failure_in
from .bank import Bank, Entry
from .evidence import full_text

_NEWEST_PER_WORD = 32  # A word that this many entries share is too common to help.


class Index:
    """An index from words to the names of entries.

    It only grows, so each result is checked against the bank.
    """

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._names: defaultdict[str, deque[str]] = defaultdict(partial(deque, maxlen=_NEWEST_PER_WORD))
        self._binding: dict[str, None] = {}
        self._cued: dict[str, None] = {}
        self.add(entries)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            for word in keywords(f"{entry.name} {entry.content} {entry.quote} {entry.cue}"):
                if entry.name not in self._names[word]:
                    self._names[word].append(entry.name)
            if entry.binding:
                self._binding[entry.name] = None
            if entry.cue:
                self._cued[entry.name] = None

    def binding(self, bank: Bank) -> list[str]:
        return [name for name in self._binding if any(entry.binding for entry in bank.live.get(name, ()))]

    def cued(self, bank: Bank) -> list[Entry]:
        live = (entry for name in list(self._cued) for entry in bank.live.get(name, ()))
        return [entry for entry in live if entry.cue and not bank.excludes(entry)]

    def relevant(self, bank: Bank, text: str) -> list[str]:
        """Return the names of the live entries that share a rare word with `text`, the best first."""
        scores: Counter[str] = Counter()
        for word in keywords(text):
            names = self._names.get(word, ())
            if 0 < len(names) < _NEWEST_PER_WORD:
                scores.update(dict.fromkeys(names, round(100 * math.log(_NEWEST_PER_WORD / len(names)))))
        return [name for name, _ in scores.most_common() if name in bank.live]


def query_for(run: Run, steps: range) -> str:
    """Return a search query for these steps.

    A search uses only the first words of a query, so the most specific come first.
    """
    turns = [turn for number in reversed(steps) for turn in run.turns(number)]
    spoken = [turn.text[-600:] for turn in turns if turn.source == "user"]
    actions = [full_text(turn)[:200] for turn in turns if turn.source == "agent"]
    outputs = [turn.text[:200] for turn in turns if turn.source in ("tool", "unknown")]
    return "\n".join(filter(None, [*map(failure_in, turns), *spoken, *actions, *outputs]))
