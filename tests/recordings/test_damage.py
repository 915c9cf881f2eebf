"""Compressed logs, and logs in which a crash has damaged a line."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pytest
from recorded import story

from memagent import recordings
from memagent._support.zstd import zstd
from memagent.errors import RecordingError
from memagent.recordings import Skipped, decoding

PACKERS = pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip.compress), ("zst", zstd.compress)])


def claude(uuid, parent, type, content):
    return json.dumps(
        {"parentUuid": parent, "message": {"role": type, "content": content}, "type": type, "uuid": uuid}
    )


def codex(type, /, **payload):
    return json.dumps({"timestamp": "2026-01-01T00:00:00Z", "type": type, "payload": payload})


CLAUDE = [
    claude("a", None, "user", "Build it."),
    claude("b", "a", "assistant", "On it."),
    claude("c", "b", "assistant", "Done."),
]
CODEX = [
    codex("response_item", type="message", role=role, content="Hi.") for role in ("user", "assistant") * 2
]
TEXT = "\n".join(CLAUDE).encode()


def scan(content, name="log"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(recordings.scan(Path(name)))


@PACKERS
def test_a_folder_with_a_compressed_log_that_was_appended_to(suffix, pack):
    scan(pack(TEXT[:100]) + pack(TEXT[100:]), f"logs/rollout.jsonl.{suffix}")
    assert [story(run) for run in recordings.read(Path("logs"))] == [[([],), ([],)]]


@PACKERS
def test_compressed_data_that_is_cut_off_anywhere_is_an_error(suffix, pack):
    whole = pack(TEXT)
    for end in range(4, len(whole)):
        (error,) = scan(whole[:end])
        assert "cut off" in str(error)


@PACKERS
def test_compressed_data_that_is_damaged_is_an_error(suffix, pack):
    (error,) = scan(pack(TEXT)[:4] + b"\xff" * 40)
    assert isinstance(error, RecordingError)


@PACKERS
def test_too_much_unpacked_data_is_refused_without_being_held(suffix, pack, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_UNPACKED_BYTES", 16 << 20)
    endless = pack(b" " * (1 << 20)) * 100
    tracemalloc.start()
    try:
        (error,) = scan(endless)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "unpacks to more than the limit of 16 MiB" in str(error)
    assert peak < 8 << 20


@pytest.mark.parametrize("lines", [CLAUDE, CODEX])
@pytest.mark.parametrize("damage", [b"\0" * 64, b'{"type": "user", "text": "caf\xe9"}', b"Killed", b"7"])
def test_a_damaged_line_costs_a_warning_that_names_it_and_no_step(lines, damage):
    sound = [line.encode() for line in lines]
    warning, run = scan(b"\n".join([*sound[:2], damage, *sound[2:]]))
    assert (warning.message[:13], warning.message[-9:], len(run.steps)) == ("log, line 3: ", "; skipped", 2)


@pytest.mark.parametrize("place", [0, 1])
def test_a_line_that_is_cut_anywhere_costs_only_itself(place):
    for end in range(1, len(CLAUDE[place])):
        warning, run = scan("\n".join([*CLAUDE[:place], CLAUDE[place][:end], *CLAUDE[place + 1 :]]))
        assert f"log, line {place + 1}: not JSON: it is cut off" in warning.message
        assert len(run.steps) == 2 - place


def test_many_damaged_lines_are_counted_and_not_listed():
    *warnings, run = scan("\n".join([*CLAUDE, *["Killed"] * 25]))
    assert warnings[10:] == [Skipped("log: 15 more lines cannot be read; skipped")]
    assert len(run.steps) == 2


def test_a_gemini_reply_that_is_whole_in_a_later_line_is_not_lost():
    reply = json.dumps({"id": "m", "type": "gemini", "content": "Done."})
    _, run = scan("\n".join([json.dumps({"sessionId": "s", "projectHash": "p"}), reply[:-4], reply]))
    assert len(run.steps) == 1


def test_a_programs_warning_among_its_printed_events_is_passed_over():
    events = [
        {"type": "init", "session_id": "s"},
        {"type": "message", "role": "assistant", "content": "Done."},
    ]
    warning, run = scan("\n".join(["YOLO mode is enabled.", *map(json.dumps, events)]))
    assert "line 1" in warning.message
    assert len(run.steps) == 1
