"""LinUCB and linear Thompson sampling against their textbook formulas."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from streamrep import Agent, InputError, Recommender
from streamrep.policies import LinTS, LinUCB


def taught(policy, rng, dim=3, **options):
    """An agent after eight logged rewards, with the ridge estimate and V⁻¹ computed directly."""
    agent = Agent(dim, 0, policy=policy, **options)
    x, y = rng.standard_normal((8, dim)), rng.standard_normal(8)
    for row, reward in zip(x, y, strict=True):
        agent.learn(row, reward)
    inverse = np.linalg.inv(policy.penalty * np.eye(dim) + x.T @ x)
    return agent, inverse @ x.T @ y, inverse


def bound(x, mean, inverse, alpha):
    return x @ mean + alpha * np.sqrt(np.sum(x @ inverse * x, axis=-1))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_linucb_chooses_the_highest_bound(form):
    rng = np.random.default_rng(0)
    agent, mean, inverse = taught(LinUCB(alpha=2, penalty=0.5), rng)
    for _ in range(20):
        rows = rng.standard_normal((30, 3)) * (rng.random((30, 3)) < 0.7)
        assert agent.choose(form(rows)).index == bound(rows, mean, inverse, 2).argmax()


@pytest.mark.parametrize("seed", range(5))
def test_linucb_finds_the_highest_bound_on_an_ellipsoid(seed):
    rng = np.random.default_rng(seed)
    root = rng.standard_normal((3, 3)) + 2 * np.eye(3)
    agent, mean, inverse = taught(LinUCB(), rng, ellipsoid=root @ root.T)
    x = agent.choose().action
    sphere = rng.standard_normal((20_000, 3))
    surface = sphere / np.linalg.norm(sphere, axis=1, keepdims=True) @ root.T
    assert np.linalg.norm(np.linalg.solve(root, x)) == pytest.approx(1)
    assert bound(x, mean, inverse, 1) >= bound(surface, mean, inverse, 1).max() - 1e-9


def test_lints_chooses_as_often_as_its_posterior_says():
    rng = np.random.default_rng(1)
    agent, mean, inverse = taught(LinTS(spread=2), rng)
    expected = np.bincount(rng.multivariate_normal(mean, 4 * inverse, 50_000).argmax(axis=1)) / 50_000
    chosen = np.bincount([agent.choose(np.eye(3)).index for _ in range(3_000)]) / 3_000
    assert chosen == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("kind", [LinUCB, LinTS])
@pytest.mark.parametrize("pooled", [False, True])
def test_only_the_pooled_learn_from_other_tasks(kind, pooled):
    agent = Agent(2, 0, policy=kind(pooled=pooled))
    agent.learn(csr_array([[0.0, 1.0]]), 10.0, task="ana")
    chosen = {agent.choose(np.eye(2), task=task).index for task in range(30)}
    assert chosen == ({1} if pooled else {0, 1})


def test_a_new_item_inherits_nothing_from_the_one_whose_column_it_takes():
    shop = Recommender(["old", "kept"], policy=LinUCB(pooled=True), dim=2)
    for user in range(20):
        shop.feedback(user, "old", -5.0)
        shop.feedback(user, "kept", 0.5)
    shop.retire_items(["old"])
    shop.add_items(["new"])
    assert sorted(shop.agent.representation.mean) == pytest.approx([0, 10 / 21])
    assert shop.recommend("ana")[0].item == "new"  # its bound is 1 again, against 0.69


@pytest.mark.parametrize("kind", [LinUCB, LinTS])
def test_a_wide_space_is_refused(kind):
    with pytest.raises(InputError, match="2,048"):
        Agent(2_049, policy=kind())
