"""A model call that we cannot read or change goes out as it is, with one warning that says why."""

import asyncio
import gzip
import io
import json
import subprocess
import sys
import urllib.request
from contextlib import suppress

import aiohttp
import httpx
import pytest
import requests
from cloud_loops import AnthropicBedrock, Converse, Gemini, Invoke, aws
from clouds import CLAUDE, cloud  # noqa: F401
from loopback import Raw
from loops import RULE, Chat, Responses, quick_client
from proxying import Proxied

import memagent
from memagent.intercept import patch, signing
from memagent.testing import ScriptedMemory

CHAT = {"model": "agent", "messages": [{"role": "user", "content": "Hi"}]}
BYTES, AS_JSON = json.dumps(CHAT).encode(), {"content-type": "application/json"}


def post(url, **options):
    with httpx.Client(verify=False) as client:
        client.post(url, **options)


def with_aiohttp(url):
    async def send():
        async with aiohttp.ClientSession() as session, session.post(url, json=CHAT):
            pass

    asyncio.run(send())


def the_one_warning(caplog):
    [warning] = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    return warning


@pytest.fixture
def deaf(cloud):
    """A server that takes anything."""
    cloud.answer = lambda seen: cloud.requests.append(seen) or Raw(200, headers={"connection": "close"})
    return cloud


@pytest.mark.parametrize(
    ("cause", "send"),
    [
        ("sent with requests", lambda url: requests.post(url, json=CHAT)),
        ("sent with urllib", lambda url: urllib.request.urlopen(url, BYTES).close()),
        ("sent with aiohttp", with_aiohttp),
        ("signed for AWS", lambda url: post(url, json=CHAT, headers={"authorization": "AWS4-HMAC-SHA256 x"})),
        (
            "compressed",
            lambda url: post(url, content=gzip.compress(BYTES), headers={"content-encoding": "gzip"}),
        ),
        ("a file or a stream", lambda url: post(url, content=io.BytesIO(BYTES), headers=AS_JSON)),
    ],
)
def test_a_way_of_sending_that_we_cannot_serve_is_named(deaf, caplog, cause, send):
    solve = memagent.with_memory(model="rules")(send)
    for _ in range(2):
        solve(f"{deaf.url}/chat/completions")
    assert cause in the_one_warning(caplog)
    assert len(deaf.requests) == 2


@pytest.mark.parametrize(
    ("path", "body", "way_out"),
    [
        ("/v1/completions", {"model": "m", "prompt": "Hi"}, "Use Chat Completions"),
        ("/v1/threads/t1/runs", {"assistant_id": "a1"}, "Use Responses"),
        ("/api/generate", {"model": "m", "prompt": "Hi"}, "Use its /api/chat"),
        ("/v1beta/interactions", {"model": "m", "input": "Hi"}, "Use generateContent"),
        ("/v1internal:generateContent", {"request": {"contents": []}}, "Use a Gemini API key"),
        ("/model/meta.llama/invoke", {"prompt": "Hi"}, "Use Converse"),
    ],
)
@pytest.mark.parametrize("proxied", [False, True], ids=["decorator", "proxy"])
def test_an_api_that_we_do_not_read_is_named(deaf, caplog, path, body, way_out, proxied):
    if proxied:
        with Proxied(deaf.root, model="rules") as proxy:
            post(proxy.root + path, json=body)
    else:
        memagent.with_memory(model="rules")(post)(deaf.root + path, json=body)
    assert way_out in the_one_warning(caplog)
    assert [seen.body for seen in deaf.requests] == [body]


def test_the_proxy_passes_a_signed_request_as_it_is(deaf, caplog):
    with Proxied(deaf.root, preset="paper", model=ScriptedMemory({1: RULE})) as proxy:
        Converse.client(proxy.root).converse(modelId=CLAUDE, **Converse().arguments)
    assert "Use a Bedrock API key" in the_one_warning(caplog)
    assert deaf.reminded == []


def test_a_wrapped_boto3_client_names_a_body_that_is_a_file(cloud, caplog):
    client = memagent.wrap(Invoke.client(cloud.root), model="rules")
    client.invoke_model(modelId=CLAUDE, body=io.BytesIO(json.dumps(Invoke().arguments).encode()))
    assert "a file or a stream" in the_one_warning(caplog)
    assert cloud.refusals == []


def test_a_wrapped_client_names_its_websocket(deaf, caplog):
    client = memagent.wrap(quick_client(Responses, deaf), model="rules")
    with suppress(Exception), client.responses.connect(max_retries=0):  # the server speaks no WebSocket
        pass
    assert "over a WebSocket" in the_one_warning(caplog)


@pytest.mark.parametrize("wrapped", [False, True], ids=["decorator", "wrap"])
def test_googles_aiohttp_with_settings_of_its_own_is_not_gone_round(cloud, caplog, wrapped):
    client = Gemini.client(cloud.root, True, quick=False, async_client_args={"cookies": {"via": "aiohttp"}})
    play = Gemini().play if wrapped else memagent.with_memory(Gemini().play)
    asyncio.run(play(memagent.wrap(client) if wrapped else client, 2))
    assert "httpx_async_client" in the_one_warning(caplog)
    assert cloud.requests[0].headers["cookie"] == "via=aiohttp"


def test_wrap_refuses_a_boto3_client_of_another_service(cloud):
    with pytest.raises(memagent.SettingsError, match="bedrock-runtime, not the one for sts"):
        memagent.wrap(aws().client("sts", endpoint_url=cloud.root))


def test_if_signing_again_fails_the_agents_own_request_goes_out(cloud, caplog, monkeypatch):
    monkeypatch.setattr(signing.Signer, "sign", lambda *_: 1 / 0)
    client = memagent.wrap(AnthropicBedrock.client(cloud.root), model=ScriptedMemory({2: RULE}))
    asyncio.run(AnthropicBedrock().play(client, 2))
    assert cloud.refusals == cloud.reminded == []
    assert "ZeroDivisionError" in caplog.text


def test_a_library_that_cannot_be_patched_is_still_imported(caplog, monkeypatch, tmp_path):
    (tmp_path / "changed_sdk.py").write_text("VERSION = 2")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(patch._PATCHES, "changed_sdk", signing.patch)
    with patch.routed(None):
        assert __import__("changed_sdk").VERSION == 2
    assert "changed_sdk" in the_one_warning(caplog)


def test_disabled_it_says_nothing(deaf, caplog):
    memagent.with_memory(disabled=True)(requests.post)(f"{deaf.url}/chat/completions", json=Chat().arguments)
    assert caplog.text == ""


def test_an_sdk_that_is_first_imported_inside_the_decorated_call_is_read(cloud):
    program = f"""if True:
        import memagent, sys
        @memagent.with_memory(preset="paper", store=":memory:")
        def solve():
            assert "botocore" not in sys.modules
            import boto3
            client = boto3.client("bedrock-runtime", endpoint_url="{cloud.root}")
            client.converse(modelId="m", messages=[{{"role": "user", "content": [{{"text": "Hi"}}]}}])
        solve()
    """
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    assert cloud.reviews
    assert cloud.refusals == []
