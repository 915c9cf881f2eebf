"""Read OpenCode's sessions.

They come from `opencode export`, from its server, or from `run --format json`. OpenCode itself keeps them in
`opencode.db` and, before that, in a folder with a file for each message and each part.

A step is the parts from one `step-start` to the next. Sub-agents' sessions, compactions, failed requests and
commands that a person typed are no steps. An attached file is a tool's, other synthetic parts are the
system's, and the reason for rejecting a call is the user's.
"""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ..errors import RecordingError
from ..run import Call, Source, Turn
from ..wire.shapes import Json, kind_of, nested, objects, text_of
from .decoding import load
from .recording import Recording, RunBuilder
from .records import MALFORMED, failed_by

_BY_USER = "The following tool was executed by the user"
_READING = re.compile(r"Called the Read tool with the following input|Reading MCP resource")
_OUTPUT = re.compile(r"<(?:task|path|file)\b|Read tool failed to read|Failed to read MCP resource")
_COMMENT = re.compile(r"The user made the following comment")
_REJECTION = re.compile(
    r"The user rejected permission to use this specific tool call with the following feedback:"
)
# The errors of these tools are worded by OpenCode, so a server cannot pass its own off as a rejection.
_BUILT_IN = (
    "bash",
    "read",
    "edit",
    "write",
    "patch",
    "apply_patch",
    "glob",
    "grep",
    "list",
    "task",
    "webfetch",
)
_PART_TYPES = ("text", "tool", "file", "subtask", "step-start")
_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)
_SQLITE = b"SQLite format 3\0"


def runs(document: Any) -> list[list[Any]] | None:
    if any(map(_is_message, objects(nested(document, "messages")))):
        return [] if nested(document, "info", "parentID") else [document["messages"]]
    if str(nested(document, "info", "id")).startswith("ses_") and document.get("messages") == []:
        return [[]]
    if not any(_is_message(record) or _is_event(record) for record in objects(document)):
        return None
    sessions: dict[Any, list[Any]] = {}
    current = None
    for record in objects(document):
        if _is_message(record) or _is_event(record):
            current = nested(record, "info", "sessionID") or record.get("sessionID") or current
            sessions.setdefault(current, []).append(record)
    return list(sessions.values())


def _is_message(record: Json) -> bool:
    return "parts" in record and bool(nested(record, "info", "role"))


def _is_event(record: Json) -> bool:
    return "sessionID" in record and bool(nested(record, "part", "messageID"))


def read(run: list[Json], name: str) -> Recording:
    messages = _printed(run) if any(map(_is_event, objects(run))) else run
    return _build(messages).recording(name, "opencode")


def turns(messages: Iterable[Json]) -> list[Turn]:
    """Read one session's messages, each with `info` and `parts`, into one agent turn for each response."""
    return _build(messages).turns


def _printed(events: list[Json]) -> list[Json]:
    """Rebuild messages from the output of `run --format json`, which has finished parts and no prompt."""
    grouped: dict[str, dict[Any, Json]] = {}
    times = {}
    for event in events:
        if kind_of(event.get("part")) in _PART_TYPES:
            part = event["part"]
            grouped.setdefault(part["messageID"], {})[part.get("id") or id(part)] = part
            times[part["messageID"]] = event.get("timestamp")
    messages: list[Json] = []
    for key, found in grouped.items():
        parts = list(found.values())
        if messages and nested(parts[0], "metadata", "compaction_continue"):
            messages[-1]["info"]["summary"] = True
        role = "user" if all(part.get("synthetic") for part in parts) else "assistant"
        messages.append({"info": {"role": role, "time": {"created": times[key]}}, "parts": parts})
    return messages


def _build(messages: Iterable[Json]) -> RunBuilder:
    builder = RunBuilder()
    by_user, prompted = False, False
    for message in messages:
        if nested(message, "info", "role") not in ("user", "assistant"):
            continue
        info = message["info"]
        parts = [part for part in message["parts"] if kind_of(part) in _PART_TYPES]
        builder.set_time(nested(info, "time", "completed") or nested(info, "time", "created"))
        builder.folder = builder.folder or text_of(nested(info, "path", "cwd"))
        if not prompted and (prompt := text_of(info.get("system"))):
            prompted = True
            builder.add(Turn("system", prompt))
        if info["role"] == "user":
            builder.extend(_heard(parts))
            by_user = any(part["type"] == "subtask" or part.get("text") == _BY_USER for part in parts)
        elif info.get("summary"):
            builder.add_summary(_words(parts))
        elif by_user and not any(part["type"] == "step-start" for part in parts):
            builder.extend(_results(parts))  # a `!command` or a sub-task that the person started
            by_user = False
        else:
            builder.extend(_responses(parts))
    return builder


