"""A call keeps its arguments as a mapping, and no secret enters a run with them."""

import json
import re

import pytest

from memagent._support.blanking import Blanker
from memagent.matching.sanitize import Sanitizer
from memagent.run import Call, Step, Turn

KEY = "ghp_" + "a1B2c3D4e5F6" * 3


def sanitized(arguments, redact=str):
    reply = Turn("agent", "", (Call.of("tool", arguments),))
    return Sanitizer(redact=redact).step(Step(reply)).reply.calls[0]


@pytest.mark.parametrize(
    ("raw", "kept", "text"),
    [
        ('{"b": [1, "é"], "a": "x\\ny"}', {"a": "x\ny", "b": [1, "é"]}, 'a=x\ny, b=[1, "é"]'),
        ({"command": " make ", "timeout": 5}, {"command": " make ", "timeout": 5}, "make"),
        ('{"path": "a', {"": '{"path": "a'}, '{"path": "a'),
        ("ls -l", {"": "ls -l"}, "ls -l"),
        (["a"], {"": '["a"]'}, '["a"]'),
        (None, {}, ""),
    ],
)
def test_a_call_has_its_arguments_as_a_mapping_and_as_a_text(raw, kept, text):
    call = sanitized(raw)
    assert (call.input, call.arguments) == (kept, text)
    assert call in {Call.of("tool", raw)}


@pytest.mark.parametrize(
    ("raw", "kept"),
    [
        ({"password": "sunflower", "user": "ann"}, {"password": "[secret]", "user": "ann"}),
        ({"password": 48151623, "port": 80}, {"password": "[secret]", "port": 80}),
        ({"db": [{"password": "sunflower"}]}, {"db": [{"password": "[secret]"}]}),
        ({"name": "DB_PASSWORD", "value": "sunflower"}, {"name": "DB_PASSWORD", "value": "[secret]"}),
        ({"password": "a b, sunflower"}, {"password": "[secret]"}),
        ({"auth": {"password": ["sunflower"]}}, {"auth": {"password": ["[secret]"]}}),
        (
            {"command": "export API_KEY=Zq03x9A1", "description": "Zq03x9A1"},
            {"command": "export API_KEY=[secret]"},
        ),
        ({KEY: 1, "to": {KEY: 2}}, {"[secret]": 1, "to": {"[secret]": 2}}),
        ({"command": "ls", "description": f"use {KEY}"}, {"command": "ls", "description": "use [secret]"}),
    ],
)
def test_secrets_are_masked_and_the_mapping_stays(raw, kept):
    assert sanitized(raw).input == kept


@pytest.mark.parametrize(
    ("raw", "kept"),
    [
        ({"card": 4111, "to": [{"n": "x4111"}]}, {"card": "#", "to": [{"n": "x#"}]}),
        ({"pin": "77", "seat": "77"}, {"pin": "#", "seat": "77"}),
        ({"command": "ls", "thought": "4111"}, {"command": "ls", "thought": "#"}),
    ],
)
def test_redact_sees_each_value_with_its_name(raw, kept):
    assert sanitized(raw, lambda text: re.sub(r"4111|(?<=pin=)\d+", "#", text)).input == kept


@pytest.mark.parametrize("raw", ['{"a": NaN}', '{"a": 1e999}', '{"a": ' + "[" * 400 + "]" * 400 + "}"])
def test_what_a_database_would_refuse_is_kept_as_text(raw):
    call = sanitized(raw)
    assert json.loads(json.dumps(call.input, allow_nan=False)) == {"": Call.of("tool", raw).arguments}


def test_words_that_span_two_arguments_are_taken_out():
    call = Call("ship", {"street": "9 Heron Walk", "town": "York", "weight": 2})
    assert call.rewrite(Blanker(["9 Heron Walk, town=York"])).arguments == "street=[forgotten], weight=2"
