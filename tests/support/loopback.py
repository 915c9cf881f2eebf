"""A provider on loopback that speaks all three APIs, for the agent and for the memory agent.

Both are scripted, so tests on it prove plumbing, never that memory helps.
"""

import base64
import hashlib
import json
import re
import secrets
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TAG = "<memagent-reminder>"


@dataclass
class Say:
    """A model's reply. `calls` are pairs of a tool's name and its arguments."""

    text: str = ""
    calls: list = field(default_factory=list)
    cut_off: bool = False
    thinks: bool = (
        True  # if the request asks for it; the other two APIs then act as LiteLLM in front of Claude
    )
    first: list = field(default_factory=list)  # blocks or items in the API's own form, before all others
    stop: dict = field(default_factory=dict)  # Anthropic's `stop_reason` and `stop_details`


@dataclass
class Raw:
    status: int
    body: bytes | dict = b"{}"
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    content: bytes
    headers: dict

    @property
    def body(self):
        return json.loads(self.content)

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def reminded(self):
        return TAG in self.text


def shell(*commands):
    return Say(calls=[("shell", {"command": command}) for command in commands])


def save(key, quote, content=None, **more):
    return "memory_save_knowledge", {"key": key, "content": content or quote, "quote": quote, **more}


def remind(text, *keys):
    return "remind", {"text": text, "keys": list(keys)}


SILENT = ("stay_silent", {})


def script(*replies, then):
    """A model that gives these replies in turn, and `then` ever after."""
    remaining = iter(replies)
    return lambda _seen: next(remaining, then)


