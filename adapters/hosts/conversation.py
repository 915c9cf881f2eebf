"""One conversation of a host: turn each of its events into a call of its run."""

import time
from typing import NamedTuple

from memagent._support import lifecycle
from memagent.memory.effects import draft_of
from memagent.models.rules import Rules
from memagent.run import Step, Turn
from memagent.runtime.deadline import Deadline
from memagent.runtime.recorder import Injection

from .base import Event
from .steps import ALSO_STOPPED, is_prompt
from .transcript_reader import TranscriptReader

_BACKLOG_BYTES, _BACKLOG_STEPS = 2_000_000, 32  # from here on, the agent does not wait for the reading


class HookNote(NamedTuple):
    """What a hook tells the agent."""

    text: str
    injection: Injection | None = None


class Conversation:
    def __init__(self, reader: TranscriptReader) -> None:
        self.reader, self._steps, self._in_context = reader, reader.steps, reader.context.holds
        self.seen = time.monotonic()
        self._is_free = isinstance(reader.sidecar.agent, Rules)  # in money, and nearly so in time
        self._lock = lifecycle.Lock()  # parallel calls bring their events at once
        self._waiting: list[Event] | None = None  # while a backlog is read
        self._shown: set[str] = set()  # the calls that were checked, or let through
        self._answer_stopped = False  # in this turn

    @property
    def is_behind(self) -> bool:
        return self._waiting is not None

    def answer(self, event: Event, deadline: Deadline) -> HookNote | None:
        with self._lock:
            self.seen, reader = time.monotonic(), self.reader
            if self._waiting is not None or reader.transcript.unread(event.transcript) > _BACKLOG_BYTES:
                self._put_off(event)
                return None
            # A memory model that reads each step at once should get the agent's words with its calls.
            patient = not (self._is_free or reader.sidecar.services.schedule.sees_drafts)
            event = reader.read(event, deadline, patient=patient)
            if len(self._steps.ready) > _BACKLOG_STEPS:
                self._put_off()
                return None
            if event.kind == "answer" and event.sub_agent and not (self._steps.ready or reader.begun):
                return None  # one of the host's own helpers, such as the one that writes a summary
            has_news = reader.record_steps(deadline)
            if event.kind == "call":
                return self._check_call(event, deadline)
            if event.kind == "answer":
                return self._check_answer(event, deadline)
            if event.kind == "prompt" and any(map(is_prompt, event.heard)):
                self._answer_stopped = False
            if not has_news:
                return None
            lacks_context, reader.lacks_context = reader.lacks_context, False
            return self._note(
                reader.run.before_call(self._in_context, deadline, force="review" if lacks_context else None)
            )

    def _check_call(self, event: Event, deadline: Deadline) -> HookNote | None:
        """The draft is the call, with those of its batch that the host has written down and not yet run."""
        (call,), steps, run = event.reply.calls, self._steps, self.reader.run
        if steps.claim_stop(call):
            return HookNote(ALSO_STOPPED)
        is_new = call.id not in self._shown
        self._shown.add(call.id)
        if not is_new or draft_of(event.reply).only_reads:
            return None
        if run.holds_streams and not self._is_free:  # so that one memory call does for the whole batch
            self.reader.wait_until(lambda: steps.is_open(call), event)
        others = [other for other in steps.beside(call) if other.id not in self._shown]
        self._shown.update(other.id for other in others)
        draft = Turn("agent", steps.reply.text if steps.is_open(call) else "", (call, *others))
        # A host runs a response's first calls while the model writes the later ones, which need a check too.
        once = not (steps.is_open(call) or self._is_free)
        if note := self._note(run.check(draft, self._in_context, deadline, once=once)):
            steps.stop([call], soon=others)
        return note

    def _check_answer(self, event: Event, deadline: Deadline) -> HookNote | None:
        told, written, run = event.reply.text.strip(), self._steps.reply.text, self.reader.run
        # Gemini CLI tells of all that the agent has said in this turn.
        answer = Turn("agent", written if written and (told.endswith(written) or not told) else told)
        may_stop = event.may_stop and not self._answer_stopped and answer.text
        if may_stop and (note := self._note(run.check(answer, self._in_context, deadline, once=True))):
            self._answer_stopped = True
            self._steps.stop([])
            return note
        if answer.text:
            run.record(Step(answer), open_as=run.next_step)
        return None

    def _note(self, injection: Injection | None) -> HookNote | None:
        if not injection:
            return None
        self.reader.context.add([Turn("system", injection.note)])  # the host keeps it in its history
        return HookNote(injection.note, injection)

    def _put_off(self, *events: Event) -> None:
        if self._waiting is None:
            self._waiting = waiting = [*events]
            lifecycle.spawn("memagent-backlog", lambda: self._read_backlog(waiting))
        else:
            self._waiting += events

    def _read_backlog(self, waiting: list[Event]) -> None:
        """Record and review a long transcript, and the events that come meanwhile. Nobody is reminded."""
        reader, no_deadline = self.reader, Deadline(None)
        while True:
            with reader.sidecar.faults.shield("hook"):
                while waiting:
                    reader.read(waiting.pop(0), no_deadline)
                is_long = len(self._steps.ready) > _BACKLOG_STEPS
                reader.record_steps(no_deadline)
                if is_long:
                    reader.run.before_call(self._in_context, no_deadline, force="update")
            with self._lock:
                if not waiting:
                    self._waiting = None
                    return
