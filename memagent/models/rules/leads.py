"""Leads: raw words of the run that may bear on what the agent is doing. Each finder gives its best first."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..._support.terms import keywords
from ...memory.agent import Question
from ...memory.evidence import full_text
from ...memory.values import values_in
from ...run import Passage
from .names import lost_names, names_in, passed
from .statements import sentences, withdrawal

LONGEST = 240  # characters of a lead
_LONGEST_SOUGHT, _MOST_SCANNED = 40, 20_000  # characters of a draft's value, and of one result
_LOOK_BACK = 64  # steps
# Names of fields that say nothing of what they hold.
_OF_ANYTHING = {"name", "id", "key", "value", "type", "number", "to", "from", "of", ""}


class Field(NamedTuple):
    name: str
    value: str
    passage: Passage


def same_fields(question: Question, arguments: list[str]) -> Iterator[Field]:
    """For each argument, the last value that a call or a JSON result had under that name.

    Failing that a word of the name will do, as `date` for `visit_date`.
    """
    for argument in arguments:
        names = [name for name in dict.fromkeys([argument, *argument.split("_")]) if name not in _OF_ANYTHING]
        yield from islice((field for name in names for field in _fields(question, name)), 1)


def last_names(question: Question) -> Iterator[Passage]:
    """Calls, then the user's short turns, then the agent's. Each adds a name that is out of sight."""
    seen: set[str] = set()
    said = (passage for passage in _backwards(question) if passage.source in ("user", "agent"))
    for passage in sorted(said, key=lambda passage: (not passage.tool, passage.source != "user")):
        if len(passage.text) <= LONGEST:
            lost = set(keywords(" ".join(lost_names(passage, question.in_context))))
            if lost - seen:
                seen |= lost
                yield passage


def orders(question: Question) -> list[Passage]:
    """Sentences of the opening, in sight or not, that name something and share words with the moment."""
    wanted = set(keywords(at_hand(question)))
    turns = (turn for turn in question.evidence.run.opening if turn.source in ("system", "user"))
    said = (Passage(turn.source, 0, text=words) for turn in turns for words in sentences(turn.text))
    named = (passage for passage in said if len(passage.text) <= LONGEST and names_in(passage.text))
    shared = {passage: len(wanted.intersection(keywords(passage.text))) for passage in named}
    return sorted(filter(shared.get, shared), key=lambda passage: -shared[passage])


def still_holds(question: Question, passage: Passage) -> bool:
    """Not if the user has taken these words back, or they have just stopped a draft."""
    evidence = question.evidence
    if evidence.has_stopped(passage.text):
        return False
    if passage.source != "user":
        return True
    later = evidence.run.steps[0 if passage.run else passage.step : evidence.steps]
    said = [result.text for step in later for result in step.results if result.source == "user"]
    return not any(withdrawal(sentence, text) for sentence in sentences(passage.text) for text in said)


def at_hand(question: Question) -> str:
    """What the agent has just been told, and what it is about to do."""
    evidence, draft = question.evidence, question.draft
    told = evidence.news or "\n".join(turn.text[:LONGEST] for turn in evidence.run.turns(evidence.steps)[1:])
    if not (draft and (values := values_in(draft.calls))):
        return f"{told}\n{full_text(draft.turn) if draft else ''}"
    named = (f"{name} {value if len(value) <= _LONGEST_SOUGHT else ''}" for name, value in values)
    return " ".join([told, *sorted({call.name for call in draft.calls}), *named])


def _backwards(question: Question) -> Iterator[Passage]:
    """Each turn that calls nothing, and the arguments of each call that has named values."""
    evidence = question.evidence
    for step in (*range(evidence.steps, 0, -1)[:_LOOK_BACK], 0):
        for turn in reversed(evidence.run.turns(step)):
            named = (call for call in turn.calls if values_in([call]))
            yield from (Passage("agent", step, call.name, text=call.arguments) for call in named)
            if not turn.calls:
                yield Passage(turn.source, step, turn.tool, text=turn.text.strip())


def _fields(question: Question, name: str) -> Iterator[Field]:
    in_json = re.compile(rf'"{name}": ?"([^"\\]{{1,100}})"')
    for passage in _backwards(question):
        if value := passed(passage).get(name):
            yield Field(name, value, passage._replace(text=f"{name}={value}"))
        elif passage.source == "tool" and (found := in_json.search(passage.text, 0, _MOST_SCANNED)):
            yield Field(name, found[1], passage._replace(text=found[0]))
