"""One review: ask the memory agent, apply its operations, and let the policy judge its decision."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from .._support.faults import cause_of
from .._support.log import logger
from .._support.masking import mask, throughout
from .._support.usage import Usage
from ..errors import ModelError
from .agent import Answer, MemoryAgent, Question, name_of
from .bank import Bank, Operation
from .guard import Policy, Withheld
from .history import CHOSEN, FAULT, NOT_ASKED, NOT_IN_FORCE, SAID, Review
from .reminder import Reminder
from .tools import DECISIONS, ToolCall, operate, reminder_of
from .window import Window


class Reviewed(NamedTuple):
    review: Review
    bank: Bank
    window: Window
    error: ModelError | None


def review(
    agent: MemoryAgent,
    question: Question,
    policy: Policy,
    *,
    decide: bool = True,
    redact: Callable[[str], str] = str,
) -> Reviewed:
    """Review a question, and return the record together with the new bank and window.

    The memory agent is asked at most twice: a second time only if a decision is wanted and it gave none.
    """
    started = time.monotonic()
    question = replace(question, bank=question.bank.copy())
    operations: list[Operation] = []
    usage, faults, error, decision, answered = Usage(), [], None, None, False
    for _ in range(2):
        try:
            answer = agent.answer(question)
        except ModelError as failure:
            faults.append(cause_of(error := failure))
            break
        if not isinstance(answer, Answer):
            raise TypeError(f"a memory agent's `answer` returns an Answer, not {answer!r}")
        answered = True
        usage += answer.usage
        faults += [answer.fault] if answer.fault else []
        done = []
        for call in answer.calls:
            if call.name in DECISIONS and (decision or question.ask == "update"):
                continue
            private = ToolCall(call.name, throughout(call.arguments, redact))
            done.append(operation := operate(private, question.bank, question.evidence))
            question.bank.apply(operation)
            if operation.refused:
                logger().info("a call was refused", tool=operation.tool, reason=operation.refused)
            elif call.name in DECISIONS:
                decision = operation
        operations += done
        ask = question.ask if answer.fault and question.ask == "review" else "decide"
        question = replace(question, ask=ask, window=question.window.noting(done))
        if decision or not decide:
            break
    else:
        faults.append("the memory agent gave no decision")

    steps = question.evidence.steps
    record = Review(
        before_step=steps + 1,
        model=name_of(agent),
        # After a transient fault the steps are read again. After a permanent one they are skipped, since they
        # would otherwise block all later steps.
        read=question.unread.start - 1 if error and error.transient and not answered else steps,
        operations=tuple(operations),
        silence=FAULT if faults else CHOSEN if decide else NOT_ASKED,
        fault=redact(mask("; ".join(dict.fromkeys(faults)))) if faults else "",
        usage=replace(usage, seconds=time.monotonic() - started),
    )
    if decision and decision.arguments.get("said_at") and not faults:
        record = replace(record, silence=SAID)
    if decision and decision.tool == "remind":
        proposed = reminder_of(decision, question.bank, question.evidence)
        record = replace(record, draft=question.draft and question.draft.turn)
        record = _judged(record, proposed, policy, question)
    return Reviewed(record, question.bank, question.window, error)


def _judged(record: Review, proposed: Reminder, policy: Policy, question: Question) -> Review:
    """Return the record with the policy's verdict on its reminder.

    If the policy raises, the reminder is withheld, but what the review saved is kept.
    """
    if any(map(question.bank.excludes, proposed.entries)):
        return replace(record, reminder=proposed.backed(), silence=NOT_IN_FORCE)
    try:
        match verdict := policy(proposed, question):
            case Withheld(reason):
                return replace(record, reminder=proposed.backed(), silence=mask(reason) or "withheld")
            case Reminder(str(text)) if text.strip():
                return replace(record, reminder=replace(verdict, text=mask(text)).backed(), silence="")
        raise TypeError(f"it returns a Reminder with a text, or Withheld, not {verdict!r}")
    except Exception as error:
        fault = mask(f"the policy failed: {cause_of(error)}")
        return replace(record, reminder=proposed.backed(), silence=FAULT, fault=fault)
