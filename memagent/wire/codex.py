"""Recognise what Codex itself writes in the user's role, and how it compacts a history over Responses."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile

from ..run import Request, Turn
from .shapes import Json, nested, string

_OUTPUT = re.compile(r"<(?:user_shell_command|subagent_notification|user_action)>")
_INJECTED = re.compile(
    r"# AGENTS\.md instructions|Warning: (?:apply_patch was requested|The maximum number of unified exec)"
    r"|<(?:environment_context|user_instructions|turn_aborted|skill|subagents|hook_prompt|goal_context"
    r"|recommended_plugins|codex_\w+|(?:permissions|\w+)[ _]instructions)\b",
    re.IGNORECASE,
)
_IDE_REQUEST = "## My request for Codex:"
_ASKS_FOR_SUMMARY = "You are performing a CONTEXT CHECKPOINT COMPACTION"
_BRINGS_SUMMARY = "Another language model started to solve this problem"
_METADATA = "x-codex-turn-metadata"
_KIND = re.compile(r'"request_kind"\s*:\s*"(\w+)"')


def user_message(text: str) -> Turn:
    """Return a message that has the role `user` as a turn of the source that really wrote it."""
    text = text.strip()
    if _OUTPUT.match(text):
        return Turn("tool", text)
    if _INJECTED.match(text):
        return Turn("system", text)
    if text.startswith("# Context from my IDE setup"):
        text = text.rpartition(_IDE_REQUEST)[2].strip()
    return Turn("user", text)


def reread(request: Request, body: Json) -> Request:
    """Return a request of Codex with each turn under its real source, and with a compaction marked as one.

    Any other request is returned unchanged.
    """
    metadata = string(nested(body, "client_metadata", _METADATA))
    opening = takewhile(lambda turn: turn.source != "agent", request.turns)
    if not (metadata or any("<environment_context>" in t.text for t in opening if t.source == "user")):
        return request
    turns = [_turn(turn) if turn.source == "user" else turn for turn in request.turns]
    asks = bool(turns) and turns[-1].source == "user" and not request.compacts
    if asks and (_kind(metadata) == "compaction" or turns[-1].text.startswith(_ASKS_FOR_SUMMARY)):
        return replace(request, turns=turns[:-1], compacts=True, changeable=False)
    return replace(request, turns=turns)


def thread_of(headers: Mapping[str, str]) -> str:
    """Return the id of the Codex conversation that a request continues, or "".

    The thread's id is preferred, since a sub-agent shares its session's id with the main agent.
    """
    if "session-id" not in headers or _kind(headers.get(_METADATA, "")) not in ("turn", "compaction"):
        return ""
    return headers.get("thread-id") or headers["session-id"]


def _turn(turn: Turn) -> Turn:
    if turn.text.startswith(_BRINGS_SUMMARY):  # The summary after this line is the model's own reply.
        return Turn("agent", turn.text.partition("\n")[2], position=turn.position)
    return user_message(turn.text)


def _kind(metadata: str) -> str:
    return found[1] if (found := _KIND.search(metadata)) else "turn"
