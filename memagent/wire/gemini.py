"""Read and change the requests and replies of Gemini's generateContent, on the Gemini API and on Vertex.

A thought signature is not bound to what came before it, so no reminder is pinned. The model's own parts are
never touched.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

from pydantic.alias_generators import to_snake

from .._support.usage import Usage
from ..run import Call, Request, Tool, Turn
from .events import SSE, Content, begin_with
from .shapes import Json, Reply, nested, numbered, objects, role_of, string, text_of, tools_of

STREAM = SSE._replace(keep_alive=b"")  # Google's SDK takes a comment for the start of an error.
HISTORY = "contents"
_PATH = re.compile(r"/([^/:]+):(?:g|streamG)enerateContent$")
_HEARD = ("", "user", "function", "tool")
_HOSTED_PARTS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_NOTE = "memagent"  # the field of a function's response that holds our note
_snake_case = cache(to_snake)


def serves(method: str, path: str) -> bool:
    return method == "POST" and bool(model_in(path))


def model_in(path: str) -> str:
    return found[1] if (found := _PATH.search(path)) else ""


def recognises(body: Any) -> bool:
    return any("parts" in content for content in objects(nested(body, HISTORY)))


def read(body: Json) -> Request:
    prompt = field(body, "systemInstruction")
    turns = [Turn("system", text_in(nested(prompt, "parts") or prompt))] if prompt else []
    known = [pair for pair in enumerate(body[HISTORY]) if _is_known(pair[1])]
    # The SDK's chats keep each chunk of a stream as a content of its own.
    for is_reply, group in groupby(known, lambda pair: role_of(pair[1]) == "model"):
        contents = list(group)
        if is_reply:
            parts = [part for _, content in contents for part in parts_of(content["parts"])]
            turns += _reply_turns(parts, contents[0][0])
        else:
            turns += (turn for at, content in contents for turn in _heard(parts_of(content["parts"]), at))
    tools = _tools(body.get("tools"))
    choices = field(field(body, "generationConfig"), "candidateCount")
    return Request(numbered(turns), bool(tools), has_effects=choices not in (None, 1), tools=tools)


def conclude(request: Request, body: Json, path: str) -> Request:
    last = _last_known(body[HISTORY], len(body[HISTORY]))
    cached_tools = bool(field(body, "cachedContent")) and any(turn.calls for turn in request.turns)
    changeable = last >= 0 and role_of(body[HISTORY][last]) != "model"
    # A request that continues a reply must be the same as before, so it takes no new note.
    if token := _as_key(field(body, "continuationToken")):
        begun = Turn("agent", "", signature=token, position=len(body[HISTORY]))
        request, changeable = replace(request, resumes=begun), False
    return replace(request, changeable=changeable, has_tools=request.has_tools or cached_tools)


def continuation_token(response: Json) -> str:
    """Return the token with which the same request goes on, if this reply is only a beginning."""
    paused = (
        c for c in objects(response.get("candidates")) if c.get("finishReason") in (None, "CONTINUATION")
    )
    return next((string(candidate.get("continuationToken")) for candidate in paused), "")


def _as_key(token: Any) -> str:
    """Return a token in one canonical form.

    The SDK decodes a token, and sends it back in the other alphabet of Base64.
    """
    return string(token).replace("+", "-").replace("/", "_").rstrip("=")


def _is_known(content: Any) -> bool:
    return nested(content, "parts") is not None and role_of(content) in (*_HEARD, "model")


def _last_known(contents: list[Any], end: int) -> int:
    return next((index for index in reversed(range(end)) if _is_known(contents[index])), -1)


def _tools(listed: Any) -> tuple[Tool, ...]:
    entries = listed if isinstance(listed, list) else [listed]
    return tools_of(
        [
            tool
            for entry in objects(entries)
            for tool in objects(field(entry, "functionDeclarations")) or [{"name": name} for name in entry]
        ]
    )


def _reply_turns(parts: list[Json], position: int) -> Iterator[Turn]:
    """Yield the reply, and then the results of any code that the provider ran for it."""
    text = "".join(string(part.get("text")) for part in parts if not part.get("thought"))
    calls = [call_of(call) for part in parts if (call := field(part, "functionCall"))]
    code = [field(part, "executableCode") for part in parts]
    calls += [Call.of("code_execution", {"code": nested(ran, "code")}) for ran in code if ran]
    yield Turn("agent", text, tuple(calls), position=position)
    for result in filter(None, (field(part, "codeExecutionResult") for part in parts)):
        failed = nested(result, "outcome") not in (None, "OUTCOME_OK")
        yield Turn("tool", string(nested(result, "output")), tool="code_execution", failed=failed or None)


def _heard(parts: list[Json], position: int) -> Iterator[Turn]:
    yield from (result_of(answer) for part in parts if (answer := field(part, "functionResponse")))
    if text := text_in(parts):
        yield Turn("user", text, position=position)


def call_of(call: Any) -> Call:
    return Call.of(string(nested(call, "name")), nested(call, "args"), string(nested(call, "id")))


def result_of(answer: Any) -> Turn:
    """Return a `functionResponse` as a tool's turn.

    Harnesses wrap a plain text in a field whose name says nothing, so that field is unwrapped.
    """
    response = nested(answer, "response")
    error = nested(response, "error")
    names = (
        ("output", "content", "result")
        if isinstance(response, dict) and len(response) == 1
        else ("output", "content")
    )
    output = next((value for name in names if (value := nested(response, name)) is not None), None)
    said = [response] if output is None and not error else [output, error]
    texts = [s if isinstance(s, str) else json.dumps(s, ensure_ascii=False) for s in said if s or s == 0]
    call_id, name = string(nested(answer, "id")), string(nested(answer, "name"))
    return Turn("tool", text_of(texts), (), call_id, name, True if error else None)


def text_in(content: Any) -> str:
    """Return the text of some content, without thoughts. An image or a file leaves only its kind."""
    texts = []
    for part in parts_of(content):
        if media := field(part, "inlineData") or field(part, "fileData"):
            texts.append(f"[{field(media, 'mimeType') or 'file'}]")
        elif not part.get("thought"):
            texts.append(string(part.get("text")))
    return "\n".join(filter(None, texts))


def parts_of(content: Any) -> list[Json]:
    parts = content if isinstance(content, list) else [content] if content else []
    return objects([{"text": part} if isinstance(part, str) else part for part in parts])


def field(value: Any, name: str) -> Any:
    """Return a field by its name in camel case or in snake case.

    The API also takes `functionCall` as `function_call`, which is how Python clients write it.
    """
    return nested(value, name) or nested(value, _snake_case(name))


def prefers_inside(body: Json) -> bool:
    return True


def place(body: Json, note: str, *, inside: bool, before: int | None = None, path: str = "") -> Json:
    """Return a copy of the body with `note` inside the last function result, or else as a further text.

    There must be as many results as calls, and a text after them would begin a new turn, without the
    reasoning.
    """
    contents = list(body[HISTORY])
    last = _last_known(contents, len(contents) if before is None else before)
    parts = parts_of(contents[last]["parts"])
    answers = [index for index, part in enumerate(parts) if field(part, "functionResponse")]
    if answers:
        part = parts[answers[-1]]
        name = "functionResponse" if part.get("functionResponse") else "function_response"
        response = (part[name].get("response") or {}) | {_NOTE: note}
        parts[answers[-1]] = part | {name: part[name] | {"response": response}}
    else:
        parts.append({"text": note})
    contents[last] = contents[last] | {"parts": parts}
    return body | {HISTORY: contents}


def without_thinking(body: Json, position: int) -> Json:
    return body  # the provider refuses a call that has lost its signature


def reply(response: Json) -> Reply:
    if isinstance(response, list):  # without `alt=sse`, a stream comes as one array
        response = assemble(objects(response))
    candidates = objects(response.get("candidates"))
    said = [(parts_of(nested(c, "content", "parts")), c.get("finishReason") == "STOP") for c in candidates]
    token = _as_key(continuation_token(response))
    replies = [numbered(_reply_turns(parts, 0)) for parts, ended in said if parts or ended or token]
    hosted = any(field(part, name) for parts, _ in said for part in parts for name in _HOSTED_PARTS)
    return Reply(
        [turns[0] for turns in replies],
        hosted=hosted or any(c.get("groundingMetadata") or c.get("urlContextMetadata") for c in candidates),
        model=string(response.get("modelVersion")),
        usage=_usage(response.get("usageMetadata") or {}),
        results=tuple(replies[0][1:]) if replies else (),
        tokens=(token,) if token else (),
        blank=any(ended and not any(any(part.values()) for part in parts) for parts, ended in said),
    )


def _usage(counts: Json) -> Usage:
    cached = counts.get("cachedContentTokenCount") or 0
    return Usage(
        calls=1,
        fresh_tokens=(counts.get("promptTokenCount") or 0) - cached,
        cached_tokens=cached,
        output_tokens=(counts.get("candidatesTokenCount") or 0) + (counts.get("thoughtsTokenCount") or 0),
    )


def completes(event: Json) -> bool:
    blocked = nested(event, "promptFeedback", "blockReason")
    return bool(blocked) or any(c.get("finishReason") for c in objects(event.get("candidates")))


def assemble(events: list[Json]) -> Json:
    whole: Json = {}
    candidates: dict[int, Json] = {}
    for event in events:
        whole |= event
        for piece in objects(event.get("candidates")):
            earlier = candidates.get(index := piece.get("index", 0), {})
            parts = [part for c in (earlier, piece) for part in parts_of(nested(c, "content", "parts"))]
            candidates[index] = earlier | piece | {"content": {"role": "model", "parts": parts}}
    return whole | {"candidates": list(candidates.values())}


def content_of(event: Json) -> Content:
    parts = _streamed_parts([event])
    shows = any(any(part.values()) for part in parts)
    return Content(shows, any(field(part, "functionCall") for part in parts), text_in(parts))


def join(shown: list[Json], held: list[Json], second: list[Json], gap: str) -> list[Json]:
    """Return the second reply's events under the first reply's id.

    Nothing is left out, since the signature that the provider asks for is on the call itself.
    """
    begin_with(gap, (part for part in _streamed_parts(second) if not part.get("thought")), "text")
    identity = {name: shown[-1][name] for name in ("responseId", "createTime") if name in shown[-1]}
    return [event | identity for event in second]


def _streamed_parts(events: list[Json]) -> list[Json]:
    candidates = (candidate for event in events for candidate in objects(event.get("candidates")))
    return [part for candidate in candidates for part in parts_of(nested(candidate, "content", "parts"))]
