"""`streamrep replay` and the function under it, as users run them."""

import io
import json
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from slow import slow

from streamrep import Agent, InputError, Recommender, cli
from streamrep.adapters.logs import replay

LOG = "user,item,rating\n" + "".join(f"u{user},{item},{item}\n" for user in range(9) for item in (10, 9, 2))


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["streamrep", "replay", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capsys.readouterr()

    return run


@slow
def test_the_agent_beats_the_baselines_on_the_sample_ratings(run, samples):
    code, out, _ = run(samples / "ratings.csv.gz", "--json")
    report = json.loads(out)
    assert (code, report["rows"], report["users"], report["items"]) == (0, 20_000, 500, 40)
    assert list(report["policies"]) == ["catalogue", "adaptive", "independent", "popularity", "random"]
    assert all(value["low"] < value["value"] < value["high"] for value in report["policies"].values())
    assert all(report["lift"][name]["low"] > 0 for name in ("independent", "popularity", "random"))
    assert report["policies"]["adaptive"]["low"] > report["policies"]["popularity"]["high"]
    assert report["rank"] == len(report["directions"]) >= 2
    curve = [point["value"] for point in report["cold_start"]["adaptive"]]
    assert len(curve) == 10
    assert np.mean(curve) == pytest.approx(report["policies"]["adaptive"]["value"])


def test_the_sample_clicks_in_the_terminal(run, samples):
    code, out, err = run(samples / "clicks.csv.gz", "--items", samples / "items.csv", "--policy", "adaptive")
    assert code == 0
    for part in (
        "30,000 rows",
        "Doubly robust",
        "Effective",
        "Cold start",
        "topic=s",
        "better than the logging",
    ):
        assert part in out
    assert "100%" in err


def test_the_samples_are_what_their_generator_writes(samples, tmp_path):
    runpy.run_path(samples / "generate.py")["main"](tmp_path)
    for name in ("items.csv", "ratings.csv.gz", "clicks.csv.gz"):
        assert pd.read_csv(tmp_path / name).equals(pd.read_csv(samples / name))


def test_the_seed_settles_the_report(write):
    first, again, other = (replay(write(LOG), rounds=2, seed=seed).to_dict() for seed in (1, 1, 2))
    assert first == again != other


def test_users_text_stays_text(run, samples, tmp_path):
    names = ["[red]", "=1+1", "<b>", "$x$", "a'b", "\x1b[2J"]
    rng = np.random.default_rng(0)
    stars = np.outer(rng.standard_normal(150), [1, -1] * 3) + 0.1 * rng.standard_normal((150, 6))
    rows = [(user, names[item], rating) for (user, item), rating in np.ndenumerate(stars)]
    pd.DataFrame(rows, columns=["user", "item", "rating"]).to_csv(tmp_path / "log.csv")
    _, out, _ = run(tmp_path / "log.csv", "--rounds", 4, "--policy", "adaptive", "--plot", tmp_path / "a.svg")
    assert "\x1b" not in out
    assert sum(name in out for name in [*names[:5], "\\x1b[2J"]) >= 5
    picture = (tmp_path / "a.svg").read_text()
    assert "$x$" in picture
    assert "<b>" not in picture
    assert "\x1b" not in picture


def test_a_terminal_without_a_character_gets_its_code(run, write, monkeypatch):
    screen = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", screen)
    items = write("item,größe\n2,2\n9,9\n10,10\n", "items.csv")
    assert run(write(LOG), "--items", items, "--policy", "random")[0] == 0
    assert rb"gr\xf6\xdfe (a number)" in screen.buffer.getvalue()


def test_saved_state_has_learned_every_row_and_knows_the_ids(write, tmp_path):
    replay(write(LOG), rounds=1, policies=["adaptive"], save=tmp_path / "state", spare_items=1)
    agent, shop = Agent.load(tmp_path / "state"), Recommender.load(tmp_path / "state")
    assert (agent.dim, agent.stats.rewards, agent.stats.tasks) == (4, 27, 9)
    assert shop.items == ["2", "9", "10"]
    assert shop.recommend("new", 3)[-1].item == "2"
    assert shop.recommend("u0", skip_seen=True) == []
    shop.add_items(["11"])
    assert [place.item for place in shop.recommend("u0", skip_seen=True)] == ["11"]


def test_users_past_the_memory_limit_are_forgotten_and_the_report_says_so(tmp_path):
    rows = np.arange(4_096)
    log = pd.DataFrame({"user": rows, "item": rows % 2, "click": rows % 3, "propensity": 0.5})
    report = replay(log, policies=["adaptive"], user_memory=1, save=tmp_path / "state")
    for agent in (report.agent, Agent.load(tmp_path / "state")):
        assert agent.stats.rewards == 4_096
        assert 0 < agent.stats.tasks < 2_000
    assert ["--user-memory" in note for note in report.notes] == [True, True]


def test_saved_state_keeps_the_features_of_every_listed_item(write, tmp_path):
    items = write("item,size\n2,2\n9,9\n10,10\n50,50\n", "items.csv")
    replay(write(LOG), items=items, policies=["adaptive"], save=tmp_path / "state")
    assert Recommender.load(tmp_path / "state").recommend("new")[0].item == "50"


def test_a_vowpal_wabbit_state_comes_with_its_feature_names(write, tmp_path):
    replay(write("0:1:0.5 | a\n| b\n", "log.txt"), policies=["adaptive"], save=tmp_path / "state")
    assert Agent.load(tmp_path / "state").dim == 2
    assert json.loads((tmp_path / "state.features.json").read_text()) == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv does not exist"),
        (["."], "decisions.jsonl does not exist"),
        (["log.csv", "--rounds", "0"], "rounds"),
        (["log.csv", "--policy", "best"], "there is no policy 'best'"),
        (["log.csv", "--reward", "user"], "cannot be both"),
        (["log.csv", "--default-reward", "0"], "does not apply"),
        (["log.csv", "--keep-ids"], "need --items"),
        (["log.csv", "--save", "log.csv"], "a file being read"),
        (["log.csv", "--save", "no/state"], "cannot save"),
        (["log.csv", "--save", "state", "--policy", "random"], "no state to save"),
        (["log.csv", "--plot", "a.doc"], "cannot write a plot"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message, run, write, monkeypatch):
    log = write(LOG)
    monkeypatch.chdir(log.parent)
    code, out, err = run(*arguments)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert log.read_text() == LOG


def test_the_function_refuses_what_it_does_not_know(write):
    with pytest.raises(InputError, match="round"):
        replay(write(LOG), round=3)
    with pytest.raises(InputError, match="a path or a data frame"):
        replay([1, 2])
