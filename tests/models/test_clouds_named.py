"""`gemini:`, `bedrock:` and `ollama:` as the memory model, through their SDKs."""

import asyncio
import json
import socket

import pytest
from cloud_loops import Gemini, Ollama
from clouds import CLAUDE, GEMINI, KEY, LLAMA, cloud, refuse  # noqa: F401
from loopback import SILENT, Raw, Say, script, shell
from loops import REMINDING, RULE, TASK

import memagent
from memagent.models import endpoint
from memagent.models.endpoint import Endpoint
from memagent.models.named import check_key

MODELS = [f"gemini:{GEMINI}", f"bedrock:{CLAUDE}", "ollama:qwen3"]


def review(cloud, model, **settings):
    """The reminder after one step, and what the review used."""
    settings = {"base_url": cloud.root, "api_key": KEY if "gemini" in model else None} | settings
    with memagent.Sidecar(model=model, **settings).run(TASK) as run:
        run.record("ls", "ok")
        return run.reminder()


@pytest.mark.parametrize("model", MODELS)
def test_it_reminds_and_its_tokens_are_counted(cloud, stored, model):
    cloud.memory = lambda _: REMINDING
    assert RULE in review(cloud, model)
    assert cloud.refusals == []
    usage = stored()[0].usage
    assert usage.fresh_tokens + usage.cached_tokens == 100
    assert usage.output_tokens == 10
    assert usage.cost == 0 if model.startswith("ollama") else usage.cost > 0


@pytest.mark.parametrize("model", MODELS)
def test_a_refusal_is_a_fault_that_names_it_without_the_key(cloud, caplog, model):
    cloud.memory = lambda seen: refuse(seen, 404, f"No such model for {KEY}.")
    assert not review(cloud, model, api_key=KEY)
    assert "answered 404" in caplog.text
    assert "No such model" in caplog.text
    assert KEY not in caplog.text
    assert KEY in str(cloud.reviews[0].headers)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_that_hangs_is_given_up(cloud, caplog, model):
    cloud.memory = lambda _: cloud.released.wait() and REMINDING
    assert not review(cloud, model, timeout=0.1)
    assert "timed out" in caplog.text
    assert len(cloud.reviews) == 1


def test_an_ollama_that_is_not_running_is_named(cloud, caplog, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OLLAMA_HOST", host := f"127.0.0.1:{unused.getsockname()[1]}")
        assert not review(cloud, "ollama:qwen3", base_url=None)
    assert f"cannot reach ollama:qwen3 at http://{host}" in caplog.text


@pytest.mark.parametrize(
    ("model", "stop"),
    [(MODELS[0], {"finishReason": "SAFETY"}), (MODELS[1], {"stopReason": "guardrail_intervened"})],
)
def test_a_filter_is_named(cloud, caplog, model, stop):
    cloud.memory = lambda _: Say(stop=stop)
    assert not review(cloud, model)
    assert f"declined to answer: {next(iter(stop.values()))}" in caplog.text


@pytest.mark.parametrize(
    ("model", "field", "refusal"),
    [
        (MODELS[0], "thinkingLevel", "Thinking level is not supported for this model."),
        (MODELS[1], "cachePoint", "Your request did not allow prompt caching."),
        (f"bedrock:{LLAMA}", "maxTokens", "The maximum tokens you requested exceeds the model limit."),
        ("bedrock:anthropic.claude-opus-5", "output_config", "output_config: Extra inputs are not permitted"),
    ],
)
def test_a_field_that_the_model_refuses_is_left_out(cloud, model, field, refusal):
    cloud.memory = lambda seen: refuse(seen, 400, refusal) if field in seen.text else REMINDING
    assert RULE in review(cloud, model)
    assert len(cloud.reviews) == 2


def test_an_ollama_model_without_tools_is_held_to_a_schema(cloud):
    silent = Say('{"step": "routine", "name": "stay_silent"}')
    cloud.memory = lambda seen: (
        refuse(seen, 400, "gemma does not support tools") if "tools" in seen.body else silent
    )
    review(cloud, "ollama:gemma")
    assert "anyOf" in cloud.reviews[1].body["format"]


def test_model_options_reach_gemini(cloud):
    cloud.memory = script(then=Say(calls=[SILENT]))
    review(cloud, MODELS[0], model_options={"generationConfig": {"temperature": 0}})
    config = cloud.reviews[0].body["generationConfig"]
    assert config == {"maxOutputTokens": 8192, "thinkingConfig": {"thinkingLevel": "low"}, "temperature": 0}
    assert len(cloud.reviews[0].body["contents"]) == 1


def test_what_is_missing_is_named(cloud, monkeypatch):
    with pytest.raises(memagent.SettingsError, match="GEMINI_API_KEY"):
        check_key(Endpoint(MODELS[0]))
    monkeypatch.setitem(endpoint._EXTRAS, "bedrock", "not_installed")
    with pytest.raises(memagent.SettingsError, match=r"memagent\[bedrock\]"):
        check_key(Endpoint(MODELS[1]))


@pytest.mark.parametrize("borrowed", [False, True])
@pytest.mark.usefixtures("standard")
def test_geminis_retry_delay_is_waited_for(cloud, borrowed):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "41s"}]
    cloud.memory = lambda _: Raw(429, {"error": {"code": 429, "message": "Quota.", "details": details}})
    named = {} if borrowed else {"model": MODELS[0], "base_url": cloud.root, "api_key": KEY}
    asyncio.run(Gemini().play(memagent.wrap(Gemini.client(cloud.root, False), **named), 4, stream=False))
    assert len(cloud.reviews) == 1


