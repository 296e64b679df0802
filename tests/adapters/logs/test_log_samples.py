"""The public samples read as their owners describe them."""

import pytest
from slow import slow

from streamrep.adapters.logs import replay


@slow
def test_jester(public):
    report = replay(public / "jester" / "ratings.csv.gz", policies=["random"], rounds=1)
    assert (report.rows, report.users, report.items) == (720_000, 7_200, 100)
    assert report.policies["random"].value == pytest.approx(1.10, abs=0.005)
    assert not report.notes


def test_movielens(public, read):
    log = read(public / "movielens" / "ratings.csv", items=public / "movielens" / "movies.csv").log
    assert (log.rows, log.users, log.items) == (100_836, 610, 9_724)
    assert len(log.features) == 20
    assert all(name.startswith("genres=") for name in log.features)
    assert any("picked for themselves" in note for note in log.notes)


def test_popularity_is_a_fair_baseline_on_a_large_catalogue(public):
    report = replay(public / "movielens" / "ratings.csv", policies=["popularity", "random"])
    assert report.lift["random"].low > 0.2


def test_open_bandit_random(public):
    report = replay(public / "open-bandit" / "random" / "men.csv", policies=["popularity", "random"])
    assert (report.rows, report.items) == (10_000, 34)
    assert report.policies["random"].value == pytest.approx(0.0046)
    assert report.verdict.startswith("This log cannot tell the policies apart")


@slow
def test_open_bandit_thompson(public, read):
    folder = public / "open-bandit" / "bts"
    found = read(folder / "men.csv", items=folder / "item_context.csv")
    _, _, clicks, propensities = zip(*found.seen, strict=True)
    assert (found.log.rows, found.log.items, sum(clicks)) == (10_000, 34, 69)
    assert (min(propensities), max(propensities)) == pytest.approx((0.000165, 0.725), rel=1e-3)
    report = replay(folder / "men.csv", items=folder / "item_context.csv", policies=["adaptive", "random"])
    assert report.verdict.startswith("This log cannot tell the policies apart")
    uniform = report.policies["random"]
    assert uniform.low < 0.0046 < uniform.high  # what the uniform policy earned in the other file


def test_vowpal_wabbit(public, read):
    folder = public / "vowpal-wabbit"
    seen = read(folder / "dsjson_cb.json").seen
    assert (len(seen), sum(row[2] for row in seen)) == (23, 12)
    assert seen[0] == (None, 3, 0, pytest.approx(0.05))
    dropped = read(folder / "cb_simple_pdrop.json")
    assert (dropped.seen, dropped.weights) == ([(None, 1, 1, 0.5)], [pytest.approx(10)])
    text = read(folder / "cb_test.ldf")
    assert text.seen == [(None, 0, -1, 0.5), (None, 1, 0, 0.5)]
    assert [len(text.candidates(row)) for row in (0, 1)] == [3, 2]
    assert text.log.skipped == {"events with no label": 1}
