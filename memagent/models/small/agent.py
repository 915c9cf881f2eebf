"""A small model as the memory agent: code keeps the bank and finds the candidates, and the model decides.

The model is asked one short question: which values does the agent need now? A reminder cites the candidate
that holds the chosen value, so a made-up value is never sent.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from ..._support import templates
from ..._support.text import one_line
from ...memory.agent import Answer, Question
from ...memory.evidence import full_text
from ...run import Passage, Run
from ..language import LanguageModel
from ..parsing import first_object
from ..prompt import Prompt, json_object
from ..rules.agent import Rules, decision, sure
from ..rules.recall import Recall
from ..rules.statements import forbids
from . import candidates
from .candidates import asked, asked_with, quoted
from .corrections import reverses
from .fixes import last_fix, recalled_fix
from .guesses import from_the_scope, lost_steps
from .values import all_in, gives, to_look_up

_MOST_VALUES, _LONGEST_VALUE = 6, 60
_UNNAMED = "value"  # what is asked for where no draft names its arguments
_MOST_CANDIDATES, _MOST_ORDERS, _MOST_LAST_NAMES, _MOST_OF_THE_SCOPE = 6, 2, 3, 2
_SHORTEST_VALUE = 3


@dataclass(frozen=True)
class SmallModel:
    model: LanguageModel

    @property
    def name(self) -> str:
        return self.model.name

    def answer(self, question: Question) -> Answer:
        if question.ask != "decide":
            return Rules().answer(question)
        drafted = dict(islice(to_look_up(question.draft, question.evidence.just_said).items(), _MOST_VALUES))
        certain = [*(recall for recall in sure(question) if not recall.said_at), *from_the_scope(question)]
        if recalls := certain or ([] if drafted else recalled_fix(question)):
            return Answer([decision(question, recalls)])
        if not (found := _shortlist(question, drafted)):
            return Answer([decision(question, [])])
        completion = self.model.send(_prompt(question, found, [*drafted]))
        if (reply := first_object(completion.reply.text)) is None:
            return Answer([decision(question, [])], completion.usage, "the reply held no JSON object")
        asked_for = drafted.keys() or {_UNNAMED}
        chosen = {
            n: value.strip("{}: ") for n, value in reply.items() if n in asked_for and isinstance(value, str)
        }
        return Answer([decision(question, _recalls_for(question, found, chosen, drafted))], completion.usage)


def _shortlist(question: Question, drafted: dict[str, str]) -> list[Passage]:
    """Return the few candidates to show, with the user's last: a small model leans to what it read last."""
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
    found = [p for p in found if not _is_a_ban(p) or any(gives(p.text, value) for value in drafted.values())]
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


def _is_a_ban(passage: Passage) -> bool:
    return (
        passage.source in ("system", "user")
        and forbids(passage.text)
        and candidates.has_one_name(passage.text)
    )


def _prompt(question: Question, found: list[Passage], arguments: list[str]) -> Prompt:
    run = question.evidence.run
    turns = (turn for turn in run.turns(question.evidence.steps) if turn.source != "system")
    ask = templates.render(
        "choose",
        notes=[_line(passage, run, found) for passage in found],
        now=[f"{turn.source}: {one_line(full_text(turn), candidates.LONGEST)}" for turn in [*turns][-4:]],
        tools=dict.fromkeys(call.name for call in question.draft.calls) if question.draft else (),
        arguments=arguments,
    )
    values = {name: {"type": "string", "maxLength": _LONGEST_VALUE} for name in arguments or [_UNNAMED]}
    system = templates.render("chooser", instructions=question.schedule.instructions)
    return Prompt(system, (), ask, [], json_object(values, [*values]), cache_key=run.id)


def _line(passage: Passage, run: Run, others: list[Passage]) -> str:
    text = one_line(passage.text, candidates.LONGEST)
    if any(other.source == passage.source == "user" and other.step < passage.step for other in others):
        return f"user, later: {text}"
    if passage.source == "agent" and passage.tool:
        return f"{passage.tool}({text})"
    return f"{call} -> {text}" if (call := asked(passage, run)) else f"{passage.source}: {text}"


def _recalls_for(
    question: Question, found: list[Passage], chosen: dict[str, str], drafted: dict[str, str]
) -> Iterator[Recall]:
    """Yield the words that back each value that the model chose and the draft lacks."""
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
            bans = [passage for passage in found if _is_a_ban(passage) and gives(passage.text, draft)]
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
    """Say whether the value is a whole id in the candidate, or in the arguments of the call that gave it."""
    text = f"{asked_with(passage, run)} {passage.text}"
    return bool(re.search(rf"(?<![\w-]){re.escape(value)}(?!-?\w)", text, re.IGNORECASE))
