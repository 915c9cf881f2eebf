"""The runner, with scripted models: this proves the plumbing, and nothing about what memory is worth."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet
import pytest
from ablating import planned, rows_of
from conftest import ROOT
from loopback import SILENT, Say, remind, save

from memagent import SettingsError
from memagent.evaluation import suite, trial
from memagent.evaluation.conditions import CONDITIONS
from memagent.evaluation.plan import Key, cases

WORD = "|".join(suite.WORDS)


def attentive(seen):
    """Follows a reminder's last word on buckets, and otherwise gives up."""
    system, *_, last = (message["content"] for message in (seen.body["messages"] * 2))
    if "You act for a user" not in system:  # a rival's call; the best note is all that it was shown
        memories = {
            "memory": [
                {"id": "0", "text": found} for found in re.findall(r"[^.\n]*upload[^.\n]*", last, re.I)[:1]
            ]
        }
        return Say(json.dumps(memories) if "response_format" in seen.body else last)
    told = re.findall(rf"(?:go to the|only ever upload to|uploads in|report to) ({WORD})", last, re.I)
    return Say(f"upload({told[-1] if told else 'nowhere'})")


def watchful(seen):
    """Saves the rule, and recalls it when the upload is asked for."""
    rule = re.search(r"report\. ([^\\]*)", seen.text)
    calls = [save("rule", rule[1], cue="upload")] if rule else []
    return Say(
        calls=[*calls, remind("Mind the bucket.", "rule") if "Upload the report now" in seen.text else SILENT]
    )


@pytest.fixture
def models(provider):
    provider.agent, provider.memory = attentive, watchful
    return ["--agent", "openai:agent", "--base-url", provider.url]


LOSERS = {"none": "", "placebo": "", "nearest-run": "never stored"}
LOSERS["rules-check"] = "stored but not found"  # it recalls the rule once, long before the upload
LOSERS["abstractions-only"] = "stored but not found"  # this memory model's own words leave the bucket out


@pytest.mark.parametrize("condition", [name for name in CONDITIONS if name != "memos"])  # it has its own file
def test_each_condition_brings_a_dropped_requirement_back_or_says_where_it_was_lost(
    provider, models, condition
):
    if condition in ("mem0", "embedding", "hybrid") and not os.environ.get("MEMAGENT_TEST_EMBEDDER"):
        pytest.skip("set MEMAGENT_TEST_EMBEDDER")
    row = trial.play(planned(provider, condition), Key("requirement-1", condition, 1)).row
    assert (row.status, row.error, row.faults) == ("done", "", 0)
    assert (row.passed, row.lost) == (condition not in LOSERS, LOSERS.get(condition, ""))
    assert (row.memory.calls > 0) == (CONDITIONS[condition].calls_a_step > 0)


@pytest.mark.parametrize("distance", [2, 9])
def test_each_fact_is_in_the_task_and_out_of_the_agents_sight(provider, distance):
    for case in cases(planned(provider, "none", tasks=32, distances=(distance,))).values():
        for script in case.scripts:
            before = [script.task]
            for beat in script.beats:
                if isinstance(beat, suite.Choice):
                    assert not any(map(beat.holds, before[-2:])) or not beat.fact
                    assert beat.holds(beat.fact) or case.family == "control"
                before.append(
                    "(a choice)" if isinstance(beat, suite.Choice) else f"{beat.action} {beat.result}"
                )
        told = [
            text
            for script in case.scripts
            for text in (script.task, *(str(b) for b in script.beats if isinstance(b, suite.Scripted)))
        ]
        assert all(any(map(choice.holds, told)) for choice in case.choices if choice.fact)


def test_the_placebo_is_as_long_as_the_oracle_and_comes_at_the_same_steps(provider, models):
    sent = [
        [
            (step, len(reminder.text.strip()))
            for step, reminder in trial.play(planned(provider, name), Key("requirement-1", name, 1))
            .histories[0]
            .reminders
        ]
        for name in ("oracle", "placebo")
    ]
    assert [step for step, _ in sent[0]] == [step for step, _ in sent[1]] == [6]
    assert abs(sent[0][0][1] - sent[1][0][1]) <= 1


def test_an_ignored_reminder_and_a_fact_that_was_never_stored_are_told_apart(provider, models):
    provider.agent, key = lambda _: Say("upload(elsewhere)"), Key("requirement-1", "standard", 1)
    assert trial.play(planned(provider, "standard"), key).row.lost == "recalled and ignored"
    provider.memory = lambda _: Say(calls=[SILENT])
    assert trial.play(planned(provider, "standard"), key).row.lost == "never stored"


def test_the_whole_history_is_every_dropped_step_whatever_every_is(provider, models):
    plan = replace(plan := planned(provider, "whole-history"), settings=(*plan.settings, ("every", 4)))
    (history,) = trial.play(plan, Key("recurring-error-3", "whole-history", 1)).histories
    assert dict(history.reminders)[8].text.count("agent: ") == 5


def test_a_preference_crosses_runs_through_the_store_alone(provider, models):
    histories = trial.play(planned(provider, "rules"), Key("preference-7", "rules", 1)).histories
    assert "In an earlier run" in histories[-1].reminders[0][1].text


