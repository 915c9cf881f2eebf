"""The decorator, `wrap`, `skip`, the explicit run, and the settings."""

import asyncio
import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openai
import pytest
from conftest import ROOT
from loopback import SILENT, TAG, Say
from loops import APIS, REMINDING, TASK, Chat, aplay, client_for, play, remind_at_review

import memagent
from memagent.settings import Options, Settings


def test_the_public_names_are_those_in_the_docs():
    listed = re.findall(r"^\| `memagent\.(\w+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(set(listed)) == sorted(memagent.__all__)


def test_every_setting_is_typed_and_documented():
    listed = re.findall(
        r"^\| `(\w+)` \|", (ROOT / "docs/settings.md").read_text().split("\n## ")[0], re.MULTILINE
    )
    assert set(listed) == set(Settings.model_fields) == set(Options.__annotations__)


def test_importing_memagent_loads_nothing_heavy():
    heavy = "openai anthropic sqlalchemy alembic jinja2 typer starlette scipy torch opentelemetry"
    heavy += " google.genai boto3 botocore ollama httpx httpx2 wrapt"
    program = f"import memagent, sys; print(*set(sys.modules) & set({heavy.split()}))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_a_generator_has_memory_only_while_it_runs(provider, stored):
    client = client_for(Chat, provider)

    @memagent.with_memory(model="rules")
    def solve(agent):
        while (yield play(client, agent, 1)):
            pass
        return "done"

    assert inspect.isgeneratorfunction(solve)
    steps = solve(Chat())
    next(steps)
    play(client, Chat("Outside"), 2)
    steps.send(True)
    with pytest.raises(StopIteration, match="done"):
        steps.send(False)
    assert [(history.run.task[:3], len(history.run.steps)) for history in stored()] == [("Fix", 2)]


def test_an_async_generator_has_memory_only_while_it_runs_and_can_be_closed(provider, stored):
    client, closed = client_for(Chat, provider, is_async=True), []

    @memagent.with_memory(model="rules")
    async def solve(agent):
        try:
            while True:
                yield await aplay(client, agent, 1)
        finally:
            closed.append(True)

    async def main():
        steps = solve(Chat())
        await anext(steps)
        await aplay(client, Chat("Outside"), 2)
        await anext(steps)
        await steps.aclose()

    assert inspect.isasyncgenfunction(solve)
    asyncio.run(main())
    assert closed
    assert [len(history.run.steps) for history in stored()] == [2]


def test_methods_of_every_kind_and_a_hidden_coroutine(provider, stored):
    client = client_for(Chat, provider)

    class Agent:
        @memagent.with_memory(model="rules", run_id=lambda self, name: name)
        def method(self, name):
            """Its own words."""
            play(client, Chat(), 1)

        @memagent.with_memory(model="rules", run_id="class")
        @classmethod
        def of_class(cls):
            play(client, Chat(), 1)

        @memagent.with_memory(model="rules", run_id="hidden")
        def hidden(self):
            return aplay(client_for(Chat, provider, is_async=True), Chat(), 1)

    Agent().method("method")
    Agent.of_class()
    asyncio.run(Agent().hidden())
    assert [history.run.name for history in stored()] == ["method", "class", "hidden"]
    assert (Agent.method.__name__, Agent.method.__doc__) == ("method", "Its own words.")


def test_calls_outside_the_function_or_inside_skip_are_untouched(provider, stored):
    bare = client_for(Chat, provider)
    wrapped = memagent.wrap(bare, model="rules")

    @memagent.with_memory(model="rules")
    def solve():
        play(bare, Chat("Inside"), 2)
        with memagent.skip():
            play(bare, Chat("Judge"), 2)
            play(wrapped, Chat("Judge"), 2)

    solve()
    play(bare, Chat("Outside"), 2)
    assert [history.run.task.split()[0] for history in stored()] == ["Inside"]


@pytest.mark.usefixtures("standard")
def test_a_wrapped_client_inside_a_decorated_call_is_met_once(provider, stored, caplog):
    provider.memory = remind_at_review(1)
    memagent.with_memory(play)(memagent.wrap(client_for(Chat, provider)), Chat(), 2)
    assert (len(stored()), provider.requests[1].text.count(TAG)) == (1, 1)
    assert "no model call" not in caplog.text


def test_a_call_in_another_thread_gets_one_warning_that_points_to_wrap(provider, caplog):
    @memagent.with_memory(model="rules")
    def solve():
        with ThreadPoolExecutor() as pool:
            pool.submit(play, client_for(Chat, provider), Chat()).result()

    solve()
    solve()
    assert caplog.text.count("memagent.wrap") == 1


@pytest.mark.usefixtures("standard")
def test_wrap_survives_with_options_and_closes_like_the_client(provider):
    provider.memory = remind_at_review(1)
    bare = client_for(Chat, provider)
    with memagent.wrap(bare) as client:
        assert type(client) is type(bare)
        play(client.with_options(timeout=9), Chat(), 2)
    assert (provider.reminded, bare.is_closed()) == ([2], True)


@pytest.mark.usefixtures("standard")
def test_a_client_on_plain_httpx_is_met_too(provider):
    provider.memory = remind_at_review(1)

    @memagent.with_memory
    def solve(agent):
        for _ in range(2):
            message = httpx.post(f"{provider.url}/chat/completions", json=agent.arguments).json()["choices"][
                0
            ]
            agent.history += [message["message"], {"role": "tool", "content": "ok"}]

    solve(Chat())
    assert provider.reminded == [2]


@pytest.mark.parametrize("api", APIS)
def test_a_borrowed_model_uses_the_agents_key_and_is_announced_once(provider, stored, caplog, api):
    memagent.with_memory(play)(client_for(api, provider), api())
    (key,) = {"x-api-key", "authorization"} & provider.requests[0].headers.keys()
    assert {(seen.body["model"], seen.headers[key]) for seen in provider.reviews} == {
        ("agent", provider.requests[0].headers[key])
    }
    assert not {"temperature", "tool_choice", "stream"} & provider.reviews[0].body.keys()
    assert caplog.text.count("borrows") == 1
    assert [len(history.run.steps) for history in stored()] == [4]


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
@pytest.mark.usefixtures("standard")
def test_a_named_model_works_through_either_sdk_and_its_tokens_are_stored(provider, stored, sdk):
    provider.memory = remind_at_review(1)
    url = provider.url if sdk == "openai" else provider.root
    play(memagent.wrap(client_for(Chat, provider), model=f"{sdk}:memory", base_url=url), Chat(), 3)
    usage = stored()[0].usage
    assert provider.reminded == [2]
    assert (usage.calls, usage.fresh_tokens, usage.cached_tokens, usage.output_tokens) == (2, 80, 120, 20)
    assert min(usage.seconds, usage.waited_seconds) > 0


@pytest.mark.parametrize(
    ("settings", "before_steps", "calls"),
    [
        ({"preset": "paper"}, [1, 2, 3, 4, 5], 10),
        ({"preset": "standard"}, [2, 3, 4, 5], 4),
        ({"preset": "standard", "every": 2}, [3, 5], 2),
    ],
)
def test_when_each_preset_reviews(provider, stored, settings, before_steps, calls):
    play(memagent.wrap(client_for(Chat, provider), **settings), Chat(), 5)
    assert [review.before_step for review in stored()[0].reviews] == before_steps
    assert len(provider.reviews) == calls


@pytest.mark.usefixtures("standard")
def test_shadow_records_the_reminder_and_sends_nothing(provider, stored, settle):
    provider.memory = remind_at_review(1)
    play(memagent.wrap(client_for(Chat, provider), shadow=True), Chat(), 2)
    settle()
    (review,) = stored()[0].reviews
    assert (provider.reminded, review.silence, review.reminder.keys) == ([], "shadow", ["no-tests"])


def test_disabled_does_nothing_at_all(provider, monkeypatch, caplog):
    monkeypatch.setenv("MEMAGENT_DISABLED", "1")
    memagent.with_memory(play)(client_for(Chat, provider), Chat())
    with memagent.Sidecar().run(TASK) as run:
        run.record("ls", "ok")
        assert run.reminder() is None
    assert (provider.reviews, list(Path().iterdir()), caplog.text) == ([], [], "")


def test_the_explicit_run_reminds_once_and_gives_the_same_answer_twice():
    with memagent.Sidecar(model="rules", store=":memory:").run(TASK) as run:
        notes = []
        for action, result in [
            ("make", OSError("no rule")),
            ("ls", "ok"),
            ("make", OSError("no rule")),
            ("ls", 3),
        ]:
            run.record(action, result)
            notes.append(run.reminder())
            assert run.reminder() == notes[-1]
    assert [bool(note) for note in notes] == [False, False, True, False]
    assert "no rule" in notes[2]


def test_the_explicit_run_in_async_code(provider, model):
    provider.memory = lambda _: REMINDING if provider.reviews else Say(calls=[SILENT])

    async def main():
        async with memagent.Sidecar(**model).run(TASK) as run:
            run.record("Which branch?", "main", source="user")
            return await run.areminder()

    assert asyncio.run(main()).startswith(TAG)
    assert "[user] main" in provider.reviews[0].text


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": "gpt-5"}, "openai:NAME"),
        ({"model": "rules", "evry": 2}, "did you mean 'every'"),
        ({"model": "rules", "every": 0}, "every=0"),
        ({"model": "rules", "preset": "fast"}, "preset='fast'"),
        ({"model": "rules", "deadline": float("nan")}, "deadline=nan"),
        ({"model": "openai:x", "base_url": "localhost:80"}, "http"),
        ({"base_url": "http://localhost"}, "needs a model"),
        ({"model": "rules", "store": "mysql://me:hunter22@db/x"}, r"me:\[secret\]@"),
        ({"model": "rules", "run_id": 7}, "run_id=7"),
    ],
)
def test_a_wrong_setting_raises_at_once_and_names_its_cause(provider, settings, cause):
    for entry in (
        memagent.with_memory,
        memagent.Sidecar,
        lambda **s: memagent.wrap(client_for(Chat, provider), **s),
    ):
        with pytest.raises(memagent.SettingsError, match=cause):
            entry(**settings)


def test_other_wrong_uses_name_their_cause(monkeypatch):
    with pytest.raises(memagent.SettingsError, match="no model to borrow"):
        memagent.Sidecar()
    with pytest.raises(memagent.SettingsError, match="not dict"):
        memagent.wrap({})
    with pytest.raises(memagent.SettingsError, match="by name"):
        memagent.with_memory("rules")
    with pytest.raises(memagent.SettingsError, match="must take the call's arguments"):
        memagent.wrap(openai.OpenAI(api_key="none"), run_id=lambda user: user)
    monkeypatch.setenv("MEMAGENT_WINDOW", "wide")
    with pytest.raises(memagent.SettingsError, match="MEMAGENT_WINDOW='wide'"):
        memagent.with_memory(len)
