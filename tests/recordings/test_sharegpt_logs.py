"""ShareGPT's conversations, with each way of writing a tool call."""

import json

import pytest
from recorded import read, read_all, said, story

from memagent.errors import RecordingError
from memagent.run import Tool

MAKE = json.dumps({"name": "make", "arguments": {"target": "all"}})
TOOL = json.dumps({"name": "make", "description": "Runs make."})


def talk(*lines, **more):
    messages = [{"from": speaker, "value": text} for speaker, text in (("human", "Build it."), *lines)]
    return {"conversations": messages, **more}


@pytest.mark.parametrize(
    "lines",
    [
        [("function_call", MAKE), ("observation", "no rule")],
        [("gpt", ""), ("function_call", f"[{MAKE}]"), ("observation", "no rule")],
        [
            ("gpt", f"<think>\n<tool_call>not yet</think>\n<tool_call>\n{MAKE}\n</tool_call>"),
            ("tool", '<tool_response>\n{"name": "make", "content": "no rule"}\n</tool_response>'),
        ],
        [("gpt", f"<tool_call>{MAKE}</tool_call>"), ("human", "<tool_response>\nno rule\n</tool_response>")],
        [
            ("gpt", "<functioncall> {'name': 'make', 'arguments': '{}'} <|endoftext|>"),
            ("function_response", "no rule"),
        ],
    ],
)
def test_a_call_and_its_result(lines):
    assert story(read(talk(*lines, ("gpt", "Done.")))) == [(["make"], ("tool", "no rule", None)), ([],)]


def test_calls_in_a_row_are_one_step_and_each_result_is_its_own_turn():
    results = "".join(
        f"<tool_response>{json.dumps({'name': 'make', 'content': {'exit_code': code}})}</tool_response>"
        for code in (0, 2)
    )
    (step,) = read(talk(("function_call", MAKE), ("function_call", MAKE), ("tool", results))).steps
    assert len(step.reply.calls) == 2
    assert [turn.failed for turn in step.results] == [False, True]


def test_output_in_the_users_name_is_a_tools():
    run = read(
        talk(("gpt", "Act: ls"), ("human", "Observation: a.txt"), ("gpt", "Done."), ("human", "Thanks."))
    )
    assert [step.results[0].source for step in run.steps] == ["tool", "user"]
    assert run.user_turns == "auto"


@pytest.mark.parametrize(
    "more", [{"tools": f"[{TOOL}]"}, {"system": f"See <tools></tools>:\n<tools>\n{TOOL}\n{TOOL}\n</tools>"}]
)
def test_the_tools_come_from_their_field_or_from_the_prompt(more):
    assert read(talk(("gpt", "Done."), **more)).tools == (Tool("make", "Runs make."),)


def test_a_data_set_in_any_of_its_layouts():
    plain = talk(("gpt", "Done."))
    by_role = [{"role": "user", "content": "Build it."}, {"role": "assistant", "content": "Done."}]
    runs = read_all(
        [plain, {"items": plain["conversations"]}, plain["conversations"], {"conversations": by_role}]
    )
    assert [said((*run.opening, run.steps[0].reply)) for run in runs] == [
        [("user", "Build it."), ("agent", "Done.")]
    ] * 4


def test_a_message_without_its_text_is_an_error():
    bad = {"from": "gpt"}
    with pytest.raises(RecordingError, match="value"):
        read([*talk(("gpt", "Done."))["conversations"], bad])
