"""Derive the viewer's default port and its token from one private file, so that both survive a restart."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from .._support.log import logger
from ..store.location import normalised

_PORTS = range(20_000, 30_000)  # below the ports that the system hands out as free ones
_SECRET_BYTES = 32


def signed(key: str, message: str) -> str:
    """Return the HMAC-SHA256 of `message` in hexadecimal digits. `source.js` computes the same."""
    return hmac.new(key.encode(), message.encode(errors="replace"), "sha256").hexdigest()


class Access:
    """One user's access to one store."""

    def __init__(self, location: str) -> None:
        self._key = signed(_users_secret().hex(), normalised(location))
        self.default_port = _PORTS[int(signed(self._key, "port"), 16) % len(_PORTS)]

    def token(self, port: int) -> str:
        """Return the token for a port.

        Each port has its own, so that a program on one port cannot use what a tab sends it on another port.
        """
        return signed(self._key, str(port))[:32]


def _users_secret() -> bytes:
    """Read the secret. Make a new one if there is none, or if other users could have read it."""
    secret = secrets.token_bytes(_SECRET_BYTES)
    try:
        folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "memagent"
        path = folder / "viewer-secret"
        with suppress(FileNotFoundError):
            found = path.stat()
            private = os.name == "nt" or (found.st_uid == os.getuid() and not found.st_mode & 0o077)
            if private and found.st_size == _SECRET_BYTES:
                return path.read_bytes()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:  # only its owner can read it
            file.write(secret)
        Path(file.name).replace(path)
    except (OSError, RuntimeError) as error:  # RuntimeError means that the user has no home folder
        logger().warning("the viewer's address will change at its next start", cause=str(error))
    return secret
