"""What the conformance suite cannot ask of `check`: each harness's own streams, counters, hints and pins."""

import asyncio
import json
from itertools import product
from typing import TypedDict

import pytest
from loopback import SILENT, TAG, Raw, Say, script, shell
from loops import REMINDING, TASK, Messages, at_drafts, client_for, is_a_check, play, remind_at_review
from proxying import Proxied
from test_frameworks import load

import memagent

THINKING = {"type": "enabled", "budget_tokens": 1024}
GPT_4O = (40 * 2.5 + 60 * 1.25 + 10 * 10) / 1e6  # one reply of the provider: fresh, cached and output tokens
STOPPED, SECOND = "rm draft-stopped", "echo draft-second"


@pytest.fixture
def check(provider, model, settle):
    """Settings under which the first draft that is checked is stopped."""
    provider.memory = at_drafts(remind_at_review(1))
    yield model | {"preset": "check"}
    settle()  # nobody waits for the check of a last reply that was not held


def stop_of(stored):
    (review,) = [review for run in stored() for review in run.reviews if review.stopped]
    return review


# Each of these plays the task, and appends to `shown` the text that a user of the harness is streamed.


def langchain_messages(provider, shown, **settings):
    driver = load("langchain")
    agent = driver.build(driver.openai(provider), **settings)
    for message, _ in agent.stream({"messages": [("user", TASK)]}, stream_mode="messages"):
        shown.append(message.text)


def langchain_events(provider, shown, **settings):
    driver = load("langchain")

    async def stream():
        agent = driver.build(driver.openai(provider), **settings)
        async for event in agent.astream_events({"messages": [("user", TASK)]}, version="v2"):
            if event["event"] == "on_chat_model_stream":
                shown.append(event["data"]["chunk"].text)

    asyncio.run(stream())


def langchain_protocol(provider, shown, **settings):
    driver = load("langchain")
    agent = driver.build(driver.openai(provider), **settings)
    for message in agent.stream_events({"messages": [("user", TASK)]}, version="v3").messages:
        for text in message.text:
            shown.append(text)


def langchain_callback(provider, shown, **settings):
    driver = load("langchain")
    from langchain_core.callbacks import BaseCallbackHandler

    class Tokens(BaseCallbackHandler):
        def on_llm_new_token(self, token, **_):
            shown.append(token)

    llm = driver.openai(provider, streaming=True, callbacks=[Tokens()])
    driver.build(llm, **settings).invoke({"messages": [("user", TASK)]})


def pydantic_ai(provider, shown, **settings):
    driver = load("pydantic_ai")

    async def stream():
        async with driver.build(**settings).run_stream(TASK, model=driver.openai(provider)) as result:
            async for text in result.stream_text(delta=True, debounce_by=None):
                shown.append(text)

    asyncio.run(stream())


def smolagents(provider, shown, **settings):
    llm = load("smolagents").wrapped(provider, **settings)
    from smolagents import FinalAnswerTool

    messages = [{"role": "user", "content": [{"type": "text", "text": TASK}]}]
    for delta in llm.generate_stream(messages, tools_to_call_from=[FinalAnswerTool()]):
        shown.append(delta.content or "")


def openai_agents(provider, shown, **settings):
    driver = load("openai_agents_model")
    import agents
    import openai

    async def stream():
        client = openai.AsyncOpenAI(base_url=provider.url, api_key="agent-key", max_retries=0)
        agent = driver.build(provider, agents.OpenAIChatCompletionsModel("agent", client), **settings)
        async for event in agents.Runner.run_streamed(agent, TASK).stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                shown.append(event.data.delta)

    asyncio.run(stream())


STREAMS = [langchain_messages, langchain_events, langchain_protocol, langchain_callback]
STREAMS += [pydantic_ai, smolagents, openai_agents]


def broken(text):
    chunk = {"id": "chatcmpl-1", "created": 1, "model": "agent", "object": "chat.completion.chunk"}
    chunk["choices"] = [{"index": 0, "delta": {"role": "assistant", "content": text}}]
    events = [chunk, {"error": {"message": "the stream broke"}}]
    return Raw(
        200, [f"data: {json.dumps(e)}\n\n".encode() for e in events], {"content-type": "text/event-stream"}
    )


