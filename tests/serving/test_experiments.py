"""Experiments: who gets what, what counts as an outcome, and what survives."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from streamrep import InputError, Recommender
from streamrep.recommender.model.user import User
from streamrep.serving.commands.experiment_replies import ExperimentList
from streamrep.serving.commands.experiments import SetHoldout
from streamrep.serving.experiments.experiment import TOTAL, Arm, Experiment
from streamrep.serving.experiments.outcomes import Outcomes
from streamrep.serving.experiments.report import report
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import answer, parse

ARMS = [
    {"name": "site", "share": 0.3, "own_list": True},
    {"name": "short", "share": 0.3, "defaults": {"k": 2, "strategy": "new"}},
    {"name": "usual", "share": 0.4},
]
HALVES = [{"name": "a", "share": 0.5}, {"name": "b", "share": 0.5}]


def shop(**settings):
    return Recommender(range(12), rewards={"click": 1, "buy": 5}, seed=0, **settings)


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "shop", shop(), clock=lambda: 1e9) as made, made.batch():
        yield made


def ask(journal, name, **fields):
    return answer(journal, parse({"type": name, **fields}))


def earned(found):
    return sum(arm["users"] * arm["outcome"]["per_user"] for arm in found["arms"])


def simulated(outcomes, shares=(0.5, 0.5), **design):
    """The report of arms whose users had those outcomes."""
    arms = [Arm(str(number), share) for number, share in enumerate(shares)]
    experiment = Experiment("test", arms, "", 0, 0.0, **design)
    for arm, own in zip(arms, outcomes, strict=True):
        for worth in own:
            experiment.observe(arm, user := User())
            experiment.add(arm, user, TOTAL, float(worth))
    return report(experiment, {}, 100.0)


def test_shares_are_kept_and_each_experiment_splits_anew():
    arms, users = [Arm("a", 0.1), Arm("b", 0.9)], [f"u{number}" for number in range(20_000)]
    first, second = ({u for u in users if Experiment("", arms, s, 0).arm_of(u) is arms[0]} for s in "xy")
    assert len(first) == pytest.approx(2_000, abs=150)
    assert len(first & second) == pytest.approx(200, abs=60)


def test_replies_previews_retries_and_the_log_name_the_arm(journal, tmp_path, logged):
    journal.configure(placements={"home": {"k": 4}})
    journal.start_experiment("lists", ARMS)
    replies = {}
    for user in range(30):
        preview = ask(journal, "preview", user=user, placement="home")
        reply = replies[user] = ask(journal, "recommend", user=user, placement="home", key=user)
        assert (preview["arm"], "own_list" in preview) == (reply["arm"], "own_list" in reply)
        assert [each["item"] for each in preview["items"]] == [each["item"] for each in reply["decisions"]]
    sizes = {(reply["arm"], len(reply["decisions"]), "own_list" in reply) for reply in replies.values()}
    assert sizes == {("site", 0, True), ("short", 2, False), ("usual", 4, False)}
    short = next(user for user, reply in replies.items() if reply["arm"] == "short")
    assert len(journal.preview(short, 3)) == 3
    assert "arm" not in ask(journal, "recommend", user=None)
    assert "arm" not in ask(journal, "recommend", user=short, strategy="bestsellers")
    (found,) = ExperimentList.model_validate(ask(journal, "experiments")).experiments
    assert sum(arm.users for arm in found.arms) == sum(arm.slates for arm in found.arms) == 30
    journal.end_experiment("lists")
    assert "arm" not in ask(journal, "recommend", user=short)
    assert all(ask(journal, "recommend", user=u, placement="home", key=u) == replies[u] for u in replies)
    journal.sync()
    assert [line["arm"] for line in logged(tmp_path / "shop") if "arm" in line] == [
        reply["arm"] for reply in replies.values()
    ]


def test_an_experiment_on_one_placement_leaves_the_others(journal):
    journal.configure(placements={"product": {"strategy": "bestsellers"}})
    journal.start_experiment("product", HALVES, placements=["product"])
    assert journal.recommend("ana", placement="product").arm in ("a", "b")
    assert journal.recommend("ana").arm is None


def test_the_outcome_is_all_that_a_user_does_while_it_runs(journal):
    journal.feedback("ana", 0, "buy")
    journal.start_experiment("all", HALVES, cap=1_000)
    (place,) = journal.recommend("ana", eligible=[1])
    journal.observe(place.id, "click")
    journal.observe(place.id, "click")  # a duplicate
    journal.feedback("ana", 1, "buy", amount=20)
    journal.feedback("ana", 1, "buy", amount=30)  # a second order of what was shown
    journal.feedback("ana", 2, "buy", amount=40)  # no slate led to it
    journal.feedback("ana", 2, "buy", amount=-40)
    journal.feedback("bo", 3, "buy", amount=7)
    journal.feedback("bo", 4, "buy", time=1e9 - 60)  # from before the start
    journal.import_history([{"user": "cy", "item": 5, "reward": "buy", "time": t} for t in (1e9 - 999, 1e9)])
    journal.feedback(None, 3, "buy")
    journal.end_experiment("all")
    journal.feedback("ana", 6, "buy")
    (found,) = journal.experiments()
    assert (sum(arm["users"] for arm in found["arms"]), found["ended"]) == (3, 1e9)
    assert earned(found) == pytest.approx(1 + 20 + 30 + 7 + 5)
    assert sum(arm["kinds"]["buy"]["events"] for arm in found["arms"]) == 5


def test_an_erased_users_amount_leaves_the_running_experiment(tmp_path):
    with Journal(tmp_path / "shop", shop()) as journal:
        journal.start_experiment("all", HALVES)
        journal.feedback("ana", 1, "buy", amount=123.4567)
        journal.feedback("bo", 1, "buy", amount=100)
        assert "123.4567" in json.dumps(journal.export_user("ana"))
        journal.erase_user("ana")
        assert earned(journal.experiments()[0]) == pytest.approx(100)
    assert b"123.4567" not in (tmp_path / "shop" / "checkpoint").read_bytes()


def test_an_impression_with_no_reward_counts_as_the_default(tmp_path):
    with Journal(tmp_path / "shop", shop(default_reward=-0.25, reward_timeout=60)) as journal:
        journal.start_experiment("silence", HALVES, cap=100)
        slate = journal.recommend("ana", 4)
        journal.observe(slate[0].id, "click")
        journal.observe(slate[0].id, "buy")
        assert earned(journal.experiments()[0]) == pytest.approx(6 - 0.75)


def test_results_survive_a_kill_and_name_no_erased_user(tmp_path):
    with Journal(tmp_path / "shop", shop(max_tasks=5), clock=lambda: 1e9) as journal:
        for name in "first", "second":
            journal.start_experiment(name, ARMS)
            with journal.batch():
                for user in [f"person-{number % 20}" for number in range(50)]:
                    for place in journal.recommend(user, key=None)[:1]:
                        journal.feedback(user, place.item, "click")
                    journal.feedback(user, 11, "buy")
            if name == "first":
                journal.end_experiment(name)
                journal.checkpoint()
        before = journal.experiments()
        shutil.copytree(tmp_path / "shop", tmp_path / "killed")
    assert [sum(arm["users"] for arm in each["arms"]) for each in before] == [20, 20]
    with Journal(tmp_path / "killed", clock=lambda: 1e9) as journal:
        assert journal.experiments() == before
        for number in range(20):
            journal.erase_user(f"person-{number}")
        running, ended = journal.experiments()
        assert (ended, earned(running), [arm["users"] for arm in running["arms"]]) == (
            before[1],
            0,
            [0, 0, 0],
        )
    assert not [path for path in (tmp_path / "killed").iterdir() if b"person-" in path.read_bytes()]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"arms": HALVES[:1]}, "from 2 to 8"),
        ({"arms": [HALVES[0]] * 2}, "name of its own"),
        ({"arms": ARMS[:2]}, "add up to 1"),
        ({"arms": [HALVES[0], HALVES[1] | {"defaults": {"user": "ana"}}]}, "defaults may have only"),
        ({"arms": [HALVES[0], HALVES[1] | {"defaults": {"k": 0}}]}, r"arms\['b'\]: k must"),
        ({"arms": [HALVES[0], HALVES[1] | {"defaults": {"k": 1}, "own_list": True}]}, "no defaults"),
        ({"arms": [HALVES[0] | {"share": 1}, HALVES[1] | {"share": 0}]}, "above 0"),
        ({"cap": math.nan}, "cap"),
        ({"name": ""}, "name must"),
        ({"name": "ended"}, "choose another"),
    ],
)
def test_a_bad_design_is_refused(journal, fields, words):
    journal.start_experiment("ended", HALVES)
    journal.end_experiment("ended")
    with pytest.raises(InputError, match=words):
        journal.start_experiment(**{"name": "new", "arms": HALVES} | fields)
    assert [each["name"] for each in journal.experiments()] == ["ended"]


def test_a_holdout_is_an_experiment_against_trending_and_only_one_runs(journal):
    for share in 0.1, 0.1, 0.5:
        journal.run(SetHoldout.of(share))
    new, old = journal.experiments()
    assert (new["name"], new["ended"], old["name"], old["ended"]) == ("holdout 2", None, "holdout", 1e9)
    for _ in range(5):
        journal.feedback(f"buyer {_}", 7, "buy")
    held = next(user for user in range(99) if journal.preview(user).arm == "trending")
    assert journal.preview(held, 3, strategy="personal") == journal.preview(held, 3, strategy="trending")
    with pytest.raises(InputError, match="'holdout 2' is running"):
        journal.start_experiment("next", HALVES)
    journal.run(SetHoldout.of(0))
    for _ in range(2):
        journal.start_experiment("next", HALVES)
    journal.run(SetHoldout.of(0.1))
    assert [each["ended"] is None for each in journal.experiments()] == [True, False, False]


@pytest.mark.parametrize("name", ["running", "changed"])
def test_a_holdout_of_the_last_release_keeps_its_arms_and_results(tmp_path, name):
    stored = Path(__file__).with_name("stored_holdout")
    reports = json.loads((stored / "reports.json").read_text())
    shutil.copytree(stored / name, tmp_path / "shop")
    for _ in range(2):
        with Journal(tmp_path / "shop", clock=lambda: 1e9) as journal:
            journal.run(SetHoldout.of(reports[name]["share"]))
            held = [user for user in range(40) if journal.preview(f"u{user}").arm == "bestsellers"]
            assert held == reports[name]["held_out"]
            olds = [reports["changed"], reports["running"]][name == "running" :]
            for found, old in zip(journal.experiments(), olds, strict=True):
                for arm in found["per_slate"]["arms"]:
                    assert {"requests": arm["slates"], "reward": arm["reward"]} == old[arm["name"]]
                for part in "difference", "relative":
                    assert found["per_slate"][part] == (old[part] and pytest.approx(old[part]))
    assert reports["running"]["difference"]


def test_the_bins_give_the_exact_moments_under_a_cap():
    values, outcomes = np.random.default_rng(0).normal(3, 9, 200), Outcomes()
    for value in values:
        outcomes.move(0, 1e9)
        outcomes.move(1e9, value)
    cut = np.r_[values.clip(-8, 8), np.zeros(100)]
    mean = outcomes.mean(300, 8.0, 2.0)
    assert mean.value == pytest.approx(cut.mean())
    assert min(mean.value - mean.low, mean.high - mean.value) == pytest.approx(2 * cut.std(ddof=1) / 300**0.5)


def test_one_reward_of_a_billion_changes_no_verdict():
    rng = np.random.default_rng(0)
    control, model = rng.poisson(1, 1_000), rng.poisson(1.5, 1_000)
    plain, spoiled = (simulated([[*control, last], model])["arms"][1] for last in (0, 1e9))
    assert plain["verdict"] == spoiled["verdict"] == "better"
    assert spoiled["outcome"]["relative"] == pytest.approx(plain["outcome"]["relative"], abs=0.03)


def test_verdicts_and_the_traffic_that_they_need():
    def verdict(control, model, **design):
        arm = simulated([control, model], **design)["arms"][1]
        return arm["verdict"], arm["more_users"]

    few, same, lifted = [1] * 5 + [0] * 70, [1, 0] * 50, [1] * 60 + [0] * 40
    assert verdict(few, few) == ("too_few", 450)
    assert verdict([0] * 500, [1, 0] * 250) == ("better", None)
    assert verdict(same * 20, same * 20, min_lift=0.2) == ("same", None)
    assert verdict(same * 12, same * 8) == ("mismatch", None)
    assert verdict(lifted * 20, same * 20) == ("worse", None)
    unclear, more = verdict(same, lifted)
    times = 1 + more / 200
    assert unclear == "unclear"
    assert verdict(same * math.ceil(1.1 * times), lifted * math.ceil(1.1 * times))[0] == "better"
    assert verdict(same * int(0.7 * times), lifted * int(0.7 * times))[0] == "unclear"


def test_the_interval_holds_at_every_look_and_still_finds_a_lift():
    """The same users keep coming back, each with a rate of their own."""
    rng, missed, found = np.random.default_rng(0), 0, 0
    for _ in range(50):
        arms, wrong = [Arm("control", 0.5), Arm("model", 0.5)], False
        experiment, users = Experiment("test", arms, "", 0), [[User() for _ in range(300)] for _ in arms]
        rates = rng.beta(2, 18, (2, 300)) * [[1.0], [1.8]]
        for _ in range(20):
            for arm, own, clicks in zip(arms, users, rng.random(rates.shape) < rates, strict=True):
                for user, clicked in zip(own, clicks.tolist(), strict=True):
                    experiment.observe(arm, user)
                    if clicked:
                        experiment.add(arm, user, TOTAL, 1.0)
            model = report(experiment, {}, 0.0)["arms"][1]
            if relative := model["outcome"]["relative"]:
                wrong |= not relative["low"] <= 0.8 <= relative["high"]
        missed, found = missed + wrong, found + (model["verdict"] == "better")
    assert missed <= 3
    assert found >= 45
