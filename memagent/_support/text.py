"""Decode, compare, shorten and print text."""

import hashlib
import io
import json
import re

_ERROR_WORDS = re.compile(
    r"error|fail|fatal|exception|traceback|panic|denied|refused|not found|no such|cannot|can't|unable to"
    r"|timed out|invalid|segmentation|killed|abort|err!|错误|失败"
)
# A line of source code that raises, catches, tests or names an error does not report one. Such a line may
# begin with a line number.
_SOURCE_CODE = re.compile(
    r"(?:[\w./-]+[:-])?(?:\s*\d+[:→\t -])?[\s+-]*(?:from \S+ import |(?:return|raise) \w+$|} ?(?:catch|else)"
    r"|(?:raise|throw|except|catch|return|import|def|func|fn|class|elif|let|const|var|assert|with|if|for)\b"
    r".*[(){}:=;]|//|/\*|[\w.\[\], ]+ (?::=|\+?=) |(?!panic\()\w+(?:\.\w+)*\(.*[);{,]$)"
)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_MOST_ERROR_LINES = 60


def squeeze(text: str) -> str:
    """Drop all white space, so that a quote survives line wrapping."""
    return "".join(text.split())


def spaced(words: str) -> str:
    """Return a pattern that finds squeezed words again, however they are wrapped."""
    return r"\s*".join(map(re.escape, words))


def digest(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=16).hexdigest()


def one_line(text: str, limit: int) -> str:
    line = " ".join(_CONTROLS.sub(" ", text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def error_lines(text: str) -> list[str]:
    """Return the distinct lines that may report an error. A long line is cut to the part around the error."""
    lines = []
    for line in text.splitlines():
        if (found := _ERROR_WORDS.search(line.lower())) and not _SOURCE_CODE.match(line[:300]):
            start = max(0, found.start() - 120)
            lines.append(line[start : start + 300].strip())
    return list(dict.fromkeys(lines))


def clip(text: str, limit: int) -> str:
    """Cut the middle out of a long text. The cut is marked, and its error lines stay."""
    text = re.sub(r"\n{3,}", "\n\n", text.strip())
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 2], text[-(limit // 2) :]
    errors = [line for line in error_lines(text) if line not in head and line not in tail]
    mark = f"[… {len(text) - len(head) - len(tail):,} characters cut"
    if not errors:
        return f"{head}\n{mark} …]\n{tail}"
    return "\n".join([head, f"{mark}, except these error lines:", *some_of(errors), "… end of cut]", tail])


def some_of(errors: list[str]) -> list[str]:
    if (surplus := len(errors) - _MOST_ERROR_LINES) <= 0:
        return errors
    half = _MOST_ERROR_LINES // 2
    return [*errors[:half], f"[… and {surplus:,} more error lines …]", *errors[-half:]]


def printable(text: str, keep: str = "") -> str:
    """Escape control characters other than `keep`, so that text cannot steer a terminal or forge a log."""
    return _CONTROLS.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and end each line with `\\n`.

    No legacy code page is ever guessed, since a wrong guess would garble the text unnoticed.
    """
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()


def counted(count: int, word: str, plural: str = "") -> str:
    """Write a number with its noun, as in "1 run" and "2 runs". Give `plural` if adding an s is wrong."""
    return f"{count:,} {word if count == 1 else plural or f'{word}s'}"
