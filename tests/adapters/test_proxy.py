"""The proxy as its own process, between the real SDKs and a scripted provider."""

import gzip
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import zlib
from dataclasses import replace
from pathlib import Path

import brotli
import httpx2
import pytest
from conftest import ROOT
from loopback import Provider, Raw, Say, shell
from loops import APIS, REMINDING, Chat, Messages, Responses, client_for, play, remind_at_review

from memagent._support.zstd import zstd

KEY = "agent-key-0123456789"
SUBSCRIPTION = "0f1e2d3c4b"  # too short, and of no shape, for masking to know it
STANDARD = ("--preset", "standard")  # it reviews before each step, and holds nothing of a stream


class Served:
    def __init__(self, upstream, folder, *flags):
        self.store = Path(folder, "proxy.db")
        command = [sys.executable, "-m", "memagent", "serve", "--upstream", upstream, "--port", "0"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MEMAGENT_")}
        command += ["--store", self.store, *flags]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
        self.root = re.search(r"at (http\S+)", self.process.stderr.readline())[1]
        self.url = f"{self.root}/v1"

    def stop(self):
        """Its exit status and the rest of its log."""
        self.process.send_signal(signal.SIGTERM)
        log = self.process.communicate(timeout=60)[1]
        return self.process.returncode, log


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    upstream = Provider()
    served = Served(upstream.root, tmp_path_factory.mktemp("proxy"), *STANDARD)
    yield upstream, served
    served.stop()
    upstream.close()


@pytest.fixture
def upstream(_shared):
    _shared[0].reset()
    return _shared[0]


@pytest.fixture
def proxy(_shared, upstream):
    """One process for the tests that do not look into its store."""
    return _shared[1]


@pytest.fixture
def serve(tmp_path):
    started = []
    yield lambda *arguments: started.append(Served(arguments[0], tmp_path, *arguments[1:])) or started[-1]
    for served in started:
        served.process.kill()
        served.process.communicate()


def post(proxy, body, path="/v1/chat/completions"):
    return httpx2.stream("POST", proxy.root + path, json=body, timeout=20)


@pytest.mark.parametrize("api", APIS)
def test_the_python_sdks_get_one_reminder_and_otherwise_send_the_same_bytes(upstream, proxy, api):
    upstream.agent, upstream.memory = lambda _: shell("ls", "pwd"), remind_at_review(1)
    agent = play(client_for(api, proxy), api(), 2)
    for target in (proxy, upstream):
        agent.create(client_for(api, target))
    through, direct = upstream.requests[2:]
    assert upstream.reminded == [2]
    assert (through.path, through.content) == (direct.path, direct.content)
    assert through.headers == {name: value for name, value in direct.headers.items() if name != "connection"}
    assert KEY in str(upstream.reviews[0].headers)


def test_signed_thinking_is_pinned(upstream, proxy):
    upstream.memory = remind_at_review(1)
    play(client_for(Messages, proxy), Messages(thinking={"type": "adaptive"}), 4)
    assert (upstream.reminded, len(upstream.requests)) == ([2, 3, 4], 4)


@pytest.mark.parametrize("streamed", ["whole", "streamed"])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_the_node_sdks(upstream, proxy, api, streamed):
    upstream.memory = remind_at_review(2)
    assert node_loop(proxy, api, streamed)["calls"] == 4
    assert upstream.reminded == [3]


def node_loop(proxy, api, streamed, model="agent", steps=4):
    folder = ROOT / "tests/node"
    if not (shutil.which("node") and (folder / "node_modules").exists()):
        missing = pytest.fail if os.environ.get("MEMAGENT_TEST_HARNESSES") else pytest.skip
        missing("the Node SDKs are not installed; `make test-adapters` installs them")
    return json.loads(
        subprocess.check_output(["node", folder / "loop.mjs", proxy.root, api, streamed, model, str(steps)])
    )


@pytest.mark.local_model
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_both_sdks_against_the_local_model(local_url, serve, stored, api):
    proxy = serve(local_url, "--model", "rules", *STANDARD)
    # llama.cpp's first Responses event lacks a field that the Node SDK's stream helper needs, proxy or not.
    assert node_loop(proxy, api, "whole" if api == "responses" else "streamed", "smollm3", 2)["replies"] == 2
    client, messages = client_for(Chat, proxy), []
    for question in ("Say one word.", "Say another."):
        messages.append({"role": "user", "content": question})
        with client.chat.completions.stream(model="smollm3", messages=messages, max_tokens=8) as stream:
            messages.append(
                {
                    "role": "assistant",
                    "content": "".join(e.delta for e in stream if e.type == "content.delta"),
                }
            )
    proxy.stop()
    assert [(len(run.run.steps), len(run.reviews)) for run in stored(proxy.store)] == [(2, 1)] * 2


COMPRESSORS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}


