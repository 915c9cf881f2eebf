"""Leads: raw words of the run that may bear on what the agent is doing. Each finder gives its best first."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..._support.terms import keywords
from ...memory.agent import Question
from ...memory.evidence import full_text
from ...memory.values import values_in
from ...run import Passage, Run
from .names import lost_names, names_in, passed
from .recall import asked
from .statements import sentences, withdrawal

LONGEST = 240  # characters of a lead
_MOST_MATCHES = 4
_LONGEST_SOUGHT, _MOST_SCANNED = 40, 20_000  # characters of a draft's value, and of one result
_LOOK_BACK, _FOLLOWS_WITHIN = 64, 3  # steps
# Names of fields that say nothing of what they hold.
_OF_ANYTHING = {"name", "id", "key", "value", "type", "number", "to", "from", "of", ""}


class Bar(NamedTuple):
    """What a match must reach."""

    telling: float  # as `Hit.telling`
    of_best: float  # a share of the best match's score


STRONG, WEAK, FAINT = Bar(2.0, 0.6), Bar(0.5, 0.4), Bar(0.3, 0.3)


class Field(NamedTuple):
    name: str
    value: str
    passage: Passage


def matches(question: Question, bar: Bar, *, prose: bool = False) -> Iterator[Passage]:
    """Dropped words that share rare ones with the moment, each with what soon corrected it.

    For a draft, or with `prose`, they must offer a name that is out of sight. `prose` also leaves out JSON.
    """
    run, at_hand = question.evidence.run, _at_hand(question)
    hits, wanted = question.evidence.search(at_hand), set(keywords(at_hand))
    tools, topic = _tools(question), set(keywords(question.evidence.news)) - {"error"}
    results = [hit.passage for hit in hits if asked(hit.passage, run)]

    def fits(passage: Passage) -> bool:
        if passage.source == "system" or question.in_context(passage.text):
            return False
        if (prose or question.draft or passage.source == "agent") and not lost_names(
            passage, question.in_context
        ):
            return False
        if passage.tool in tools and topic.isdisjoint(keywords(f"{asked(passage, run)} {passage.text}")):
            return False  # it matches the draft by the tool's name alone
        is_json = passage.text.startswith(("{", "[{"))
        return not (prose and is_json) and not _is_about_another(passage, results, wanted, run)

    best = [hit for hit in hits if hit.telling >= bar.telling and fits(hit.passage)][:_MOST_MATCHES]
    for passage in (hit.passage for hit in best if hit.score >= bar.of_best * best[0].score):
        yield passage._replace(text=_gist(passage.text, wanted))
        yield from islice(_corrections(question, passage), 1)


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
    wanted = set(keywords(_at_hand(question)))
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


def _at_hand(question: Question) -> str:
    """What the agent has just been told, and what it is about to do."""
    evidence, draft = question.evidence, question.draft
    told = evidence.news or "\n".join(turn.text[:LONGEST] for turn in evidence.run.turns(evidence.steps)[1:])
    if not (draft and (values := values_in(draft.calls))):
        return f"{told}\n{full_text(draft.turn) if draft else ''}"
    named = (f"{name} {value if len(value) <= _LONGEST_SOUGHT else ''}" for name, value in values)
    return " ".join([told, *sorted(_tools(question)), *named])


def _tools(question: Question) -> set[str]:
    return {call.name for call in question.draft.calls} if question.draft else set()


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


def _is_about_another(passage: Passage, results: list[Passage], wanted: set[str], run: Run) -> bool:
    """Whether a result matches only by what its tool gave for other things too, such as a field's name.

    So does one for `orders_archive`, if there is one for `orders` and nobody spoke of an archive.
    """
    alike = {_arguments(other, run): other.text for other in results if other.tool == passage.tool}
    if passage not in results or len(alike) < 2:
        return False
    about = _words(_arguments(passage, run))
    if any(
        plain and plain <= wanted and plain < about and wanted.isdisjoint(about - plain)
        for plain in map(_words, alike)
    ):
        return True
    common = set.intersection(*(set(keywords(f"{passage.tool} {text}")) for text in alike.values()))
    return wanted.isdisjoint([*keywords(_arguments(passage, run)), *(set(keywords(passage.text)) - common)])


def _corrections(question: Question, passage: Passage) -> Iterator[Passage]:
    """What soon brought another name: the user after the user, or a result about the same thing."""
    run = question.evidence.run
    about = names_in(f"of {_arguments(passage, run)}")
    for step in range(passage.step + 1, min(passage.step + _FOLLOWS_WITHIN, question.evidence.steps) + 1):
        for result in (result for result in run.steps[step - 1].results if result.source == passage.source):
            later = Passage(result.source, step, result.tool, text=result.text.strip()[:LONGEST])
            follows = later.source == "user" or any(name in later.text for name in about)
            if follows and lost_names(later, question.in_context):
                yield later


def _arguments(passage: Passage, run: Run) -> str:
    return asked(passage, run).partition("(")[2]


def _words(arguments: str) -> set[str]:
    """Of their values, each identifier by its parts."""
    return set(keywords(re.sub(r"\w+=|_", " ", arguments)))


def _gist(text: str, wanted: set[str]) -> str:
    if len(text) <= LONGEST:
        return text
    best = max(sentences(text), key=lambda words: len(wanted.intersection(keywords(words))), default=text)
    return best[:LONGEST]
