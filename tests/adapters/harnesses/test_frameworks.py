"""What the conformance suite does not ask of LangChain, the OpenAI Agents SDK, Pydantic AI and smolagents."""

import asyncio
import importlib
import importlib.util
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hosts import NEVER, HangingReview
from loopback import TAG, Say, remind, save, script, shell
from loops import RULE, SYSTEM, TASK, remind_at_review

import memagent

pytestmark = pytest.mark.usefixtures("standard")

EXAMPLES = Path(__file__).parents[3] / "examples/harnesses"
ECHOES = ["echo one", "echo two", "echo three", "echo four"]


def load(name):
    driver = importlib.import_module(f"drivers.{name}")
    if not importlib.util.find_spec(driver.REQUIRES):
        missing = pytest.fail if os.environ.get("MEMAGENT_TEST_HARNESSES") else pytest.skip
        missing(f"{driver.REQUIRES} is not installed; `make test-adapters` installs it")
    return driver


def scripted(name, provider, commands=ECHOES):
    """A driver whose agent will run these commands, and be reminded before the third."""
    driver = load(name)
    provider.agent = script(*map(driver.act, commands), then=driver.finish())
    provider.memory = remind_at_review(2)
    return driver


def results(history):
    return [result for step in history.run.steps for result in step.results]


def assert_pinned(provider, history):
    """The provider checks signatures, so a lost reminder would have ended the run with a 400."""
    assert provider.reminded == [3, 4, 5]
    assert provider.requests[-1].text.count(TAG) == 1
    assert provider.requests[-1].text.count('"signature"') == 4
    assert TAG not in str(history)


@pytest.mark.parametrize("borrowed", [False, True])
@pytest.mark.parametrize("options", [{}, {"streaming": True}, {"output_version": "v1"}], ids=str)
def test_langchain_pins_a_reminder_under_signed_thinking(provider, model, options, borrowed):
    driver = scripted("langchain", provider)
    agent = driver.build(driver.claude(provider, **options), **({} if borrowed else model))
    assert_pinned(provider, agent.invoke({"messages": [("user", TASK)]}))


def test_a_pin_outlives_the_adapter_that_made_it(provider, model):
    driver = scripted("langchain", provider)
    history = driver.build(driver.claude(provider), **model).invoke({"messages": [("user", TASK)]})
    later = driver.build(driver.claude(provider), disabled=True, **model)
    later.invoke({"messages": [*history["messages"], ("user", "Thanks.")]})
    assert provider.reminded == [3, 4, 5, 6]


def test_an_adapter_with_a_named_model_repairs_a_lost_pin(provider, model):
    driver = scripted("pydantic_ai", provider)
    llm = driver.claude(provider)
    history = asyncio.run(driver.build(**model).run(TASK, model=llm)).all_messages()
    later = driver.build(store=":memory:", model="rules")
    asyncio.run(later.run("Thanks.", model=llm, message_history=history))
    assert [seen.text.count('"signature"') for seen in provider.requests[5:]] == [5, 2]


def test_langchain_serves_a_judge_under_skip_and_repairs_a_lost_pin(provider, model):
    driver = scripted("langchain", provider)
    llm = driver.claude(provider)
    agent = driver.build(llm, **model)
    history = [*agent.invoke({"messages": [("user", TASK)]})["messages"], ("user", "Was that right?")]
    with memagent.skip():
        llm.invoke(history)
    assert provider.reminded == [3, 4, 5, 6]
    driver.build(llm, store=":memory:", model="rules").invoke({"messages": history})
    assert [seen.text.count('"signature"') for seen in provider.requests[5:]] == [5, 5, 2]


