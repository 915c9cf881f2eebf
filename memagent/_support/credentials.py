"""The keys that the host holds. They are masked whatever their shape."""

import os
import re
from collections.abc import Iterable
from typing import Any

from .secret_values import Suspicion, is_place, is_secret, suspicion_of

# Gateways have names of their own. One that changes with each request, like Idempotency-Key, is no key.
_HEADER = re.compile(
    r"(authorization|auth|(api|subscription|virtual|access)[-_]?key|(auth|access|api|security)-token|secret)$"
)
_AWS_SIGNED = re.compile(r"AWS4-\S+ Credential=([^/,]+)")
_MOST_REMEMBERED = 64
_remembered: tuple[str, ...] = ()
_environment: tuple[dict[Any, Any], tuple[str, ...]] = ({}, ())  # as last seen, and the keys in it


def of_request(headers: Iterable[tuple[str, str]], query: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """The keys in a request's headers, whose names are in lower case, and in its query."""
    given = [value for name, value in headers if _HEADER.search(name)]
    given += [value for name, value in query if name == "key" or _HEADER.search(name)]
    return tuple(sorted({_key_in(value) for value in given if value}))


def _key_in(value: str) -> str:
    """An AWS signature is new with each request, so the id of the key that made it stands for it."""
    return signed[1] if (signed := _AWS_SIGNED.match(value)) else value.split(" ")[-1]


def of_environment() -> tuple[str, ...]:
    """The keys in the environment now. One that has left it is remembered, since it may still be valid."""
    global _environment
    seen, earlier = _environment
    # Each `mask` comes here. Comparing the dict behind os.environ spares it decoding every variable.
    variables: Any = getattr(os.environ, "_data", os.environ)
    if variables == seen:
        return earlier
    seen = dict(variables)
    pairs = ((os.fsdecode(name), os.fsdecode(value)) for name, value in seen.items())
    keys = tuple(value for name, value in pairs if _is_key(name, value))
    remember(*(key for key in earlier if key not in keys))
    _environment = seen, keys
    return keys


def _is_key(name: str, value: str) -> bool:
    if name in ("PWD", "OLDPWD"):  # the shell's folders, and no passwords
        return False
    suspicion = suspicion_of(name)
    if suspicion == Suspicion.RANDOM and not name.upper().endswith("KEY"):
        return is_secret(value, suspicion)
    return bool(suspicion) and not is_place(value, name)


def remember(*keys: str) -> None:
    """Mask these in all of the process from now on: one client's key can turn up in another's run."""
    global _remembered
    if new := [key for key in keys if key not in _remembered]:
        _remembered = (*_remembered, *new)[-_MOST_REMEMBERED:]


def remembered() -> tuple[str, ...]:
    return _remembered
