"""What a memory call takes over from the agent's own request, and what it leaves."""

import json
import time

import httpx2
import openai
import pytest
from loopback import Raw, Say, Seen
from loops import REMINDING, Chat, Messages, Responses, play, quick_client

import memagent

pytestmark = pytest.mark.usefixtures("standard")


def test_model_options_are_merged_deeply_into_a_borrowed_call(provider):
    options = {"prompt_cache_options": {"ttl": "12h"}}
    client = memagent.wrap(quick_client(Responses, provider), model_options=options)
    play(client, Responses(model="gpt-5.6"), 2)
    assert provider.reviews[0].body["prompt_cache_options"] == {"mode": "explicit", "ttl": "12h"}


def reviewed(provider, agent, client=None, steps=2):
    """The first memory call."""
    play(memagent.wrap(client or quick_client(type(agent), provider), store=":memory:"), agent, steps)
    return provider.reviews[0]


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        (Messages, {"inference_geo": "us", "metadata": {"user_id": "ann"}}),
        (Chat, {"provider": {"zdr": True, "only": ["azure"]}, "store": False}),
        (Chat, {"providerOptions": {"gateway": {"zeroDataRetention": True}}}),
        (Chat, {"no-log": True, "aws_region_name": "eu-west-1", "disable_fallbacks": True}),
        (Responses, {"prompt_cache_retention": "in_memory", "storage_routing": {"routing_key": "eu"}}),
    ],
)
def test_fields_that_restrict_where_data_goes_are_kept(provider, api, fields):
    assert reviewed(provider, api(extra_body=fields)).body.items() >= fields.items()


def test_fields_that_shape_the_agents_own_reply_are_not(provider):
    fields = {
        "stop": ["x"],
        "logprobs": True,
        "plugins": [],
        "data_sources": [],
        "store": True,
        "metadata": {},
    }
    assert not reviewed(provider, Chat(extra_body=fields)).body.keys() & fields.keys()


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({"max_completion_tokens": 50}, "max_completion_tokens"),
        ({"reasoning_effort": "low"}, "max_completion_tokens"),
        ({"max_tokens": 50, "model": "gpt-5"}, "max_tokens"),
    ],
)
def test_the_token_limit_has_the_name_that_the_agent_gives_it(provider, fields, limit):
    body = reviewed(provider, Chat(**{"model": "prod-agent"} | fields)).body
    assert {name: body[name] for name in body if name.startswith("max_")} == {limit: 4096}


def test_an_agent_that_turns_reasoning_off_to_call_tools_is_followed(provider):
    assert reviewed(provider, Chat(reasoning_effort="none")).body["reasoning_effort"] == "none"


def at_any_host(provider):
    """An HTTP client that hands each request to the provider, and so reaches no network."""

    def handle(request):
        raw = provider.answer(Seen(request.url.path, request.content, dict(request.headers)))
        return httpx2.Response(raw.status, json=raw.body, headers=raw.headers)

    return httpx2.Client(transport=httpx2.MockTransport(handle))


def test_a_key_that_may_not_use_responses_is_borrowed_through_chat_completions(provider):
    refusal = Raw(401, {"error": {"message": "Missing scopes: api.responses.write"}})
    provider.memory = lambda seen: refusal if "/responses" in seen.path else REMINDING
    client = openai.OpenAI(api_key="restricted", http_client=at_any_host(provider))
    reviewed(provider, Chat(output=lambda: "Error: no"), client, 3)
    assert [seen.path for seen in provider.reviews] == ["/v1/responses", *["/v1/chat/completions"] * 2]
    assert provider.reminded == [2, 3]


@pytest.mark.parametrize(
    ("api", "options"),
    [
        (Messages, {"api_key": None, "auth_token": "sk-ant-oat01-0123456789"}),
        (Responses, {"default_headers": {"ChatGPT-Account-Id": "1"}}),
    ],
)
def test_a_subscription_is_not_borrowed_so_rules_reviews_and_that_is_said_once(
    provider, stored, caplog, api, options
):
    play(memagent.wrap(quick_client(api, provider, **options)), api(), 3)
    assert (provider.reviews, {review.model for review in stored()[0].reviews}) == ([], {"rules"})
    assert caplog.text.count("subscription") == 1


