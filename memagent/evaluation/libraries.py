"""Rivals that run another project's real memory library: Mem0 and MemOS. Each is imported only when used."""

import logging
import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from typing import Any

from .._support import prices
from .._support.usage import Usage
from ..memory.agent import Answer, Question
from ..memory.evidence import full_text
from ..models.endpoint import Endpoint
from ..models.openai import ChatApi
from ..settings import Settings
from ..wire.shapes import Json
from .rivals import Rival, newest, speak

_TOP = 5
_USER = {"user_id": "agent"}


class Library(Rival):
    """Each step is added to the library, and what it finds for the newest is the reminder."""

    def __init__(self, name: str, settings: Settings) -> None:
        from ..store import embedding

        super().__init__()
        self.name, self.endpoint, self._spent = f"{name}:{settings.model}", Endpoint.of(settings), Usage()
        self._embedder = embedding.load(str(settings.embedder))  # the one that the other rivals have
        self.dimensions = len(self.embed(["a"])[0])

    def add(self, messages: list[Json]) -> None:
        raise NotImplementedError

    def search(self, query: str, most: int) -> list[str]:
        raise NotImplementedError

    def update(self, question: Question) -> Answer:
        turns = (turn for turn in question.new_turns if turn.source != "system")
        self.add(
            [{"role": "assistant" if t.source == "agent" else "user", "content": full_text(t)} for t in turns]
        )
        spent, self._spent = self._spent, Usage()
        return Answer([], spent)

    def decide(self, question: Question) -> Answer:
        return speak("\n".join(self.search(newest(question), _TOP)))

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        vectors: list[list[float]] = self._embedder.embed(texts).tolist() if texts else []
        return vectors

    def meter(self, response: Any) -> None:
        """Count a completion that the library got from its own client."""
        usage, endpoint = ChatApi().completion(response.to_dict()).usage, self.endpoint
        self._spent += replace(
            usage, cost=prices.price(usage, "openai", endpoint.name, endpoint.server or "")
        )


class Mem0(Library):
    def __init__(self, settings: Settings) -> None:
        os.environ.setdefault("MEM0_TELEMETRY", "False")
        if "MEM0_DIR" not in os.environ:
            os.environ["MEM0_DIR"] = tempfile.mkdtemp(prefix="mem0-")
        from mem0 import Memory

        super().__init__("mem0", settings)
        llm = {
            "model": self.endpoint.name,
            "api_key": self.endpoint.key or "none",
            "openai_base_url": self.endpoint.server,
            "response_callback": lambda _llm, response, _params: self.meter(response),
        }
        vectors = {"path": ":memory:", "embedding_model_dims": self.dimensions}
        self._memory: Any = Memory.from_config(
            {
                "llm": {"provider": "openai", "config": llm},
                "embedder": {"provider": "openai", "config": {"api_key": "none"}},  # replaced below
                "vector_store": {"provider": "qdrant", "config": vectors},
                "history_db_path": ":memory:",
            }
        )
        self._memory.embedding_model = SimpleNamespace(
            embed=lambda text, *_: self.embed([text])[0], embed_batch=lambda texts, *_: self.embed(texts)
        )

    def add(self, messages: list[Json]) -> None:
        self._memory.add(messages, **_USER)

    def search(self, query: str, most: int) -> list[str]:
        return _texts(self._memory.search(query, top_k=most, filters=_USER))

    def kept(self) -> str:
        return "\n".join(_texts(self._memory.get_all(filters=_USER, top_k=10_000)))


def _texts(found: Any) -> list[str]:
    return [hit["memory"] for hit in found["results"]]


class MemOS(Library):
    """Runs MemOS's general textual memory. Its tree memory needs a graph database server."""

    def __init__(self, settings: Settings) -> None:
        _import_quietly()
        from memos.configs.memory import GeneralTextMemoryConfig
        from memos.llms.openai import OpenAILLM
        from memos.memories.textual.general import GeneralTextMemory

        super().__init__("memos", settings)
        llm = {"model_name_or_path": self.endpoint.name, "api_key": self.endpoint.key or "none"}
        llm |= {"api_base": self.endpoint.server} if self.endpoint.server else {}
        self._folder = tempfile.TemporaryDirectory(prefix="memos-", ignore_cleanup_errors=True)
        vectors = {"collection_name": "trial", "path": self._folder.name, "distance_metric": "cosine"}
        replaced = {"provider": "openai", "model_name_or_path": "none", "api_key": "none"}
        config = GeneralTextMemoryConfig(
            extractor_llm={"backend": "openai", "config": llm},
            vector_db={"backend": "qdrant", "config": vectors | {"vector_dimension": self.dimensions}},
            embedder={"backend": "universal_api", "config": replaced},
        )
        self._memory: Any = GeneralTextMemory(config)
        self._memory.embedder = SimpleNamespace(embed=self.embed)
        # Its factory hands every trial the same client, and each must count its own calls.
        self._memory.extractor_llm = own = OpenAILLM(config.extractor_llm.config)
        create = own.client.chat.completions.create

        def metered(**request: Any) -> Any:
            self.meter(response := create(**request))
            return response

        own.client.chat.completions.create = metered

    def add(self, messages: list[Json]) -> None:
        if extracted := self._memory.extract(messages):  # it raises if asked to add nothing
            self._memory.add(extracted)

    def search(self, query: str, most: int) -> list[str]:
        return [item.memory for item in self._memory.search(query, top_k=most)]

    def kept(self) -> str:
        return "\n".join(item.memory for item in self._memory.get_all())


@cache
def _import_quietly() -> None:
    """Importing it makes a folder in the working directory, and sends all logging to standard output."""
    if "MEMOS_BASE_PATH" not in os.environ:
        os.environ["MEMOS_BASE_PATH"] = tempfile.mkdtemp(prefix="memos-")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    logging.disable(logging.WARNING)
    try:
        import memos  # noqa: F401
    finally:
        logging.disable(logging.NOTSET)
        root.handlers, root.level = handlers, level
    logging.getLogger("memos").setLevel(logging.ERROR)
    # Both are about its own set-up.
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings|Payload indexes have no effect")
