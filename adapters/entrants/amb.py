"""Enter memagent in the Agent Memory Benchmark, as a provider that the benchmark's own command runs."""

import json
import textwrap
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from memory_bench import cli, dataset, llm, memory
from memory_bench.models import Document

from memagent.run import Source, Turn
from memagent.settings import Settings

from .base import Entrant, check_model
from .checkout import needing

_SOURCES: dict[str, Source] = {"user": "user", "assistant": "agent"}
_PIECE = 2000  # characters; a review clips a text that is much longer


class Provider(memory.MemoryProvider):  # type: ignore[misc]
    """memagent as one of the benchmark's memory providers.

    It reads neither a document's `id` nor its `context`, because in LongMemEval they name the gold sessions.
    """

    name = "memagent"
    description = "A memory agent keeps a bank of quoted facts and reminds of them; raw turns are searched."
    kind = "local"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def prepare(self, store_dir: Path, unit_ids: set[str] | None = None) -> None:
        store = str(store_dir.absolute() / "memagent.db")
        self._entrant = Entrant(self._settings.model_copy(update={"store": store}))

    def ingest(self, documents: list[Document]) -> None:
        for user_id in {document.user_id for document in documents}:
            self._entrant.forget(_scope(user_id))  # an earlier benchmark run may have used this store
        # Later values replace earlier ones, and LoCoMo lists its session 10 before its session 2.
        dated = all(document.timestamp for document in documents)
        for document in sorted(documents, key=lambda d: d.timestamp) if dated else documents:
            self._entrant.learn(_scope(document.user_id), _turns(document), when=document.timestamp or "")

    def retrieve(
        self, query: str, k: int = 10, user_id: str | None = None, query_timestamp: str | None = None
    ) -> tuple[list[Document], None]:
        found = self._entrant.recall(_scope(user_id), query, k)
        return [Document(f"memagent-{rank}", text, user_id) for rank, text in enumerate(found, 1)], None


def run(arguments: list[str], settings: Settings) -> None:
    """Check that all is ready, and then call the benchmark's `run` command with `arguments`."""
    parser = ArgumentParser("run", usage="%(prog)s ARGUMENTS, after --", allow_abbrev=False)
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--split", "-s", required=True)
    given = parser.parse_known_args(arguments)[0]
    check_model(settings)
    with needing("the benchmark's answering model"):
        llm.get_answer_llm()
    with needing("the benchmark's judge"):
        llm.get_judge_llm()
    with needing(f"the data set {given.dataset}"):
        if given.split in (data := dataset.get_dataset(given.dataset)).splits:
            data.load_documents(given.split, limit=1)
    memory.REGISTRY[Provider.name] = partial(Provider, settings)
    cli.app(["run", *arguments, "--memory", Provider.name], prog_name="omb")


def _scope(user_id: str | None) -> str:
    return f"amb/{user_id or ''}"


def _turns(document: Document) -> Iterator[Turn]:
    messages = document.messages or _json_in(document.content)
    if _all_have(messages, "role", "content"):
        for message in messages:
            yield Turn(_SOURCES.get(message["role"], "unknown"), message["content"])
    elif _all_have(messages, "speaker", "text"):  # two people, and no agent
        for message in messages:
            picture = f" [picture: {message['blip_caption']}]" if message.get("blip_caption") else ""
            yield Turn("user", f"{message['speaker']}: {message['text']}{picture}")
    else:
        for piece in textwrap.wrap(document.content, _PIECE, expand_tabs=False, replace_whitespace=False):
            yield Turn("unknown", piece)


def _json_in(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)


def _all_have(messages: Any, *fields: str) -> bool:
    return isinstance(messages, list) and all(
        isinstance(message, dict) and all(isinstance(message.get(field), str) for field in fields)
        for message in messages
    )
