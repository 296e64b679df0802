"""`streamrep import` into a running service, the pages of items and users, and changed files at a restart."""

import pytest
from serving.shards.conftest import plain_actors  # noqa: F401
from slow import slow
from typer.testing import CliRunner

from streamrep import Client, InputError, Recommender
from streamrep.adapters import service_import
from streamrep.adapters.ray import ShardedRecommender
from streamrep.cli import app
from streamrep.serving.backends import ShardsBackend
from streamrep.tables import read_history

START = 1_750_000_000
KINDS = {"view": 0.5, "buy": 5}


def catalogue(numbers, price=1):
    return "item,title,price\n" + "".join(f"i{n},Tea number {n},{n * price}\n" for n in numbers)


def orders(numbers):
    """Every seventh is a guest's."""
    rows = (
        f"{f'u{n % 40}' if n % 7 else ''},i{n % 11},{'buy' if n % 3 else 'view'},{START + 600 * n}\n"
        for n in numbers
    )
    return "user,item,event,time\n" + "".join(rows)


@pytest.fixture
def files(tmp_path):
    def write(**tables):
        for name, text in tables.items():
            (tmp_path / f"{name}.csv").write_text(text)
        return [part for name in tables for part in (f"--{name}", str(tmp_path / f"{name}.csv"))]

    return write


@pytest.fixture(params=["one folder", pytest.param("shards", marks=slow)])
def client(request, serve, tmp_path, plain_actors):  # noqa: F811
    shop = Recommender(seed=0, rewards=KINDS, reward_timeout=600, text=["title"], max_tasks=10)
    with ShardedRecommender(tmp_path / "shards", shop, shards=3) as shards:
        http = serve(shop, wrap=lambda one: ShardsBackend(shards) if request.param == "shards" else one)
        with Client(str(http.base_url)) as client:
            client.url = str(http.base_url)
            yield client


def imported(client, *options):
    result = CliRunner().invoke(app, ["import", "--url", client.url, *options], catch_exceptions=False)
    return result.stdout.strip()


def test_all_three_tables_arrive_and_a_second_run_changes_nothing(client, files):
    options = files(
        items=catalogue(range(10)), users="user,country\nu1,PT\nu2,GB\n", history=orders(range(330))
    )
    assert imported(client, *options, "--dry-run").endswith(
        "300 rows to send, 30 of unknown items.\nNothing was changed."
    )
    assert client.items == []
    assert imported(client, *options).splitlines() == [
        "Items: 10 new, 0 changed, 0 unchanged, 0 retired.",
        "Users: 2 new or changed, 0 unchanged.",
        "History: 300 rows learned, 0 known already, 30 of unknown items.",
    ]
    before = client.stats.rewards, client.export_user("u1")
    assert (before[0], before[1]["attributes"]) == (300, {"country": "pt"})
    assert imported(client, *options).splitlines() == [
        "Items: 0 new, 0 changed, 10 unchanged, 0 retired.",
        "Users: 0 new or changed, 2 unchanged.",
        "History: 0 rows learned, 300 known already, 30 of unknown items.",
    ]
    assert (client.stats.rewards, client.export_user("u1")) == before


def test_an_import_that_was_cut_short_is_finished_by_running_it_again(client, files, monkeypatch):
    options, batch, sent = files(items=catalogue(range(11)), history=orders(range(500))), Client.batch, []
    monkeypatch.setattr(service_import, "_HISTORIES", 4)

    def cut(self, requests):
        sent.append(batch(self, requests))
        if len(sent) == 3:
            raise ConnectionError
        return sent[-1]

    monkeypatch.setattr(Client, "batch", cut)
    with pytest.raises(ConnectionError):
        imported(client, *options)
    assert "300 rows learned, 200 known already" in imported(client, *options)
    assert client.stats.rewards == 500


def test_files_that_overlap_teach_each_row_once(client, files):
    imported(client, *files(items=catalogue(range(11)), history=orders(range(200))))
    assert "130 rows learned, 77 known already" in imported(client, *files(history=orders(range(123, 330))))


def test_the_history_that_a_service_began_from_is_known(serve, files):
    options, shop = (
        files(history=orders(range(100))),
        Recommender([f"i{n}" for n in range(11)], rewards=KINDS),
    )
    shop.warm_start(read_history(options[1]))
    with Client(url := str(serve(shop).base_url)) as client:
        client.url = url
        assert "30 rows learned, 100 known already" in imported(client, *files(history=orders(range(130))))


