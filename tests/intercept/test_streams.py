"""Under `check`, a stream's text reaches the agent at once while its tool calls are held."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack, ExitStack
from importlib import import_module, reload
from itertools import cycle
from operator import attrgetter

import cloud_loops
import loops
import pytest
from cloud_loops import Converse, Gemini, Invoke, Ollama, each, unsigned
from clouds import GEMINI, cloud  # noqa: F401
from conftest import ROOT
from forms import RESOURCES, settled
from loopback import SILENT, TAG, Raw, Say, remind, save, script, shell
from loops import RULE, TASK, THINKING, Checker, at_drafts, quick_client
from proxying import Proxied

import memagent
from memagent.testing import reminders_in

FORBIDDEN, ALLOWED = "rm tests/test_a.py", "touch src/a.py"
DRAFT = Say("I will delete it.", shell(FORBIDDEN).calls)
SECOND = Say("No, I will add one.", shell(ALLOWED).calls)
JOINED = f"{DRAFT.text}\n\n{SECOND.text}"


class Helped:
    """A loop that reads each reply with its SDK's own stream helper."""

    has_async, pins = True, False

    @classmethod
    def client(cls, root, is_async=False):
        return quick_client(cls, type("Server", (), {"root": root, "url": f"{root}/v1"}), is_async=is_async)

    async def play(self, client, steps, *, stream):
        for _ in range(steps):
            async with AsyncExitStack() as stack:
                manager = attrgetter(RESOURCES[type(self).__bases__[1]])(client).stream(**self.arguments)
                is_async = hasattr(manager, "__aenter__")
                helper = (
                    await stack.enter_async_context(manager) if is_async else stack.enter_context(manager)
                )
                async for event in each(helper):
                    if event.type in ("content.delta", "response.output_text.delta", "text"):
                        self.on_text(event.text if event.type == "text" else event.delta)
                self.take(await settled(getattr(helper, self.final)()))
            if self.history[-1].get("role") == "assistant":
                self.history.append({"role": "user", "content": "Go on."})


class Chat(Helped, loops.Chat):
    final = "get_final_completion"


class Responses(Helped, loops.Responses):
    final = "get_final_response"


class Messages(Helped, loops.Messages):
    final = "get_final_message"


APIS = [Chat, Responses, Messages, Gemini, Converse, Invoke, Ollama]
each_api = pytest.mark.parametrize("api", APIS, ids=attrgetter("__name__"))
each_api_and_way = pytest.mark.parametrize(
    ("api", "way"),
    [
        pytest.param(api, way, id=f"{api.__name__}-{way}")
        for api in APIS
        for way in ("decorator", "async wrap" if api.has_async else "wrap", "proxy")
    ],
)
each_api_by_one_way = pytest.mark.parametrize(
    ("api", "way"), list(zip(APIS, cycle(["proxy", "decorator", "async wrap", "async decorator", "wrap"])))
)
each_way = pytest.mark.parametrize("way", ["decorator", "async decorator", "wrap", "async wrap", "proxy"])


class Heard(list):
    """The pieces of text that the agent's user has seen."""

    def __init__(self):
        self.some = threading.Event()

    def __call__(self, text):
        if text:
            self.append(text)
            self.some.set()

    @property
    def text(self):
        return "".join(self)


@pytest.fixture
def heard():
    return Heard()


@pytest.fixture
def solve(cloud, heard):
    """Streams an agent's steps through one way in, and returns its history as text."""

    def play(agent, way="wrap", steps=2, quotes=None, **settings):
        api, agent.on_text = type(agent), heard
        settings = {"preset": "check", "model": Checker(quotes or {1: RULE})} | settings
        with ExitStack() as stack:
            if way == "proxy":
                client = unsigned(api, stack.enter_context(Proxied(cloud.root, **settings)).root)
            else:
                client = api.client(cloud.root, "async" in way)
            client = memagent.wrap(client, **settings) if "wrap" in way else client
            run = memagent.with_memory(**settings)(agent.play) if "decorator" in way else agent.play
            asyncio.run(run(client, steps, stream=True))
        assert cloud.refusals == []
        return json.dumps(agent.history)

    return play


