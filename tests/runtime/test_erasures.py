"""Runs in progress, while their scope's words are erased."""

import json
import random
import re
from dataclasses import dataclass, field, replace

import pytest
from loopback import SILENT, Say, remind, save, script
from loops import Messages, play, quick_client
from store.test_control import everything_in

import memagent
from memagent.memory.agent import Answer
from memagent.memory.tools import ToolCall
from memagent.run import Call, Request, Turn
from memagent.runtime.messages import Response
from memagent.runtime.model_call import ModelCall
from memagent.runtime.registry import Caller
from memagent.wire.shapes import Reply

FACT = re.compile(r"(zq\d+x) Straße\s+Köln")
WORD = re.compile(r"zq\d+x")


class Noter:
    """A memory agent that saves each fact with a cue, makes one up, and recalls at every other step."""

    def __init__(self):
        self.read, self.meanwhile, self.recalls = [], lambda: None, True

    def answer(self, question):
        self.read.append((question.evidence.run.id, question.text))
        self.meanwhile()
        said = [found for turn in question.new_turns for found in FACT.finditer(turn.text)]
        calls = [save(f"k{f[1][2:-1]}", f[0], cue="ship", lasting=True) for f in said]
        calls += [save("made-up", "I never said this", lasting=True)]
        calls += [("memory_update_status", {"content": f"Heard {found[1]}"}) for found in said]
        known = [entry for entry in question.entries if WORD.search(entry.quote)][-2:]
        if known and self.recalls and question.step % 2:
            words = " and ".join(WORD.search(entry.quote)[0] for entry in known)
            calls.append(remind(f"Mind {words}.", *(entry.key for entry in known)))
        return Answer([ToolCall(*call) for call in [*calls, SILENT]])


@dataclass
class Chat:
    """An agent's history, and the message adapter of its next request. Its messages are just the notes."""

    turns: list
    name: str = ""
    run: str = ""
    original, url, secrets, inside, endpoint = (), "", (), False, "test"

    def read(self):
        return Request(tuple(self.turns), has_tools=True)

    def write(self, notes):
        return tuple(note.text for note in notes)


@dataclass
class Service:
    store: str
    preset: str
    chance: random.Random = field(default_factory=random.Random)
    noter: Noter = field(default_factory=Noter)
    notes: list = field(default_factory=list)
    scope: str = "s"

    def __post_init__(self):
        self.restart()
        self.opened = memagent.Store(self.store)

    def restart(self):
        self.sidecar = memagent.Sidecar(model=self.noter, store=self.store, preset=self.preset)

    def ask(self, chat, tool="look", text=""):
        """One model call, whose reply calls `tool`. It ends once the reviews have."""
        reply = Turn("agent", text, (Call.of(tool, "{}", f"call_{self.chance.getrandbits(96):024x}"),))
        caller = Caller(scope=self.scope, run_id=chat.name)
        call = ModelCall(self.sidecar.services, self.sidecar.runs, chat, caller)
        active = call._run
        chat.run = active.run.id
        self.wait_for_reviews(active)
        call.run(
            lambda sent: self.notes.extend(sent.messages) or Response(None, 200, reply=lambda: Reply([reply]))
        )
        self.wait_for_reviews(active)
        chat.turns.append(reply)
        return active

    def wait_for_reviews(self, active):
        active._worker.join(60)
        assert not active._worker.busy
        self.sidecar.store.flush(60)


HOME = "zq1x Straße\nKöln"


@pytest.fixture
def lean(store):
    """A service whose one chat has told a fact, which is saved."""
    service, chat = Service(store, "lean"), Chat([Turn("user", f"I live at {HOME}")])
    service.noter.recalls = False
    service.ask(chat)
    chat.turns.append(Turn("user", "Go on"))
    service.ask(chat)
    chat.turns.append(Turn("tool", "ok"))
    assert [entry["key"] for entry in service.opened.entries("s")] == ["k1"]
    return service, chat


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_cue_does_not_recall_what_was_forgotten(lean, forgotten):
    service, chat = lean
    if forgotten:
        service.opened.forget("s", "k1")
    service.ask(chat, "ship")
    assert ("zq1x" in str(service.notes)) is not forgotten


def test_the_cues_of_other_entries_still_fire_after_an_erasure(lean):
    service, _ = lean
    service.opened.set("s", "other", "Unrelated")
    chat = Chat([Turn("user", "Send it")])
    service.ask(chat)
    service.opened.forget("s", "other")
    chat.turns.append(Turn("tool", "ok"))
    service.ask(chat, "ship")
    assert "zq1x" in str(service.notes)


def test_a_review_that_an_erasure_overtakes_is_made_again_from_what_is_left(store):
    service, chat = Service(store, "standard"), Chat([Turn("user", f"I live at {HOME}")])
    service.opened.set("s", "home", HOME)
    erasures = [lambda: service.opened.forget("s", "home")]
    service.noter.meanwhile = lambda: erasures and erasures.pop()()
    chat.turns.append(Turn("user", "I work at zq2x Straße Köln"))
    service.ask(chat)
    assert [entry["key"] for entry in service.opened.entries("s")] == ["k2"]
    assert "zq1x" not in everything_in(store)


