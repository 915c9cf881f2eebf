"""Runs in progress, while their scope's words are erased."""

import json
import os
import random
import re
from dataclasses import dataclass, field, replace
from itertools import cycle

import pytest
from loopback import SILENT, Say, remind, save, script
from loops import Messages, play, quick_client
from store.test_control import everything_in

import memagent
from memagent._support.blanking import REPLACED
from memagent.memory.agent import Answer
from memagent.memory.tools import ToolCall
from memagent.run import Call, Request, Turn
from memagent.runtime import closing
from memagent.runtime.messages import Response
from memagent.runtime.model_call import ModelCall
from memagent.runtime.registry import Caller
from memagent.wire.shapes import Reply

FACT = re.compile(r"(zq\d+x) straße\s+köln")
WORD = re.compile(r"zq\d+x")
# MEMAGENT_TEST_SEEDS=100 plays more games.
SEEDS = [*zip(range(int(os.environ.get("MEMAGENT_TEST_SEEDS", 3))), cycle(["lean", "standard", "check"]))]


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
    has_ids: bool = True  # without them, a restart begins a new run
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
        id = f"call_{self.chance.getrandbits(96):024x}"
        reply = Turn(
            "agent", text, (Call.of(tool, "{}", id) if chat.has_ids else Call(tool, {"n": id[-4:]}),)
        )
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


HOME = "zq1x straße\nköln"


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
    chat.turns.append(Turn("user", "I work at zq2x straße köln"))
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


@pytest.mark.parametrize("how", ["forget", "erase_scope", "prune"])
@pytest.mark.parametrize("ids", [True, False])
def test_a_conversation_that_goes_on_after_a_restart_brings_back_only_what_the_user_says_anew(
    tmp_path, how, ids
):
    service = Service(store := str(tmp_path / "store.db"), "standard")
    chat = Chat([Turn("user", f"I live at {HOME}")], has_ids=ids)
    for words in ("Go on", "Thanks"):
        service.ask(chat, text=f"{words}? You live at {HOME}")
        chat.turns.append(Turn("user", words))
    getattr(service.opened, how)(*{"forget": ["s", "k1"], "erase_scope": ["s"], "prune": [0]}[how])
    service.restart()
    service.noter.read.clear()
    for words in ("I work at zq2x straße köln", "Bye"):
        service.ask(chat, text="As I said, zq1x")
        chat.turns.append(Turn("user", words))
    assert [entry["key"] for entry in service.opened.entries("s")] == ["k2"]
    assert "zq1x" not in everything_in(store) + str(service.noter.read)
    chat.turns[-1] = Turn("user", f"Do remember {HOME}")
    service.ask(chat)
    assert [entry["key"] for entry in service.opened.entries("s")] == ["k2", "k1"]


def test_the_words_of_an_erased_conversation_count_when_a_new_one_says_them(lean):
    service, _ = lean
    service.opened.erase_scope("s")
    service.ask(chat := Chat([Turn("user", f"I live at {HOME}")]))
    chat.turns.append(Turn("user", "Go on"))
    service.ask(chat)
    assert [entry["content"] for entry in service.opened.entries("s")] == [HOME]


def test_a_corrected_value_reaches_no_memory_model_as_if_it_held(store):
    service = Service(store, "standard")
    chats = [Chat([Turn("user", f"I live at {HOME}")], has_ids=False) for _ in range(2)]
    for chat in chats:
        for words in ("Go on", "Thanks"):
            service.ask(chat, text=f"{words}? Shipping to zq1x")
            chat.turns.append(Turn("user", words))
    service.opened.set("s", "k1", "I live at zq2x")
    service.noter.read.clear()
    service.ask(chats[0])
    service.restart()
    service.ask(chats[1])
    service.ask(Chat([Turn("user", "Where do I live? Shipping there")]))
    assert len(service.noter.read) == 3
    for _, text in service.noter.read:
        assert REPLACED in text
        assert "zq1x" not in text


