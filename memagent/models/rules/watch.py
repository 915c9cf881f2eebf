"""Find what `rules` would say against a draft, whichever memory agent keeps the run's bank."""

from dataclasses import replace

from ...memory.agent import Question
from ...memory.bank import Bank, Entry
from ...memory.effects import command_only_reads
from ...memory.repeats import LOOK_BACK
from ...memory.tools import operate
from .agent import keep_requirements, sure
from .bans import bans_in
from .recall import Recall, words_of
from .statements import is_watched


class Watch:
    """Keeps one run's stated requirements, as `rules` would. It runs on the agent's path, with no model."""

    def __init__(self) -> None:
        self._bank = Bank()
        self._read = -1
        self._watched: dict[str, tuple[Entry, ...]] = {}  # the rules that code can watch
        self._for_reading: dict[str, tuple[Entry, ...]] = {}  # those that a draft can break by reading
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
            self._for_reading = {
                name: held for name, held in watched.items() if any(map(_bans_reading, held))
            }
        only_reads = question.draft is not None and question.draft.only_reads
        in_play = self._for_reading if only_reads else self._watched
        if only_reads and not (in_play or _was_tried_twice(question)):
            return []
        return [*sure(replace(question, bank=replace(question.bank, live=in_play)))]


def _bans_reading(rule: Entry) -> bool:
    bans = bans_in(words_of(rule))
    return any(
        ban.verb == "read" or (ban.verb == "run" and command_only_reads(tuple(ban.target.split())))
        for ban in bans
    )


def _was_tried_twice(question: Question) -> bool:
    """Whether the draft may continue a loop. This is far cheaper than finding out."""
    calls, now = question.draft.calls if question.draft else (), question.evidence.steps
    drafted = {call.arguments for call in calls}
    recent = question.evidence.run.steps[max(now - LOOK_BACK, 0) : now]
    return not calls or sum(call.arguments in drafted for step in recent for call in step.reply.calls) > 1
