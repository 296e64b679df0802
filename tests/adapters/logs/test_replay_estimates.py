"""The estimators: their formulas, their intervals, and what a policy may see."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from slow import slow

from streamrep.adapters.logs import replay
from streamrep.adapters.logs.readers import table_batches
from streamrep.evaluation.candidate_policies import PLAIN, Popularity, Rows, Uniform
from streamrep.evaluation.intervals import Sums
from streamrep.evaluation.offpolicy import replay_bandit
from streamrep.evaluation.ratings import Rater, replay_ratings
from streamrep.policies.selection import distribution

MEANS, CHANCES = np.array([0.2, 0.4, 0.7]), np.array([0.5, 0.3, 0.2])


def rows_of(shown, rewards, propensities, weights=None):
    size = len(shown)
    sets = [np.eye(3)] * size, [np.arange(3)] * size
    return Rows([None] * size, *sets, list(shown), list(rewards), propensities, weights or [1.0] * size)


class Watched(Popularity):
    """Notes what each of its choices is truly worth, and the order of the calls."""

    def __init__(self, seed):
        super().__init__(3, np.random.default_rng(seed))
        self.worth, self.calls = [], []

    def scores(self, task, candidates, items, request_context=PLAIN):
        scores = super().scores(task, candidates, items)
        self.worth.append(distribution(scores, 0.0) @ MEANS[items])
        self.calls.append(sorted(items.tolist()))
        return scores

    def learn(self, task, candidates, items, index, reward, request_context=PLAIN):
        super().learn(task, candidates, items, index, reward)
        self.calls.append((int(items[index]), reward))


def test_the_estimates_are_their_formulas():
    log = rows_of([0, 0, 1], [1.0, 3.0, 2.0], [1 / 6, 2 / 3, 1 / 3], [1.0, 1.0, 2.0])
    result = replay_bandit([log], 3, {"random": Uniform()})
    # w = 2, 1/2, 1, and the last row counts twice. The model predicts 0, then 1, then 2 for every item.
    assert result.ips("random").estimate.value == pytest.approx((2 + 1.5 + 4) / 4)
    assert result.value("random").estimate.value == pytest.approx((2 + 1.5 + 4) / 4.5)
    assert result.doubly_robust("random").estimate.value == pytest.approx((2 + 2 + 2 * 2) / 4)
    assert result.value("logging").estimate.value == pytest.approx(2)
    assert result.effective_size("random") == pytest.approx(4.5**2 / 8.25)
    assert result.rows_used("random") == 3


def test_a_policy_is_scored_before_it_learns_a_row():
    policy = Watched(0)
    replay_bandit([rows_of([2, 0], [1.0, 5.0], [0.5, 0.5])], 3, {"it": policy})
    assert policy.calls == [[0, 1, 2], (2, 1.0), [0, 1, 2], (0, 5.0)]


@slow
def test_intervals_cover_the_truth_for_a_fixed_and_a_learning_policy():
    covered = []
    for seed in range(300):
        rng, learner = np.random.default_rng(seed), Watched([seed, 1])
        shown = rng.choice(3, 300, p=CHANCES)
        log = rows_of(shown.tolist(), (1.0 * (rng.random(300) < MEANS[shown])).tolist(), CHANCES[shown])
        result = replay_bandit([log], 3, {"fixed": Uniform(), "learning": learner})
        truths = {"fixed": MEANS.mean(), "learning": np.mean(learner.worth)}
        pairs = [
            (method(name).estimate, truth)
            for method in (result.value, result.ips, result.doubly_robust)
            for name, truth in truths.items()
        ]
        pairs.append(
            (result.value("learning").minus(result.value("fixed")), truths["learning"] - MEANS.mean())
        )
        covered.append([estimate.low <= truth <= estimate.high for estimate, truth in pairs])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.03)


def test_a_lopsided_log_still_values_the_uniform_policy():
    rare = np.random.default_rng(0).random(5_000) < 0.1
    log = pd.DataFrame(
        {"item": np.where(rare, "B", "A"), "reward": rare, "propensity": np.where(rare, 0.1, 0.9)}
    )
    policies = replay(log, policies=["random"]).policies
    for estimate in (policies["random"], policies["random"].ips, policies["random"].doubly_robust):
        assert 0.4 < estimate.low < 0.5 < estimate.high < 0.6
    assert policies["logging"].value == pytest.approx(rare.mean())
    assert policies["random"].supported


def test_wrong_propensities_are_noticed():
    log = pd.DataFrame({"item": np.arange(600) % 3, "reward": np.arange(600) % 2, "propensity": 0.1})
    report = replay(log, policies=["random"])
    assert not report.policies["random"].supported
    assert "3.3 for random" in report.warnings[0]


@pytest.mark.parametrize("clicks", [0, 3, 20])
def test_few_clicks_get_jeffreyss_interval(clicks):
    log = rows_of([0] * 500, 1.0 * (np.arange(500) < clicks), [1 / 3] * 500)
    result = replay_bandit([log], 3, {"random": Uniform()})
    low, high = stats.beta(clicks + 0.5, 500.5 - clicks).interval(0.95)
    expected = clicks / 500, low if clicks else 0, high
    assert result.value("random").estimate == pytest.approx(expected, rel=2e-3, abs=1e-12)


def test_a_few_lucky_clicks_are_no_lift():
    verdicts = set()
    for seed in range(5):
        rng = np.random.default_rng(seed)
        log = pd.DataFrame({"item": rng.integers(20, size=2_000), "click": rng.random(2_000) < 0.005})
        report = replay(log.assign(propensity=0.05), policies=["popularity", "random"])
        assert [value.supported for value in report.policies.values()] == [False, True, True]
        assert "too rare" in report.warnings[0]
        verdicts.add(report.verdict.split(":")[0])
    assert verdicts == {"This log cannot tell the policies apart"}


def test_rare_clicks_support_a_policy_that_finds_them():
    shown = np.random.default_rng(0).integers(40, size=4_000)
    log = pd.DataFrame({"item": shown, "click": shown == 7, "propensity": 1 / 40})
    assert "better than random" in replay(log, policies=["popularity", "random"]).verdict


@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_interval_of_a_mean_is_students_whatever_the_offset(offset):
    values, sums = np.random.default_rng(0).standard_normal(40), Sums(2)
    for part in np.split(values, [1, 25]):
        sums.add(np.column_stack([np.ones(len(part)), part + offset]))
    _, *ends = sums.ratio(1, 0, (offset - 3, offset + 3)).estimate
    assert np.subtract(ends, offset) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=1e-5
    )


def test_a_user_is_offered_their_own_items_and_none_twice():
    policy, users = Watched(0), [Rater("a", np.array([0, 2]), np.array([1.0, 5.0]))]
    result = replay_ratings(users, np.eye(3), {"it": policy}, rounds=5, seed=0)
    offered, first, left, second = policy.calls
    assert (offered, left, sorted([first, second])) == ([0, 2], [second[0]], [(0, 1.0), (2, 5.0)])
    assert result.value("it").estimate == (3, 1, 5)
    assert [point.estimate.value for point in result.curve("it")] == [first[1], second[1]]


def test_policies_that_show_the_same_items_tie_exactly():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        users = [Rater(user, np.arange(3), rng.random(3)) for user in range(7)]
        result = replay_ratings(users, np.eye(3), {"a": Watched(seed), "b": Uniform()}, rounds=3, seed=0)
        assert result.value("a").minus(result.value("b")).value == 0


def test_ratings_are_grouped_by_user_across_batches_and_the_latest_counts(write, monkeypatch):
    monkeypatch.setattr(table_batches, "_BATCH", 2)
    log = write("user,item,rating\nb,x,9\na,x,1\nb,y,2\nb,x,4\nb,z,6\n")
    report = replay(log, policies=["popularity", "random"], rounds=3)
    assert report.policies["popularity"].value == report.policies["random"].value == 13 / 4
    assert report.skipped == {"earlier ratings of an item that the user rated again": 1}
    assert "fewer --rounds" in report.warnings[0]
    assert "cannot tell the policies apart" in report.verdict
