"""The guard is plain code that makes the final decision on whether a reminder goes out."""

import re
from typing import NamedTuple, Protocol

from .._support.text import squeeze
from .actions import action_of, brings_news
from .agent import Question
from .evidence import Evidence, full_text
from .reminder import Reminder

RECENT_STEPS = 5
_STATUS_LENGTH = 32
_PATH = re.compile(r"^[.~]*/\w|[a-z]/$|[\w-]{2}\.[a-z]{1,5}$|\w@\w", re.ASCII)
# An id is letters with digits, but not an amount or ordinal such as 24h. A long number is an id too.
_ID = re.compile(r"(?![\d.]+[a-zA-Z]{0,5}$)(?=.*\d)[\w.]{4,}|\d{6,}", re.ASCII)


class Withheld(NamedTuple):
    reason: str


class Policy(Protocol):
    def __call__(self, reminder: Reminder, question: Question, /) -> Reminder | Withheld:
        """Return the reminder that may go out, or why it is withheld.

        The bank in `question` is up to date.
        """


def guard(reminder: Reminder, question: Question) -> Reminder | Withheld:
    """Pass a reminder only if it rests on quotes that code has found, is short, and is not a repeat.

    This is the default policy.
    """
    backed = reminder.backed()
    if not backed.entries:
        return Withheld("cites only inferred entries" if reminder.entries else "cites no live entry")
    if len(reminder.text) > question.schedule.max_chars:
        return Withheld(f"longer than {question.schedule.max_chars} characters")
    if name := _unfounded(backed, question):
        return Withheld(f"names {name}, which is nowhere in the run")
    if _repeats_status(backed, question.bank.status):
        return Withheld("repeats the private status")
    if question.draft and _stopped_before(backed, action_of(question.draft.turn), question.evidence):
        return Withheld("has stopped this action already")
    if not question.draft and _repeats_recent(backed, question):
        return Withheld("repeats a recent reminder")
    return backed


def _unfounded(reminder: Reminder, question: Question) -> str:
    """Return an id or a path that the memory agent has made up, or "" if the reminder has none.

    Short numbers are not checked, since the memory agent may have calculated them.
    """
    draft = [full_text(question.draft.turn)] if question.draft else []
    cited = "\n".join([*draft, *(f"{entry.quote} {entry.tool}" for entry in reminder.entries)]).lower()
    for word in re.findall(r"[\w@./-]+(?![\w@./-]*…)", reminder.text, re.ASCII):
        word = word.rstrip(".-")
        is_path = _PATH.search(word)
        for part in filter(None, word.split("/") if is_path else re.split(r"[/-]", word)):
            uncited = (is_path or _ID.fullmatch(part)) and part.lower() not in cited
            if uncited and not question.evidence.mentions(part):
                return str(word)
    return ""


def _repeats_status(reminder: Reminder, status: str) -> bool:
    """Say whether a reminder leaks the private status.

    Words that the status shares with the cited entries are not private.
    """
    private, text = _letters(status), _letters(reminder.text)
    public = _letters(" ".join(f"{entry.content} {entry.quote}" for entry in reminder.entries))
    if len(private) < 10:
        return bool(private) and private == text
    pieces = (private[i : i + _STATUS_LENGTH] for i in range(max(1, len(private) - _STATUS_LENGTH + 1)))
    return any(piece in text and piece not in public for piece in pieces)


def _stopped_before(reminder: Reminder, action: str, evidence: Evidence) -> bool:
    """Say whether the cited entries have stopped this action in this turn, or an earlier try of this step."""
    stops = (s for s in evidence.stops_in_this_turn() if s.action == action or s.step > evidence.steps)
    used = {word for stop in stops for entry in stop.reminder.entries for word in (entry.name, entry.quote)}
    return all(entry.name in used or entry.quote in used for entry in reminder.entries)


def _repeats_recent(reminder: Reminder, question: Question) -> bool:
    """Say whether a reminder repeats a recent one that is still in the agent's request.

    Most reminders leave the request after one step, and those may be repeated.
    """
    evidence = question.evidence
    for before_step, earlier in reversed(evidence.reminders):
        if evidence.steps - before_step + 1 >= RECENT_STEPS:
            return False
        if any(map(brings_news, evidence.run.steps[before_step - 1 : evidence.steps])):
            return False
        same = set(reminder.entries) <= set(earlier.entries) or squeeze(reminder.text) == squeeze(
            earlier.text
        )
        if same and question.in_context(earlier.head):
            return True
    return False


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text).casefold()