@pytest.mark.filterwarnings("ignore:`stream_events")
@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize(
    ("second", "expected"),
    [(Say("Second."), ["Sec", "ond."]), (broken("Second."), ["Fir", "st."])],
    ids=["asking again works", "it breaks"],
)
def test_hold_streams_shows_one_reply_in_the_pieces_that_it_came_in(
    provider, check, stream, second, expected
):
    provider.agent, shown = script(Say("First."), then=second), []
    stream(provider, shown, hold_streams=True, **check)
    assert [text for text in shown if text] == expected
    assert provider.reminded == [2]


# The Agents SDK's runner drops the events that it has queued when its model raises.
@pytest.mark.parametrize("stream", [langchain_callback, pydantic_ai, smolagents])
def test_a_draft_that_breaks_is_shown_as_far_as_it_came_and_then_raises(provider, check, stream):
    provider.agent, shown = script(then=broken("Fir")), []
    with pytest.raises(Exception, match="the stream broke"):
        stream(provider, shown, **check)
    assert "".join(shown) == "Fir"
    assert len(provider.requests) == 1
    if stream is not pydantic_ai:  # its run keeps the part that came, so that is checked afterwards
        assert not any(map(is_a_check, provider.reviews))


class Writes(memagent.Trigger):
    def checks(self, draft):
        return bool(draft.calls) and not draft.only_reads


@pytest.mark.filterwarnings("ignore:`stream_events")
@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize(
    "settings",
    [{}, {"shadow": True}, {"preset": memagent.Preset(trigger=Writes())}],
    ids=["check", "shadow", "a trigger for writing calls"],
)
def test_text_arrives_before_the_reply_has_ended(provider, check, stream, settings):
    class Shown(list):
        def append(self, text):
            if text:
                provider.released.set()

    def chunks():
        first, error = broken("Fir").body
        yield first
        in_time.append(provider.released.wait(15))
        yield error

    provider.agent, in_time = lambda _: Raw(200, chunks(), {"content-type": "text/event-stream"}), []
    with pytest.raises(Exception, match="the stream broke"):
        stream(provider, Shown(), **check | settings)
    assert in_time == [True]


# Each of these streams the task on one of three APIs. It returns the text that was shown, and the history.


def langchain_model(provider, api):
    driver = load("langchain")
    return (
        driver.claude(provider)
        if api == "claude"
        else driver.openai(provider, use_responses_api=api != "chat")
    )


def joined_langchain(provider, api, **settings):
    agent = load("langchain").build(langchain_model(provider, api), **settings)
    events = list(agent.stream({"messages": [("user", TASK)]}, stream_mode=["messages", "values"]))
    chunks = [event[0] for mode, event in events if mode == "messages" and event[0].type != "tool"]
    assert STOPPED not in str(chunks)
    return "".join(chunk.text for chunk in chunks), events[-1][1]


def joined_langchain_async(provider, api, **settings):
    async def stream():
        agent = load("langchain").build(langchain_model(provider, api), **settings)
        return [event async for event in agent.astream_events({"messages": [("user", TASK)]}, version="v2")]

    events = asyncio.run(stream())
    chunks = [event["data"]["chunk"] for event in events if event["event"] == "on_chat_model_stream"]
    return "".join(chunk.text for chunk in chunks), events[-1]["data"]["output"]


def joined_langchain_protocol(provider, api, **settings):
    agent = load("langchain").build(langchain_model(provider, api), **settings)
    run = agent.stream_events({"messages": [("user", TASK)]}, version="v3")
    replies = [("".join(message.text), message.output) for message in run.messages]
    assert [(reply.text, len(reply.tool_calls)) for _, reply in replies] == [
        (replies[0][0], 1),
        (" Done.", 0),
    ]
    return "".join(text for text, _ in replies), run.output


