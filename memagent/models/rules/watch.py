"""Find what `rules` would say against a draft, whichever memory agent keeps the run's bank."""

from dataclasses import replace

from ...memory.agent import Question
from ...memory.bank import Bank
from ...memory.tools import operate
from .agent import keep_requirements, objections
from .recall import Recall


class Watch:
    """Keeps one run's stated requirements, as `rules` would. It runs on the agent's path, with no model."""

    def __init__(self) -> None:
        self._bank = Bank()
        self._read = -1

    def objections(self, question: Question) -> list[Recall]:
        """Return the objections to the question's draft. Its bank adds only what the scope knows."""
        unread = range(self._read + 1, question.evidence.steps + 1)
        evidence = replace(question.evidence, unread=unread)
        for call in keep_requirements(replace(question, bank=self._bank, evidence=evidence, unread=unread)):
            self._bank.apply(operate(call, self._bank, evidence))
        self._read = evidence.steps
        lasting = {
            name: entries
            for name, entries in question.bank.live.items()
            if any(entry.run or entry.source == "operator" for entry in entries)
        }
        return [*objections(replace(question, bank=replace(question.bank, live=self._bank.live | lasting)))]
