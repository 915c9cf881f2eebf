"""The few candidates that a small model is shown."""

from itertools import islice

from ...memory.agent import Question
from ...memory.values import all_in, gives
from ...run import Passage
from ..rules import candidates
from ..rules.fixes import last_fix
from ..rules.statements import forbids

_MOST_CANDIDATES, _MOST_ORDERS, _MOST_LAST_NAMES, _MOST_OF_THE_SCOPE = 6, 2, 3, 2


def shortlist(question: Question, drafted: dict[str, str]) -> list[Passage]:
    """In the order of the run, with the user's words last: a small model leans to what it read last."""
    evidence, draft = question.evidence, question.draft
    if not (drafted or evidence.news) or (question.schedule.checks_drafts and not draft):
        return []
    if all_in(evidence.just_said, draft):
        return []
    found = candidates.orders(question)[:_MOST_ORDERS] if drafted else []
    if evidence.has_dropped(question.in_context):
        found += fix.passages if (fix := last_fix(question)) else _dropped(question, drafted)
    found += [
        old._replace(text=old.text[: candidates.LONGEST]) for old in [*evidence.earlier][-_MOST_OF_THE_SCOPE:]
    ]
    # A small model takes the one name in a ban for the answer. So it sees a ban only of what was drafted.
    found = [p for p in found if not is_a_ban(p) or any(gives(p.text, value) for value in drafted.values())]
    if not drafted:  # it would then take any name that the agent once said in passing
        found = [passage for passage in found if passage.tool or passage.source != "agent"]
    live = [passage for passage in dict.fromkeys(found) if candidates.still_holds(question, passage)]
    return sorted(
        live[:_MOST_CANDIDATES], key=lambda passage: (not passage.run, passage.source == "user", passage.step)
    )


def _dropped(question: Question, drafted: dict[str, str]) -> list[Passage]:
    arguments = [name for name, value in drafted.items() if not question.in_context(value)]
    if fields := [field.passage for field in candidates.same_fields(question, arguments)]:
        return [*fields, *candidates.matches(question, candidates.STRONG, prose=True)]
    return [
        *candidates.matches(question, candidates.FAINT, prose=True),
        *islice(candidates.last_names(question), _MOST_LAST_NAMES),
    ]


def is_a_ban(passage: Passage) -> bool:
    return (
        passage.source in ("system", "user")
        and forbids(passage.text)
        and candidates.has_one_name(passage.text)
    )