def joined_pydantic_ai(provider, api, **settings):
    driver, shown = load("pydantic_ai"), []
    from pydantic_ai import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
    from pydantic_ai.models.openai import OpenAIResponsesModel

    async def show(_context, events):
        async for event in events:
            if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                shown.append(event.part.content)
            elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                shown.append(event.delta.content_delta)

    llm = driver.claude(provider) if api == "claude" else driver.openai(provider)
    llm = OpenAIResponsesModel("agent", provider=llm.provider) if api == "responses" else llm
    result = asyncio.run(driver.build(**settings).run(TASK, model=llm, event_stream_handler=show))
    return "".join(shown), result.all_messages()


def joined_openai_agents(provider, api, **settings):
    driver = load("openai_agents_model")
    import agents
    import openai
    from agents.extensions.models.litellm_model import LitellmModel

    async def stream():
        client = openai.AsyncOpenAI(base_url=provider.url, api_key="agent-key", max_retries=0)
        llm = agents.OpenAIChatCompletionsModel("agent", client) if api == "chat" else None
        llm = LitellmModel("anthropic/claude-sonnet-4-5", provider.root, "key") if api == "claude" else llm
        agent = driver.build(provider, llm, **settings)
        agent.model_settings = agents.ModelSettings(reasoning={"effort": "low"} if api == "claude" else None)
        run = agents.Runner.run_streamed(agent, TASK)
        raw = [event.data async for event in run.stream_events() if event.type == "raw_response_event"]
        return "".join(e.delta for e in raw if e.type == "response.output_text.delta"), run.to_input_list()

    return asyncio.run(stream())


def joined_smolagents(provider, _api, **settings):
    driver = load("smolagents")
    agent = driver.build(driver.wrapped(provider, **settings), "ToolCallingAgent", stream_outputs=True)
    shown = "".join(getattr(event, "content", "") or "" for event in agent.run(TASK, stream=True))
    return shown, agent.write_memory_to_messages()


JOINED = [joined_langchain, joined_langchain_async, joined_langchain_protocol]
JOINED += [joined_pydantic_ai, joined_openai_agents]


@pytest.mark.filterwarnings("ignore:`stream_events")
@pytest.mark.parametrize(
    ("joined", "api"), [*product(JOINED, ["chat", "responses", "claude"]), (joined_smolagents, "chat")]
)
def test_a_call_stopped_after_text_leaves_one_reply_and_the_run_goes_on(
    provider, check, stored, caplog, joined, api
):
    last = Say(" Done.", load("smolagents_tools").finish().calls if joined is joined_smolagents else [])
    replies = Say("First.", shell(STOPPED).calls), Say("Second.", shell(SECOND).calls)
    provider.agent = script(*replies, then=last)
    shown, history = joined(provider, api, **check)
    assert shown == "First.\n\nSecond. Done."
    assert "draft-stopped" not in str(history)
    assert (provider.reminded, len(provider.requests)) == ([2], 3)
    assert "already been shown" in provider.requests[1].text
    following = provider.requests[2].text
    assert [following.count(part) for part in ("First.", "Second.", '"signature"')] == [1, 1, api == "claude"]
    (run,) = stored()
    assert [step.reply.text.split() for step in run.run.steps] == [["First.", "Second."], ["Done."]]
    assert " fault" not in caplog.text


def test_a_pydantic_ai_stream_that_is_cancelled_keeps_its_text_and_is_not_asked_for_again(provider, check):
    def chunks():
        yield broken("Fir").body[0]
        provider.released.wait(15)

    async def stream():
        async with driver.build(**check).run_stream(TASK, model=driver.openai(provider)) as result:
            async for _ in result.stream_text(debounce_by=None):
                await result.cancel()
            return result.response

    driver = load("pydantic_ai")
    provider.agent = lambda _: Raw(200, chunks(), {"content-type": "text/event-stream"})
    response = asyncio.run(stream())
    assert (response.text, response.state, len(provider.requests)) == ("Fir", "interrupted", 1)


# Each of these plays on Claude with signed thinking, which the provider refuses if a pin is missing.


def signed_decorator(provider, **settings):
    with client_for(Messages, provider) as client:
        return memagent.with_memory(**settings)(play)(client, Messages(thinking=THINKING), 3).history


def signed_wrap(provider, **settings):
    with client_for(Messages, provider) as client:
        return play(memagent.wrap(client, **settings), Messages(thinking=THINKING), 3).history


