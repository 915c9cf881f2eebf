"""Find what `rules` would say against a draft, whichever memory agent keeps the run's bank."""

from dataclasses import replace

from ...memory.agent import Question
from ...memory.bank import Bank, Entry
from ...memory.tools import operate
from .agent import keep_requirements, sure
from .recall import Recall, words_of
from .statements import is_watched


class Watch:
    """Keeps one run's stated requirements, as `rules` would. It runs on the agent's path, with no model."""

    def __init__(self) -> None:
        self._bank = Bank()
        self._read = -1
        self._watched: dict[str, tuple[Entry, ...]] = {}  # the rules that code can watch
        self._adopted: object = None  # the entries of the run's bank when `_watched` was made

    def objections(self, question: Question) -> list[Recall]:
        """Return the objections to the question's draft. Its bank adds only what the scope knows."""
        unread, run = range(self._read + 1, question.evidence.steps + 1), question.evidence.run
        self._read = question.evidence.steps
        if any(turn.source in ("system", "user") for step in unread for turn in run.turns(step)):
            evidence = replace(question.evidence, unread=unread)
            for call in keep_requirements(
                replace(question, bank=self._bank, evidence=evidence, unread=unread)
            ):
                self._bank.apply(operate(call, self._bank, evidence))
                self._adopted = None
        if (live := question.bank.live) is not self._adopted:  # a run replaces its bank at each change
            entries = (entry for held in live.values() for entry in held)
            lasting = {e.name: live[e.name] for e in entries if e.run or e.source == "operator"}
            rules = (self._bank.live | lasting).items()
            watched = {name: held for name, held in rules if any(is_watched(words_of(e)) for e in held)}
            self._watched, self._adopted = watched, live
        return [*sure(replace(question, bank=replace(question.bank, live=self._watched)))]
