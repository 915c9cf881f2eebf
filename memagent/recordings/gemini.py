"""Read Gemini's `contents`: the body of a request, or what `/chat save` and `/chat share` write.

A step is a `model` message, unless it is one of Gemini CLI's canned replies. In the user's role, shell output
and attached files are a tool's, a steering hint is the user's, and hook context is left out.
"""

import re
from typing import Any

from ..run import Turn
from ..wire.gemini import call_of as call_of
from ..wire.gemini import field, parts_of, result_of
from ..wire.gemini import text_in as text_in
from ..wire.shapes import Json, nested, objects, text_of
from .recording import Recording, RunBuilder
from .records import tools_of

# Gemini CLI writes these replies in the model's name. The first follows a summary of the history.
AFTER_SUMMARY = "Got it. Thanks for the additional context!"
CANNED = (
    AFTER_SUMMARY,
    "Got it. Thanks for the context!",
    "[The previous response was interrupted before it completed.]",
)
_ROLES = ("model", "user", "function", "tool", "", None)
_HOOK = re.compile(r"<hook_context>.*?(?:</hook_context>|\Z)", re.DOTALL)
_HARNESS = re.compile(
    r"<session_context>|This is the Gemini CLI\. We are|Okay, just setting up the context|\[System: "
    r"|System: (?:Please continue|Potential loop)|Please continue\.\Z|User has manually exited Plan Mode"
    r"|Here is (?:the|a summary of changes in the) user's editor context"
    r"|--- (?:Full File Context|Directory Context)|Here are the folders in the current workspace"
)
_OUTPUT = re.compile(r"I ran the following shell command:\n```|Background execution update:\n")
_HINT = re.compile(r"User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>", re.DOTALL)
_FILES = re.compile(r"--- Content from referenced (?:files|context) ---")
_UNTRUSTED = re.compile(r"<untrusted_context[^>\n]{0,99}>\n|\n</untrusted_context>")
# This ends a command's result. Newer versions leave out an exit code of 0.
_ENDING = re.compile(
    r"\n(?:Exit Code: (-?\d+|\(none\))\n)?(Signal: .*\n)?(?:Background PIDs: .*\n)?Process Group PGID: .*\Z"
)


def runs(document: Any) -> list[Any] | None:
    contents = (content for content in objects(_contents(document)) if content.get("role") in _ROLES)
    parts = [part for content in contents for part in objects(content.get("parts"))]
    # OpenCode, Vercel's AI SDK and Pydantic AI have `parts` too, but theirs name a type and Gemini's do not.
    ours = any("type" not in part and "part_kind" not in part for part in parts)
    return [document] if ours else None


def _contents(document: Any) -> Any:
    keys = ("clientHistory", "contents", "history")
    return next(filter(None, (nested(document, key) for key in keys)), document)


def read(run: Any, name: str) -> Recording:
    prompt = field(run, "systemInstruction") or field(nested(run, "config"), "systemInstruction")
    turns = [Turn("system", text_in(nested(prompt, "parts") or prompt))] if prompt else []
    builder = RunBuilder()
    for content in builder.known(_contents(run), _ROLES):
        if content.get("role") == "model":
            turn = reply(content.get("parts"))
            if turn.text == AFTER_SUMMARY and turns:
                turns[-1] = turns[-1]._replace(source="unknown")
            elif turn.calls or (turn.text and turn.text not in CANNED):
                turns.append(turn)
        else:
            turns += heard(content.get("parts"))
    tools = tools_of(nested(run, "tools") or nested(run, "config", "tools"))
    builder.extend(turns)
    return builder.recording(name, "gemini", user_turns=None, tools=tools)


def reply(content: Any) -> Turn:
    made = filter(None, (field(part, "functionCall") for part in parts_of(content)))
    return Turn("agent", text_in(content).strip(), tuple(map(call_of, made)))


def heard(content: Any) -> list[Turn]:
    """Split a message with the role `user` by speaker. Plain parts after a result belong to that result."""
    notices: list[Turn] = []
    groups: list[list[Json]] = [[]]
    in_files = False  # an attached file's text is never taken for a notice, whatever it says
    for part in parts_of(content):
        text = text_in(part).strip()
        if field(part, "functionResponse"):
            groups.append([part])
        elif not in_files and (_HARNESS.match(text) or _HINT.match(text) or _OUTPUT.match(text)):
            notices += user_message(text)
        else:
            groups[-1].append(part)
            in_files = in_files or bool(_FILES.search(text))
    return [*map(_result, groups[1:]), *notices, *user_message(text_in(groups[0]))]


def user_message(text: str) -> list[Turn]:
    """Attribute the parts of a text in the user's name to whoever really wrote them."""
    text = _HOOK.sub("", text).strip()
    if _HARNESS.match(text):
        return [Turn("system", text)]
    if _OUTPUT.match(text):
        return [Turn("tool", text)]
    if hint := _HINT.match(text):
        return [Turn("user", hint[1])]
    words, *files = _FILES.split(text, maxsplit=1)
    turns = [Turn("user", words.strip()), *(Turn("tool", attached.strip()) for attached in files)]
    return [turn for turn in turns if turn.text]


def _result(parts: list[Any]) -> Turn:
    result = result_of(field(parts[0], "functionResponse"))
    text = _UNTRUSTED.sub("", _HOOK.sub("", text_of([result.text, text_in(parts[1:])]))).strip()
    failed = result.failed
    if not failed and (ending := _ENDING.search(text)):
        code, signal = ending.groups()
        failed = code != "0" if code else bool(signal)
    return result._replace(text=text, failed=failed)
