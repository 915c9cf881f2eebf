"""Answer one host's hooks in one project: find each event's conversation, and pass it on to its run."""

import shlex
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from memagent._support.lifecycle import Lock, spawn
from memagent._support.text import one_line, squeeze
from memagent.memory.agent import Question
from memagent.memory.bank import Entry
from memagent.memory.guard import Policy, Withheld
from memagent.memory.history import SHADOW
from memagent.memory.in_force import InstructionFile, listed_key
from memagent.memory.reminder import Reminder
from memagent.memory.schedule import Interval, Schedule
from memagent.memory.sorting import draft_of
from memagent.models.named import named
from memagent.models.rules import Rules
from memagent.models.rules.listing import rules_in
from memagent.models.rules.recall import retold
from memagent.run import Step, Turn
from memagent.runtime.deadline import Deadline
from memagent.runtime.recorder import Injection
from memagent.runtime.registry import IDLE_SECONDS
from memagent.settings import Settings
from memagent.sidecar import Sidecar
from memagent.wire.shapes import Json

from .base import Event, Host
from .instructions import FINDERS
from .steps import ALSO_STOPPED, is_prompt
from .transcript_reader import TranscriptReader

_LONGEST_LINE = 300
_BACKLOG_STEPS = 32  # a longer backlog of steps is recorded and reviewed in the background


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
        changed = {"preset": preset, "model": named(settings, in_hooks=True)}
        self.sidecar = Sidecar.of(settings.model_copy(update=changed), _schedule(settings))
        self._host = host
        self._lock = Lock()
        self._conversations: dict[tuple[str, str], Conversation] = {}

    @property
    def is_behind(self) -> bool:
        with self._lock:
            return any(conversation.is_behind for conversation in self._conversations.values())

    def answer(self, given: Json, folder: Path, deadline: Deadline) -> HookAnswer:
        """Answer one hook's event. After a fault, or for an event that we do not use, the output is empty."""
        with self.sidecar.faults.shield("hook"):
            if (name := given["hook_event_name"]) in self._host.events and not self.sidecar.settings.disabled:
                path = given.get("transcript_path")
                event = self._host.event(given | {"transcript_path": path and str(folder / path)})
                conversation = self._conversation(event.session, event.sub_agent, folder, deadline)
                if note := conversation.answer(event, deadline):
                    return self._worded(name, note, conversation.reader, folder)
        return HookAnswer({})

    def _worded(self, name: str, note: Injection | str, reader: TranscriptReader, folder: Path) -> HookAnswer:
        """Put a note into the host's form. If a reminder stops a draft, the person is told too."""
        if isinstance(note, str):
            return HookAnswer(self._host.output(name, note))
        output, reminder = self._host.output(name, note.note), note.review.reminder
        if reminder and note.review.stopped:
            line = one_line(
                f"memagent stopped a draft. {_naming_files(reminder, reader.files, folder)}", _LONGEST_LINE
            )
            keys = _keys_to_mute(reminder, reader.files) if reader.run.run.scope else []
            commands = ", or ".join(f"`memagent mute {shlex.quote(key)}`" for key in keys)
            output["systemMessage"] = f"{line} If that was wrong, run {commands}." if keys else line
        return HookAnswer(output, note)

    def _conversation(self, session: str, sub_agent: str, folder: Path, deadline: Deadline) -> "Conversation":
        if known := self._conversations.get((session, sub_agent)):
            return known
        caller = self.sidecar.caller()
        caller.conversation = caller.run_id or session
        caller.run_id = "/".join(filter(None, [caller.conversation, sub_agent]))
        # A sub-agent's task is written by the main agent, so its entries are not saved to the scope.
        caller.read_only = bool(sub_agent)
        parent = self._conversation(session, "", folder, deadline) if sub_agent else None
        inherited = parent.reader.requirements() if parent else None
        finder = FINDERS[self._host.name](folder)
        new = Conversation(TranscriptReader(self._host, self.sidecar, caller, finder, inherited, deadline))
        with self._lock:
            for key, old in list(self._conversations.items()):
                if time.monotonic() - old.seen > IDLE_SECONDS and not old.is_behind:
                    del self._conversations[key]
            return self._conversations.setdefault((session, sub_agent), new)


