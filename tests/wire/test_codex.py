"""Codex through the proxy. The requests have the shape of those that Codex 0.177.3 sends."""

import json

import pytest
from loopback import SILENT, Say, script, shell
from loops import REMINDING, TASK, Responses, plain, quick_client
from proxying import Proxied

TOOLS = [{"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]}]
ASK = "Summarise, in my own words."  # a user may replace Codex's prompt
SUMMARY = "I listed the files."


def user(text):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


OPENING = [
    {"type": "additional_tools", "role": "developer", "tools": TOOLS},
    {"type": "message", "role": "developer", "content": "You are Codex."},
    user("<environment_context>\n  <cwd>/work</cwd>\n</environment_context>"),
    user(TASK),
]


def ask(client, history, kind="turn", thread="one"):
    metadata = {"x-codex-turn-metadata": json.dumps({"request_kind": kind})}
    headers = metadata | {"session-id": "one", "thread-id": thread, "originator": "codex_exec"}
    headers |= {"x-openai-internal-codex-responses-lite": "true", "x-openai-internal-codex-residency": "us"}
    response = client.responses.create(
        model="gpt-6", input=history, extra_headers=headers, extra_body={"client_metadata": metadata}
    )
    calls = (item for item in response.output if item.type == "function_call")
    results = [{"type": "function_call_output", "call_id": c.call_id, "output": "Error: no"} for c in calls]
    return [*history, *map(plain, response.output), *results]


@pytest.fixture
def client(provider):
    with Proxied(provider.root, preset="standard") as proxy:
        yield quick_client(Responses, proxy)


@pytest.fixture
def run(provider, client, stored):
    """A step, a compaction, a new message from the user, and two more steps."""
    provider.agent = script(shell("ls"), Say(SUMMARY), then=shell("ls"))
    provider.memory = script(REMINDING, then=Say(calls=[SILENT]))
    ask(client, [*ask(client, OPENING), user(ASK)], "compaction")
    summary = user(f"Another language model started to solve this problem. Here is its summary:\n{SUMMARY}")
    ask(client, ask(client, [*OPENING, summary, user("Use pnpm.")]))
    (history,) = stored()
    return history.run


def test_a_compaction_keeps_the_run_and_each_turn_has_its_source(provider, run):
    said = [[(turn.source, turn.text) for turn in step.turns if turn.text] for step in run.steps]
    failure = [("tool", "Error: no")]
    assert run.task == TASK
    assert said == [failure, [("agent", SUMMARY), ("user", "Use pnpm.")], failure, []]
    assert provider.reminded == [3]


def test_a_memory_call_has_none_of_its_internal_headers_but_that_for_residency(provider, run):
    review = provider.reviews[0]
    internal = [name for name in review.headers if "codex" in name or name.endswith(("-id", "originator"))]
    assert internal == ["x-openai-internal-codex-residency"]
    assert "client_metadata" not in review.body
    assert "exec" in review.text


def test_a_sub_agent_has_a_run_of_its_own(client, stored):
    for thread in ("one", "two"):
        ask(client, OPENING, thread=thread)
    assert [history.run.name for history in stored()] == ["one", "two"]
