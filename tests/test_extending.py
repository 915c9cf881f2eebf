"""What docs/extending.md promises, through the public names alone."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

import httpx2
import openai
import pytest
from loops import RULE, SYSTEM, TASK, Chat, client_for, play

import memagent
from memagent import Answer, Preset, Reminder, SettingsError, Sidecar, ToolCall, Trigger, Withheld, guard
from memagent.testing import ScriptedMemory, reminders_in

STEPS = 3
SAVE = ToolCall("memory_save_knowledge", {"key": "rule", "content": "Leave the tests.", "quote": RULE})
REMIND = ToolCall("remind", {"text": "The user wants the tests left alone.", "keys": ["rule"]})
SILENT = ToolCall("stay_silent", {})


def agent(answer):
    return SimpleNamespace(answer=answer)


@dataclass
class When(Trigger):
    test: object

    def due(self, unread):
        return self.test(unread)


def broken(*_):
    raise RuntimeError("my own bug")


def through_sidecar(**settings):
    notes = []
    with Sidecar(**settings).run(TASK, system=SYSTEM) as run:
        for _ in range(STEPS):
            notes.append(reminders_in(run.reminder()))
            run.record("ls", "ok")
    return notes


@pytest.fixture(params=["Sidecar", "wrap", "with_memory"])
def loop(request, provider, standard):
    """Plays a run with these settings, and returns the reminders that each of its model calls got."""

    def through_sdk(**settings):
        client = client_for(Chat, provider)
        if request.param == "wrap":
            play(memagent.wrap(client, **settings), Chat(), STEPS)
        else:
            memagent.with_memory(**settings)(play)(client, Chat(), STEPS)
        return [reminders_in(seen.body) for seen in provider.requests]

    return through_sidecar if request.param == "Sidecar" else through_sdk


@pytest.fixture
def faults(caplog):
    """The causes of the faults that have been logged."""
    return lambda: [r.cause for r in caplog.records if r.name == "memagent" and r.event.endswith(" fault")]


def reminded(notes):
    return [step for step, got in enumerate(notes, 1) if got]


def test_a_memory_agent_of_ones_own_reminds(loop, faults):
    notes = loop(model=agent(lambda question: Answer([SAVE, REMIND] if question.step == 3 else [SILENT])))
    assert reminded(notes) == [3]
    assert REMIND.arguments["text"] in notes[2][0]
    assert faults() == []


def test_a_question_shows_the_run_and_the_bank(loop):
    memory = ScriptedMemory({2: RULE})
    loop(model=memory)
    first, second = memory.questions
    assert first.ask == "review"
    assert first.step == 2
    assert first.draft is None
    assert TASK in first.text
    assert [turn.source for turn in first.new_turns] == ["system", "user", "agent", "tool"]
    assert [turn.source for turn in second.new_turns] == ["agent", "tool"]
    assert "ls" in second.new_turns[0].calls[0].arguments
    assert [entry.quote for entry in second.entries] == [RULE]


def test_an_entry_has_its_json_fields_as_attributes(cli):
    memory = ScriptedMemory({2: RULE})
    through_sidecar(model=memory)
    (entry,) = memory.questions[-1].entries
    (shown,) = json.loads(cli("show", "last", "--json").stdout)["entries"]
    assert {field: getattr(entry, field) for field in shown} == shown


def test_an_answer_with_no_decision_is_followed_by_a_question_for_one():
    asked = []

    def answer(question):
        asked.append(question.ask)
        return Answer([REMIND] if question.entries else [SAVE])

    assert reminded(through_sidecar(model=agent(answer))) == [2, 3]
    assert asked[:2] == ["review", "decide"]


def test_a_trigger_says_when_a_review_is_due(loop):
    memory = ScriptedMemory({2: RULE, 3: RULE})
    notes = loop(model=memory, preset=Preset("standard", trigger=When(lambda unread: len(unread) == 2)))
    assert [question.step for question in memory.questions] == [3]
    assert reminded(notes) == [3]


def test_a_trigger_sees_each_unread_step(loop):
    seen = []
    loop(model="rules", preset=Preset(trigger=When(lambda unread: bool(seen.append(unread)))))
    assert [len(unread) for unread in seen] == [1, 2]
    assert seen[0][0].reply.source == "agent"
    assert [turn.text for turn in seen[0][0].results] == ["ok"]


def test_a_policy_withholds_with_its_own_reason(loop):
    reviews = []
    preset = Preset("standard", policy=lambda reminder, _: Withheld(f"not {reminder.keys[0]}"))
    notes = loop(model=agent(lambda _: Answer([SAVE, REMIND])), preset=preset, on_review=reviews.append)
    assert reminded(notes) == []
    assert reviews[0]["silence"] == "not rule"


def test_a_policy_changes_the_words(loop):
    preset = Preset("standard", policy=lambda reminder, _: Reminder(reminder.text.upper(), reminder.entries))
    notes = loop(model=ScriptedMemory({2: RULE}), preset=preset)
    assert RULE.upper() in notes[1][0]


@pytest.mark.parametrize(
    ("policy", "steps"),
    [(lambda reminder, _: reminder, [2, 3]), (lambda reminder, question: guard(reminder, question), [])],
    ids=["alone", "with the guard"],
)
def test_a_policy_replaces_the_guard_unless_it_calls_it(policy, steps):
    wordy = agent(lambda _: Answer([SAVE, REMIND]))
    assert (
        reminded(through_sidecar(model=wordy, max_chars=5, preset=Preset("standard", policy=policy))) == steps
    )


def with_part(part, function):
    """Settings under which a reminder would go before step 2, were it not for `function`."""
    if part == "memory agent":
        return {"model": agent(function)}
    preset = Preset(trigger=When(function)) if part == "trigger" else Preset("standard", policy=function)
    return {"model": ScriptedMemory({2: RULE}), "preset": preset}


@pytest.mark.parametrize("part", ["memory agent", "trigger", "policy"])
def test_a_part_that_raises_is_a_fault_and_the_agent_goes_on(loop, faults, part):
    assert loop(**with_part(part, broken)) == [[]] * STEPS
    assert "my own bug" in faults()[0]


@pytest.mark.parametrize(
    ("part", "nonsense"),
    [
        ("memory agent", None),
        ("memory agent", "Remember the tests."),
        ("memory agent", Answer(["stay_silent"])),
        ("memory agent", Answer([ToolCall("no_such_tool", {})])),
        ("memory agent", Answer([ToolCall("remind", None)])),
        ("trigger", None),
        ("trigger", "no"),
        ("policy", None),
        ("policy", True),
        ("policy", Reminder(None)),
        ("policy", Reminder("A text.", ["a key in place of an entry"])),
        ("policy", Reminder("")),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_part_that_returns_nonsense_is_a_fault_and_the_agent_goes_on(loop, faults, part, nonsense):
    assert loop(**with_part(part, lambda *_: nonsense)) == [[]] * STEPS
    assert faults()


def test_a_policy_that_raises_leaves_the_bank_updated():
    settings = with_part("policy", broken)
    through_sidecar(**settings)
    assert [entry.quote for entry in settings["model"].questions[-1].entries] == [RULE]


class Awaited:
    async def answer(self, question): ...


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": object()}, "model=.*method `answer`"),
        ({"model": broken}, "model=.*method `answer`"),
        ({"model": ScriptedMemory}, "model=<class .*an object"),
        ({"model": Awaited()}, "model=.*a plain method"),
        ({"preset": Trigger()}, "preset=.*give a Preset"),
        ({"preset": Preset}, "preset=<class .*give a Preset"),
        ({"preset": Preset(trigger=Trigger()), "every": 2}, "every has no meaning with a trigger"),
    ],
)
def test_a_wrong_setting_names_its_cause(loop, settings, cause):
    with pytest.raises(SettingsError, match=cause):
        loop(**{"model": "rules"} | settings)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"base": "fast"}, "base is one of .*not 'fast'"),
        ({"trigger": broken}, "trigger must be an instance"),
        ({"trigger": Trigger}, "trigger must be an instance"),
        ({"policy": "guard"}, "policy must be a plain function"),
    ],
)
def test_a_wrong_part_of_a_preset_names_its_cause(parts, cause):
    with pytest.raises(SettingsError, match=cause):
        Preset(**parts)


def test_a_scripted_memory_reminds_before_the_step_that_it_is_given(loop):
    notes = loop(model=ScriptedMemory({3: RULE}), store=":memory:")
    assert reminded(notes) == [3]
    assert RULE in notes[2][0]


def test_scripted_words_that_nobody_said_are_withheld(loop):
    assert reminded(loop(model=ScriptedMemory({2: "Always deploy on Fridays"}))) == []


def test_a_wrapped_client_is_tested_with_no_key_and_no_server():
    bodies = []

    def answer(request):
        bodies.append(json.loads(request.content))
        message = {"role": "assistant", "content": f"Reply {len(bodies)}."}
        return httpx2.Response(200, json={"choices": [{"index": 0, "message": message}]})

    sdk = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=httpx2.MockTransport(answer)))
    client = memagent.wrap(sdk, model=ScriptedMemory({2: RULE}), store=":memory:")
    messages = [{"role": "user", "content": TASK}]
    for _ in range(2):
        reply = client.chat.completions.create(model="agent", messages=messages).choices[0].message
        messages += [reply, {"role": "user", "content": "Go on."}]
    assert reminded(map(reminders_in, bodies)) == [2]
    assert reminders_in(messages) == []


def test_reminders_are_found_in_a_frameworks_own_objects():
    (note,) = through_sidecar(model=ScriptedMemory({2: RULE}))[1]
    assert reminders_in([SimpleNamespace(parts=({"text": f"ok\n{note}"},))]) == [note]
