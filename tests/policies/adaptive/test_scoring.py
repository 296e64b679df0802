"""Each way of scoring candidates gives xᵀθ + ‖Dx‖."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from streamrep import Agent, policies
from streamrep.policies.adaptive import scoring


def expected(rows, table):
    return rows @ table[0, 1:] + np.linalg.norm(rows @ table[1:, 1:].T + table[1:, 0], axis=1)


def scored(rows, table):
    size = (rows.shape[1] + 1 + scoring.BLOCK) * len(table) + scoring.BLOCK
    scores, room = np.empty(len(rows)), np.full(size + 64, 7.0)
    assert scoring.score_dense(rows, table, scores, room)
    assert (room[size:] == 7).all()
    return scores


@pytest.mark.parametrize("depth", [1, 4, 8, 12, 36])
def test_scores_match_numpy(depth):
    rng = np.random.default_rng(depth)
    for count in (1, 2, 3, 4, 9, 32, 33, 128):
        for dim in (1, 7, 8, 20):
            rows, table = rng.standard_normal((count, dim)), rng.standard_normal((depth, dim + 1))
            np.testing.assert_allclose(scored(rows, table), expected(rows, table), atol=1e-12)


def test_of_many_candidates_the_best_get_the_bonus():
    rng = np.random.default_rng(0)
    rows, table = rng.standard_normal((1_000, 5)), rng.standard_normal((4, 6))
    means, scores = rows @ table[0, 1:], scored(rows, table)
    raised = scores > means + 1e-9
    assert 64 <= raised.sum() < 500
    assert means[raised].min() > means[~raised].max()
    np.testing.assert_allclose(scores, np.where(raised, expected(rows, table), means), atol=1e-12)


@pytest.mark.parametrize("entries", [1, 3, 40])
def test_sparse_candidates_score_as_dense_ones_do(entries):
    rng, dim = np.random.default_rng(entries), 200
    policy = policies.Oracle(means=[rng.standard_normal(dim)], factors=[rng.normal(size=(dim, 5))], noise=1.0)
    dense, sparse = Agent(dim, 0, policy=policy), Agent(dim, 0, policy=policy)
    for _ in range(40):
        rows = np.zeros((6, dim))
        np.put_along_axis(rows, rng.integers(50, size=(6, entries)), rng.normal(size=(6, entries)), axis=1)
        decisions, reward = (dense.choose(rows), sparse.choose(csr_array(rows))), rng.standard_normal()
        assert decisions[0].index == decisions[1].index
        dense.observe(decisions[0].id, reward)
        sparse.observe(decisions[1].id, reward)
