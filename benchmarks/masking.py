"""Masking of 300 KB against 30 KB: of ordinary texts, and of those that would make a pattern start again."""

import time
from collections.abc import Iterator

from memagent._support.masking import mask

from .figures import Figure

SMALL, TIMES, TARGET = 30_000, 10, 12
ORDINARY = {
    "prose": "The parcel left the depot on Monday, and should be with you by the end of the week.\n",
    "code": "def load(key, token=None):\n    return cache.get(key) or fetch(f'https://example.com/{key}')\n",
    "secrets": "DB_HOST=db\nDB_PASSWORD=x7Kq9Lm2Vt\nDATABASE_URL=postgres://ann:sunflower@db/shop\n",
}
# Each begins a secret, and never completes it.
AWKWARD = (
    *("sk-", "eyJ-", "eyJ.", "token=", "token=$", 'password="', "password: ", "password", "--token ", "-"),
    *(
        "<password>",
        "key ",
        "://a:",
        "Bearer ",
        "Authorization: ",
        "Cookie: ",
        "curl ",
        "mysql ",
        "\\",
        "\x1b[",
    ),
    *("-----BEGIN PRIVATE KEY-----\n", "kind: Secret\ndata:\n", " data:\n kind: Secret\n", "A1b", " "),
    *("password for ", "my password is not ", "密码是", "\\u5bc6\\u7801", "echo a | sudo -", "echo passwd "),
)


def measure() -> Iterator[Figure]:
    for name, piece in ORDINARY.items():
        yield _figure(name, piece)
    yield max((_figure(repr(piece), piece) for piece in AWKWARD), key=lambda figure: figure.ratio)


def _figure(name: str, piece: str) -> Figure:
    text = piece * (SMALL // len(piece))
    # As many characters on each side, and by turns, so that a busy machine slows both alike.
    pairs = [(_ms([text * TIMES]), _ms([text] * TIMES) / TIMES) for _ in range(5)]
    large, small = map(min, zip(*pairs, strict=True))
    note = "against 30 KB" if name in ORDINARY else f"against 30 KB; the worst of {len(AWKWARD)} such texts"
    return Figure(f"masking 300 KB of {name}", large, small, "ms", TARGET, note=note)


def _ms(texts: list[str]) -> float:
    started = time.process_time()
    for text in texts:
        mask(text)
    return (time.process_time() - started) * 1000