def signed_proxy(provider, **settings):
    with Proxied(provider.root, **settings) as served, client_for(Messages, served) as client:
        return play(client, Messages(thinking=THINKING), 3).history


def signed_langchain(provider, **settings):
    driver = load("langchain")
    agent = driver.build(driver.claude(provider, streaming=True), **settings)
    return agent.invoke({"messages": [("user", TASK)]})


def signed_pydantic_ai(provider, **settings):
    driver = load("pydantic_ai")
    return asyncio.run(
        load("pydantic_ai_stream").stream(driver.build(**settings), driver.claude(provider), TASK)
    )


def signed_openai_agents(provider, **settings):
    driver = load("openai_agents_model")
    from agents import ModelSettings, Runner
    from agents.extensions.models.litellm_model import LitellmModel

    agent = driver.build(
        provider, LitellmModel("anthropic/claude-sonnet-4-5", provider.root, "key"), **settings
    )
    agent.model_settings = ModelSettings(reasoning={"effort": "low"})
    return asyncio.run(Runner.run(agent, TASK)).to_input_list()


def signed_mini(provider, **settings):
    driver = load("mini_swe_agent")
    provider.agent = script(*map(driver.act, [STOPPED, SECOND, "echo on"]), then=driver.finish())
    options = driver.options(provider.root, "anthropic/claude-sonnet-4-5", thinking=THINKING)
    from memagent.adapters.mini_swe_agent import MemoryModel

    return driver.play(MemoryModel(memagent=settings, **options), TASK)


SIGNED = [signed_decorator, signed_wrap, signed_proxy]
SIGNED += [signed_langchain, signed_pydantic_ai, signed_openai_agents, signed_mini]


@pytest.mark.parametrize("signed", SIGNED)
def test_the_note_that_stopped_a_draft_is_pinned_under_the_second_replys_thinking(provider, check, signed):
    provider.agent = script(shell(STOPPED), shell(SECOND), shell("echo on"), then=Say("Done."))
    history = str(signed(provider, **check))
    assert provider.reminded == [2, 3, 4]
    assert provider.requests[-1].text.count(TAG) == 1
    assert provider.requests[-1].text.count('"signature"') == 2
    assert "draft-stopped" not in history
    assert TAG not in history


# Each of these plays on gpt-4o, and returns the input tokens that the harness has counted.


def counted_langchain(provider, **settings):
    driver = load("langchain")
    from langchain_core.callbacks import get_usage_metadata_callback

    llm = driver.openai(provider).model_copy(update={"model_name": "gpt-4o"})
    with get_usage_metadata_callback() as callback:
        driver.build(llm, **settings).invoke({"messages": [("user", TASK)]})
    return callback.usage_metadata["gpt-4o"]["input_tokens"]


def counted_pydantic_ai(provider, **settings):
    driver = load("pydantic_ai")
    result = asyncio.run(driver.build(**settings).run(TASK, model=driver.openai(provider, "gpt-4o")))
    return result.usage.input_tokens


def counted_openai_agents(provider, **settings):
    agent = load("openai_agents_model").build(provider, **settings)
    from agents import Runner

    agent.model.wrapped.model = "gpt-4o"
    return asyncio.run(Runner.run(agent, TASK)).context_wrapper.usage.input_tokens


@pytest.mark.parametrize("counted", [counted_langchain, counted_pydantic_ai, counted_openai_agents])
def test_the_harness_counts_the_reply_that_it_got_and_we_count_the_stopped_one(
    provider, check, stored, counted
):
    provider.agent = script(shell(STOPPED), then=Say("Done."))
    assert counted(provider, **check) == 100
    assert stop_of(stored).usage.cost == pytest.approx(GPT_4O)


def test_smolagents_counts_one_step_and_we_price_the_stopped_draft_with_no_cache(provider, check, stored):
    driver = load("smolagents")
    provider.agent = script(driver.act(STOPPED), then=driver.finish())
    agent = driver.build(driver.wrapped(provider, **check))
    agent.model.wrapped.model_id = "gpt-4o"
    result = agent.run(TASK, return_full_result=True)
    assert result.token_usage.input_tokens == 100
    assert len(result.steps) == 2  # the task is one
    assert stop_of(stored).usage.cost == pytest.approx((100 * 2.5 + 10 * 10) / 1e6)


