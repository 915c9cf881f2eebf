"""A memory model's refusals and odd replies teach us only what they prove."""

import json
import time
from email.utils import formatdate

import pytest
from loopback import SILENT, Raw, Say, script
from loops import REMINDING, TASK

import memagent
from memagent.models.api import retry_after

AS_JSON = Say(json.dumps([{"name": name, "arguments": arguments} for name, arguments in REMINDING.calls]))
FILTERED = Raw(200, {"choices": [{"message": {"content": None}, "finish_reason": "content_filter"}]})


@pytest.fixture
def reviews(provider, model):
    """Does this many reviews, each of a new run, and returns them."""

    def run(count, **settings):
        heard = []
        sidecar = memagent.Sidecar(store=":memory:", on_review=heard.append, **model | settings)
        for _ in range(count):
            with sidecar.run(TASK) as handle:
                handle.record("make", "ok")
                handle.reminder()
        return heard

    return run


def forms(provider):
    return ["tools" if "tools" in seen.body else "json" for seen in provider.reviews]


@pytest.mark.parametrize(
    "odd",
    [Say("All is well."), FILTERED, Say("First I will", cut_off=True), Say("<think>Hm", cut_off=True)],
    ids=["plain text", "filtered", "reasons aloud", "thinks"],
)
def test_one_odd_reply_leaves_a_model_its_tools(provider, reviews, odd):
    provider.memory = script(odd, then=REMINDING)
    assert reviews(2)[-1]["reminder"]
    assert set(forms(provider)) == {"tools"}


def test_a_first_reply_that_needs_more_than_400_tokens_is_asked_for_again_at_once(provider, reviews):
    provider.memory = lambda seen: Say("First", cut_off=True) if seen.body["max_tokens"] == 400 else REMINDING
    assert reviews(1)[0]["fault"] == ""


def test_two_replies_in_a_row_with_no_call_bring_the_schema(provider, reviews):
    provider.memory = lambda seen: Say("Hello!") if "tools" in seen.body else AS_JSON
    assert all(review["reminder"] for review in reviews(2))
    assert forms(provider) == ["tools", "tools", "json", "json"]


@pytest.mark.parametrize(
    ("refusal", "as_json"),
    [
        (Raw(404, {"error": {"message": "No endpoints found that support tool use."}}), 4),
        (Raw(400, {"error": {"code": "tool_use_failed"}}), 1),
    ],
)
def test_after_a_refusal_of_tools_they_are_tried_again(provider, reviews, refusal, as_json):
    answers = iter([refusal])
    provider.memory = lambda seen: next(answers, REMINDING) if "tools" in seen.body else AS_JSON
    assert all(review["reminder"] for review in reviews(6))
    assert forms(provider).count("json") == as_json
    assert forms(provider)[-1] == "tools"


@pytest.mark.parametrize(
    ("name", "message", "takes"),
    [
        ("openai:prod", "Use 'max_completion_tokens' instead.", lambda body: "max_tokens" not in body),
        (
            "openai:prod",
            "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions.",
            lambda body: body.get("reasoning_effort") == "none",
        ),
        ("anthropic:claude-opus-5", "output_config: not permitted", lambda body: "output_config" not in body),
    ],
)
def test_a_request_is_mended_as_its_refusal_says_and_stays_so(provider, reviews, name, message, takes):
    provider.memory = lambda seen: (
        REMINDING if takes(seen.body) else Raw(400, {"error": {"message": message}})
    )
    url = provider.root if "anthropic" in name else provider.url
    assert all(review["reminder"] for review in reviews(2, model=name, base_url=url))
    assert forms(provider) == ["tools"] * 3


def test_a_mend_that_did_not_help_is_not_kept(provider, reviews):
    provider.memory = script(*[Raw(400, {"error": "Use 'max_completion_tokens'"})] * 2, then=REMINDING)
    reviews(2)
    assert ["max_tokens" in seen.body for seen in provider.reviews] == [True, False, True]


