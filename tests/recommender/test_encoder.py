"""Features need no scaling, give sensible similarities and stay bounded."""

import numpy as np
import pytest

from streamrep import StateError
from streamrep.recommender.catalogue import encoder, feature_blocks
from streamrep.recommender.catalogue.encoder import Encoder
from streamrep.storage.statefile import dump_value, load_value


def encoded(values):
    rows = [{"x": value} for value in (values.tolist() if isinstance(values, np.ndarray) else values)]
    return Encoder.fit(rows).transform(rows).toarray()


def explained(features, target):
    """The share of the target's variance that a lightly regularised linear fit explains."""
    target = target - target.mean()
    weights = np.linalg.solve(features.T @ features + np.eye(features.shape[1]), features.T @ target)
    return 1 - np.var(target - features @ weights) / np.var(target)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(300,), (300, 4)])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (30, 1990), (1e6, 1.7e9)])
def test_units_do_not_matter(rng, shape, scale, shift):
    x = rng.lognormal(size=shape)
    np.testing.assert_allclose(encoded(x * scale + shift), encoded(x), atol=1e-6)


def test_every_kind_has_about_unit_norm(rng):
    for values in (
        rng.normal(size=500),
        rng.lognormal(0, 3, 500),
        (rng.random(500) < 0.3) * 1.0,
        rng.normal(size=(500, 50)),
        ["tea", "jam"],
        [["a"], ["a", "b", "c"]],
        [{"text": "Green tea"}, {"text": "a much longer line, about black tea"}],
    ):
        assert np.mean((encoded(values) ** 2).sum(axis=1)) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "values", [[0.0], [5.0, 5.0], [[0.0, 0.0]], [[1.0, 2.0], [1.0, 3.0]], [{"text": "?"}]]
)
def test_a_fit_on_too_little_gives_finite_features(values):
    assert np.isfinite(encoded(values)).all()


def test_a_number_can_have_an_effect_that_rises_and_falls(rng):
    hours = rng.uniform(0, 24, 500)
    assert explained(encoded(hours), np.exp(-(((hours - 12) / 5) ** 2))) > 0.9


def test_close_numbers_are_similar():
    x = encoded(np.arange(100.0))
    assert x[20] @ x[22] > x[20] @ x[45] > x[20] @ x[90]


@pytest.mark.parametrize("shape", [(300,), (300, 3)])
def test_an_outlier_harms_no_other_row(rng, shape):
    x = rng.normal(size=shape)
    clean = encoded(x)
    x.flat[0] = 1e25
    dirty = encoded(x)
    assert np.linalg.norm(dirty[0]) < 3.2
    assert np.abs(dirty - clean)[1:].mean() < 0.02


def test_a_small_column_of_a_vector_counts(rng):
    x = rng.normal(size=(300, 3))
    assert explained(encoded(x * [1e-6, 1, 1e8] + [0, 2000, 0]), x[:, 0]) > 0.95


def test_a_rare_word_says_more_than_a_common_one():
    titles = ["The OOLONG!", "oolong cup", "the cup", *(f"the {number} cup" for number in range(20))]
    x = encoded([{"text": title} for title in titles])
    assert x[0] @ x[1] > 3 * x[0] @ x[3] > 0


def test_text_without_spaces_has_words():
    x = encoded([{"text": "緑茶"}, {"text": "紅茶"}, {"text": "牛乳"}])
    assert x[0] @ x[1] > x[0] @ x[2] == 0


def test_new_names_and_categories_add_columns_at_the_end():
    old, new = [{"kind": "tea", "price": 1.0}, {"price": 2.0}], [{"kind": "oil", "tags": ["a", "b"]}]
    fitted = Encoder.fit(old)
    before, saved = fitted.transform(old).toarray(), dump_value("encoder", fitted, Encoder)
    assert fitted.transform(new, grow=False).nnz == 0
    assert dump_value("encoder", fitted, Encoder) == saved

    added = fitted.transform(new)
    assert added.indices.tolist() == [before.shape[1] + n for n in range(3)]
    assert [fitted.names[n] for n in fitted.column_names[added.indices]] == ["kind", "tags", "tags"]
    np.testing.assert_array_equal(fitted.transform(old).toarray(), np.pad(before, [(0, 0), (0, 3)]))
    np.testing.assert_array_equal(
        load_value("encoder", saved, Encoder).transform(new).toarray(), added.toarray()
    )
    assert fitted.transform([]).shape == (0, fitted.width)


def test_one_row_is_encoded_as_among_many(rng):
    rows = [
        {"n": rng.random(), "v": [rng.random(), 1.0], "t": [str(n % 3), "a"], "gap": None} for n in range(9)
    ]
    fitted = Encoder.fit(rows)
    singly = np.vstack([fitted.transform([dict(reversed(row.items()))]).toarray() for row in rows])
    np.testing.assert_array_equal(singly, fitted.transform(rows).toarray())


def test_a_stored_column_past_the_width_is_refused():
    fitted = Encoder.fit([{"kind": "tea", "price": 1.0}, {"kind": "jam"}])
    fitted.parts["labels:kind"].columns[0] = fitted.width
    with pytest.raises(StateError, match="a column for each feature"):
        load_value("encoder", dump_value("encoder", fitted, Encoder), Encoder)


def test_ids_passed_as_categories_level_off():
    fitted = Encoder.fit([{"session": "first"}])
    x = fitted.transform([{"session": f"s{number}"} for number in range(30_000)])
    assert fitted.width == feature_blocks.MAX_VOCABULARY + feature_blocks.BUCKETS
    assert x.nnz == 30_000


def test_ids_passed_as_names_level_off(monkeypatch):
    fitted = Encoder()
    fitted.transform([{f"s{number}": "a"} for number in range(1_100)])
    assert len(fitted.names) == fitted.width == 1_024
    monkeypatch.setattr(encoder, "MAX_WIDTH", 1_030)
    fitted.transform([{"s0": f"v{number}", "s1": [1.0] * (1 + number)} for number in range(50)])
    assert fitted.width == 1_030
