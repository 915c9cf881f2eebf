"""Odd commands and odd arguments get an answer, and never an exception."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from memagent.memory.effects import FileChange, commands_run, file_changes, only_reads, start_folders
from memagent.run import Call, Step, Turn

PIECES = [
    *"rm cd sed -i -e cp mv -t git -C tee bash -c eval sudo xargs popd - for in do done if then fi".split(),  # noqa: SIM905
    *"; && || | & ( ) { } [[ ]] $( $(( ` ' \" \\ $' ${ > >> >& 2>&1 < <( <<< <<E <<'E' # = a= $a a/b".split(),  # noqa: SIM905
    *["\n", "\nE\n", "\r\n", "\x00", "\ud800", "é", "{\U0001f600", "python", "open(a, 'w')", "--- a/"],
]
TOOLS = ["", "Bash", "shell", "Edit", "apply_patch", "delete_file", "mcp__a__b"]
NAMES = ["", "command", "cmd", "commands", "code", "path", "file_path", "paths", "workdir", "input"]


def command(chance):
    return "".join(chance.choice(PIECES) + chance.choice(["", " ", " "]) for _ in range(chance.randrange(16)))


def value(chance):
    odd = [None, 1, True, [], {}, [None], [[]], {"a": command(chance)}, command(chance).split()]
    return chance.choice(odd) if chance.random() < 0.3 else command(chance)


def check(call):
    folders = start_folders(call, [Step(Turn("agent", "", (call,)), (Turn("tool", "ok"),))])
    changes = file_changes(call, folders[1])
    assert all(isinstance(change.path, str) for change in changes)
    assert not (changes and only_reads(call))
    assert all(words and all(isinstance(word, str) for word in words) for words in commands_run(call))


@pytest.mark.parametrize("seed", range(4))
def test_random_calls(seed):
    chance = random.Random(seed)
    for _ in range(1000):
        check(Call("Bash", {"command": command(chance)}))
        check(Call(chance.choice(TOOLS), {name: value(chance) for name in chance.sample(NAMES, 2)}))


@pytest.mark.parametrize(
    "piece",
    ["(", "$(", "${", "a=(", "<", "a|", "a && ", "a <<E ", "eval ", "sudo ", "cd a;", "a=$a$a;", "python;"],
)
def test_a_huge_or_deeply_nested_command_is_not_taken_for_a_reading_one(piece):
    call = Call("Bash", {"command": piece * 200_000})
    check(call)
    assert not only_reads(call)


def test_threads_parse_at_once():
    paths = [f"file {number}" for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda path: file_changes(Call("Bash", {"command": f"rm '{path}'"})), paths)
    assert [*found] == [[FileChange("deletes", path)] for path in paths]