class Game:
    """Plays at random, and knows who said each fact, and whether it has been erased."""

    def __init__(self, service):
        self.service, self.chance, self.opened = service, service.chance, service.opened
        self.chats, self.speakers, self.erased, self.runs, self.saved = [], {}, set(), {}, set()
        self.moves = [self.start, *[self.talk] * 7, *[self.fork] * 2, self.retry, *[service.restart] * 2]
        self.moves += [self.correct, self.forget, self.forget, self.forget, self.erase]

    def start(self):
        name = self.chance.choice(["", "", f"job{len(self.speakers)}"])
        self.chats.append(chat := Chat([], name=name, has_ids=self.chance.random() < 0.6))
        self.tell(chat, "user")

    def talk(self):
        self.tell(self.chance.choice(self.chats[-3:]), self.chance.choice(["user", "tool"]))

    def fork(self):
        if chats := [chat for chat in self.chats if not chat.name]:
            chat = self.chance.choice(chats)
            replies = [at for at, turn in enumerate(chat.turns) if turn.source == "agent"]
            self.chats.append(fork := replace(chat, turns=chat.turns[: self.chance.choice(replies) + 1]))
            self.tell(fork, "tool")

    def retry(self):
        if chats := [chat for chat in self.chats if len(chat.turns) > 2]:
            (chat := self.chance.choice(chats)).turns.pop()
            self.ask(chat, "ship")

    def correct(self):
        if entries := self.entries():
            self.opened.set(
                "s", self.chance.choice(sorted(entries)), f"Now it is {self.new_word('operator')}"
            )

    def forget(self):
        if entries := self.entries():
            key = self.chance.choice(sorted(entries))
            self.erased |= set(WORD.findall(str(self.opened.history("s", key))))
            self.opened.forget("s", key)
            assert self.entries() == {other: entry for other, entry in entries.items() if other != key}

    def erase(self):
        if not (runs := [*filter(self.history, self.runs)]):
            return
        before, entries, choice = self.words_in_store(), self.entries(), self.chance.randrange(4)
        if choice < 2:
            self.opened.prune(0) if choice else self.opened.erase_scope("s")
            self.erased |= before
        else:
            self.opened.erase_run(self.chance.choice(runs))
            self.erased |= before - self.words_in_store()
            kept = {key: e for key, e in entries.items() if e["run"] == "operator" or self.history(e["run"])}
            assert self.entries() == kept

    def tell(self, chat, speaker):
        """The agent may repeat the new fact, or a saved one from its history, which it has not forgotten."""
        fact = f"{self.new_word(speaker)} straße\nköln"
        known = sorted(self.saved.intersection(WORD.findall(str(chat.turns))))
        chat.turns.append(Turn(speaker, f"It is {fact}." + (speaker == "tool") * json.dumps({"at": fact})))
        echoes = ["", f"So {fact}", f"Earlier: {self.chance.choice(known or ['nothing'])}"]
        self.ask(chat, self.chance.choice(["look", "ship"]), self.chance.choice(echoes))

    def new_word(self, speaker):
        word = f"zq{len(self.speakers)}x"
        self.speakers[word] = speaker
        return word

    def ask(self, chat, *reply):
        self.service.ask(chat, *reply)
        self.runs[chat.run] = None  # in the order of their start, since their ids are random
        self.saved |= set(WORD.findall(str(self.entries())))

    def entries(self):
        return {entry["key"]: entry for entry in self.opened.entries("s")}

    def words_in_store(self):
        return set(WORD.findall(everything_in(self.service.store)))

    def history(self, run):
        return self.service.sidecar.store.history(run)

    def check(self):
        service = self.service
        histories = [*filter(None, map(self.history, self.runs))]
        found = self.opened.search("s", " ".join(self.erased))
        assert not self.erased & self.words_in_store()
        for shown in (service.notes, service.noter.read, histories, found):
            assert not self.erased.intersection(WORD.findall(str(shown)))
        entries = [vars(entry) for history in histories for entry in history.entries()]
        for entry in [*entries, *self.opened.export("s")]:
            if entry["source"] == "user":
                assert self.speakers.get(entry["quote"].split()[0]) == "user"


@pytest.mark.parametrize(("seed", "preset"), SEEDS)
def test_in_any_order_erased_words_never_return_and_no_other_entry_changes(store, seed, preset, monkeypatch):
    monkeypatch.setattr(closing, "QUIET_SECONDS", 600)  # or a review may read the words just before they go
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