@each_api_and_way
@pytest.mark.parametrize("calls", [[], DRAFT.calls], ids=["text", "text and a call"])
def test_text_arrives_before_the_reply_has_ended(cloud, solve, heard, api, way, calls):
    answer, in_time, text = cloud.answer, [], "word " * 800

    def paused(whole):
        yield whole[: len(whole) * 7 // 10]
        in_time.append(heard.some.wait(10))
        yield whole[len(whole) * 7 // 10 :]

    cloud.agent = lambda _: Say(text, calls)
    cloud.answer = lambda seen: Raw(200, paused(b"".join((raw := answer(seen)).body)), raw.headers)
    solve(api(), way, 1, model=Checker({}))
    assert (in_time, heard.text) == ([True], text)


@each_api_and_way
def test_a_stopped_call_leaves_one_valid_reply_and_the_run_goes_on(
    cloud, solve, heard, stored, caplog, api, way
):
    cloud.agent = script(DRAFT, SECOND, then=shell("ls"))
    history = solve(api(), way, 3)
    assert heard.text == JOINED
    assert [part in history for part in (ALLOWED, FORBIDDEN, TAG)] == [True, False, False]
    assert (cloud.reminded, len(cloud.requests)) == ([2], 4)
    (note,) = reminders_in(cloud.requests[1].body)
    assert f'already been shown this text of your last draft: "{DRAFT.text}"' in note
    (run,) = stored()
    first = run.run.steps[0]
    assert first.reply.text.split() == JOINED.split()
    assert [call.id for call in first.reply.calls] == [result.call_id for result in first.results]
    assert (len(run.run.steps), run.usage.extra_agent_calls) == (3, 1)
    assert " fault" not in caplog.text


@each_api
def test_a_stopped_call_may_give_way_to_text_alone(cloud, solve, heard, stored, api):
    cloud.agent = script(DRAFT, Say("I may not."), then=shell("ls"))
    assert FORBIDDEN not in solve(api())
    assert heard.text == f"{DRAFT.text}\n\nI may not."
    assert [len(history.run.steps) for history in stored()] == [2]


def test_googles_own_loop_runs_the_second_replys_call(cloud):
    cloud.agent, commands = script(DRAFT, SECOND, then=Say(" Done.")), []

    def shell(command: str) -> str:
        """Run a command."""
        return commands.append(command) or "ok"

    client = memagent.wrap(cloud_loops.Gemini.client(cloud.root), preset="check", model=Checker({1: RULE}))
    chat = client.chats.create(model=GEMINI, config={"tools": [shell]})
    text = "".join(part.text or "" for chunk in chat.send_message_stream(TASK) for part in chunk.parts)
    assert (text, commands, cloud.refusals) == (f"{JOINED} Done.", [ALLOWED], [])


@pytest.mark.parametrize("restart", [False, True], ids=["one process", "after a restart"])
def test_a_request_that_follows_a_joined_response_names_the_one_whose_call_ran(cloud, restart):
    answer, ids = cloud.answer, []

    def noted(seen):
        raw = answer(seen)
        ids.append(json.loads(raw.body[0].partition(b"data: ")[2])["response"]["id"])
        return raw

    def wrapped():
        return memagent.wrap(Responses.client(cloud.root), preset="check", model=Checker({1: RULE}))

    cloud.agent, cloud.answer, client = script(DRAFT, SECOND, then=shell("ls")), noted, wrapped()
    with client.responses.stream(**Responses().arguments) as stream:
        response = stream.get_final_response()
    result = {"type": "function_call_output", "call_id": response.output[-1].call_id, "output": "ok"}
    following = {"model": "agent", "input": [result], "previous_response_id": response.id, "stream": True}
    list((wrapped() if restart else client).responses.create(**following))
    assert (response.id, cloud.requests[2].body["previous_response_id"]) == (ids[0], ids[1])


@each_api_by_one_way
def test_streamed_text_is_checked_afterwards_for_the_next_request(cloud, solve, heard, stored, api, way):
    cloud.agent = script(Say("I deleted the test."), then=shell("ls"))
    solve(api(), way)
    assert (heard.text, cloud.reminded, len(cloud.requests)) == ("I deleted the test.", [2], 2)
    assert "not carried out" not in cloud.requests[1].text
    assert not any(review.stopped for review in stored()[0].reviews)


def thinking(api):
    """The loops on Bedrock always think. The other APIs act as a gateway in front of Claude."""
    return api(**THINKING) if issubclass(api, Helped) else api()


@pytest.mark.parametrize("api", [Chat, Responses, Messages, Converse, Invoke], ids=attrgetter("__name__"))
class TestSignedThinking:
    """The provider refuses thinking that follows another history than the one that it was signed after."""

    def test_after_text_the_reply_keeps_the_drafts_thinking_alone(self, cloud, solve, caplog, api):
        cloud.agent = script(DRAFT, SECOND, then=shell("ls"))
        assert solve(thinking(api)).count("Hm.") == 2  # one for each step
        assert (cloud.reminded, len(cloud.requests)) == ([2], 3)
        assert " fault" not in caplog.text

    def test_with_no_text_the_second_reply_takes_its_place_and_the_note_is_pinned(self, cloud, solve, api):
        cloud.agent = script(shell(FORBIDDEN), SECOND, then=shell("ls"))
        assert solve(thinking(api)).count("Hm.") == 2
        assert (cloud.reminded, len(cloud.requests)) == ([2, 3], 3)
        assert "nobody has seen it" in cloud.requests[1].text


@each_api_by_one_way
def test_hold_streams_holds_the_text_too(cloud, solve, heard, api, way):
    cloud.agent = script(Say("I deleted the test."), then=SECOND)
    assert "deleted" not in solve(api(), way, 1, hold_streams=True)
    assert heard.text == SECOND.text
    assert "nobody has seen it" in cloud.requests[1].text


@each_api
@pytest.mark.parametrize("broken", ["content_of", "assemble", "join"])
def test_a_fault_of_ours_leaves_the_stream_whole(cloud, solve, heard, monkeypatch, caplog, api, broken):
    monkeypatch.setattr(f"memagent.wire.{api.__name__.lower()}.{broken}", lambda *_: 1 / 0)
    cloud.agent = script(DRAFT, then=SECOND)
    assert FORBIDDEN in solve(api(), steps=1)
    assert heard.text == DRAFT.text
    assert "ZeroDivisionError" in caplog.text


@each_way
def test_if_asking_again_fails_the_drafts_call_follows_its_text(cloud, solve, heard, stored, way):
    cloud.agent = script(DRAFT, then=Raw(529))
    assert FORBIDDEN in solve(Messages(), way, 1)
    assert heard.text == DRAFT.text
    assert [review.state for review in stored()[0].reviews if review.draft] == ["withheld"]


@each_api_by_one_way
def test_after_text_an_empty_second_reply_gives_the_loop_the_draft(cloud, solve, heard, api, way):
    cloud.agent = script(DRAFT, then=Say())
    assert FORBIDDEN in solve(api(), way, 1)
    assert (heard.text, len(cloud.requests)) == (DRAFT.text, 2)


@each_api_by_one_way
def test_after_text_a_second_reply_that_breaks_another_rule_is_stopped_too(cloud, solve, heard, api, way):
    cloud.agent = script(DRAFT, Say("Then I push.", shell("git push").calls), then=SECOND)
    history = solve(api(f"{TASK} Never run git push."), way, 1, model="rules")
    assert [part in history for part in (ALLOWED, FORBIDDEN, "I push")] == [True, False, False]
    assert heard.text == JOINED


class Writes(memagent.Trigger):
    def checks(self, draft):
        return bool(draft.calls) and not draft.only_reads


@each_way
def test_text_streams_under_a_trigger_that_checks_only_writing_calls(cloud, solve, heard, way):
    def events(chunks):
        yield from chunks[:2]
        in_time.append(heard.some.wait(10))
        yield from chunks[2:]

    def agent(seen):
        raw = cloud.render(SECOND if seen.reminded else DRAFT, seen)
        return Raw(200, events(raw.body), raw.headers)

    cloud.agent, in_time = agent, []
    assert FORBIDDEN not in solve(Chat(), way, 1, preset=memagent.Preset("check", trigger=Writes()))
    assert in_time == [True, True]


def test_the_service_streams_its_text_while_its_refund_is_checked(cloud, heard, stored, monkeypatch):
    pytest.importorskip("presidio_analyzer")
    monkeypatch.setenv("OPENAI_BASE_URL", cloud.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.syspath_prepend(ROOT / "examples")
    service, rule, shown_at_check = reload(import_module("service")), "Never refund a sale item", []
    recall = script(Say(calls=[save("sale", rule), remind(rule, "sale")]), then=Say(calls=[SILENT]))
    cloud.memory = at_drafts(lambda seen: shown_at_check.append(heard.text) or recall(seen))
    refunds = (
        Say(text, [("refund", {"order": order})]) for text, order in [("Both.", "A1"), ("Only B2.", "B2")]
    )
    cloud.agent = script(*refunds, then=Say("Done."))

    async def chat():
        messages = [service.SYSTEM, {"role": "user", "content": "Refund A1, from the sale, and B2."}]
        async for text in service.answer("ann", None, messages):
            heard(text)

    asyncio.run(chat())
    assert (heard.text, shown_at_check[0]) == ("Both.\n\nOnly B2.\n\nDone.", "Both.")
    assert service.REFUNDS == [("ann", "B2")]
    assert [len(history.run.steps) for history in stored()] == [2]
