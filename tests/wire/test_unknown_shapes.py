"""Providers add fields, blocks and items all the time. None may break a call, or cost it a pin."""

import cloud_loops
import pytest
from clouds import cloud  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import Raw
from loops import RULE, THINKING, Chat, Messages, Responses, play, quick_client

import memagent
from memagent.testing import ScriptedMemory

# Each format: its agent, the arguments that make its replies signed, and the field that marks a block's kind.
FORMATS = {
    "chat": (Chat, THINKING, "type"),
    "responses": (Responses, THINKING, "type"),
    "messages": (Messages, THINKING, "type"),
}

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "x"]), inner)
    ),
    max_leaves=3,
)
# Those that end like a kind that we know, with fields that we know, are the likeliest to trip a reader.
kinds = st.sampled_from(
    ["new", "new_tool_use", "new_tool_result", "new_result", "new_output", "new_document"]
)
fields = st.dictionaries(st.sampled_from(["new", "id", "name", "text", "source", "tools", "caller"]), values)


def add_unknown(data, node, kind_field):
    """To each object in `node` maybe a field, and to each list of objects maybe one more."""
    for child in list(node.values() if isinstance(node, dict) else node):
        if isinstance(child, dict | list):
            add_unknown(data, child, kind_field)
    if isinstance(node, dict) and data.draw(st.booleans()):
        node["x_new"] = data.draw(values)
    elif isinstance(node, list) and node and isinstance(node[0], dict) and data.draw(st.booleans()):
        node.append(data.draw(fields) | {kind_field: data.draw(kinds)})


@pytest.mark.parametrize("name", FORMATS)
def test_the_call_goes_through_and_its_pin_is_sent(provider, caplog, name):
    api, signed, kind_field = FORMATS[name]
    client = memagent.wrap(quick_client(api, provider), model=ScriptedMemory({2: RULE}), store=":memory:")

    @settings(max_examples=15)
    @given(st.data())
    def check(data):
        provider.reset()
        agent = api(**signed)
        for _ in range(3):
            sent = len(agent.history)  # what has been sent is signed, and stays as it is
            play(client, agent, 1)
            news = agent.history[sent:]
            add_unknown(data, news, kind_field)
            if data.draw(st.booleans()):
                news.append(data.draw(fields) | {"role": data.draw(st.sampled_from(["system", "new"]))})
            agent.history[sent:] = news
            extra = agent.arguments.get("extra_body", {}) | {"x_new": data.draw(values)}
            agent.arguments["extra_body"] = extra
        play(client, agent, 1)
        assert len(provider.requests) == 4  # a refusal would have added one
        assert provider.reminded in ([2, 3, 4], [])  # a block may look like a hosted tool that waits
        reminded.append(bool(provider.reminded))

    reminded = []
    check()
    assert sum(reminded) > len(reminded) / 2
    assert " fault" not in caplog.text


def add_unknown_to_blocks(data, messages, name):
    """These formats have no field for a block's kind, and a tool's arguments and results are not theirs."""
    for message in messages:
        blocks = message.get(name) if isinstance(message.get(name), list) else []
        holders = [message, *blocks, *(v for block in blocks for v in block.values() if isinstance(v, dict))]
        for holder in holders:
            if data.draw(st.booleans()):
                holder["x_new"] = data.draw(values)
        if blocks and data.draw(st.booleans()):
            blocks.append({data.draw(kinds): data.draw(values | fields)})


@pytest.mark.parametrize(
    ("api", "blocks"),
    [
        (cloud_loops.Gemini, "parts"),
        (cloud_loops.Converse, "content"),
        (cloud_loops.Invoke, "content"),
        (cloud_loops.Ollama, "tool_calls"),
    ],
)
def test_so_it_does_at_gemini_bedrock_and_ollama(cloud, caplog, api, blocks):
    """Their SDKs reject what they do not know, so this is a newer client's JSON."""
    step = memagent.with_memory(model=ScriptedMemory({2: RULE}), store=":memory:")(api.over_http)
    http = quick_client(Chat, cloud)._client

    @settings(max_examples=15)
    @given(st.data())
    def check(data):
        cloud.reset()
        agent = api(f"{RULE}, in task {len(tasks)}")
        tasks.append(agent)
        for _ in range(3):
            sent = len(agent.history)
            step(agent, http, cloud.root)
            add_unknown_to_blocks(data, agent.history[sent:], blocks)
            if data.draw(st.booleans()):
                agent.history.append(
                    data.draw(fields) | {"role": data.draw(st.sampled_from(["system", "new"]))}
                )
            agent.arguments["x_new"] = data.draw(values)
        step(agent, http, cloud.root)
        assert cloud.refusals == []
        assert cloud.reminded == ([2, 3, 4] if api.pins else [2])

    tasks = []
    check()
    assert " fault" not in caplog.text


def test_a_system_message_with_no_content_is_read_and_the_pin_is_sent(provider, stored):
    client = memagent.wrap(quick_client(Messages, provider), model=ScriptedMemory({2: RULE}))
    agent = play(client, Messages(**THINKING), 2)
    agent.history.append({"role": "system", "output_config": {"effort": "low"}})
    play(client, agent, 2)
    assert provider.reminded == [2, 3, 4]
    assert [len(history.run.steps) for history in stored()] == [4]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/chat/completions", {"messages": [{"to": "ann", "text": "Hi"}]}),
        ("/messages", {"messages": [{"role": "user", "content": "Hi"}]}),
        ("/messages", [1, 2]),
        ("/api/chat", {"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}]}),
        ("/api/chat", {"model": "m", "tools": [], "messages": [{"role": "user", "parts": []}]}),
        ("/api/chat", {"tools": [], "messages": [{"role": "user", "content": "Hi"}]}),
        ("/model/7/converse", {"messages": ["Hi"]}),
        ("/model/titan-embed/invoke", {"inputText": "Hi"}),
        ("/books/7:generateContent", {"contents": ["Preface"]}),
        ("/cars/responses", {"model": "Civic", "rating": 5}),
    ],
)
def test_an_applications_own_route_of_the_same_name_is_left_alone(provider, caplog, path, body):
    provider.answer = lambda seen: provider.requests.append(seen) or Raw(400)
    memory, http = ScriptedMemory({1: RULE}), quick_client(Chat, provider)._client
    post = memagent.with_memory(preset="paper", model=memory, store=":memory:")(http.post)
    assert post(provider.url + path, json=body).status_code == 400
    assert [seen.body for seen in provider.requests] == [body]
    assert memory.questions == []
    assert "unread" not in caplog.text
    assert " fault" not in caplog.text
