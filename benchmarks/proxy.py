"""Our proxy against LiteLLM's, each one process on the same upstream. Ours reviews and stores every step."""

import asyncio
import json
import os
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp

from . import upstream
from .figures import ROOT, Figure, Unavailable
from .loops import chat_append, opening

LITELLM = "1.108.22"
KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM does not start without one
RUNS, STEPS = 200, 8


def measure() -> Iterator[Figure]:
    litellm = _litellm()
    with upstream.running() as root, tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "litellm.yaml")
        model = {"model": "openai/m", "api_base": f"{root}/v1", "api_key": "none"}
        config.write_text(json.dumps({"model_list": [{"model_name": "m", "litellm_params": model}]}))
        direct = asyncio.run(_load(root))[0]
        with _serving(
            [litellm, "--config", str(config), "--host", "127.0.0.1", "--telemetry", "False"]
        ) as url:
            their_delay, their_rate = asyncio.run(_load(url))
        ours = [
            sys.executable,
            "-m",
            "memagent",
            "serve",
            "--upstream",
            root,
            "--model",
            "rules",
            "--store",
            f"{folder}/s.db",
        ]
        for what, flags in (("no review due", ["--every", "1000000"]), ("`rules` at every step", [])):
            with _serving(ours + flags) as url:
                delay, rate = asyncio.run(_load(url))
            note = f"against LiteLLM {LITELLM}"
            yield Figure(f"proxy delay, {what}", delay - direct, their_delay - direct, "ms", 1 / 3, note=note)
            yield Figure(
                f"proxy rate, {RUNS} runs, {what}", rate, their_rate, "/s", 3, at_least=True, note=note
            )


def _litellm() -> str:
    environment, uv = ROOT / ".venv-litellm", [sys.executable, "-m", "uv", "-q"]
    steps = [["venv", "--allow-existing", "--python", sys.executable, str(environment)]]
    steps.append(["pip", "install", "--python", str(environment), f"litellm[proxy]=={LITELLM}"])
    if any(subprocess.call(uv + step) for step in steps):
        raise Unavailable(f"LiteLLM {LITELLM} could not be installed")
    return str(environment / "bin/litellm")


@contextmanager
def _serving(command: list[str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOG": "ERROR",
        "LITELLM_MASTER_KEY": KEY,
    }
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [*command, "--port", str(port)], env=environment, stdout=quiet, stderr=quiet
    ) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            else:
                raise Unavailable(f"{command[0]} stopped with status {process.returncode}")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


async def _load(url: str) -> tuple[float, float]:
    """The median milliseconds of a request on its own, and the requests a second of many runs at once."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        raise_for_status=True,
        headers={"authorization": f"Bearer {KEY}"},
    ) as session:

        async def run(pause: float = 0.0) -> list[float]:
            messages, times = opening(), []
            for _ in range(STEPS):
                body = {"model": "m", "messages": messages, "tools": upstream.TOOLS}
                started = time.perf_counter()
                async with session.post(f"{url}/v1/chat/completions", json=body) as response:
                    reply = (await response.json())["choices"][0]["message"]
                times.append(time.perf_counter() - started)
                chat_append(messages, reply)
                await asyncio.sleep(pause)
            return times

        await run(0.3)
        alone = [seconds for _ in range(25) for seconds in await run(0.01)]
        started = time.perf_counter()
        await asyncio.gather(*(run() for _ in range(RUNS)))
        return statistics.median(alone) * 1000, RUNS * STEPS / (time.perf_counter() - started)
