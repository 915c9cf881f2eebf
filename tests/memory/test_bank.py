"""The six tools, evidence, versions, conflicts and the guard."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import save

from memagent import Reminder, Withheld, guard
from memagent.memory.bank import Bank
from memagent.memory.evidence import Evidence
from memagent.memory.preset import SCHEDULES
from memagent.memory.tools import TOOLS, ToolCall, operate
from memagent.run import Call, Run, Step, Turn
from memagent.runtime.messages import everything


class Bench:
    def __init__(self):
        self.run = Run("r", (Turn("system", "Refunds need a receipt."), Turn("user", "I am a Gold\nmember.")))
        self.bank, self.reminders, self.log = Bank(), [], []

    @property
    def evidence(self):
        return Evidence(self.run, len(self.run.steps), self.reminders)

    def step(self, result, source="tool", tool="lookup", said=""):
        reply = Turn("agent", said, (Call.of(tool, "id=1"),))
        self.run.steps.append(Step(reply, (Turn(source, result, tool=tool if source == "tool" else ""),)))

    def do(self, name, arguments):
        self.log.append(operate(ToolCall(name, arguments), self.bank, self.evidence))
        self.bank.apply(self.log[-1])
        return self.log[-1]

    def live(self):
        return [(entry.content, entry.source, entry.step, entry.version) for entry in self.bank]

    def objection(self, text, *keys):
        question = SimpleNamespace(
            bank=self.bank, evidence=self.evidence, schedule=SCHEDULES["standard"], draft=None
        )
        question.in_context = everything
        verdict = guard(self.reminder(text, *keys), question)
        return verdict.reason if isinstance(verdict, Withheld) else ""

    def reminder(self, text, *keys):
        return Reminder(text, tuple(self.bank.cited(keys)))

    def send(self, text, *keys):
        self.reminders.append((len(self.run.steps) + 1, self.reminder(text, *keys)))


@pytest.fixture
def bench():
    return Bench()


@pytest.mark.parametrize(
    ("quote", "source", "step"),
    [
        ("need a receipt", "system", 0),
        ("a Gold   member", "user", 0),
        ('"tier: Regular"', "tool", 1),
        ("Let me check", "agent", 1),
        ("tier: Platinum", "inferred", 1),
        ("", "inferred", 1),
    ],
)
def test_code_finds_the_quote_and_so_sets_source_and_step(bench, quote, source, step):
    bench.step("tier: Regular", said="Let me check that you are a Gold member.")
    saved = bench.do(*save("k", quote, "A fact.", source="user", step=9)).saved
    assert (saved.source, saved.step) == (source, step)


def test_the_same_fact_saved_at_every_step_is_one_entry_with_one_version(bench):
    for _ in range(5):
        bench.step("tier: Regular")
        bench.do(*save("tier", "tier: Regular"))
    assert bench.live() == [("tier: Regular", "tool", 1, 1)]


def test_a_source_replaces_its_own_word_but_not_with_an_older_one(bench):
    for tier in ("Regular", "Silver"):
        bench.step(f"tier: {tier}")
        bench.do(*save("tier", f"tier: {tier}"))
    assert bench.do(*save("tier", "tier: Regular")).refused
    assert bench.live() == [("tier: Silver", "tool", 2, 2)]


def test_different_sources_stand_side_by_side_until_they_agree(bench):
    bench.do(*save("tier", "a Gold member", "Gold"))
    bench.step("tier: Regular")
    bench.do(*save("tier", "tier: Regular", "Regular"))
    note = bench.reminder("The tier is disputed.", "tier").note
    assert 'the user, at the start: "a Gold member"' in note
    assert 'output of tool lookup, step 1: "tier: Regular"' in note
    bench.step("Oh, I am Regular.", source="user")
    bench.do(*save("tier", "I am Regular", "Regular"))
    assert bench.live() == [("Regular", "user", 2, 3)]


def test_all_tools_are_one_source(bench):
    for tool in ("cache", "database"):
        bench.step(f"{tool} says yes", tool=tool)
        bench.do(*save("answer", f"{tool} says yes"))
    assert bench.live() == [("database says yes", "tool", 2, 2)]


@pytest.mark.parametrize("quote", ["surely Platinum", "found nowhere"])
def test_the_agents_word_or_a_guess_replaces_nothing(bench, quote):
    bench.step("tier: Regular", said="She is surely Platinum.")
    bench.do(*save("tier", "tier: Regular"))
    bench.do(*save("tier", quote))
    assert bench.live()[0] == ("tier: Regular", "tool", 1, 1)


def test_only_a_later_quote_from_the_user_deletes_the_users_entry(bench):
    bench.do(*save("tier", "a Gold member"))
    bench.step("Forget the tier.")
    for quote in ("", "a Gold member", "Forget the tier", "never said"):
        assert bench.do("memory_delete", {"key": "tier", "quote": quote}).refused
    bench.step("Drop that, please.", source="user")
    assert bench.do("memory_delete", {"key": "tier", "quote": "Drop that"}).deleted
    assert bench.live() == []


def test_an_echo_of_our_reminder_is_no_evidence(bench):
    bench.do(*save("rule", "need a receipt"))
    bench.send(text := "Policy says that a refund is only possible with proof of purchase.", "rule")
    bench.step(f"$ echo {text}", said=f"I was told: {text}")
    assert bench.do(*save("echo", "a refund is only possible with proof")).refused
    assert len(bench.live()) == 1


json_values = st.recursive(
    st.none() | st.integers() | st.sampled_from(["k", "a Gold member", "failed", "", "x@y"]) | st.text(),
    st.lists,
    max_leaves=3,
)
argument_names = st.sampled_from(["key", "content", "quote", "outcome", "context", "text", "keys", "lasting"])


@given(st.lists(st.tuples(st.sampled_from([*TOOLS, "other"]), st.dictionaries(argument_names, json_values))))
def test_no_call_raises_or_removes_the_users_word_and_the_bank_is_the_fold_of_the_log(calls):
    bench = Bench()
    bench.do(*save("k", "a Gold member"))
    for name, arguments in calls:
        operation = bench.do(name, arguments)
        assert not (operation.refused and operation.changes)
    assert Bank.fold(bench.log) == bench.bank
    assert any(entry.source == "user" for entry in bench.bank)


class TestGuard:
    @pytest.fixture(autouse=True)
    def _entries(self, bench):
        bench.do(*save("rule", "need a receipt"))
        bench.do(*save("guess", "found nowhere"))
        bench.do(
            "memory_update_status", {"content": "The agent seems lost and has wasted the last three steps."}
        )

    @pytest.mark.parametrize(
        ("text", "keys", "reason"),
        [
            ("Refunds need a receipt.", ["rule", "guess", "other"], ""),
            ("Refunds need a receipt.", [], "cites no live entry"),
            ("Refunds need a receipt.", ["other"], "cites no live entry"),
            ("A guess.", ["guess"], "cites only inferred entries"),
            ("x" * 601, ["rule"], "longer than 600 characters"),
            (
                "Note: the agent seems lost, and has wasted the last three steps",
                ["rule"],
                "repeats the private status",
            ),
        ],
    )
    def test_reasons_for_silence(self, bench, text, keys, reason):
        assert bench.objection(text, *keys) == reason

    @pytest.mark.parametrize(
        ("result", "source", "reason"),
        [("ok", "tool", "repeats a recent reminder"), ("Error: no", "tool", ""), ("Hello?", "user", "")],
    )
    def test_a_repeat_needs_a_failure_or_a_user_turn_since(self, bench, result, source, reason):
        bench.send("Refunds need a receipt.", "rule")
        bench.step(result, source)
        assert bench.objection("A receipt is needed.", "rule") == reason
