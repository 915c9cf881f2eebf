"""Search the steps that the agent's context has dropped for words that match the moment."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..._support.terms import keywords
from ...memory.agent import Question
from ...run import Passage, Run
from .leads import LONGEST, at_hand
from .names import lost_names, names_in
from .recall import asked, asked_with
from .statements import sentences

_MOST_MATCHES = 4
_FOLLOWS_WITHIN = 3  # steps


class Bar(NamedTuple):
    """What a match must reach."""

    telling: float  # as `Hit.telling`
    of_best: float  # a share of the best match's score


STRONG, WEAK, FAINT = Bar(2.0, 0.6), Bar(0.5, 0.4), Bar(0.3, 0.3)


def matches(question: Question, bar: Bar, *, prose: bool = False) -> Iterator[Passage]:
    """Dropped words that share rare ones with the moment, each with what soon corrected it.

    For a draft, or with `prose`, they must offer a name that is out of sight. `prose` also leaves out JSON.
    """
    run, query = question.evidence.run, at_hand(question)
    hits, wanted = question.evidence.search(query), set(keywords(query))
    tools = {call.name for call in question.draft.calls} if question.draft else set()
    topic = set(keywords(question.evidence.news)) - {"error"}
    results = [hit.passage for hit in hits if asked(hit.passage, run)]

    def fits(passage: Passage) -> bool:
        if passage.source == "system" or question.in_context(passage.text):
            return False
        needs_a_name = prose or question.draft or passage.source == "agent"
        if needs_a_name and not lost_names(passage, question.in_context):
            return False
        if passage.tool in tools and topic.isdisjoint(keywords(f"{asked(passage, run)} {passage.text}")):
            return False  # it matches the draft by the tool's name alone
        is_json = passage.text.startswith(("{", "[{"))
        return not (prose and is_json) and not _is_about_another(passage, results, wanted, run)

    best = [hit for hit in hits if hit.telling >= bar.telling and fits(hit.passage)][:_MOST_MATCHES]
    for passage in (hit.passage for hit in best if hit.score >= bar.of_best * best[0].score):
        yield passage._replace(text=_gist(passage.text, wanted))
        yield from islice(_corrections(question, passage), 1)


def _is_about_another(passage: Passage, results: list[Passage], wanted: set[str], run: Run) -> bool:
    """Whether a result matches only by what its tool gave for other things too, such as a field's name.

    So does one for `orders_archive`, if there is one for `orders` and nobody spoke of an archive.
    """
    alike = {asked_with(other, run): other.text for other in results if other.tool == passage.tool}
    if passage not in results or len(alike) < 2:
        return False
    about = _words(asked_with(passage, run))
    if any(
        plain and plain <= wanted and plain < about and wanted.isdisjoint(about - plain)
        for plain in map(_words, alike)
    ):
        return True
    common = set.intersection(*(set(keywords(f"{passage.tool} {text}")) for text in alike.values()))
    return wanted.isdisjoint([*keywords(asked_with(passage, run)), *(set(keywords(passage.text)) - common)])


def _corrections(question: Question, passage: Passage) -> Iterator[Passage]:
    """What soon brought another name: the user after the user, or a result about the same thing."""
    run = question.evidence.run
    about = names_in(f"of {asked_with(passage, run)}")  # so that a first capital counts
    for step in range(passage.step + 1, min(passage.step + _FOLLOWS_WITHIN, question.evidence.steps) + 1):
        for result in (result for result in run.steps[step - 1].results if result.source == passage.source):
            later = Passage(result.source, step, result.tool, text=result.text.strip()[:LONGEST])
            follows = later.source == "user" or any(name in later.text for name in about)
            if follows and lost_names(later, question.in_context):
                yield later


def _words(arguments: str) -> set[str]:
    """Of their values, each identifier by its parts."""
    return set(keywords(re.sub(r"\w+=|_", " ", arguments)))


def _gist(text: str, wanted: set[str]) -> str:
    if len(text) <= LONGEST:
        return text
    best = max(sentences(text), key=lambda words: len(wanted.intersection(keywords(words))), default=text)
    return best[:LONGEST]
