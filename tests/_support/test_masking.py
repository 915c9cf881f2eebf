"""What is masked and what is kept, keys from a changing environment, and long texts."""

import json
import os
import re
import secrets
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memagent import recordings
from memagent._support.masking import MASK, mask


def cases(name):
    """One a line, with each secret between « and ». ⏎ is a line break, and ¦ keeps scanners off this file."""
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n").replace("¦", "") for line in lines if line]


def plain(case):
    return re.sub("[«»]", "", case)


def masked(case):
    return re.sub("(?s)«.*?»", MASK, case)


CASES = cases("secrets.txt") + cases("no_secrets.txt")


@pytest.mark.parametrize("case", CASES)
def test_secrets_are_masked_and_all_else_is_kept(case):
    assert mask(plain(case)) == masked(case)


def test_the_same_holds_among_other_lines_inside_json_and_with_windows_line_ends():
    forms = [lambda text: f"one line\n{text}\n\nanother", json.dumps, lambda text: text.replace("\n", "\r\n")]
    texts = [(form(plain(case)), form(masked(case))) for form in forms for case in CASES if "\\" not in case]
    assert [mask(text) for text, wanted in texts if mask(text) != wanted] == []


def test_masked_text_is_not_changed_by_masking_it_again():
    assert [case for case in CASES if mask(masked(case)) != masked(case)] == []


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*map(plain, CASES), *" \n\\\"'é=:,"]), max_size=6).map("".join))
def test_json_is_still_json(text):
    assert json.loads(mask(json.dumps({"a": text, "b": "fine"})))["b"] == "fine"


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [("SECRET_KEY_BASE", "plain-long-words", True), ("S3_KEY", "exports/2026/a.csv", False)],
)
def test_a_variables_value_is_masked_everywhere_unless_it_names_a_file(monkeypatch, name, value, hidden):
    monkeypatch.setenv(name, value)
    assert (mask(f"see {value}") == f"see {MASK}") is hidden


def test_a_key_that_replaces_another_in_the_environment_is_masked_and_so_is_the_old_one(monkeypatch):
    old, new = secrets.token_hex(10), secrets.token_hex(10)
    monkeypatch.setenv("GATEWAY_API_KEY", old)
    mask("the environment is read here")
    monkeypatch.setenv("GATEWAY_API_KEY", new)
    assert mask(f"sent {new}") == f"sent {MASK}"
    assert mask(f"sent {old}") == f"sent {MASK}"


def test_an_environment_that_the_host_swapped_for_a_dict_is_read():
    key = secrets.token_hex(10)
    with patch.object(os, "environ", {"GATEWAY_API_KEY": key}):
        assert mask(key) == MASK


def test_an_unchanged_environment_is_not_decoded_again():
    mask("the environment is read here")
    with patch.object(os, "fsdecode") as decode:
        mask("and not here")
    decode.assert_not_called()


def test_what_detect_secrets_finds_in_recorded_runs_is_masked(shared_runs):
    """`analyze_string` only matches patterns. The check of a finding with its vendor is never reached."""
    plugins = pytest.importorskip("detect_secrets.core.plugins.util").get_mapping_from_secret_type_to_class()
    detectors = [plugin() for kind, plugin in plugins.items() if not kind.startswith("Public IP")]
    files = [listed["file"] for listed in json.loads((shared_runs / "MANIFEST.json").read_text())]
    runs = [run for file in files for run in recordings.read(shared_runs / file)]
    turns = [turn for run in runs for turn in run.opening]
    turns += [turn for run in runs for step in run.steps for turn in step.turns]
    texts = {turn.text for turn in turns}
    texts |= {str(value) for turn in turns for call in turn.calls for value in call.input.values()}

    def findings(line):
        return [
            value
            for detector in detectors
            for value in detector.analyze_string(line)
            if not hasattr(detector, "entropy_limit")
            or detector.calculate_shannon_entropy(value) > detector.entropy_limit
        ]

    found = [line for line in {line for text in texts for line in text.splitlines()} if findings(line)]
    assert found
    assert [line for line in found if set(findings(line)) & set(findings(mask(line)))] == []


def test_a_long_table_on_one_line_is_masked_in_many_short_scans():
    """Other threads get their turn only between two calls of the regex engine."""
    table = "| 17 | primary key | 2026-01-01 | " * 9_000
    scans = []
    sys.setprofile(lambda _frame, event, called: event == "c_call" and scans.append(called.__qualname__))
    try:
        masked = mask(f"{table}password=hunter22")
    finally:
        sys.setprofile(None)
    assert masked.removeprefix(table) == f"password={MASK}"
    assert scans.count("Pattern.match") > 100
