"""`streamrep reproduce`, and the published results at sizes that a test can afford."""

import csv
import json
from dataclasses import replace

import pytest
from slow import slow
from typer.testing import CliRunner

from streamrep import InputError
from streamrep.cli import app
from streamrep.experiments.papers import baron_experiments, orlt_experiments, registry
from streamrep.experiments.papers.policy_comparison import DEFAULT


def invoke(*arguments):
    return CliRunner().invoke(app, ["reproduce", *map(str, arguments)], catch_exceptions=False)


def papers_own(contest, quick=True, seeds=1):
    """The mean regret of the policies that have their paper's settings."""
    chosen = [
        candidate_policy
        for candidate_policy in contest.compared()
        if candidate_policy.source in ("theorem", "text", "code")
    ]
    outcome = replace(contest, compared=lambda: chosen)(quick, seeds, 0, 1, lambda _: None)
    return {row["policy"]: row["mean"] for row in outcome.rows}


def test_the_first_papers_orderings():
    found = papers_own(orlt_experiments.FIGURE_3A)
    assert found["ETC"] > found["Subspace-oracle"] > found["ORLT"] > found["Oracle"]
    found = papers_own(orlt_experiments.FIGURE_4, quick=False)
    assert found["E²TC"] > found["ORLT"]
    for figure in (orlt_experiments.FIGURE_5A, orlt_experiments.FIGURE_5B):
        found = papers_own(figure)
        assert min(found["ETC"], found["PEGE"]) > 2 * found["ORLT"]


@slow
def test_the_values_that_barons_authors_stored():
    figure = baron_experiments.FIGURE_1
    names = ("Oracle", "BARON", "No transfer")
    chosen = [candidate_policy for candidate_policy in figure.compared() if candidate_policy.policy in names]
    found = papers_own(replace(figure, compared=lambda: chosen), quick=False)
    assert found == pytest.approx({"Oracle": 168, "BARON": 341, "No transfer": 523}, rel=0.1)


def test_it_writes_a_plot_and_the_numbers_behind_it(tmp_path):
    result = invoke("orlt-4", "--quick", "--default-seeds", 0, "--json", "--out", tmp_path / "new")
    report = json.loads(result.stdout)
    stem = tmp_path / "new" / "orlt-4-quick"
    assert json.loads(stem.with_suffix(".json").read_text()) == report
    assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    with stem.with_suffix(".csv").open(encoding="utf-8") as file:
        last = [row for row in csv.DictReader(file) if row["task"] == "400"]
    assert [(row["policy"], float(row["mean"]), float(row["sd"])) for row in last] == [
        (row["policy"], row["mean"], row["sd"]) for row in report["results"]
    ]
    assert len(last) == 4
    assert {row["published"] for row in report["results"]} == {None}
    assert "quick run" in report["notes"][-1]


@slow
def test_jobs_do_not_change_the_results():
    contest = replace(orlt_experiments.FIGURE_4, quick_tasks=20)
    shares = []
    alone, together = (contest(True, 2, 0, jobs, shares.append).rows for jobs in (1, 2))
    assert alone == together
    assert sum(shares) == pytest.approx(2)


def test_the_default_policy_plays_beside_the_others():
    figure = baron_experiments.FIGURE_1_TEXT
    chosen = [
        next(
            candidate_policy for candidate_policy in figure.compared() if candidate_policy.policy == "BARON"
        ),
        DEFAULT,
    ]
    outcome = replace(figure, compared=lambda: chosen, quick_tasks=40)(True, 2, 1, 1, lambda _: None)
    assert [(row["policy"], row["seeds"]) for row in outcome.rows] == [("BARON", 2), ("Adaptive", 1)]
    assert [curve.measure for curve in outcome.curves] == 2 * list(figure.measures)
    assert outcome.curves[-1].runs[0, -1] < 0.7  # a task's vector is about 0.9 long


@pytest.mark.parametrize(("name", "words"), [("baron-table-2", "Assumption 4 fails"), ("orlt-3b", "deep Q")])
def test_the_small_experiments_print_their_tables(name, words, tmp_path):
    assert words in " ".join(invoke(name, "--seeds", 2, "--out", tmp_path).stdout.split())
    assert len(list(tmp_path.iterdir())) == 3


def test_list_names_every_experiment():
    assert [line.split()[0] for line in invoke("--list").stdout.splitlines()] == list(registry.TITLES)
    assert registry.lookup("BARON-1b") == "baron-1"


def test_mistakes_are_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match="choose from orlt-3a"):
        invoke("figure-9", "--out", tmp_path / "unused")
    with pytest.raises(InputError, match="name an experiment"):
        invoke()
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot make the folder"):
        invoke("baron-1", "--out", tmp_path / "file")
