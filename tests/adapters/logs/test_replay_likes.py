"""Histories of likes: what is hidden, what is found, another system as the baseline, and the page."""

import re

import numpy as np
import pandas as pd
import pytest

from streamrep import InputError, Recommender
from streamrep.adapters.logs import replay


@pytest.fixture(scope="module")
def orders():
    """Each of 200 users likes 10 of the 15 items of their own club, at random times."""
    rng = np.random.default_rng(0)
    rows = [(user, 15 * (user % 6) + item) for user in range(200) for item in rng.permutation(15)[:10]]
    return pd.DataFrame(rows, columns=["user", "item"]).assign(time=1_700_000_000 + rng.permutation(2_000))


def hidden(read, source, **options):
    with read.open(source, **options) as log:
        ids = np.array(log.catalogue.ids)
        return {user: (ids[seen].tolist(), ids[liked].tolist()) for user, seen, liked in log.likes.judged()}


LOG = "user,item,rating,time\na,1,5,1\nb,1,5,2\nb,2,2,3\na,2,4,4\na,1,5,5\na,3,5,6\nb,3,1,7\nc,2,5,8\n"


def test_a_split_by_time_hides_first_likes_from_one_moment_on(write, read):
    assert hidden(read, write(LOG), liked=4, split="time", since=5) == {
        "a": (["1", "2"], ["3"]),
        "c": ([], ["2"]),
    }
    ranking = replay(write(LOG), liked=4, split="time", since=5, policies=["popularity"]).ranking
    assert (ranking.split, ranking.since, ranking.learned_rows, ranking.hidden_likes) == ("time", 5, 4, 2)
    assert [group.users for group in ranking.groups.values()] == [2, 1, 1, 1, 1]
    # The new user is shown 1, which two users liked, and then 2.
    assert ranking.groups["new_users"].policies["popularity"].value == pytest.approx(1 / np.log2(3))


def test_a_split_by_user_hides_each_ones_latest(write, read):
    assert hidden(read, write(LOG), liked=4, split="user") == {"a": (["1", "2"], ["3"])}


def test_users_who_come_one_after_another_or_have_no_times_can_be_split_by_user(orders, read):
    in_turn = orders.assign(time=np.arange(len(orders)))
    assert hidden(read, in_turn, split="user")["0"][1] == sorted(orders.item[8:10])
    assert len(hidden(read, in_turn, split="time")) == 40
    by_item = hidden(read, orders.sort_values("item").drop(columns="time"))
    assert 0.3 < np.mean([item % 15 < 7 for _, liked in by_item.values() for item in liked]) < 0.6


def test_the_catalogue_policy_finds_the_clubs_and_is_saved_with_every_row(orders, tmp_path):
    report = replay(orders.assign(click=1), split="time", save=tmp_path / "state")
    assert (report.kind, list(report.policies)) == ("likes", ["catalogue", "popularity", "random"])
    assert "evaluated as a history of likes" in report.notes[0]
    assert report.policies["catalogue"].low > 3 * report.policies["popularity"].high
    assert "better than popularity" in report.verdict
    shop = Recommender.load(tmp_path / "state")
    unseen = set(range(15)) - set(orders.item[:10])
    assert {place.item for place in shop.recommend(0, 5, skip_seen=True)} == unseen


def test_hidden_likes_teach_nothing(orders):
    noise = orders.assign(item=np.random.default_rng(1).integers(300, size=len(orders)))
    for split in ("time", "user"):
        assert replay(noise, split=split, policies=["catalogue", "random"]).lift["random"].low < 0


def test_attributes_find_new_items_and_serve_new_users(orders):
    late = (orders.item % 15 < 3) | (orders.user >= 170)
    items = pd.DataFrame({"item": range(90), "club": np.arange(90) // 15})
    users = pd.DataFrame({"user": range(200), "home": np.arange(200) % 6})
    log = orders.assign(time=orders.time + 10_000 * late)
    report = replay(
        log, items=items, users=users, categorical=["club", "home"], split="time", since=1_700_005_000
    )
    for group in ("new_items", "new_users"):
        assert report.ranking.groups[group].lift["popularity"].low > 0


def test_a_baseline_is_scored_in_the_same_way(orders):
    everything = orders.assign(rank=orders.time.rank()).drop(columns="time")
    report = replay(orders, baseline=everything, split="time", policies=["popularity"])
    assert report.policies["baseline"].value == pytest.approx(1)
    assert "worse than the baseline" in report.verdict
    half = replay(orders, baseline=everything[everything.user < 100], split="time", policies=["random"])
    assert half.policies["baseline"].value == pytest.approx(0.5, abs=0.05)
    assert "has nothing to offer" in half.warnings[-1]
    assert "such as '100'" in half.notes[-1]


def test_a_baseline_is_ordered_by_rank_by_score_or_as_it_stands(write):
    for table in ("item,rank\n1,10\n2,9\n", "item,score\n1,0.1\n2,0.9\n", "user,item\nc,zz\nc,2\nc,1\n"):
        report = replay(
            write(LOG), liked=4, split="time", since=5, baseline=write(table, "ours.csv"), policies=["random"]
        )
        assert report.ranking.groups["new_users"].policies["baseline"].value == 1
    with pytest.raises(InputError, match="recommends none of the log's items"):
        replay(write(LOG), baseline=write("item\nzz\n", "ours.csv"), policies=["random"])


def test_kinds_that_are_worth_nothing_are_no_likes(write, read):
    path = write("user,item,event,time\na,1,Buy,1\na,2,view,2\na,3,buy,3\n")
    assert hidden(read, path, worth={"buy": 5}, split="time", since=2) == {"a": (["1"], ["3"])}
    with pytest.raises(InputError, match="names 'click', but the column 'event' holds only 'Buy'"):
        read(path, worth={"click": 1})


def test_a_column_that_may_be_the_reward_is_a_doubt(orders):
    assert "'stars' was not used" in replay(orders.assign(stars=1), policies=["random"]).warnings[0]


def test_a_history_with_nothing_to_hide_gives_no_verdict(write, tmp_path):
    report = replay(write("user,item\na,1\n"))
    report.write_html(tmp_path / "report.html")
    assert report.policies["catalogue"].value is None
    assert report.verdict.startswith("This log cannot tell")


def test_the_page_stands_alone_and_keeps_text_as_text(orders, tmp_path):
    report = replay(orders.assign(**{"<script>": 1}), policies=["popularity", "random"])
    report.write_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    parts = [report.verdict[:30], "<img", "How the log was read", "&lt;script&gt;", "Doubts"]
    assert sorted(parts, key=page.index) == parts
    assert "<script" not in page
    assert {link[:5] for link in re.findall('(?:src|href)="([^"#]+)', page)} == {"data:"}
