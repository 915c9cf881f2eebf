"""Read Claude Code's transcripts, and what `claude -p --output-format stream-json` prints.

A step is made of the lines that share a `message.id`. Sidechains, API errors and repeated lines are no steps.

In the user's role, shell output and task notifications are a tool's. Expanded commands and skills,
interruption notices and CLAUDE.md files are the system's. `<system-reminder>` blocks and hook context are
left out, and so is a summary of steps that the log also holds. A queued message, the reason for rejecting a
call and the answers to `AskUserQuestion` are the user's.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..memory.in_force import InstructionFile
from ..run import Turn
from ..wire import messages
from ..wire.shapes import Json, kind_of, nested, objects, string, text_of
from .recording import Recording, RunBuilder
from .records import tools_of, with_known_blocks

# Claude Code adds these to a user message, for the model's eyes only.
_INJECTED = re.compile(
    r"<(system-reminder|[a-z-]+-hook|ide_[a-z_]+|local-command-caveat)>.*?(?:</\1>|\Z)", re.DOTALL
)
_OUTPUT = re.compile(
    r"<(?:(?:local-command|bash)-std(?:out|err)|(?:task|bash)-notification|teammate-message)\b"
)
_NOTICE = re.compile(r"\[Request interrupted by user|\w+ hook (?:feedback|additional context|blocking error)")
_COMMAND = re.compile(
    r"<command-name>(.*?)</command-name>(?:.*?<command-args>(.*)</command-args>)?", re.DOTALL
)
# The user's own words follow these, in the result of a call that the user has rejected.
_REJECTION = re.compile(
    r"(?:The user doesn't want to proceed with this tool use|Permission for this tool use was denied)\."
    r"(?: The tool use was rejected \([^()]*\)\.)? (?:To tell you how to proceed, the user said|The user said"
    r"|The user provided the following reason for the rejection):"
)
_ADVICE = "\n\nNote: The user's next message"  # Claude Code may put this after the user's words
_CANNED_REASON = "The user wants to clarify these questions."  # this may stand in place of the user's words
_ASKS_USER = "AskUserQuestion"
_ANSWER = re.compile(r'"="(.*?)"(?=, "|\. [A-Z]| selected preview| user notes|\Z)', re.DOTALL)


def runs(document: Any) -> list[list[Json]] | None:
    if not any(_is_message(record) or "leafUuid" in record for record in objects(document)):
        return None
    spoken = [record for record in objects(document) if _is_message(record)]
    if all(record.get("isSidechain") for record in spoken):
        return []
    # A file may hold several sessions that were concatenated. A new session id starts a new run, unless its
    # record has a parent, as that of a resumed session does.
    sessions: list[list[Json]] = [[]]
    current = None
    for record in objects(document):
        session = nested(record, "sessionId") or nested(record, "session_id")
        if session and record.get("uuid") and not record.get("isSidechain"):
            if current not in (None, session) and not (
                record.get("parentUuid") or record.get("logicalParentUuid")
            ):
                sessions.append([])
            current = session
        sessions[-1].append(record)
    return sessions


def _is_message(record: Json) -> bool:
    return record.get("type") in ("user", "assistant") and isinstance(record.get("message"), dict)


def read(run: list[Json], name: str) -> Recording:
    offered = (record.get("tools") for record in run if record.get("subtype") == "init")
    return _build(run).recording(name, "claude-code", tools=tools_of(next(offered, None)))


def turns(records: Iterable[Json]) -> list[Turn]:
    """Return the main conversation in the order it was written, with one agent turn for each response."""
    return _build(records).turns


def _build(records: Iterable[Json]) -> RunBuilder:
    builder = RunBuilder()
    seen: set[str] = set()
    tools: dict[str, str] = {}  # the name of each call's tool, by the call's id
    files: dict[str, InstructionFile] = {}  # the instruction files in force, by path
    for record in records:
        uuid = string(record.get("uuid"))
        if record.get("isSidechain") or record.get("parent_tool_use_id") or uuid in seen:
            continue
        if uuid:
            seen.add(uuid)  # a resumed session may write its history again
        builder.set_time(record.get("timestamp"))
        builder.folder = builder.folder or string(record.get("cwd"))
        if record.get("type") == "assistant":
            message = with_known_blocks(record["message"])
            if message and message.get("model") != "<synthetic>" and not record.get("isApiErrorMessage"):
                (reply,) = messages.turns_of({"role": "assistant", "content": message["content"]})
                tools.update((call.id, call.name) for call in reply.calls)
                part = Turn("agent", reply.text.strip(), reply.calls)
                builder.add(part, message.get("id") or record.get("requestId"))
        elif record.get("isCompactSummary"):
            # A model wrote the summary, so it is kept only if the log lacks the history that it replaces.
            if not builder.turns:
                builder.add(Turn("unknown", text_of(record["message"]["content"])))
        elif kind_of(record.get("attachment")) == "instructions":  # CLAUDE.md and the like
            removed = record["attachment"].get("removed") or ()
            files = {path: file for path, file in files.items() if path not in removed}
            for file in objects(record["attachment"].get("files")):
                path, text = string(file.get("path")), text_of(file.get("content"))
                files[path or text] = InstructionFile(path, text)
            builder.set_instructions(files.values())
        elif kind_of(record.get("attachment")) == "nested_memory" and files:
            # Older logs do not record the top-level files, so their sub-folders' files are left out too.
            later = _sub_folders_file(record["attachment"].get("content"), builder.folder)
            builder.set_instructions((files := files | {later.path: later}).values())
        else:
            builder.extend(_heard(record, tools))
    return builder


def _sub_folders_file(file: Any, project: str) -> InstructionFile:
    """Read an instruction file that Claude Code loaded because the agent came to a path that it covers."""
    path = string(nested(file, "path")).replace("\\", "/")
    folder = path.rpartition("/.claude/")[0] or path.rpartition("/")[0]
    folder = max(folder, project.replace("\\", "/"), key=len)  # a file in the user's home covers the project
    globs = tuple(map(string, nested(file, "globs") or ()))
    return InstructionFile(path, text_of(nested(file, "content")), folder, globs)


def _heard(record: Json, tools: dict[str, str]) -> Iterator[Turn]:
    """Yield what a record tells the agent: the results of its calls, and messages in the user's role."""
    attachment = record["attachment"] if kind_of(record.get("attachment")) == "queued_command" else {}
    if record.get("type") == "user":
        content = record["message"]["content"]
    elif attachment:  # the user typed this while the agent was at work
        content = attachment.get("prompt") or ""
    else:
        return
    meta = any(part.get("isMeta") or part.get("isSynthetic") for part in (record, attachment))
    message = with_known_blocks({"role": "user", "content": content})
    for turn in messages.turns_of(message) if message else ():
        if turn.source == "tool":
            yield from split_result(turn, tools.get(turn.call_id, ""), record)
        elif (spoken := user_message(turn.text, meta=meta)).text:
            yield spoken


