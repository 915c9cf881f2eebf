"""Which leads `rules` speaks of."""

from collections.abc import Collection, Iterable
from itertools import islice

from ...memory.agent import Question
from ...memory.evidence import full_text
from ...memory.values import all_in, gives, to_look_up, values_in
from ...run import Draft, Passage
from . import leads
from .fixes import recalled_fix
from .matching import STRONG, WEAK, matches
from .names import lost_names, names_in
from .recall import Recall, quoted

_MOST, _MOST_LAST_NAMES = 4, 2


def lost_steps(question: Question) -> list[Recall]:
    """Only just after a user's turn or a failure: in between, an agent works from what it sees."""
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
    """The arguments whose values stand nowhere in the run, and are no form of the user's last words."""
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
    """A weak match will do, if it offers another value."""
    if fields := [*leads.same_fields(question, guessed)]:
        return [
            Recall(
                f'The {name} on record, from step {passage.step}, is "{value}".',
                quote=passage.text,
                doubts=tuple(guessed),
            )
            for name, value, passage in fields
            if not question.in_context(value) and leads.still_holds(question, passage)
        ]
    found = matches(question, WEAK, prose=True)
    return _told(question, [*found, *islice(leads.last_names(question), _MOST_LAST_NAMES)], guessed)


def _told(question: Question, found: Iterable[Passage], doubts: Collection[str] = ()) -> list[Recall]:
    """Without those that hold no more than the draft does."""
    drafted = full_text(question.draft.turn) if question.draft else ""

    def adds(passage: Passage) -> bool:
        names = lost_names(passage, question.in_context)
        return not (names and all(gives(drafted, name) for name in names))

    live = [
        passage for passage in dict.fromkeys(found) if adds(passage) and leads.still_holds(question, passage)
    ]
    return [quoted(passage, question.evidence.run, doubts) for passage in live[:_MOST]]