def test_a_429_is_honoured_for_longer_than_our_own_pause(provider, monkeypatch):
    provider.memory = lambda _: Raw(429, headers={"retry-after": "120"})
    client = memagent.wrap(quick_client(Chat, provider), store=":memory:")
    agent, now, calls = play(client, Chat(output=lambda: "Error: no"), 2), time.monotonic, []
    for later in (60, 200):
        monkeypatch.setattr(time, "monotonic", lambda later=later: now() + later)
        play(client, agent, 1)
        calls.append(len(provider.reviews))
    assert calls == [1, 2]


@pytest.mark.parametrize(
    ("host", "reviews"), [("gateway.test", 2), ("localhost", 5), ("[::1]", 5), ("10.0.0.7", 5)]
)
def test_a_model_with_no_known_price_counts_as_dear_unless_it_is_local(provider, host, reviews):
    client = openai.OpenAI(api_key="key", base_url=f"http://{host}/v1", http_client=at_any_host(provider))
    agent = Chat(model="claude-opus-99", output=lambda: "Error: no")
    # 40 fresh tokens, 60 cached and 10 output come to $0.00144 at $15 a million
    play(memagent.wrap(client, store=":memory:", max_cost=0.002), agent, 6)
    assert len(provider.reviews) == reviews


NO_TOOLS = (
    "Function tools with reasoning_effort are not supported for gpt-6.2-sol in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


@pytest.mark.parametrize("responses", [200, 404, 501])
@pytest.mark.parametrize("none", [NO_TOOLS, "Unsupported value: 'none' is not supported with this model."])
@pytest.mark.parametrize("way", ["named", "borrowed", "azure"])
def test_a_model_that_calls_no_tools_on_chat_completions_gets_responses_or_else_json(
    provider, way, none, responses
):
    def memory(seen):
        if "/responses" in seen.path:
            return REMINDING if responses == 200 else Raw(responses)
        if "tools" in seen.body:
            message = none if seen.body.get("reasoning_effort") == "none" else NO_TOOLS
            return Raw(400, {"error": {"message": message}})
        return Say(json.dumps([{"name": name, "arguments": given} for name, given in REMINDING.calls]))

    provider.memory, client = memory, quick_client(Chat, provider)
    if way == "azure":
        client = openai.AzureOpenAI(azure_endpoint=provider.root, api_key="key", api_version="2024-10-21")
    named = {"model": "openai:gpt-6.2-sol", "base_url": provider.url} if way == "named" else {}
    agent = Chat(model="gpt-6.2-sol", output=lambda: "Error: no")
    play(memagent.wrap(client, store=":memory:", **named), agent, 3)
    assert provider.reminded == [2, 3]
    assert provider.reviews[2].path == "/openai" * (way == "azure") + "/v1/responses"
    last = provider.reviews[-1].body
    if responses == 200:
        assert (len(provider.reviews), last["reasoning"], last["store"]) == (4, {"effort": "low"}, False)
    else:
        assert (last["reasoning_effort"], last["response_format"]["type"]) == ("low", "json_schema")


@pytest.mark.parametrize(
    ("name", "agents", "ours"),
    [("gpt-6.2-sol", None, "low"), ("prod", "high", "low"), ("gpt-5.4", "high", None), ("prod", None, None)],
)
def test_the_effort_on_responses_is_low_if_the_model_reasons_by_default(provider, name, agents, ours):
    body = reviewed(provider, Responses(model=name, reasoning={"effort": agents})).body
    assert body.get("reasoning", {}).get("effort") == ours


@pytest.mark.parametrize("field", ["reasoning", "prompt_cache_options"])
def test_a_hint_that_a_server_refuses_on_responses_is_left_out(provider, field):
    refusal = Raw(400, {"error": {"message": f"Unknown parameter: '{field}'."}})
    provider.memory = lambda seen: refusal if field in seen.body else REMINDING
    reviewed(provider, Responses(model="gpt-6.2-sol"))
    assert provider.reminded == [2]
