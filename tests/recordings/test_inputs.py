"""Logs as people save them, damaged logs, folders and standard input."""

import json
from pathlib import Path

import pytest

from memagent import recordings
from memagent.errors import RecordingError
from memagent.recordings import Recording, Skipped, decoding

MESSAGES = [
    {"role": "user", "content": "Büild\u2028it 🙂"},
    {"role": "assistant", "content": "make"},
    {"role": "user", "content": "no rule"},
    {"role": "assistant", "content": "Dône \\ \x01 🙂", "n": -1.5e-9, "ok": True, "more": [None, {}]},
]
LINES = [json.dumps(message, ensure_ascii=False) for message in MESSAGES]
RUN = json.dumps({"messages": MESSAGES})


def scan(content, name="log"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(recordings.scan(Path(name)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n \n"])
@pytest.mark.parametrize(
    "text", ["\n".join(LINES), json.dumps(MESSAGES, indent=1)], ids=["lines", "document"]
)
def test_the_way_a_file_was_saved_changes_nothing(text, newline, encoding):
    (plain,) = scan(RUN)
    assert len(plain.steps) == 2
    assert scan(f"\n{text}\n".replace("\n", newline).encode(encoding)) == [plain]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_last_line_cut_at_any_byte_is_skipped_with_a_warning(encoding):
    whole, last = "\n".join([*LINES[:3], ""]).encode(encoding), LINES[3].encode(encoding)
    for end in range(2, len(last) - 1):
        warning, run = scan(whole + last[:end])
        assert (warning.message[:13], len(run.steps)) == ("log, line 4: ", 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "log: empty"),
        ("hello", "log, line 1: not JSON"),
        ('{"name": "a package"}', "log: not a known format"),
        ("[]", "log: not a known format"),
        (LINES[0], "log: the run has no agent step"),
        ("\n".join([*LINES[:2], "[7]", LINES[3]]), "log, line 3: a malformed record"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "log, line 1: .*not UTF-8"),
        (json.dumps(MESSAGES, indent=1)[:60], "log, line 4: not JSON: it is cut off"),
        ("[\n" + ",\n".join(LINES), "log, line 5: not JSON: it is cut off"),
        (b'[\n{"role": "user",\n"content": "caf\xe9"}]', "log, line 3: .*not UTF-8"),
        ("[" * 201 + "]" * 201, "log, line 1: nested deeper than the limit of 200"),
        ("[" * 1_000_000, "log, line 1: nested deeper than the limit of 200"),
    ],
    ids=lambda value: repr(value[:25]),
)
def test_what_cannot_be_read_is_one_error_with_its_file_and_line(content, cause):
    assert len(scan(content)) == 1
    with pytest.raises(RecordingError, match=cause):
        recordings.read(Path("log"))


def test_a_file_over_the_limit_is_refused_unread():
    with Path("log").open("wb") as sparse:
        sparse.truncate(decoding.MAX_BYTES + 1)
    with pytest.raises(RecordingError, match="log: larger than the limit of 1024 MiB"):
        recordings.read(Path("log"))


def test_a_stream_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BYTES", 100)
    Path("log").write_text(RUN)
    with Path("log").open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        with pytest.raises(RecordingError, match="<stdin>: larger than the limit"):
            recordings.read("-")


def test_a_path_may_be_a_string():
    (run,) = scan(RUN, "job/run.traj")
    assert recordings.read("job/run.traj") == list(recordings.scan("job")) == [run]


@pytest.mark.parametrize(
    "bad", [b'{"messages": [', b'"caf\xe9"', b"{}", b'{"messages": [{"role": "assistant", "tool_calls": 7}]}']
)
def test_one_bad_run_in_a_file_does_not_stop_the_others(bad):
    found = scan(b"\n".join([RUN.encode(), bad, RUN.encode()]))
    assert [len(item.steps) for item in found if isinstance(item, Recording)] == [2, 2]
    (complaint,) = (item for item in found if not isinstance(item, Recording))
    assert "line 2" in str(complaint)


def test_a_folder_skips_what_is_no_run_but_reports_damage():
    files = {"b/run.jsonl": RUN, "a.json": "{]", "config.json": "{}", "notes.txt": "x", ".git/run.json": RUN}
    for name, content in files.items():
        scan(content, f"job/{name}")
    error, skipped, run = recordings.scan(Path("job"))
    assert isinstance(error, RecordingError)
    assert (str(error)[:18], skipped.message[:15], run.name) == (
        "job/a.json, line 1",
        "job/config.json",
        "job/b/run.jsonl",
    )


def test_a_conversation_that_ended_before_any_reply_is_only_a_warning_in_a_folder():
    scan(RUN, "job/a.json")
    scan(LINES[0], "job/b.jsonl")
    assert list(recordings.scan("job"))[1:] == [Skipped("job/b.jsonl: the run has no agent step; skipped")]


def test_a_folder_with_no_run_is_an_error():
    scan("{}", "job/config.json")
    with pytest.raises(RecordingError, match="job: no recorded run"):
        recordings.read(Path("job"))


def test_replay_goes_on_after_a_bad_file_and_then_fails(quick_cli):
    scan(RUN, "job/run.json")
    done = quick_cli(
        "replay", "--json", "--model", "rules", "missing.json", "-", "job", stdin=f"{RUN}\n{RUN}\n"
    )
    runs = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, [run["agent_steps"] for run in runs]) == (1, [2, 2, 2])
    assert len({run["run"] for run in runs}) == 3
    assert "missing.json: No such file" in done.stderr


def test_a_warning_alone_does_not_fail_replay(quick_cli):
    done = quick_cli("replay", "--json", "--model", "rules", "-", stdin=f"{RUN}\n{RUN[:30]}")
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 1)
    assert "warning: <stdin>, line 2: not JSON: it is cut off" in done.stderr