def test_the_closing_review_does_not_read_a_last_reply_as_it_was(lean):
    service, chat = lean
    active = service.ask(chat, text=f"Noted: {HOME}")
    service.opened.forget("s", "k1")
    assert active._closing.start().result.result(60)
    assert "Noted: [forgotten]" in service.noter.read[-1][1]


@pytest.mark.usefixtures("standard")
def test_a_pin_is_no_longer_sent_and_the_agents_calls_still_work(provider, model, tmp_path):
    reminding = Say(
        calls=[save("home", "Quixote Lane 4", lasting=True), remind("It is Quixote Lane.", "home")]
    )
    provider.memory = script(reminding, then=Say(calls=[SILENT]))
    client = memagent.wrap(quick_client(Messages, provider), store=tmp_path / "s.db", scope="s", **model)
    agent = play(client, Messages("I live at Quixote Lane 4.", thinking={"type": "adaptive"}), 4)
    memagent.Store(tmp_path / "s.db").forget("s", "home")
    play(client, agent, 2)
    assert len(provider.requests) == 6
    assert provider.reminded == [2, 3, 4]


class Game:
    """Plays at random, and knows who said each fact, and whether it has been erased."""

    def __init__(self, service):
        self.service, self.chance = service, service.chance
        self.chats, self.speakers, self.erased, self.runs, self.in_memory = [], {}, set(), set(), set()
        self.moves = [self.start, *[self.talk] * 6, *[self.fork] * 2, self.retry, self.restart]
        self.moves += [self.forget, self.forget, self.forget, self.erase]

    def start(self):
        self.chats.append(chat := Chat([], name=self.chance.choice(["", "", f"job{len(self.speakers)}"])))
        self.tell(chat, "user")

    def talk(self):
        if self.chats:
            self.tell(self.chance.choice(self.chats[-3:]), self.chance.choice(["user", "tool"]))

    def fork(self):
        if chats := [chat for chat in self.stored_chats() if not chat.name]:
            chat = self.chance.choice(chats)
            replies = [at for at, turn in enumerate(chat.turns) if turn.source == "agent"]
            self.chats.append(fork := replace(chat, turns=chat.turns[: self.chance.choice(replies) + 1]))
            self.tell(fork, "tool")

    def retry(self):
        if chats := [chat for chat in self.stored_chats() if len(chat.turns) > 2]:
            (chat := self.chance.choice(chats)).turns.pop()
            self.ask(chat, "ship")

    def restart(self):
        self.service.restart()
        self.in_memory.clear()
        self.end_unknown_chats()

    def end_unknown_chats(self):
        """Neither the process nor the store has their runs, so the agent's history would start new ones."""
        self.chats = [chat for chat in self.chats if chat.run in self.in_memory or self.history(chat.run)]

    def forget(self):
        if entries := self.service.opened.entries(self.service.scope):
            entry = self.chance.choice(entries)
            self.service.opened.forget(self.service.scope, entry["key"])
            self.erased |= set(WORD.findall(entry["quote"]))

    def erase(self):
        if chats := self.stored_chats():
            before = self.words_in_steps()
            if self.chance.random() < 0.3:
                self.service.opened.erase_scope(self.service.scope)
            else:
                self.service.opened.erase_run(self.chance.choice(chats).run)
            self.erased |= before - self.words_in_steps()
            self.end_unknown_chats()

    def tell(self, chat, speaker):
        word = f"zq{len(self.speakers)}x"
        fact, self.speakers[word] = f"{word} Straße\nKöln", speaker
        chat.turns.append(Turn(speaker, f"It is {fact}." + (speaker == "tool") * json.dumps({"at": fact})))
        self.ask(chat, self.chance.choice(["look", "ship"]), self.chance.choice(["", f"So {fact}"]))

    def ask(self, chat, *reply):
        self.service.ask(chat, *reply)
        self.runs.add(chat.run)
        self.in_memory.add(chat.run)

    def words_in_steps(self):
        return set(WORD.findall(str([history.run for history in map(self.history, self.runs) if history])))

    def history(self, run):
        return self.service.sidecar.store.history(run)

    def stored_chats(self):
        return [chat for chat in self.chats if self.history(chat.run)]

    def check(self):
        service = self.service
        histories = [*filter(None, map(self.history, self.runs))]
        read = [text for run, text in service.noter.read if run in {history.run.id for history in histories}]
        assert not self.erased.intersection(WORD.findall(everything_in(service.store)))
        assert not self.erased.intersection(WORD.findall(str(service.notes)))
        assert not self.erased.intersection(WORD.findall(str(read)))
        entries = [vars(entry) for history in histories for entry in history.entries()]
        for entry in [*entries, *service.opened.export(service.scope)]:
            if entry["source"] == "user":
                assert self.speakers.get(entry["quote"].split()[0]) == "user"


@pytest.mark.parametrize(("seed", "preset"), [(7, "lean"), (8, "standard"), (18, "check")])
def test_in_any_order_erased_words_never_return_and_only_a_users_words_are_the_users(store, seed, preset):
    service = Service(store, preset, random.Random(seed))
    game, recalled = Game(service), 0
    game.start()
    for _ in range(40):
        service.notes.clear()
        service.noter.read.clear()
        service.chance.choice(game.moves)()
        game.check()
        recalled += len(service.notes)
    assert game.erased
    assert recalled
    assert not service.sidecar.faults.counts