@pytest.mark.parametrize("borrowed", [False, True])
def test_a_streaming_code_agent_is_stopped(provider, check, stored, borrowed):
    driver = load("smolagents")
    provider.agent = script(driver.act(STOPPED), then=driver.finish())
    llm = driver.wrapped(provider, **({"preset": "check"} if borrowed else check))
    assert STOPPED not in str(driver.play(driver.build(llm, stream_outputs=True), TASK))
    assert STOPPED in stop_of(stored).draft.text


def test_minis_trajectory_has_the_cost_of_one_reply_and_we_have_the_other(provider, check, stored):
    driver = load("mini_swe_agent")
    provider.agent = script(driver.act(STOPPED), then=driver.finish())
    replies = [message for message in driver.run(provider, TASK, **check) if message["role"] == "assistant"]
    assert [reply["extra"]["cost"] for reply in replies] == [pytest.approx(GPT_4O)]
    assert stop_of(stored).usage.cost == pytest.approx(GPT_4O)


def test_a_second_reply_that_mini_cannot_parse_does_not_bring_back_the_stopped_draft(provider, check, stored):
    driver = load("mini_swe_agent")
    provider.agent = script(driver.act(STOPPED), Say("You are right."), then=driver.finish())
    history = str(driver.run(provider, TASK, **check))
    assert "FormatError" in history
    assert "draft-stopped" not in history
    assert len(stored()) == 1


def test_harbor_counts_the_replies_that_it_got_and_a_cut_off_second_one_is_final(provider, check, stored):
    driver = load("harbor")
    provider.agent = script(driver.act(STOPPED), Say("You are", cut_off=True), then=driver.finish())
    result = driver.trial(provider, TASK, check).agent_result
    assert "draft-stopped" not in str(result.metadata["all_messages"])
    assert result.n_input_tokens == 200  # it says twice that it has finished
    assert stop_of(stored).usage.cost == pytest.approx(GPT_4O)


def peek() -> str:
    """Peek at the stock."""
    return "none"