class Provider:
    def __init__(self):
        self.reset()
        self.released = threading.Event()  # a scripted model that hangs waits for this
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.root = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.agent = lambda _seen: shell("ls")
        self.memory = lambda _seen: Say(calls=[SILENT])
        self.requests = []  # the agent's
        self.reviews = []  # the memory agent's
        self.enclosing = []  # counts of tokens, and batches

    def close(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def reminded(self):
        """The numbers, from 1, of the agent's requests that held a reminder."""
        return [number for number, seen in enumerate(self.requests, 1) if seen.reminded]

    def answer(self, seen):
        if re.search(r"count[-_]tokens|/batches", seen.path):
            self.enclosing.append(seen)
            if refusal := next(filter(None, map(_anthropic_refusal, _enclosed(seen.body))), ""):
                return Raw(400, {"type": "error", "error": {"message": refusal}, "message": refusal})
        if not seen.path.split("?")[0].endswith(("/chat/completions", "/responses", "/compact", "/messages")):
            return Raw(200, {"object": "list", "data": [], "input_tokens": 1, "path": seen.path})
        from_memory = b"You are the memory of another AI" in seen.content
        (self.reviews if from_memory else self.requests).append(seen)
        if ("/messages" in seen.path or "thinking" in seen.body) and (
            refusal := _anthropic_refusal(seen.body)
        ):
            return Raw(400, {"type": "error", "error": {"type": "invalid_request_error", "message": refusal}})
        said = (self.memory if from_memory else self.agent)(seen)
        return said if isinstance(said, Raw) else self.render(said, seen)

    @staticmethod
    def render(said, seen):
        build = _chat if "/chat/" in seen.path else _responses if "/responses" in seen.path else _messages
        whole, events = build(said, seen.body)
        if not seen.body.get("stream"):
            return Raw(200, whole)
        lines = [
            (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events
        ]
        lines += ["data: [DONE]\n\n"] if build is _chat else []
        return Raw(200, [line.encode() for line in lines], {"content-type": "text/event-stream"})


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        raw = self.server.provider.answer(
            Seen(self.path, content, {k.lower(): v for k, v in self.headers.items()})
        )
        body = json.dumps(raw.body).encode() if isinstance(raw.body, dict) else raw.body
        whole = isinstance(body, bytes)
        framing = {"content-length": len(body)} if whole else {"transfer-encoding": "chunked"}
        try:
            self.send_response(raw.status)
            for name, value in ({"content-type": "application/json"} | raw.headers | framing).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in () if whole else body:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(body if whole else b"0\r\n\r\n")
        except ConnectionError:  # a script's chunks raise it to break the stream off
            self.close_connection = True

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


def _identified(said, prefix):
    for name, arguments in said.calls:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        yield f"{prefix}_1{secrets.token_hex(12)}", name, text


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(said, body):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in _identified(said, "call")
    ]
    message = {"role": "assistant", "content": said.text or None} | ({"tool_calls": calls} if calls else {})
    thoughts = {"thinking_blocks": thinking} if (thinking := _thinking(said, body)) else {}
    message |= thoughts
    reason = "length" if said.cut_off else "tool_calls" if calls else "stop"
    head = {"id": "chatcmpl-1", "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    usage["prompt_tokens_details"] = {"cached_tokens": 60}
    choices = [{"index": 0, "message": message, "finish_reason": reason}]
    deltas = [{"role": "assistant"} | thoughts, *({"content": half} for half in _halves(said.text) if half)]
    for index, call in enumerate(calls):
        first, rest = _halves(call["function"]["arguments"])
        deltas.append(
            {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": first}}]}
        )
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": rest}}]})
    parts = [{"delta": delta, "finish_reason": None} for delta in deltas] + [
        {"delta": {}, "finish_reason": reason}
    ]
    events = [head | {"object": "chat.completion.chunk", "choices": [part | {"index": 0}]} for part in parts]
    if body.get("stream_options"):
        events.append(head | {"object": "chat.completion.chunk", "choices": [], "usage": usage})
    return head | {"object": "chat.completion", "choices": choices, "usage": usage}, events


def _responses(said, body):
    text = [{"type": "output_text", "text": said.text, "annotations": []}]
    output = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": text}]
    packed = [json.dumps([block]) for block in _thinking(said, body)]
    thoughts = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": p} for p in packed]
    output = thoughts + said.first + output * bool(said.text)
    output += [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments}
        for id, name, arguments in _identified(said, "call")
    ]
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage |= {"input_tokens_details": {"cached_tokens": 60}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = {"id": f"resp_{secrets.token_hex(12)}", "object": "response", "created_at": 1, "output": output}
    whole |= {"model": body["model"], "status": "incomplete" if said.cut_off else "completed", "usage": usage}
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    events = [{"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}}]
    for index, item in enumerate(output):
        at, is_text = {"output_index": index}, item.get("content") is text
        begun = item | {"content": []} if is_text else item
        events.append({"type": "response.output_item.added", "item": begun} | at)
        if is_text:
            part = at | {"item_id": item["id"], "content_index": 0}
            events.append({"type": "response.content_part.added", "part": text[0] | {"text": ""}} | part)
            deltas = ({"delta": half, "logprobs": []} for half in _halves(said.text))
            events += [{"type": "response.output_text.delta"} | delta | part for delta in deltas]
        events.append({"type": "response.output_item.done", "item": item} | at)
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _messages(said, body):
    blocks = _thinking(said, body) + said.first
    blocks += [{"type": "text", "text": said.text}] * bool(said.text)
    blocks += [
        {"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)}
        for id, name, arguments in _identified(said, "toolu")
    ]
    stop = {"stop_reason": "max_tokens" if said.cut_off else "tool_use" if said.calls else "end_turn"}
    stop |= said.stop
    usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 10}
    head = {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "usage": usage,
    }
    events = [{"type": "message_start", "message": head | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(blocks):
        if block in said.first:
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events.append({"type": "content_block_stop", "index": index})
            continue
        name, blank, kind = {
            "thinking": ("signature", {"signature": ""}, "signature_delta"),
            "text": ("text", {"text": ""}, "text_delta"),
            "tool_use": ("partial_json", {"input": {}}, "input_json_delta"),
        }[block["type"]]
        pieces = (
            [block[name]] if name == "signature" else _halves(block.get(name) or json.dumps(block["input"]))
        )
        events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        events += [
            {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: p}} for p in pieces
        ]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]
    return head | {"content": blocks} | stop, events


def _enclosed(body):
    if isinstance(body.get("input"), dict):
        packed = body["input"].get("invokeModel")
        return [json.loads(base64.b64decode(packed["body"]))] if packed else []
    return [request["params"] for request in body["requests"]] if "requests" in body else [body]


def _history(body):
    return body.get("messages") or body.get("input") or []


def _thinking(said, body):
    if not ("thinking" in body and said.thinks):
        return []
    return [{"type": "thinking", "thinking": "Hm.", "signature": _sign(_history(body))}]


def _blocks(message):
    """Its content, as Anthropic gets it."""
    content = message.get("content") or message.get("output") or []
    if message.get("type") == "reasoning":
        return json.loads(message["encrypted_content"])
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*message.get("thinking_blocks", ()), *blocks]


def _sign(messages, nonce=None):
    """Binds thinking to all that came before it, but for cache markers and thinking, as Claude does."""
    nonce = nonce or secrets.token_hex(4)
    kept = ("type", "text", "id", "tool_use_id")
    blocks = [(m.get("role"), block) for m in messages for block in _blocks(m)]
    prefix = [(role, TAG in str(b), *map(b.get, kept)) for role, b in blocks if b.get("type") != "thinking"]
    return nonce + hashlib.sha256(json.dumps([nonce, prefix]).encode()).hexdigest()


def _anthropic_refusal(body):
    messages = _history(body)
    for index, message in enumerate(messages):
        kinds = [block.get("type") == "tool_result" for block in _blocks(message)]
        if kinds != sorted(kinds, reverse=True):
            return f"messages.{index}: tool_result blocks must come first"
        for block in _blocks(message):
            if block.get("type") == "thinking" and block["signature"] != _sign(
                messages[:index], block["signature"][:8]
            ):
                return f"messages.{index}.content.0: Invalid `signature` in `thinking` block"
    return ""
