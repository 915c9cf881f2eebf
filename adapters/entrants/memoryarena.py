"""Enter memagent in MemoryArena, as a server that takes the place of the benchmark's memory server."""

import re
import socket
from collections.abc import Callable
from functools import partial
from typing import Literal

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from memagent._support.faults import first_problem
from memagent._support.lifecycle import off_loop
from memagent._support.log import logger
from memagent.errors import MemagentError, SettingsError
from memagent.run import Turn

from .base import Entrant

_ITS_TAGS = re.compile(r"<(?=/?memory(_context)?>)")  # MemoryArena's agents cut the prompt at such a tag


class _User(BaseModel):
    user_id: str
    memory_system_name: Literal["memagent"]  # MemoryArena files the results under this name

    @property
    def scope(self) -> str:
        return f"memoryarena/{self.user_id}"

    def answer(self, entrant: Entrant) -> dict[str, str]:
        entrant.forget(self.scope)
        return {"memory_system_name": self.memory_system_name}


class _AddedChunk(_User):
    chunk: str

    def answer(self, entrant: Entrant) -> dict[str, str]:
        # A chunk mixes the task, the agent's words and tool output, so none of it can count as an order.
        return {"response": entrant.learn(self.scope, [Turn("unknown", self.chunk)])}


class _AskedQuestion(_User):
    question: str

    def answer(self, entrant: Entrant) -> dict[str, str]:
        found = (_ITS_TAGS.sub("&lt;", text) for text in entrant.recall(self.scope, self.question))
        context = "\n".join(f"<memory>{text}</memory>" for text in found) or "None"
        return {"prompt": f"<memory_context>\n{context}\n</memory_context>\nUser: {self.question}"}


def serve(entrant: Entrant, port: int, announce: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SettingsError(f"cannot listen on port {port}: {error.strerror}") from None
    kinds: dict[str, type[_User]] = {
        "initialize": _User,
        "add": _AddedChunk,
        "wrap_user_prompt": _AskedQuestion,
    }
    routes = [
        Route(f"/memory/{path}", partial(_handle, entrant, kind), methods=["POST"])
        for path, kind in kinds.items()
    ]
    with listener:
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}")
        config = uvicorn.Config(Starlette(routes=routes), log_config=None, access_log=False, ws="none")
        uvicorn.Server(config).run([listener])


async def _handle(entrant: Entrant, kind: type[_User], request: Request) -> JSONResponse:
    # Any web page could send other types.
    if "application/json" not in request.headers.get("content-type", ""):
        return JSONResponse({"detail": "send application/json"}, 415)
    try:
        asked = kind.model_validate_json(await request.body())
        answer = await off_loop(partial(asked.answer, entrant))
    except ValidationError as error:
        return JSONResponse({"detail": first_problem(error)}, 422)
    except MemagentError as error:
        logger().error("request failed", cause=str(error))  # the benchmark shows only the status
        return JSONResponse({"detail": str(error)}, 502)
    return JSONResponse({"status": "ok", "user_id": asked.user_id} | answer)