def test_compressed_and_split_answers_pass_as_they_are_and_are_read_rightly(provider, serve, stored):
    proxy, plain, sent = serve(provider.root, "--model", "rules", *STANDARD), provider.answer, []
    provider.agent = lambda _: Say("naïve ✓")

    def byte_by_byte(seen):
        raw, encoding = plain(seen), seen.body["model"]
        whole = json.dumps(raw.body).encode() if isinstance(raw.body, dict) else b"".join(raw.body)
        whole = whole.replace(b"\\u2713", "✓".encode())
        sent.append(COMPRESSORS.get(encoding, bytes)(whole))
        return Raw(200, [bytes([byte]) for byte in sent[-1]], raw.headers | {"content-encoding": encoding})

    provider.answer = byte_by_byte
    for encoding in ("identity", *COMPRESSORS):
        for stream in (False, True):
            with post(proxy, Chat(model=encoding, stream=stream).arguments) as response:
                assert (response.headers["content-encoding"], b"".join(response.iter_raw())) == (
                    encoding,
                    sent[-1],
                )
    proxy.stop()
    assert [run.run.steps[0].reply.text for run in stored(proxy.store)] == ["naïve ✓"] * 10


def test_the_first_event_arrives_before_a_pause_ends_and_an_error_event_unchanged(upstream, proxy):
    resume, error = (
        threading.Event(),
        b'event: error\ndata: {"type":"error","error":{"type":"overloaded"}}\n\n',
    )

    def events():
        yield b": first\n\n"
        resume.wait(30)
        yield error

    upstream.agent = lambda _: Raw(200, events(), {"content-type": "text/event-stream"})
    with post(proxy, Chat(stream=True).arguments) as response:
        chunks = response.iter_raw()
        assert next(chunks) == b": first\n\n"
        resume.set()
        assert b"".join(chunks) == error


@pytest.mark.parametrize("kind", ["text/plain", "application/octet-stream"])
def test_a_stream_of_another_kind_is_not_held_back(upstream, proxy, kind):
    arrived, in_time = threading.Event(), []

    def chunks():
        yield b"data: one\n\n"
        in_time.append(arrived.wait(5))
        yield b"data: two\n\n"

    upstream.agent = lambda _: Raw(200, chunks(), {"content-type": kind})
    with post(proxy, Chat(stream=True).arguments) as response:
        for _ in response.iter_raw():
            arrived.set()
    assert in_time == [True]


@pytest.mark.parametrize("started", [False, True], ids=["before the answer", "in mid-stream"])
def test_a_client_that_hangs_up_cancels_the_upstream_call(serve, started):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy = serve(f"http://127.0.0.1:{listener.getsockname()[1]}")
        body = json.dumps(Responses(stream=True).arguments)
        with socket.create_connection(("127.0.0.1", httpx2.URL(proxy.root).port)) as client:
            head = f"POST /v1/responses HTTP/1.1\r\nhost: x\r\ncontent-length: {len(body)}\r\n\r\n"
            client.sendall((head + body).encode())
            call = listener.accept()[0]
            if started:
                call.sendall(
                    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
                    b"transfer-encoding: chunked\r\n\r\n1\r\n:\r\n"
                )
                assert client.recv(12) == b"HTTP/1.1 200"
        with call, call.makefile("rb") as received:
            call.settimeout(20)
            assert received.read().endswith(body.encode())  # returns only once the proxy has closed it


@pytest.mark.parametrize("status", [307, 401, 429, 529])
def test_statuses_headers_and_error_bodies_pass_unchanged(upstream, proxy, status):
    headers = {"retry-after": "17", "x-request-id": "req_1", "set-cookie": "a=b", "location": "/v1/elsewhere"}
    upstream.agent = lambda _: Raw(status, b"not json", headers)
    for _ in range(2):
        with post(proxy, Chat().arguments) as response:
            assert (response.status_code, response.read()) == (status, b"not json")
            assert headers.items() <= dict(response.headers).items()
    assert ["cookie" in seen.headers for seen in upstream.requests] == [False, False]


def test_other_routes_pass_through_and_are_no_steps(provider, serve, stored):
    proxy = serve(provider.url, "--preset", "paper", "--model", "rules")
    for method, path in [
        ("GET", "/v1/models"),
        ("POST", "/v1/messages/count_tokens"),
        ("DELETE", "//a%2Fb?c=%20"),
    ]:
        answer = httpx2.request(method, proxy.root + path, json=Messages().arguments).json()
        assert answer["path"].endswith(path)
    client_for(Messages, proxy).beta.messages.create(**Messages(extra_query={"beta": "true"}).arguments)
    proxy.stop()
    assert ([seen.path for seen in provider.requests], len(stored(proxy.store))) == (
        ["/v1/messages?beta=true"],
        1,
    )


@pytest.mark.parametrize("headers", [{}, {"X-Memagent-Run": "same"}])
def test_two_keys_share_no_run_and_no_key_is_stored_or_logged(provider, serve, stored, headers):
    proxy, keys = serve(provider.root), ["first-0123456789", "second-0123456789"]
    provider.memory = lambda seen: Raw(401, {"error": f"bad key {seen.headers['authorization'][7:]}"})
    agent = Chat(output=lambda: f"printed {keys[0]}")
    play(client_for(Chat, proxy, api_key=keys[0], default_headers=headers), agent, 2)
    del agent.history[2:]
    agent.output = lambda: "ok"
    play(client_for(Chat, proxy, api_key=keys[1], default_headers=headers), agent, 3)
    status, log = proxy.stop()
    kept = b"".join(file.read_bytes() for file in proxy.store.parent.glob("proxy.db*")).decode(
        errors="ignore"
    )
    assert (status, [len(run.run.steps) for run in stored(proxy.store)]) == (0, [2, 3])
    assert "bad key" in log
    assert "0123456789" not in log + kept
    assert "x-memagent-run" not in provider.requests[0].headers


