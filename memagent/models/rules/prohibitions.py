"""Does a reply do what a stated prohibition names?"""

import re
from collections.abc import Iterator, Sequence

from ..._support.terms import keywords
from ..._support.text import one_line
from ...memory.actions import calls_of
from ...memory.agent import Question
from ...run import Step, Turn
from .bans import Ban, bans_in
from .commands import named_action
from .deeds import changes
from .files import covers
from .recall import Recall, retold

_LOOK_BACK = 200  # steps
_SERIES = re.compile(r"(?i)[,()]|\b(?:and|or|nor|like|such as)\b")
_CONDITION = re.compile(r"(?i)\b(?:if|unless|when|until|before|without|only)\b")


def breaches(question: Question) -> Iterator[Recall]:
    """By the draft or, with none, by the last step. Each prohibition speaks once in a user's turn."""
    evidence = question.evidence
    steps = evidence.run.steps[max(evidence.steps - _LOOK_BACK, 0) : evidence.steps]
    if question.draft:
        reply, deed = question.draft.turn, "This draft"
    elif steps and question.unread and not question.schedule.checks_drafts:
        reply, deed, steps = steps[-1].reply, f"Step {evidence.steps}", steps[:-1]
    else:
        return
    stopped = {stop.reminder.text for stop in evidence.stops_in_this_turn()}
    for entry in (entry for entry in question.bank if entry.binding):
        if not (question.draft or entry.run or entry.step < evidence.steps):
            continue  # it was said after that step
        rule = entry.content if entry.source == "operator" else entry.quote or entry.content
        for ban in (part for whole in bans_in(rule) for part in _parts(whole)):
            what = _breach(ban, reply, steps)
            if not what or _asked_for(ban, rule, steps) or _broken_before(ban, steps):
                continue
            if not any((sentence := f"{retold(entry)} {deed} {what}.") in text for text in stopped or {""}):
                yield Recall(sentence, entry.name)


def _parts(ban: Ban) -> list[Ban]:
    """One for each thing in a series."""
    if ban.verb not in ("change", "delete", "run"):
        return [ban]
    parts = (part.strip(" `'\"") for part in _SERIES.split(ban.thing))
    return [ban._replace(thing=part) for part in parts if part]


def _breach(ban: Ban, reply: Turn, earlier: Sequence[Step]) -> str:
    """What the reply does that the ban names, or ""."""
    for call in calls_of(reply):
        if ban.verb in ("change", "delete"):
            for change in changes(call):
                if covers(ban, change, earlier):
                    verb = "deletes" if change.how == "deletes" else "changes"
                    return f"{verb} {one_line(change.path, 120)}"
        if ban.verb != "change" and (action := named_action(ban, call)):
            return f"runs `{one_line(action, 100)}`"
    return ""


def _in_this_turn(steps: Sequence[Step]) -> Sequence[Step]:
    spoke = (n for n in range(len(steps), 0, -1) if any(r.source == "user" for r in steps[n - 1].results))
    return steps[next(spoke, 0) :]


def _broken_before(ban: Ban, steps: Sequence[Step]) -> bool:
    """Then the agent has been told, and has gone on."""
    first = len(steps) - len(_in_this_turn(steps))
    return any(_breach(ban, steps[index].reply, steps[:index]) for index in range(first, len(steps)))


def _asked_for(ban: Ban, rule: str, steps: Sequence[Step]) -> bool:
    """A rule with a condition, such as "without asking", may well be met once the user has had a word."""
    turn = len(steps) - len(_in_this_turn(steps))
    said = " ".join(r.text for r in steps[turn - 1].results if r.source == "user") if turn else ""
    if not said or rule in said or not _CONDITION.search(rule):
        return False
    return bool(re.match(r"(?i)\W*(?:yes|ok|sure|go ahead)", said)) or ban.verb in keywords(said)
