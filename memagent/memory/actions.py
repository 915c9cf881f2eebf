"""Work out what a step did, and whether it failed."""

import re
from typing import NamedTuple

from .._support.text import digest, error_lines, one_line
from ..run import COMMAND_ARGUMENTS, UNNAMED, Call, Source, Step, Turn
from .bank import Entry

_FENCED = re.compile(r"```(\w*)[^\S\n]*\n(.*?)\n[^\S\n]*```", re.DOTALL)
_TAGGED = re.compile(r"<keystrokes[^>]*>(.*?)</keystrokes>|<code>(.*?)</code>", re.DOTALL)
_KEYSTROKES = re.compile(r'"keystrokes":\s*("(?:[^"\\\n]|\\.)*")')
_EXIT_CODE = re.compile(
    r"(?:<returncode>|\"(?:returncode|exit_code)\": ?|^\W?(?:(?:process|command) )?"
    r"(?:exit(?:ed)?|finished)(?: with)?(?: exit)?[ _](?:code|status):? )(-?\d+)",
    re.IGNORECASE | re.MULTILINE,
)
# This matches a harness's report that it killed a command. mini-swe-agent repeats the command in its report.
_TIMED_OUT = re.compile(
    r"(?s)\s*(?:The last command <command>.*?</command> |\W?(?:The )?[Cc]ommand )(timed out[^\n]{0,100})"
)
# This is narrower than `error_lines`, since a text that merely mentions errors must not count as a failure.
_FAILURE = re.compile(
    r"^(?:E +)?[\w.]*(?:Error|Exception)(?::| in ).|^E: |^npm ERR!"
    r"|^(?i:error|fatal|panic|failed|failure)\b(?![.(,]\w)"
    r"|^[^\s\"'#]\S*(?: \S+){0,3}: (?i:(?:fatal )?error)\b ?[:\[]|^make.*\*\*\*|\b[1-9]\d* failed\b|^错误"
    r"|^[\w./-]+(?: \w+){0,2} failed(?::| with| to)|^<tool_use_error>"
    r"|^\{\s*\"error\": ?[\"{]|: (?:command )?not found$|Segmentation fault|^-?(?:ba|z)?sh: "
    r"|(?:No such file or directory|Permission denied|Connection refused|Read-only file system)(?: \(.*\))?$"
)


class Attempt(NamedTuple):
    """One action of a step, and what came of it."""

    step: int
    action: str
    calls: tuple[Call, ...]
    source: Source
    tool: str
    error: str  # the line that reports the failure; empty if there was none
    output: str
    flagged: bool  # whether the harness or an exit code marked it as a failure


def describe(call: Call) -> str:
    """Write a call as `name(arguments)`, or a command in a reply as itself."""
    return f"{call.name}({call.arguments})" if call.name else call.arguments


def is_command(call: Call) -> bool:
    """Say whether a call holds a command line or a script, as opposed to named values."""
    return not call.name or UNNAMED in call.input or not COMMAND_ARGUMENTS.isdisjoint(call.input)


def calls_of(reply: Turn) -> tuple[Call, ...]:
    """Return a reply's tool calls or, if it has none, the commands written in its text."""
    if reply.calls:
        return reply.calls
    # If the reply has a shell block, its other code blocks are only illustrations.
    blocks = _FENCED.findall(reply.text)
    written = [
        code for language, code in blocks if re.search(r"(?<![a-z])(?:ba|z)?sh(?:ell)?(?![a-z])", language)
    ]
    written = written or [code for language, code in blocks if language in ("", "py", "python")]
    written += ["".join(groups) for groups in _TAGGED.findall(reply.text)]
    written += [
        Call.of("", f'{{"command": {quoted}}}').arguments for quoted in _KEYSTROKES.findall(reply.text)
    ]
    return tuple(Call("", {UNNAMED: command.strip()}) for command in written if command.strip())


def action_of(reply: Turn) -> str:
    """Write what a reply does: its calls, or else its text."""
    return "; ".join(map(describe, calls_of(reply))) or reply.text.strip()


def failure_in(result: Turn) -> str:
    """Return the line of a result that reports its failure, or "" if it did not fail.

    The harness's flag or an exit code outranks the wording of the output.
    """
    if result.source not in ("tool", "unknown") or result.failed is False:
        return ""
    if timed_out := _TIMED_OUT.match(result.text):
        return timed_out[1]
    code = _exit_code(result)
    if code == 0 and not result.failed:
        return ""
    suspects = error_lines(result.text)
    named = [line for line in suspects if _FAILURE.search(line)]
    if named:
        return named[-1]
    if not (result.failed or code):
        return ""
    return suspects[-1] if suspects else one_line(result.text, 200) or "(no output)"


def _exit_code(result: Turn) -> int | None:
    code = _EXIT_CODE.search(result.text[:300]) or _EXIT_CODE.search(result.text[-300:])
    return int(code[1][:10]) if code else None


def attempts_in(step: Step, number: int) -> list[Attempt]:
    """Return each action of step `number` that got a result. Calls that share one result are one action."""
    by_id = {call.id: call for call in step.reply.calls if call.id}
    attempts = []
    for result in (result for result in step.results if result.source in ("tool", "unknown")):
        call = by_id.get(result.call_id)
        action, calls = (describe(call), (call,)) if call else (action_of(step.reply), calls_of(step.reply))
        error, flagged = failure_in(result), bool(result.failed or _exit_code(result))
        attempts.append(
            Attempt(number, action, calls, result.source, result.tool, error, result.text, flagged)
        )
    return attempts


def key_for(kind: str, text: str) -> str:
    """Make a readable key for an entry that code saves. The same text always gets the same key."""
    words = "-".join(re.findall(r"[^\W_]+", text[:200].lower())[:4])[:32]
    return f"{kind}-{words}-{digest(text)[:4]}"


def failure_entry(attempt: Attempt) -> Entry:
    """Make the entry that records a failed attempt."""
    return Entry(
        key=key_for("failed", attempt.action),
        kind="procedural",
        content=f'`{one_line(attempt.action, 140)}` failed with "{one_line(attempt.error, 200)}".',
        quote=attempt.error,
        source=attempt.source,
        step=attempt.step,
        tool=attempt.tool,
        outcome="failed",
    )


def brings_news(step: Step) -> bool:
    """Say whether the user spoke or something failed, either of which can make an old fact matter again."""
    return any(result.source == "user" or failure_in(result) for result in step.results)
