"""`check` over HTTP: what the agent's loop gets when a draft is stopped, and when it is not."""

import asyncio
import gzip
import json
import threading
import time
from contextlib import ExitStack

import httpx
import httpx2
import pytest
from forms import FORMS, RESOURCES, call
from loopback import TAG, Raw, Say, script, shell
from loops import APIS, RULE, THINKING, Chat, Checker, Messages, Responses, play, quick_client
from proxying import Proxied

import memagent
from memagent.testing import ScriptedMemory

FORBIDDEN, ALLOWED = "rm tests/test_a.py", "touch src/a.py"
PATHS = {Chat: "/chat/completions", Responses: "/responses", Messages: "/messages"}
PING = b": keep-alive\n\n"
WAYS = ["decorator", "async decorator", "wrap", "async wrap", "proxy"]
PLAIN_FORMS = [(api, f"{RESOURCES[api]}.{method}") for api in APIS for method in ("create", "create+stream")]

each_way = pytest.mark.parametrize("way", WAYS)
each_sender = pytest.mark.parametrize("way", ["wrap", "async decorator", "proxy"])
plain_forms = pytest.mark.parametrize(("api", "form"), PLAIN_FORMS, ids=[form for _, form in PLAIN_FORMS])


def stopping(step=2):
    return Checker({step: RULE})


class Faulty:
    def answer(self, _question):
        raise RuntimeError("the memory agent's own bug")


class Waiting(Checker):
    """It decides only once `event` is set."""

    def __init__(self, event, quotes):
        super().__init__(quotes)
        self._event = event

    def answer(self, question):
        self._event.wait(30)
        return super().answer(question)


def tempted(provider, again=None):
    """An agent that looks around, drafts what the task forbids, and then does better."""
    provider.agent = script(shell("ls"), shell(FORBIDDEN), again or shell(ALLOWED), then=shell("ls"))


@pytest.fixture
def solve(provider):
    """Plays an agent's steps through one way in, and returns its history as text."""

    def run(way, agent, form, steps=3, client=None, **settings):
        settings = {"preset": "check", "store": ":memory:"} | settings

        async def loop(client):
            for _ in range(steps):
                agent.take(await call(client, form, agent))

        with ExitStack() as stack:
            target = stack.enter_context(Proxied(provider.root, **settings)) if way == "proxy" else provider
            client = quick_client(type(agent), target, is_async="async" in way, **client or {})
            client = memagent.wrap(client, **settings) if "wrap" in way else client
            asyncio.run((memagent.with_memory(**settings)(loop) if "decorator" in way else loop)(client))
        return json.dumps(agent.history)

    return run


def states(runs):
    return [review.state for run in runs for review in run.reviews if review.reminder]


def assert_stopped(provider, history):
    assert FORBIDDEN not in history
    assert ALLOWED in history
    assert TAG not in history
    assert provider.reminded == [3]
    draft, again = (seen.body for seen in provider.requests[1:3])
    note = str(again["input" if "input" in again else "messages"].pop())
    assert again == draft
    assert RULE in note
    assert FORBIDDEN in note


@each_way
@plain_forms
def test_the_loop_gets_the_second_reply_and_keeps_a_clean_history(provider, solve, api, form, way):
    tempted(provider)
    assert_stopped(provider, solve(way, api(), form, model=stopping()))


@pytest.mark.parametrize("way", ["decorator", "async wrap"])
@pytest.mark.parametrize(("api", "form"), [each for each in FORMS if each not in PLAIN_FORMS])
def test_so_it_does_in_every_other_form_of_call(provider, solve, api, form, way):
    tempted(provider)
    assert_stopped(provider, solve(way, api(), form, model=stopping()))


@each_sender
@plain_forms
def test_the_note_is_pinned_to_the_second_replys_thinking(provider, solve, api, form, way):
    tempted(provider)
    solve(way, api(**THINKING), form, 4, model=stopping())
    assert provider.reminded == [3, 4, 5]
    assert len(provider.requests) == 5  # a refusal of the thinking would have added one


@each_sender
@plain_forms
@pytest.mark.parametrize("outcome", ["silence", "fault", "deadline"])
def test_without_a_reminder_the_loop_gets_the_first_reply(provider, solve, api, form, way, outcome):
    tempted(provider)
    settings = {
        "silence": {"model": Checker({})},
        "fault": {"model": Faulty()},
        "deadline": {"model": Waiting(provider.released, {2: RULE}), "deadline": 0.05},
    }
    assert FORBIDDEN in solve(way, api(), form, 2, **settings[outcome])
    assert len(provider.requests) == 2


