"""Each entrant, driven by its benchmark's own code. All models are scripted, so this proves only plumbing.

Each test needs a checkout, and that benchmark's dependencies beside memagent: see docs/evaluation.md.
"""

import gzip
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from loopback import SILENT, TAG, Say, remind, save

DOCS = Path(__file__).parents[2] / "adapters/entrants/mempabench.md"
MOCK_MODULE = "import sys, unittest.mock; sys.modules[__name__] = unittest.mock.MagicMock()"


def checkout_of(name, *modules):
    path = os.environ.get(f"MEMAGENT_TEST_{name}") or pytest.skip(f"set MEMAGENT_TEST_{name} to a checkout")
    for module in modules:
        pytest.importorskip(module)
    if Path(path, ".env").exists():
        pytest.skip("the checkout has a .env, whose keys the benchmark would use")
    return Path(path)


def remembering(quote):
    """A memory model that saves the quote when it reads it in a step, and recalls it for each question."""

    def answer(seen):
        if "<step n=" not in seen.text:
            return Say(calls=[remind(f"Earlier: {quote}", "fact")])
        return Say(calls=[save("fact", quote, lasting=True) if quote in seen.text else SILENT])

    return answer


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_back(cli, file):
    return json.loads(cli("bench", "results", file, "--json").stdout)["metrics"]


def refused(done, provider, message):
    assert done.returncode == 1
    assert re.fullmatch(f"memagent: .*{message}.*\n", done.stderr)
    assert provider.requests == provider.reviews == []


