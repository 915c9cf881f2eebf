"""Collect the keys that the host holds, so that they are masked whatever they look like."""

import os
import re
from collections.abc import Iterable
from typing import Any

from .secret_values import Suspicion, is_place, is_secret, suspicion_of

# Gateways have header names of their own. A header that changes with each request, like Idempotency-Key,
# holds no key.
_HEADER = re.compile(
    r"(authorization|auth|(api|subscription|virtual|access)[-_]?key|(auth|access|api|security)-token|secret)$"
)
_AWS_SIGNED = re.compile(r"AWS4-\S+ Credential=([^/,]+)")
_MOST_REMEMBERED = 64
_remembered: tuple[str, ...] = ()
# This is the environment as last seen, and the keys in it.
_environment: tuple[dict[Any, Any], tuple[str, ...]] = ({}, ())


def of_request(headers: Iterable[tuple[str, str]], query: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Return the keys in a request's headers, whose names must be in lower case, and in its query."""
    given = [value for name, value in headers if _HEADER.search(name)]
    given += [value for name, value in query if name == "key" or _HEADER.search(name)]
    return tuple(sorted({_key_in(value) for value in given if value}))


def _key_in(value: str) -> str:
    """Return the key in a header's value.

    An AWS signature is new with each request, so the id of the key that made it is returned instead.
    """
    return signed[1] if (signed := _AWS_SIGNED.match(value)) else value.split(" ")[-1]


def of_environment() -> tuple[str, ...]:
    """Return the keys that are in the environment now.

    A key that has been removed from it is remembered, since it may still be valid.
    """
    global _environment
    seen, earlier = _environment
    # Every call of `mask` comes here. Comparing the dict behind os.environ avoids decoding every variable.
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
    if name in ("PWD", "OLDPWD"):  # These are the shell's folders, not passwords.
        return False
    suspicion = suspicion_of(name)
    if suspicion == Suspicion.RANDOM and not name.upper().endswith("KEY"):
        return is_secret(value, suspicion)
    return bool(suspicion) and not is_place(value, name)


def remember(*keys: str) -> None:
    """Mask these keys in the whole process from now on. One client's key can turn up in another's run."""
    global _remembered
    if new := [key for key in keys if key not in _remembered]:
        _remembered = (*_remembered, *new)[-_MOST_REMEMBERED:]


def remembered() -> tuple[str, ...]:
    return _remembered