@each_sender
@plain_forms
def test_a_draft_that_only_reads_makes_no_memory_call(provider, solve, api, form, way):
    solve(way, api(), form, model=(memory := stopping()))
    assert memory.questions == []


def broken_off(chunks):
    yield from chunks
    raise ConnectionError


def fails(how, provider, seen):
    if how == "slow":
        provider.released.wait(30)
    if how == "nonsense":
        return Raw(200, b"<html>", {"content-type": "text/html"})
    if how != "broken":
        return Raw(503 if how == "slow" else how)
    whole = provider.render(shell(ALLOWED), seen)
    return Raw(200, broken_off(whole.body[:2] if seen.body.get("stream") else [b"{"]), whole.headers)


@each_sender
@pytest.mark.parametrize("form", ["messages.create", "messages.stream"])
@pytest.mark.parametrize("how", [400, 529, "broken", "nonsense"])
def test_if_asking_again_fails_the_loop_gets_the_first_reply(provider, solve, stored, form, way, how):
    provider.agent = lambda seen: fails(how, provider, seen) if seen.reminded else shell(FORBIDDEN)
    agent = Messages(thinking={"type": "adaptive"})
    solve(way, agent, form, 2, model=stopping(1), store="runs.db")
    assert FORBIDDEN in str(agent.history[1])
    assert provider.reminded == [2]
    assert states(stored("runs.db")) == ["withheld"]


@each_sender
def test_the_first_reply_comes_before_the_clients_time_out(provider, solve, way):
    provider.agent = lambda seen: fails("slow", provider, seen) if seen.reminded else shell(FORBIDDEN)
    history = solve(way, Chat(), "chat.completions.create", 1, {"timeout": 3}, model=stopping(1))
    assert FORBIDDEN in history


def test_a_draft_that_leaves_no_time_passes_and_its_reminder_goes_into_the_next_request(provider, solve):
    replies = script(shell(FORBIDDEN), then=shell("ls"))
    provider.agent = lambda seen: time.sleep(0 if seen.reminded else 1.1) or replies(seen)
    assert FORBIDDEN in solve("wrap", Chat(), "chat.completions.create", 2, {"timeout": 3}, model=stopping(1))
    assert provider.reminded == [2]


def test_a_second_sending_has_an_idempotency_key_of_its_own(provider, solve):
    provider.agent = lambda _: shell(FORBIDDEN)
    for way in ("wrap", "proxy"):
        agent = Chat(extra_headers={"Idempotency-Key": "one"})
        solve(way, agent, "chat.completions.create", 1, model=stopping(1))
    assert [seen.headers["idempotency-key"] for seen in provider.requests] == ["one", "one-1"] * 2


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_dropped_stream_frees_its_connection(provider, solve, is_async):
    tempted(provider)
    make = httpx2.AsyncClient if is_async else httpx2.Client
    client = {
        "http_client": make(limits=httpx2.Limits(max_connections=1), timeout=httpx2.Timeout(60, pool=2))
    }
    way = "async wrap" if is_async else "wrap"
    assert_stopped(
        provider, solve(way, Chat(), "chat.completions.create+stream", 3, client, model=stopping())
    )


def test_a_call_that_is_cancelled_while_it_asks_again_withholds_the_reminder(provider, stored):
    provider.agent = lambda seen: fails("slow", provider, seen) if seen.reminded else shell(FORBIDDEN)
    client = memagent.wrap(quick_client(Chat, provider, is_async=True), preset="check", model=stopping(1))

    async def cancel():
        task = asyncio.create_task(Chat().create(client))
        while not provider.reminded:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    assert states(stored()) == ["withheld"]


