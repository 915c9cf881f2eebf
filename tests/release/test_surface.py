"""A program written against a release keeps working: each name, argument, command and flag is still there."""

import json
import os
from pathlib import Path

import pytest
from release import surface

from memagent.settings import Options, Settings

RELEASES = {
    name: json.loads(Path(__file__).with_name(f"{name}.json").read_text()) for name in ("8e8f675", "acd716e")
}


def each(part):
    return [(release, name) for release, parts in RELEASES.items() for name in parts[part]]


@pytest.mark.parametrize(("release", "path"), each("python"))
def test_a_released_name_takes_the_calls_that_it_took(release, path):
    try:
        now = surface.parameters(path)
    except ModuleNotFoundError as error:
        if error.name.startswith("memagent") or os.environ.get("MEMAGENT_TEST_HARNESSES"):
            raise
        pytest.skip(f"{error.name} is not installed; `make test-adapters` installs it")
    then = RELEASES[release]["python"][path]
    positional = [name for name, kind, _ in then if kind.startswith("POSITIONAL")]
    assert [name for name, _, _ in now][: len(positional)] == positional
    assert {(name, kind) for name, kind, _ in then} <= {(name, kind) for name, kind, _ in now}
    assert {name for name, _, needed in now if needed} <= {name for name, _, needed in then if needed}


@pytest.mark.parametrize(("release", "command"), each("commands"))
def test_a_released_command_takes_the_flags_that_it_took(release, command):
    then, now = RELEASES[release]["commands"][command], surface.commands()[command]
    assert then.keys() <= now.keys()
    assert {flag for flag in now if now[flag]} <= {flag for flag in then if then[flag]}


@pytest.mark.parametrize("release", RELEASES)
def test_the_released_settings_are_still_taken(release):
    assert (
        RELEASES[release]["settings"].keys() <= Options.__annotations__.keys() & Settings.model_fields.keys()
    )
