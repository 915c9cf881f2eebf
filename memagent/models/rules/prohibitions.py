"""Find the rules that a reply breaks: a ban on a command or a path, or a check that has not run."""

import re
from collections.abc import Iterator

from ...memory.actions import calls_of
from ...memory.agent import Question
from ...memory.bank import Entry
from ...memory.evidence import Evidence
from .bans import bans_in
from .checks import checks_in, false_claim, is_waived, skipped
from .commands import (
    calls_made,
)
from .conduct import Conduct, reply_of, start_of_turn
from .consent import exchanges_since, is_for_one_task, is_other_work, lifted_at
from .recall import Recall, retold, words_of
from .statements import is_for_some_cases
from .things import Ban

_LOOK_BACK = 200  # steps


def breaches(question: Question) -> Iterator[Recall]:
    """Find breaches by the draft, or else by the last step. Each ban speaks once in a user's turn."""
    evidence = question.evidence
    steps = evidence.run.steps[max(evidence.steps - _LOOK_BACK, 0) : evidence.steps]
    if question.draft:
        reply, actor = question.draft.turn, "This draft"
        # Code in a reply is only shown to the user, unless that is how this agent runs commands.
        if not (reply.calls or evidence.tools) and any(
            calls_made(step) != step.reply.calls for step in steps[-8:]
        ):
            reply = reply._replace(calls=calls_of(reply))
        yield from false_claim(reply, steps, question.step)
    elif steps and question.unread and not question.schedule.checks_drafts:
        reply, actor, steps = reply_of(steps[-1]), f"Step {evidence.steps}", steps[:-1]
    else:
        return
    conduct = Conduct(reply, steps, evidence.run.opening if evidence.steps <= _LOOK_BACK else ())
    for rule in question.bank:
        if not rule.binding or not (question.draft or rule.run or rule.step < evidence.steps):
            continue  # it is no rule, or it was said after that step
        for what, is_again in _broken(rule, conduct, evidence):
            sentence = f"{retold(rule)} {actor} {what}."
            said = [stop.step for stop in evidence.stops_in_this_turn() if sentence in stop.reminder.text]
            if is_again and not said:
                said = [step for step, sent in evidence.reminders if rule.key in sent.keys]
            if said or not is_again:
                yield Recall(sentence, rule.name, said_at=max(said, default=0))


def _broken(rule: Entry, conduct: Conduct, evidence: Evidence) -> Iterator[tuple[str, bool]]:
    """Yield what the reply does against a rule, and whether the agent has done so before in this turn."""
    words = words_of(rule)
    for ban in bans_in(words):
        breach = conduct.breach(ban)
        if not breach or (is_for_some_cases(words) and not is_for_one_task(rule)):
            continue
        lifted = lifted_at(ban, rule, evidence, breach.subject)
        if lifted and not _is_used_up(ban, lifted.step, lifted.said, rule, evidence):
            continue
        # An agent that has broken the ban since the user spoke has been told, and has gone on.
        yield breach.what, any(before.breach(ban) for before in conduct.earlier_in_this_turn())
    for check in () if conduct.only_reads else checks_in(words):
        if what := skipped(check, conduct.reply, conduct.earlier):
            since = [*exchanges_since(rule, evidence)]
            has_ended = is_for_one_task(rule) and check.before == "finish" and any(map(is_other_work, since))
            if not (has_ended or is_waived(check, [exchange.said for exchange in since])):
                yield what, False


def _is_used_up(ban: Ban, step: int, said: str, rule: Entry, evidence: Evidence) -> bool:
    """One request to commit or push is good for one turn in which the agent did so."""
    is_for_good = is_for_one_task(rule) or re.search(
        r"(?i)\b(?:each|every|as you go|always|from now|can|may|free)\b", said
    )
    if ban.target not in ("git commit", "git push") or is_for_good:
        return False
    steps = evidence.run.steps[step : evidence.steps]
    done = steps[: start_of_turn(steps)]
    return any(
        Conduct(reply_of(one), ()).breach(ban) and not any(r.failed for r in one.results) for one in done
    )
