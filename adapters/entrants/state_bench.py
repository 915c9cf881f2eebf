"""STATE-Bench's Agent Learning Track: learn the train trajectories, and answer `retrieve_learnings`."""

import json
import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, ClassVar

from dotenv import load_dotenv
from state_bench.agents.state_bench import StateBenchAgent
from state_bench.client import build_llm_client, build_user_sim_client
from state_bench.scripts import compute_metrics, run_batch

from memagent._support.text import decode_text
from memagent.errors import MemagentError
from memagent.run import Call, Turn
from memagent.settings import Settings

from .base import Entrant
from .checkout import needing

Track = Callable[[list[Path]], Iterable[Path]]


class MemagentAgent(StateBenchAgent):  # type: ignore[misc]
    """STATE-Bench's agent with memagent. It never reads `runtime_context`, which holds the gold answers."""

    entrant: ClassVar[Entrant]
    scope: ClassVar[str]

    def retrieve_learnings(self, query: str, top_k: int = 3) -> list[str]:
        return self.entrant.recall(self.scope, query, top_k)


def run(checkout: Path, out: Path, arguments: list[str], settings: Settings, track: Track) -> Path | None:
    """Learn the train trajectories, and then call STATE-Bench's `run_batch` with `arguments` in `out`.

    Return the file of metrics, or None with `--no-score`.
    """
    load_dotenv(checkout / ".env")
    given = _parsed(arguments)
    folder = checkout / "datasets/train_task_trajectories" / given.domain
    if not (files := sorted(folder.glob("*.json"))):
        raise MemagentError(f"there are no train trajectories in {folder}")
    if given.split != "test" or {file.stem for file in files} & set(given.tasks.replace(",", " ").split()):
        raise MemagentError("memagent learns from the train tasks, so only test tasks can be run")
    _check_clients(given)
    try:
        (out / "agents").mkdir(parents=True, exist_ok=True)  # STATE-Bench loads agents from here
        (out / "agents/memagent_agent.py").write_text(f"from {__name__} import MemagentAgent\n")
    except OSError as error:
        raise MemagentError(f"cannot write to {out}: {error.strerror}") from None

    entrant = MemagentAgent.entrant = Entrant(settings)
    scope = MemagentAgent.scope = f"state-bench/{given.domain}/{settings.model}"
    for file in track(files):
        with needing(f"the train trajectory {file}"):
            turns = list(_turns(json.loads(decode_text(file.read_bytes()))["conversation"]))
        entrant.learn_once(scope, file.stem, turns)

    results = given.output_dir or f"outputs/{given.domain}"
    with chdir(out):
        split = [] if given.tasks else ["--split", "test"]
        _call(run_batch.main, *arguments, *split, "--agent-class", MemagentAgent.__name__)
        if given.no_score:
            return None
        runs = ["--num-runs", given.num_runs, "--num-runs-idx-start", given.num_runs_idx_start]
        runs += ["--split", "test", *(["--ignore-missing-runs"] if given.tasks else [])]
        with needing("STATE-Bench's result"):
            _call(compute_metrics.main, "--domain", given.domain, "--results-dir", results, *runs)
    return out / results / "metrics.json"


def _parsed(arguments: list[str]) -> Namespace:
    """Parse those of `run_batch`'s arguments that we need too."""
    parser = ArgumentParser("run_batch", usage="%(prog)s ARGUMENTS, after --", allow_abbrev=False)
    parser.add_argument("--domain", required=True)
    parser.add_argument("--agent-model-name", required=True)
    parser.add_argument("--no-score", action="store_true")
    defaults = {"tasks": "", "split": "test", "output-dir": "", "num-runs": "1", "num-runs-idx-start": "1"}
    defaults["agent-provider"] = os.getenv("STATE_BENCH_AGENT_PROVIDER", "azure_openai")
    defaults["agent-api-key-var"] = os.getenv("STATE_BENCH_AGENT_API_KEY_VAR", "STATE_BENCH_AGENT_API_KEY")
    for flag, default in defaults.items():
        parser.add_argument(f"--{flag}", default=default)
    return parser.parse_known_args(arguments)[0]


def _check_clients(given: Namespace) -> None:
    # With no key, STATE-Bench looks for an Azure login, and only fails once the first task has begun.
    logins = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_TOKEN", "AZURE_CLIENT_ID")
    keys = ["STATE_BENCH_EVAL_API_KEY", *[given.agent_api_key_var] * (given.agent_provider != "openai")]
    for key in keys:
        if not (any(map(os.getenv, (key, *logins))) or shutil.which("az")):
            raise MemagentError(f"STATE-Bench needs a key: set {key}, or log in to Azure")
    with needing("STATE-Bench's agent"):
        build_llm_client(provider=given.agent_provider, api_key_var=given.agent_api_key_var)
    with needing("STATE-Bench's simulated user and judge"):
        build_user_sim_client()


def _call(main: Callable[[], None], *arguments: str) -> None:
    sys.argv[1:] = arguments
    main()


def _turns(conversation: list[dict[str, Any]]) -> Iterator[Turn]:
    for message in conversation:
        for call in message.get("tool_calls") or ():
            yield Turn("agent", "", (Call.of(call["name"], call["arguments"]),))
            yield Turn("tool", json.dumps(call["result"], ensure_ascii=False))
        # Other customers said these things. With the source `user`, they would be recalled as the present
        # customer's orders.
        role, text = message["role"], message["content"] or ""
        yield Turn("system" if role == "system" else "agent" if role == "assistant" else "unknown", text)
