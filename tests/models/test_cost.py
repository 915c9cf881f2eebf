"""Caching, the bank's budget, the cap, and what a host can observe."""

import itertools
import socket

import pytest
from loopback import SILENT, Raw, Say, save, script
from loops import REMINDING, RULE, TASK, Chat, Messages, Responses, client_for, play
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import memagent
from memagent._support import prices
from memagent._support.usage import Usage


@pytest.mark.parametrize(
    ("api", "name", "hint"),
    [(Messages, "claude", "cache_control"), (Responses, "gpt-5.6", "prompt_cache_breakpoint")],
)
@pytest.mark.usefixtures("standard")
def test_each_prompt_starts_with_all_that_the_last_one_marked_until_it_is_rebuilt(provider, api, name, hint):
    numbers = itertools.count()
    provider.memory = lambda _: Say(calls=[save(f"k{next(numbers)}", RULE), SILENT])
    play(memagent.wrap(client_for(api, provider)), api(model=name), 30)
    bodies = [seen.body for seen in provider.reviews]
    prompts = [body.pop("messages" if api is Messages else "input")[0]["content"] for body in bodies]
    assert all(body == bodies[0] for body in bodies)
    assert all([hint in part for part in parts[-2:]] == [True, False] for parts in prompts)
    assert max(seen.text.count(f'"{hint}"') for seen in provider.reviews) <= 4
    texts = [[part["text"] for part in parts[:-1]] for parts in prompts]
    rebuilt = [n for n, (old, new) in enumerate(itertools.pairwise(texts), 2) if new[: len(old)] != old]
    assert rebuilt == [17, 26]


def test_an_older_openai_model_gets_a_cache_key_and_no_breakpoint(provider):
    play(memagent.wrap(client_for(Responses, provider)), Responses(model="gpt-5.4"), 2)
    assert provider.reviews[0].body["prompt_cache_key"]
    assert "breakpoint" not in provider.reviews[0].text


def test_a_large_bank_enters_by_relevance_and_requirements_always_do(provider, model):
    facts = [
        save(f"k{n}", "listing", f"Server number{n} is used for purpose{n}. " + "Filler. " * 20)
        for n in range(400)
    ]
    provider.memory = script(Say(calls=[save("rule", RULE), *facts, SILENT]), then=Say(calls=[SILENT]))
    with memagent.Sidecar(window=1, **model).run(TASK) as run:
        for result in ("listing", "a", "b", "cannot reach number7", "nor number9"):
            run.record("look", result)
            run.reminder()
    before, on_7, on_9 = (seen.text for seen in provider.reviews[2:])
    assert all("[rule]" in prompt and prompt.count("Filler") < 1200 for prompt in (before, on_7, on_9))
    assert ("[k7]" in before, "[k7]" in on_7, "[k9]" in on_7, "[k9]" in on_9) == (False, True, False, True)


@pytest.mark.parametrize(("name", "cap"), [("claude-opus-4-6", 0.001), ("unheard-of", 0.0002)])
@pytest.mark.usefixtures("standard")
def test_past_the_cap_rules_takes_over_and_that_is_said_once(provider, stored, caplog, name, cap):
    settings = {"model": f"anthropic:{name}", "base_url": provider.root, "max_cost": cap, "run_id": "job"}
    agent = play(memagent.wrap(client_for(Chat, provider), **settings), Chat(), 6)
    assert caplog.text.count("max_cost") == 1
    stored()
    play(memagent.wrap(client_for(Chat, provider), **settings), agent, 1)
    (history,) = stored()
    assert [review.model for review in history.reviews] == [f"anthropic:{name}"] * 3 + ["rules"] * 3
    # 40 fresh tokens at $5 a million, 60 cached at $0.50 and 10 output at $25
    assert history.usage.cost == (None if name == "unheard-of" else pytest.approx(3 * 0.00048))


