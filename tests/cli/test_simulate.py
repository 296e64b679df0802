import json
import re
import sys

import numpy as np
import pytest
from matplotlib.image import imread
from slow import slow

import streamrep
from streamrep.adapters.synthetic import SCENARIOS
from streamrep.cli import main
from streamrep.evaluation.loop import run
from streamrep.evaluation.trial_plot import draw_trials
from streamrep.experiments import demo
from streamrep.experiments.candidate_policies import POLICIES
from streamrep.experiments.simulation import Recorder, resized
from streamrep.experiments.sweep import sweep

SMALL_SWITCHING = "simulate switching --dim 12 --rank 2 --tasks 240 --rounds 100 --policy adaptive"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    def call(line):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["streamrep", *line.split()])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return call


def test_json_gives_the_run_loops_regret(command):
    code, out, err = command("simulate cold-start --tasks 20 --seeds 2 --seed 4 --json")
    figures = json.loads(out)
    stream = SCENARIOS["cold-start"].but(tasks=20).stream
    regrets = [np.mean(run(streamrep.Agent(20, seed), stream(seed)).regret) for seed in (4, 5)]
    assert (code, figures["seeds"]) == (0, [4, 5])
    assert list(figures["policies"]) == ["adaptive", "independent", "oracle"]
    assert figures["policies"]["adaptive"]["regret"] == pytest.approx(np.mean(regrets))
    assert figures["policies"]["adaptive"]["standard_error"] == pytest.approx(np.ptp(regrets) / 2)
    assert figures["policies"]["oracle"]["regret"] < 0.6 * figures["policies"]["independent"]["regret"]
    assert "100%" in err


def test_tables_show_detection_and_the_plot_is_written(command, tmp_path):
    code, out, _ = command(f"{SMALL_SWITCHING} --seeds 1 --plot plot.png")
    assert code == 0
    assert re.search(r"adaptive +representation +[3-5]/5 ", out)
    assert re.search(r"adaptive +task +2\d\d/239 ", out)
    assert re.search(r"\(truth\) +2 2 2 2 2 2", out)
    assert imread(tmp_path / "plot.png").std() > 0.05


def test_the_plot_marks_true_and_detected_switches():
    trial = Recorder(resized("switching", tasks=60, rounds=5), "random", 0).play()
    trial.alarms = [("representation_switch", 12)]
    marks = {}
    for line in draw_trials({"random": [trial]}, "").axes[0].lines:
        marks.setdefault(line.get_label(), []).append(line.get_xdata()[0])
    assert marks["true switch"] == [10, 20, 30, 40, 50]
    assert marks["detected switch (random)"] == [12]


@slow
def test_jobs_change_no_figure():
    shape, finished = resized("cold-start", tasks=6), []
    together = sweep(shape, ["random", "lints"], [0, 1], jobs=2, advance=finished.append)
    assert together == sweep(shape, ["random", "lints"], [0, 1])
    assert sum(finished) == 24


@pytest.mark.parametrize("policy", [name for name in POLICIES if not name.startswith("boss")])
def test_every_name_plays(policy):
    (trial,) = sweep(resized("adversarial", dim=4, tasks=6, rounds=60), [policy], [0])[policy]
    assert len(trial.regret) == 6
    assert all(-1e-9 < regret <= 120 for regret in trial.regret)


def test_resizing_keeps_a_scenarios_character():
    assert resized("unstructured", dim=30).ranks == (30,)
    assert resized("adversarial", rank=6).ranks == (2, 4, 6)
    assert resized("adversarial", tasks=400).stream(0).switches == [50, 100]
    assert all(
        resized(name).stream(0).switches == shape.stream(0).switches for name, shape in SCENARIOS.items()
    )


def test_help_names_every_scenario(command):
    words = re.sub(r"-\n *", "-", command("simulate --help")[1])
    assert set(SCENARIOS) <= set(re.findall(r"[\w-]+", words))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nothing", "no scenario 'nothing'"),
        ("wide --policy nobody", "no policy 'nobody'"),
        ("wide --dim 4", "rank must be between 1 and dim"),
        ("wide --tasks 0", "tasks"),
        ("wide --noise nan", "noise"),
        ("wide --candidates 1000000", "at most 100,000,000"),
        ("wide --plot absent/plot.png", "no folder"),
        ("cold-start --policy baron", "baron cannot play"),
    ],
)
def test_a_mistake_is_one_line_before_any_work(command, arguments, cause):
    code, out, err = command(f"simulate {arguments}")
    assert (code, out, len(err.splitlines())) == (1, "", 1)
    assert cause in err


@slow
@pytest.mark.parametrize("terminal", [False, True])
def test_the_demo_catches_both_kinds_of_switch(command, monkeypatch, terminal):
    monkeypatch.setattr(demo, "SCENARIO", demo.SCENARIO.but(tasks=120, rounds=150))
    monkeypatch.setattr("streamrep.cli.demo._SECONDS", 0)
    monkeypatch.setattr("streamrep.experiments.shop_demo.VISITS", 60)
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    code, out, _ = command("demo")
    summary = out.partition("Summary")[2]
    ours, alone, oracle = map(float, re.findall(r"\d+\.\d", summary)[:3])
    assert code == 0
    assert oracle < ours < alone
    assert re.search(r"300 .* \+\d\d+%", re.sub("\x1b.*?m", "", out))  # the shop is ahead of its bestsellers
    assert "agent: representation switch" in out
    assert re.search(r"Task switches: 1\d\d of 119 caught", summary)
    assert ("\x1b[" in out) == terminal
    assert "\x1b[" not in summary
