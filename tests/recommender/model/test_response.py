"""Each part of the response model, stated in plain NumPy."""

import numpy as np
import pytest
from scipy import stats

from streamrep import Recommender
from streamrep.recommender.model import outages, probes
from streamrep.recommender.model.model import Ask
from streamrep.recommender.model.response import crosses, factors, ridge, scoring, weights
from streamrep.recommender.model.response.baseline import Baseline
from streamrep.recommender.model.response.impressions import CONTROL, IMPRESSION, KNOWN, PROBE, RANKED, TERMS


def impressions(count, **fields):
    shown = np.zeros(count, IMPRESSION)
    for name, value in (
        dict.fromkeys(["chance", "quality", "lift", "base", "influence", "exposed"], 1) | fields
    ).items():
        shown[name] = value
    return shown


@pytest.fixture(scope="module")
def rated():
    """A model that has had ratings of rank 2, and its users."""
    rng = np.random.default_rng(0)
    shop = Recommender({item: {"kind": f"k{item % 4}"} for item in range(20)}, seed=0)
    liking = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 20))
    for user in np.repeat(range(40), 12).tolist():
        (place,) = shop.recommend(user, skip_seen=True)
        shop.observe(place.id, liking[user, place.item] + 0.3 * rng.normal())
    model, users = shop._state.model, [shop._state.ledger.find(str(user)).state for user in range(40)]
    for user in users:
        model.refresh(user)
    return model, users


def expected_clicks(model, user):
    own = user.responses
    return (
        model.response.engagement(user) * own["exposure"] * model.response.quality.values[own["item"], 0, 0]
    )


def test_a_score_is_chance_times_quality_times_lift_and_a_bonus(rated):
    model, users = rated
    shown, response = model.assess(Ask(users[0], 0.0), np.arange(20, dtype=np.int32)), model.response
    logits = model.choice.scores[:20]
    chances = 1 - response.reach + response.reach * np.exp(response.exponent * (logits - logits.max()))
    assert shown["chance"] == pytest.approx(chances, rel=1e-4)
    assert shown["lift"] == pytest.approx(1 + shown["terms"] @ response.weights.values[:TERMS])
    worths = shown["lift"] * (1 + response.table[scoring.BONUSES, :20]) + response.table[scoring.EXTRAS, :20]
    assert shown["score"] == pytest.approx(chances * shown["quality"] * worths, rel=1e-4)


def test_a_quality_is_the_mean_of_a_gamma_posterior():
    model = Recommender(range(3), seed=0)._state.model
    quality, rows = model.response.quality, np.arange(3)
    clicks, expected = np.array([0.0, 6.0, 30.0]), np.array([0.0, 2.0, 60.0])
    quality.add(rows, 0, clicks, expected, expected)
    model.response.solve(rows)
    shape = 1 / (4 * 0.25)
    assert quality.values[:3, 0, 0] == pytest.approx((shape + clicks) / (shape + expected))
    assert quality.values[0, 0, 1] > quality.values[1, 0, 1] > quality.values[2, 0, 1] > 0


def test_the_level_is_rewards_over_exposure_and_a_robot_lowers_only_its_engagement():
    baseline, ones = Baseline(), np.ones((1, 2, 3), np.float32)

    def show(rewards, sums):
        shown = impressions(len(rewards), reward=rewards)
        baseline.update(shown, KNOWN, baseline.engagement(sums), sums, np.ones(1), ones, False)

    for _ in range(100):
        show([1, 0, 0, 0, 0], np.zeros(2))
    level, robot = baseline.level(KNOWN), np.zeros(2)
    for _ in range(1_000):
        show([0] * 5, robot)
    prior = 1 / min(0.25 * baseline.variance, 1)
    assert level == pytest.approx(0.2, rel=0.02)
    assert (baseline.level(KNOWN), baseline.engagement(robot)) == pytest.approx(
        (level, prior / (prior + 5_000 * level / baseline.dispersion)), rel=0.05
    )


def test_a_users_taste_is_the_variational_posterior(rated):
    model, (user, *_) = rated
    part, own = model.response.factors, user.responses
    means, variances = part.loadings[own["item"]].astype(float).transpose(1, 0, 2)
    expected = expected_clicks(model, user)
    each = 1 / (1 + 0.02 * part.variance * expected)
    x = np.column_stack([np.ones(len(own)), means[:, 1:]])
    prior = np.r_[1 / (0.5 * part.variance), 1 + (each * expected) @ variances[:, 1:]]
    target = x.T @ (each * (own["clicks"] - expected))
    mean = np.linalg.solve(np.diag(prior) + x.T * (each * expected) @ x, target)
    model.response.update_taste(user)
    assert np.r_[user.taste[factors.SUMS], user.taste[1 : factors.WIDTH]] == pytest.approx(mean, abs=1e-3)


def test_an_items_sums_are_those_of_its_users_however_often_they_were_updated(rated):
    model, users = rated
    sums = np.zeros((20, factors.SUMS - factors.WIDTH))
    for user in users:
        own = user.responses
        sums[own["item"]] += np.outer(own["factor_weight"], user.taste[factors.WIDTH : factors.SUMS])
    assert model.response.factors.sums[:20, factors.WIDTH :] == pytest.approx(sums, abs=1e-3 * sums.max())


