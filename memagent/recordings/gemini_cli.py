"""Read Gemini CLI's sessions, which are JSON Lines today, and one document before April 2026.

A step is a `gemini` message, however often it is written. Sub-agents' sessions, notices, and the history that
a compression writes again are no steps. Older sessions file a reply that has only tool calls under the reply
before it, so the two are one step.
"""

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from ..memory.in_force import InstructionFile
from ..run import Turn
from ..wire.shapes import Json, kind_of, nested, objects
from . import gemini
from .recording import Recording, RunBuilder
from .records import split_sessions

_SPEAKERS = ("user", "gemini")  # notices are shown to the person, and not to the model
_WORKSPACE = re.compile(r"\*\*Workspace Directories:\*\*\s+- (.+)")


def runs(document: Any) -> list[list[Any]] | None:
    if isinstance(document, dict):
        return _main([[document]]) if _is_header(document) and "messages" in document else None
    records = objects(document)
    if not any(r.get("type") == "gemini" or (_is_header(r) and "messages" not in r) for r in records):
        return None
    return _main(split_sessions(document, lambda record: _is_header(record) and record["sessionId"]))


def _is_header(record: Any) -> bool:
    return bool(
        nested(record, "sessionId") and (nested(record, "projectHash") or nested(record, "lastUpdated"))
    )


def _main(sessions: list[list[Any]]) -> list[list[Any]]:
    return [session for session in sessions if nested(session[0], "kind") != "subagent"]


def read(run: list[Json], name: str) -> Recording:
    return _build(run).recording(name, "gemini-cli")


def turns(records: Iterable[Json]) -> list[Turn]:
    """Return the turns in a session's records, with one agent turn for each response."""
    return _build(records).turns


def _build(records: Iterable[Json]) -> RunBuilder:
    """Collect a session's turns, leaving out copies.

    A compression writes a summary, and then writes the history that it keeps once more, under new ids.
    """
    builder = RunBuilder()
    said: set[Hashable] = set()
    answered: set[str] = set()  # a result is logged with its call, and again in the next user message
    messages = _messages(records)
    for index, (message, ahead) in enumerate(zip(messages, _rewritten_ahead(messages), strict=True)):
        builder.set_time(message.get("timestamp"))
        if ahead and ahead.text == gemini.AFTER_SUMMARY and _is_before_reply(messages, index):
            builder.add_summary(gemini.text_in(message["content"]))
            continue
        is_copy = ahead is not None and _gist(ahead) in said
        for turn in _turns(message):
            if turn.call_id in answered or (_gist(turn) in said and (is_copy or turn.source == "system")):
                continue
            said.add(_gist(turn))
            answered.update(filter(None, [turn.call_id]))
            answered.difference_update(call.id for call in turn.calls)
            builder.add(turn)
            if turn.source == "system" and not builder.folder and (found := _WORKSPACE.search(turn.text)):
                builder.folder = found[1]
                if "<loaded_context>" in turn.text:
                    builder.set_instructions([InstructionFile("GEMINI.md", turn.text)])
    return builder


def _is_before_reply(messages: list[Json], index: int) -> bool:
    return [message["type"] for message in messages[index : index + 2]] == ["user", "gemini"]


def _gist(turn: Turn) -> Hashable:
    """Return what a copy has in common with its original."""
    return turn.source, tuple((call.name, call.arguments) for call in turn.calls) or "".join(
        turn.text.split()
    )


def _messages(records: Iterable[Json]) -> list[Json]:
    """Return each message once.

    A message is written again as it grows, and the last form counts. Gemini CLI also rewrites the history
    when it masks outputs or rewinds. That does not change what was said, so it only adds messages that are
    new.
    """
    messages: dict[str, Json] = {}
    for record in records:
        if _is_header(record) or any(key.startswith("$") for key in record):
            for message in nested(record, "$set", "messages") or record.get("messages") or ():
                if kind_of(message) in _SPEAKERS:
                    messages.setdefault(message["id"], message)
        elif kind_of(record) in _SPEAKERS:
            messages[record["id"]] = record
    return list(messages.values())


def _rewritten_ahead(messages: list[Json]) -> list[Turn | None]:
    """Return for each message the first reply from there on if that reply is a copy, or else None."""
    found: list[Turn | None] = []
    copy = None
    for message in reversed(messages):
        if message["type"] == "gemini":
            fresh = any(map(message.get, ("model", "tokens", "toolCalls")))
            copy = None if fresh or isinstance(message["content"], str) else gemini.reply(message["content"])
        found.append(copy)
    return found[::-1]


def _turns(message: Json) -> Iterator[Turn]:
    if message["type"] == "user":
        heard = gemini.heard(message["content"])
        typed = gemini.text_in(message.get("displayContent")).strip()
        if typed.startswith("/"):  # a command, which the content has in its expanded form
            yield Turn("user", typed)
            heard = [turn._replace(source="system") if turn.source == "user" else turn for turn in heard]
        elif typed and heard and heard[0].text.startswith(typed):  # the rest is attached files
            added = heard[0].text.removeprefix(typed).strip()
            heard[:1] = [heard[0]._replace(text=typed), *([Turn("tool", added)] if added else [])]
        yield from heard
    else:
        reply, calls = gemini.reply(message["content"]), message.get("toolCalls") or ()
        if calls:
            yield reply._replace(calls=tuple(map(gemini.call_of, calls)))
        elif reply.calls or (reply.text and reply.text not in gemini.CANNED):
            yield reply
        yield from (_result(call) for call in calls if call.get("result") or _has_failed(call))


def _has_failed(call: Json) -> bool:
    return call.get("status") in ("error", "cancelled")


def _result(call: Json) -> Turn:
    """Return a call's own result. After Gemini CLI has masked outputs, each call holds its whole batch's."""
    results = [turn for turn in gemini.heard(call.get("result")) if turn.tool or turn.call_id]
    own = [turn for turn in results if turn.call_id == call.get("id")] or results
    shown = call.get("resultDisplay")
    text = gemini.text_in(call.get("result")) or (shown if isinstance(shown, str) else "")
    result = own[0] if own else Turn("tool", text)
    failed = _has_failed(call) or result.failed
    return result._replace(call_id=call.get("id") or "", tool=call["name"], failed=failed)
