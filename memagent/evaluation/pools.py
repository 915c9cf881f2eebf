"""Where trials run: in local threads, since they mostly wait for a model, or on a Ray cluster."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from ..errors import MemagentError
from .plan import Key, Plan
from .trial import Trial, play


class Pool(Protocol):
    def submit(self, plan: Plan, key: Key) -> Future[Trial]:
        """The future raises only if the worker was lost: a trial's own crash is in its row."""

    def close(self) -> None: ...


class Threads:
    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(workers, "memagent-trial")

    def submit(self, plan: Plan, key: Key) -> Future[Trial]:
        return self._threads.submit(play, plan, key)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Cluster:
    """Each node needs memagent, the keys, and a user's suite at the same path."""

    def __init__(self, address: str) -> None:
        import ray

        self._ray: Any = ray
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise MemagentError(f"cannot join the Ray cluster at {address}: {error}") from None
        self._play = self._ray.remote(max_retries=0)(
            play
        )  # the runner retries, so that it can mark the trial

    def submit(self, plan: Plan, key: Key) -> Future[Trial]:
        future: Future[Trial] = self._play.remote(plan, key).future()
        return future

    def close(self) -> None:
        self._ray.shutdown()
