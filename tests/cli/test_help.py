"""The command line explains itself, and what it prints to a pipe has no padding."""

import shlex
from importlib import metadata

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from memagent._support.text import counted
from memagent.cli import app

ROOT = get_command(app)


def commands(command=ROOT, path="memagent"):
    yield pytest.param(path, command, id=path)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def parse(example):
    """Parse a command line with the command's real flags, and do not run it."""
    command, (name, *words) = ROOT, shlex.split(example)
    while hasattr(command, "commands"):
        name, *words = words
        command = command.commands[name]
    command.make_context(name, words)


@pytest.mark.parametrize(("path", "command"), list(commands()))
def test_every_help_has_an_example_that_parses_and_a_sentence_for_each_flag(path, command):
    page = command.get_help(command.make_context(path, [], resilient_parsing=True))
    examples = page.partition("\nExample")[2].partition("\n\n")[0].splitlines()[1:]
    assert examples
    for example in examples:
        assert example.startswith(f"  {path}")
        parse(example)
    for flag in (flag for flag in command.params if not flag.hidden):
        assert flag.help.endswith((".", '."'))
        assert flag.help in page  # on one line
    assert [line for line in page.splitlines() if line.endswith(" ") or "│" in line] == []


def test_the_version_is_the_installed_one():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"memagent {metadata.version('memagent')}\n"


def test_piped_tables_are_neither_wrapped_nor_padded(tmp_path):
    long, place = (
        "Deliver to the back door. " * 30 + "Ring.",
        ["--scope", "s", "--store", str(tmp_path / "s.db")],
    )
    for key, text in {"long": long, "short": "Knock."}.items():
        CliRunner().invoke(app, ["bank", "set", key, text, *place])
    lines = CliRunner().invoke(app, ["bank", "list", *place]).stdout.splitlines()
    assert {line.rpartition("  ")[2] for line in lines} == {"content", long, "Knock."}


def test_only_one_of_a_thing_is_singular():
    assert [counted(n, "run") for n in (0, 1, 1000)] == ["0 runs", "1 run", "1,000 runs"]
    assert [counted(n, "entry", "entries") for n in (1, 2)] == ["1 entry", "2 entries"]