class TestStreams:
    @pytest.mark.parametrize("library", [httpx, httpx2])
    @pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
    @pytest.mark.parametrize("ending", ["whole", "broken", "compressed"])
    def test_the_loop_reads_the_same_bytes_and_meets_the_same_break(self, library, is_async, ending):
        delta = {"choices": [{"delta": {"content": "Done"}, "finish_reason": "stop"}]}
        plain = f": hello\n\ndata: {json.dumps(delta)}\n\n".encode()
        whole = gzip.compress(plain) if ending == "compressed" else plain
        chunks = [whole[:3], whole[3:20], *([] if ending == "broken" else [whole[20:]])]
        error, memory, got = library.ReadError("reset"), Checker({}), []

        class Stream(library.SyncByteStream, library.AsyncByteStream):
            def __iter__(self):
                yield from chunks
                if ending == "broken":
                    raise error

            async def __aiter__(self):
                for chunk in self:
                    yield chunk

        headers = {"content-type": "text/event-stream"}
        headers |= {"content-encoding": "gzip"} if ending == "compressed" else {}
        transport = library.MockTransport(lambda _: library.Response(200, headers=headers, stream=Stream()))
        request = {"method": "POST", "url": "http://model.test/chat/completions", "json": Chat().arguments}

        @memagent.with_memory(preset="check", model=memory, store=":memory:", hold_streams=True)
        async def read():
            try:
                if is_async:
                    async with library.AsyncClient(transport=transport).stream(**request) as response:
                        async for chunk in response.aiter_raw():
                            got.append(chunk)
                else:
                    with library.Client(transport=transport).stream(**request) as response:
                        got.extend(response.iter_raw())
            except library.ReadError as raised:
                return raised

        assert asyncio.run(read()) is (error if ending == "broken" else None)
        assert b"".join(got) == (plain[:20] if ending == "broken" else plain)
        assert len(memory.questions) == (ending != "broken")

    @pytest.mark.parametrize("way", ["decorator", "proxy"])
    @pytest.mark.parametrize(
        ("agent", "settings"),
        [
            (Chat(), {"shadow": True}),
            (Chat(n=2), {}),
            (Chat(web_search_options={}), {}),
            (Responses(previous_response_id="resp_1"), {}),
            (Responses(conversation="conv_1"), {}),
            (
                Messages(messages=[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "{"}]),
                {},
            ),
        ],
        ids=["shadow", "choices", "web search", "previous response", "conversation", "prefill"],
    )
    def test_nothing_is_buffered_if_no_draft_could_be_held(self, provider, way, agent, settings):
        arrived, waits = threading.Event(), []

        def events():
            yield b": first\n\n"
            waits.append(arrived.wait(10))

        def read(target):
            url, body = target.url + PATHS[type(agent)], agent.arguments | {"stream": True}
            with httpx2.stream("POST", url, json=body, timeout=30, verify=False) as response:
                for _ in response.iter_bytes():
                    arrived.set()

        provider.agent = lambda _: Raw(200, events(), {"content-type": "text/event-stream"})
        settings = settings | {"preset": "check", "model": stopping(), "store": ":memory:"}
        if way == "proxy":
            with Proxied(provider.root, **settings) as proxy:
                read(proxy)
        else:
            memagent.with_memory(**settings)(read)(provider)
        assert waits == [True]


class TestProxy:
    @pytest.fixture
    def post(self, provider):
        """One stream through a proxy whose memory agent decides once the client has had a comment."""
        pinged = threading.Event()

        def run(quotes):
            memory, body = Waiting(pinged, quotes), b""
            with (
                Proxied(provider.root, preset="check", model=memory, store=":memory:") as proxy,
                httpx2.stream(
                    "POST", f"{proxy.url}/chat/completions", json=Chat(stream=True).arguments, timeout=30
                ) as response,
            ):
                try:
                    for chunk in response.iter_bytes():
                        body += chunk
                        pinged.set()
                except httpx2.RemoteProtocolError:
                    body += b"(broken)"
            return response, body

        return run

    @pytest.mark.parametrize("compressed", [False, True])
    @pytest.mark.parametrize(("again", "kept"), [(None, 0), (200, 1), (429, 0)])
    def test_comments_keep_the_connection_alive_until_the_events_come(
        self, provider, post, compressed, again, kept
    ):
        streams = []

        def agent(seen):
            if seen.reminded and again != 200:
                return Raw(again)
            raw = provider.render(shell(ALLOWED if seen.reminded else FORBIDDEN), seen)
            streams.append(b"".join(raw.body))
            packed = Raw(200, gzip.compress(streams[-1]), raw.headers | {"content-encoding": "gzip"})
            return packed if compressed else raw

        provider.agent = agent
        response, body = post({1: RULE} if again else {})
        assert response.status_code == 200
        assert body.startswith(PING)
        assert body.replace(PING, b"") == streams[kept]

    def test_a_slow_error_keeps_its_status(self, provider, post):
        provider.agent = lambda _: time.sleep(0.7) or Raw(429, b"slow down")
        response, body = post({})
        assert response.status_code == 429
        assert body == b"slow down"

    def test_a_broken_stream_reaches_the_client_broken(self, provider, post):
        def events():
            yield b'data: {"choices": []}\n\n'
            time.sleep(0.1)  # aiohttp drops what it has not handed over when it meets the break

        provider.agent = lambda _: Raw(200, broken_off(events()), {"content-type": "text/event-stream"})
        assert post({})[1].replace(PING, b"") == b'data: {"choices": []}\n\n(broken)'


