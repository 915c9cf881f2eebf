"""Store the arguments of each call as a mapping, in place of the text `name=value, name=value`.

That text is ambiguous where a value itself holds `, name=`. Whichever reading is chosen, the mapping formats
to exactly the text that was stored, so the call shows and searches as before.
"""

import re
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op
from pydantic_core import from_json

from memagent.run import UNNAMED, format_arguments, format_value

revision = "0004"
down_revision = "0003"

_BATCH = 200  # rows
_NAME = re.compile(r"(?:^|, )([a-z_][\w-]*)=")
# These hold source code, which is full of `, name=`. Beside one, only a well-known name begins an argument.
_CODE = {"cmd", "code", "command", "content", "file_text", "newString", "new_str", "new_string", "patch"}
_WELL_KNOWN = _CODE | set(
    """cwd description dir_path directory filePath file_path insert_line instruction is_input justification
    max_output_tokens oldString old_str old_string path replaceAll replace_all run_in_background security_risk
    thought timeout timeout_ms view_range workdir yield_time_ms""".split()  # noqa: SIM905
)


def upgrade() -> None:
    _convert("memagent_runs", "opening", "id")
    _convert("memagent_steps", "turns", "run_id", "number")
    _convert("memagent_reviews", "draft", "position")


def _convert(name: str, column: str, *key_names: str) -> None:
    """Convert a column that holds a list of turns, reading the table in the order of its primary key."""
    db = op.get_bind()
    keys: list[sa.ColumnClause[Any]] = [sa.column(key) for key in key_names]
    table = sa.table(name, sa.column(column, sa.JSON), *keys)
    update = sa.update(table).where(*(key == sa.bindparam(f"old_{key.name}") for key in keys))
    query = first = sa.select(table).order_by(*keys).limit(_BATCH)
    while batch := db.execute(query).all():
        changed = []
        for turns, *row_key in batch:
            calls = [call for turn in turns or () for call in turn.get("calls", ()) if "arguments" in call]
            for call in calls:
                call["input"] = parse_arguments(call["name"], call.pop("arguments"))
            if calls:
                where = {f"old_{key}": value for key, value in zip(key_names, row_key, strict=True)}
                changed.append({column: turns} | where)
        if changed:
            db.execute(update, changed)
        query = first.where(sa.tuple_(*keys) > tuple(batch[-1][1:]))


def parse_arguments(tool: str, text: str) -> dict[str, Any]:
    """Return the likeliest arguments that format to `text`."""
    found = [*_NAME.finditer(text)]
    values: dict[str, Any] = {}
    if tool and found and found[0].start() == 0:
        has_code = any(match[1] in _CODE for match in found)
        starts = found[:1]
        for match in found[1:]:
            if match[1] > starts[-1][1] and (match[1] in _WELL_KNOWN or not has_code):  # names were sorted
                starts.append(match)
        ends = [*(match.start() for match in starts[1:]), len(text)]
        values = {match[1]: _value(text[match.end() : end]) for match, end in zip(starts, ends, strict=True)}
    elif text.startswith('["') and isinstance(words := _value(text), list):
        values = {"command": words}
    return values if format_arguments(values) == text else {UNNAMED: text}


def _value(text: str) -> Any:
    """Parse one argument's value. A number, a list or a mapping was written as JSON, and a text as itself."""
    with suppress(ValueError):
        if format_value(value := from_json(text, allow_inf_nan=False)) == text:
            return value
    return text