class Conversation:
    """One conversation of the host, which is one run."""

    def __init__(self, reader: TranscriptReader) -> None:
        self.reader, self._steps, self._in_context = reader, reader.steps, reader.context.holds
        self.seen = time.monotonic()
        # A review by `rules` costs no money and almost no time.
        self._is_free = isinstance(reader.sidecar.agent, Rules)
        self._lock = Lock()  # parallel calls bring their events at once
        # The events put off while a backlog is read; None at other times.
        self._waiting: list[Event] | None = None
        self._caught_up = threading.Event()
        self._shown: set[str] = set()  # the ids of the calls that were checked or let through
        self._answer_stopped = False  # whether an answer was stopped since the user's last prompt
        self._last_would_be = ""  # the id of the last review whose would-be reminder was noted

    @property
    def is_behind(self) -> bool:
        return self._waiting is not None

    def answer(self, event: Event, deadline: Deadline) -> Injection | str | None:
        """Take in an event, and return the note for the agent if there is one.

        A long backlog of steps is read in the background. With `rules` the hook waits for that, but a memory
        model would take far too long, so the hook then returns no note.
        """
        self.seen, reader = time.monotonic(), self.reader
        if self._is_free and self.is_behind:
            self._caught_up.wait(deadline.left)
        with self._lock:
            if self.is_behind:
                self._put_off(event)
                return None
            self._note_would_be()
            # A memory model that reads each step at once should get the agent's words with its calls.
            patient = not (self._is_free or reader.sidecar.services.schedule.sees_drafts)
            event = reader.read(event, deadline, patient=patient)
            if len(self._steps.ready) <= _BACKLOG_STEPS:
                return self._answer_read(event, deadline)
            self._put_off()
        if not (self._is_free and self._caught_up.wait(deadline.left)):
            return None
        with self._lock:
            return None if self.is_behind else self._answer_read(event, deadline, has_news=True)

    def _answer_read(
        self, event: Event, deadline: Deadline, *, has_news: bool = False
    ) -> Injection | str | None:
        """Answer an event that the reader has taken in."""
        reader = self.reader
        if event.kind == "answer" and event.sub_agent and not (self._steps.ready or reader.begun):
            return None  # this is one of the host's own helpers, such as the one that writes a summary
        has_news |= reader.record_steps(deadline, (*self._steps.reply.calls, *event.reply.calls))
        if event.kind == "call":
            return self._check_call(event, deadline)
        if event.kind == "answer":
            return self._check_answer(event, deadline)
        if event.kind == "prompt" and any(map(is_prompt, event.heard)):
            self._answer_stopped = False
        if not has_news:
            return None
        lacks_context, reader.lacks_context = reader.lacks_context, False
        force: Literal["review"] | None = "review" if lacks_context else None
        return self._note(reader.run.before_call(self._in_context, deadline, force=force))

    def _check_call(self, event: Event, deadline: Deadline) -> Injection | str | None:
        """Check a call that is about to run, and return the note that stops it if there is one.

        The draft also includes the response's other calls that are in the transcript and have not run yet.
        """
        (call,), steps, run = event.reply.calls, self._steps, self.reader.run
        if steps.claim_stop(call):
            return ALSO_STOPPED
        is_new = call.id not in self._shown
        self._shown.add(call.id)
        if not is_new:
            return None
        sorted_as = draft_of(event.reply)  # a call that can be undone passes, unless it trips a cue
        if not sorted_as.reversible and run.holds_streams and not self._is_free:
            # So that one review covers all of the response's calls.
            self.reader.wait_until(lambda: steps.is_open(call), event)
        others = [] if sorted_as.only_reads else [c for c in steps.beside(call) if c.id not in self._shown]
        own = Turn("agent", steps.reply.text if steps.is_open(call) else "", (call, *others))
        is_held = not draft_of(own).reversible
        # Calls of this response that were let through are in no step yet. They join the draft, so that a
        # commit, for example, is judged with the tests that ran just before it.
        ahead = [c for c in steps.reply.calls if is_held and c.id in self._shown and c.id != call.id]
        self._shown.update(other.id for other in others)
        # A host runs a response's first calls while the model writes the later ones, which need a check too.
        once = is_held and not (steps.is_open(call) or self._is_free)
        note = run.check(own._replace(calls=(*ahead, *own.calls)), self._in_context, deadline, once=once)
        if note:
            note.note = replace(note.review, draft=own).note  # the note names only the calls that do not run
            steps.stop([call], soon=others)
        return self._note(note)

    def _check_answer(self, event: Event, deadline: Deadline) -> Injection | None:
        told, written, run = event.reply.text.strip(), self._steps.reply.text, self.reader.run
        # Gemini CLI's hook gives all that the agent has said since the prompt, so the transcript's last reply
        # is preferred if the hook's text ends with it.
        answer = Turn("agent", written if written and (told.endswith(written) or not told) else told)
        may_stop = event.may_stop and not self._answer_stopped and answer.text
        if may_stop and (note := self._note(run.check(answer, self._in_context, deadline, once=True))):
            self._answer_stopped = True
            self._steps.stop([])
            return note
        if answer.text:
            run.record(Step(answer), open_as=run.next_step)
        return None

    def _note(self, injection: Injection | None) -> Injection | None:
        if injection:  # the host keeps the note in the agent's history
            self.reader.context.add([Turn("system", injection.note)])
        return injection

    def _note_would_be(self) -> None:
        """With `shadow`, treat the last would-be reminder as if it were in the agent's history.

        Otherwise the same reminder would be counted again at later steps.
        """
        review = self.reader.run.last_review
        if review and review.reminder and review.silence == SHADOW and review.id != self._last_would_be:
            self._last_would_be = review.id
            self.reader.context.add([Turn("system", review.note)])

    def _put_off(self, *events: Event) -> None:
        if self._waiting is None:
            self._waiting = waiting = [*events]
            self._caught_up.clear()
            spawn("memagent-backlog", lambda: self._read_backlog(waiting))
        else:
            self._waiting += events

    def _read_backlog(self, waiting: list[Event]) -> None:
        """Record and review a long transcript, and the events that come meanwhile, without any reminder."""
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
                    self._caught_up.set()
                    return


