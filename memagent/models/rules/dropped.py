"""Entries that the agent's own context no longer holds, or never did."""

from collections.abc import Iterator

from ..._support.terms import keywords
from ...memory.actions import brings_news
from ...memory.agent import Question
from ...memory.bank import Entry
from ...memory.evidence import full_text
from ...memory.guard import RECENT_STEPS
from ...memory.relevance import query_for
from ...memory.values import all_in
from .lost_steps import lost_steps
from .recall import Recall, retold
from .statements import restates, withdrawal

_LEAST_SHARED = 2  # words of an entry and of what the agent is doing


def dropped(question: Question) -> Iterator[Recall]:
    quoted = []
    for entry in _entries(question):
        quoted.append(entry.quote)
        yield Recall(retold(entry), entry.name)
    if question.draft or (question.news and not question.schedule.checks_drafts):
        for recall in lost_steps(question):
            if not any(quote in recall.quote or recall.quote in quote for quote in quoted):
                yield recall


def from_the_scope(question: Question) -> Iterator[Recall]:
    lasting = (entry for entry in _entries(question) if entry.run or entry.source == "operator")
    return (Recall(retold(entry), entry.name) for entry in lasting)


def _entries(question: Question) -> list[Entry]:
    """Those that bear on the moment first. Then requirements, and of those the ones recalled longest ago."""
    evidence, draft = question.evidence, question.draft
    at_hand = (
        f"{full_text(draft.turn)}\n{evidence.news}" if draft else query_for(evidence.run, question.unread)
    )
    words = set(keywords(at_hand))
    recalled = {e.name: step for step, sent in evidence.reminders[-64:] for e in sent.entries}
    stopped = {e.name for stop in evidence.stops_in_this_turn() for e in stop.reminder.entries}

    def bears(entry: Entry) -> bool:
        own = keywords(entry.content)
        return len(words.intersection(own)) >= min(_LEAST_SHARED, len(own))

    def due(entry: Entry) -> bool:
        if question.draft:
            as_told = all_in(evidence.news, question.draft)  # an older rule yields to that
            return entry.binding and bears(entry) and entry.name not in stopped and not as_told
        if (last := recalled.get(entry.name)) is None:
            return entry.binding or bears(entry) or not (entry.run or question.schedule.checks_drafts)
        if question.schedule.checks_drafts or not (entry.binding or bears(entry)):
            return False
        since = evidence.run.steps[last - 1 : evidence.steps]
        return len(since) >= RECENT_STEPS or any(map(brings_news, since))

    entries = (entry for entry in question.bank if entry.source != "inferred" and due(entry))
    missing = [entry for entry in entries if not _in_sight(question, entry)]
    return sorted(
        missing, key=lambda e: (not bears(e), not e.binding, recalled.get(e.name, 0), -e.at, -e.step)
    )


def _in_sight(question: Question, entry: Entry) -> bool:
    """An earlier run's words are, if this run's user has said them again, or has taken them back."""
    words = entry.quote or entry.content
    if not entry.run:
        return question.in_context(words)
    said = question.evidence.run.task, question.evidence.last_words
    if entry.source == "user" and any(withdrawal(words, text) for text in said):
        return True
    return (question.evidence.holds(words) and question.in_context(words)) or (
        entry.binding and any(restates(words, text) for text in said)
    )
