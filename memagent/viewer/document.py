"""Put the page's files and its data into one HTML document."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from ..memory.history import History
from . import data

_STYLES = ("style.css", "run.css")
_SCRIPTS = (
    *("dom.js", "source.js", "model.js", "entry.js"),
    *("charts.js", "timeline.js", "bank.js", "search.js", "marking.js", "run.js"),
    *("list.js", "overview.js", "scope.js", "app.js"),
)


def page(histories: Sequence[History], *, heading: str = "", back: str = "") -> str:
    """Return one self-contained HTML file with these runs. `#run=ID&step=N` opens a run at a step.

    `heading` is a line of text above the runs, and `back` the address of the report that they belong to.
    """
    listed = data.listed([history.summary for history in histories])
    index = {"served": False, "runs": listed, "heading": heading, "back": back}
    # Each run has its own block, so that the browser parses only the runs that are opened.
    runs = [_block(f"run-{place}", data.detailed(history)) for place, history in enumerate(histories)]
    return _document([_block("index", index), *runs], connect="'none'")


def served_page(start: str) -> str:
    """Return the page that gets all its data from the server. `start` identifies this start of the server."""
    return _document([_block("index", {"served": True, "start": start})], connect="'self'")


def _document(blocks: list[str], connect: str) -> str:
    style, script = ("\n".join(map(_read, names)) for names in (_STYLES, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; connect-src {connect}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    template = Template(_read("page.html"))
    return template.substitute(policy=policy, style=style, script=script, data="\n".join(blocks))


def _block(name: str, value: object) -> str:
    """Embed JSON in a script element. Each `<` is escaped, so that no text of a run can end the element."""
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="{name}">{text}</script>'


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