def _naming_files(reminder: Reminder, files: Sequence[InstructionFile], folder: Path) -> str:
    """Return a reminder's text for the person, who knows a rule by its file and not as the system prompt."""
    text, others = reminder.text, []
    for entry in (entry for entry in reminder.entries if entry.source == "system"):
        listing = [file for file in files if any(rule.key == entry.key for rule in rules_in(file.text))]
        quoted = [file for file in files if entry.quote and squeeze(entry.quote) in squeeze(file.text)]
        if not (paths := [Path(file.path) for file in listing or quoted]):
            continue
        name = " and ".join(str(p.relative_to(folder) if p.is_relative_to(folder) else p) for p in paths)
        if (said := retold(entry)) in text:
            text = text.replace(said, said.replace("The system prompt", name, 1))
        else:  # a memory model has used words of its own
            others.append(name)
    return f"From {' and '.join(dict.fromkeys(others))}: {text}" if others else text


def _keys_to_mute(reminder: Reminder, files: Sequence[InstructionFile]) -> list[str]:
    """Return the keys of the rules behind a stop. A file's rule has the key that `memagent rules` shows."""
    # A quote from a tool's output gets another key the next time, so muting it would do nothing.
    saved = [entry for entry in reminder.entries if not entry.key.startswith("quote-")]
    cited = [entry for entry in reminder.entries if entry.binding] or saved[:1]
    listed = {rule.key: rule.words for file in files for rule in rules_in(file.text)}
    keys = (listed_key(entry, listed) if entry.source == "system" else entry.name for entry in cited)
    return [*dict.fromkeys(keys)][:3]


def _schedule(settings: Settings) -> Schedule:
    """Return the preset's schedule, changed to suit a conversation with a person.

    The first prompt waits for the entries of earlier conversations. An answer starts no closing review, since
    a person often just pauses there. `rules` takes no time, so it reviews each prompt and failure at once.
    """
    schedule = replace(settings.schedule, waits_at_start=True, reviews_last_reply=False)
    trigger = schedule.trigger
    if settings.model == Rules.name and schedule.checks_drafts and isinstance(trigger, Interval):
        return replace(
            schedule, trigger=replace(trigger, or_on_news=True), background=False, reviews_opening=True
        )
    return schedule


def _only_once(policy: Policy) -> Policy:
    """Extend a policy so that it does not repeat itself.

    A rule stops only one draft for each prompt, because a person watches every stop. A reminder that is still
    in the agent's history is not sent again, because a host keeps every note.
    """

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
    """Say whether two entries are the same rule, even if saved under other keys or with longer quotes."""
    shorter, longer = sorted((squeeze(entry.quote), squeeze(other.quote)), key=len)
    return entry.name == other.name or shorter in longer


def _in_history(entry: Entry, question: Question) -> bool:
    return any(
        any(squeeze(entry.quote) in squeeze(old.quote) for old in sent.entries)
        and question.in_context(sent.head)
        for _, sent in reversed(question.evidence.reminders)
    )