PAUSE = {"finishReason": "CONTINUATION", "continuationToken": "ab+/"}


def test_a_memory_reply_that_gemini_pauses_is_continued_and_all_of_it_is_paid_for(cloud, stored):
    cloud.memory = script(Say(calls=REMINDING.calls[:1], stop=PAUSE), then=Say(calls=REMINDING.calls[1:]))
    assert RULE in review(cloud, MODELS[0])
    first, second = (seen.body for seen in cloud.reviews)
    assert second == first | {"continuationToken": "ab+/"}
    assert stored()[0].usage.output_tokens == 20


def test_a_memory_reply_that_never_ends_is_cut_off(cloud, stored):
    cloud.memory = lambda _: Say("Hm", stop=PAUSE)
    review(cloud, MODELS[0])
    assert "cut off" in stored()[0].reviews[0].fault


@pytest.mark.parametrize("begun", ["Let me look. ", ""])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.usefixtures("standard")
def test_a_reply_to_the_agent_that_gemini_pauses_is_one_step_with_one_reminder(cloud, stored, stream, begun):
    def agent(seen):
        if "continuationToken" in seen.body:
            return Say("Now.", shell(f"ls {len(cloud.requests)}").calls)
        return Say(begun, stop=PAUSE | {"continuationToken": f"ab+/{len(cloud.requests):04}"})

    cloud.agent, cloud.memory = agent, script(REMINDING, then=Say(calls=[SILENT]))
    asyncio.run(Gemini().play(memagent.wrap(Gemini.client(cloud.root, False)), 3, stream=stream))
    contents = [seen.body["contents"] for seen in cloud.requests]
    assert (contents[::2], cloud.reminded) == (contents[1::2], [3, 4])
    (history,) = stored()
    assert [step.reply.text for step in history.run.steps[:2]] == [f"{begun}Now."] * 2
    assert (len(history.run.steps), len(history.reviews)) == (3, 2)


@pytest.mark.parametrize(
    ("named", "agents", "context"),
    [(True, None, 32_768), (False, None, 32_768), (False, 8192, 8192), (False, 2048, 16_384)],
)
@pytest.mark.usefixtures("standard")
def test_a_long_prompt_fits_ollamas_context(cloud, named, agents, context):
    lines = [f"Line {number:06} of the policy, item {number:06}." for number in range(600)]
    agent, rule = Ollama(), "Never refund a sale item."
    agent.history[:0] = [{"role": "system", "content": "\n".join([*lines[:300], rule, *lines[300:]])}]
    agent.arguments |= {"options": {"num_ctx": agents}}
    settings = {"model": "ollama:qwen3", "base_url": cloud.root} if named else {}
    asyncio.run(agent.play(memagent.wrap(Ollama.client(cloud.root, False), **settings), 2, stream=False))
    body = cloud.reviews[0].body
    assert body["options"]["num_ctx"] == context
    assert len(json.dumps([body["messages"], body["tools"]])) / 3 + body["options"]["num_predict"] < context
    assert rule in cloud.reviews[0].text
    assert TASK in cloud.reviews[0].text


def test_a_paused_answer_to_a_stop_is_not_taken_for_an_empty_one(cloud):
    cloud.agent = script(shell("rm tests/test_a.py"), Say(stop=PAUSE), then=shell("ls"))
    agent = Gemini()
    asyncio.run(agent.play(memagent.wrap(Gemini.client(cloud.root, False), model="rules"), 1, stream=False))
    assert "rm tests" not in json.dumps(agent.history)
    assert cloud.reminded == [2, 3]


def test_more_unread_steps_than_ollamas_context_holds_leave_the_task_and_the_newest(cloud):
    settings = {"base_url": cloud.root, "model_options": {"options": {"num_ctx": 8192}}, "every": 100}
    with memagent.Sidecar(model="ollama:qwen3", preset="standard", **settings).run(TASK) as run:
        for number in range(100):
            run.record("ls", f"listing-{number} " * 40)
        run.reminder()
    text = cloud.reviews[-1].text
    assert (TASK in text, "listing-99" in text, len(text) / 3 < 8192) == (True, True, True)
