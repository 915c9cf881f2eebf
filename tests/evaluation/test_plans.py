"""Plan files, the paper's figures beside ours, and what is refused before anything is spent."""

import json
import re
from pathlib import Path
from statistics import fmean

import pytest
from ablating import PLANS, ablate, shipped
from loopback import Say

from memagent import SettingsError
from memagent.evaluation import plan_file, suite

PLAN = """
agent = "openai:agent"
conditions = ["none", "oracle", "notes"]
tasks = 2
repeats = 3
models = { notes = "openai:scribe" }

[paper]
source = "A paper"
set_up = "its <models>"
tasks = 40
passed.none = { requirement = 12.5, elsewhere = 1, micro = 30 }
passed.oracle = { micro = 45.9 }
"""


def test_a_plan_gives_flags_their_values_and_its_papers_figures_stand_beside_ours(provider, capsys):
    def obedient(seen):
        reminder = seen.text.partition("<memagent-reminder>")[2]
        return Say(f"upload({next((word for word in suite.WORDS if word in reminder), 'nowhere')})")

    provider.agent = obedient
    rows = ablate("\ufeff" + PLAN.replace("\n", "\r\n"), "--base-url", provider.url, "--repeats", 1)
    frozen = json.loads(Path("out/plan.json").read_text())
    assert (len(rows), frozen["repeats"]) == (6, 1)
    assert rows["requirement-0", "notes"]["models"] == ["openai:scribe"]

    shown = capsys.readouterr().out.partition("Beside the paper's figures (A paper: its <models>)\n")[2]
    assert [re.split(r"  +", line.strip()) for line in shown.splitlines()[:6]] == [
        ["condition", "measured by", "tasks", "requirement", "elsewhere", "micro"],
        ["none", "this run", "2", "0.0%", "0.0%"],
        ["none", "the paper", "40", "12.5%", "1.0%", "30.0%"],
        ["oracle", "this run", "2", "100.0%", "50.0%"],
        ["oracle", "the paper", "40", "45.9%"],
        ["notes", "this run", "2", "0.0%", "0.0%"],
    ]
    page = Path("out/report.html").read_text()
    assert "<td>the paper</td><td>40</td><td>12.5%</td>" in page
    assert "<models>" not in page


def test_a_plan_may_be_saved_as_powershell_saves_it():
    Path("plan.toml").write_text('agent = "openai:ä"\n', "utf-16", newline="\r\n")
    assert plan_file.read(Path("plan.toml")).agent == "openai:ä"


@pytest.mark.parametrize("name", ["tau2-sonnet", "tau2-opus", "tau2-ablation"])
def test_the_papers_figures_for_each_domain_give_its_averages(name):
    """A slip in copying one would show here."""
    sizes = {"airline": 50, "retail": 114, "telecom": 114}
    for figures in plan_file.read(PLANS / f"{name}.toml").paper.passed.values():
        passed = sum(round(figures[domain] * size / 100) for domain, size in sizes.items())
        assert figures["micro"] == pytest.approx(100 * passed / 278, abs=0.1)  # it prints 61.87 as 61.8
        macro = fmean(figures[domain] for domain in sizes)
        assert figures.get("macro", macro) == pytest.approx(macro, abs=0.1)


@pytest.mark.parametrize("file", sorted(PLANS.glob("*.toml")), ids=lambda file: file.stem)
def test_each_plan_runs_its_papers_conditions_and_is_valid_up_to_its_checkout(file):
    plan = plan_file.read(file)
    assert plan.conditions == [*plan.paper.passed]
    with pytest.raises(SettingsError, match=r"is not a checkout of https|holds no task"):
        ablate(shipped(file.stem), "--checkout", ".", "--conditions", "none")


TAU2 = 'agent = "openai:a"\n[benchmark]\nname = "tau2-bench"\n'
HERE = ["--checkout", "."]


@pytest.mark.parametrize(
    ("plan", "flags", "cause"),
    [
        ("", ["--plan", "absent.toml"], "cannot read the plan absent.toml"),
        ("agent = openai:a", [], r"not TOML .*line 1"),
        ("repeat = 2", [], "repeat is not a known key"),
        ("repeats = true", [], "repeats: input should be a valid integer"),
        ('agent = "gpt-5"', [], "agent: write openai:NAME"),
        ('conditions = ["none", "papre"]', [], "no such condition 'papre'; try paper"),
        (PLAN.replace("45.9", "459"), [], "paper.passed.oracle.micro: .* 100"),
        (PLAN, HERE, "--checkout needs a --plan that names a benchmark"),
        ('[benchmark]\nname = "tau"', HERE, "benchmark.name must be tau2-bench or terminal-bench"),
        (TAU2, [], "give --checkout, .* https://github.com/sierra-research/tau2-bench"),
        (TAU2, ["--checkout", "absent"], "there is no folder absent"),
        (TAU2 + 'domain = "retail"', HERE, "benchmark.domain is not a known key"),
        (TAU2 + 'domains = ["retail"]', [*HERE, "--suite", "mine.py"], "not both"),
        (PLAN, [], "the agent, openai:agent, needs a key: set OPENAI_API_KEY"),
    ],
)
def test_a_wrong_plan_is_refused_with_its_cause(plan, flags, cause):
    with pytest.raises(SettingsError, match=cause):
        ablate(plan, *flags)
    assert not Path("out").exists()


def test_a_memory_model_with_no_key_is_refused_only_if_a_condition_calls_it(provider):
    plan = 'agent = "openai:a"\nmodel = "anthropic:m"\ntasks = 1\nrepeats = 1'
    flags = ["--agent-base-url", provider.url, "--conditions"]
    with pytest.raises(SettingsError, match="of standard, anthropic:m, needs a key: set ANTHROPIC_API_KEY"):
        ablate(plan, *flags, "none,standard")
    assert not provider.requests
    assert len(ablate(plan, *flags, "none,rules")) == 2
