"""Ask the model one short question: which values does the agent need now?"""

from dataclasses import dataclass
from itertools import islice

from ..._support import templates
from ..._support.text import one_line
from ...memory.agent import Answer, Question
from ...memory.evidence import full_text
from ...memory.values import to_look_up
from ...run import Passage, Run
from ..language import LanguageModel
from ..parsing import first_object
from ..prompt import Prompt, json_object
from ..rules import candidates
from ..rules.agent import Rules, decision, sure
from ..rules.fixes import recalled_fix
from ..rules.recall import asked
from .backing import recalls_for
from .shortlist import shortlist

_MOST_VALUES, _LONGEST_VALUE = 6, 60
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
        if not (found := shortlist(question, drafted)):
            return Answer([decision(question, [])])
        completion = self.model.send(_prompt(question, found, [*drafted]))
        if (reply := first_object(completion.reply.text)) is None:
            return Answer([decision(question, [])], completion.usage, "the reply held no JSON object")
        asked_for = drafted.keys() or {_UNNAMED}
        chosen = {
            n: value.strip("{}: ") for n, value in reply.items() if n in asked_for and isinstance(value, str)
        }
        return Answer([decision(question, recalls_for(question, found, chosen, drafted))], completion.usage)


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
