"""Edit JSON with comments in place, so that all other text of the file stays as it is."""

import json
import re
from typing import Any, NamedTuple

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"?|//[^\r\n]*|/\*.*?(?:\*/|\Z)|\ufeff', re.DOTALL)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()

Key = str | int


class _Member(NamedTuple):
    """The offsets in the text of one member of a list or an object. An object's member starts at its name."""

    start: int
    value: int
    end: int


class Document:
    def __init__(self, text: str) -> None:
        """Parse a text, and raise ValueError if it is not JSON. An empty text counts as an empty object."""
        self.text = text if _blanked(text).strip() else text + "\n" * ("//" in text) + "{}\n"
        self.value = json.loads(_blanked(self.text), object_pairs_hook=_unique)
        indent = re.search(r'\n([ \t]+)"', text)
        self._indent, self._newline = indent[1] if indent else "  ", "\r\n" if "\r\n" in text else "\n"

    def add(self, *path: Key, value: Any) -> None:
        """Add a value under a new name of an object, or at the next index of a list."""
        text, (start, end, members) = self.text, self._container(path[:-1])
        line = self._newline + self._indent * len(path)
        new = f"{json.dumps(path[-1])}: " if isinstance(path[-1], str) else ""
        new = line + new + json.dumps(value, indent=self._indent, ensure_ascii=False).replace("\n", line)
        at = len(text[:end].rstrip())
        if members:
            last = [*members.values()][-1].end
            self._become(f"{text[:last]},{text[last:at]}{new}{text[at:]}")
        else:
            closing = line.removesuffix(self._indent) if end == start + 1 else ""
            self._become(text[:at] + new + closing + text[at:])

    def remove(self, *path: Key) -> None:
        """Take out a member and its comma. Comments inside it stay, each on a line of its own."""
        text, (start, end, members) = self.text, self._container(path[:-1])
        gone, plain = members.pop(path[-1]), _blanked(text)
        if members:
            is_last = gone.start > max(member.start for member in members.values())
            comma = plain.rindex(",", 0, gone.start) if is_last else plain.index(",", gone.end)
            # A placeholder for the comma keeps the offsets valid.
            text = text[:comma] + "\0" + text[comma + 1 :]
        line = self._newline + self._indent * len(path)
        kept = [found for found in _STRING_OR_COMMENT.findall(text[gone.start : gone.end]) if found[0] == "/"]
        before, after = (
            text[: gone.start].rstrip() + "".join(line + comment for comment in kept),
            text[gone.end :],
        )
        before, after = before.replace("\0", ""), after.replace("\0", "")
        if not _blanked(before + "x").endswith("x") and not re.match(r"[ \t]*\r?\n", after):
            before += line  # or a line comment would swallow what follows
        is_bare = not (members or (before[start + 1 :] + text[gone.end : end]).strip())
        self._become(before + (after.lstrip() if is_bare else after))

    def _become(self, text: str) -> None:
        self.text, self.value = text, json.loads(_blanked(text))

    def _container(self, path: tuple[Key, ...]) -> tuple[int, int, dict[Key, _Member]]:
        """Return where the object or list at `path` opens and closes, and its members."""
        plain = _blanked(self.text)
        start = _skip(plain, 0)
        for key in path:
            start = _members(plain, start)[key].value
        return start, _DECODER.raw_decode(plain, start)[1] - 1, _members(plain, start)


def _members(plain: str, start: int) -> dict[Key, _Member]:
    members: dict[Key, _Member] = {}
    at = _skip(plain, start + 1)
    while plain[at] not in "]}":
        key, value = _DECODER.raw_decode(plain, at) if plain[start] == "{" else (len(members), at)
        value = _skip(plain, value)
        members[key] = _Member(at, value, _DECODER.raw_decode(plain, value)[1])
        at = _skip(plain, members[key].end)
    return members


def _skip(plain: str, at: int) -> int:
    found = _BETWEEN_VALUES.match(plain, at)
    return found.end() if found else at


def _blanked(text: str) -> str:
    """Turn comments and a byte order mark into spaces, which keeps each offset and line number."""
    return _STRING_OR_COMMENT.sub(lambda m: m[0] if m[0][0] == '"' else re.sub(r"[^\r\n]", " ", m[0]), text)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"{next(name for name in names if names.count(name) > 1)!r} stands twice")
    return found
