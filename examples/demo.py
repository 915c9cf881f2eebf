"""`make demo`: run one of the two loops beside this file, then print its timeline."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import anthropic
import openai
from workshop import TASK


def recorded_client() -> openai.OpenAI:
    """The real SDK, on a transport that answers with the recording's replies in turn."""
    replies = iter(json.loads(Path(__file__).with_name("recording.json").read_text()))

    http = import_module(openai.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0])  # httpx2 or httpx

    def answer(_request: object) -> object:
        return http.Response(200, json={"choices": [{"index": 0, "message": next(replies)}]})

    return openai.OpenAI(api_key="none", http_client=http.Client(transport=http.MockTransport(answer)))


def main() -> None:
    client: openai.OpenAI | anthropic.Anthropic
    if os.environ.get("OPENAI_API_KEY"):
        loop, client, model = "openai_loop", openai.OpenAI(), os.environ.get("DEMO_MODEL", "gpt-5.4-mini")
    elif os.environ.get("ANTHROPIC_API_KEY"):
        loop, client = "anthropic_loop", anthropic.Anthropic()
        model = os.environ.get("DEMO_MODEL", "claude-haiku-4-5")
    else:
        loop, client, model = "openai_loop", recorded_client(), "a recording"
        print(
            "No OPENAI_API_KEY or ANTHROPIC_API_KEY is set.\n"
            "The agent is a bundled, scripted recording, played through the real SDK, so its next reply\n"
            "after a stopped draft was written in advance.\n"
            "Unless MEMAGENT_MODEL names another, the memory agent is `rules`, the baseline with no model.\n"
        )
        os.environ.setdefault("MEMAGENT_MODEL", "rules")
    print(f"Running examples/{loop}.py with {model} as the agent.\n", flush=True)
    try:
        import_module(loop).solve(client, model, TASK)  # imported now: the decorator reads the environment
    except (openai.APIError, anthropic.APIError) as error:
        sys.exit(f"The agent's own call failed: {error}")
    sys.exit(subprocess.call([sys.executable, "-m", "memagent", "show", "last"]))


if __name__ == "__main__":
    main()
