"""Read Gemini CLI's hooks and its transcript.

Its hooks do not name a sub-agent, so a sub-agent's calls count as steps of the main run.
"""

import html
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from memagent.recordings import gemini, gemini_cli
from memagent.run import Turn
from memagent.wire.shapes import Json, nested

from .base import Event, Host, Kind, Line


class Gemini(Host):
    name, title = "gemini", "Gemini CLI"
    events: ClassVar[Mapping[str, Kind]] = {
        "BeforeAgent": "prompt",
        "BeforeTool": "call",
        "AfterTool": "result",
        "AfterAgent": "answer",
    }
    runs_equal_hooks_once = True
    timeout_unit = 1000

    def settings_file(self, project: Path | None) -> Path:
        return (project or Path(os.environ.get("GEMINI_CLI_HOME") or Path.home())) / ".gemini/settings.json"

    def event(self, given: Json) -> Event:
        return super().event(given | {"last_assistant_message": given.get("prompt_response")})

    def prompt(self, given: Json) -> Sequence[Turn]:
        return gemini.user_message(given["prompt"])

    def result(self, given: Json) -> Turn:
        output = gemini.text_in(nested(given, "tool_response", "llmContent"))
        response = {"output": output, "error": nested(given, "tool_response", "error", "message")}
        return gemini.heard({"functionResponse": {"response": response}})[0]

    def lines(self, record: Json) -> Iterator[Line]:
        if record.get("type") not in ("user", "gemini"):
            return
        content = record.get("content")
        if record["type"] == "user" and "<state_snapshot>" in (text := gemini.text_in(content)):
            yield Line(Turn("unknown", text), is_summary=True)
            return
        if "<hook_context>" in (whole := _strings(content)):
            yield Line(Turn("system", html.unescape(whole)))  # Gemini CLI escapes < and > in a hook's text
        # After a summary, Gemini CLI writes the replies that it keeps once more, as a list of parts. Those
        # copies are no new steps.
        is_copy = record["type"] == "gemini" and isinstance(content, list) and "model" not in record
        for turn in gemini_cli.turns([record]):
            yield Line(turn._replace(source="system") if is_copy else turn, record["id"])

    def output(self, name: str, note: str) -> Json:
        stops = self.events[name] in ("call", "answer")
        return {"decision": "deny", "reason": note} if stops else super().output(name, note)


def _strings(value: object) -> str:
    if isinstance(value, dict | list):
        return "\n".join(map(_strings, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""