def test_a_review_under_way_is_stored_before_the_proxy_stops(provider, serve, stored):
    proxy = serve(provider.root, "--deadline", "3")
    provider.memory = lambda _: provider.released.wait() and REMINDING
    play(client_for(Chat, proxy), Chat(), 2)
    threading.Timer(0.5, provider.released.set).start()
    assert proxy.stop()[0] == 0
    assert len(list(stored(proxy.store)[0].bank)) == 1


def test_a_body_over_the_limit_is_refused_before_it_is_sent(upstream, proxy):
    with socket.create_connection(("127.0.0.1", httpx2.URL(proxy.root).port), timeout=20) as client:
        client.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: x\r\ncontent-length: 67108865\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 413"
    assert not upstream.requests


def test_the_token_guards_all_but_health_and_an_absent_upstream_is_a_502(serve):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        root = f"http://127.0.0.1:{closed.getsockname()[1]}"
    proxy = serve(root, "--token", "open sesame")
    statuses = [
        httpx2.get(f"{proxy.url}/models", headers={"x-memagent-token": t}).status_code
        for t in ("", "open sesame")
    ]
    assert (statuses, httpx2.get(f"{proxy.root}/health").json()["status"]) == ([401, 502], "ok")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--upstream", "http://127.0.0.1:1", "--host", "0.0.0.0"], "needs a token"),
        (["--upstream", "openai"], "root"),
    ],
)
def test_a_wrong_start_gets_one_line(quick_cli, flags, cause):
    done = quick_cli("serve", *flags)
    assert (done.returncode, len(done.stderr.splitlines()), cause in done.stderr) == (1, 1, True)


def test_two_keys_with_one_scope_header_have_two_banks_across_two_proxies(provider, serve, cli):
    proxies = [serve(provider.root, "--model", "rules") for _ in range(2)]

    def call(proxy, key, task):
        play(
            client_for(Chat, proxy, api_key=key, default_headers={"X-Memagent-Scope": "team"}), Chat(task), 1
        )

    call(proxies[0], "first", "Always use uv.")
    proxies[0].stop()
    assert "Always use uv." in cli("bank", "list", "--scope", "team", "--store", proxies[0].store).stdout
    for key in ("second", "first"):
        call(proxies[1], key, "Set up the project.")
    assert provider.reminded == [3]


def test_two_proxies_serve_one_unnamed_run_and_a_gateways_key_tells_callers_apart(provider, serve, stored):
    proxies = [serve(provider.root, "--model", "rules") for _ in range(2)]
    agent = Chat()
    for step, key in enumerate(["ann"] * 6 + ["bob"]):
        play(
            client_for(Chat, proxies[step % 2], default_headers={"Ocp-Apim-Subscription-Key": key}), agent, 1
        )
    for proxy in proxies:
        proxy.stop()
    assert [len(history.run.steps) for history in stored(proxies[0].store)] == [6, 7]


def with_header(upstream, size):
    """Give every answer a header of this size, which starts by echoing the caller's key."""
    answer = upstream.answer
    trace = SUBSCRIPTION.ljust(size, "x")
    upstream.answer = lambda seen: replace(answer(seen), headers={"x-trace": trace})
    return trace


def test_an_answer_with_a_9_kb_header_is_passed_on(provider, serve):
    trace = with_header(provider, 9000)
    provider.memory = remind_at_review(1)
    proxy = serve(provider.root, *STANDARD)
    play(client_for(Chat, proxy), Chat(), 2)
    assert provider.reminded == [2]
    assert httpx2.get(f"{proxy.url}/models").headers["x-trace"] == trace


def test_an_answer_that_cannot_be_read_puts_the_callers_key_nowhere(provider, serve):
    proxy = serve(provider.root, *STANDARD)
    agent = play(client_for(Chat, provider), Chat(), 1)
    with_header(provider, 300_000)
    with httpx2.Client() as client:
        client.headers.clear()  # an error's text is cut short, and other headers would push the key out of it
        headers = {"ocp-apim-subscription-key": SUBSCRIPTION}
        refused = client.post(
            f"{proxy.url}/chat/completions", json=agent.arguments, headers=headers, timeout=60
        )
    log = proxy.stop()[1]
    kept = b"".join(path.read_bytes() for path in proxy.store.parent.glob("proxy.db*")).decode("latin-1")
    places = {"log": log, "store": kept, "502": refused.text}
    assert [name for name, text in places.items() if "cannot reach the upstream" not in text] == []
    assert [name for name, text in places.items() if SUBSCRIPTION in text] == []
