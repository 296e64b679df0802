"""A shop's last three months against one live service, with all that its operators would do meanwhile."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from slow import slow
from typer.testing import CliRunner

from streamrep import Client
from streamrep.cli import app

ROOT, DAY = Path(__file__).parents[3], 86_400
#: The command, with a clock that is the time at which a file was last changed.
ON_THE_SHOPS_CLOCK = """
import os, runpy
from streamrep.serving.journal.journal import Journal
Journal.__init__.__kwdefaults__["clock"] = lambda: os.stat("clock").st_mtime
runpy.run_module("streamrep", run_name="__main__")
"""
ARMS = [
    {"name": "trending", "share": 0.3, "defaults": {"strategy": "trending"}},
    {"name": "model", "share": 0.7},
]


class Service:
    def __init__(self, folder):
        self.folder, self.process, self.kills = folder, None, -1
        (folder / "clock").touch()

    def set_clock(self, time):
        os.utime(self.folder / "clock", (time, time))

    def restart(self, *options):
        self.kill()
        command = [sys.executable, "-c", ON_THE_SHOPS_CLOCK, "serve", "--port=0", "--state=shop", *options]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]
        self.client, self.kills = Client(self.url, timeout=120), self.kills + 1

    def kill(self):
        if self.process is not None:
            self.client.close()
            self.process.kill()
            self.process.communicate()
            self.process = None

    def load(self):
        files = f"--items={self.folder}/items.csv", f"--history={self.folder}/orders.csv"
        CliRunner().invoke(app, ["import", "--url", self.url, "--sync", *files], catch_exceptions=False)


@pytest.fixture
def service(tmp_path):
    yield (made := Service(tmp_path))
    made.kill()


def kill_during_an_import(service, monkeypatch):
    batch = Client.batch

    def cut(client, requests):
        if (requests := list(requests))[0]["type"] != "import_history":
            return batch(client, requests)
        batch(client, requests[:1])
        service.process.kill()
        raise ConnectionError

    with monkeypatch.context() as patch:
        patch.setattr(Client, "batch", cut)
        patch.setattr("streamrep.cli.importing._RETRIES", 0)
        with pytest.raises(ConnectionError):
            service.load()
    service.restart()


@slow
@pytest.mark.parametrize(
    "folder",
    [ROOT / "examples/shop", ROOT.parent / "shared/data/online-retail"],
    ids=["sample", "Online Retail"],
)
def test_nothing_is_lost_or_doubled(service, folder, monkeypatch):
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    ids = {"user": str, "item": str}
    orders = pd.read_csv(next(folder.glob("orders.csv*")), dtype=ids)[["user", "item", "time"]]
    orders = orders.assign(day=orders.time // DAY, event="purchase").drop_duplicates(["user", "item", "day"])
    items, first = pd.read_csv(folder / "items.csv", dtype=ids), orders.day.max() - 91

    def write(day, sold):
        """The catalogue is what has sold in the last 200 days, or will in the next week."""
        listed = items[items.item.isin(orders.item[orders.day.between(day - 200, day + 7)])]
        listed.to_csv(service.folder / "items.csv", index=False)
        sold.drop(columns="day").to_csv(service.folder / "orders.csv", index=False)
        return set(listed.item)

    write(first, orders[orders.day < first])
    service.set_clock(first * DAY)
    service.restart(
        "--items=items.csv", "--history=orders.csv", "--reward=purchase=5", "--max-tasks=300", "--seed=0"
    )
    days, sent, shown = list(orders[orders.day >= first].groupby("day")), Counter(), set()
    experiments, entered, worth = {1: "first", 5: "second"}, {"first": [], "second": []}, 5
    for number, (day, sold) in enumerate(days):
        tenth, is_new = 10 * number // len(days), 10 * number % len(days) < 10
        if is_new and tenth in experiments:
            service.client.call("start_experiment", name=experiments[tenth], arms=ARMS, cap=1e9)
        if is_new and tenth - 3 in experiments:
            service.client.call("end_experiment", name=experiments[tenth - 3])
        if is_new and tenth == 4:
            service.client.configure(rewards={"purchase": (worth := 8), "wish": 1})
        for (time, user), basket in sold.groupby(["time", "user"]):
            service.set_clock(time)
            slate = service.client.recommend(user, 10, placement="home")
            hits = [place for place in slate if place.item in set(basket.item)]
            for place in hits:
                service.client.observe(place.id, "purchase")
            shown.update(place.id for place in slate)
            sent.update(slates=1, impressions=len(slate), rewards=len(hits), earned=worth * len(hits))
        if is_new and tenth % 4 == 2:
            service.restart()
        service.set_clock((day + 1) * DAY - 0.5)
        offered = write(day, sold)
        if is_new and tenth % 4 == 3:
            kill_during_an_import(service, monkeypatch)
        service.load()
        for start, name in experiments.items():
            entered[name] += [sold] if start <= tenth < start + 3 else []
    service.restart()
    client, later = service.client, orders[orders.day >= first]
    assert (service.kills, set(client.items), len(shown)) == (5, offered, sent["impressions"])
    assert {name: getattr(client.placements["home"], name) for name in sent} == sent
    assert sent["rewards"] > 0.02 * sent["impressions"]
    for found in client.call("experiments")["experiments"]:
        sold, each = pd.concat(entered.pop(found["name"])), 5 if found["name"] == "first" else 8
        assert sum(arm["users"] for arm in found["arms"]) == sold.user.nunique()
        assert sum(arm["users"] * arm["outcome"]["per_user"] for arm in found["arms"]) == pytest.approx(
            each * len(sold)
        )
    assert not entered
    for user, sold in later.groupby("user"):
        assert set(sold.item[-1_000:]) <= set(client.export_user(user)["likes"]), user
