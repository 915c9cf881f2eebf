"""The types and helpers that the providers' APIs have in common."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic_core import from_json

from .._support.text import digest
from .._support.usage import Usage
from ..run import Call, Tool, Turn

Json = dict[str, Any]

THINKING = ("thinking", "redacted_thinking")
_COMPACTION = "compaction"
_FIRST_TO_KEEP_THINKING = {"opus": (4, 5), "sonnet": (4, 6), "haiku": (5, 0)}
# These fields hold the text of a document, a search result or a hosted tool's result. The other fields are
# ids, or are encrypted.
_SAYING = (
    "title",
    "url",
    "source",
    "context",
    "content",
    "stdout",
    "stderr",
    "logs",
    "error_code",
    "message",
)
_SAYS_SOMETHING = ("document", "logs", "_result", "_error")


class Reply(NamedTuple):
    turns: list[Turn]  # one, unless the agent asked for several choices
    ids: tuple[str, ...] = ()  # the ids under which the server keeps the reply
    hosted: bool = False  # whether the provider ran tools of its own for it
    model: str = ""  # the model and the usage give the cost of a stopped draft
    usage: Usage = Usage()
    results: tuple[Turn, ...] = ()  # the results of the hosted tools
    tokens: tuple[str, ...] = ()  # the tokens with which the same request can resume the reply
    queued: bool = False  # whether the reply is still to come, under its first id
    blank: bool = False  # whether the model ended its turn at once, with no content


def decode(content: bytes) -> Any:
    try:
        return from_json(content, cache_strings="keys")
    except ValueError:
        return json.loads(content)  # slower, but it takes lone surrogates


def encode(body: Json) -> bytes:
    try:
        return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError:
        return json.dumps(body, separators=(",", ":")).encode()


def text_of(content: Any) -> str:
    """Return the text of a message's content. An image or a file leaves only its kind."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        text = content.get("text", content.get("refusal"))
        if isinstance(text, str):
            return text
        kind = content.get("type")
        if kind in (*THINKING, "reasoning"):
            return ""
        return (_said_in(content) or f"[{kind}]") if kind else json.dumps(content, ensure_ascii=False)
    return "" if content is None else str(content)


def _said_in(block: Json) -> str:
    if not kind_of(block).endswith(_SAYS_SOMETHING):
        return ""
    # A document's source may be a PDF's bytes, so only its text is kept.
    if isinstance(source := block.get("source"), dict):
        block = block | {"source": source.get("data" if kind_of(source) == "text" else "content")}
    return text_of([block.get(name) for name in _SAYING])


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def nested(value: Any, *names: str) -> Any:
    """Return the value at this path of fields, or None if any of them is missing."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def kind_of(block: Any) -> str:
    return kind if isinstance(block, dict) and isinstance(kind := block.get("type"), str) else ""


def role_of(message: Any) -> str:
    return role if isinstance(message, dict) and isinstance(role := message.get("role"), str) else ""


def signature_of(blocks: Any) -> str:
    """Return the signature of Claude's first thinking block, in Anthropic's or a gateway's form."""
    for block in objects(blocks):
        thinks = block.get("type") in THINKING or string(block.get("format")).startswith("anthropic")
        if thinks and (signature := string(block.get("signature") or block.get("data"))):
            return signature
    return ""


def compaction(identity: str, summary: str = "", position: int = 0) -> Turn:
    """Return the reply that stands for all turns before it.

    It has a made-up call, whose id lets the next request find the run.
    """
    call = Call.of(_COMPACTION, "", digest(identity))
    return Turn("agent", summary, (call,), tool=_COMPACTION, position=position)


def is_compaction(turn: Turn) -> bool:
    return turn.tool == _COMPACTION and turn.source == "agent"


def numbered(turns: Iterable[Turn]) -> list[Turn]:
    """Return the turns with each call's id replaced by its index in its reply, and the results to match.

    Where ids are optional, harnesses drop them or make up their own, and a reply would not be known again.
    """
    done: list[Turn] = []
    waiting: dict[str, Call] = {}
    for turn in turns:
        if turn.source == "agent":
            waiting = {str(index): call for index, call in enumerate(turn.calls)}
            turn = turn._replace(calls=tuple(replace(call, id=id) for id, call in waiting.items()))
        elif turn.source == "tool":
            by_id = [id for id, call in waiting.items() if call.id and call.id == turn.call_id]
            by_name = [id for id, call in waiting.items() if call.name == turn.tool]
            turn = turn._replace(call_id=next(iter(by_id or by_name or waiting), ""))
            waiting.pop(turn.call_id, None)
        done.append(turn)
    return done


def tools_of(listed: Any) -> tuple[Tool, ...]:
    """Return the tools in a request's list, which may be in OpenAI's or Anthropic's form."""
    tools: list[Tool] = []
    for entry in objects(listed):
        inner = entry.get("function") or entry.get("custom")
        tool = entry | inner if isinstance(inner, dict) else entry
        if isinstance(tool.get("tools"), list):  # a namespace
            tools += tools_of(tool["tools"])
        elif isinstance(name := tool.get("name") or tool.get("type"), str):
            tools.append(Tool(name, text_of(tool.get("description")), _read_only(tool)))
    return tuple(tools)


def _read_only(tool: Json) -> bool | None:
    """Return MCP's hint on whether a tool only reads, which some harnesses pass on."""
    hints = tool["annotations"] if isinstance(tool.get("annotations"), dict) else tool
    hint = hints.get("readOnlyHint", hints.get("read_only"))
    return hint if isinstance(hint, bool) else None


def gpt_version(model: str) -> tuple[int, ...]:
    found = re.search(r"\bgpt-(\d)(?:\.(\d+))?(?!\d)", model)
    return (int(found[1]), int(found[2] or 0)) if found else ()


def drops_thinking(model: str) -> bool:
    """Say whether a model loses its earlier thinking at any text from the user, judged by its name."""
    model = model.lower()
    if found := re.search(r"claude-(?:(?:opus|sonnet|haiku)-)?(\d)(?:[-.](\d)(?!\d))?", model):
        version = int(found[1]), int(found[2] or 0)
        return any(family in model and version < first for family, first in _FIRST_TO_KEEP_THINKING.items())
    return bool(re.search(r"qwen|deepseek|kimi|glm|minimax|gpt-oss", model))


def openai_usage(response: Json, read: str, written: str) -> Usage:
    usage = response.get("usage") or {}
    details = usage.get(f"{read}_details") or {}
    cached = details.get("cached_tokens") or 0
    return Usage(
        calls=1,
        fresh_tokens=(usage.get(read) or 0) - cached,
        written_tokens=details.get("cache_write_tokens") or 0,
        cached_tokens=cached,
        output_tokens=usage.get(written) or 0,
    )


def with_text(content: Any, note: str, kind: str) -> Any:
    """Return `content` with `note` at its end.

    A string stays a string, since some servers take nothing else.
    """
    if isinstance(content, list):
        return [*content, {"type": kind, "text": note}]
    return f"{content}\n\n{note}" if content else note
