"""Read Cline's tasks: the extension's `api_conversation_history.json`, and its SDK's `*.messages.json`.

A step is an assistant message, with XML or native calls. Sub-agents, teammates and "Failure: I did not
provide a response" make no steps.

In the user's role, results and attached files are a tool's, and `<environment_details>` is left out. The
feedback and answers inside a result are the user's.
"""

import re
from collections.abc import Iterator
from typing import Any

from ..run import Call, Source, Turn
from ..wire import messages
from ..wire.shapes import Json, nested, objects, text_of
from .recording import NotARunError, Recording, RunBuilder
from .records import parsed, with_known_blocks

# Without native tool calls, the model writes a call as XML and gets its result as a user message.
_CALL = re.compile(
    r"<(thinking|execute_command|read_file|write_to_file|replace_in_file|apply_(?:patch|diff)|search_files"
    r"|list_(?:files|code_definition_names)|browser_action|use_(?:mcp_tool|skill|subagents)|access_mcp_resource"
    r"|load_mcp_documentation|web_(?:fetch|search)|ask_followup_question|attempt_completion|new_(?:task|rule)"
    r"|(?:plan|act)_mode_respon(?:d|se)|condense|summarize_task|report_bug|generate_explanation)>"
    r"(?:(?<=<thinking>)|(?=\s*<))(.*?)(</\1>|\Z)",
    re.DOTALL,
)
_ROLES = ("system", "user", "assistant")
_PARAMETER = re.compile(r"<(\w+)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_NOT_BY_MODEL = re.compile(r"\[Response interrupted by [^\]\[]*\]|\AFailure: I did not provide a response\.")
_RESULT = re.compile(r"\[(\w+)(?: for .*?)?\] Result:\s*", re.DOTALL)
_INJECTED = re.compile(
    r"^<(environment_details|hook_context|explicit_instructions|mode_notice)\b.*?(?:</\1>|\Z)",
    re.DOTALL | re.MULTILINE,
)
_NOTICE = re.compile(
    r"\[(?:ERROR|NOTE|SYSTEM|TASK RESUMPTION)\]|#+ (?:TODO LIST|Todo List|task_progress|TASK PROGRESS)"
    r"|You seem to be having trouble|New (?:instructions for task|message to respond)"
    r"|Detected (?:\d+ consecutive|repeated tool)|Stopped after \d+/|This session is being continued from"
    r"|The user approved switching to act mode|\(The user did not provide a new message"
)
# The person's words stand in a tag, which counts only where Cline puts one: a file may hold such tags too.
_WORDS = re.compile(
    r"<(task|feedback|answer|user_message|user_input|user_command)(?: [^<>]*)?>(.*?)(?:</\1>|\Z)", re.DOTALL
)
_QUOTES_USER = re.compile(r"\[?The user (?:provided|denied|has|did not)|Command is still running in the user")
_FILES = ("<file_content", "Files attached by the user")
_ASKS_USER = re.compile(r"ask_followup_question|attempt_completion|plan_mode_\w+")
_FAILED = re.compile(
    r"The tool execution failed|The user denied|Command (?:failed|terminated|execution blocked)|Skipping tool"
)


def runs(document: Any) -> list[Any] | None:
    if any({"ts", "type"} <= item.keys() and item["type"] in ("say", "ask") for item in objects(document)):
        raise NotARunError("what Cline showed on screen; its run is in api_conversation_history.json")
    items = objects(nested(document, "messages") or document)
    if (
        nested(document, "sessionId")
        and nested(document, "agent") in ("lead", "subagent", "teammate")
        and items
    ):
        return [document] if document["agent"] == "lead" else []
    if any(item.get("role") == "tool" or item.get("tool_calls") for item in items):
        return None
    first = next((text_of(item.get("content")) for item in items if item.get("role") == "user"), "")
    is_ours = first.startswith("<user_input mode=") or (_is_extensions(items) and _WORDS.search(first))
    return [document] if is_ours else None


def _is_extensions(items: list[Json]) -> bool:
    texts = (text_of(item.get("content")) for item in items if item.get("role") == "user")
    return any("</environment_details>" in text or _RESULT.match(text) for text in texts)


def read(run: Any, name: str) -> Recording:
    items = run["messages"] if isinstance(run, dict) else run
    tagged = _is_extensions(objects(items))  # the extension tags all that the person says
    builder = RunBuilder()
    if prompt := text_of(nested(run, "system_prompt") or nested(run, "system")):
        builder.add(Turn("system", prompt))
    last: Turn | None = None
    for message in filter(None, map(with_known_blocks, builder.known(items, _ROLES))):
        builder.set_time(message.get("ts"))
        role, marks = message["role"], message.get("metadata") or {}
        if marks.get("kind") == "compaction_summary":
            builder.add_summary(text_of(message["content"]))
        elif role == "system" or marks.get("displayRole") or marks.get("userRunSpan") == 0:
            builder.add(Turn("system", text_of(message["content"])))
        elif role == "assistant":
            if (reply := _reply(message)).text or reply.calls:
                builder.add(last := reply)
        else:
            calls = last.calls if last else ()
            plain: Source = "user" if not tagged else "tool" if calls else "system"
            builder.extend(
                turn for turn in _heard(message["content"], plain, calls) if turn.text or turn.call_id
            )
    return builder.recording(name, "cline")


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


def _heard(content: Any, plain: Source, calls: tuple[Call, ...]) -> Iterator[Turn]:
    """Split a user message by speaker.

    Text that no tag or heading marks gets the source `plain`. `calls` are the calls that await their results.
    """
    names = {call.id: call.name for call in calls}
    loose = []
    for block in content if isinstance(content, list) else [content]:
        if nested(block, "type") == "tool_result":
            yield from _native_result(block, names.get(block["tool_use_id"], ""))
        elif nested(block, "type") == "file":
            loose.append(f'<file_content path="{block.get("path")}">\n{block["content"]}')
        else:
            loose.append(text_of(block))
    yield from _pieces(loose, plain)


def _native_result(block: Json, tool: str) -> list[Turn]:
    content = parsed(block.get("content"))
    outcomes = [
        item for item in objects(content) or objects([content]) if {"query", "success"} <= item.keys()
    ]
    failed = bool(block.get("is_error")) or None
    result = Turn("tool", "", (), block["tool_use_id"], tool, failed)
    if outcomes:  # the SDK's tools take several commands or files at once
        text = text_of([outcome.get(key) for outcome in outcomes for key in ("result", "error")])
        return [result._replace(text=text, failed=failed or not all(item["success"] for item in outcomes))]
    blocks = block["content"] if isinstance(block.get("content"), list) else [block.get("content")]
    return _pieces(list(map(text_of, blocks)), "tool", result)


def _pieces(texts: list[str], plain: Source, native: Turn | None = None) -> list[Turn]:
    """Turn a message's texts into results and other turns.

    A result runs from its heading to the next heading, over any number of blocks.
    """
    results = [(native, list[str]())] if native else []
    others: list[Turn] = []
    for text in texts:
        if heading := _RESULT.match(text):
            text = text[heading.end() :]
            if native:
                results[0] = native._replace(tool=heading[1]), results[0][1]
            else:
                results.append((Turn("tool", "", tool=heading[1]), []))
        text = (text if native else _INJECTED.sub("", text)).strip()
        is_output = heading or native or (results and not any(results[-1][1]))
        is_notice = not is_output and _NOTICE.match(text)
        may_answer = not results or _ASKS_USER.fullmatch(results[-1][0].tool)
        quotes = is_notice or _QUOTES_USER.match(text) or (may_answer and _WORDS.match(text))
        if quotes and (words := _WORDS.search(text)):
            said = _spoken(_INJECTED.sub("", words[2]).strip())
            others += [said, Turn("tool", text[words.end() :].strip())]  # the rest is attached files
            text = text[: words.start()].strip()
        if is_notice:
            others.append(Turn("system", text))
        elif results:
            results[-1][1].append(text)
        else:
            others.append(Turn("tool" if text.startswith(_FILES) else plain, text))
    return [*(_judged(turn, text_of(parts)) for turn, parts in results), *others]


def _spoken(text: str) -> Turn:
    """Attribute a tagged text to the user, or to the system if it is one of the SDK's own prompts."""
    return Turn("system" if _NOTICE.match(text) else "user", text)


def _judged(result: Turn, text: str) -> Turn:
    if text.startswith("Command executed successfully"):
        return result._replace(text=text, failed=False)
    return result._replace(text=text, failed=bool(_FAILED.match(text)) or result.failed)
