"""`memagent install`, `uninstall` and `doctor`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from daemons import runtime_folder  # noqa: F401
from loopback import Raw, Say
from typer.testing import CliRunner

from memagent import SettingsError, StoreError
from memagent.adapters.hosts import HOSTS, client, settings_file
from memagent.adapters.hosts.daemon import Service
from memagent.adapters.hosts.jsonc import Document
from memagent.cli import app, hosts
from memagent.cli.hosts import HostName

FILES = {
    "claude": ".claude/settings.local.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
THEIRS = {
    "theme": "é",
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}], "Setup": []},
}
SETTINGS, TEAMS = Path(FILES["claude"]), Path(".claude/settings.json")
COMMENTED = """// Ours.
{
  "url": "https://example.com/*", /* not a comment: "//" */
  "hooks": {
    "Stop": [
      {"hooks": [{"type": "command", "command": "say done"}]} // last, with a comma
    ]
    // "Setup": []
  }
}
"""


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path_factory.mktemp("home")))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return home


def memagent(*arguments, typed=None):
    return CliRunner().invoke(app, arguments, typed, catch_exceptions=False)


def saved(content, path=SETTINGS):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return Path(path)


def commands(path=SETTINGS):
    return [group["hooks"][0]["command"] for group in Document(path.read_text()).value["hooks"]["Stop"]]


def fire(event, *flags):
    sent = []
    given = {"hook_event_name": event, "session_id": "s", "prompt": "Hello."}
    Service(["claude", *flags]).serve(f"\0{Path.cwd()}\0{json.dumps(given)}".encode(), sent.append)
    return sent[0]


def test_the_command_knows_every_host():
    assert list(HostName) == list(HOSTS)


@pytest.mark.parametrize("host", FILES)
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n",
        json.dumps(THEIRS, indent="\t", ensure_ascii=False),
        "\ufeff" + json.dumps(THEIRS, indent=4, ensure_ascii=False).replace("\n", "\r\n") + "\r\n",
        json.dumps(THEIRS),
        COMMENTED,
        COMMENTED.replace("\n", "\r\n"),
        "{\n  // nothing yet\n}\n",
    ],
    ids=["plain", "tabs", "windows", "one line", "comments", "windows comments", "only a comment"],
)
def test_install_can_be_repeated_and_uninstall_restores_every_byte(host, text):
    path = saved(text.encode(), FILES[host])
    memagent("install", host)
    once = path.read_bytes()
    assert Document(once.decode()).value["hooks"].keys() >= HOSTS[host].events.keys()
    memagent("install", host)
    assert path.read_bytes() == once
    memagent("uninstall", host)
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("user", [False, True])
def test_uninstall_leaves_no_file_that_install_made(host, user, home):
    def files():
        return [path for folder in (home, Path.cwd()) for path in folder.rglob("*") if path.is_file()]

    memagent("install", host, *["--user"] * user)
    assert [path.is_relative_to(home) for path in files()] == [user]
    memagent("uninstall", host, *["--user"] * user)
    assert files() == []


def test_a_dry_run_shows_the_change_and_no_secret_and_makes_none():
    path = saved({"env": {"ANTHROPIC_API_KEY": "sk-ant-api03-0123456789abcdefghijklmnop"}})
    before, shown = path.read_bytes(), memagent("install", "claude", "--dry-run").stdout
    assert '+    "PreToolUse"' in shown
    assert "0123456789" not in shown
    assert path.read_bytes() == before


@pytest.mark.parametrize("command", ["install", "uninstall"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": 1,}', "line 1"),
        (b'{\n // mine\n "a": }', "line 3"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b"[]", "expected an object"),
        (b'{"hooks": {"Stop": {}}}', "a list for each event"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_settings_that_cannot_be_read_are_named_and_left_alone(command, content, cause):
    saved(content)
    with pytest.raises(SettingsError, match=f"settings.local.json.*{cause}"):
        memagent(command, "claude")
    assert SETTINGS.read_bytes() == content


def test_someone_elses_plugin_of_our_name_is_left_alone():
    Path(".opencode").mkdir()
    saved(b"// mine", ".opencode/plugins/memagent.js")
    with pytest.raises(SettingsError, match="not memagent's plugin"):
        memagent("install", "opencode")


def test_linked_settings_stay_a_link_and_keep_their_permissions():
    real = saved(THEIRS, "dotfiles/claude.json")
    real.chmod(0o600)
    SETTINGS.parent.mkdir()
    SETTINGS.symlink_to(real.absolute())
    memagent("install", "claude")
    assert "client.py" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o600


def test_new_flags_replace_the_old_and_so_does_install_a_hook_listed_by_hand():
    saved(
        {"hooks": {"PostToolBatch": [{"hooks": [{"type": "command", "command": "memagent hook --every 2"}]}]}}
    )
    memagent("install", "claude", "--every", "3")
    memagent("install", "claude", "--instructions", "it's $(mine)")
    ((hook,),) = (group["hooks"] for group in json.loads(SETTINGS.read_text())["hooks"]["PostToolBatch"])
    assert hook["command"].endswith("""claude '--instructions=it'"'"'s $(mine)' || true""")


@pytest.mark.parametrize(
    "flags", [["--model", "gpt"], ["--store", "postgresql://ann:hunter2hunter2@127.0.0.1/m"]]
)
def test_a_wrong_setting_or_a_secret_is_not_written(flags):
    with pytest.raises(SettingsError):
        memagent("install", "claude", *flags)
    assert not SETTINGS.exists()


def test_a_setting_that_turns_wrong_later_is_shown_at_the_next_prompt(monkeypatch):
    monkeypatch.setenv("MEMAGENT_EVERY", "often")
    assert "MEMAGENT_EVERY" in json.loads(fire("UserPromptSubmit"))["systemMessage"]


def test_doctor_says_what_is_in_use_and_when_each_hook_fired():
    memagent("install", "claude", "--every", "2")
    fire("UserPromptSubmit")
    done = memagent("doctor")
    lines = dict(line.split(maxsplit=1) for line in done.stdout.splitlines())
    assert done.exit_code == 0
    assert lines["model"] == f"rules, preset check; store {Path.cwd()}/.memagent/store.db, scope project"
    assert lines["UserPromptSubmit"].startswith("20")
    assert lines["Stop"].startswith("has not run")
    assert lines["Codex:"] == "memagent is not installed"


def edit(change):
    settings = json.loads(SETTINGS.read_text())
    change(settings)
    saved(settings)


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda: fire("PostToolUse"), "does not use the event PostToolUse"),
        (
            lambda: edit(lambda s: s["hooks"].update(SessionEnd=s["hooks"]["Stop"])),
            "not use the event SessionEnd",
        ),
        (lambda: edit(lambda s: s["hooks"].pop("Stop")), "no hook for Stop"),
        (lambda: edit(lambda s: s.update(disableAllHooks=True)), "turns all hooks off"),
        (lambda: edit(lambda s: s.update(enabledPlugins={"memagent@memagent": True})), "two places"),
        (lambda: saved(SETTINGS.read_bytes().replace(b"/bin/python", b"/gone/python")), "is gone"),
        (
            lambda: Path(client.private_folder(), "claude-1.log").write_text("Trace\nImportError"),
            "ImportError",
        ),
        (lambda: saved(b"{"), "not JSON"),
        (lambda: saved(b"This is no database. " * 100, ".memagent/store.db"), "not a database"),
        (lambda: Path(".memagent").write_text(""), "cannot be written"),
        (lambda: memagent("install", "claude", "--model", "anthropic:m"), "key: set MEMAGENT_API_KEY"),
        (lambda: memagent("install", "claude", "--user", "--every", "2"), "two places"),
    ],
)
def test_doctor_says_what_is_wrong(harm, said):
    memagent("install", "claude")
    harm()
    done = memagent("doctor")
    assert said in done.stdout
    assert done.exit_code == 1


def test_doctor_knows_a_hook_listed_by_hand():
    saved({"hooks": {"PostToolBatch": [{"hooks": [{"command": "memagent hook --scope mine"}]}]}})
    assert "preset check; store" in (said := memagent("doctor").stdout)
    assert "scope mine" in said
    assert "run `memagent install claude --shared`" in said


def test_doctor_makes_one_memory_call_for_all_hosts_and_stores_nothing(provider):
    for host in ("claude", "codex"):
        memagent("install", host, "--model", "openai:m", "--base-url", provider.url)
    done = memagent("doctor")
    assert (done.exit_code, len(provider.reviews), done.stdout.count("a memory call worked")) == (0, 1, 1)
    assert not Path(".memagent").exists()
    provider.memory = lambda _: Raw(402, {"error": "Add credit."})
    assert ((done := memagent("doctor")).exit_code, "Add credit." in done.stdout) == (1, True)
    provider.memory = lambda _: Say("Hello!")
    assert ((done := memagent("doctor")).exit_code, "no decision" in done.stdout) == (1, True)


def test_a_comment_inside_our_own_hook_outlives_it():
    memagent("install", "claude")
    SETTINGS.write_text(SETTINGS.read_text().replace('"timeout": 60', '"timeout": 60 // keep me', 1))
    memagent("install", "claude", "--every", "2")
    assert (len(commands()), SETTINGS.read_text().count("// keep me")) == (1, 1)
    memagent("uninstall", "claude")
    assert (Document(SETTINGS.read_text()).value, SETTINGS.read_text().count("// keep me")) == ({}, 1)


def test_an_older_hook_is_moved_to_the_personal_file_which_git_ignores():
    subprocess.run(["git", "init", "-q"], check=True)
    theirs = saved(THEIRS, TEAMS).read_bytes()
    settings_file.installing(HOSTS["claude"], TEAMS, ["--every=2"]).apply()
    assert "were moved" in memagent("install", "claude").stdout
    assert TEAMS.read_bytes() == theirs
    assert commands()[0].endswith("client.py claude --every=2 || true")
    status = subprocess.check_output(["git", "status", "--porcelain", "-uall"], text=True)
    assert status == f"?? {TEAMS}\n"


@pytest.mark.parametrize("host", HOSTS)
def test_a_shared_hook_holds_no_personal_path_and_a_colleagues_install_leaves_it(host):
    memagent("install", host, "--shared", "--instructions", "this; or that")
    shared = (path := HOSTS[host].settings_file(Path.cwd())).read_text()
    assert ("client.py" in shared, sys.prefix in shared) == (False, False)
    memagent("install", host)
    assert path.read_text() == shared
    memagent("install", host, "--shared", "--instructions", "this; or that")
    assert path.read_text() == shared
    memagent("uninstall", host, "--shared")
    assert not path.exists()


@pytest.mark.parametrize("flags", [["--user"], ["--store", "/home/ann/store.db"]])
def test_what_is_personal_cannot_be_shared(flags):
    with pytest.raises(SettingsError, match="shared"):
        memagent("install", "claude", "--shared", *flags)


@pytest.mark.parametrize("own", [[], ["--user"]])
def test_the_shared_hook_is_idle_beside_a_personal_one(own, stored):
    memagent("install", "claude", "--shared")
    memagent("install", "claude", *own)
    fire("UserPromptSubmit", client.SHARED)
    assert not Path(".memagent").exists()
    assert memagent("doctor").exit_code == 0
    memagent("uninstall", "claude", *own)
    fire("UserPromptSubmit", client.SHARED)
    assert len(stored()) == 1


def test_the_personal_hook_of_the_main_checkout_also_runs_in_a_worktree():
    commit = "git -c user.name=a -c user.email=a@b commit -qm a --allow-empty"
    subprocess.run(f"git init -q && {commit} && git worktree add -q other", shell=True, check=True)
    assert not settings_file.has_personal_hook(HOSTS["claude"], Path("other"))
    memagent("install", "claude")
    assert settings_file.has_personal_hook(HOSTS["claude"], Path("other"))


@pytest.mark.parametrize(
    ("host", "typed", "model"),
    [
        ("claude", "1\n", "anthropic:"),
        ("claude", "yes\n2\n", "claude-code:"),
        ("claude", "\n", "rules"),
        ("codex", "2\n", "codex:"),
        ("gemini", "2\n", "rules"),
    ],
)
def test_in_a_terminal_install_asks_for_the_model_and_says_what_it_costs(host, typed, model, monkeypatch):
    monkeypatch.setattr(hosts, "_in_terminal", lambda: True)
    said = memagent("install", host, typed=typed).stdout
    assert f"--model={model}" in Path(FILES[host]).read_text()
    assert re.search(r"(?s)about \$\d.*https://.*It will catch.*It will not catch", said)
    assert ("MEMAGENT_API_KEY" in said, "ANTHROPIC_API_KEY" in said) == (model == "anthropic:", False)


def test_without_a_terminal_or_with_a_model_or_for_a_team_it_asks_nothing(monkeypatch):
    assert "model rules" in memagent("install", "claude", typed="2\n").stdout
    monkeypatch.setattr(hosts, "_in_terminal", lambda: True)
    for flags in (["--model", "rules"], ["--shared"]):
        assert "model rules" in memagent("install", "claude", *flags, typed="2\n").stdout


def test_the_help_names_the_true_default():
    said = memagent("install", "--help").stdout
    assert ("check (the default)" in said, "standard (the default)" in said) == (True, False)


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True)


@pytest.mark.parametrize("host", ["codex", "gemini", "opencode"])
@pytest.mark.parametrize("undo", [("uninstall",), ("install", "--shared")])
def test_git_ignores_a_projects_file_for_as_long_as_it_holds_personal_paths(host, undo, monkeypatch):
    git("init", "-q")
    before = (exclude := Path(".git/info/exclude").absolute()).read_bytes()
    Path("app [1]").mkdir()
    monkeypatch.chdir("app [1]")
    memagent("install", host, "--dry-run")
    assert exclude.read_bytes() == before
    for _ in range(2):
        assert "git ignores it" in memagent("install", host).stdout
    assert git("status", "--porcelain") == ""
    memagent(*undo, host)
    assert exclude.read_bytes() == before


@pytest.mark.parametrize("host", FILES)
def test_personal_paths_are_not_written_into_a_file_that_git_tracks(host):
    git("init", "-q")
    before = (path := saved(THEIRS, FILES[host])).read_bytes()
    git("add", "-f", FILES[host])
    with pytest.raises(SettingsError, match=r"git tracks.*--user.*--shared"):
        memagent("install", host)
    assert path.read_bytes() == before
    assert [memagent("install", host, flag).exit_code for flag in ("--user", "--shared")] == [0, 0]


def test_commands_find_the_hooks_store_from_a_sub_folder(monkeypatch, stored):
    git("init", "-q")
    fire("UserPromptSubmit")
    (history,) = stored()
    memagent("bank", "set", "tabs", "Indent with tabs.", "--scope", "project")
    Path("src").mkdir()
    monkeypatch.chdir("src")
    for command in ("runs", "show"):
        assert history.run.id[:6] in memagent(command).stdout
    assert [memagent(*command).exit_code for command in (["stats"], ["view", "--out", "a.html"])] == [0, 0]
    assert "with tabs" in memagent("bank", "list", "--scope", "project").stdout
    monkeypatch.setenv("MEMAGENT_STORE", "other.db")
    with pytest.raises(StoreError, match=r"other\.db"):
        memagent("runs")