def split_result(result: Turn, tool: str, record: Json | None = None) -> list[Turn]:
    """Return a call's result and, if it holds a rejection's reason or an answer, those words as the user's.

    Any tool can print the same sentences. So a rejection counts only at the start of a result that Claude
    Code has marked as an error, and only if the error cannot be one that an MCP server has worded.
    """
    asked_user = tool == _ASKS_USER if tool else _holds_answers(nested(record, "toolUseResult"))
    if asked_user and not result.failed and (answers := _ANSWER.findall(result.text)):
        return [result, Turn("user", "\n".join(answers))]
    decision = nested(record, "permissionDecision", "decision")  # older versions do not write it
    may_have_run = decision != "reject" if decision else tool.startswith("mcp__")
    if may_have_run or not result.failed or not (rejection := _REJECTION.match(result.text)):
        return [result]
    words = _INJECTED.sub("", result.text[rejection.end() :]).partition(_ADVICE)[0].strip()
    if not words or words.startswith(_CANNED_REASON):
        return [result]
    return [result._replace(text=rejection[0]), Turn("user", words)]


def mentions_user(text: str) -> bool:
    """Say whether a result reads like one that holds the user's words. Only its record can confirm that."""
    return bool(_REJECTION.match(text)) or text.startswith(("User has answered", "Your questions have been"))


def _holds_answers(outcome: Any) -> bool:
    return isinstance(outcome, dict) and {"questions", "answers"} <= outcome.keys()


def user_message(text: str, *, meta: bool = False) -> Turn:
    """Attribute a message with the role `user` to whoever really wrote it. Its text may end up empty."""
    text = _INJECTED.sub("", text).strip()
    if _OUTPUT.match(text):
        return Turn("tool", text)
    if meta or _NOTICE.match(text):
        return Turn("system", text)
    if text.startswith("<command-") and (command := _COMMAND.search(text)):
        return Turn("user", " ".join(filter(None, command.groups())).strip())
    return Turn("user", text)