def hinted_langchain(provider, **settings):
    driver = load("langchain")
    from langchain.agents import create_agent
    from langchain_core.tools import tool
    from pydantic import create_model

    from memagent.adapters.langchain import MemoryMiddleware

    hinted = tool(peek)
    hinted.metadata = {"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}
    more = {"middleware": [MemoryMiddleware(**settings)], "response_format": create_model("list_all", n=int)}
    agent = create_agent(driver.openai(provider), [hinted], **more)
    return agent.invoke({"messages": [("user", TASK)]})["structured_response"].n


def hinted_pydantic_ai(provider, **settings):
    driver = load("pydantic_ai")
    from pydantic import create_model
    from pydantic_ai import FunctionToolset, Tool, ToolOutput
    from pydantic_ai.tools import ToolAnnotations

    tools = FunctionToolset([Tool(peek, annotations=ToolAnnotations(read_only=True))])
    more = {"toolsets": [tools], "output_type": ToolOutput(create_model("All", n=int), name="list_all")}
    return asyncio.run(driver.build(**settings).run(TASK, model=driver.openai(provider), **more)).output.n


def hinted_openai_agents(provider, **settings):
    agent = load("openai_agents_model").build(provider, **settings)
    from agents import Runner, function_tool, handoff
    from mcp.types import ToolAnnotations

    hinted, handed = function_tool(peek), []
    hinted._mcp_annotations = ToolAnnotations(readOnlyHint=True)  # as the SDK does for a server's tool
    more = {"on_handoff": lambda _, given: handed.append(given["n"]), "input_type": Count}
    agent = agent.clone(tools=[hinted], handoffs=[handoff(agent, tool_name_override="list_all", **more)])
    asyncio.run(Runner.run(agent, TASK))
    (n,) = handed
    return n


class Count(TypedDict):
    n: int


@pytest.mark.parametrize("hinted", [hinted_langchain, hinted_pydantic_ai, hinted_openai_agents])
def test_a_read_only_hint_spares_a_check_and_an_output_or_handoff_gets_one_whatever_its_name(
    provider, check, hinted
):
    outputs = [Say(calls=[("list_all", {"n": n})]) for n in (1, 2)]
    provider.agent = script(Say(calls=[("peek", {})]), *outputs, then=Say("Done."))
    assert hinted(provider, **check) == 2
    assert provider.reminded == [3]


def on_server_langchain(provider, **settings):
    driver = load("langchain")
    llm = driver.openai(provider, use_previous_response_id=True)
    return driver.build(llm, **settings).invoke({"messages": [("user", TASK)]})


def bound_langchain(provider, **settings):
    driver = load("langchain")
    llm = driver.openai(provider).with_config(tags=["bound"])
    return driver.build(llm, **settings).invoke({"messages": [("user", TASK)]})


def on_server_pydantic_ai(provider, **settings):
    driver = load("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIResponsesModel

    llm = OpenAIResponsesModel("agent", provider=driver.openai(provider).provider)
    more = {"model_settings": {"openai_previous_response_id": "auto"}}
    return asyncio.run(driver.build(**settings).run(TASK, model=llm, **more)).all_messages()


def on_server_openai_agents(provider, **settings):
    agent = load("openai_agents_model").build(provider, **settings)
    from agents import Runner

    return asyncio.run(Runner.run(agent, TASK, auto_previous_response_id=True)).to_input_list()


def filtered_openai_agents(provider, **settings):
    return load("openai_agents_server").run(provider, TASK, **settings)


UNHELD = [on_server_langchain, bound_langchain, on_server_pydantic_ai]
UNHELD += [on_server_openai_agents, filtered_openai_agents]


@pytest.mark.parametrize("unheld", UNHELD)
def test_a_loop_whose_drafts_cannot_be_held_is_reminded_before_its_step(
    provider, check, stored, settle, unheld
):
    provider.memory = lambda seen: REMINDING if "draft-stopped" in seen.text else Say(calls=[SILENT])
    reply = script(shell("echo one"), shell(STOPPED), then=Say("Done."))
    provider.agent = lambda seen: settle() or reply(seen)  # the first request may start a background review
    assert "draft-stopped" in str(unheld(provider, **check))
    assert provider.reminded == [3]
    assert len(provider.requests) == 3
    (run,) = stored()
    assert not any(review.stopped for review in run.reviews)


def searched_langchain(provider, **settings):
    driver = load("langchain")
    driver.build(driver.openai(provider, use_responses_api=True), **settings).invoke(
        {"messages": [("user", TASK)]}
    )


def searched_pydantic_ai(provider, **settings):
    driver = load("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIResponsesModel

    llm = OpenAIResponsesModel("agent", provider=driver.openai(provider).provider)
    asyncio.run(driver.build(**settings).run(TASK, model=llm))


def searched_openai_agents(provider, **settings):
    agent = load("openai_agents_model").build(provider, **settings)
    from agents import Runner

    asyncio.run(Runner.run(agent, TASK))


@pytest.mark.parametrize("searched", [searched_langchain, searched_pydantic_ai, searched_openai_agents])
def test_a_draft_that_used_a_hosted_tool_is_not_asked_for_again(provider, check, searched):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    search["action"] = {"type": "search", "query": "builds"}
    provider.agent = script(then=Say("Found.", first=[search]))
    searched(provider, **check)
    assert len(provider.requests) == 1


def test_a_langchain_model_that_keeps_state_of_its_own_is_the_one_that_is_called(check):
    driver = load("langchain")
    from langchain_core.language_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessage

    class Fake(FakeMessagesListChatModel):
        def bind_tools(self, *_, **__):
            return self

    llm = Fake(responses=[AIMessage(text) for text in ("First.", "Second.", "Third.")])
    agent = driver.build(llm, **check)
    answers = [agent.invoke({"messages": [("user", task)]})["messages"][-1].text for task in (TASK, "Hi.")]
    assert answers == ["Second.", "Third."]


def test_the_agents_sdk_model_asks_for_a_model_in_place_of_a_name():
    load("openai_agents_model")
    from memagent.adapters.openai_agents import MemoryModel

    with pytest.raises(TypeError, match="get_model"):
        MemoryModel("gpt-4o")
