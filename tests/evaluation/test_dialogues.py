"""Dialogues as tasks. The small one here is made up, in the form of the set's own files."""

import gzip
import json
import os
from itertools import islice
from pathlib import Path

import pytest
from ablating import rows_of
from conftest import ROOT
from loopback import Say

from memagent import SettingsError
from memagent.evaluation import dialogues
from memagent.evaluation.scene import SceneCase, names
from memagent.memory.evidence import full_text


def turn(speaker, utterance, act="INFORM", more=None, **values):
    """Each value is a pair: as it was said, and as a service takes it."""
    actions = [
        {"act": act, "slot": s, "values": [said], "canonical_values": [v]} for s, (said, v) in values.items()
    ]
    spans = [
        {"slot": slot, "start": utterance.index(said), "exclusive_end": utterance.index(said) + len(said)}
        for slot, (said, _) in values.items()
    ]
    frame = {"service": "Inns_1", "actions": actions, "slots": spans} | (more or {})
    return {"speaker": speaker, "utterance": utterance, "frames": [frame]}


def dialogue(name, *, confirms=False, gap=3):
    turns = [turn("USER", "I am going to NYC.", town=("NYC", "New York"))]
    for number in range(gap):
        state = {"state": {"active_intent": "BookInn", "requested_slots": [], "slot_values": {}}}
        turns += [turn("SYSTEM", f"Question {number}?"), turn("USER", f"An inn there, {number}.", more=state)]
    call = {"service_call": {"method": "FindInn", "parameters": {"town": "New York"}}, "service_results": []}
    if confirms:
        turns.append(turn("SYSTEM", "An inn in New York?", "CONFIRM", town=("New York", "New York")))
    else:
        turns.append(turn("SYSTEM", "There is one.", more=call))
    turns += [turn("USER", "Good."), turn("SYSTEM", "Bye.")]
    return {"dialogue_id": name, "services": ["Inns_1"], "turns": turns}


SCHEMA = [
    {"service_name": "Inns_1", "slots": [{"name": "town", "description": "Where it is"}], "intents": []}
]


@pytest.fixture
def folder():
    Path("test").mkdir()
    Path("test/schema.json").write_text(json.dumps(SCHEMA))
    Path("test/dialogues_001.json").write_text(json.dumps([dialogue("1_00"), dialogue("1_01", gap=2)]))
    Path("test/dialogues_002.json").write_text(json.dumps([dialogue("2_00", confirms=True)]))
    return Path("test")


def test_an_argument_that_was_said_long_before_a_call_or_a_confirmation_is_a_task(folder):
    found = {s.id: (s.family, s.decision.tool, s.distance) for s in dialogues.scenes(folder, None)}
    assert found == {"1_00-4-town": ("search", "FindInn", 3), "2_00-4-town": ("transaction", "BookInn", 3)}


def test_the_agent_is_told_what_the_argument_means_and_may_write_it_as_it_was_said(folder, provider):
    provider.agent = lambda _: Say("nyc")
    flags = ["--agent", "openai:a", "--base-url", provider.url, "--conditions", "none", "--repeats", 1]
    (row,) = rows_of("--dialogues", folder / "dialogues_001.json", *flags)
    assert row["passed"]
    assert "town (Where it is)" in provider.requests[0].text
    assert "NYC" not in provider.requests[0].text


def test_with_no_agent_the_report_says_whose_request_held_the_value_and_at_what_length(folder, capsys):
    rows = rows_of("--dialogues", folder, "--conditions", "none,placebo,whole-history", "--repeats", 1)
    held = {(row["condition"], row["in_request"], row["added_characters"] > 0) for row in rows}
    assert held == {("none", False, False), ("placebo", False, True), ("whole-history", True, True)}
    shown = capsys.readouterr().out
    assert "with no agent model, a task passes if the request held the value" in shown
    assert "value in request  added characters" in shown


@pytest.mark.parametrize("name", ["d.json", "d.jsonl", "d.jsonl.gz"])
def test_each_form_of_file_is_read_with_a_mark_and_windows_line_ends(name):
    records = [dialogue("a"), dialogue("b")]
    text = json.dumps(records) if name == "d.json" else "\r\n\r\n".join(map(json.dumps, records))
    content = text.encode("utf-8-sig")
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert len(dialogues.scenes(Path(name), None)) == 2


def test_the_first_two_hundred_are_for_tuning_and_the_rest_for_reporting():
    Path("d.json").write_text(json.dumps([dialogue(f"d{number}") for number in range(201)]))
    assert len(dialogues.scenes(Path("d.json"), "tuning")) == 200
    assert [scene.id for scene in dialogues.scenes(Path("d.json"), "reporting")] == ["d200-4-town"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["d.json", "d.jsonl"])
def test_dialogues_and_their_schema_read_the_same_however_they_were_saved(name, encoding):
    records = [dialogue("ä"), dialogue("b")]
    text = json.dumps(records) if name == "d.json" else "\n".join(map(json.dumps, records))
    found = []
    for saved_as in ("utf-8", encoding):
        Path(name).write_text(text + "\n", saved_as, newline="\r\n")
        Path("schema.json").write_text(json.dumps(SCHEMA), saved_as)
        found.append([scene.id for scene in dialogues.scenes(Path(name), None)])
    assert (len(found[0]), found[0]) == (2, found[1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read the dialogues in d.json: .*No such file"),
        ("[{", "cannot read the dialogues in d.json, line 1"),
        ("3", "cannot read the dialogues in d.json"),
        (json.dumps(SCHEMA), "record 1 of d.json is no dialogue: dialogue_id"),
        (json.dumps([dialogue("a", gap=1)]), "has 1 dialogue, and none needs an argument"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(content, cause):
    if content:
        Path("d.json").write_text(content)
    with pytest.raises(SettingsError, match=cause):
        dialogues.scenes(Path("d.json"), None)


def test_a_folder_with_no_dialogues_is_refused():
    with pytest.raises(SettingsError, match="holds no file such as dialogues_001"):
        dialogues.scenes(Path(), None)


def test_in_real_dialogues_only_a_controls_value_is_in_the_agents_last_two_steps():
    runs = Path(os.environ.get("MEMAGENT_TEST_RUNS", ROOT.parent / "shared/runs"))
    if not (file := runs.parent / "labelled/dialogues.jsonl.gz").exists():
        pytest.skip("the public dialogues are not here; they lie beside MEMAGENT_TEST_RUNS")
    with gzip.open(file) as lines:
        Path("d.jsonl").write_bytes(b"".join(islice(lines, 60)))
    scenes = dialogues.scenes(Path("d.jsonl"), None)
    assert len(scenes) >= 40
    for scene in scenes:
        request = "\n".join(map(full_text, SceneCase(scene, None, context=2).sees(len(scene.steps))))
        assert names(request, scene.decision.right) == (scene.family == "control"), scene.id
        assert all(map(scene.decision.accepts, scene.decision.right)), scene.id
