"""Which drafts only read, and so pass with no memory call."""

import pytest

from memagent.memory.actions import calls_of
from memagent.memory.effects import only_reads
from memagent.memory.sorting import draft_of
from memagent.run import Call, Tool, Turn


@pytest.mark.parametrize(
    "command",
    [
        "ls -la",
        "cd /app && grep -rnE 'a|b > c' src 2>/dev/null | head -5",
        "git --no-pager log -3; git status",
        "sed -n '1,20p' a.py",
        "find . -name '*.py' | xargs wc -l",
        "grep -rn '>' a.py # it's there",
        "wc -l < $(git ls-files | head -1)",
        "# look\ncat a\ncat b",
    ],
)
def test_a_command_that_only_reads(command):
    assert only_reads(Call.of("shell", command))


@pytest.mark.parametrize(
    "command",
    [
        "",
        "pytest",
        "cat a > b",
        "echo x 2> log",
        "ls; rm a",
        "ls & rm a",
        "ls\nrm a",
        "cat <<EOF > a\nls\nEOF",
        "sed -ni 's/a/b/p' a",
        "sed 's/a/b/w out' a",
        "find . -delete",
        "ls | xargs rm",
        "sort -o a a",
        "echo $(rm a)",
        "cat <(rm a)",
        "git push",
        "/app/test",
        "python -m test",
        "export A=1; ls",
        "ls | sort | head\nrm a && ls",
        "bash -c 'ls; rm a'",
        "cat <<EOF\n$(rm a)\nEOF",
        "awk '{print > \"a\"}' b",
        "echo 'unclosed",
    ],
)
def test_a_command_that_may_write(command):
    assert not only_reads(Call.of("shell", command))


@pytest.mark.parametrize(
    ("tool", "arguments", "reads"),
    [
        ("get_user_details", {"id": 1}, True),
        ("mcp__github__listIssues", {}, True),
        ("Read", {"file_path": "a"}, True),
        ("str_replace_editor", {"command": "view", "path": "/a"}, True),
        ("shell", {"command": ["bash", "-lc", "cat a"], "workdir": "/app"}, True),
        ("shell", {"command": ["rm", "a"], "workdir": "/app"}, False),
        ("str_replace_editor", {"command": "create", "path": "/a"}, False),
        ("get_or_create_user", {}, False),
        ("search_replace", {}, False),
        ("mark_read", {"id": 1}, False),
        ("check_out", {}, False),
        ("send_message", {"text": "cat a"}, False),
        ("frobnicate", {}, False),
    ],
)
def test_a_tool_is_known_by_its_name_or_command(tool, arguments, reads):
    assert only_reads(Call.of(tool, arguments)) is reads


@pytest.mark.parametrize(("tool", "hint"), [("frobnicate", True), ("get_lock", False)])
def test_a_tools_own_hint_comes_first(tool, hint):
    assert only_reads(Call.of(tool, ""), [Tool(tool, "", hint)]) is hint


def test_one_call_that_writes_makes_the_whole_draft_write():
    assert not draft_of(Turn("agent", "", (Call.of("shell", "ls"), Call.of("shell", "rm a")))).only_reads


def test_code_in_an_answer_is_a_command_only_for_an_agent_with_no_tools():
    reply = Turn("agent", "Try this:\n```bash\nls\n```")
    assert draft_of(reply).only_reads
    assert not draft_of(reply, [Tool("shell")]).only_reads


def test_beside_a_shell_block_other_blocks_are_no_commands():
    reply = Turn("agent", "It says:\n```python\nx = 1\n```\nSo:\n```diff\n- a\n```\nNow:\n```bash\nls\n```")
    assert calls_of(reply) == (Call.of("", "ls"),)
