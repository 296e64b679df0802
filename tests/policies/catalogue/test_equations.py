"""Each kernel against a plain NumPy statement of its equation in docs/catalogue.md."""

import numba
import numpy as np
import pandas as pd
import pytest
from streamrep.policies.catalogue import affinity, context
from streamrep.policies.catalogue.factors import REPEAT_CORRELATION
from streamrep.policies.catalogue.records import WIDTH

from streamrep import Recommender
from streamrep.recommender.recommender import state_of


@pytest.fixture(scope="module")
def rated():
    rng = np.random.default_rng(0)
    liking = rng.normal(size=(150, 2)) @ rng.normal(size=(2, 12))
    table = pd.DataFrame({"user": rng.integers(150, size=1_500), "item": rng.integers(12, size=1_500)})
    shop = Recommender(range(12), seed=0)
    shop.warm_start(table.assign(rating=liking[table.user, table.item] + rng.normal(0, 0.5, len(table))))
    state = state_of(shop)
    return state.learner.model, [task.state for task in state.ledger.tasks.values()]


def weights_and_means(user):
    n = user.entries["exposure"].astype(float)
    return n / (1 + REPEAT_CORRELATION * (n - 1)), user.entries["total"] / n


def test_a_users_posterior_is_the_variational_one(rated):
    model, users = rated
    prior = model.prior.record[0]
    for user in users[:20]:
        rows, (ω, y) = user.entries["item"], weights_and_means(user)
        x = np.c_[np.ones(len(rows)), model.rows[rows, 1:]]
        doubt = np.r_[0, ω @ model.items["variance"][rows, 1:]]
        precision = (x.T * ω @ x + np.diag(doubt)) / prior["noise"]
        precision += np.diag([1 / prior["offset_variance"], *[1] * (WIDTH - 1)])
        covariance = np.linalg.inv(precision)
        mean = covariance @ x.T @ (ω * (y - prior["level"] - model.rows[rows, 0])) / prior["noise"]
        model.teach(user)
        assert user.posterior == pytest.approx(np.vstack([mean, covariance]), abs=1e-5)


def test_an_items_sums_are_those_of_its_users_however_often_they_were_taught(rated):
    model, users = rated
    gram, moment = np.zeros((12, WIDTH, WIDTH)), np.zeros((12, WIDTH))
    for user in users:
        mean, covariance = user.posterior[0], user.posterior[1:]
        z, second = np.r_[1, mean[1:]], np.zeros((WIDTH, WIDTH))
        second[1:, 1:] = covariance[1:, 1:]
        for row, ω, y in zip(user.entries["item"], *weights_and_means(user), strict=True):
            gram[row] += ω * (np.outer(z, z) + second)
            moment[row] += ω * ((y - mean[0]) * z - np.r_[0, covariance[1:, 0]])
    assert model.items["gram"][:12] == pytest.approx(gram[:, *np.tril_indices(WIDTH)], abs=1e-3)
    assert model.items["moment"][:12] == pytest.approx(moment, abs=1e-3)
    # With this much evidence, a row all but solves its normal equations in the directions that matter.
    model.solve(np.arange(12))
    rows = model.rows[:12] + np.eye(WIDTH)[0] * model.prior.record[0]["level"]
    assert np.einsum("nk,nk->n", gram[:, 0], rows) == pytest.approx(moment[:, 0], rel=0.03)
    assert model.prior.axes.shape[1] == 2


def finish(work):
    try:
        while True:
            next(work)
    except StopIteration as stop:
        return stop.value


def test_the_affinity_is_a_whitened_pca_and_its_largest_remainders():
    rng = np.random.default_rng(0)
    y = rng.random((300, 40)) < 0.05 + 0.5 * (np.arange(300)[:, None] % 4 == np.arange(40) % 4)
    users, items = (part.astype(np.int32) for part in np.nonzero(y))
    found, _ = finish(affinity.fit(users, items, np.ones(len(users), np.float32), y.shape, None))
    roots = (y.sum(axis=0) + 5) ** 0.25
    s = y / np.outer((y.sum(axis=1) + 5) ** 0.25, roots)
    _, sizes, vt = np.linalg.svd(s)
    explained = vt[:20].T * sizes[:20] ** 2 @ vt[:20]
    assert found.spectrum[:20] == pytest.approx(sizes[:20] ** 2, rel=0.01)
    v = found.embedding / roots[:, None]
    assert v[:, :4] @ v[:, :4].T == pytest.approx(vt[:4].T @ vt[:4], abs=1e-3)
    remainder = s.T @ s - explained
    d = np.diag(remainder) + np.diag(remainder).mean() / 2
    correlations = remainder / np.sqrt(np.outer(d, d)) - np.eye(40)
    assert found.strengths[:, 0] == pytest.approx(correlations.max(axis=1), abs=0.02)
    assert found.rank == 4


@numba.njit
def ridge_step(effects, terms, reward):
    """Routines can be called only from compiled code. Returns the variance that is left."""
    length = context.expand(effects, terms)
    context.teach_ridge(effects, 0, length, 1.0, reward)
    return context.ridge_variance(effects, 0, length)


def test_a_ridge_is_the_batch_solution():
    effects, rng = context.ContextEffects(), np.random.default_rng(0)
    effects.reserve(1, 0, begin=True)
    effects.give_ridges(np.arange(1))
    view, inputs, rewards = effects.view(), [], rng.random(60)
    for reward in rewards:
        terms = np.array([(slot, x, x) for slot, x in enumerate(rng.normal(size=3))], context.TERM)
        left = ridge_step(view, terms, reward)
        inputs.append(view.inputs[0].astype(float))
    φ = np.array(inputs)
    precision = φ.T @ φ / 0.1 + np.eye(φ.shape[1])
    assert view.means[0] == pytest.approx(np.linalg.solve(precision, φ.T @ rewards / 0.1), abs=0.01)
    variance = φ[-1] @ np.linalg.solve(precision, φ[-1])
    assert left == pytest.approx(variance, abs=0.005)


@pytest.mark.parametrize("items", [40, 240], ids=["with ridges", "with crosses alone"])
def test_the_search_finds_the_best_of_all_the_scores_summed_part_by_part(busy_shop, items):
    shop, _ = busy_shop(items)
    for user, situation in ("u001", {"device": "desk", "hour": 8}), ("u002", None), (None, {"hour": 21}):
        explained = [shop.explain(user, item, context=situation) for item in shop.items]
        assert all(sum(each.parts.values()) == pytest.approx(each.score) for each in explained)
        best = sorted(explained, key=lambda each: -each.score)[:7]
        found = shop.preview(user, 8, context=situation)[:7]  # the last place may be a new item's trial
        assert [entry.item for entry in found] == [each.item for each in best]
        assert [entry.score for entry in found] == pytest.approx([each.score for each in best], abs=1e-4)
