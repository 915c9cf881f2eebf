"""memagent's log: structlog events on the standard logger "memagent". The host's logging stays as it is.

An event's name is a constant, and all that varies is a field: `logger().warning("review fault", cause=...)`.
"""

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

from .masking import mask
from .text import printable

_SET_BY_FORMATTERS = ("message", "asctime")


@cache
def logger() -> Any:
    import structlog

    return structlog.wrap_logger(
        logging.getLogger("memagent"),
        processors=[structlog.stdlib.filter_by_level, _for_logging],
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _for_logging(target: logging.Logger, _level: str, event: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments for the standard logger: one readable line, and the same fields as attributes."""
    fields = {name: _masked(name, value) for name, value in event.items()}
    details = "".join(f" {name}={value!r}" for name, value in fields.items() if name != "event")
    # logging raises on a name that a record already has, and the host's record factory may add its own.
    taken = {*dir(target.makeRecord(target.name, logging.INFO, "", 0, "", (), None)), *_SET_BY_FORMATTERS}
    attributes = {
        f"{name}_" if name in taken else name: printable(value) if isinstance(value, str) else value
        for name, value in fields.items()
    }
    return {"msg": printable(f"memagent: {fields['event']}{details}"), "extra": attributes}


def _masked(name: str, value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    return mask(f"{name}={value}").removeprefix(f"{name}=")  # the name may be what marks it as a secret