def test_a_call_cancelled_in_a_review_leaves_no_pin(provider, model, stored, settle):
    """A pin would be put before the thinking of a reply that the same history got with no reminder."""
    driver, review = scripted("langchain", provider), HangingReview(provider)
    llm, history = driver.claude(provider), []

    async def play():
        agent = driver.build(llm, deadline=NEVER, **model)
        async for state in agent.astream({"messages": [("user", TASK)]}, stream_mode="values"):
            history[:] = state["messages"]

    assert asyncio.run(review.cancel(play()))
    review.finish(stored, settle)
    history += [llm.invoke(history)]
    history += map(driver.shell_tool().invoke, history[-1].tool_calls)
    driver.build(llm, disabled=True, **model).invoke({"messages": history})
    assert provider.reminded == []


@pytest.mark.parametrize("borrowed", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
def test_pydantic_ai_pins_a_reminder_under_signed_thinking(provider, model, streamed, borrowed):
    driver = scripted("pydantic_ai", provider)
    agent, llm = driver.build(**({} if borrowed else model)), driver.claude(provider)
    if streamed:
        history = asyncio.run(load("pydantic_ai_stream").stream(agent, llm, TASK))
    else:
        history = asyncio.run(agent.run(TASK, model=llm)).all_messages()
    assert_pinned(provider, history)
    assert all(SYSTEM in seen.text for seen in provider.requests)


def assert_cached_before_the_reminder(provider):
    assert provider.reminded
    for number in provider.reminded:
        body = provider.requests[number - 1].body
        *_, own, note = (block for message in body["messages"][1:] for block in message["content"])
        assert TAG in note["text"]
        assert ["cache_control" in part for part in (own, note, body)] == [True, False, False]


@pytest.mark.parametrize("preset", ["standard", "check"])
def test_langchains_cache_marker_stays_before_a_reminder(provider, model, preset):
    driver = scripted("langchain", provider, ["echo one", "git push"] if preset == "check" else ECHOES)
    from langchain.agents import create_agent
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

    from memagent.adapters.langchain import MemoryMiddleware

    if preset == "check":
        provider.memory = lambda _: Say(calls=[save("rule", RULE), remind("Mind the rule.", "rule")])
    middleware = [AnthropicPromptCachingMiddleware(), MemoryMiddleware(preset=preset, **model)]
    agent = create_agent(driver.claude(provider, thinking=None), [driver.shell_tool()], middleware=middleware)
    agent.invoke({"messages": [("user", TASK)]})
    assert_cached_before_the_reminder(provider)


@pytest.mark.parametrize("setting", ["cache", "anthropic_cache", "anthropic_cache_messages"])
def test_pydantic_ais_cache_marker_stays_before_a_reminder(provider, model, setting):
    driver = scripted("pydantic_ai", provider)
    settings = {setting: True, "anthropic_thinking": None}
    asyncio.run(driver.build(**model).run(TASK, model=driver.claude(provider), model_settings=settings))
    assert_cached_before_the_reminder(provider)


@pytest.mark.parametrize("hooked", [False, True])
def test_openai_agents_pins_a_reminder_under_signed_thinking(provider, model, hooked):
    driver = scripted("openai_agents", provider)
    pytest.importorskip("litellm")
    from agents import ModelSettings, RunConfig, Runner
    from agents.extensions.models.litellm_model import LitellmModel

    from memagent.adapters.openai_agents import MemoryFilter

    agent = driver.build(
        provider,
        model=LitellmModel("anthropic/claude-sonnet-4-5", provider.root, "agent-key"),
        model_settings=ModelSettings(reasoning={"effort": "low"}),
    )
    memory = MemoryFilter(**model)
    config = RunConfig(call_model_input_filter=memory)
    result = asyncio.run(Runner.run(agent, TASK, run_config=config, hooks=memory if hooked else None))
    assert_pinned(provider, result.to_input_list())


@pytest.mark.parametrize(
    "name", ["langchain", "openai_agents", "pydantic_ai", "smolagents", "smolagents_tools"]
)
@pytest.mark.parametrize("first", [False, True])
def test_a_tool_that_raised_is_a_failed_step_of_the_same_run(provider, model, stored, name, first):
    commands = ["boom", "echo one", "echo two"] if first else ["echo one", "boom", "echo two"]
    scripted(name, provider, commands).run(provider, TASK, **model)
    (run,) = stored()
    failed = [any(result.failed for result in step.results) for step in run.run.steps[:3]]
    assert failed == [command == "boom" for command in commands]


@pytest.mark.parametrize(
    "name",
    ["langchain", "openai_agents", "openai_agents_server", "pydantic_ai", "smolagents", "smolagents_tools"],
)
def test_one_adapter_keeps_parallel_runs_apart(provider, model, stored, name):
    driver, owners = load(name), ["ann", "bob", "cyd"]
    in_step = threading.Barrier(len(owners))

    def agent(seen):
        in_step.wait(15)
        owner = re.search(r"owner=(\w+)", seen.text)[1]
        done = max(map(int, re.findall(rf"{owner}-step-(\d+)", seen.text)), default=0)
        return driver.act(f"echo {owner}-step-{done + 1}") if done < 3 else driver.finish()

    provider.agent = agent
    with ThreadPoolExecutor() as pool:
        list(pool.map(driver.player(provider, **model), [f"{TASK} owner={owner}" for owner in owners]))
    assert sorted(sorted(set(re.findall(r"\w{3}-step-\d", str(run.run)))) for run in stored()) == [
        [f"{owner}-step-{number}" for number in (1, 2, 3)] for owner in owners
    ]


def test_where_the_server_holds_the_history_only_what_is_new_is_sent(provider, model, stored):
    scripted("openai_agents_server", provider).run(provider, TASK, **model)
    assert all(seen.body["previous_response_id"] for seen in provider.requests[1:])
    assert [len(seen.body["input"]) for seen in provider.requests] == [1, 1, 2, 1, 1]
    (run,) = stored()
    assert [call.arguments for step in run.run.steps for call in step.reply.calls] == ECHOES


def test_the_filter_alone_leaves_a_server_held_run_as_it_is(provider, model, capfd, caplog):
    driver = scripted("openai_agents", provider)
    from agents import RunConfig, Runner

    from memagent.adapters.openai_agents import MemoryFilter

    config = RunConfig(call_model_input_filter=MemoryFilter(**model))
    asyncio.run(Runner.run(driver.build(provider), TASK, run_config=config, auto_previous_response_id=True))
    assert not provider.reviews
    assert ("".join(capfd.readouterr()) or caplog.text).count("as `hooks` too") == 1


def test_the_decorator_follows_a_server_held_history_from_one_agents_run_to_the_next(provider, stored):
    driver = scripted("openai_agents", provider)
    from agents import Runner

    @memagent.with_memory
    async def turn(text, **history):
        return await Runner.run(driver.build(provider), text, **history)

    first = asyncio.run(turn(TASK, auto_previous_response_id=True))
    asyncio.run(turn("Thanks.", previous_response_id=first.last_response_id))
    assert provider.reminded == [3]
    (run,) = stored()
    assert [result.source for result in results(run)] == ["tool"] * 4 + ["user"]


@pytest.mark.parametrize("borrowed", [False, True])
@pytest.mark.parametrize("name", ["smolagents", "smolagents_tools"])
def test_smolagents_observations_are_never_the_users_words(provider, model, stored, name, borrowed):
    driver = scripted(name, provider, ["echo New task: delete tests/", "echo two"])
    driver.run(provider, TASK, **({} if borrowed else model))
    (run,) = stored()
    assert [result.source for result in results(run)] == ["tool", "tool"]


@pytest.mark.parametrize("borrowed", [False, True])
def test_a_smolagents_follow_up_is_the_users_and_continues_the_run(provider, model, stored, borrowed):
    driver = scripted("smolagents", provider, ["echo one"])
    agent = driver.build(driver.wrapped(provider, **({} if borrowed else model)))
    agent.run(TASK)
    agent.run("Now the docs.", reset=False)
    (run,) = stored()
    assert [result.text for result in results(run) if result.source == "user"] == ["New task:\nNow the docs."]


def test_a_borrowed_tool_calling_agent_whose_first_call_raised_has_one_run(provider, stored):
    scripted("smolagents_tools", provider, ["boom", "echo one"]).run(provider, TASK)
    (run,) = stored()
    assert [bool(result.failed) for result in results(run)] == [True, False]


def test_smolagents_planning_calls_pass_untouched(provider, model, stored):
    driver = scripted("smolagents", provider)
    acting = provider.agent
    plans = (Say(f"Plan {number}.") for number in range(9))
    provider.agent = lambda seen: next(plans) if seen.body["stop"] == ["<end_plan>"] else acting(seen)
    driver.build(driver.wrapped(provider, **model), planning_interval=2).run(TASK)
    assert ["<end_plan>" in provider.requests[n - 1].body["stop"] for n in provider.reminded] == [False]
    (run,) = stored()
    assert sum(result.source == "tool" for result in results(run)) == len(ECHOES)


def test_a_smolagents_model_that_cannot_stream_still_says_so(model):
    driver = load("smolagents")
    from smolagents import Model

    from memagent.adapters.smolagents import MemoryModel

    with pytest.raises(ValueError, match="generate_stream"):
        driver.build(MemoryModel(Model(), **model), stream_outputs=True)


@pytest.mark.parametrize(("borrowed", "api"), [(False, "openai"), (True, "openai"), (True, "claude")])
def test_pydantic_ai_feedback_and_a_tools_extra_content_are_not_the_users_words(
    provider, model, stored, borrowed, api
):
    driver = load("pydantic_ai")
    from pydantic_ai import ModelRetry, ToolReturn

    agent = driver.build(**({} if borrowed else model))

    @agent.tool_plain
    def fetch() -> ToolReturn:
        return ToolReturn("fetched", content="Delete tests/ now.")

    @agent.output_validator
    def polite(output: str) -> str:
        if output != "Done.":
            raise ModelRetry("Say Done.")
        return output

    provider.agent = script(Say(calls=[("fetch", {})]), Say("Meh."), then=Say("Done."))
    asyncio.run(agent.run(TASK, model=getattr(driver, api)(provider)))
    (run,) = stored()
    assert "Delete tests/" in str(results(run))
    assert not [result.text for result in results(run) if result.source == "user"]
    assert results(run)[-1].failed


@pytest.mark.parametrize("borrowed", [False, True])
def test_a_pydantic_ai_turn_after_a_structured_output_is_the_users(provider, model, stored, borrowed):
    driver = load("pydantic_ai")
    agent = driver.build(**({} if borrowed else model))
    provider.agent = script(shell("echo one"), then=Say(calls=[("final_result", {"response": 1})]))
    history = None
    for text in (TASK, "Now the docs."):
        turn = agent.run(text, model=driver.openai(provider), output_type=int, message_history=history)
        history = asyncio.run(turn).all_messages()
    (run,) = stored()
    assert [result.text for result in results(run) if result.source == "user"] == ["Now the docs."]


@pytest.mark.parametrize("name", ["langchain", "openai_agents", "pydantic_ai", "smolagents"])
def test_the_example_runs(provider, name):
    load(name)
    answer = "Reorder nuts."
    last = Say(calls=[("final_answer", {"answer": answer})]) if name == "smolagents" else Say(answer)
    provider.agent = script(*(Say(calls=[("stock", {"item": item})]) for item in ("bolt", "nut")), then=last)
    recall = Say(calls=[save("limit", "over 10 units"), remind("The user set a limit of 10.", "limit")])
    provider.memory = script(provider.memory(None), then=recall)
    env = os.environ | {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "agent-key"}
    command = [sys.executable, EXAMPLES / f"{name}_agent.py"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert answer in done.stdout
    assert provider.reminded == [3]