def test_an_order_that_was_reported_live_is_known_and_an_old_one_earns_no_slate_anything(client, files):
    imported(client, *files(items=catalogue(range(11))))
    client.feedback("u1", "i1", "buy", time=START + 600 + 30)
    client.recommend("u2", 11)
    assert "1 rows learned, 1 known already" in imported(client, *files(history=orders([1, 2])))
    assert client.placements[None].rewards == 0


def test_sync_retires_what_the_file_lacks_but_not_most_of_the_catalogue(client, files):
    imported(client, *files(items=catalogue(range(10))))
    said = imported(client, *files(items=catalogue([0, *range(3, 12)], price=2)), "--sync")
    assert said == "Items: 2 new, 7 changed, 1 unchanged, 2 retired."
    assert set(client.items) == {f"i{n}" for n in [0, *range(3, 12)]}
    with pytest.raises(InputError, match=r"retire 8 of the 10 items.*--force"):
        imported(client, *files(items=catalogue([3, 4])), "--sync")
    assert len(client.items) == 10
    imported(client, *files(items=catalogue([1, 4])), "--sync", "--force")
    assert sorted(client.items) == ["i1", "i4"]


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"history": "user,item\nana,other\n"}, "no item of the history"),
        ({"history": "user,item,time\nana,i1,2099-01-01\n"}, "more than a day from now"),
        ({"users": f"user,country\nana,PT\n{'x' * 2000},GB\n"}, "user"),
    ],
)
def test_a_fault_in_any_table_is_found_before_anything_is_applied(client, files, tables, words):
    with pytest.raises(InputError, match=words):
        imported(client, *files(items=catalogue(range(3)), **tables))
    assert client.items == [] == list(client.list_users())


def test_items_and_users_are_listed_searched_and_read_in_pages(client, files):
    users = "user,country\n" + "".join(f"u{n},{'Portugal' if n % 5 else 'Éire'}\n" for n in range(40))
    imported(client, *files(items=catalogue(range(25)), users=users))
    client.retire_items(["i21"])
    for name, field, count in ("list_items", "item", 24), ("list_users", "user", 40):
        found, page = [], {"next": None}
        for _ in range(count):
            page = client.call(name, limit=7, after=page["next"])
            found += [entry[field] for entry in page["entries"]]
            if page["next"] is None:
                break
        assert len(set(found)) == len(found) == count
    assert [each["item"] for each in client.list_items("TEA 21")] == []
    assert list(client.list_items("TEA 21", retired=True)) == [
        {
            "item": "i21",
            "offered": False,
            "expires": None,
            "attributes": {"title": {"text": "Tea number 21"}, "price": 21},
        }
    ]
    assert {each["user"] for each in client.list_users("éire")} == {f"u{n}" for n in range(0, 40, 5)}
    assert [each["attributes"] for each in client.list_users(ids=["u1", "nobody"])] == [
        {"country": "portugal"}
    ]
    with pytest.raises(InputError, match="limit must be from 1 to 1,000"):
        client.call("list_users", limit=0)


@slow
def test_a_restart_imports_a_file_only_if_it_has_changed(command, files, tmp_path):
    def restarted(**tables):
        process = command(
            "--state", tmp_path / "shop", "--reward", "view=1", "--reward", "buy=5", *files(**tables)
        )
        return process, Client(str(process.client.base_url))

    process, client = restarted(items=catalogue(range(11)), history=orders(range(50)))
    client.retire_items(["i1"])
    process.kill()
    process.wait()
    client.close()
    process, client = restarted(items=catalogue(range(11)), history=orders(range(80)))
    assert (len(client.items), client.stats.rewards) == (10, 80)
    process.kill()
    process.wait()
    client.close()
    process, client = restarted(items=catalogue(range(5, 13), price=3))
    assert [each["attributes"]["price"] for each in client.list_items(ids=["i2", "i5", "i12"])] == [2, 15, 36]
    client.close()


def test_a_header_in_another_case_changes_nothing_and_a_lost_column_is_named(client, files):
    imported(client, *files(items=catalogue(range(5)), users="user,country\nu1,PT\n"))
    items = catalogue(range(5)).replace("item,title,price", "ITEM,Title,PRICE")
    assert imported(client, *files(items=items, users="user,Country\nu1,PT\n")).splitlines() == [
        "Items: 0 new, 0 changed, 5 unchanged, 0 retired.",
        "Users: 0 new or changed, 1 unchanged.",
    ]
    options = files(items="item,title\ni1,Tea number 1\n")
    result = CliRunner().invoke(app, ["import", "--url", client.url, "--dry-run", *options])
    assert "has no values for 'price', so its items lose theirs" in result.stderr
