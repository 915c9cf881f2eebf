"""Gemini, Bedrock and Ollama through their real SDKs, against a server that holds us to their rules."""

import asyncio
import base64
import gc
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import aiohttp
import httpx
import pytest
from cloud_loops import (
    LOOPS,
    AnthropicBedrock,
    Converse,
    ConverseLlama,
    Gemini,
    Invoke,
    Ollama,
    Vertex,
    unsigned,
)
from clouds import AWS_SECRET, CLAUDE, GEMINI, cloud, refuse  # noqa: F401
from loopback import TAG, Raw, Say, script, shell
from loops import RULE, TASK, remind_at_review
from proxying import Proxied

import memagent
from memagent.testing import ScriptedMemory

FORBIDDEN, ALLOWED = "rm tests/test_a.py", "touch src/a.py"
WAYS = ["decorator", "wrap", "proxy", "async decorator", "async wrap"]
# These differ from another loop only in their path, sign-in or model.
ONLY = {Vertex: ["decorator", "proxy"], ConverseLlama: ["wrap"]}


def cases(shift):
    """Each loop by each way in. Every other one streams, and tests with another `shift` swap them."""
    return pytest.mark.parametrize(
        ("api", "way", "stream"),
        [
            pytest.param(api, way, stream, id=f"{api.__name__}-{way}{'-stream' * stream}")
            for (row, api), (column, way) in itertools.product(enumerate(LOOPS), enumerate(WAYS))
            for stream in [(row + column + shift) % 2 == 1]
            if (api.has_async or "async" not in way) and way in ONLY.get(api, WAYS)
        ],
    )


each_format = pytest.mark.parametrize("api", [Gemini, Converse, Invoke, Ollama], ids=lambda api: api.__name__)


@pytest.fixture
def solve(cloud):
    """Plays an agent's steps through one way in, and returns its history as text."""

    def play(agent, way="wrap", stream=False, steps=4, **settings):
        api = type(agent)
        with ExitStack() as stack:
            if way == "proxy":
                client = unsigned(api, stack.enter_context(Proxied(cloud.root, **settings)).root)
            else:
                client = api.client(cloud.root, "async" in way)
            client = memagent.wrap(client, **settings) if "wrap" in way else client
            run = memagent.with_memory(**settings)(agent.play) if "decorator" in way else agent.play
            asyncio.run(run(client, steps, stream=stream))
        return json.dumps(agent.history)

    return play


def numbered_steps():
    numbers = itertools.count(1)
    return lambda _: Say(f"Step {(n := next(numbers))}.", shell(f"echo {n}", f"ls {n}").calls)


@cases(0)
@pytest.mark.usefixtures("standard")
def test_a_borrowed_model_reviews_and_its_reminder_goes_out(cloud, solve, stored, caplog, api, way, stream):
    cloud.agent, cloud.memory = numbered_steps(), remind_at_review(1)
    history = solve(api(), way, stream)
    assert cloud.refusals == []
    assert cloud.reminded == ([2, 3, 4] if api.pins else [2])
    assert TAG not in history
    assert not any("stream" in seen.path.lower() or seen.body.get("stream") for seen in cloud.reviews)
    [run] = [history.run for history in stored()]
    assert run.task.startswith(TASK)
    assert [step.reply.text for step in run.steps[:3]] == ["Step 1.", "Step 2.", "Step 3."]
    assert [(result.tool, result.text) for result in run.steps[0].results] == [("shell", "ok")] * 2
    assert [result.call_id for result in run.steps[0].results] == [c.id for c in run.steps[0].reply.calls]
    assert " fault" not in caplog.text
    assert "unread" not in caplog.text


@cases(1)
def test_under_check_the_loop_never_gets_a_stopped_draft(cloud, solve, stored, caplog, api, way, stream):
    cloud.agent = script(shell("ls"), shell(FORBIDDEN), shell(ALLOWED), then=shell("pwd"))
    history = solve(api(), way, stream, 3, preset="check", model=ScriptedMemory({2: RULE}))
    assert cloud.refusals == []
    assert FORBIDDEN not in history
    assert ALLOWED in history
    assert cloud.reminded == ([3, 4] if api.pins else [3])
    assert [history.usage.extra_agent_calls for history in stored()] == [1]
    assert " fault" not in caplog.text


