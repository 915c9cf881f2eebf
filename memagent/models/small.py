"""A small model as the memory agent: code keeps the bank and finds the leads, and the model decides.

It is asked only which value the agent needs. The reminder cites the lead in which that value stands, so one
that the model makes up is never sent.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from .._support import templates
from .._support.text import one_line
from ..memory.agent import Answer, Question
from ..memory.evidence import full_text
from ..memory.values import all_in, gives, to_look_up
from ..run import Passage, Run
from .language import LanguageModel
from .parsing import first_object
from .prompt import Prompt, json_object
from .rules import leads
from .rules.agent import Rules, decision, sure
from .rules.fixes import last_fix, recalled_fix
from .rules.lost_steps import lost_steps
from .rules.names import has_one_name
from .rules.recall import Recall, asked, quoted
from .rules.statements import forbids, reverses

_MOST_LEADS, _MOST_ORDERS, _MOST_LAST_NAMES = 6, 2, 3
_MOST_VALUES, _SHORTEST_VALUE, _LONGEST_VALUE = 6, 3, 60
_UNNAMED = "value"  # what is asked for where no draft names its arguments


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
        if recalls := [*sure(question)] or ([] if drafted else recalled_fix(question)):
            return Answer([decision(question, recalls)])
        if not (found := _leads(question, drafted)):
            return Answer([decision(question, [])])
        completion = self.model.send(_prompt(question, found, [*drafted]))
        if (reply := first_object(completion.reply.text)) is None:
            return Answer([decision(question, [])], completion.usage, "the reply held no JSON object")
        asked_for = drafted.keys() or {_UNNAMED}
        chosen = {
            n: value.strip("{}: ") for n, value in reply.items() if n in asked_for and isinstance(value, str)
        }
        return Answer([decision(question, _recalls(question, found, chosen, drafted))], completion.usage)


def _leads(question: Question, drafted: dict[str, str]) -> list[Passage]:
    """In the order of the run, with the user's words last: a small model leans to what it read last."""
    evidence, draft = question.evidence, question.draft
    if not (drafted or evidence.news) or (question.schedule.checks_drafts and not draft):
        return []
    if all_in(evidence.just_said, draft):
        return []
    found = leads.orders(question)[:_MOST_ORDERS] if drafted else []
    if evidence.has_dropped(question.in_context):
        found += fix.passages if (fix := last_fix(question)) else _dropped(question, drafted)
    found += [passage._replace(text=passage.text[: leads.LONGEST]) for passage in evidence.earlier][-2:]
    # A small model takes the one name in a ban for the answer. So it sees a ban only of what was drafted.
    found = [p for p in found if not _is_a_ban(p) or any(gives(p.text, value) for value in drafted.values())]
    found = [passage for passage in found if drafted or passage.tool or passage.source != "agent"]
    live = [passage for passage in dict.fromkeys(found) if leads.still_holds(question, passage)]
    return sorted(
        live[:_MOST_LEADS], key=lambda passage: (not passage.run, passage.source == "user", passage.step)
    )


def _dropped(question: Question, drafted: dict[str, str]) -> list[Passage]:
    arguments = [name for name, value in drafted.items() if not question.in_context(value)]
    if fields := [field.passage for field in leads.same_fields(question, arguments)]:
        return [*fields, *leads.matches(question, leads.STRONG, prose=True)]
    return [
        *leads.matches(question, leads.FAINT, prose=True),
        *islice(leads.last_names(question), _MOST_LAST_NAMES),
    ]


def _is_a_ban(passage: Passage) -> bool:
    return passage.source in ("system", "user") and forbids(passage.text) and has_one_name(passage.text)


def _prompt(question: Question, found: list[Passage], arguments: list[str]) -> Prompt:
    run = question.evidence.run
    turns = (turn for turn in run.turns(question.evidence.steps) if turn.source != "system")
    ask = templates.render(
        "choose",
        notes=[_line(passage, run, found) for passage in found],
        now=[f"{turn.source}: {one_line(full_text(turn), leads.LONGEST)}" for turn in [*turns][-4:]],
        tools=dict.fromkeys(call.name for call in question.draft.calls) if question.draft else (),
        arguments=arguments,
    )
    values = {name: {"type": "string", "maxLength": _LONGEST_VALUE} for name in arguments or [_UNNAMED]}
    system = templates.render("chooser", instructions=question.schedule.instructions)
    return Prompt(system, (), ask, [], json_object(values, [*values]), cache_key=run.id)


def _line(passage: Passage, run: Run, others: list[Passage]) -> str:
    text = one_line(passage.text, leads.LONGEST)
    if any(other.source == passage.source == "user" and other.step < passage.step for other in others):
        return f"user, later: {text}"
    if passage.source == "agent" and passage.tool:
        return f"{passage.tool}({text})"
    return f"{call} -> {text}" if (call := asked(passage, run)) else f"{passage.source}: {text}"


def _recalls(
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
            bans = [passage for passage in found if _is_a_ban(passage) and gives(passage.text, draft)]
            if bans:
                yield quoted(bans[0], run, [name])
            elif holders:
                yield from _backed(question, found, leads.Field(name, value, holders[0]), draft)
    if made_up and drafted:  # that is no decision, so code makes it
        yield from lost_steps(question)


def _backed(question: Question, found: list[Passage], choice: leads.Field, draft: str) -> list[Recall]:
    """The value is stated only if nothing speaks against it. Otherwise the agent gets the words to weigh."""
    run, (name, value, holder) = question.evidence.run, choice
    has_grounds = not draft or any(_holds(passage, run, draft) for passage in found)
    doubts = () if has_grounds else (name,)
    later = (p for p in found if p.source == holder.source == "user" and p.step > holder.step)
    if (amended := [passage for passage in later if reverses(passage.text)]) or has_grounds:
        return [quoted(passage, run, doubts) for passage in (holder, *amended)]
    why = recalled_fix(question) or ([quoted(holder, run)] if holder.source == "system" else [])
    sentences = [*(recall.sentence for recall in why), f'The {name} on record is "{value}".']
    return [Recall(" ".join(sentences), quote=holder.text, doubts=doubts)]


def _holds(passage: Passage, run: Run, value: str) -> bool:
    """As a whole id, in the lead or in the arguments of the call that gave it."""
    text = f"{asked(passage, run).partition('(')[2]} {passage.text}"
    return bool(re.search(rf"(?<![\w-]){re.escape(value)}(?!-?\w)", text, re.IGNORECASE))