@pytest.fixture(autouse=True)
def _loopback_only(_own_folder_and_no_keys, provider, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("STATE_BENCH_", "AZURE_", "OMB_", "GROQ_", "GEMINI_", "GOOGLE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MEMAGENT_MODEL", "openai:memory")
    monkeypatch.setenv("MEMAGENT_BASE_URL", provider.url)


@pytest.fixture
def state_bench(provider, monkeypatch, cli):
    checkout = checkout_of("STATE_BENCH", "azure.identity", "dotenv", "yaml")
    for role in ("AGENT", "EVAL"):
        for name, value in {"ENDPOINT": provider.root, "DEPLOYMENTS": role, "API_KEY": "none"}.items():
            monkeypatch.setenv(f"STATE_BENCH_{role}_{name}", value)
    splits = json.loads((checkout / "state_bench/domains/travel/splits/train_test.json").read_text())[
        "splits"
    ]

    def run(split="test", domain="travel"):
        theirs = ["--domain", domain, "--agent-model-name", "scripted", "--tasks", splits[split][0]]
        return cli("bench", "state-bench", checkout, "--out", "out", "--", *theirs)

    return run


def test_state_bench_runs_and_grades_a_task(state_bench, provider, cli):
    def others(seen):
        if seen.body["model"] == "AGENT":
            asked = "function_call_output" in seen.text
            return Say("Sorry.") if asked else Say(calls=[("retrieve_learnings", {"query": "cancel flight"})])
        verdict = {"details": [], "user_control": 3, "user_effort": 3, "response_density": 3}
        return Say(json.dumps(verdict) if "json_object" in seen.text else "[TASK_DONE]")

    provider.agent, provider.memory = others, remembering("Cancellation fee: $52")
    done = state_bench()
    assert done.returncode == 0, done.stderr
    (output,) = provider.requests[1].body["input"]
    learnings = json.loads(output["output"])["learnings"]
    assert len(learnings) == 3
    assert learnings[0].startswith(TAG)
    metrics = read_back(cli, "out/outputs/travel/metrics.json")
    assert (metrics["task_completion_pass@1"], metrics["mean_ux_score"]) == (0, 3)
    assert "task_completion_pass@1" in done.stdout

    provider.reviews.clear()
    assert state_bench().returncode == 0
    assert len(provider.reviews) == 1  # the question's; nothing is learned twice


def test_state_bench_spends_nothing_if_something_is_missing(state_bench, provider, monkeypatch):
    refused(state_bench("train"), provider, "only test tasks")
    refused(state_bench(domain="banking"), provider, "no train trajectories")
    monkeypatch.delenv("STATE_BENCH_EVAL_ENDPOINT")
    refused(state_bench(), provider, "STATE_BENCH_EVAL_ENDPOINT")
    monkeypatch.delenv("STATE_BENCH_EVAL_API_KEY")
    monkeypatch.setenv("PATH", "")
    refused(state_bench(), provider, "STATE_BENCH_EVAL_API_KEY")


@pytest.fixture
def amb(provider, monkeypatch, cli):
    checkout = checkout_of("AMB", "dotenv", "google.genai", "httpx", "rank_bm25")
    # It imports all rival providers at once, and they bring PyTorch. None of them is used.
    Path("rivals").mkdir()
    for rival in ("mem0", "qdrant_client", "sentence_transformers"):
        Path(f"rivals/{rival}.py").write_text(MOCK_MODULE)
    variables = {"OMB_ANSWER_LLM": "openai", "OMB_JUDGE_LLM": "openai", "OPENAI_BASE_URL": provider.url}
    variables |= {"OPENAI_API_KEY": "none", "GEMINI_API_KEY": "none", "LOCOMO_DATA_PATH": "locomo.json"}
    for name, value in (variables | {"PYTHONPATH": "rivals"}).items():
        monkeypatch.setenv(name, value)

    def exported(name):
        items = json.loads(gzip.decompress((checkout / f"data/locomo/locomo10/{name}.json.gz").read_bytes()))
        return [item for item in items if item["user_id"] == "conv-26"]

    sessions = {item["id"].partition("_")[2]: json.loads(item["content"]) for item in exported("documents")}
    sessions |= {f"{key}_date_time": f"1:56 pm on {key[8:]} May, 2023" for key in sessions}
    qa = [{"question": item["query"], "answer": "GOLD", "category": 1} for item in exported("queries")[:2]]
    Path("locomo.json").write_text(json.dumps([{"sample_id": "conv-26", "conversation": sessions, "qa": qa}]))
    return lambda: cli("bench", "amb", checkout, "--", "--dataset", "locomo", "--split", "locomo10")


def test_the_agent_memory_benchmark_runs_and_grades_questions(amb, provider, cli):
    def others(seen):
        verdict = {"correct": "support group" in seen.text, "reason": "scripted"}
        return Say(json.dumps(verdict if "GOLD" in seen.text else {"reasoning": "", "answer": "In May."}))

    provider.agent, provider.memory = others, remembering("I went to a LGBTQ support group yesterday")
    done = amb()
    assert done.returncode == 0, done.stderr
    file = Path("outputs/locomo/memagent/rag/locomo10.json")
    context = json.loads(file.read_text())["results"][0]["context"]
    assert TAG in context
    assert "[the user, 2023-05-01T13:56:00+00:00] Caroline: I went to a LGBTQ support group" in context
    assert read_back(cli, file)["accuracy"] == 0.5
    seen = "".join(review.text for review in provider.reviews)
    assert "GOLD" not in seen
    assert "conv-26" not in seen
    assert seen.index("place on 2023-05-02") < seen.index("place on 2023-05-10")


def test_the_agent_memory_benchmark_spends_nothing_if_something_is_missing(amb, provider, monkeypatch):
    Path("locomo.json").unlink()
    refused(amb(), provider, "the data set locomo is not ready")
    monkeypatch.delenv("OPENAI_API_KEY")
    refused(amb(), provider, "answering model is not ready")


def test_memoryarena_runs_and_grades_a_task(provider, monkeypatch, cli):
    checkout = checkout_of("MEMORYARENA", "datasets", "fastapi", "requests")
    variables = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none", "PYTHONPATH": str(checkout)}
    for name, value in (variables | {"HF_HUB_OFFLINE": "1", "HF_HOME": "hub"}).items():
        monkeypatch.setenv(name, value)
    data = Path("ZexueHe/memoryarena")  # a folder of this name stands in for the data set on the hub
    data.mkdir(parents=True)
    paper = {"paper_name": "p", "questions": ["Find gamma.", "Double gamma."], "answers": ["GOLD", "GOLD"]}
    (data / "test.jsonl").write_text(json.dumps(paper | {"backgrounds": ["", ""]}))
    provider.memory = remembering("gamma is 17")
    provider.agent = lambda seen: Say(
        ("yes" if "It is 34" in seen.text else "no")
        if "GOLD" in seen.text
        else ("It is 34" if TAG in seen.text else "gamma is 17")
    )
    with ExitStack() as stack:

        def start(*command, **more):
            server = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", *command], text=True, **more)
            )
            stack.callback(server.terminate)
            return server

        memory = start("memagent", "bench", "memoryarena", "--port", "0", stderr=subprocess.PIPE)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        start("uvicorn", "env.env_server:app", "--fd", str(listener.fileno()), pass_fds=[listener.fileno()])
        config = json.loads((checkout / "configs/formal_reasoning_configs/math_bm25.json").read_text())
        config["memory"] |= {
            "memory_system_name": "memagent",
            "base_url": memory.stderr.readline().split()[-1],
        }
        config["env"]["base_url"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        for part in (config["agent"], config["env"]["env_config"]):
            part |= {"backend": "openai", "base_url": provider.url}
        config["task_specific"]["dataset"]["hf_config"] = "default"
        config["output"]["json_output_dir"] = "out"
        Path("config.json").write_text(json.dumps(config))
        python(checkout / "run_math.py", "-c", "config.json")
    python(checkout / "env/env_systems/formal_reasoning_env/eval.py", "config.json")
    metrics = read_back(cli, "out/memagent/all_results.json")
    assert (metrics["overall_average_passrate"], metrics["avg_progress_score"]) == (1, 0.5)
    assert not any("GOLD" in review.text for review in provider.reviews)


MEMPABENCH_SESSION = """
import asyncio, datetime, os, shutil
from pathlib import Path
from harness.checkpoint import LOCAL_MEMORY_CONDITIONS
from harness.memory_runtime import MemoryRuntime
from memory.adapter import MemoryAdapter
from memory.event_writer import write_visible_memory_event
from memory.registry import default_registry
from memory.scope import MemoryRetrievalBudget, RetrieveRequest

async def start(workspace, mode):
    adapter = default_registry().create("memagent", workspace=Path(workspace))
    runtime = MemoryRuntime(adapter, run_id=workspace, persona_id="a")
    assert isinstance(adapter, MemoryAdapter) and runtime.capabilities.supports_restore
    await runtime.apply_mode(mode)
    return runtime

async def say(runtime, text):
    result = {"role": "tool", "name": "shop", "tool_call_id": "1", "content": "Green tea is sold out."}
    messages = [{"role": "user", "content": text}, result, {"role": "assistant", "content": "Noted."}]
    ids = dict.fromkeys(["run_id", "persona_id", "agent_id", "session_id", "turn_id", "event_id"], "a")
    receipt = await write_visible_memory_event(
        adapter=runtime.adapter, messages=messages, timestamp=datetime.datetime(2026, 3, 2), **ids
    )
    return receipt.status.value

async def ask(runtime, **budget):
    request = RetrieveRequest("Order tea", runtime.scope, "s", MemoryRetrievalBudget(**budget))
    return runtime.adapter.format_context(await runtime.adapter.retrieve(request))

async def main():
    assert "memagent" in LOCAL_MEMORY_CONDITIONS
    main = await start("main", "read_write")
    assert await say(main, "Order tea without asking me.") == "committed"
    await main.await_checkpoint_ready(5)
    assert not [name for name in os.listdir("main/memagent") if name.endswith("-wal")]
    shutil.copytree("main", "branch")
    await say(main, "Order tea, but later.")
    probe = await start("branch", "read_only")
    assert await say(probe, "Order tea in the probe.") == "skipped_read_only"
    assert await ask(probe, max_tokens=1) == ""
    print(await ask(probe))
    await main.adapter.reset_scope(main.scope)
    assert await ask(main) == ""
    await say(main, "Order tea afresh.")
    assert "afresh" in await ask(main)

asyncio.run(main())
"""


def test_mempabench_with_the_documented_edit_writes_and_a_probe_reads_its_cut_point(provider, monkeypatch):
    checkout = checkout_of("MEMPABENCH")
    for folder in ("harness", "memory", "scripts"):
        shutil.copytree(checkout / folder, Path("edited", folder))
    edits = re.findall(r"```python\n# (\S+\.py), above `(.+?)`\n(.+?)```", DOCS.read_text(), re.DOTALL)
    assert len(edits) == 5
    for name, anchor, lines in edits:
        file = Path("edited", name)
        text, count = re.subn(f"(?m)^(?= *{re.escape(anchor)})", lines, file.read_text())
        assert count == 1, name
        compile(text, name, "exec")
        file.write_text(text)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(["edited", str(checkout)]))
    provider.memory = remembering("without asking me")
    context = python("-c", MEMPABENCH_SESSION)
    assert context.startswith(TAG)
    assert "[the user, 2026-03-02] Order tea without asking me." in context
    assert re.search(r"\[tool output, 2026-03-02\] \[tool_result .*\] Green tea is sold out", context)
    assert "later" not in context
    assert "probe" not in context