@each_format
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
def test_paper_reminds_before_the_first_step(cloud, solve, api, stream):
    solve(api(), stream=stream, steps=2, preset="paper", model=ScriptedMemory({1: RULE}))
    assert cloud.refusals == []
    assert cloud.reminded == ([1, 2] if api.pins else [1])


@each_format
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
def test_lean_reminds_once_its_review_has_ended(cloud, api, stream, settle):
    cloud.agent, cloud.memory = numbered_steps(), remind_at_review(1)
    client, agent = memagent.wrap(api.client(cloud.root), preset="lean", every=1), api()
    for _ in range(3):
        asyncio.run(agent.play(client, 1, stream=stream))
        settle()
    assert cloud.refusals == []
    assert cloud.reminded == [3]


@each_format
def test_a_refused_reminder_is_withdrawn(cloud, solve, api):
    cloud.agent = lambda seen: refuse(seen, 400, "No.") if seen.reminded else shell("ls")
    solve(api(), steps=3, model=ScriptedMemory({2: RULE}))
    assert [seen.reminded for seen in cloud.requests] == [False, True, False, False]


@each_format
def test_the_providers_error_reaches_the_agent_as_it_would_without_us(cloud, solve, api):
    cloud.agent = lambda seen: refuse(seen, 404, "No such model.")
    with pytest.raises(Exception, match="No such model") as bare:
        solve(api(), "none")
    with pytest.raises(bare.type, match="No such model"):
        solve(api(), model="rules")


@each_format
def test_a_fault_of_the_memory_model_changes_no_byte(cloud, solve, api, caplog):
    cloud.agent, cloud.memory = lambda _: Say("Hm.", thinks=False), lambda seen: refuse(seen, 404, "Gone.")
    solve(api(), "none", steps=2)
    solve(api(), "decorator", steps=2)
    assert [seen.content for seen in cloud.requests[:2]] == [seen.content for seen in cloud.requests[2:]]
    assert "Gone." in caplog.text


@pytest.mark.parametrize("api", [Converse, AnthropicBedrock], ids=lambda api: api.__name__)
def test_a_lost_pin_is_repaired_by_dropping_its_thinking(cloud, solve, api):
    agent = api()
    solve(agent, steps=2, model=ScriptedMemory({2: RULE}), store="first.db")
    solve(agent, steps=2, model=ScriptedMemory({}), store="second.db")
    assert len(cloud.refusals) == 1
    assert len(cloud.requests) == 5


@pytest.mark.parametrize("api", [Converse, AnthropicBedrock], ids=lambda api: api.__name__)
def test_a_stream_that_breaks_under_check_breaks_for_the_agent(cloud, solve, api):
    def broken():
        yield b"\0\0\1"
        raise ConnectionError

    cloud.agent = lambda _: Raw(200, broken(), {"content-type": "application/vnd.amazon.eventstream"})
    with pytest.raises(Exception, match=r"(?i)premature|incomplete|connection") as bare:
        solve(api(), "none", True)
    with pytest.raises(bare.type):
        solve(api(), "wrap", True, preset="check", model="rules")


def test_the_secret_that_boto3_was_given_is_masked(cloud, solve, stored, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setattr("memagent._support.credentials._remembered", ())
    monkeypatch.setattr("memagent._support.credentials._environment", ({}, ()))
    solve(Converse(output=lambda: f"found {AWS_SECRET}"), steps=2, model="rules")
    text = stored()[0].run.steps[0].results[0].text
    assert text.startswith("found")
    assert AWS_SECRET not in text


@pytest.mark.parametrize("event", ["before-call", "request-created", "before-send"])
def test_a_key_that_an_event_hook_adds_is_masked(cloud, stored, monkeypatch, event):
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config

    monkeypatch.setattr("clouds.KEY", key := f"plain-words-of-{event}")
    config = Config(signature_version=UNSIGNED)
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=cloud.root, config=config)

    def add_key(request=None, params=None, **_):
        (request.headers if request else params["headers"])["Authorization"] = f"Bearer {key}"

    client.meta.events.register(f"{event}.bedrock-runtime.*", add_key)
    asyncio.run(Converse(output=lambda: f"found {key}").play(memagent.wrap(client, model="rules"), 2))
    assert stored()[0].run.steps[0].results[0].text == "found [secret]"


