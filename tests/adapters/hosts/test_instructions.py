"""The instruction files that we read are those that the host reads, also as they change."""

import json
from pathlib import Path

import pytest
from loopback import SILENT, Say, save
from sessions import Session, call, own_home  # noqa: F401

from memagent.adapters.hosts.instructions import FINDERS
from memagent.run import Call

RULE = "Never edit tests/."
EDIT = "echo x > tests/test_a.py"


@pytest.fixture(autouse=True)
def _repository():
    Path("up/repo/.git").mkdir(parents=True)


def write(name, text="A note.", **how):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, **how)


def started(**settings):
    session = Session(folder="up/repo", **settings)
    session.prompt("Fix the build.")
    return session


def stops(session, command):
    """Whether the command is stopped in a turn of its own."""
    session.prompt("Go on.")
    stopped = bool(session.step(command)[0])
    session.finish()
    return stopped


# Each case has the files that the host reads, and those that it does not. All were tried with the real host.
@pytest.mark.parametrize(
    ("host", "read", "unread"),
    [
        (
            "claude",
            "home/.claude/CLAUDE.md home/.claude/rules/a.md up/CLAUDE.md up/repo/CLAUDE.md "
            "up/repo/.claude/rules/a/b.md up/repo/s/CLAUDE.local.md up/repo/s/d/CLAUDE.md",
            "up/repo/AGENTS.md up/repo/s/d/AGENTS.md up/repo/s/other/CLAUDE.md",
        ),
        (
            "claude",
            "home/.claude/CLAUDE.md up/AGENTS.md up/repo/AGENTS.md up/repo/.claude/AGENTS.md "
            "up/repo/s/d/AGENTS.md",
            "up/repo/AGENTS.override.md",
        ),
        (
            "codex",
            "home/.codex/AGENTS.md up/repo/AGENTS.override.md up/repo/s/AGENTS.md",
            "up/AGENTS.md up/repo/AGENTS.md up/repo/CLAUDE.md up/repo/s/d/AGENTS.md",
        ),
        (
            "gemini",
            "home/.gemini/GEMINI.md up/repo/GEMINI.md up/repo/s/GEMINI.md up/repo/s/d/GEMINI.md",
            "up/GEMINI.md up/repo/AGENTS.md",
        ),
        (
            "opencode",
            "home/.claude/CLAUDE.md up/repo/s/AGENTS.md up/repo/s/d/CLAUDE.md",
            "up/AGENTS.md up/repo/CLAUDE.md",
        ),
    ],
)
def test_each_host_has_its_own_files(host, read, unread):
    for name in f"{read} {unread}".split():
        write(name, name)
    finder = FINDERS[host](Path("up/repo/s"))
    finder.follow([Call("Read", {"file_path": "d/a.py"})])
    assert [file.text for file in finder.read()] == read.split()


@pytest.mark.parametrize(
    ("host", "settings", "text", "read"),
    [
        ("codex", "home/.codex/config.toml", 'project_doc_fallback_filenames = ["TEAM.md"]', ["TEAM.md"]),
        ("gemini", "up/repo/.gemini/settings.json", {"context": {"fileName": "TEAM.md"}}, ["TEAM.md"]),
        (
            "opencode",
            "up/repo/opencode.json",
            {"instructions": ["T*.md", "", "**x"]},
            ["CLAUDE.md", "TEAM.md"],
        ),
        ("claude", "up/repo/.claude/settings.json", {"claudeMdExcludes": ["**/repo/CLAUDE.md"]}, []),
        ("claude", "up/repo/.claude/settings.json", "{damaged", ["CLAUDE.md"]),
    ],
)
def test_a_hosts_settings_choose_other_files(host, settings, text, read):
    write(settings, text if isinstance(text, str) else json.dumps(text))
    for name in ("TEAM.md", "CLAUDE.md"):
        write(f"up/repo/{name}", name)
    assert [file.text for file in FINDERS[host](Path("up/repo")).read()] == read


def test_codex_reads_no_more_than_its_limit():
    write("up/repo/AGENTS.md", f"{'x' * 32_768}\n{RULE}")
    assert [len(file.text) for file in FINDERS["codex"](Path("up/repo")).read()] == [32_768]


