"""Scores on LongMemEval's format. The questions are made up, so they test the scorer and not the memory."""

import json
from pathlib import Path

import pytest
from loopback import SILENT, Say, save

from memagent import MemagentError
from memagent.adapters.entrants.base import Entrant
from memagent.cli import app
from memagent.evaluation.longmemeval import EvidenceRanks, Instance, figures, read, score
from memagent.settings import Settings


def question(evidence="I adopted a beagle named Pickle.", **more):
    sessions = [
        [
            {"role": "user", "content": evidence, "has_answer": True},
            {"role": "assistant", "content": "Nice."},
        ],
        [{"role": "user", "content": "Suggest a soup."}, {"role": "assistant", "content": "Try leek."}],
    ]
    return {
        "question_id": "q1",
        "question": "What is my beagle named?",
        "answer": "Pickle",
        "haystack_dates": ["2023/05/20 (Sat) 02:21", "2023/04/01 (Sat) 10:00"],
        "haystack_session_ids": ["answer_1", "other"],
        "answer_session_ids": ["answer_1"],
        "haystack_sessions": sessions,
    } | more


def scored(item, **settings):
    entrant = Entrant(Settings.load(store=":memory:", **{"model": "rules"} | settings))
    return score(Instance.model_validate(item), entrant)


@pytest.mark.parametrize(
    ("quote", "content", "entries"),
    [
        ("a beagle named Pickle", None, EvidenceRanks([True], [1])),
        ("I adopted a beagle", "Their beagle is Pickle", EvidenceRanks([True], [1])),
        ("I adopted a beagle", None, EvidenceRanks([False], [None])),
        ("Suggest a soup", "Their beagle is Pickle", EvidenceRanks([False], [None])),
    ],
)
def test_an_entry_counts_if_it_quotes_the_evidence_and_keeps_the_answer(
    provider, model, quote, content, entries
):
    provider.memory = lambda seen: Say(
        calls=[save("dog", quote, content, lasting=True) if quote in seen.text else SILENT]
    )
    outcomes = scored(question(), **model)
    assert outcomes["entries"] == entries
    assert outcomes["memagent"] == EvidenceRanks([True], [1 if entries.kept[0] else 2])
    assert outcomes["bm25"] == EvidenceRanks([True], [1])


def test_the_memory_agent_reads_the_oldest_session_first_and_sees_no_label(provider, model):
    scored(question(), **model)
    first, second = (review.text for review in provider.reviews)
    assert "soup" in first
    assert "Pickle" in second
    assert not any(label in first + second for label in ("has_answer", "answer_1", "What is my beagle"))


def test_an_answer_that_is_masked_as_a_secret_has_not_survived():
    key = "sk-proj-" + "a1B2c3D4" * 6
    outcomes = scored(question(f"My beagle's key is {key}", answer=key))
    assert outcomes["memagent"] == EvidenceRanks([False], [None])
    assert outcomes["bm25"] == EvidenceRanks([True], [1])


def test_evidence_with_no_word_of_the_question_is_stored_but_out_of_reach():
    assert scored(question("My dog answers to Pickle."))["memagent"] == EvidenceRanks([True], [None])


def test_a_flaw_of_the_file_is_not_counted_against_the_memory():
    assert scored(question("A beagle\0 named Pickle."))["memagent"] == EvidenceRanks([True], [1])
    assert not Instance.model_validate(question(" ")).scorable


def test_each_question_weighs_the_same():
    found = figures([EvidenceRanks([True, False], [1, None]), EvidenceRanks([True], [8])])
    assert found == {
        "faithfulness": 0.75,
        "recall@1": 0.25,
        "recall@5": 0.25,
        "recall@10": 0.75,
        "mrr": (0.5 + 0.125) / 2,
    }


def test_the_command_scores_each_question_in_a_memory_of_its_own(capsys):
    items = [question(), question(answer=3), question(question_id="q3_abs")]
    Path("sample.json").write_text(json.dumps(items))
    app(["bench", "longmemeval", "sample.json", "--json", "--model", "rules"], standalone_mode=False)
    printed = capsys.readouterr()
    rows = {row["system"]: row for row in map(json.loads, printed.out.splitlines())}
    assert [(row["questions"], row["recall@1"]) for row in rows.values()] == [(2, 1), (2, 0), (2, 1)]
    assert "left out 1 of 3 questions" in printed.err
    assert not Path(".memagent").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([question(), question(haystack_dates=[])]), "question 2: 0 haystack_dates for 2"),
        (json.dumps([question(haystack_sessions=[[{"role": "bot"}]])]), r"haystack_sessions\.0\.0\.role"),
        (json.dumps([{"question_id": "q"}]), "question 1: question: Field required"),
        (json.dumps([question()])[:-9], "cut off"),
        ("[3]", "not an object"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_reported_with_the_place_and_the_cause(text, message):
    Path("bad.json").write_text(text)
    with pytest.raises(MemagentError, match=message):
        read(Path("bad.json"))


def test_a_damaged_line_is_skipped_with_a_warning(caplog):
    Path("q.jsonl").write_text(f"{json.dumps(question())[:-9]}\n{json.dumps(question())}", "utf-16")
    assert len(read(Path("q.jsonl"))) == 1
    assert "q.jsonl, line 1: not JSON" in caplog.text
