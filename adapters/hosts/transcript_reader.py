"""Keep a run up to date with a host's conversation, from its transcript and its hooks' events."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from memagent._support.masking import MASK
from memagent._support.text import squeeze
from memagent.memory.in_force import InstructionFile
from memagent.run import Call, Run, Turn
from memagent.runtime.deadline import Deadline
from memagent.runtime.registry import Caller
from memagent.sidecar import Sidecar
from memagent.wire.shapes import Json

from .base import Event, Host, Line
from .instructions import InstructionFinder
from .steps import Steps, is_prompt

_LOOKS, _BETWEEN_LOOKS = 10, 0.05  # Claude Code's transcript is usually a tenth of a second behind
_LAST_PROMPTS = 5  # how many of the user's last prompts a sub-agent inherits whole


class TranscriptReader:
    def __init__(
        self,
        host: Host,
        sidecar: Sidecar,
        caller: Caller,
        finder: InstructionFinder,
        inherited: Sequence[Turn] | None,
        deadline: Deadline,
    ) -> None:
        """Start reading one conversation.

        For a sub-agent, `inherited` is what the user has asked of the main agent. Otherwise it is None.
        """
        self.host, self.sidecar, self._caller = host, sidecar, caller
        self.run = sidecar.runs.of(caller, deadline)
        self.transcript, self.context, self.steps = Transcript(), Context(), Steps()
        # Whether the agent has just lost sight of part of the run, as after a summary or at a sub-agent's
        # start.
        self.lacks_context = bool(inherited)
        self._finder = finder
        finder.follow(call for step in self.run.run.steps for call in step.reply.calls)
        self.files = finder.read()
        self._files_in_run: list[InstructionFile] | None = None
        self._inherited = inherited or ()
        self._opened = False
        self._known = -1  # how many of the run's steps `self.steps` has been told of
        if inherited is not None:
            self.context.restart(self._system)

    @property
    def begun(self) -> bool:
        return self.run.fingerprint.begun

    @property
    def _system(self) -> list[Turn]:
        return [file.turn for file in self.files]

    def read(self, event: Event, deadline: Deadline, *, patient: bool = False) -> Event:
        """Take in what the transcript and the event say, and return the event with ids for its calls.

        With `patient`, wait a moment for the transcript, which has the text that the agent wrote with its
        calls.
        """
        steps, run = self.steps, self.run.run
        if self._opened and event.kind == "prompt":
            self.run.catch_up(deadline)  # the conversation may have gone on in another process
        prompts_in_run = 0
        if self._known != len(run.steps):
            steps.know(turns := [*_turns(run)])
            prompts_in_run = sum(map(is_prompt, turns)) - len(self._inherited) if self._known < 0 else 0
            self._known = len(run.steps)
        self._read(event, prompts_in_run)
        if event.sub_agent and event.reply.calls and not self.begun:
            # A sub-agent's task is only in the transcript.
            self.wait_until(lambda: bool(steps.ready) or steps.prompted, event)
        reply = event.reply._replace(calls=tuple(map(steps.named, event.reply.calls)))
        if event.kind == "prompt" and (prompts := [*filter(is_prompt, event.heard)]):
            steps.prompt(prompts, self.run.fingerprint.last_reply.text)
        elif event.kind == "result":
            if patient and self.host.ends_steps:
                self.wait_until(lambda: any(map(steps.is_open, reply.calls)), event)
            if event.needs_transcript:
                self.wait_until(lambda: all(map(steps.has_result, reply.calls)), event)
            steps.results(reply.calls, event.heard, whole=self.host.ends_steps)
        elif (event.kind == "answer" and steps.reply.calls) or (steps.prompted and not steps.reply.calls):
            steps.close()  # a draft is judged by all that came before it
        self.context.add([reply, *event.heard] if event.heard else [])
        return event._replace(reply=reply)

    def wait_until(self, written: Callable[[], bool], event: Event) -> None:
        """Give the host a moment to write its transcript."""
        for _ in range(_LOOKS if event.transcript else 0):
            if written():
                return
            time.sleep(_BETWEEN_LOOKS)
            self._read(event)

    def record_steps(self, deadline: Deadline, drafted: Sequence[Call] = ()) -> bool:
        """Hand the run the steps that are ready, and say whether there were any.

        The run also gets the current instruction files, with those of the folders that the `drafted` calls
        name.
        """
        steps = self.steps.take()
        has_news = bool(steps)
        self._finder.follow([*(call for step in steps for call in step.reply.calls), *drafted])
        before, self.files = self.files, self._finder.read()
        self.context.add(file.turn for file in self.files if file not in before)
        if not self._opened:
            opens = steps and not (self.begun or steps[0].reply.text or steps[0].reply.calls)
            opening = [*self._system, *(steps.pop(0).results if opens else ()), *self._inherited]
            self.run, self._opened = self.sidecar.open_run(opening, self._caller, deadline=deadline), True
        if self.files != self._files_in_run:
            self.run.set_instructions(self.files, self._finder.folder.as_posix())
            self._files_in_run = self.files
        for step in steps:
            self.run.record(step)
        self._known = len(self.run.run.steps)
        return has_news

    def requirements(self) -> list[Turn]:
        """Return what a sub-agent inherits: the user's first and last prompts, and quotes from the others."""
        said = [turn.text for turn in _turns(self.run.run) if turn.source == "user"]
        quotes = [entry.quote for entry in self.run.entries if entry.source == "user" and not entry.run]
        task, last = said[:1], said[1:][-_LAST_PROMPTS:]
        between = [quote for quote in quotes if not any(quote in text for text in (*task, *last))]
        return [Turn("user", text) for text in (*task, *between, *last)]

    def _read(self, event: Event, prompts_in_run: int = 0) -> None:
        """Take in the transcript's new lines.

        Its first `prompts_in_run` prompts are in the run already. They are recognised by count, since masking
        and erasing may have changed their stored words.
        """
        for line in self._lines(event):
            if line.is_summary:
                self.context.restart([*self._system, line.turn])  # a host reads its instructions anew
                self.lacks_context = True
                self.steps.stop([])  # Codex writes the summary as a reply too
            elif event.sub_agent or not line.is_sub_agents:
                if prompts_in_run > 0 and is_prompt(line.turn):
                    prompts_in_run -= 1
                    self.steps.know([line.turn])
                self.context.add([line.turn])
                self.steps.read(line)

    def _lines(self, event: Event) -> Iterator[Line]:
        for records in (self.transcript.records(event.transcript), event.records):
            for record in records:
                with self.sidecar.faults.shield("transcript"):
                    yield from self.host.lines(record)


