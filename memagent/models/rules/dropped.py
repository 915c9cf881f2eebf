"""Recall the entries and the steps that the agent's own context no longer holds, or never did."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from ..._support.terms import keywords
from ...memory.actions import brings_news
from ...memory.agent import Question
from ...memory.bank import Entry
from ...memory.evidence import full_text
from ...memory.guard import RECENT_STEPS
from ...memory.relevance import query_for
from ...memory.values import all_in, gives, to_look_up, values_in
from ...run import Draft, Passage
from .candidates import STRONG, WEAK, last_names, lost_names, matches, names_in, same_fields, still_holds
from .fixes import recalled_fix
from .recall import Recall, quoted, retold
from .statements import restates, withdrawal

_LEAST_SHARED = 2  # words of an entry and of what the agent is doing
_MOST, _MOST_LAST_NAMES = 4, 2


def dropped(question: Question) -> Iterator[Recall]:
    quotes = []
    for entry in _entries(question):
        quotes.append(entry.quote)
        yield Recall(retold(entry), entry.name)
    if question.draft or (question.news and not question.schedule.checks_drafts):
        for recall in lost_steps(question):
            if not any(quote in recall.quote or recall.quote in quote for quote in quotes):
                yield recall


def from_the_scope(question: Question) -> Iterator[Recall]:
    lasting = (entry for entry in _entries(question) if entry.run or entry.source == "operator")
    return (Recall(retold(entry), entry.name) for entry in lasting)


def _entries(question: Question) -> list[Entry]:
    """Return the entries to recall: relevant ones first, then requirements, the longest unsaid first."""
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


def lost_steps(question: Question) -> list[Recall]:
    """Recall dropped steps after a user's turn or a failure. In between, an agent works from what it sees."""
    evidence, draft = question.evidence, question.draft
    if not evidence.news or all_in(evidence.news, draft) or not evidence.has_dropped(question.in_context):
        return []
    if fix := recalled_fix(question):
        return fix
    if not (draft and values_in(draft.calls)):
        return _told(question, matches(question, STRONG))
    guessed = _guesses(question, draft)
    return _for_a_guess(question, guessed) if guessed else []


def _guesses(question: Question, draft: Draft) -> list[str]:
    """Name the arguments whose values are nowhere in the run, and do not rephrase the user's last words."""
    evidence = question.evidence
    recent = evidence.run.steps[: evidence.steps][-2:]
    said = "\n".join(turn.text for step in recent for turn in step.results if turn.source == "user")
    drafted = full_text(draft.turn)
    # One word may be the tool's own for a name that the draft has not used, as Horror for "Ghost movies".
    unused = any(name.isalpha() and name not in drafted for name in names_in(evidence.just_said))
    return [
        name
        for name, value in to_look_up(draft, said).items()
        if not (unused and value.istitle() and value.isalpha())
        and not (question.in_context(value) or evidence.mentions(value))
    ]


def _for_a_guess(question: Question, guessed: list[str]) -> list[Recall]:
    """Recall other values for the guessed arguments. For that, a weak match will do."""
    if fields := [*same_fields(question, guessed)]:
        return [
            Recall(
                f'The {name} on record, from step {passage.step}, is "{value}".',
                quote=passage.text,
                doubts=tuple(guessed),
            )
            for name, value, passage in fields
            if not question.in_context(value) and still_holds(question, passage)
        ]
    found = matches(question, WEAK, prose=True)
    return _told(question, [*found, *islice(last_names(question), _MOST_LAST_NAMES)], guessed)


def _told(question: Question, found: Iterable[Passage], doubts: Collection[str] = ()) -> list[Recall]:
    """Quote the passages that still hold and that add something to the draft."""
    drafted = full_text(question.draft.turn) if question.draft else ""

    def adds(passage: Passage) -> bool:
        names = lost_names(passage, question)
        return not (names and all(gives(drafted, name) for name in names))

    live = [passage for passage in dict.fromkeys(found) if adds(passage) and still_holds(question, passage)]
    return [quoted(passage, question.evidence.run, doubts) for passage in live[:_MOST]]
