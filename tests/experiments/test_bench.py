"""A researcher's own policy and scenario, through public names alone."""

import ast
import csv
import json
import runpy
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from slow import slow
from typer.testing import CliRunner

from streamrep import Agent, InputError, experiments, policies
from streamrep.cli import app
from streamrep.experiments import Learner, Policy, check_policy, compare, reproduce, stored, transient

EXAMPLE = Path(__file__).parents[2] / "examples" / "new_policy.py"
OWN = '''
import numpy as np
from streamrep import policies
from streamrep.experiments import Scenario

class Axis(Scenario):
    """Every task is the first axis, of this length."""
    dim: int = 3
    ranks: tuple[int, ...] = (1,)
    tasks: int = 20
    rounds: int = 30
    noise: float = 0.0
    length: float = 1.0

    def draw_tasks(self, stream, rng):
        while True:
            yield self.length * np.eye(self.dim)[0]

def Patient(stream):
    return policies.ETC(horizon=stream.scenario.rounds)

nothing = 3
'''


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command line in a folder that holds own.py."""
    (tmp_path / "own.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda line: CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).stdout
    sys.modules.pop("own", None)


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@slow
def test_the_example_adds_a_policy_to_a_figure(tmp_path, monkeypatch):
    imports = [
        node for node in ast.parse(EXAMPLE.read_text("utf-8")).body if isinstance(node, ast.ImportFrom)
    ]
    (ours,) = [node for node in imports if node.module.startswith("streamrep")]
    assert {alias.name for alias in ours.names} <= set(experiments.__all__)
    monkeypatch.chdir(tmp_path)
    report = runpy.run_path(str(EXAMPLE), run_name="__main__")["report"]
    means = {(row["policy"], row["source"]): row["mean"] for row in report["results"]}
    assert means["EmpiricalBayes", "custom"] < means["ORLT", "theorem"]
    assert Path(report["files"]["png"]).read_bytes().startswith(b"\x89PNG")


def test_own_policy_and_scenario_with_a_sweep_in_two_processes(command):
    line = "simulate own:Axis --policy own.py:Patient --sweep explore_rounds=3,9 --set scenario.length=2"
    found = json.loads(command(f"{line} --seeds 1 --jobs 2 --json --plot sweep.png"))["policies"]
    # Two rounds in three of exploration are spent on the other axes, and each loses the task's length.
    assert {label: result["regret"] for label, result in found.items()} == {
        "own.py:Patient explore_rounds=3": pytest.approx(4),
        "own.py:Patient explore_rounds=9": pytest.approx(12),
    }
    assert Path("sweep.png").stat().st_size


def test_each_exported_run_has_the_command_that_repeats_it(command):
    command(
        "simulate cold-start --tasks 4 --no-announce --set scenario.blocks=2 --policy linucb --policy lints "
        "--set penalty=2 --set linucb.pooled=True --sweep alpha=0.1,3 --seed 5 --seeds 2 --csv runs.csv"
    )
    rows = table("runs.csv")
    assert [(row["policy"], row["alpha"], row["seed"]) for row in rows[::2]] == [
        ("linucb", "0.1", "5"),
        ("linucb", "3", "5"),
        ("lints", "", "5"),
    ]
    assert json.loads(rows[3]["policy_settings"]) == {"pooled": True, "penalty": 2, "alpha": 3}
    assert json.loads(rows[5]["policy_settings"])["pooled"] is False
    assert len({row["regret"] for row in rows}) == 6
    for row in rows[3], rows[5]:
        command(row["command"].removeprefix("streamrep") + " --csv again.csv")
        (again,) = table("again.csv")
        assert again.items() <= row.items()


def test_reproduce_takes_added_policies_changed_copies_and_a_scenario(command):
    line = "reproduce orlt-4 --tasks 20 --seeds 1 --default-seeds 0 --json"
    plain = json.loads(command(line))["results"]
    more = (
        "--policy own:Patient --set Patient.explore_rounds=40 --sweep e2tc.transfer_rounds=4,8 --csv runs.csv"
    )
    results = json.loads(command(f"{line} {more}"))["results"]
    assert results[:4] == plain
    assert [(row["policy"], row["source"]) for row in results[4:]] == [
        ("own:Patient", "custom"),
        ("E²TC transfer_rounds=4", "custom"),
        ("E²TC transfer_rounds=8", "custom"),
    ]
    assert results[4]["settings"]["explore_rounds"] == 40
    rows = table("runs.csv")
    assert [float(row["regret"]) for row in rows] == [row["mean"] for row in results]
    assert json.loads(command(rows[0]["command"].removeprefix("streamrep") + " --json"))["results"] == results
    other = json.loads(command(f"{line} --scenario own:Axis"))
    assert other["setup"].startswith("d=3, 20 tasks × 30 rounds")
    assert {(row["source"], row["published"]) for row in other["results"]} == {("theorem", None)}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("simulate wide --policy absent:Name", "No module named 'absent'"),
        ("simulate wide --policy own:Absent", "own has no Absent"),
        ("simulate wide --policy own.py", "not an import path"),
        ("simulate wide --policy own:nothing", "not a Policy"),
        ("simulate own:Patient", "not a Scenario"),
        ("simulate wide --policy streamrep.policies.ETC", "horizon: Field required"),
        ("simulate wide --policy linucb --set alfa=1", "linucb has pooled, penalty, alpha"),
        ("simulate wide --policy linucb --sweep alpha=1,-1", "alpha=-1 cannot play"),
        ("simulate wide --policy linucb --set alpha", "not KEY=VALUE"),
        ("simulate wide --policy linucb --sweep alpha=1 --sweep penalty=1", "over one setting"),
        ("simulate wide --csv absent/runs.csv", "no writable folder"),
        ("reproduce orlt-3b --policy linucb", "takes no policy"),
        ("reproduce orlt-4 --set ORLT.probes=0", "probes"),
        ("reproduce orlt-4 --scenario cold-start", "cannot play"),
        ("reproduce orlt-4 --csv results/orlt-4.csv", "another name"),
    ],
)
def test_a_mistake_is_named_before_any_work(command, line, cause):
    with pytest.raises(InputError, match=cause):
        command(line)


def test_compare_gives_tidy_tables():
    named = {"bold": policies.LinUCB(alpha=2), "ours": "adaptive"}
    found = compare("cold-start", named, settings={"detector.threshold": 5}, seeds=[3, 7], tasks=6)
    assert [(row["policy"], row["seed"]) for row in found.runs] == [(n, s) for n in named for s in (3, 7)]
    assert json.loads(found.runs[-1]["policy_settings"]) == {"detector.threshold": 5}
    assert np.mean([row["regret"] for row in found.curves[:6]]) == pytest.approx(found.runs[0]["regret"])
    with pytest.raises(InputError, match="two policies are called LinUCB"):
        compare("cold-start", [policies.LinUCB(), policies.LinUCB(alpha=2)])
    with pytest.raises(InputError, match="top level of a module"):
        compare("cold-start", [lambda stream: policies.Random()], jobs=2)


def test_a_scenario_that_draws_badly_is_named():
    class Short(experiments.Scenario):
        def draw_tasks(self, stream, rng):
            return np.ones((2, self.dim + (self.noise > 0)))

    for noise, cause in ((0, "gave 2 tasks, and not 3"), (1, r"of shape \(2,\)")):
        with pytest.raises(InputError, match=cause):
            compare(Short(dim=2, ranks=(1,), tasks=3, rounds=2, noise=noise), ["random"])


@pytest.mark.parametrize("noise", [0, 1e-9])
def test_orlt_without_noise_transfers_and_raises_no_false_alarm(noise):
    clean, noisy = (
        compare("switching", "orlt", seeds=1, tasks=120, noise=level).runs[0] for level in (noise, 0.01)
    )
    assert (clean["representation_switches_found"], clean["representation_switches_extra"]) == (5, 0)
    assert clean["regret"] == pytest.approx(noisy["regret"], rel=0.05)


@stored("tests.faulty")
class Faulty(Policy):
    fault: str = ""

    def build(self, space, rng):
        return FaultyLearner(space, rng, self.fault, np.ones(space.dim))


@stored("tests.faulty.learner")
@dataclass
class FaultyLearner(Learner[None]):
    fault: str
    total: np.ndarray
    steps: int = transient(0)

    def open(self):
        return None

    def aim(self, state):
        self.steps += 1
        jitter = {"global": np.random.default_rng().random(), "forgets": self.steps}.get(self.fault, 0)
        return (2 if self.fault == "outside" else 1) * self.space.best(
            self.total + jitter * np.arange(self.space.dim)
        )

    def learn(self, state, action, reward):
        self.total += reward * action
        return ()


@pytest.mark.parametrize(
    ("fault", "promise"),
    [("outside", "lies outside"), ("global", "same seed"), ("forgets", "saved and loaded")],
)
def test_the_conformance_check_names_a_broken_promise(fault, promise):
    with pytest.raises(AssertionError, match=promise):
        check_policy(Faulty(fault=fault), rounds=10)


def test_a_sound_policy_passes_and_is_saved_by_name(tmp_path):
    check_policy(Faulty, rounds=10)
    Agent(2, policy=Faulty()).save(tmp_path / "agent")
    saved = (tmp_path / "agent").read_bytes()
    assert b"tests.faulty" in saved
    assert b"FaultyLearner" not in saved


def test_switches_are_marked_and_a_policy_keeps_its_colour(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr("streamrep.evaluation.plots.save_figure", lambda figure, path: figures.append(figure))
    for name in ("orlt-3a", "orlt-4", "orlt-5b"):
        reproduce(name, tasks=30, seeds=1, default_seeds=0, out=tmp_path)
    figures.append(compare("switching", ["etc", "orlt"], seeds=1, tasks=12).plot())
    lines = [line for figure in figures for line in figure.axes[0].lines]
    for policy, count in (("orlt", 4), ("etc", 3)):
        colours = [line.get_color() for line in lines if line.get_label().lower() == policy]
        assert colours == colours[:1] * count
    marks = [line.get_xdata()[0] for line in lines if line.get_label() == "new representation"]
    assert marks == [5, 10, 15, 20, 25, 15]


def test_the_plot_has_panels_of_the_subspace_only_if_a_policy_learns_one():
    for policy, labels in (("linucb", []), ("oracle", ["subspace error", "rank"])):
        figure = experiments.compare("cold-start", [policy], seeds=1, tasks=3).plot()
        assert [ax.get_ylabel() for ax in figure.axes] == ["regret per task", *labels]
