"""Check and mask the entries that people hand to a store: by an import, or as the operator."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, Field, StrictBool, StringConstraints, ValidationError

from .._support.masking import mask
from ..errors import StoreError
from ..memory.bank import Entry, Kind, Result
from ..run import Source

_MOST_PROBLEMS = 20
_PLAINER = {
    "string_pattern_mismatch": "must not be empty, or have an @ in it",
    "string_too_short": "must not be empty",
}

_Stripped = StringConstraints(strip_whitespace=True)


class _Exported(BaseModel, defer_build=True):
    key: Annotated[str, Field(pattern=r"^[^@]*[^@\s][^@]*$")]
    kind: Kind
    content: Annotated[str, _Stripped, Field(min_length=1)]
    quote: str
    source: Source
    step: Annotated[int, Field(ge=0, lt=2**31)]
    version: Annotated[int, Field(gt=0, lt=2**31)] = 1
    tool: str = ""
    outcome: Result | None = None
    context: str = ""
    cue: str = ""
    run: str = ""
    at: Annotated[float, Field(ge=0, lt=2**37, allow_inf_nan=False)] = 0.0
    live: StrictBool = True


def imported(entries: Iterable[Mapping[str, Any]]) -> list[tuple[Entry, bool]]:
    """Check and mask exported entries, and return each with whether it is live.

    If any are invalid, raise one StoreError that lists their problems.
    """
    checked, problems, now = [], [], time.time()
    for number, fields in enumerate(entries, 1):
        if not isinstance(fields, Mapping):
            problems.append(f"entry {number} is not an object")
            continue
        try:
            valid = _Exported.model_validate(_masked(fields))
        except ValidationError as error:
            problems.append(f"entry {number}: {_explained(error)}")
            continue
        entry = Entry(**valid.model_dump(exclude={"live"}), lasting=True)
        # A reminder shows an entry by its quote, so the quote must not be empty.
        quote = entry.quote if entry.quote.strip() else entry.content
        entry = replace(entry, quote=quote, run=entry.run or "imported", at=entry.at or now)
        checked.append((entry, valid.live))
    if (surplus := len(problems) - _MOST_PROBLEMS) > 0:
        problems[_MOST_PROBLEMS:] = [f"and {surplus:,} more"]
    if problems:
        raise StoreError(".\n".join(problems))
    return checked


def name_of(typed: str) -> str:
    """Return a key or `key@context` as it is stored: masked, and with hyphens for its spaces."""
    key, _, context = (mask("-".join(part.split())) for part in typed.partition("@"))
    return f"{key}@{context}" if context else key


def correction(name: str, content: str) -> Entry:
    """Make the operator's entry for `key` or `key@context`. Its content serves as its quote."""
    (key, _, context), content = name_of(name).partition("@"), mask(content).strip()
    if not key:
        raise StoreError("an entry needs a key, such as deploy-region")
    if not content:
        raise StoreError("an entry needs some text to remember")
    # The memory agent's tools have these limits, and it must be able to cite the entry through them.
    for what, text, most in (
        ("key", key, 80),
        ("context after the @", context, 200),
        ("text", content, 1000),
    ):
        if len(text) > most:
            raise StoreError(f"the {what} has {len(text):,} characters, and may have at most {most:,}")
    return Entry(
        key=key,
        context=context,
        content=content,
        kind="knowledge",
        quote=content,
        source="operator",
        step=0,
        lasting=True,
        run="operator",
        at=time.time(),
    )


def _masked(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: mask(value) if isinstance(value, str) else value for name, value in fields.items()}


def _explained(error: ValidationError) -> str:
    return "; ".join(
        f"{problem['loc'][0]}: {_PLAINER.get(problem['type'], problem['msg'].lower())}"
        for problem in error.errors()
    )
