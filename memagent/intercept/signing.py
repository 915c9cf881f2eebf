"""Have a changed request signed for AWS by the very signer that signed the agent's own.

`AnthropicBedrock`, OpenAI's Bedrock provider and LiteLLM all sign with botocore, and then send with httpx.
"""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import wraps
from typing import Any, NamedTuple

from .._support.lifecycle import Lock

_SERVICES = ("bedrock", "aws-external-anthropic")
_SIGNED_HEADERS = re.compile(r"SignedHeaders=([^,]+)")
_BODY_HASH = "x-amz-content-sha256"
_MOST_SIGNERS = 1024  # the most requests that may be signed and not yet sent
_lock = Lock()
_signers: dict[str, "Signer"] = {}  # by the Authorization header that each made


class Signer(NamedTuple):
    auth: Any  # botocore's SigV4Auth
    names: list[str]  # the headers that the SDK chose to sign

    @property
    def keys(self) -> tuple[str, ...]:
        return keys_of(self.auth.credentials)

    def sign(self, request: Any) -> None:
        """Sign an httpx request in place."""
        from botocore.awsrequest import AWSRequest

        if request.headers.get(_BODY_HASH, "UNSIGNED-PAYLOAD") != "UNSIGNED-PAYLOAD":
            request.headers[_BODY_HASH] = hashlib.sha256(request.content).hexdigest()
        headers = {name: request.headers[name] for name in self.names if name in request.headers}
        signed = AWSRequest(request.method, str(request.url), headers, request.content)
        self.auth.add_auth(signed)
        request.headers.update(dict(signed.headers))


def is_signed(headers: Mapping[str, str]) -> bool:
    return headers.get("authorization", "").startswith("AWS4-")


def signer_of(headers: Mapping[str, str]) -> Signer | None:
    return _signers.get(headers.get("authorization", ""))


def keys_of(credentials: Any) -> tuple[str, ...]:
    """Return the secret parts of botocore's credentials.

    Private attributes are read where they exist, since the public ones may fetch new credentials.
    """
    prefix = "_" if hasattr(credentials, "_secret_key") else ""
    keys = (getattr(credentials, prefix + name, None) for name in ("secret_key", "token"))
    return tuple(key for key in keys if key and isinstance(key, str))


def patch(module: Any) -> None:
    plain = module.SigV4Auth.add_auth

    @wraps(plain)
    def add_auth(auth: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        result = plain(auth, request, *args, **kwargs)
        with suppress(Exception):  # a request whose signer is unknown gets its warning when it is sent
            _remember(auth, request)
        return result

    module.SigV4Auth.add_auth = add_auth


def _remember(auth: Any, request: Any) -> None:
    of_boto3 = "client_config" in request.context  # We intercept boto3's requests before they are signed.
    if of_boto3 or not auth._service_name.startswith(_SERVICES):
        return
    header = request.headers["Authorization"]
    with _lock:
        _signers[header] = Signer(auth, _SIGNED_HEADERS.findall(header)[0].split(";"))
        if len(_signers) > _MOST_SIGNERS:
            del _signers[next(iter(_signers))]
