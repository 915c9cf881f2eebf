"""A plain list of OpenAI or Anthropic messages, bare or as the body of a request."""

from typing import Any

from ..wire import chat, messages
from .recording import Recording

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")


def matches(document: Any) -> bool:
    found = document.get("messages") if isinstance(document, dict) else document
    return isinstance(found, list) and bool(found) and isinstance(found[0], dict) and "role" in found[0]


def read(document: Any, name: str) -> Recording:
    body = document if isinstance(document, dict) else {"messages": document}
    blocks = (b for m in body["messages"] if isinstance(m.get("content"), list) for b in m["content"])
    anthropic = "system" in body or any(block.get("type") in _ANTHROPIC_BLOCKS for block in blocks)
    request = messages.read(body) if anthropic else chat.read(body)
    has_tools = request.has_tools or any(turn.calls for turn in request.turns)
    return Recording.of(
        name, "anthropic" if anthropic else "openai", request.turns, "user" if has_tools else "auto"
    )
