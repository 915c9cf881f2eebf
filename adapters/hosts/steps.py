"""Assemble a run's steps from a host's hooks and its transcript.

Hooks arrive on time, but report one call at a time and miss some. The transcript has everything, but may be
behind. A call or a prompt is taken from whichever reports it first, and the second report is ignored.
"""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace

from memagent.memory.reminder import stopping_reminder_in, without_reminders
from memagent.recordings.codex_scripts import SCRIPT_ERROR, ExecScript, step_of
from memagent.run import Call, Step, Turn

from .base import Line

ALSO_STOPPED = "Not carried out: see the memory note on another call of this step."
_MOST_HOST_WORDS = 200  # characters that a host puts around the reason for which a hook stopped a call
_NOTHING = Turn("agent", "")


class Steps:
    """Collect calls, results and prompts until they make a step, and then put that step into `ready`."""

    def __init__(self) -> None:
        self.ready: list[Step] = []  # a step with an empty reply holds what was said between two responses
        self.reply = _NOTHING  # the newest response, which is not in a step yet
        self._response = ""
        self._heard: list[Turn] = []  # the results and prompts that have come since `reply`
        self._done: set[str] = set()  # the ids of calls that are in a step, or were stopped
        self._told: set[str] = set()  # the texts of the prompts that are in a step
        self._stopped: set[str] = set()  # the ids of stopped calls, and of the responses that made them
        self._to_stop: list[Call] = []  # the calls of a stopped draft whose hooks are still to come
        self._scripts = RunningScripts()

    def know(self, turns: Iterable[Turn]) -> None:
        """Take note that these turns are in the run already."""
        for turn in turns:
            self._done.update(call.id for call in turn.calls)
            if is_prompt(turn):
                self._told.add(turn.text)

    def read(self, line: Line) -> None:
        """Take in one line of the transcript."""
        turn = line.turn
        if line.in_script:
            self._adopt(turn.calls[0])
        elif ended := self._scripts.end(turn.call_id):
            self._end_script(*ended, turn)
        elif turn.source == "agent":
            if line.response != self._response or (self._heard and not line.response) or self.prompted:
                self.close()
            if any(call.id not in self._done for call in turn.calls):
                self._to_stop = []
            if line.response and any(call.id in self._stopped for call in turn.calls):
                self._stopped.add(line.response)
            self._response = line.response
            if not line.script:
                self._join(turn)
            elif self._done.isdisjoint([line.script.call.id, f"{line.script.call.id}/0"]):
                self._scripts.start(line.script)
        elif turn.call_id:
            self._answer(turn._replace(call_id=self._scripts.ids.get(turn.call_id, turn.call_id)))
        elif is_prompt(turn) and turn.text not in self._told:
            self._heard.append(turn)
        elif is_prompt(turn) and not self.reply.calls:
            self.reply = _NOTHING  # the reply is already in a step, with this prompt

    def prompt(self, turns: Sequence[Turn], answer: str) -> None:
        """Take in a hook's prompt. `answer` is the agent's last answer, if a hook has told of it."""
        self._scripts.abandon()
        texts = [turn.text for turn in turns]
        if [turn.text for turn in self._heard[-len(texts) :]] == texts:  # the transcript has reported them
            del self._heard[-len(texts) :]
        if self.reply.calls:
            self.close()
        self.reply = Turn("agent", self.reply.text or answer)
        self._heard += turns
        self.close()

    def named(self, call: Call) -> Call:
        """Return a hook's call under the id that it has in its step. Gemini CLI's hooks give no ids."""
        if call.id:
            return call if self.is_open(call) else self._adopt(call)
        answered, same = self._answered, (call.name, call.arguments)
        twins = (
            c
            for c in (*self._to_stop, *self.reply.calls)
            if (c.name, c.arguments) == same and c.id not in answered
        )
        return next(twins, Call(call.name, call.input, secrets.token_hex(8)))

    def results(self, calls: Sequence[Call], results: Sequence[Turn], *, whole: bool) -> None:
        """Take in a hook's results. `whole` says that the step has no other calls."""
        new = {
            call.id: result for call, result in zip(calls, results, strict=True) if call.id not in self._done
        }
        if not new:
            return
        reply = Turn("agent", "", tuple(call for call in calls if call.id in new))
        answers = [result._replace(call_id=call_id) for call_id, result in new.items()]
        if self.reply.calls and new.keys().isdisjoint(call.id for call in self.reply.calls):
            if not (whole or self._complete):  # these calls are a sub-agent's, or ran inside another call
                self._emit(Step(reply, tuple(answers)))
                return
            self.close()
        elif not self.reply.calls and self.prompted and (self.reply.text or not self._done):
            self.close()  # otherwise the prompt was typed while the agent worked, and joins this step
        self._join(reply)
        for answer in answers:
            self._answer(answer)
        if whole or self._complete:
            self.close()

    def is_open(self, call: Call) -> bool:
        return any(other.id == call.id for other in self.reply.calls)

    def has_result(self, call: Call) -> bool:
        return call.id in self._answered or call.id in self._done

    def beside(self, call: Call) -> list[Call]:
        """Return the other calls of the same response that have no result yet."""
        passed = {call.id, *self._answered}
        return [other for other in self.reply.calls if other.id not in passed] if self.is_open(call) else []

    def claim_stop(self, call: Call) -> bool:
        """Say whether another call of the same response was stopped. If so, this call is stopped too."""
        if self._response in self._stopped and self.is_open(call):  # the call came after the check
            self.stop([call])
            return True
        before, self._to_stop = self._to_stop, [other for other in self._to_stop if other.id != call.id]
        return before != self._to_stop

    def stop(self, calls: Sequence[Call], soon: Sequence[Call] = ()) -> None:
        """Keep the calls of a stopped draft out of the steps.

        The calls in `soon` belong to the same draft, and are stopped when their own hooks fire.
        """
        self._to_stop += soon
        self._stopped.update(call.id for call in calls)
        if self._response and any(map(self.is_open, calls)):
            self._stopped.add(self._response)
        self._done.update(call.id for call in (*calls, *soon))
        left = tuple(call for call in self.reply.calls if call.id not in self._done)
        self.reply = self.reply._replace(calls=left) if left else _NOTHING

    def close(self) -> None:
        if self.reply.calls or self._heard:
            self._emit(Step(self.reply, tuple(self._heard)))
        self.reply, self._heard = _NOTHING, []

    def take(self) -> list[Step]:
        """Return the steps that are ready, and empty `ready`.

        Their prompts count as known only from now on, so that a prompt that a transcript has twice is kept
        twice.
        """
        steps, self.ready = self.ready, []
        self.know(turn for step in steps for turn in step.results)
        return steps

    @property
    def _answered(self) -> set[str]:
        return {turn.call_id for turn in self._heard}

    @property
    def prompted(self) -> bool:
        return any(map(is_prompt, self._heard))

    @property
    def _complete(self) -> bool:
        answered = self._answered.issuperset(call.id for call in self.reply.calls)
        return answered and not self._scripts.expect_more_calls

    def _adopt(self, call: Call) -> Call:
        """If a script has made this call, add it to the script's step."""
        adopted = self._scripts.adopt(call)
        if adopted and adopted.id not in self._done:
            self._join(Turn("agent", "", (adopted,)))
        return adopted or call

    def _end_script(self, script: ExecScript, started: int, output: Turn) -> None:
        """Record the output of a script that has ended.

        It becomes the result of the first call that has none yet. If none of the script's calls was reported,
        the step is made from the script's text and this output.
        """
        if started:
            waiting = [call for call in self.reply.calls if not self.has_result(call)]
            for call in waiting[:1]:
                self._answer(output._replace(call_id=call.id))
        elif not _tells_of_a_stop(output.text.rpartition(SCRIPT_ERROR)[2]):
            step = step_of(script, [], output.text)
            self._join(step.reply)
            self._heard += step.results

    def _join(self, part: Turn) -> None:
        held = {call.id for call in self.reply.calls}
        calls = (*self.reply.calls, *(c for c in part.calls if c.id not in self._done and c.id not in held))
        before = self.reply.text
        text = (
            part.text if before in part.text else before if part.text in before else f"{before}\n{part.text}"
        )
        self.reply = Turn("agent", text, calls) if calls or not part.calls else _NOTHING

    def _answer(self, result: Turn) -> None:
        calls = [call for call in self.reply.calls if call.id == result.call_id]
        if calls and _tells_of_a_stop(result.text):  # another process stopped this call
            self.stop(calls)
        elif calls and result.call_id not in self._answered:
            self._heard.append(result)

    def _emit(self, step: Step) -> None:
        self._done.update(call.id for call in step.reply.calls)
        self.ready.append(step)


