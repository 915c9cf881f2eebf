"""OpenCode's sessions: `opencode export`, its server's messages, and what `run --format json` prints."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..run import Call, Source, Turn
from ..wire.shapes import Json, text_of
from .holes import Hole
from .recording import Recording
from .records import dig, failed_by, objects
from .replies import Conversation

_BY_USER = "The following tool was executed by the user"
_READING = re.compile(r"Called the Read tool with the following input|Reading MCP resource")
_OUTPUT = re.compile(r"<(?:task|path|file)\b|Read tool failed to read|Failed to read MCP resource")
_COMMENT = re.compile(r"The user made the following comment")
_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)


def runs(document: Any) -> list[list[Any]] | None:
    if any(map(_is_message, objects(dig(document, "messages")))):
        return [] if dig(document, "info", "parentID") else [document["messages"]]
    if str(dig(document, "info", "id")).startswith("ses_") and document.get("messages") == []:
        return [[]]
    if not any(_is_message(record) or _is_event(record) for record in objects(document)):
        return None
    sessions: dict[Any, list[Any]] = {}
    current = None
    for record in document:
        current = dig(record, "info", "sessionID") or dig(record, "sessionID") or current
        sessions.setdefault(current, []).append(record)
    return list(sessions.values())


def _is_message(record: Json) -> bool:
    return "parts" in record and bool(dig(record, "info", "role"))


def _is_event(record: Json) -> bool:
    return "sessionID" in record and bool(dig(record, "part", "messageID"))


def read(run: list[Json], name: str) -> Recording:
    messages = _printed(run) if any(map(_is_event, objects(run))) else run
    return _conversation(messages).recording(name, "opencode")


def stepless(holes: list[Hole], records: list[Json]) -> Iterator[Hole]:
    """With `2>&1`, warnings stand between the events."""
    return (h for h in holes if h.start is None or h.start.get("type") not in (None, "text", "tool_use"))


def turns(messages: Iterable[Json]) -> list[Turn]:
    """From one session's `{"info": ..., "parts": [...]}`: one agent turn for each model response."""
    return _conversation(messages).turns


def _printed(events: list[Json]) -> list[Json]:
    """Only parts are printed, each when it is done. The prompt is not."""
    grouped: dict[str, dict[Any, Json]] = {}
    times = {}
    for event in events:
        if event["type"] != "error":
            part = event["part"]
            grouped.setdefault(part["messageID"], {})[part.get("id") or id(part)] = part
            times[part["messageID"]] = event.get("timestamp")
    messages: list[Json] = []
    for key, found in grouped.items():
        parts = list(found.values())
        if messages and dig(parts[0], "metadata", "compaction_continue"):
            messages[-1]["info"]["summary"] = True
        role = "user" if all(part.get("synthetic") for part in parts) else "assistant"
        messages.append({"info": {"role": role, "time": {"created": times[key]}}, "parts": parts})
    return messages


def _conversation(messages: Iterable[Json]) -> Conversation:
    conversation = Conversation()
    by_user, prompted = False, False
    for message in messages:
        info, parts = message["info"], message["parts"]
        for part in parts:  # new kinds appear often and are passed over, but never one that holds the talk
            if part["type"] not in ("text", "reasoning", "tool") and part.keys() & {"text", "callID"}:
                raise ValueError(f"unknown type {part['type']!r}")
        conversation.at(dig(info, "time", "completed") or dig(info, "time", "created"))
        if not prompted and (prompt := text_of(info.get("system"))):
            prompted = True
            conversation.add(Turn("system", prompt))
        if info["role"] == "user":
            conversation.extend(_heard(parts))
            by_user = any(part["type"] == "subtask" or part.get("text") == _BY_USER for part in parts)
        elif info["role"] != "assistant":
            raise ValueError(f"unknown role {info['role']!r}")
        elif info.get("summary"):
            # A model wrote it, and it is news only where the history that it replaces is missing.
            if not any(turn.source == "agent" for turn in conversation.turns):
                conversation.add(Turn("unknown", _words(parts)))
        elif by_user and not any(part["type"] == "step-start" for part in parts):
            conversation.extend(_results(parts))  # a `!command` or a sub-task that the person started
            by_user = False
        else:
            conversation.extend(_responses(parts))
    return conversation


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
    """A text file or a folder is in the message already, as what was read from it."""
    kind = part.get("mime") or "file"
    return "" if kind in ("text/plain", "application/x-directory") else f"[{kind}]"


def _responses(parts: list[Json]) -> Iterator[Turn]:
    """Before 1.0, one message held all the responses to a prompt."""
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
            failed = part["tool"] == "invalid" or failed_by(dig(state, "metadata", "exit"))
            text = text_of([state.get("output"), *map(_attachment, state.get("attachments") or ())])
            yield Turn("tool", text, (), *call, failed)
        elif state["status"] == "error":
            yield Turn(
                "tool", text_of([dig(state, "metadata", "output"), state.get("error")]), (), *call, True
            )
        elif state["status"] not in ("pending", "running"):
            raise ValueError(f"unknown status {state['status']!r}")