def test_the_residuals_weights_are_those_of_a_gaussian_process(rated):
    model, (user, *_) = rated
    response, own = model.response, user.responses
    model.response.weights.values[:4] = 1
    response.update_user(user, np.zeros(0, np.int64), False, sweeps=400)
    kernel, rows = response.kernel, own["item"].astype(np.int64)
    vectors, x = kernel.vectors[rows] * kernel.scales[rows, None], model.features.take(rows).toarray()
    company, likeness = (
        vectors * kernel.shrinkage @ vectors.T,
        x * kernel.importance[model.features.names] @ x.T,
    )
    k = np.tensordot(response.variances(user, response.reach), [company, likeness, np.eye(len(rows))], 1)
    lifts = 1 + user.taste[factors.SUMS] + response.factors.loadings[rows, 0] @ user.taste[: factors.WIDTH]
    w = expected_clicks(model, user)
    alpha = np.linalg.solve(k + np.diag(1 / w), own["clicks"] / w - lifts)
    assert own["alpha"] == pytest.approx(alpha, abs=0.01 * abs(alpha).max())


def test_an_items_own_context_effect_is_a_kalman_filter():
    model, rng = Recommender(["tea"], seed=0)._state.model, np.random.default_rng(0)
    part, clicks = model.response.crosses, rng.poisson(1.5, 30).astype(float)
    part.update(
        impressions(30, clicks=clicks),
        np.array([(0, 1, 0)], crosses.TERM),
        model.response.versions.as_shown(np.zeros(30, np.int64), None, model.features),
        1,
        2.0,
    )
    precision = 1 / (2.0 * crosses._OWN) + 30
    assert part.own[0, 0, 0] == pytest.approx((clicks - 1).sum() / precision, rel=0.01)


def test_a_ridge_is_the_batch_solution():
    part, rng, inputs = ridge.Ridge(), np.random.default_rng(0), []
    part.reserve(1)
    part.numbers[0], rewards = 1 - ridge._EARNED, rng.random(60)
    for reward in rewards:
        terms = np.array([(slot, x, x) for slot, x in enumerate(rng.normal(size=3))], crosses.TERM)
        part.update(impressions(1, reward=reward), terms, 1.0, 1.0)
        inputs.append(part._inputs[0].astype(float))
    φ = np.array(inputs)
    mean = np.linalg.solve(φ.T @ φ + 0.1 * np.eye(φ.shape[1]), φ.T @ rewards)
    assert part.means[0] == pytest.approx(mean, abs=0.01)


def test_the_weights_are_a_regression_of_the_clicks_on_the_terms():
    part, rng = weights.Weights(), np.random.default_rng(0)
    terms = rng.uniform(-0.2, 0.2, (20_000, TERMS))
    clicks = 1 + terms @ [2, 0, 0.5, 1, 0, 1.5] + rng.normal(0, 0.1, len(terms))
    for shown in np.split(impressions(len(terms), terms=terms, clicks=clicks), 2_000):
        part.update(shown, 1.0, 1.0)
    fitted = np.linalg.lstsq(np.column_stack([terms, np.ones(len(terms))]), clicks - 1)[0]
    assert part.values == pytest.approx(fitted, abs=0.15)


def test_rewards_have_stopped_after_as_many_silent_slates_as_the_cusum_needs():
    test = outages.Outages()
    for _ in range(100):
        test.shown(5)
        test.rewarded()
    assert [test.shown(1) for _ in range(400)].index(True) == int(20 / (0.75 * 0.2))


@pytest.mark.parametrize(
    ("gap", "starts"), [([5] * 50, False), ([5_000] + [5] * 50, False), ([20] * 10, True)]
)
def test_only_rewards_that_go_on_at_a_lower_rate_start_an_experiment(gap, starts):
    test = probes.Probes()
    for test.gap in [5] * 100 + gap:
        test.rewarded(RANKED, 0, 1)
    assert test.running == starts


def experiment(clicks):
    test = probes.Probes(running=True)
    shown = impressions(5, purpose=[CONTROL] * 3 + [PROBE] * 2, chance=[1, 1, 1, 0.5, 0.5], row=range(5))
    test.shown(shown, np.array([1, 0.5, 0.5, 0.5, 0.5]), 1)
    return test, [test.rewarded(*click) for click in clicks]


def test_an_experiment_is_walds_test_of_the_probes_share_and_of_the_ranked_items_shares():
    test, _ = experiment([(CONTROL, 1, 1), (CONTROL, 1, 2), (PROBE, 3, 3), (PROBE, 4, 4), (RANKED, 0, 5)])
    usual, switched = (0.4 * r / (0.4 * r + 0.6) for r in (0.5, 0.5 * 2.7))
    counts, means = np.array([0, 2, 0]), np.array([1, 0.5, 0.5])
    uneven = np.prod(stats.nbinom.pmf(counts, 4, 4 / (4 + means)) / stats.poisson.pmf(counts, means))
    assert test.evidence == pytest.approx(
        2 * np.log(switched / usual * (1 - switched) / (1 - usual)) + np.log((1 + uneven) / 2)
    )


@pytest.mark.parametrize(("purpose", "row"), [(PROBE, 3), (CONTROL, 2)])
def test_many_users_can_decide_an_experiment_and_one_cannot(purpose, row):
    assert any(experiment([(purpose, row, user) for user in range(1, 31)])[1])
    assert not any(experiment([(purpose, row, 7)] * 100)[1])


def test_anonymous_clicks_count_whoever_shares_their_cell():
    assert any(experiment([(CONTROL, 0, 512)] * 5 + [(PROBE, 3, 0)] * 30)[1])
