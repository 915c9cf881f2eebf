"""Enter memagent in MemPABench. The store is in the agent's workspace, so that checkpoints include it."""

import time
from collections.abc import Callable, Iterator
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, TypeVar

from memory import results
from memory.adapter import PromptHistoryEvictionPolicy
from memory.scope import AdapterMode

from memagent._support.lifecycle import off_loop
from memagent._support.tokens import count_tokens
from memagent.run import Source, Turn
from memagent.settings import Settings

from .base import Entrant

T = TypeVar("T")

_SCOPE = "mempabench"  # a workspace has one user, and a probe may read it under another run's id
_AT_ONCE = results.ConsistencyModel.immediate
_SOURCES: dict[str, Source] = {"user": "user", "environment_event": "unknown", "third_party": "unknown"}
_SOURCES |= {"tool_result": "tool", "ix_result": "tool", "subagent_result": "tool"}


class Adapter:
    """memagent as MemPABench's `MemoryAdapter`. Its settings come from the MEMAGENT_* variables."""

    backend_name = "memagent"
    prompt_history_eviction_policy = PromptHistoryEvictionPolicy.after_adapter_commit

    def __init__(self, workspace: Path) -> None:
        self._settings = Settings.load(store=Path(workspace, "memagent", "store.db"))
        self._entrant = Entrant(self._settings)
        self._mode = AdapterMode()

    async def setup_scope(self, scope: Any) -> None:
        """Do nothing, since each workspace has its own store with one scope."""

    async def set_mode(self, mode: Any) -> Any:
        before, self._mode = self._mode, mode
        return results.ModeReceipt(mode, before)

    async def record_event(self, event: Any) -> Any:
        if self._mode.read_only:
            return results.WriteReceipt(results.WriteStatus.skipped_read_only)
        # A day is one run: "just do it!" means nothing without the turn before it.
        day = event.timestamp.date().isoformat()
        run = await self._do(lambda: self._entrant.learn(_SCOPE, _turns(event), when=day, name=day))
        return results.WriteReceipt(results.WriteStatus.committed, [run])

    async def retrieve(self, request: Any) -> Any:
        started, budget = time.monotonic(), request.budget
        limit = 10 if budget.max_items is None else budget.max_items
        found = await self._do(lambda: self._entrant.recall(_SCOPE, request.query, limit))
        if budget.max_tokens is not None:
            found = found[: sum(total <= budget.max_tokens for total in accumulate(map(count_tokens, found)))]
        latency = 1000 * (time.monotonic() - started)
        trace = results.Trace(
            self.backend_name, request.scope, "retrieve", [], latency, _AT_ONCE, retrieved_count=len(found)
        )
        return results.RetrieveResult([{"content": text} for text in found], trace)

    def format_context(self, result: Any) -> str:
        return "\n".join(item["content"] for item in result.raw)

    async def reset_scope(self, scope: Any) -> Any:
        if self._mode.read_only:
            raise PermissionError("the memory is read-only")
        await self._do(lambda: self._entrant.forget(_SCOPE))
        self._entrant = Entrant(self._settings)  # the old one still holds today's run
        return results.ResetReceipt(scope)

    async def health(self) -> Any:
        status = results.HealthStatus
        failing = self._entrant.sidecar.store.failing
        return results.BackendHealth(
            status.unavailable if failing else status.ok, self.backend_name, 0.0, _AT_ONCE
        )

    async def _do(self, work: Callable[[], T]) -> T:
        def and_rest() -> T:
            try:
                return work()
            finally:  # a checkpoint may copy the folder at any time now, so leave one closed file in it
                self._entrant.sidecar.store.flush()
                self._entrant.sidecar.store.database.close()

        return await off_loop(and_rest)


def _turns(event: Any) -> Iterator[Turn]:
    if not event.items:
        for message in event.messages:
            yield Turn("user" if message["role"] == "user" else "agent", message["content"])
    for source, items in groupby(event.items, _source):
        yield Turn(source, "\n".join(map(_text, items)))


def _source(item: Any) -> Source:
    return _SOURCES.get(item.kind, "agent")


def _text(item: Any) -> str:
    if item.kind in ("user", "assistant"):
        return str(item.body)
    return (
        f"[{' '.join([item.kind, *(f'{name}={value}' for name, value in item.attrs.items())])}] {item.body}"
    )
