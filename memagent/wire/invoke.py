"""Read and change Bedrock's InvokeModel for Claude.

It is Anthropic's Messages, with the model in the path and each event in an AWS frame.
"""

import re
from base64 import b64decode, b64encode
from typing import Any
from urllib.parse import unquote

from . import messages
from .events import AWS_FRAMES, Content
from .messages import conclude as conclude
from .messages import place as place
from .messages import prefers_inside as prefers_inside
from .messages import read as read
from .messages import reply as reply
from .messages import without_thinking as without_thinking
from .shapes import Json, decode, encode, nested

STREAM = AWS_FRAMES
HISTORY = "messages"
_PATH = re.compile(r"/model/(.+)/invoke(?:-with-response-stream)?$")


def serves(method: str, path: str) -> bool:
    return method == "POST" and bool(model_in(path))


def model_in(path: str) -> str:
    return unquote(found[1]) if (found := _PATH.search(path)) else ""


def recognises(body: Any) -> bool:
    """Say whether a body is for Claude. Each maker of models has a body of its own on this path."""
    return messages.recognises(body) and "anthropic_version" in body


def completes(event: Json) -> bool:
    return messages.completes(_unpacked(event))


def assemble(events: list[Json]) -> Json:
    return messages.assemble([*map(_unpacked, events)])


def content_of(event: Json) -> Content:
    return messages.content_of(_unpacked(event))


def join(shown: list[Json], held: list[Json], second: list[Json], gap: str) -> list[Json]:
    shown, held, second = ([*map(_unpacked, events)] for events in (shown, held, second))
    joined = messages.join(shown, held, second, gap)
    return [{"chunk": {"bytes": b64encode(encode(event)).decode()}} for event in joined]


def _unpacked(event: Json) -> Json:
    return decode(b64decode(packed)) if (packed := nested(event, "chunk", "bytes")) else {}