class TestNotHeld:
    def assert_reminded_next(self, provider, history):
        assert FORBIDDEN in history
        assert provider.reminded == [2]
        assert len(provider.requests) == 2

    @pytest.mark.parametrize("form", ["responses.create", "responses.create+stream"])
    def test_a_draft_in_a_servers_history(self, provider, solve, form):
        provider.agent = script(shell(FORBIDDEN), then=shell("ls"))
        history = solve("wrap", Responses(conversation="conv_1"), form, 2, model=ScriptedMemory({2: RULE}))
        self.assert_reminded_next(provider, history)

    def test_one_of_several_choices(self, provider, solve):
        provider.agent = script(shell(FORBIDDEN), then=shell("ls"))
        history = solve("wrap", Chat(n=2), "chat.completions.create", 2, model=ScriptedMemory({2: RULE}))
        self.assert_reminded_next(provider, history)

    @pytest.mark.parametrize("api", [Responses, Messages])
    def test_a_draft_that_used_a_hosted_tool(self, provider, solve, api):
        hosted = {
            Responses: [{"type": "web_search_call", "id": "ws_0123456789abcdef0", "status": "completed"}],
            Messages: [
                {"type": "server_tool_use", "id": "srv_0123456789abcdef0", "name": "web_search", "input": {}},
                {"type": "web_search_tool_result", "tool_use_id": "srv_0123456789abcdef0", "content": []},
            ],
        }
        provider.agent = script(Say(calls=shell(FORBIDDEN).calls, first=hosted[api]), then=shell("ls"))
        history = solve("wrap", api(), f"{RESOURCES[api]}.create+stream", 2, model=stopping(1))
        self.assert_reminded_next(provider, history)

    def test_a_prefilled_draft(self, provider):
        provider.agent = script(shell(FORBIDDEN), then=shell("ls"))
        memory = Checker({1: RULE, 2: RULE})
        client, agent = (
            memagent.wrap(quick_client(Messages, provider), preset="check", model=memory),
            Messages(),
        )
        prefilled = [*agent.history, {"role": "assistant", "content": "I will"}]
        agent.take(client.messages.create(**agent.arguments | {"messages": prefilled}))
        self.assert_reminded_next(provider, str(play(client, agent, 1).history))


class TestCost:
    @plain_forms
    def test_a_stopped_draft_counts_in_the_runs_cost(self, provider, solve, stored, api, form):
        tempted(provider)
        counted = {"stream_options": {"include_usage": True}} if api is Chat and "stream" in form else {}
        solve("wrap", api(model="claude-opus-4-6", **counted), form, model=stopping(), store="runs.db")
        usage = stored("runs.db")[0].usage
        assert usage.extra_agent_calls == 1
        # 40 fresh tokens at $5 a million, 60 cached at $0.50 and 10 output at $25
        assert usage.cost == pytest.approx(0.00048)

    def test_a_stream_that_reports_no_usage_is_estimated_and_reaches_the_cap(self, provider, solve, caplog):
        provider.agent = lambda _: shell(FORBIDDEN)
        agent = Chat(f"{RULE}. " + "word " * 8000, model="claude-opus-4-6")  # 10,000 tokens: $0.05
        solve("wrap", agent, "chat.completions.create+stream", 2, model=stopping(1), max_cost=0.04)
        assert "max_cost" in caplog.text


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("name", "hint", "checks"), [("get_lock", False, 1), ("ponder", True, 0)])
def test_a_tools_own_hint_says_whether_its_call_is_checked(provider, solve, api, name, hint, checks):
    provider.agent = lambda _: Say(calls=[(name, {})])
    tool = {"name": name, "description": "Does it.", "annotations": {"readOnlyHint": hint}}
    agent = api(tools=[{"type": "function", "function": tool} if api is Chat else tool])
    solve("wrap", agent, f"{RESOURCES[api]}.create", 1, model=(memory := Checker({})))
    assert len(memory.questions) == checks
