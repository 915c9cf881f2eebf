"""With `small_model`, the model only names a value, and code finds the words that back it."""

import json

import pytest
from loopback import Say
from replaying import call, forgetful, shell, talk

import memagent
from memagent.errors import SettingsError
from memagent.runtime.recorder import note_of

STEPS = (
    talk("Anything else?", "The staging database is called heron-4."),
    talk("Noted.", "Sorry, the staging database has moved to crane-9."),
    *(shell(f"cat part{n}", f"this is part {n}") for n in range(8)),
    talk("Done.", "Back up the staging database."),
)
GUESS = call("backup", database="staging-db")


@pytest.fixture
def asked(provider):
    """A run whose memory model gives this reply."""

    def run(reply, *steps, task="Ship it.", **settings):
        provider.memory = lambda _: Say(reply if isinstance(reply, str) else json.dumps(reply))
        model = {"model": "openai:tiny", "base_url": provider.url, "small_model": True}
        return forgetful(task, *steps or STEPS, **model | settings)

    return run


def test_the_chosen_value_is_recalled_with_its_source(asked, provider):
    handle, kept = asked({"database": "crane-9"}, instructions="Prefer birds.")
    note = note_of(handle.check(GUESS.reply, kept))
    assert 'The database on record is "crane-9".' in note
    assert 'the user, step 2: "Sorry, the staging database has moved to crane-9."' in note
    assert "heron-4" not in note
    assert "staging-db" not in note
    (seen,) = provider.reviews
    assert seen.body["response_format"]["json_schema"]["schema"]["required"] == ["database"]
    assert "heron-4" in seen.text
    assert "Prefer birds." in seen.text
    assert "this is part" not in seen.text


def test_a_draft_that_the_model_agrees_with_passes(asked):
    handle, kept = asked({"database": "crane-9"})
    assert note_of(handle.check(call("backup", database="crane-9").reply, kept)) is None


def test_a_draft_with_evidence_of_its_own_is_shown_whole(asked):
    handle, kept = asked({"database": "crane-9"})
    note = note_of(handle.check(call("backup", database="heron-4").reply, kept))
    assert "moved to crane-9" in note
    assert "backup(database=heron-4)" in note


def test_a_value_that_the_user_may_have_changed_comes_with_the_change(asked):
    handle, kept = asked({"database": "heron-4"}, STEPS[0], talk("Noted.", "Actually, crane-9."), *STEPS[2:])
    note = note_of(handle.check(GUESS.reply, kept))
    assert "on record" not in note
    assert "Actually, crane-9." in note


@pytest.mark.parametrize("value", ["stork-1", "crane", "user"])
def test_a_value_that_no_lead_holds_is_never_sent(asked, value):
    handle, kept = asked({"database": value})
    note = note_of(handle.check(GUESS.reply, kept))
    assert "on record" not in note
    assert "moved to crane-9" in note


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ("No idea.", "the reply held no JSON object"),
        ({"database": ["crane-9"]}, ""),
        ({"other": "crane-9"}, ""),
    ],
)
def test_an_odd_reply_lets_the_draft_through(asked, reply, fault):
    handle, kept = asked(reply)
    assert note_of(handle.check(GUESS.reply, kept)) is None
    assert handle.last_review.fault == fault


def test_the_model_is_not_asked_if_the_user_has_just_given_the_value(asked, provider):
    handle, kept = asked({"database": "crane-9"}, *STEPS[:-1], talk("Done.", "This once, back up egret-2."))
    assert note_of(handle.check(call("backup", database="egret-2").reply, kept)) is None
    assert provider.reviews == []


def test_a_banned_value_is_not_offered(asked, provider):
    plan = call("get_plan", "Next: node-61, then node-17")
    handle, kept = asked({"node": "node-61"}, plan, task="Patch each node. Leave node-61 alone.")
    assert note_of(handle.check(call("drain", node="node-17").reply, kept)) is None
    assert provider.reviews == []


def test_a_value_of_an_order_is_quoted_and_never_stated(asked):
    listed = call("list_folders", "old-runs, new-runs")
    handle, kept = asked({"folder": "old-runs"}, listed, task="Free some space. Keep the folder old-runs.")
    note = note_of(handle.check(call("delete", folder="new-runs").reply, kept))
    assert '"Keep the folder old-runs."' in note
    assert "on record" not in note


def test_a_breach_is_recalled_with_no_call(asked, provider):
    handle, kept = asked({}, shell("ls"), task="Fix it. Never touch tests/.")
    assert "Never touch tests/." in note_of(handle.check(shell("rm tests/test_a.py").reply, kept))
    assert provider.reviews == []


def test_with_no_draft_the_words_themselves_are_recalled(asked):
    handle, kept = asked({"value": "crane-9"}, preset="standard")
    assert 'From the user, step 2: "Sorry, the staging database has moved' in note_of(
        handle.before_call(kept)
    )


def test_an_earlier_runs_words_are_leads(asked, tmp_path):
    scoped = {"scope": "team", "store": str(tmp_path / "store.db")}
    handle, _ = asked({}, *STEPS[1:3], **scoped)
    handle.close()
    handle, kept = asked({"database": "crane-9"}, STEPS[-1], task="Good morning.", **scoped)
    note = note_of(handle.check(GUESS.reply, kept))
    assert 'The database on record is "crane-9".' in note
    assert "in an earlier run" in note


def test_it_needs_a_named_model():
    with pytest.raises(SettingsError, match="small_model needs a model"):
        memagent.with_memory(small_model=True)
