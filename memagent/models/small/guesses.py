"""Decide by code alone what the agent has lost, where the small model is not asked or makes a value up."""

from collections.abc import Collection, Iterable
from itertools import islice

from ..._support.terms import keywords
from ...memory.agent import Question
from ...memory.evidence import full_text
from ...run import Draft, Passage
from ..rules.dropped import bears_on, in_sight, unseen_entries
from ..rules.recall import Recall, retold
from .candidates import (
    STRONG,
    WEAK,
    last_names,
    lost_names,
    matches,
    names_in,
    quoted,
    same_fields,
    still_holds,
)
from .fixes import recalled_fix
from .values import all_in, gives, to_look_up, values_in

_MOST, _MOST_LAST_NAMES = 4, 2


def from_the_scope(question: Question) -> list[Recall]:
    """Recall the scope's entries that the agent cannot see. For a draft, they must share words with it."""
    evidence, draft = question.evidence, question.draft
    if not draft:
        entries = unseen_entries(question)
    elif all_in(evidence.news, draft):  # an older rule yields to what the user has just said
        entries = []
    else:
        words = set(keywords(f"{full_text(draft.turn)}\n{evidence.news}"))
        stopped = {e.name for stop in evidence.stops_in_this_turn() for e in stop.reminder.entries}
        recalled = {e.name: step for step, sent in evidence.reminders[-64:] for e in sent.entries}
        rules = (e for e in question.bank if e.binding and e.name not in stopped and bears_on(e, words))
        entries = [entry for entry in rules if not in_sight(question, entry)]
        entries.sort(key=lambda entry: (recalled.get(entry.name, 0), -entry.at, -entry.step))
    return [Recall(retold(entry), entry.name) for entry in entries if entry.run or entry.source == "operator"]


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
