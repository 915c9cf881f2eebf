"""Whatever is done to a log, reading it gives runs, warnings or clear errors, and never a traceback."""

import gzip
import json
from pathlib import Path
from random import Random

import pytest
from samples import SAMPLES, containers, copy_of

from memagent import recordings
from memagent.errors import RecordingError
from memagent.recordings import Recording
from memagent.replay import replay
from memagent.settings import Settings
from memagent.sidecar import Sidecar

ROUNDS = 150
ODD_VALUES = (
    '[null, true, 0, -1, 1e999, NaN, "", "x", "\\ud800\\u0000", "{", [], [null], [[]], {}, [{}], {"type": 1}]'
)


def with_odd_values(random, log):
    """Remove some members, or replace them with values of another type or from elsewhere in the log."""
    for _ in range(random.randint(1, 3)):
        filled = [container for container in containers(log) if container]
        if not filled:
            break
        parent = random.choice(filled)
        key = random.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        odd = random.choice([*json.loads(ODD_VALUES), json.loads(json.dumps(random.choice(filled)))])
        if random.random() < 0.25:
            del parent[key]
        else:
            parent[key] = odd
    return log


def with_odd_bytes(random, data):
    """Cut out, overwrite or repeat a stretch of a file that may be compressed or in UTF-16."""
    data = random.choice([data, data, gzip.compress(data, mtime=0), data.decode().encode("utf-16")])
    start = random.randrange(len(data) + 1)
    end = random.choice([start, start + 1, start + 40, len(data)])
    return (
        data[:start] + random.choice([b"", b"\0" * 8, random.randbytes(3), data[start:end] * 2]) + data[end:]
    )


def mutants(name):
    random = Random(name)
    for number in range(ROUNDS):
        log = with_odd_values(random, copy_of(name)) if number % 3 else copy_of(name)
        records = log if isinstance(log, list) and random.random() < 0.5 else [log]
        data = "\n".join(map(json.dumps, records)).encode()
        yield data if number % 3 else with_odd_bytes(random, data)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_log_gives_a_run_or_an_error_that_names_the_file(name):
    runs = []
    for data in mutants(name):
        Path("log").write_bytes(data)
        outcomes = [
            found for found in recordings.scan("log") if isinstance(found, Recording | RecordingError)
        ]
        assert outcomes, data
        assert all(str(found).startswith("log") for found in outcomes if isinstance(found, RecordingError))
        runs += [found for found in outcomes if isinstance(found, Recording)]
    sidecar = Sidecar.of(Settings.load(model="rules", preset="check", store=":memory:"), live=False)
    assert runs
    for run in runs[::20]:
        history = replay(sidecar, run)
        assert (len(history.run.steps), history.faults) == (len(run.steps), [])