def test_a_server_that_wants_an_object_at_the_schemas_root_gets_one(provider, reviews):
    def memory(seen):
        if "tools" in seen.body:
            return Raw(400, {"error": "tools are not supported"})
        schema = seen.body["response_format"]["json_schema"]["schema"]
        if "anyOf" in schema or schema["type"] != "object":
            return Raw(400, {"error": "Invalid schema for response_format 'review'"})
        return Say(json.dumps({"review": json.loads(AS_JSON.text)}))

    provider.memory = memory
    assert reviews(1)[0]["reminder"]


@pytest.mark.parametrize(("name", "effort", "limit"), [("opus-5-6", "low", 16000), ("3-5-haiku", None, 4096)])
def test_a_claude_that_thinks_by_default_gets_room_and_a_low_effort(provider, reviews, name, effort, limit):
    reviews(1, model=f"anthropic:claude-{name}", base_url=provider.root)
    body = provider.reviews[0].body
    assert body.get("output_config", {}).get("effort") == effort
    assert body["max_tokens"] == limit


def test_a_refusal_to_answer_is_named_and_not_asked_again(provider, reviews):
    provider.memory = lambda _: Say(stop={"stop_reason": "refusal"})
    assert "refusal" in reviews(1, model="anthropic:memory", base_url=provider.root)[0]["fault"]
    assert len(provider.reviews) == 1


def test_a_short_retry_after_is_waited_for(provider, reviews):
    times = []
    answers = script(Raw(429, headers={"retry-after": "1"}), then=Say(calls=[SILENT]))
    provider.memory = lambda seen: times.append(time.monotonic()) or answers(seen)
    assert reviews(1)[0]["fault"] == ""
    assert times[1] - times[0] >= 1


def test_during_a_long_one_no_call_is_made(provider, reviews):
    provider.memory = lambda _: Raw(429, headers={"retry-after": "60"})
    assert "has asked for no calls" in reviews(2)[1]["fault"]
    assert len(provider.reviews) == 1


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "2"}, 1.5),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": formatdate(2**33, usegmt=True)}, 3600),
        ({"retry-after": "nan"}, 0),
        ({"retry-after": "soon"}, 0),
    ],
)
def test_each_form_of_retry_after(headers, seconds):
    assert retry_after(headers) == seconds


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        (r"""{"message": "VertexAIException - {\"retryDelay\": \"41.5s\"}"}""", 41.5),
        ("Please retry in 500ms. {'retryDelay': '0s'}", 0.5),
        ("Limit 6000, Used 5000. Please try again in 1m2.5s. Need more tokens?", 62.5),
        ("Please retry after 6 seconds.", 6),
        ("Try again in 2 minutes", 120),
        ('{"retry_after": 30}', 30),
        ("Retry after 2027-01-01.", 0),
        ("Please try again later.", 0),
    ],
)
def test_each_form_of_a_delay_in_the_body(body, seconds):
    assert retry_after({}, body) == seconds


@pytest.mark.parametrize(
    ("name", "effort"),
    [
        ("gpt-5.5", "low"),
        ("azure/GPT-6.2-sol", "low"),
        ("anthropic/claude-sonnet-5.5", "low"),
        ("google/gemini-3.5-flash", "low"),
        ("gemini-flash-latest", "low"),
        ("gpt-5.4-mini", None),
        ("claude-haiku-4-5-20251001", None),
        ("qwen3", None),
    ],
)
def test_a_model_that_reasons_by_default_gets_a_low_effort_at_a_gateway(provider, reviews, name, effort):
    reviews(1, model=f"openai:{name}")
    assert provider.reviews[0].body.get("reasoning_effort") == effort


def test_a_gateway_that_knows_no_effort_is_sent_none(provider, reviews):
    refusal = Raw(400, {"error": "Unrecognized request argument: reasoning_effort"})
    provider.memory = lambda seen: refusal if "reasoning_effort" in seen.body else REMINDING
    assert all(review["reminder"] for review in reviews(2, model="openai:claude-opus-5"))
    assert forms(provider) == ["tools"] * 3
