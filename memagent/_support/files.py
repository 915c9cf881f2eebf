"""Turn the bytes of a user's file into text. Every reader of such files comes through here."""

import io
import json


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and end each line with `\\n`.

    No legacy code page is ever guessed, since a wrong guess would garble the text unnoticed.
    """
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()
