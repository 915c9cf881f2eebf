"""Read Claude Code's hooks and its transcript."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from memagent.recordings import claude_code
from memagent.run import Turn
from memagent.wire.shapes import Json, nested, text_of

from .base import Event, Host, Kind, Line

_MACHINES = ("system", "loop_wakeup", "schedule_wakeup", "poll_event")


class Claude(Host):
    name, title = "claude", "Claude Code"
    events: ClassVar[Mapping[str, Kind]] = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "call",
        "PostToolBatch": "result",  # fires once a step, whether its calls worked, failed or were denied
        "Stop": "answer",
        "SubagentStop": "answer",
    }
    ends_steps = runs_equal_hooks_once = True

    def settings_file(self, project: Path | None) -> Path:
        home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        return (project / ".claude" if project else home) / "settings.json"

    def personal_file(self, project: Path) -> Path:
        return project / ".claude/settings.local.json"

    def event(self, given: Json) -> Event:
        event = super().event(given)
        # An agent that waits for its background tasks has not finished.
        waits = given["hook_event_name"] == "Stop" and given.get("background_tasks")
        unsure = event.kind == "result" and any(claude_code.mentions_user(turn.text) for turn in event.heard)
        return event._replace(may_stop=event.may_stop and not waits, needs_transcript=unsure)

    def prompt(self, given: Json) -> Sequence[Turn]:
        turn = claude_code.user_message(given["prompt"])
        return [turn if given.get("source") in (None, "user", "sdk") else _not_the_users(turn)]

    def result(self, given: Json) -> Turn:
        turn = super().result(given)
        return turn._replace(failed=turn.text.startswith("<tool_use_error>") or None)

    def transcript(self, given: Json) -> Path | None:
        path = super().transcript(given)
        if path and given.get("agent_id") and not given.get("agent_transcript_path"):
            folder, name = path.with_suffix("") / "subagents", f"agent-{given['agent_id']}.jsonl"
            return next(folder.glob(f"**/{name}"), folder / name)  # a workflow's agents are in sub-folders
        return path

    def lines(self, record: Json) -> Iterator[Line]:
        if record.get("subtype") == "compact_boundary":
            yield Line(Turn("unknown", ""), is_summary=True)
        elif nested(record, "attachment", "type") == "hook_additional_context":
            yield Line(Turn("system", text_of(record["attachment"].get("content"))))
        elif record.get("isCompactSummary"):
            yield Line(Turn("system", text_of(record["message"]["content"])))
        else:
            response, aside = nested(record, "message", "id") or "", bool(record.get("isSidechain"))
            for turn in claude_code.turns([record | {"isSidechain": False}]):
                turn = _not_the_users(turn) if record.get("promptSource") in _MACHINES else turn
                yield Line(turn, response, is_sub_agents=aside)


def _not_the_users(turn: Turn) -> Turn:
    return turn._replace(source="unknown") if turn.source == "user" else turn
