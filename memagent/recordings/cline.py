"""Cline's tasks: the extension's `api_conversation_history.json`, and its SDK's `*.messages.json`."""

import re
from typing import Any

from ..run import Call, Source, Turn
from ..wire import messages
from ..wire.shapes import Json, text_of
from .cline_messages import RESULT, WORDS, heard
from .recording import NotARunError, Recording
from .records import dig, objects
from .replies import Conversation

# Without native tool calls, the model writes a call as XML and gets its result as a user message.
_CALL = re.compile(
    r"<(thinking|execute_command|read_file|write_to_file|replace_in_file|apply_(?:patch|diff)|search_files"
    r"|list_(?:files|code_definition_names)|browser_action|use_(?:mcp_tool|skill|subagents)|access_mcp_resource"
    r"|load_mcp_documentation|web_(?:fetch|search)|ask_followup_question|attempt_completion|new_(?:task|rule)"
    r"|(?:plan|act)_mode_respon(?:d|se)|condense|summarize_task|report_bug|generate_explanation)>"
    r"(?:(?<=<thinking>)|(?=\s*<))(.*?)(</\1>|\Z)",
    re.DOTALL,
)
_PARAMETER = re.compile(r"<(\w+)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_NOT_BY_MODEL = re.compile(r"\[Response interrupted by [^\]\[]*\]|\AFailure: I did not provide a response\.")


def runs(document: Any) -> list[Any] | None:
    if any({"ts", "type"} <= item.keys() and item["type"] in ("say", "ask") for item in objects(document)):
        raise NotARunError("what Cline showed on screen; its run is in api_conversation_history.json")
    items = objects(dig(document, "messages") or document)
    if dig(document, "sessionId") and dig(document, "agent") in ("lead", "subagent", "teammate") and items:
        return [document] if document["agent"] == "lead" else []
    if any(item.get("role") == "tool" or item.get("tool_calls") for item in items):
        return None
    first = next((text_of(item.get("content")) for item in items if item.get("role") == "user"), "")
    is_ours = first.startswith("<user_input mode=") or (_is_extensions(items) and WORDS.search(first))
    return [document] if is_ours else None


def _is_extensions(items: list[Json]) -> bool:
    texts = (text_of(item.get("content")) for item in items if item.get("role") == "user")
    return any("</environment_details>" in text or RESULT.match(text) for text in texts)


def read(run: Any, name: str) -> Recording:
    items = run["messages"] if isinstance(run, dict) else run
    tagged = _is_extensions(objects(items))  # the extension tags all that the person says
    conversation = Conversation()
    if prompt := text_of(dig(run, "system_prompt") or dig(run, "system")):
        conversation.add(Turn("system", prompt))
    last: Turn | None = None
    for message in items:
        conversation.at(message.get("ts"))
        role, marks = message["role"], message.get("metadata") or {}
        if marks.get("kind") == "compaction_summary":
            if not last:  # a model wrote it, and it is news only where what it replaces is missing
                conversation.add(Turn("unknown", text_of(message["content"])))
        elif role == "system" or marks.get("displayRole") or marks.get("userRunSpan") == 0:
            conversation.add(Turn("system", text_of(message["content"])))
        elif role == "assistant":
            if (reply := _reply(message)).text or reply.calls:
                conversation.add(last := reply)
        elif role == "user":
            calls = last.calls if last else ()
            plain: Source = "user" if not tagged else "tool" if calls else "system"
            conversation.extend(
                turn for turn in heard(message["content"], plain, calls) if turn.text or turn.call_id
            )
        else:
            raise ValueError(f"unknown role {role!r}")
    return conversation.recording(name, "cline")


def _reply(message: Json) -> Turn:
    (turn,) = messages.turns_of(message)
    calls = list(turn.calls)

    def take(found: re.Match[str]) -> str:
        tool, body, end = found.groups()
        if end and tool != "thinking":
            calls.append(Call.of(tool, {key: text.strip() for key, text in _PARAMETER.findall(body)}))
        return "" if end else found[0]

    text = _CALL.sub(take, _NOT_BY_MODEL.sub("", turn.text))
    return Turn("agent", text.strip(), tuple(calls))