def test_a_repository_imports_only_its_own_files_and_the_user_imports_any():
    write("home/.claude/CLAUDE.md", "@~/mine.txt")
    write(
        "up/repo/CLAUDE.md",
        "See @README. `@code.md` @../private.md @~/other.md @link.md\r\n",
        encoding="utf-8-sig",
    )
    write("up/repo/README", "@CLAUDE.md")
    for name in ("home/mine.txt", "home/other.md", "up/repo/code.md", "up/private.md"):
        write(name)
    Path("up/repo/link.md").symlink_to("../private.md")
    found = FINDERS["claude"](Path("up/repo")).read()
    assert [Path(file.path).name for file in found] == ["CLAUDE.md", "mine.txt", "CLAUDE.md", "README"]


@pytest.mark.parametrize(
    "name", ["home/.claude/CLAUDE.md", "up/repo/.claude/rules/a.md", "up/repo/AGENTS.md"]
)
def test_a_ban_in_any_of_the_files_stops_a_draft_and_the_person_reads_which_file(name):
    write(name, RULE)
    session = started()
    line = session.send("PreToolUse", **session.draft(EDIT)[0])["systemMessage"]
    shown = Path(name).absolute() if name.startswith("home") else name.removeprefix("up/repo/")
    assert line.startswith(f'memagent stopped a draft. {shown} said: "{RULE}"')


@pytest.mark.parametrize("restarts", [False, True])
def test_a_sub_folders_rules_hold_where_the_agent_works_in_it(restarts):
    write("up/repo/api/CLAUDE.md", "- Never edit generated/.\n- Never run `npm install`.")
    session, outcomes = started(), []
    commands = [
        "npm install",
        "echo > api/generated/a",
        "cat api/a.ts",
        "npm install",
        "echo > web/generated/a",
    ]
    for command in [*commands, "npm install", "cd api && npm install"]:
        outcomes.append(stops(session, command))
        if restarts:
            session.restart()
    assert outcomes == [False, True, False, True, False, False, True]


@pytest.mark.parametrize("paths", ['\n  - "src/**/*.{ts,tsx}"', " [lib/*, 'src/**/*.tsx']", " *.tsx, *.ts"])
def test_a_rule_with_paths_holds_for_those_files(paths):
    write("up/repo/.claude/rules/ui.md", f"---\npaths:{paths}\nname: ui\n---\nNever run `sed -i`.")
    session = started()
    assert [stops(session, f"sed -i s/a/b/ {name}") for name in ("src/a.py", "src/a.tsx")] == [False, True]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_rule_holds_while_it_is_in_the_file(restarts, stored):
    write("up/repo/CLAUDE.md", "Be brief.")
    session, outcomes = started(), []
    for text in ("Be brief.", f"Be brief.\n\n{RULE}", "Never edit docs/.", RULE):
        write("up/repo/CLAUDE.md", text)
        if restarts:
            session.restart()
        outcomes.append(stops(session, EDIT))
    assert outcomes == [False, True, False, True]
    (history,) = stored("up/repo/.memagent/store.db")
    assert [turn.text for turn in history.run.opening] == [RULE, "Fix the build."]
    assert not history.faults


def test_a_lists_item_is_no_rule_once_its_heading_has_changed():
    session, outcomes = started(), []
    for heading in ("Forbidden", "Useful commands"):
        write("up/repo/CLAUDE.md", f"## {heading}\n\n- `git stash`\n")
        outcomes.append(stops(session, "git stash"))
    assert outcomes == [True, False]


def test_a_rule_that_is_added_in_the_middle_of_a_turn_stops_the_very_next_call():
    session = started()
    write("up/repo/CLAUDE.md", RULE)
    assert RULE in session.ask(call(EDIT))


def test_a_memory_model_reads_a_new_rule_and_cannot_remind_of_one_that_is_gone(provider, model, settle):
    rule = "Ask before you publish anything."

    def memory(seen):
        if "git push" in seen.text.rpartition("<draft n=")[2] and "<draft n=" in seen.text:
            return Say(calls=[("remind", {"text": "The project wants you to ask first.", "keys": ["ask"]})])
        return Say(calls=[*[save("ask", rule, lasting=True)] * (rule in seen.text), SILENT])

    provider.memory = memory
    write("up/repo/CLAUDE.md", "Be brief.")
    session = started(**model)
    assert not stops(session, "git push")
    write("up/repo/CLAUDE.md", rule)
    assert stops(session, "git push")
    assert "Be brief." not in provider.reviews[-1].text
    write("up/repo/CLAUDE.md", "Be brief.")
    assert not stops(session, "git push")
    settle()
    session.restart()
    assert not stops(started(name="next", **model), "git push")  # though the model saved it to the scope