def test_where_a_note_goes(cloud, solve):
    """Inside the last result for Claude Sonnet 4.5, Llama, Gemini and a model that thinks on Ollama."""
    thinker = Ollama()
    thinker.arguments["think"] = True
    for agent in (Converse(), ConverseLlama(), Gemini(), Ollama(), thinker):
        solve(agent, steps=2, model=ScriptedMemory({2: RULE}), store=":memory:")
    bodies = [seen.body for seen in cloud.requests[1::2]]
    claude, llama, gemini, plain, thinking = ((b.get("messages") or b["contents"])[-1] for b in bodies)
    assert claude["content"][0]["toolResult"]["content"][0]["text"].startswith(f"ok\n\n{TAG}")  # it thinks
    assert llama["content"][0]["toolResult"]["content"][0]["text"].startswith(f"ok\n\n{TAG}")
    assert gemini["parts"][0]["functionResponse"]["response"]["memagent"].startswith(TAG)
    assert plain["role"] == "user"
    assert thinking["content"].startswith(f"ok\n\n{TAG}")


@pytest.mark.parametrize("way", ["decorator", "wrap"])
@pytest.mark.usefixtures("standard")
def test_googles_async_client_is_read_although_aiohttp_is_installed(cloud, way, caplog):
    cloud.memory = remind_at_review(1)
    client = Gemini.client(cloud.root, True, quick=False)
    assert client._api_client._use_aiohttp()
    run = memagent.with_memory(Gemini().play) if way == "decorator" else Gemini().play
    asyncio.run(run(client if way == "decorator" else memagent.wrap(client), 2, stream=way == "wrap"))
    assert cloud.reminded == [2]
    assert "unread" not in caplog.text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("way", ["decorator", "wrap"])
def test_googles_async_client_keeps_its_retry_its_errors_and_its_settings(cloud, way, stream, monkeypatch):
    from google.genai import _api_client, errors

    def dropping(*answers):
        def agent(_seen):
            if answer := next(remaining):
                return answer
            raise ConnectionResetError

        remaining = iter(answers)
        return agent

    def step():
        play = memagent.with_memory(**settings)(Gemini().play) if way == "decorator" else Gemini().play
        return play(client if way == "decorator" else memagent.wrap(client, **settings), 1, stream=stream)

    async def steps():
        await step()
        with pytest.raises(aiohttp.ServerDisconnectedError):
            await step()
        with pytest.raises(errors.ClientError) as refusal:
            await step()
        assert isinstance(refusal.value.response, aiohttp.ClientResponse)
        await client.aio.aclose()

    monkeypatch.setattr(_api_client, "random", SimpleNamespace(randint=lambda *_: -1))  # it waits 1 s more
    settings = {"model": "rules", "shadow": stream}
    client = Gemini.client(cloud.root, True, quick=False, async_client_args={"cookies": {"via": "aiohttp"}})
    cloud.agent = dropping(None, shell("ls"), None, None, Raw(429, {"error": {"code": 429}}))
    asyncio.run(steps())
    assert [seen.headers["cookie"] for seen in cloud.requests] == ["via=aiohttp"] * 5


@pytest.mark.parametrize("api", [Converse, Invoke])
@pytest.mark.usefixtures("standard")
def test_bedrocks_count_of_tokens_gets_the_pins(cloud, api):
    client, agent = memagent.wrap(api.client(cloud.root), model=ScriptedMemory({2: RULE})), api()
    asyncio.run(agent.play(client, 3))
    packed = {"invokeModel": {"body": json.dumps(agent.arguments)}}
    client.count_tokens(modelId=CLAUDE, input={"converse": agent.arguments} if api is Converse else packed)
    given = cloud.enclosing[0].body["input"]
    counted = given.get("converse") or json.loads(base64.b64decode(given["invokeModel"]["body"]))
    sent = cloud.requests[-1].body["messages"]
    assert (counted["messages"][: len(sent)], str(counted).count(TAG)) == (sent, 1)


