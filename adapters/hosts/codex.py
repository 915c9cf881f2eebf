"""Read Codex's hooks and its transcript, which it calls a rollout."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from memagent.memory.reminder import for_a_script
from memagent.recordings import codex, codex_scripts
from memagent.recordings.records import failed_by
from memagent.run import Call, Turn
from memagent.wire.shapes import Json, nested, text_of

from .base import Host, Kind, Line


class Codex(Host):
    name, title = "codex", "Codex"
    events: ClassVar[Mapping[str, Kind]] = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "call",
        "PostToolUse": "result",
        "Stop": "answer",
        "SubagentStop": "answer",
    }
    after_install = "Codex runs a new hook only once you have trusted it: start Codex and open /hooks."

    def settings_file(self, project: Path | None) -> Path:
        home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        return (project / ".codex" if project else home) / "hooks.json"

    def prompt(self, given: Json) -> Sequence[Turn]:
        return [codex.user_message(given["prompt"])]

    def lines(self, record: Json) -> Iterator[Line]:
        payload = record.get("payload")
        if record.get("type") == "compacted":
            kept = [item.get("content") for item in nested(payload, "replacement_history") or ()]
            yield Line(Turn("unknown", text_of([nested(payload, "message"), *kept])), is_summary=True)
        elif record.get("type") == "response_item":
            for turn in codex.turns_of(record["payload"]):
                script = codex_scripts.script_in(turn.calls[0]) if turn.calls else None
                script = script and script._replace(written=tuple(map(_as_in_hooks, script.written)))
                yield Line(turn._replace(calls=tuple(map(_as_in_hooks, turn.calls))), script=script)
        elif executed := codex_scripts.executed_call(record):
            yield Line(Turn("agent", "", tuple(map(_as_in_hooks, executed.reply.calls))), in_script=True)
            yield from map(Line, executed.results)
        elif nested(item := nested(payload, "item"), "type") == "CommandExecution":
            # A command's result is taken from this record, because a hook is not told the exit code.
            output, failed = text_of(item.get("aggregated_output")), failed_by(item.get("exit_code"))
            yield Line(Turn("tool", output, call_id=item["id"], failed=failed))

    def output(self, name: str, note: str) -> Json:
        """Answer an event. The note that stops a call is worded so that it also suits a call in a script.

        Codex does not tell a hook whether a script made the call.
        """
        return super().output(name, for_a_script(note) if self.events[name] == "call" else note)


def _as_in_hooks(call: Call) -> Call:
    """Rename a shell call of the transcript to `Bash`, which is what the hooks call the same tool."""
    if call.name in ("exec_command", "shell_command"):
        with suppress(KeyError):
            command = call.input["cmd" if call.name == "exec_command" else "command"]
            return Call.of("Bash", {"command": command}, call.id)
    return call
