"""Mask secrets. All text passes through here on its way into a run, so later code need not mask it.

No pattern scans a whole text. Substring searches find the few places at which one is worth trying, which
keeps plain text quick, the time linear, and the GIL free for other threads between two tries.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..errors import MemagentError
from . import credentials
from .secret_labels import labelled
from .secret_prose import in_prose
from .secret_shapes import shaped

MASK = "[secret]"

_SHORTEST_SECRET = 6  # characters, including its label, as in ://:x@
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_LONGEST_REMEMBERED = 10_000  # `redact` is not cached for a text with more characters.


def mask(text: str, *known: str) -> str:
    """Return `text` without secrets, terminal colours, or characters that a database would refuse."""
    if "\x1b" in text:
        text = _TERMINAL_CODES.sub("", text)
    text = storable(text)
    for secret in (*credentials.of_environment(), *credentials.remembered(), *known):
        if len(secret) >= 12:
            text = text.replace(secret, MASK)
    if len(text) < _SHORTEST_SECRET:
        return text
    # `lines` and `lowered` keep each character at its index in `text`. In both, an escaped line break, as in
    # JSON, counts as a real one.
    lines = (
        text.replace("\\n", "\r\n").replace("\\r", "\r\r").replace("\\t", "\t\t") if "\\" in text else text
    )
    lowered = lines.encode("ascii", "replace").decode().lower()
    parts: list[str] = []
    copied = 0
    for start, end in sorted([*shaped(lines, lowered), *labelled(lines, lowered), *in_prose(lines, lowered)]):
        if start >= copied:
            parts += text[copied:start], MASK
        copied = max(copied, end)
    return "".join([*parts, text[copied:]])


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text) if "\x00" in text or not text.isascii() else text


def guarded(redact: Callable[[str], object]) -> Callable[[str], str]:
    """Wrap the user's `redact` with a cache and checks.

    If `redact` fails, the wrapper raises, so that the unredacted text is neither stored nor sent.
    """

    def checked(text: str) -> str:
        try:
            result = redact(text)
        except Exception as error:  # The error's message is left out, since it may hold the unredacted text.
            raise MemagentError(f"redact raised {type(error).__name__}") from None
        if not isinstance(result, str):
            raise MemagentError(f"redact returns a text, not {type(result).__name__}")
        return storable(result)

    remembering = lru_cache(maxsize=1024)(checked)
    return lambda text: remembering(text) if len(text) <= _LONGEST_REMEMBERED else checked(text)


def throughout(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: throughout(item, redact) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [throughout(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value