def is_prompt(turn: Turn) -> bool:
    """Say whether a person or a program has sent this to the agent. The host's own notices do not count."""
    return (
        turn.source not in ("agent", "system")
        and not turn.call_id
        and bool(without_reminders(turn.text).strip())
    )


def _tells_of_a_stop(text: str) -> bool:
    is_short = len(text) < len(ALSO_STOPPED) + _MOST_HOST_WORDS
    return bool(stopping_reminder_in(text)) or (is_short and ALSO_STOPPED in text)


class RunningScripts:
    """Work out which of Codex's running scripts made a call, since its hooks do not name the script."""

    def __init__(self) -> None:
        self._started: dict[ExecScript, int] = {}  # how many calls each script has started
        self.ids: dict[str, str] = {}  # our id for each call of a script, by the id that Codex gave it

    @property
    def expect_more_calls(self) -> bool:
        return any(
            script.may_repeat or count < len(script.written) for script, count in self._started.items()
        )

    def start(self, script: ExecScript) -> None:
        self._started[script] = 0

    def adopt(self, call: Call) -> Call | None:
        """Return the call as one of a running script's, or None if no script can have made it.

        Its id becomes the script's with a number, so that a stored step tells which script it came from.
        """
        if call.id not in self.ids and self._started:
            unfinished = (script for script, count in self._started.items() if count < len(script.written))
            script = next(unfinished, next(reversed(self._started)))
            self.ids[call.id] = f"{script.call.id}/{self._started[script]}"
            self._started[script] += 1
        return replace(call, id=self.ids[call.id]) if call.id in self.ids else None

    def end(self, call_id: str) -> tuple[ExecScript, int] | None:
        """If `call_id` is a running script's, return that script and the number of calls that it started."""
        script = next((script for script in self._started if script.call.id == call_id), None)
        return script and (script, self._started.pop(script))

    def abandon(self) -> None:
        self._started.clear()
