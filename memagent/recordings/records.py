"""Look into JSON whose format is not yet known."""

from typing import Any

from ..wire.shapes import Json


def objects(value: Any) -> list[Json]:
    """The objects in a list; none if `value` is anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]...`, or None where the way ends. Logs write null and leave out alike."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def failed_by(exit_code: Any) -> bool | None:
    """None where the log has no code. An export may have turned it into text or a float."""
    try:
        return int(exit_code) != 0
    except (TypeError, ValueError, OverflowError):
        return None
