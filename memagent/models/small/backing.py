"""A reminder cites the candidate that holds the chosen value, so a made-up value is never sent."""

import re
from collections.abc import Iterator

from ...memory.agent import Question
from ...memory.values import gives
from ...run import Passage, Run
from ..rules import candidates
from ..rules.dropped import lost_steps
from ..rules.fixes import recalled_fix
from ..rules.recall import Recall, asked_with, quoted
from ..rules.statements import reverses
from .shortlist import is_a_ban

_SHORTEST_VALUE = 3


def recalls_for(
    question: Question, found: list[Passage], chosen: dict[str, str], drafted: dict[str, str]
) -> Iterator[Recall]:
    """For each value that the model chose and the draft lacks, the words that back it."""
    run, made_up = question.evidence.run, False
    for name, value in chosen.items():
        draft, in_sight = drafted.get(name, ""), question.in_context(value)
        if len(value) < _SHORTEST_VALUE or (in_sight and not draft):
            continue
        holders = [passage for passage in reversed(found) if _holds(passage, run, value)]
        holders.sort(key=lambda passage: passage.source == "agent")  # who only repeats what others said
        if not (holders or in_sight):
            made_up = True
        elif not gives(draft, value):
            bans = [passage for passage in found if is_a_ban(passage) and gives(passage.text, draft)]
            if bans:
                yield quoted(bans[0], run, [name])
            elif holders:
                yield from _backed(question, found, candidates.Field(name, value, holders[0]), draft)
    if made_up and drafted:  # that is no decision, so code makes it
        yield from lost_steps(question)


def _backed(question: Question, found: list[Passage], choice: candidates.Field, draft: str) -> list[Recall]:
    """The value is stated only if nothing speaks against it. Otherwise the agent gets the words to weigh."""
    run, (name, value, holder) = question.evidence.run, choice
    draft_is_backed = not draft or any(_holds(passage, run, draft) for passage in found)
    doubts = () if draft_is_backed else (name,)
    later = (p for p in found if p.source == holder.source == "user" and p.step > holder.step)
    amended = [passage for passage in later if reverses(passage.text)]
    # An order may rule its value out in words that code does not know, as "keep" does for a deletion.
    is_order = not holder.step and question.in_context(holder.text)
    if draft_is_backed or amended or is_order:
        return [quoted(passage, run, doubts) for passage in (holder, *amended)]
    sentences = [*(fix.sentence for fix in recalled_fix(question)), f'The {name} on record is "{value}".']
    return [Recall(" ".join(sentences), quote=holder.text, doubts=doubts)]


def _holds(passage: Passage, run: Run, value: str) -> bool:
    """As a whole id, in the candidate or in the arguments of the call that gave it."""
    text = f"{asked_with(passage, run)} {passage.text}"
    return bool(re.search(rf"(?<![\w-]){re.escape(value)}(?!-?\w)", text, re.IGNORECASE))