def _heard(parts: list[Json]) -> Iterator[Turn]:
    said: dict[Source, list[str]] = {"user": [], "tool": [], "system": []}
    reading = False
    for part in parts:
        text = part["text"].strip() if part["type"] == "text" and not part.get("ignored") else ""
        if part["type"] == "subtask":
            said["user"].append(part["prompt"])
        elif part["type"] == "file" and not part.get("synthetic"):
            said["user"].append(_attachment(part))
        elif not part.get("synthetic") or _COMMENT.match(text):
            said["user"].append(_REMINDER.sub("", text).strip())
        elif reading or _READING.match(text) or _OUTPUT.match(text):
            said["tool"].append(text)
        elif text != _BY_USER:
            said["system"].append(text)
        reading = bool(_READING.match(text))
    return (Turn(source, text_of(texts)) for source, texts in said.items() if any(texts))


def _attachment(part: Json) -> str:
    """Return a placeholder for an attachment, or "" for a text file or folder, which the message holds."""
    kind = part.get("mime") or "file"
    return "" if kind in ("text/plain", "application/x-directory") else f"[{kind}]"


def _responses(parts: list[Json]) -> Iterator[Turn]:
    """Yield the responses in a message, with their results. Before 1.0, one message held several."""
    responses: list[list[Json]] = [[]]
    for part in parts:
        if part["type"] == "step-start":
            responses.append([])
        responses[-1].append(part)
    for response in responses:
        made = [part for part in response if part["type"] == "tool"]
        calls = tuple(Call.of(p["tool"], p["state"].get("input"), p["callID"]) for p in made)
        if (text := _words(response)) or calls:
            yield Turn("agent", text, calls)
            yield from _results(made)


def _words(parts: list[Json]) -> str:
    return text_of([part["text"].strip() for part in parts if part["type"] == "text"])


def _results(parts: list[Json]) -> Iterator[Turn]:
    for part in (part for part in parts if part["type"] == "tool"):
        state, call = part["state"], (part["callID"], part["tool"])
        if state["status"] == "completed":
            # A call with bad arguments is answered by a tool of this name.
            failed = part["tool"] == "invalid" or failed_by(nested(state, "metadata", "exit"))
            text = text_of([state.get("output"), *map(_attachment, state.get("attachments") or ())])
            yield Turn("tool", text, (), *call, failed)
        elif state["status"] == "error":
            text = text_of([nested(state, "metadata", "output"), state.get("error")])
            rejection = _REJECTION.match(text_of(state.get("error"))) if part["tool"] in _BUILT_IN else None
            yield Turn("tool", rejection[0] if rejection else text, (), *call, True)
            if rejection:
                yield Turn("user", rejection.string[rejection.end() :].strip())


def is_database(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():  # peeking into a pipe would use up its first bytes
            with path.open("rb") as stream:
                return stream.read(len(_SQLITE)) == _SQLITE
    return False


def from_database(path: Path) -> list[Json]:
    """Return each session as `opencode export` would print it. The database may be in use."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            rows = database.execute
            sessions = [{"id": a, "parentID": b} for a, b in rows("SELECT id, parent_id FROM session")]
            messages = [
                json.loads(c) | {"id": a, "sessionID": b}
                for a, b, c in rows("SELECT id, session_id, data FROM message")
            ]
            parts = [
                json.loads(c) | {"id": a, "messageID": b}
                for a, b, c in rows("SELECT id, message_id, data FROM part")
            ]
            return _exports(sessions, messages, parts)
    except (sqlite3.Error, *MALFORMED) as error:
        raise RecordingError(f"{path}: a database that cannot be read as OpenCode's: {error}") from None


def is_storage(folder: Path) -> bool:
    return (folder / "part").is_dir() and any(folder.glob("message/ses_*"))


def from_storage(folder: Path) -> list[Json]:
    """Return each session of the older folder of files, as `opencode export` would print it."""

    def records(*patterns: str) -> list[Any]:
        return [value for pattern in patterns for path in folder.glob(pattern) for value in load(path).values]

    sessions = records("session/*/ses_*.json", "info/ses_*.json")
    try:
        return _exports(sessions, records("message/*/msg_*.json"), records("part/**/prt_*.json"))
    except MALFORMED as error:
        raise RecordingError(f"{folder}: a malformed record of OpenCode's: {error!r}") from None


def _exports(sessions: Iterable[Json], messages: Iterable[Json], parts: Iterable[Json]) -> list[Json]:
    parts_of = defaultdict(list)
    for part in sorted(parts, key=lambda part: part["id"]):
        parts_of[part["messageID"]].append(part)
    messages_of: dict[str, list[Json]] = defaultdict(list)
    for info in sorted(messages, key=lambda info: (nested(info, "time", "created") or 0, info["id"])):
        messages_of[info["sessionID"]].append({"info": info, "parts": parts_of[info["id"]]})
    known = {session["id"]: session for session in sessions}
    started = {key: found for key, found in messages_of.items() if any(map(_is_reply, found))}
    return [{"info": known.get(key, {"id": key}), "messages": found} for key, found in started.items()]


def _is_reply(message: Json) -> bool:
    """Say whether a message is a model's reply. Many stored sessions have none, and are left out."""
    kinds = {kind_of(part) for part in message["parts"]}
    return message["info"]["role"] == "assistant" and bool(kinds & {"text", "tool"})
