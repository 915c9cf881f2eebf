"""What code recalls in a small model's place, once the context holds only the task and the last two steps."""

import pytest
from replaying import call, forgetful, shell, talk

from memagent.memory.agent import Answer
from memagent.models.rules.agent import decision
from memagent.models.small.guesses import lost_steps
from memagent.runtime.recorder import note_of

FILLER = [shell(f"cat part{n}", f"this is part {n}") for n in range(8)]
HOTEL = call("find_hotels", '[{"place_name": "Harbour Inn", "stars": "3"}]', city="Bergen", date="2026-03-04")


class Guessing:
    def answer(self, question):
        return Answer([decision(question, lost_steps(question) if question.draft else [])])


def note_for(draft, *steps, task="Help me."):
    handle, kept = forgetful(task, *steps, model=Guessing())
    return note_of(handle.check(draft.reply, kept))


def after(earlier, words, draft):
    return note_for(draft, earlier, *FILLER, talk("Done.", words))


@pytest.mark.parametrize(
    ("words", "draft", "value"),
    [
        ("Book that hotel.", call("book", place_name="Grand Hotel"), "Harbour Inn"),
        ("How is the weather there?", call("get_weather", city="Oslo"), "Bergen"),
        ("See the dentist then, at 3 pm.", call("book_visit", visit_date="2023-01-01"), "2026-03-04"),
        ("Find a flight there.", call("search_flights", destination="unknown"), "Bergen"),
    ],
)
def test_a_guess_gets_the_value_on_record_and_is_not_shown_again(words, draft, value):
    note = after(HOTEL, words, draft)
    assert value in note
    assert f"It began: {draft.reply.calls[0].name}(" in note
    assert "=…)" in note
    assert "repeat it" not in note


@pytest.mark.parametrize(
    ("words", "draft"),
    [
        ("How is the weather there?", call("get_weather", city="Bergen")),
        ("And the weather in LA?", call("get_weather", city="Los Angeles")),
        ("And the weather in ATL?", call("get_weather", city="Atlanta")),
        ("And the weather in Vegas?", call("get_weather", city="Las Vegas")),
        ("And the weather in Gotham?", call("get_weather", city="Manhattan")),
        ("And the weather on the 9th?", call("get_weather", date="2026-03-09")),
    ],
)
def test_a_value_of_the_run_or_a_form_of_the_users_words_is_no_guess(words, draft):
    assert after(HOTEL, words, draft) is None


@pytest.mark.parametrize(
    ("tool", "name", "old", "new"),
    [
        ("Write", "file_path", "parser.py", "CHANGELOG.md"),
        ("Read", "target", "/repo/src/parser.py", "/repo/README.md"),
        ("Grep", "pattern", "def parse_header", "getLogger"),
        ("send_message", "body", "Your refund is on its way", "We are closed today"),
    ],
)
def test_what_the_agent_composes_is_no_guess(tool, name, old, new):
    assert after(call(tool, **{name: old}), "Now the next thing.", call(tool, **{name: new})) is None


@pytest.mark.parametrize("other", ["mail", "billing_archive"])
def test_a_result_about_another_thing_is_not_offered(other):
    ports = [
        call("get_config", f"db_port: 50{n}1", service=name) for n, name in enumerate([other, "billing"])
    ]
    asked = talk("Done.", "Open a tunnel to billing.")
    note = note_for(call("open_tunnel", port="8080"), *ports, *FILLER, asked)
    assert "5011" in note
    assert "5001" not in note


def test_a_reading_draft_is_checked_only_if_the_context_has_lost_steps():
    draft, steps = call("get_weather", city="Oslo").reply, [HOTEL, *FILLER[:1], talk("Done.", "Rain there?")]
    handle, kept = forgetful("Help me.", *steps, model=Guessing())
    assert note_of(handle.check(draft)) is None
    assert handle.last_review is None
    assert "Bergen" in note_of(handle.check(draft, kept))


class TestAFailureComesBack:
    FAILS = shell("python app.py", "ModuleNotFoundError: No module named 'yaml'")
    MENDED = (FAILS, shell("pip install pyyaml", "Installed."), shell("python app.py", "Serving."))
    LOCKED = call("migrate", "Error: lock timeout", table="ledger")

    def test_the_command_after_which_it_went_through_is_recalled(self):
        note = note_for(shell("pip install yaml"), *self.MENDED, *FILLER, self.FAILS)
        assert "`shell(pip install pyyaml)`, at step 2" in note

    def test_a_draft_that_does_just_that_passes(self):
        assert note_for(shell("pip install pyyaml"), *self.MENDED, *FILLER, self.FAILS) is None

    def test_the_last_of_several_tries_is_recalled(self):
        tries = call("run_job", "Still locked.", job="soft-reset"), call("run_job", "Free.", job="hard-reset")
        note = note_for(call("run_job", job="unlock"), self.LOCKED, *tries, *FILLER, self.LOCKED)
        assert "hard-reset" in note
        assert "soft-reset" not in note

    @pytest.mark.parametrize(
        "then",
        [
            [shell("touch a"), shell("touch b")],
            [call("migrate", table="orders"), call("migrate", table="users")],
            [call("run_job", job="backup")],
        ],
    )
    def test_other_work_after_it_is_no_fix(self, then):
        assert note_for(call("migrate", table="ledger"), self.LOCKED, *then, *FILLER, self.LOCKED) is None
