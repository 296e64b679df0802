"""`streamrep export`."""

import csv
import datetime

import duckdb
import pytest
from serving.shards.conftest import plain_actors  # noqa: F401
from typer.testing import CliRunner

from streamrep import InputError, Recommender
from streamrep.adapters.impressions import export
from streamrep.adapters.ray import ShardedRecommender
from streamrep.cli import app
from streamrep.serving.journal.journal import Journal

NOW = 1.8e9
FORMULA = '=HYPERLINK("x", "a,b")'


def shop():
    rewards = {"click": 1, 'it\'s "bought"': 5}
    return Recommender(["tea", "@jam", 7], seed=0, rewards=rewards, reward_timeout=600, default_reward=0)


def rows_of(path):
    table = duckdb.read_parquet(str(path))
    return [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.usefixtures("plain_actors")
def test_each_place_is_a_row_with_its_rewards_while_the_service_runs(tmp_path, sharded):
    folder, target = tmp_path / "shop [1]", tmp_path / "out.parquet"
    with (ShardedRecommender if sharded else Journal)(folder, shop(), clock=lambda: NOW) as service:
        slates = {
            user: service.recommend(user, 2, placement="home", pin={7: 0})
            for user in ("ana", "bo", "cy", None)
        }
        service.observe(slates["ana"][1].id, "click")
        service.configure(rewards={"click": 2, 'it\'s "bought"': 5})
        service.observe(slates["bo"][0].id, "click")
        service.observe(slates["bo"][0].id, 'it\'s "bought"', 30)
        service.erase_user("cy")
        assert export(folder, target) == 6
    rows = {row["id"]: row for row in rows_of(target)}
    del slates["cy"]
    earned = {slates["ana"][1].id: (1, 0), slates["bo"][0].id: (2, 30)}
    for user, slate in slates.items():
        for place, shown in enumerate(slate):
            click, bought = earned.get(shown.id, (0, 0))
            time = datetime.datetime(2027, 1, 15, 8)
            assert rows[shown.id] == {
                "time": time,
                "slate": slate[0].id,
                "id": shown.id,
                "user": user,
                "placement": "home",
                "strategy": "personal",
                "arm": None,
                "place": place,
                "item": str(shown.item),
                "pinned": not place,
                "propensity": shown.propensity,
                "context": None,
                "reward": click + bought,
                "rewarded_at": time if click else None,
                "reward_click": click,
                'reward_it\'s "bought"': bought,
            }


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    with Journal(tmp_path / "shop", shop()) as journal:
        journal.recommend(FORMULA, 1, placement="+1", pin={"@jam": 0})
    for name in "out.csv", "out.parquet":
        done = CliRunner().invoke(app, ["export", str(tmp_path / "shop"), "--to", str(tmp_path / name)])
        assert done.exit_code == 0
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["user"], row["placement"], row["item"]) == (f"'{FORMULA}", "'+1", "'@jam")
    assert rows_of(tmp_path / "out.parquet")[0]["user"] == FORMULA


def test_an_empty_log_gives_an_empty_table_and_a_mistake_keeps_the_old_file(tmp_path):
    Journal(tmp_path / "shop", shop()).close()
    target = tmp_path / "out.csv"
    assert export(tmp_path / "shop", target) == 0
    header = target.read_text()
    assert header.startswith("time,slate,id,user")
    with pytest.raises(InputError, match="not a service's folder"):
        export(tmp_path, target)
    with pytest.raises(InputError, match=r"must end in \.parquet or \.csv"):
        export(tmp_path / "shop", tmp_path / "out.xlsx")
    assert target.read_text() == header


def test_a_slate_that_follows_its_users_erasure_at_the_same_time_is_exported(tmp_path):
    with Journal(tmp_path / "shop", shop(), clock=lambda: NOW) as service:
        service.erase_user("bo")
        kept = service.recommend("bo")
        service.recommend("ana")
        service.erase_user("ana")
        kept += service.recommend("ana")
        export(tmp_path / "shop", target := tmp_path / "impressions.parquet")
    assert [row["id"] for row in rows_of(target)] == [place.id for place in kept]
