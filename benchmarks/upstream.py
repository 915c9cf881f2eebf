"""A provider on loopback, in its own process, that does next to nothing: the harshest baseline."""

import asyncio
import json
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .figures import ROOT

TOOLS: Any = [{"type": "function", "function": {"name": "shell", "parameters": {"type": "object"}}}]
OUTPUT = "compiling unit alpha of the parser module, done\n" * 20
_SECONDS_A_TOKEN = 0.005


@contextmanager
def running(memory_seconds: float = 0.0, chat_seconds: float = 0.0) -> Iterator[str]:
    command = [sys.executable, "-m", __name__, str(memory_seconds), str(chat_seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def _text_events(path: str) -> list[dict[str, Any]]:
    words, head = (
        [f"word{secrets.token_hex(3)} " for _ in range(20)],
        {"id": secrets.token_hex(12), "model": "m"},
    )
    if not path.endswith("/messages"):
        choices = [*({"delta": {"content": word}} for word in words), {"delta": {}, "finish_reason": "stop"}]
        return [head | {"choices": [choice]} for choice in choices]
    deltas = ({"type": "text_delta", "text": word} for word in words)
    return [
        {"type": "message_start", "message": head | {"role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]


def _serve(memory_seconds: float, chat_seconds: float) -> None:
    from aiohttp import web

    async def stream(request: web.Request) -> web.StreamResponse:
        await asyncio.sleep(chat_seconds)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in _text_events(request.path):
            name = f"event: {event['type']}\n" if "type" in event else ""
            await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            if "word" in str(event):
                await asyncio.sleep(_SECONDS_A_TOKEN)
        return response

    async def answer(request: web.Request) -> web.StreamResponse:
        if b'"stream":true' in await request.read():
            return await stream(request)
        name, arguments, call_id = "shell", {"command": "ls"}, f"call_1{secrets.token_hex(12)}"
        if b"You are the memory of another AI" in (await request.read())[:400]:
            await asyncio.sleep(memory_seconds)
            name, arguments = "stay_silent", {}
        call = {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        message: dict[str, Any] = {"role": "assistant", "content": None, "tool_calls": [call]}
        if chat_seconds and name == "shell":
            await asyncio.sleep(chat_seconds)
            message = {"role": "assistant", "content": f"It is {call_id}."}
        head = {
            "id": call_id,
            "model": "m",
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        if request.path.endswith("/messages"):
            block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
            return web.json_response(head | {"type": "message", "role": "assistant", "content": [block]})
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        return web.json_response(head | {"object": "chat.completion", "created": 1, "choices": [choice]})

    app = web.Application(client_max_size=2**28)
    app.router.add_post("/{path:.*}", answer)
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)


if __name__ == "__main__":
    _serve(*map(float, sys.argv[1:]))