def _turns(run: Run) -> Iterator[Turn]:
    return (turn for step in range(len(run.steps) + 1) for turn in run.turns(step))


class Transcript:
    """A transcript file in JSON Lines, read so that each line is returned only once."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._offset = 0

    def _unread(self, path: Path | None) -> int:
        """Count the bytes that are still to be read. Another file, or one that has shrunk, is read anew."""
        size = path.stat().st_size if path and path.is_file() else 0
        if size and (path != self._path or size < self._offset):
            self._path, self._offset = path, 0
        return size and size - self._offset

    def records(self, path: Path | None) -> Iterator[Json]:
        if not (path and self._unread(path)):
            return
        with path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError):
                    if not line.endswith(b"\n"):  # the host is still writing it
                        return
                    record = None
                self._offset += len(line)
                if isinstance(record, dict):
                    yield record


class Context:
    """Track what is in the agent's context: everything, until a summary replaces it."""

    def __init__(self) -> None:
        self._texts: list[str] | None = None
        self._searched: dict[str, int] = {}  # for each quote, how many of the texts do not hold it

    def restart(self, turns: Iterable[Turn]) -> None:
        self._texts, self._searched = [], {}
        self.add(turns)

    def add(self, turns: Iterable[Turn]) -> None:
        if self._texts is not None:
            self._texts += (squeeze(turn.text + "".join(c.arguments for c in turn.calls)) for turn in turns)

    def holds(self, quote: str) -> bool:
        texts, searched = self._texts, self._searched
        if texts is None:
            return True
        parts = squeeze(quote).split(squeeze(MASK))
        for index in range(searched.get(quote, 0), len(texts)):
            if all(part in texts[index] for part in parts):
                return True
            searched[quote] = index + 1
        return False
