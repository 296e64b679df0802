"""Follow the leader: Theorem 3, Table 2 and the reported figures."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamrep import InputError
from streamrep.estimators import SubsetFTL, SubspaceFTL
from streamrep.experiments.papers.baron_table_2 import table_2

quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)
shapes = st.tuples(st.integers(1, 25), st.integers(1, 6))
loss_sequences = arrays(float, shapes, elements=st.floats(0, 1), fill=st.sampled_from([0.0, 1.0]))


@quick
@given(loss_sequences, st.data())
def test_theorem_3_holds_after_every_round(losses, data):
    experts = losses.shape[1]
    size = data.draw(st.integers(1, experts))
    learner = SubsetFTL(experts, size)
    for row in losses:
        learner.update(row)
        assert learner.loss <= experts * learner.best_loss + experts * size + 1e-9
    subsets = itertools.combinations(range(experts), size)
    assert learner.best_loss == pytest.approx(min(losses[:, subset].sum() for subset in subsets))


@pytest.mark.parametrize(("experts", "size"), [(2, 1), (5, 1), (6, 2), (7, 5)])
def test_theorem_3_holds_against_an_adversary_and_its_factor_is_needed(experts, size):
    learner = SubsetFTL(experts, size)
    for _ in range(20 * experts):
        learner.update(np.isin(np.arange(experts), learner.choice))
        assert learner.loss <= experts * learner.best_loss + experts * size
    assert learner.competitive_ratio == pytest.approx(experts / size)


def test_table_2():
    rows = table_2().rows
    assert [row["loss"] for row in rows] == [1, 0, 0.25, 0, 0.25, 0, 0.25, 0, 0.25, 0, 0, 0, 0, 0, 0, 0]
    assert [row["lambda_1"] for row in rows] == [1, 1.25, 1.25, 1.5, 1.5, 1.75, 1.75, 2, 2, *range(3, 10)]
    assert [row["lambda_2"] for row in rows] == [0, 0, 0.25, 0.25, 0.5, 0.5, 0.75, 0.75, *[1] * 8]
    assert [row["bad_rounds"] for row in rows] == [0, 0, 1, 1, 2, 2, 3, 3, *[4] * 8]


def test_subspace_losses_match_a_batch_svd():
    data = np.random.default_rng(0).standard_normal((30, 5)) * [3, 2, 0.3, 0.2, 0.1]
    learner = SubspaceFTL(5, 2)
    losses = [learner.update(x) for x in data]
    for n in range(2, 30):
        rest = np.linalg.svd(data[:n])[2][2:]
        assert losses[n] == pytest.approx(np.sum((rest @ data[n]) ** 2))
    best = np.sum(np.linalg.svd(data)[1][2:] ** 2)
    assert (learner.loss, learner.best_loss) == pytest.approx((sum(losses), best))
    assert learner.competitive_ratio == pytest.approx(sum(losses) / best)


def test_the_ratio_is_not_rounding_noise_when_the_best_loses_nothing():
    learner = SubspaceFTL(3, 1)
    assert learner.competitive_ratio == 1
    for scale in (0.1, 0.7, -0.3):
        learner.update(scale * np.array([1, 2, 3]))
    assert (learner.best_loss, learner.competitive_ratio) == (0, math.inf)


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: SubsetFTL(0), "experts"),
        (lambda: SubsetFTL(3, 4), "size"),
        (lambda: SubspaceFTL(3, 1.5), "rank"),
        (lambda: SubspaceFTL(10**6, 1), "dim"),
    ],
)
def test_bad_sizes_are_refused_by_name(call, word):
    with pytest.raises(InputError, match=word):
        call()


@pytest.mark.parametrize("bad", [[1, 1], [1, 1, math.nan], "abc", [[1, 1, 1]]])
def test_a_bad_round_changes_nothing(bad):
    for learner in (SubsetFTL(3), SubspaceFTL(3, 1)):
        with pytest.raises(InputError):
            learner.update(bad)
        assert learner.loss == learner.best_loss == 0


def test_negative_losses_are_refused():
    with pytest.raises(InputError, match="negative"):
        SubsetFTL(2).update([0, -1])
