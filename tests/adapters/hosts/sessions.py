"""Play a host's part in this process: write its transcript, and send its hooks' events."""

import json
from itertools import count
from pathlib import Path

import pytest

from memagent.adapters.hosts import HOSTS, project
from memagent.adapters.hosts.hooks import Hooks

_IDS = count(1)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """The instruction files of whoever runs the tests stay out of them."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)


class Session:
    host = HOSTS["claude"]

    def __init__(self, name="s", folder=".", **settings):
        self.name, self.folder, self._settings = name, Path(folder).absolute(), settings
        self.path = Path(f"{name}.jsonl").absolute()
        self.restart()

    def restart(self):
        """As after the death of the daemon."""
        if hasattr(self, "hooks"):
            self.hooks.sidecar.store.flush()
        self.hooks = Hooks(self.host, project.settings_for(self.folder, self._settings))

    def write(self, *records, path=None):
        with (path or self.path).open("a") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)

    def send(self, event, **fields):
        given = {"hook_event_name": event, "session_id": self.name, "transcript_path": str(self.path)}
        return self.hooks.answer(given | fields, self.folder, self.hooks.sidecar.services.deadline()).output

    def prompt(self, text, **fields):
        output = self.send("UserPromptSubmit", prompt=text, **fields)
        self.write({"type": "user", "message": {"content": text}})
        return self._kept(output)

    def draft(self, *commands, written=True):
        calls = [call(command) for command in commands]
        if written:
            self.write(reply(calls))
        return calls

    def ask(self, call, **fields):
        """Why the call is stopped, or None."""
        return (
            self.send("PreToolUse", **call, **fields)
            .get("hookSpecificOutput", {})
            .get("permissionDecisionReason")
        )

    def step(self, *commands, result="ok", **fields):
        """The reasons for which its calls were stopped, and the reminder after it."""
        calls = self.draft(*commands)
        stops = [self.ask(call, **fields) for call in calls]
        done = [call | {"tool_response": stop or result} for call, stop in zip(calls, stops, strict=True)]
        output = self.send("PostToolBatch", tool_calls=done, **fields)
        self.write(results(done))
        return [*filter(None, stops)], self._kept(output)

    def finish(self, text="Done.", **fields):
        self.write(reply([], text))
        return self.send("Stop", **{"last_assistant_message": text, "stop_hook_active": False} | fields)

    def compact(self, summary="We were at work."):
        summary = {"type": "user", "isCompactSummary": True, "message": {"content": summary}}
        self.write({"type": "system", "subtype": "compact_boundary"}, summary)

    def _kept(self, output):
        if note := output.get("hookSpecificOutput", {}).get("additionalContext"):
            self.write(
                {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": [note]}}
            )
        return note


def call(command):
    return {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"toolu_{next(_IDS)}"}


def reply(calls, text=""):
    content = [{"type": "text", "text": text}] * bool(text)
    content += [
        {"type": "tool_use", "id": c["tool_use_id"], "name": "Bash", "input": c["tool_input"]} for c in calls
    ]
    return {"type": "assistant", "message": {"id": f"msg_{next(_IDS)}", "content": content}}


def results(calls):
    content = [
        {"type": "tool_result", "tool_use_id": c["tool_use_id"], "content": c["tool_response"]} for c in calls
    ]
    return {"type": "user", "message": {"content": content}}
