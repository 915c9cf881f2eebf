"""Intercept model calls in a boto3 client.

We get each request before it is signed, so boto3 signs the changed request.
"""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from .._support import credentials
from ..errors import ModelError
from ..models.borrowed import Answered, lendable
from ..runtime.messages import Outgoing, Response
from ..wire import wire_for
from . import signing, streams, unread
from .context import Find, Route, current, met, route_of
from .exchange import Envelope, Exchange

SERVICE = "bedrock-runtime"
# This maps each operation that we read to the one that does the same without a stream.
_OPERATIONS = {
    "Converse": "Converse",
    "ConverseStream": "Converse",
    "CountTokens": "CountTokens",
    "InvokeModel": "InvokeModel",
    "InvokeModelWithResponseStream": "InvokeModel",
}


def patch(module: Any) -> None:
    plain = module.BaseClient._make_request

    @wraps(plain)
    def make_request(client: Any, operation_model: Any, request_dict: Any, request_context: Any) -> Any:
        return _make(current, client, partial(plain, client), operation_model, request_dict, request_context)

    module.BaseClient._make_request = make_request


def tapped(client: Any, find: Find) -> Any:
    """Return a stand-in that shares the client's connections, credentials and event handlers."""
    twin = object.__new__(type(client))
    vars(twin).update(vars(client), _make_request=partial(_make, find, client, client._make_request))
    return twin


def _make(
    find: Find, client: Any, plain: Callable[..., Any], operation: Any, request: Any, context: Any
) -> Any:
    """Replace `_make_request`, and return what it would: the HTTP response, and boto3's parsed form of it."""
    ours = operation.name in _OPERATIONS and operation.service_model.service_name == SERVICE
    if not (ours and (route := route_of(find))):
        return plain(operation, request, context)

    def once(exchange: Exchange, outgoing: Outgoing[bytes]) -> Response:
        try:
            pair = plain(operation, request | {"body": outgoing.messages}, context)
            status, content = pair[0].status_code, _content(pair, operation, buffer=outgoing.buffer)
        except Exception as error:
            return Response(error)
        return exchange.response(
            pair, status, content, streamed=status < 300 and operation.has_event_stream_output
        )

    with met():
        exchange = None
        with route.sidecar.faults.shield("request"):
            exchange = _exchange(route, client, operation, request)
        if not (exchange and (call := exchange.prepare(bytes(request["body"])))):
            return plain(operation, request, context)
        response = call.run(partial(once, exchange))
    if isinstance(pair := response.value, Exception):
        raise pair
    raw = pair[0].raw
    if gate := exchange.gate(response):
        read = raw.stream
        raw.stream = lambda *args, **kwargs: gate.through(partial(once, exchange), read(*args, **kwargs))
    elif tap := exchange.tap(response):
        raw.stream = partial(streams.tapped, raw.stream, tap)
    return pair


def _exchange(route: Route, client: Any, operation: Any, request: Any) -> Exchange | None:
    if not isinstance(request["body"], bytes | bytearray):
        unread.warn(route, unread.STREAMED)
        return None
    url, path = request["url"], unread.path_of(request["url"])
    if not (wire := wire_for(path)):
        return None
    keys = signing.keys_of(client._request_signer._credentials)
    credentials.remember(*keys)
    headers = {name.lower(): value for name, value in request["headers"].items()}
    _remember_keys(request["headers"])
    # The host's event hooks may add a key up to the moment of sending. This one runs after all of them.
    client.meta.events.register_last("before-send", _before_send, unique_id="memagent-keys")
    context = {name: value for name, value in request["context"].items() if name != "retries"}
    pattern = request | {"body": b"", "headers": dict(lendable(headers.items())), "context": context}
    whole = operation.service_model.operation_model(_OPERATIONS[operation.name])
    send = partial(_send_borrowed, client._endpoint, whole, pattern, route.sidecar.settings.timeout)
    # boto3 times each sending by itself, so our waiting uses up none of the agent's time.
    return Exchange(route, wire, Envelope("POST", url, path, headers, keys, None), send)


def _before_send(request: Any, **_: Any) -> None:
    with suppress(Exception):  # botocore would raise it in the agent's call
        _remember_keys(request.headers)


def _remember_keys(headers: Any) -> None:
    texts = (
        (name.lower(), os.fsdecode(value))
        for name, value in headers.items()
        if isinstance(value, str | bytes)
    )
    credentials.remember(*credentials.of_request(texts, ()))


def _content(pair: Any, operation: Any, *, buffer: bool) -> bytes | None:
    """Return a response's body, or None for a stream that the agent is to read as it comes.

    A body that is read here stays readable for the agent.
    """
    http, parsed = pair
    if http.status_code >= 300 or not (operation.has_event_stream_output or operation.has_streaming_output):
        return bytes(http.content)
    if not operation.has_event_stream_output:
        content: bytes = parsed["body"].read()
        parsed["body"] = type(parsed["body"])(io.BytesIO(content), len(content))
        return content
    return b"".join(http.raw.stream()) if buffer else None


def _send_borrowed(
    endpoint: Any, operation: Any, pattern: Any, timeout: float, url: str, body: bytes
) -> Answered:
    """Send the memory agent's call once, since the client's own retries would spend the agent's quota."""
    from botocore.exceptions import BotoCoreError, ReadTimeoutError

    context = pattern["context"] | {"read_timeout": timeout}
    try:
        request = endpoint.create_request(pattern | {"url": url, "body": body, "context": context}, operation)
        pair, error = endpoint._get_response(request, operation, context)
        if error:
            raise error
        content = _content(pair, operation, buffer=False) or b""
    except ReadTimeoutError:
        raise ModelError(f"the agent's model timed out after {timeout:g} s", timed_out=True) from None
    except BotoCoreError as error:
        raise ModelError(f"cannot use the agent's client: {error!r}") from None
    return Answered(pair[0].status_code, content, pair[0].headers)