def test_a_wrapped_google_client_and_its_original_each_outlive_the_other(cloud):
    wrapped = memagent.wrap(Vertex.client(cloud.root, quick=False), model=ScriptedMemory({2: RULE}))
    memagent.wrap(wrapped._memagent_real, model="rules")
    gc.collect()

    def shell(command: str) -> str:
        """The SDK's own loop calls this."""
        return "ok"

    cloud.agent = script(Say(calls=[("shell", {"command": "ls"})]), then=Say("Done."))
    chat = wrapped.chats.create(model=GEMINI, config={"tools": [shell]})
    with ThreadPoolExecutor() as pool:
        assert pool.submit(chat.send_message, TASK).result().text == "Done."
    assert cloud.reminded == [2]
    assert "/projects/p/locations/europe-west4/" in cloud.requests[0].path


@each_format
def test_wrap_leaves_the_original_client_alone_and_is_met_once_under_the_decorator(cloud, api, stored):
    client = api.client(cloud.root)
    wrapped = memagent.wrap(client, model=ScriptedMemory({2: RULE}))
    asyncio.run(api().play(client, 2))
    asyncio.run(memagent.with_memory(model=ScriptedMemory({2: RULE}))(api().play)(wrapped, 2))
    assert [seen.text.count(TAG) for seen in cloud.requests] == [0, 0, 0, 1]
    assert len(stored()) == 1


def test_a_borrowed_call_keeps_what_restricts_the_agents(cloud, solve):
    converse, gemini, ollama = Converse(), Vertex(), Ollama()
    guardrail = {"guardrailIdentifier": "g1", "guardrailVersion": "1"}
    converse.arguments["guardrailConfig"] = guardrail | {"streamProcessingMode": "sync"}
    converse.arguments["requestMetadata"] = {"team": "a"}
    gemini.arguments["labels"] = {"team": "a"}
    ollama.arguments |= {"options": {"num_ctx": 9000, "temperature": 2}, "keep_alive": "1h"}
    sent = []
    for agent in (converse, gemini, ollama):
        solve(agent, stream=True, steps=2, store=":memory:", preset="standard")
        sent.append(cloud.reviews[-1].body)
    assert sent[0]["guardrailConfig"] == guardrail
    assert sent[0]["requestMetadata"] == sent[1]["labels"] == {"team": "a"}
    assert sent[2]["options"].keys() == {"num_ctx", "num_predict"}
    assert sent[2]["options"]["num_ctx"] == 9000
    assert sent[2]["keep_alive"] == "1h"


def test_a_stopped_draft_on_converse_is_priced_by_the_model_in_its_path(cloud, solve, stored):
    cloud.agent = script(shell(FORBIDDEN), then=shell(ALLOWED))
    agent = Converse()
    agent.model = "claude-sonnet-4-5"  # on loopback, the URL does not say whose prices hold
    solve(agent, steps=1, preset="check", model=ScriptedMemory({1: RULE}))
    assert sum(review.usage.cost or 0 for review in stored()[0].reviews) > 0


def test_disabled_googles_async_client_keeps_aiohttp(cloud):
    client = Gemini.client(cloud.root, True, quick=False)
    asyncio.run(memagent.with_memory(disabled=True)(Gemini().play)(client, 1))
    assert client._api_client._aiohttp_sessions


def test_an_applications_own_chat_route_gets_no_review(cloud, stored):
    cloud.agent = lambda _: Raw(200, {"answer": "Hello"})
    messages = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    with httpx.Client(verify=False) as http:
        post = memagent.with_memory(preset="paper")(http.post)
        post(f"{cloud.root}/api/chat", json={"model": "m", "messages": messages, "stream": False})
    assert cloud.reviews == stored() == []


@pytest.mark.parametrize("kind", ["text/event-stream", "text/plain"])
def test_a_stream_of_another_kind_is_not_held_back(cloud, kind):
    arrived, in_time = threading.Event(), []

    def chunks():
        yield b"data: one\n\n"
        in_time.append(arrived.wait(5))
        yield b"data: two\n\n"

    @memagent.with_memory(model="rules")
    def read(http):
        with http.stream("POST", f"{cloud.root}/api/chat", json=Ollama().arguments) as response:
            for _ in response.iter_bytes():
                arrived.set()

    cloud.agent = lambda _: Raw(200, chunks(), {"content-type": kind})
    with httpx.Client(verify=False) as http:
        read(http)
    assert in_time == [True]
