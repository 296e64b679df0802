"""Bandit logs with context, changing candidates, slates and kinds of reward."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from streamrep import InputError, Recommender
from streamrep.adapters.logs import replay
from streamrep.adapters.logs.readers import table_batches
from streamrep.evaluation.offpolicy import chances_at


@pytest.fixture(scope="module")
def clicks():
    """Three of four items are on offer. The one that suits the device earns 0.8, and the others 0.1."""
    rng = np.random.default_rng(0)
    offers = rng.permuted(np.tile(np.arange(4), (2_000, 1)), axis=1)[:, :3]
    device = rng.integers(4, size=len(offers))
    click = rng.random(len(offers)) < np.where(offers[:, 0] == device, 0.8, 0.1)
    columns = {"item": offers[:, 0], "click": click, "propensity": 1 / 3, "offer": offers.tolist()}
    return pd.DataFrame(columns | {"device": np.array(["tv", "car", "desk", "phone"])[device]})


def test_the_gain_from_context_is_found_and_saved(clicks, tmp_path):
    options = {"candidates": "offer", "policies": ["catalogue", "popularity"]}
    report = replay(clicks, context="device", save=tmp_path / "state", **options)
    assert report.lift["popularity"].low > 0.2
    assert (
        report.policies["catalogue"].low < 0.75 * 0.8 + 0.25 * 0.1 < report.policies["catalogue"].high + 0.03
    )
    assert (report.columns["context"], report.unused_columns) == (["device"], [])
    assert Recommender.load(tmp_path / "state").preview(None, 1, context={"device": "desk"})[0].item == 2


def test_the_reward_model_knows_the_context(clicks):
    exact = clicks.assign(
        click=clicks.item == pd.Categorical(clicks.device, ["tv", "car", "desk", "phone"]).codes
    )
    blind, knowing = (
        replay(exact, candidates="offer", context=context, policies=["popularity"])
        for context in ((), "device")
    )
    wide, narrow = (report.policies["popularity"].doubly_robust for report in (blind, knowing))
    assert narrow.high - narrow.low < 0.7 * (wide.high - wide.low)
    assert narrow.low < 0.25 < narrow.high
    assert blind.unused_columns == ["device"]
    assert "'device'" in blind.notes[-1]


def test_only_a_rows_candidates_are_on_offer(clicks, write):
    report = replay(write(clicks.to_csv()), candidates="offer", policies=["adaptive", "random"])
    assert report.policies["random"].mean_weight == pytest.approx(1)
    assert report.policies["adaptive"].supported
    assert not replay(clicks, policies=["random"]).policies["random"].supported


def test_the_estimates_agree_with_vw_estimators(clicks):
    pytest.importorskip("estimators.bandits")
    from estimators.bandits import gaussian, ips, snips

    log = clicks.assign(propensity=np.random.default_rng(0).uniform(0.2, 0.5, len(clicks)))
    ranked = pd.DataFrame({"item": [2, 0, 3, 1]})
    ours = replay(log, candidates="offer", baseline=ranked, policies=["random"]).policies["baseline"]
    theirs = ips.Estimator(), snips.Estimator(), gaussian.Interval()
    for row in log.itertuples():
        choice = next(item for item in ranked.item if item in row.offer)
        for estimator in theirs:
            estimator.add_example(row.propensity, row.click, choice == row.item)
    assert (ours.ips.value, ours.value) == pytest.approx((theirs[0].get(), theirs[1].get()))
    assert [ours.ips.low, ours.ips.high] == pytest.approx(theirs[2].get(), rel=0.01)


def test_chances_at_a_position_are_those_of_breaking_ties_at_random():
    scores = np.array([1, np.inf, -np.inf, 1, -np.inf])
    rankings = np.array([sorted(order, key=lambda at: -scores[at]) for order in permutations(range(5))])
    for position, items in enumerate(rankings.T):
        assert chances_at(scores, position) == pytest.approx(np.bincount(items, minlength=5) / 120)


def test_a_slate_is_judged_place_by_place():
    slates = [
        (item, place, 1 + item * place)
        for order in permutations(range(3))
        for place, item in enumerate(order[:2], 1)
    ]
    log = pd.DataFrame(slates * 20, columns=["item", "position", "reward"]).assign(propensity=1 / 3)
    report = replay(log, baseline=pd.DataFrame({"item": [1, 2, 0]}), policies=["random"])
    assert report.policies["baseline"].value == pytest.approx((2 + 5) / 2)
    assert report.policies["random"].value == pytest.approx(log.reward.mean())


def test_a_slates_rows_stay_together(write, read, monkeypatch):
    monkeypatch.setattr(table_batches, "_BATCH", 4)
    rows = ["u,a,2,1", "u,b,1,1", "u,b,1,2", "v,a,2,2", "v,c,3,2", "v,a,1,3"]
    path = write("user,item,position,time,propensity,click\n" + "".join(f"{row},0.5,0\n" for row in rows))
    with read.open(path) as log:
        request_contexts = [
            [request_context[1:3] for request_context in rows.request_contexts] for rows in log.batches()
        ]
    assert request_contexts == [[(1, 2), (0, 0), (0, 1)], [(1, 3), (2, 0), (0, 1)]]


def test_kinds_of_reward_add_up_from_columns_or_from_names(write, read):
    columns = "item,click,buy,propensity\na,1,1,1\na,1,,1\na,0,0,1\n"
    names = "item,event,propensity\na,click|Buy,1\na,click,1\na,,1\n"
    for table in (columns, names):
        assert [row[2] for row in read(write(table), worth={"click": 1, "buy": 20}).seen] == [21, 1, 0]


def test_a_bandit_log_of_clicks_alone_is_a_history(clicks):
    alone = clicks[clicks.click]
    assert replay(alone.assign(user=alone.index % 50), policies=["random"]).kind == "likes"
    assert "Every reward is 1" in replay(alone, policies=["random"]).warnings[0]


def test_an_unsupported_doubly_robust_estimate_is_marked(clicks, tmp_path):
    report = replay(clicks[:40], candidates="offer", policies=["popularity"])
    assert report.to_dict()["policies"]["popularity"]["doubly_robust"]["supported"] is False
    report.write_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count(") *</td>") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": "offer"}, "line 3, column 'item': 'b' is not among the row's 'offer'"),
        ({"position": "slot"}, "line 3, column 'slot': '7' is not a place in a slate"),
        ({"context": ("click",)}, "cannot be both the reward and context"),
        ({"context": ("hour",)}, "has no context column"),
        ({"context": ("slot",), "categorical": ("hour",)}, "--categorical names 'hour'"),
        ({"split": "time"}, "--split is for likes"),
    ],
)
def test_a_mistake_is_named(options, message, write, read):
    with pytest.raises(InputError, match=message):
        read(write("item,click,propensity,offer,slot\na,1,0.5,a|b,1\nb,0,0.5,a|c,7\n"), **options)
