"""A chat with a scope, whose function is called once a turn: what it waits for, pays and keeps private."""

import asyncio
import importlib
import threading
from pathlib import Path

import httpx
import openai
import pytest
from loopback import Say, script
from loops import Chat, client_for, play

import memagent
from memagent import Answer, Store, ToolCall
from memagent.testing import reminders_in

RULE = "Always answer in French"
CARD = "4111 1111 1111 1111"


class Gated:
    """Saves the rule as lasting, but only once it is let go."""

    def __init__(self, *, open):
        self.gate, self.questions = threading.Event(), []
        if open:
            self.gate.set()

    def answer(self, question):
        self.questions.append(question)
        assert self.gate.wait(30)
        save = {"key": "language", "content": RULE, "quote": RULE, "lasting": True}
        return Answer([ToolCall("memory_save_knowledge", save), ToolCall("stay_silent", {})])


@pytest.fixture
def chat(provider):
    provider.agent = lambda _seen: Say(f"Reply {len(provider.requests)}.")
    client = openai.OpenAI(base_url=provider.url, api_key="none")

    def start(**settings):
        @memagent.with_memory(**{"scope": "ann", "deadline": 60} | settings)
        def turn(messages):
            return client.chat.completions.create(model="agent", messages=messages).choices[0].message.content

        def converse(*said):
            messages = []
            for words in said:
                messages.append({"role": "user", "content": words})
                messages.append({"role": "assistant", "content": turn(list(messages))})

        return converse

    return start


@pytest.mark.parametrize("settings", [{"preset": "lean"}, {"shadow": True}], ids=str)
def test_no_turn_waits_and_a_reader_of_the_scope_does(chat, settings):
    memory = Gated(open=False)
    chat(model=memory, **settings)("Hello.", f"{RULE}.", "Thanks.")
    threading.Timer(0.1, memory.gate.set).start()
    assert [entry["content"] for entry in Store().entries("ann")] == [RULE]


def test_the_next_run_waits_for_what_is_owed_and_gets_it_in_its_first_request(chat, provider):
    memory = Gated(open=False)
    converse = chat(model=memory, preset="lean")
    converse(f"{RULE}.")
    threading.Timer(0.1, memory.gate.set).start()
    converse("Where is my order?")
    assert RULE in reminders_in(provider.requests[1].body)[0]


def test_what_the_scope_knows_reaches_the_first_request_with_no_memory_call(chat, provider):
    Store().set("ann", "language", RULE)
    memory = Gated(open=False)
    chat(model=memory, preset="lean")("Where is my order?")
    memory.gate.set()
    assert RULE in reminders_in(provider.requests[0].body)[0]


def test_a_turn_under_standard_pays_one_memory_call(chat):
    memory = Gated(open=True)
    chat(model=memory)(*(f"Question {n}?" for n in range(5)))
    assert len(memory.questions) == 5


@pytest.mark.usefixtures("standard")
def test_a_shadow_does_every_review_though_none_is_waited_for(chat, settle):
    memory = Gated(open=False)
    chat(model=memory, shadow=True, scope=None)(*(f"Question {n}?" for n in range(4)))
    memory.gate.set()
    settle()
    assert [question.step for question in memory.questions] == [2, 3, 4]


def test_a_reader_inside_on_review_does_not_wait_for_itself(chat):
    seen = []
    chat(model=Gated(open=True), on_review=lambda _: seen.append(Store().entries("ann")))(f"{RULE}.")
    assert [entry["content"] for entry in seen[0]] == [RULE]


def hide_card(text):
    return text.replace(CARD, "[card]")


def test_what_is_redacted_reaches_the_agent_and_nothing_of_ours(chat, provider, stored):
    class Leaking(Gated):
        def answer(self, question):
            status = ToolCall("memory_update_status", {"content": f"The card is {CARD}."})
            return Answer([status, *super().answer(question).calls])

    memory = Leaking(open=True)
    chat(model=memory, redact=hide_card)(f"My card is {CARD}.", "Thanks.")
    assert CARD in provider.requests[1].text
    assert "My card is [card]." in memory.questions[0].text
    assert CARD not in repr([stored(), [question.text for question in memory.questions]])


def test_a_redacted_rule_is_not_taken_for_one_that_the_agent_has_lost(chat, provider):
    chat(model="rules", redact=hide_card)(f"Never charge {CARD} twice.", "Thanks.", "Bye.")
    assert provider.reminded == []


@pytest.mark.parametrize("redact", [lambda text: int(text), lambda _: None], ids=["raises", "gives no text"])
def test_if_redact_fails_the_call_goes_on_and_nothing_is_kept(chat, provider, caplog, redact):
    chat(model="rules", redact=redact)(f"My card is {CARD}.")
    assert len(provider.requests) == 1
    assert "redact r" in caplog.text
    assert CARD not in caplog.text
    assert not Path(".memagent/store.db").exists()


def test_redact_can_be_named_by_its_import_path(stored, monkeypatch):
    monkeypatch.setenv("MEMAGENT_REDACT", "html:escape")
    memagent.Sidecar(model="rules").run("a<b")
    assert stored()[0].run.task == "a&lt;b"
    with pytest.raises(memagent.SettingsError, match="redact="):
        memagent.Sidecar(model="rules", redact="html:nothing")


@pytest.mark.parametrize("shadow", [True, False])
def test_the_service_recipe(provider, monkeypatch, stored, shadow):
    pytest.importorskip("presidio_analyzer")
    provider.agent = lambda _seen: Say("Bonjour.")
    settings = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none", "MEMAGENT_MODEL": "rules"}
    for name, value in (settings | {"MEMAGENT_SHADOW": str(shadow)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    app = importlib.reload(importlib.import_module("service")).app
    private = CARD, "ann@example.com", "+44 20 7946 0958", "GB82 WEST 1234 5698 7654 32"

    async def visit():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://shop") as browser:
            for who, words in (
                ("ann", f"{RULE}. I have {', '.join(private)}."),
                ("bob", "Hi."),
                ("ann", "Hi."),
            ):
                body = {"messages": [{"role": "user", "content": words}]}
                headers = {"x-customer": who} | ({"x-chat": "chat-7"} if who == "bob" else {})
                yield (await browser.post("/chat", json=body, headers=headers)).text

    async def answers():
        return [text async for text in visit()]

    assert asyncio.run(answers()) == ["Bonjour."] * 3
    assert provider.reminded == ([] if shadow else [3])
    assert [entry["content"] for entry in Store().entries("shop/ann")] == [f"{RULE}."]
    Store().set_outcome("chat-7", True)
    assert [(it.run.name, it.passed) for it in stored()] == [("", None), ("chat-7", True), ("", None)]
    assert [words for words in private if words in repr(stored())] == []


def test_a_chat_that_once_called_a_tool_is_one_run_across_restarts(provider, stored):
    provider.agent = script(Say(calls=[("shell", {"command": "ls"})]), then=Say("Done."))
    chat = Chat()
    for number in range(4):
        play(memagent.wrap(client_for(Chat, provider), model="rules"), chat, 1)
        if number:
            chat.history.append({"role": "user", "content": f"Question {number}?"})
        runs = stored()
    assert [len(history.run.steps) for history in runs] == [4]
