"""The `Host` class, which each coding agent subclasses. Its defaults are Claude Code's, which others copy."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from memagent.recordings.codex_scripts import ExecScript
from memagent.run import Call, Turn
from memagent.wire.shapes import Json, text_of

# The kinds of event are: the user has sent a prompt, a tool is about to run, tools have run, and the agent is
# about to finish.
Kind = Literal["prompt", "call", "result", "answer"]


class Event(NamedTuple):
    """A hook's input, in a form that is the same for all hosts."""

    kind: Kind
    session: str
    sub_agent: str
    reply: Turn  # the agent's calls, or its answer
    heard: Sequence[Turn]  # the prompt, or the calls' results
    transcript: Path | None
    records: Sequence[Json] = ()  # the transcript's newest records, if the host keeps it in no file
    may_stop: bool = True
    needs_transcript: bool = False  # only the transcript can tell whether a result holds the user's words


class Line(NamedTuple):
    """One turn of a transcript. The parts of a model's response share a `response`, if the host names it."""

    turn: Turn
    response: str = ""
    is_summary: bool = False  # from here on, the agent sees this in place of all that came before
    is_sub_agents: bool = False
    script: ExecScript | None = None  # set if the turn's call is a script, whose own calls make the step
    in_script: bool = False  # whether a script made the turn's call


class Host:
    name: ClassVar[str]
    title: ClassVar[str]
    events: ClassVar[Mapping[str, Kind]]
    ends_steps: ClassVar[bool] = False  # whether one event brings the results of all of a step's calls
    # Whether a hook that both the user and the project list runs only once.
    runs_equal_hooks_once: ClassVar[bool] = False
    timeout_unit: ClassVar[int] = 1  # how many of the host's timeout units make a second
    after_install: ClassVar[str] = "They run from its next start, in a folder that you have told it to trust."

    def settings_file(self, project: Path | None) -> Path:
        """Return the file that lists a project's hooks or, given None, the user's."""
        raise NotImplementedError

    def personal_file(self, project: Path) -> Path | None:
        """Return the file for one person's hooks in a project, if the host has one."""
        return None

    def lines(self, record: Json) -> Iterator[Line]:
        """Yield the turns in one record of the transcript. A record of an unknown type has none."""
        raise NotImplementedError

    def prompt(self, given: Json) -> Sequence[Turn]:
        raise NotImplementedError

    def event(self, given: Json) -> Event:
        kind = self.events[given["hook_event_name"]]
        each = given.get("tool_calls", [given]) if kind in ("call", "result") else []
        calls = tuple(Call.of(c["tool_name"], c["tool_input"], c.get("tool_use_id", "")) for c in each)
        results = [self.result(call) for call in each if kind == "result"]
        return Event(
            kind,
            session=given["session_id"],
            sub_agent=given.get("agent_id") or "",
            reply=Turn("agent", given.get("last_assistant_message") or "", calls),
            heard=self.prompt(given) if kind == "prompt" else results,
            transcript=self.transcript(given),
            may_stop=not given.get("stop_hook_active"),
        )

    def result(self, given: Json) -> Turn:
        return Turn("tool", text_of(given.get("tool_response")), call_id=given.get("tool_use_id", ""))

    def transcript(self, given: Json) -> Path | None:
        path = given.get("agent_transcript_path") or given.get("transcript_path")
        return Path(path) if path else None

    def output(self, name: str, note: str) -> Json:
        """Answer the event `name` so that `note` gets to the agent. The answer never grants a permission."""
        match self.events[name]:
            case "call":
                specific = {"permissionDecision": "deny", "permissionDecisionReason": note}
            case "answer":
                return {"decision": "block", "reason": note}
            case _:
                specific = {"additionalContext": note}
        return {"hookSpecificOutput": {"hookEventName": name} | specific}