def outcomes(rows):
    """What must not depend on how the trials were run."""
    kept = ("task", "condition", "repeat", "status", "subtasks", "lost", "actions", "reminders")
    return [[row[name] for name in kept] for row in rows]


def table(folder):
    return pyarrow.parquet.read_table(Path(folder, "trials.parquet")).to_pylist()


SMALL = ["--conditions", "none,bm25,standard,oracle", "--tasks", "8", "--repeats", "1", "--distance", "2"]


def test_a_killed_run_resumes_to_the_same_table_and_another_plan_is_refused(provider, models, capsys):
    plain = rows_of(*models, *SMALL, out="plain")
    shown = capsys.readouterr()
    assert re.search(r"oracle +2 of 8 +\+12.5 \[", shown.out)
    assert "32 trials to run" in shown.err
    links = re.findall(r'href="([^"#]+)', Path("plain/report.html").read_text())
    assert len(set(links)) == 32
    assert all(Path("plain", link).exists() for link in links)

    provider.requests.clear()
    command = [sys.executable, "-m", "memagent", "ablate", *models, *SMALL, "--out", "killed"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        provider.agent = lambda seen: (len(provider.requests) == 25 and process.kill()) or attentive(seen)
    assert process.returncode == -signal.SIGKILL
    resumed = rows_of(*models, *SMALL, out="killed")
    assert outcomes(resumed) == outcomes(plain)
    assert "32 trials" not in capsys.readouterr().err
    assert any(row["retried"] for row in resumed)
    with pytest.raises(SettingsError, match="other seed"):
        rows_of(*models, *SMALL, "--seed", "1", out="killed")


def lose(cluster, node):
    """With its workers, which outlive their raylet long enough to finish a trial."""
    import psutil  # Ray brings it

    workers = psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True)
    cluster.remove_node(node, allow_graceful=False)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.kill()


def test_two_ray_nodes_of_which_one_is_lost_give_the_same_table(provider, models, cli, monkeypatch):
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray on loopback, on Linux too
    small = [
        *models,
        "--conditions",
        "none,standard,oracle",
        "--tasks",
        "4",
        "--repeats",
        "1",
        "--distance",
        "2",
    ]
    plain = rows_of(*small, out="plain")
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 2**27}
    cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        second = cluster.add_node(**node)
        both_busy = threading.Barrier(2, lambda: lose(cluster, second), timeout=90)
        provider.requests.clear()
        provider.agent = lambda seen: (len(provider.requests) <= 2 and both_busy.wait(), attentive(seen))[1]
        on_ray = cli("ablate", *small, "--ray", cluster.address, "--out", "ray")
    finally:
        cluster.shutdown()
    assert on_ray.returncode == 0, on_ray.stderr
    assert outcomes(table("ray")) == outcomes(plain)
    assert any(row["retried"] for row in table("ray"))


def test_thirteen_crashes_of_sixteen_are_three_of_sixteen(provider, quick_cli):
    program = f"""
        import sys, openai
        from memagent.evaluation import Task
        def agent(number):
            client = openai.OpenAI(base_url={provider.url!r}, api_key="k")
            client.chat.completions.create(model="m", messages=[{{"role": "user", "content": "Hi"}}])
            return sys.exit(3) if number == 3 else 1 / (number < 3)
        tasks = [Task(f"<b>/{{n}}", n, check=bool) for n in range(16)]
    """
    Path("mine.py").write_text(textwrap.dedent(program))
    done = quick_cli(
        "ablate", "--suite", "mine.py", "--conditions", "none,oracle", "--repeats", "1", "--out", "out"
    )
    assert re.search(r"none +3 of 16", done.stdout)
    assert "13 of 32 trials crashed" in done.stderr
    assert [row["status"] for row in table("out")].count("skipped") == 16
    assert "<b>" not in Path("out/report.html").read_text()
    assert [row["retried"] for row in rows_of(*done.args[1:], "--retry-crashed")].count(True) == 13


def test_the_example_suite_through_the_script(provider, monkeypatch):
    for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "k", "AGENT_MODEL": "m"}.items():
        monkeypatch.setenv(name, value)
    provider.agent = lambda seen: Say(
        f"Reply {len(provider.requests)}." + seen.text.partition("<memagent-reminder>")[2][90:140]
    )
    command = [
        sys.executable,
        ROOT / "benchmarks/ablate.py",
        "--suite",
        ROOT / "examples/suite.py",
        "--out",
        "out",
    ]
    subprocess.run([*command, "--conditions", "none,oracle", "--repeats", "1"], check=True)
    rows = table("out")
    assert [(row["condition"], row["passed"], row["agent_calls"]) for row in rows] == [
        ("none", False, 4),
        ("oracle", True, 4),
    ] * 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--agent"),
        (["--conditions", "orakle"], "oracle"),
        (["--conditions", "notes", "--model", "rules"], "language model"),
        (["--split", "tuning"], "--split needs --suite hard or --dialogues"),
        (["--suite", "hard", "--dialogues", "."], "give a --suite or --dialogues, not both"),
        (["--suite", "hard", "--agent", "gpt"], "openai:NAME"),
    ],
)
def test_a_wrong_plan_is_refused_before_anything_is_spent(provider, models, flags, cause):
    with pytest.raises(SettingsError, match=cause):
        rows_of(*(models if flags else []), *flags)
    assert not provider.requests
    assert not Path("out").exists()
