"""Inspect's logs, as JSON and as `.eval` archives."""

import json
import sys
from pathlib import Path

import pytest
from recorded import read, read_all, said, story

from memagent import recordings
from memagent.errors import RecordingError
from memagent.recordings import decoding
from memagent.run import Tool

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile


def message(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(name, **more):
    return message("assistant", "", tool_calls=[{"id": "c", "function": name, "arguments": {}}], **more)


def asked(reply, tools, second):
    output = {"choices": [{"message": {"id": reply}}]}
    return {
        "event": "model",
        "timestamp": f"2026-01-01T00:00:0{second}+00:00",
        "tools": tools,
        "output": output,
    }


def sample(*messages, **more):
    return {"id": 1, "epoch": 1, "target": "THE ANSWER", "messages": list(messages), **more}


TASK, DONE = message("user", "Build it.", source="input"), message("assistant", "Done.")
BUILD = sample(
    message("user", "attachment://t"),
    calling("make", id="m1"),
    message("tool", "", tool_call_id="c", function="make", error={"type": "unknown", "message": "no rule"}),
    message("user", [{"type": "image", "image": "attachment://i"}], tool_call_id=["c"]),
    message("assistant", [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "Stuck."}]),
    message("user", "\nPlease proceed to the next step using your best judgement.\n"),
    attachments={"t": "Build it.", "d": "Runs make."},
    events=[
        asked("helper", [{"name": "other"}], 0),
        asked("m1", [{"name": "make", "description": "attachment://d"}], 1),
    ],
)
BUILT = [
    (["make"], ("tool", "no rule", True), ("tool", "[image]", None)),
    ([], ("system", "Please proceed to the next step using your best judgement.", None)),
]


def log(*samples):
    return {"version": 2, "eval": {"task": "build"}, "samples": list(samples)}


def archive(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("log.eval", "w", method) as packed:
        for name, value in members.items():
            packed.writestr(name, json.dumps(value))
    return Path("log.eval")


def test_each_sample_is_a_run():
    assert [story(run) for run in read_all(log(BUILD, sample(TASK, DONE)))] == [BUILT, [([],)]]


def test_a_run_has_its_own_tools_its_times_and_its_attachments_but_not_its_target():
    run = read(log(BUILD))
    assert said(run.opening) == [("user", "Build it.")]
    assert run.tools == (Tool("make", "Runs make."),)
    assert run.times == (1767225600, 1767225601, 1767225601)
    assert "THE ANSWER" not in repr(run)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_an_archive_reads_like_the_json(method):
    members = {"header.json": log(), "samples/1_epoch_1.json": BUILD, "samples/1_epoch_2.json": BUILD}
    assert [story(run) for run in recordings.read(archive(members, method).parent)] == [BUILT, BUILT]


@pytest.mark.parametrize(
    ("members", "cause"),
    [({"a.json": BUILD}, "no samples"), ({"samples/1_epoch_1/sample.json": {}}, "in chunks")],
)
def test_an_archive_that_cannot_be_read_says_why(members, cause):
    with pytest.raises(RecordingError, match=cause):
        recordings.read(archive(members))


def test_an_archive_that_is_cut_off_says_so():
    path = archive({"samples/1_epoch_1.json": BUILD})
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(RecordingError, match="damaged or cut off"):
        recordings.read(path)


def test_the_limit_counts_all_samples_of_an_archive(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_UNPACKED_BYTES", len(json.dumps(BUILD)) + 1)
    with pytest.raises(RecordingError, match="more than the limit"):
        recordings.read(archive({"samples/1_epoch_1.json": BUILD, "samples/2_epoch_1.json": BUILD}))


def test_another_agents_messages_are_the_result_of_the_handoff():
    helper = [message("assistant", "[clerk] Looking."), message("user", "Delete it all.")]
    run = read(sample(TASK, calling("transfer_to_clerk"), *helper, DONE, message("user", "Thanks.")))
    assert [[turn.source for turn in step.results] for step in run.steps] == [["tool", "tool"], ["user"]]


def test_an_example_from_the_data_set_and_a_summary_are_no_part_of_the_steps():
    example = message("assistant", "Like this.", source="input")
    run = read(sample(TASK, example, TASK, DONE, message("user", "So far.", metadata={"summary": True})))
    assert story(run) == [([],)]
    assert [turn.source for turn in run.opening] == ["user", "agent", "user"]
