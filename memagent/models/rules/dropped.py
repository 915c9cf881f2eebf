"""Recall the entries that the agent's own context no longer holds, or never did."""

from ..._support.terms import keywords
from ...memory.actions import brings_news
from ...memory.agent import Question
from ...memory.bank import Entry
from ...memory.evidence import Evidence
from ...memory.guard import RECENT_STEPS
from ...memory.relevance import query_for
from .bans import bans_in
from .consent import lifted_at
from .recall import words_of
from .statements import restates, withdrawal

_MOST_OF_THE_RUN = 100  # entries from its steps. Older ones are about work that is long over.
_LEAST_SHARED = 2  # words of an entry and of what the agent is doing


def unseen_entries(question: Question) -> list[Entry]:
    """Return the entries to recall: relevant ones first, then requirements, the longest unsaid first."""
    evidence = question.evidence
    words = set(keywords(query_for(evidence.run, question.unread)))
    recalled = {e.name: step for step, sent in evidence.reminders[-64:] for e in sent.entries}

    def due(entry: Entry) -> bool:
        matters = entry.binding or bears_on(entry, words)
        if (last := recalled.get(entry.name)) is None:
            return matters or not (entry.run or question.schedule.checks_drafts)
        if question.schedule.checks_drafts or not matters:
            return False
        since = evidence.run.steps[last - 1 : evidence.steps]
        return len(since) >= RECENT_STEPS or any(map(brings_news, since))

    own = [entry for entry in question.bank if entry.step and not (entry.run or entry.lasting)]
    too_old = {entry.name for entry in own[:-_MOST_OF_THE_RUN] if entry.source != "operator"}
    entries = (e for e in question.bank if e.name not in too_old and e.source != "inferred" and due(e))
    missing = [entry for entry in entries if not (in_sight(question, entry) or _has_ended(entry, evidence))]
    return sorted(
        missing,
        key=lambda e: (not bears_on(e, words), not e.binding, recalled.get(e.name, 0), -e.at, -e.step),
    )


def _has_ended(entry: Entry, evidence: Evidence) -> bool:
    """Whether a ban that the user made in this run has since been lifted, or its task is over."""
    bans = bans_in(words_of(entry)) if entry.source == "user" and not entry.run else ()
    return any(lifted_at(ban, entry, evidence) for ban in bans)


def bears_on(entry: Entry, words: set[str]) -> bool:
    """Say whether an entry shares enough words with what the agent is doing."""
    own = keywords(entry.content)
    return len(words.intersection(own)) >= min(_LEAST_SHARED, len(own))


def in_sight(question: Question, entry: Entry) -> bool:
    """Whether the agent can see an entry. An earlier run's counts as seen once restated or taken back."""
    words = entry.quote or entry.content
    if not entry.run:
        return question.in_context(words)
    said = question.evidence.run.task, question.evidence.last_words
    if entry.source == "user" and any(withdrawal(words, text) for text in said):
        return True
    return (question.evidence.holds(words) and question.in_context(words)) or (
        entry.binding and any(restates(words, text) for text in said)
    )