@pytest.mark.usefixtures("standard")
def test_on_review_gets_each_stored_review_and_its_faults_are_ours(provider, stored, caplog):
    heard, client = [], client_for(Chat, provider)

    def on_review(review):
        heard.append((review["run"], review["before_step"], review["reminder"], review["silence"]))
        client.models.list()
        raise RuntimeError("the host's own bug")

    provider.memory = script(REMINDING, then=Say(calls=[SILENT]))
    memagent.with_memory(on_review=on_review)(play)(client, Chat(), 3)
    run = stored()[0].run.id
    assert heard == [(run, 2, "The user said to leave tests/ alone.", ""), (run, 3, None, "chosen")]
    assert (provider.reminded, "on_review fault" in caplog.text) == ([2], True)


@pytest.mark.usefixtures("standard")
def test_spans_follow_the_genai_conventions_under_the_hosts_own(provider, model, monkeypatch):
    exporter, tracers = InMemorySpanExporter(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracers)
    provider.memory = script(REMINDING, then=Raw(401))
    with tracers.get_tracer("host").start_as_current_span("solve"):
        play(memagent.wrap(client_for(Chat, provider), **model), Chat(), 3)
    call, review, _, failed, host = exporter.get_finished_spans()
    assert (call.name, review.name) == ("chat memory", "invoke_agent memagent")
    assert (call.parent.span_id, review.parent.span_id) == (review.context.span_id, host.context.span_id)
    assert (call.attributes["gen_ai.usage.input_tokens"], call.attributes["gen_ai.provider.name"]) == (
        100,
        "openai",
    )
    assert (review.status.is_ok, failed.status.is_ok, failed.attributes["error.type"]) == (
        True,
        False,
        "ModelError",
    )
    assert "gen_ai.usage.cache_write.input_tokens" in call.attributes
    assert "tests/" not in str([dict(span.attributes) for span in (call, review)])


GATEWAY = "https://llm.example.com/v1"


@pytest.mark.parametrize(
    ("provider_name", "name", "url", "dollars"),
    [
        ("openai", "claude-haiku-4-5", GATEWAY, 1),
        ("openai", "openrouter/anthropic/claude-haiku-4.5:nitro", GATEWAY, 1),
        ("openai", "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", "http://litellm:4000", 1),
        ("anthropic", "azure/gpt-6-luna", GATEWAY, 0.1),
        ("openai", "llama-3.3-70b-versatile", GATEWAY, 0.59),
        ("gemini", "models/gemini-3.5-flash", "", 1.5),
        ("gemini", "projects/p/locations/eu/publishers/google/models/gemini-3.5-flash", "", 1.5),
        ("ollama", "qwen3", "http://192.168.1.20:11434", 0),
        ("ollama", "deepseek-r1", "https://gpu.example.com", 0),
        ("openai", "gpt-oss:20b", "http://gpu.local:11434/v1", 0),
        ("ollama", "qwen3", "https://ollama.com", None),
        ("openai", "gpt-oss-120b", "http://10.0.0.7:8000/v1", None),
        ("openai", "unheard-of", GATEWAY, None),
    ],
)
def test_a_model_is_priced_by_its_name_unless_it_runs_on_a_server_of_the_users(
    provider_name, name, url, dollars
):
    cost = prices.price(Usage(1, 1000), provider_name, name, url)
    assert cost == (dollars and pytest.approx(dollars / 1000))


def test_a_deployment_is_priced_by_the_name_in_its_reply(provider, model, stored):
    def memory(seen):
        return Raw(200, provider.render(Say(calls=[SILENT]), seen).body | {"model": "claude-opus-4-6"})

    provider.memory = memory
    with memagent.Sidecar(**model).run(TASK) as run:
        run.record("ls", "ok")
        run.reminder()
    assert stored()[0].usage.cost == pytest.approx(0.00048)


def test_a_review_looks_up_no_host_but_the_memory_models(provider, model, stored, monkeypatch):
    hosts, look_up = set(), socket.getaddrinfo

    def only_loopback(host, *rest, **more):
        hosts.add(host)
        assert host == "127.0.0.1"
        return look_up(host, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    provider.memory = lambda _: Say(calls=[save("listed", "a.py"), SILENT])
    with memagent.Sidecar(**model).run(TASK) as run:
        for _ in range(3):
            run.record("ls", "a.py")
            run.reminder()
    stored()
    assert hosts == {"127.0.0.1"}
