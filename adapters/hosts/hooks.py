"""One host's hooks in one project: find each event's conversation, and word its answer."""

import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from memagent._support.lifecycle import Lock
from memagent._support.text import one_line, squeeze
from memagent.memory.agent import Question
from memagent.memory.bank import Entry
from memagent.memory.guard import Policy, Withheld
from memagent.memory.reminder import Reminder
from memagent.memory.schedule import Interval, Schedule
from memagent.models.rules import Rules
from memagent.runtime.deadline import Deadline
from memagent.runtime.recorder import Injection
from memagent.runtime.registry import IDLE_SECONDS
from memagent.settings import Settings
from memagent.sidecar import Sidecar
from memagent.wire.shapes import Json

from . import project
from .base import Host
from .conversation import Conversation, HookNote
from .transcript_reader import TranscriptReader

_LONGEST_LINE = 300


class HookAnswer(NamedTuple):
    output: Json
    injection: Injection | None = None

    def cancel(self) -> None:
        """Record that the host did not wait for this answer."""
        if self.injection:
            self.injection.cancel()


class Hooks:
    def __init__(self, host: Host, settings: Settings) -> None:
        preset = replace(settings.preset, policy=_only_once(settings.preset.policy))
        self.sidecar = Sidecar.of(settings.model_copy(update={"preset": preset}), _schedule(settings))
        self._host = host
        self._lock = Lock()
        self._conversations: dict[tuple[str, str], Conversation] = {}

    @property
    def is_behind(self) -> bool:
        with self._lock:
            return any(conversation.is_behind for conversation in self._conversations.values())

    def answer(self, given: Json, folder: Path, deadline: Deadline) -> HookAnswer:
        """After a fault, and for an event that we do not use, the output is empty."""
        with self.sidecar.faults.shield("hook"):
            if (name := given["hook_event_name"]) in self._host.events and not self.sidecar.settings.disabled:
                path = given.get("transcript_path")
                event = self._host.event(given | {"transcript_path": path and str(folder / path)})
                conversation = self._conversation(event.session, event.sub_agent, folder, deadline)
                if note := conversation.answer(event, deadline):
                    return HookAnswer(self._output(name, note), note.injection)
        return HookAnswer({})

    def _output(self, name: str, note: HookNote) -> Json:
        output, review = self._host.output(name, note.text), note.injection and note.injection.review
        if review and review.reminder and review.stopped:
            output["systemMessage"] = one_line(
                f"memagent stopped a draft. {review.reminder.text}", _LONGEST_LINE
            )
        return output

    def _conversation(self, session: str, sub_agent: str, folder: Path, deadline: Deadline) -> Conversation:
        if known := self._conversations.get((session, sub_agent)):
            return known
        caller = self.sidecar.caller()
        caller.run_id = "/".join(filter(None, [caller.run_id or session, sub_agent]))
        caller.read_only = bool(sub_agent)  # an agent wrote its task, so nothing in that is to last
        parent = self._conversation(session, "", folder, deadline) if sub_agent else None
        inherited = parent.reader.requirements() if parent else None
        system = project.instructions(folder, self._host.instructions)
        new = Conversation(TranscriptReader(self._host, self.sidecar, caller, system, inherited, deadline))
        with self._lock:
            for key, old in list(self._conversations.items()):
                if time.monotonic() - old.seen > IDLE_SECONDS and not old.is_behind:
                    del self._conversations[key]
            return self._conversations.setdefault((session, sub_agent), new)


def _schedule(settings: Settings) -> Schedule:
    """Return the preset's schedule, changed to suit a conversation with a person.

    The first prompt waits for what earlier conversations have left. A person often pauses after an answer,
    which is not worth a closing review. `rules` takes no time, so it reads each prompt and failure at once.
    """
    schedule = replace(settings.schedule, waits_at_start=True, reviews_last_reply=False)
    trigger = schedule.trigger
    if settings.model == Rules.name and schedule.checks_drafts and isinstance(trigger, Interval):
        return replace(
            schedule, trigger=replace(trigger, or_on_news=True), background=False, reviews_opening=True
        )
    return schedule


def _only_once(policy: Policy) -> Policy:
    """Add two rules to a policy, because a host keeps every note and a person watches every stop."""

    def judge(reminder: Reminder, question: Question, /) -> Reminder | Withheld:
        verdict = policy(reminder, question)
        if not (isinstance(verdict, Reminder) and verdict.entries):
            return verdict
        if question.draft:
            used = [
                entry for stop in question.evidence.stops_in_this_turn() for entry in stop.reminder.entries
            ]
            if all(any(_same_rule(entry, old) for old in used) for entry in verdict.entries):
                return Withheld("has stopped a draft in this turn already")
        elif all(_in_history(entry, question) for entry in verdict.entries):
            return Withheld("is in the agent's history already")
        return verdict

    return judge


def _same_rule(entry: Entry, other: Entry) -> bool:
    """A memory model may save a rule under another key, or quote more or less of it."""
    shorter, longer = sorted((squeeze(entry.quote), squeeze(other.quote)), key=len)
    return entry.name == other.name or shorter in longer


def _in_history(entry: Entry, question: Question) -> bool:
    return any(
        any(squeeze(entry.quote) in squeeze(old.quote) for old in sent.entries)
        and question.in_context(sent.head)
        for _, sent in reversed(question.evidence.reminders)
    )
