"""Handle requests that are not model calls but enclose the body of one: a count of tokens, or a batch."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import TYPE_CHECKING

from . import converse, messages, responses
from .shapes import Json, decode, encode, nested

if TYPE_CHECKING:
    from . import Wire

_PATH = re.compile(
    r"(?:/v1/messages/(?:count_tokens|batches)|/responses/input_tokens|/model/.+/count-tokens"
    r"|/publishers/anthropic/models/count-tokens:rawPredict)$"
)


def serves(path: str) -> bool:
    return bool(_PATH.search(path))


def rewritten(body: Json, path: str, change: Callable[["Wire", Json, str], Json]) -> Json:
    """Return a copy in which `change` has replaced each enclosed body.

    `change` is given the body's API, the body and the path.
    """
    if isinstance(batch := body.get("requests"), list):
        changed = (
            item | {"params": change(messages, params, path)} if (params := nested(item, "params")) else item
            for item in batch
        )
        return body | {"requests": list(changed)}
    if inner := nested(body, "input", "converse"):
        return body | {"input": {"converse": change(converse, inner, f"{path.rpartition('/')[0]}/converse")}}
    if packed := nested(body, "input", "invokeModel", "body"):
        inner = decode(b64decode(packed))
        if (new := change(messages, inner, path)) is inner:
            return body
        return body | {"input": {"invokeModel": {"body": b64encode(encode(new)).decode()}}}
    return change(responses if path.endswith("/input_tokens") else messages, body, path)
