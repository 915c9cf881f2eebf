"""What a memory model is shown: the draft, its evidence, the agent's tools, and cuts by structure."""

import json

import pytest
from replaying import call, replayed, shell, sidecar, talk

from memagent import Answer, ToolCall
from memagent._support.text import error_lines
from memagent.memory.actions import failure_in
from memagent.memory.cutting import cut
from memagent.models.prompt import build
from memagent.run import Tool, Turn
from memagent.testing import ScriptedMemory

ORDER = json.dumps({"order": "W-4417", "items": [{"sku": n, "note": "n" * 90} for n in range(60)], "paid": 7})
FILLER = [shell(f"make part{n}", f"built part {n}") for n in range(30)]


def prompts(*steps, task="Help the customer. Be brief.", stop=None, **settings):
    memory = ScriptedMemory(stop or {})
    replayed(task, *steps, model=memory, **settings)
    return [build(question) for question in memory.questions]


def text_of(prompt):
    return "".join([*prompt.blocks, prompt.ask])


@pytest.mark.parametrize("distance", [0, 3, 30])
def test_a_draft_comes_with_the_whole_result_that_it_names(distance):
    last = prompts(call("get_order", ORDER, id=1), *FILLER[:distance], call("cancel", order="W-4417"))[-1]
    assert text_of(last).count(ORDER) == 1


def test_a_file_that_was_read_is_found_by_its_path():
    content = "\n".join(f"line {n} of the module" for n in range(200))
    steps = shell("cat src/app.py", content), *FILLER, shell("rm src/app.py")
    assert content in text_of(prompts(*steps)[-1])


def test_results_that_are_too_long_together_leave_the_newest_whole():
    results = [f"W-4417 {n} " + "word " * 4000 for n in range(6)]
    steps = [call("get_order", result, id=n) for n, result in enumerate(results)]
    shown = text_of(prompts(*steps, call("cancel", order="W-4417"), every=50)[-1])
    assert results[-1].strip() in shown
    assert len(shown) < 50_000


def test_a_draft_is_not_cut_like_a_step():
    content = "".join(f"value_{n} = {n}\n" for n in range(900))
    assert content.strip() in text_of(prompts(call("upload", path="a.py", content=content))[-1])


@pytest.mark.parametrize(
    ("preset", "found"), [("check", True), ("standard", True), ("lean", True), ("paper", False)]
)
def test_words_that_were_never_saved_are_found_with_no_scope(preset, found):
    told = shell("cat notes", "x " * 100 + "The zephyr gateway listens on port 7731.")
    steps = (
        told,
        *FILLER,
        talk("Done.", "Now restart the zephyr gateway."),
        shell("restart"),
        shell("restart"),
    )
    assert ("port 7731" in text_of(prompts(*steps, preset=preset)[-1])) is found


@pytest.mark.parametrize(("preset", "shown"), [("check", True), ("standard", True), ("paper", False)])
def test_the_agents_tools_are_listed(preset, shown):
    last = prompts(*FILLER[:2], tools=(Tool("refund", "Pay an order back."),), preset=preset)[-1]
    assert ("refund: Pay an order back." in text_of(last)) is shown


def test_each_argument_of_our_tools_is_described():
    arguments = [a for tool in prompts(FILLER[0])[0].tools for a in tool["parameters"]["properties"].values()]
    assert all(argument["description"] for argument in arguments)


def test_instructions_reach_the_prompt_as_they_are():
    words = "track order ids; never store {{ health }} data"
    assert words in prompts(FILLER[0], instructions=words)[0].system


def test_each_prompt_begins_with_the_one_before_it():
    first, second, third = prompts(*FILLER[:3])
    assert second.blocks[: len(first.blocks)] == first.blocks
    assert third.blocks[: len(second.blocks)] == second.blocks


def test_a_draft_that_did_not_become_a_step_leaves_the_prompt_and_backs_nothing():
    questions = []

    class Quoting:
        def answer(self, question):
            questions.append(question)
            return Answer([ToolCall("remind", {"text": "No.", "quote": "launch the zephyr"})])

    run = sidecar(model=Quoting()).run("Tidy up.")
    assert run.check("launch the zephyr") is None
    run.record("make clean", "ok")
    assert run.check("make") is None
    assert "zephyr" not in questions[-1].text


def test_json_is_cut_by_its_items_and_keeps_every_field():
    shorter = json.loads(cut(ORDER, 1600))
    assert list(shorter) == ["order", "items", "paid"]
    assert shorter["items"][0] == {"sku": 0, "note": "n" * 90}
    assert shorter["items"][-1].endswith("more items cut")


def test_a_cut_of_json_spares_an_item_that_reports_an_error():
    items = [{"id": n, "error": "quota" if n == 150 else None} for n in range(300)]
    assert {"id": 150, "error": "quota"} in json.loads(cut(json.dumps(items), 1600))


def test_a_table_is_cut_between_its_rows():
    rows = ["id,name,city", *(f"{n},person {n},town {n}" for n in range(500))]
    kept = cut("\n".join(rows), 1600).splitlines()
    assert kept[0] == rows[0]
    assert [line for line in kept if line not in rows] == [next(line for line in kept if "cut" in line)]


@pytest.mark.parametrize(
    "line",
    [
        "failed = append(failed, name)",
        "    raise ValueError('invalid input')",
        "  12\t    except TimeoutError:",
        "src/a.go:7:\tif err != nil { return errors.New(x) }",
        "from errors import Failure",
        "logger.error('cannot open %s', path)",
        "} catch (error) {",
    ],
)
def test_source_code_is_no_error_line(line):
    assert error_lines(line) == []
    assert failure_in(Turn("tool", f"package main\n{line}\n")) == ""


@pytest.mark.parametrize(
    "line",
    [
        "apply_patch verification failed: Failed to find expected lines in a.py",
        "ValueError: invalid literal for int() with base 10: 'x'",
        "error[E0425]: cannot find value `x` in this scope",
        "FAILED tests/test_a.py::test_b - assert 1 == 2",
        "src/a.c:3:1: error: expected ';'",
    ],
)
def test_a_tools_own_report_is_a_failure(line):
    assert failure_in(Turn("tool", f"working\n{line}\n")) == line
