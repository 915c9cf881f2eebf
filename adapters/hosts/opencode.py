"""Read OpenCode's events. It runs no commands as hooks, so `opencode.js` is a plugin that runs ours."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from memagent.recordings import opencode
from memagent.recordings.records import failed_by
from memagent.run import Turn
from memagent.wire.shapes import Json, nested

from .base import Event, Host, Kind, Line


class OpenCode(Host):
    name, title = "opencode", "OpenCode"
    events: ClassVar[Mapping[str, Kind]] = {
        "chat.message": "prompt",
        "tool.execute.before": "call",
        "tool.execute.after": "result",
        "session.idle": "answer",
    }
    after_install = "They run from its next start."

    def settings_file(self, project: Path | None) -> Path:
        home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
        return (project / ".opencode" if project else home) / "plugins/memagent.js"

    def event(self, given: Json) -> Event:
        return super().event(given)._replace(records=given.get("messages") or ())

    def prompt(self, given: Json) -> Sequence[Turn]:
        return opencode.turns([{"info": {"role": "user"}, "parts": given["parts"]}])

    def result(self, given: Json) -> Turn:
        return super().result(given)._replace(failed=failed_by(given.get("exit_code")))

    def lines(self, record: Json) -> Iterator[Line]:
        if "parts" not in record:
            return
        is_summary = nested(record, "info", "summary") is True  # in a user's message, `summary` is an object
        # A pending call is left out, because the model is still writing its arguments.
        parts = [part for part in record["parts"] if nested(part, "state", "status") != "pending"]
        for turn in opencode.turns([record | {"parts": parts}]):
            yield Line(turn, record["info"]["id"], is_summary)

    def output(self, name: str, note: str) -> Json:
        return {"note": note}
