"""From a shop's own files to a live service, and the demo."""

import json
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from slow import slow

from streamrep import Recommender
from streamrep.adapters.shop_visitors import Demo
from streamrep.core.errors import InputError
from streamrep.ledger.base_agent import ledger_of
from streamrep.serving.backends import JournalBackend
from streamrep.serving.bootstrap import Sources, open_folder
from streamrep.serving.http import process
from streamrep.serving.http.access import Access
from streamrep.serving.http.request_queue import RequestQueue
from streamrep.serving.http.server import reserve, run
from streamrep.serving.journal.journal import Journal

SHOP = Path(__file__).parents[3] / "examples" / "shop"


@slow
def test_one_command_serves_a_shops_files_and_a_restart_knows_what_it_learned(command, tmp_path):
    orders = tmp_path / "orders.csv"
    orders.write_text((SHOP / "orders.csv").read_text() + "u001,discontinued,1767225600\n")
    files = "--items", SHOP / "items.csv", "--history", orders, "--users", SHOP / "users.csv"
    arguments = "--state", tmp_path / "shop", *files, "--reward", "click=1", "--reward", "purchase=5"
    server = command(*arguments, "--holdout", "0.1")
    client, request = server.client, {"user": "u001", "k": 5, "where": {"kind": "tea"}}
    slate = client.post("/v1/recommend", json=request).json()["decisions"]
    assert client.post("/v1/reward", json={"id": slate[0]["id"], "reward": "purchase"}).status_code == 200
    page = client.get("/dashboard/user", params={"id": "u001"}).json()
    assert (page["known"], set(dict(page["attributes"]))) == (True, {"country", "age"})
    assert re.match(r"(Like|Often goes with) [A-Z][a-z]+ [a-z]+ ", page["next"]["places"][0]["why"])
    item = client.get("/dashboard/item", params={"id": slate[0]["item"]}).json()
    assert (item["title"].split()[-1], len(item["similar"])) == ("tea", 10)
    assert client.get("/dashboard/totals/model").json()["directions"]
    before = client.post("/v1/preview", json=request).json()
    server.terminate()
    assert server.wait(60) == 0
    (warning,) = [line for line in map(json.loads, server.log().splitlines()) if line["level"] == "warning"]
    assert ("not on offer" in warning["message"], warning["rows"]) == (True, 1)

    client = command(*arguments).client
    after = client.post("/v1/preview", json=request).json()["items"]  # the user's choices have aged meanwhile
    assert after == [place | {"score": pytest.approx(place["score"], rel=0.01)} for place in before["items"]]
    assert client.get("/dashboard/totals/overview").json()["experiment"]["arms"][0]["share"] == 0.1


@pytest.mark.parametrize(
    ("history", "settings", "wait"),
    [
        (None, {}, (600, 0)),
        ("user,item\nana,tea\n", {"reward_timeout": 5.0}, (5, 0)),
        ("user,item,click\nana,tea,1\nana,jam,0\nbo,tea,0\n", {}, (600, 0)),
        ("user,item,rating\n" + "".join(f"u{n},tea,{1 + n % 5}\n" for n in range(20)), {}, (None, None)),
        (None, {"default_reward": None}, (600, None)),
    ],
)
def test_silence_counts_as_zero_unless_rewards_are_ratings(tmp_path, history, settings, wait):
    path = history and tmp_path / "history.csv"
    if path:
        path.write_text(history)
    with open_folder(tmp_path / "shop", Sources(history=path), settings) as journal:
        held = ledger_of(journal.agent).settings
        assert (held.reward_timeout, held.default_reward) == wait


def test_a_history_with_more_users_than_memory_holds_loses_nobody(tmp_path):
    sources = Sources(SHOP / "items.csv", SHOP / "orders.csv")
    with open_folder(tmp_path / "shop", sources, {"max_tasks": 20}) as journal:
        assert (journal.status()["users"], journal.agent.stats.evicted_tasks) == (394, 0)
        assert len(ledger_of(journal.agent).tasks) == 20


def test_a_beginning_that_cannot_be_meant_is_refused_and_leaves_no_folder(tmp_path):
    (history := tmp_path / "history.csv").write_text("user,item\nana,1\n")
    Recommender(["tea"]).save(saved := tmp_path / "shop.state")
    for sources, words in [
        (Sources(SHOP / "items.csv", history), "do their ids match"),
        (Sources(SHOP / "items.csv", source=saved), "--from has its own"),
    ]:
        with pytest.raises(InputError, match=words):
            open_folder(tmp_path / "shop", sources, {})
        assert not (tmp_path / "shop").exists()


@slow
def test_the_demo_has_visitors_and_stops_cleanly(command):
    server = command("--demo", key="secret")
    for _ in range(600):
        overview = server.client.get("/dashboard/totals/overview", headers={"Authorization": "Bearer secret"})
        control, model = overview.json()["experiment"]["arms"]
        if model["outcome"]["per_user"] and control["slates"]:
            break
        time.sleep(0.1)
    assert (overview.json()["items"], model["outcome"]["per_user"] > 0) == (240, True)
    server.terminate()
    assert (server.wait(60), server.log()) == (0, "")


@slow
def test_the_demos_visitors_go_on_when_the_key_is_replaced(command, tmp_path, monkeypatch):
    (keys := tmp_path / "keys").write_text("STREAMREP_API_KEY=old")
    monkeypatch.setenv("STREAMREP_KEYS_FILE", str(keys))
    client, counts = command("--demo").client, set()
    keys.write_text("STREAMREP_API_KEY=new")
    for _ in range(600):
        if (reply := client.post("/v1/stats", headers={"Authorization": "Bearer new"})).is_success:
            counts.add(reply.json()["decisions"])
        if len(counts) > 3:
            break
        time.sleep(0.1)
    assert len(counts) > 3


def test_the_demo_refuses_a_negative_seed():
    with pytest.raises(InputError, match="seed must be 0 or more"):
        Demo({"seed": -1})


def test_a_port_that_was_taken_while_the_state_loaded_is_one_clear_error(tmp_path, capfd):
    def start():
        serve = partial(run, listener=ours, access=Access("127.0.0.1", {}))
        with process.forked(serve) as channel, Journal(tmp_path, Recommender(seed=0)) as journal:
            RequestQueue(JournalBackend(journal), channel).run()

    with reserve("127.0.0.1", 0) as ours, reserve(*ours.getsockname()) as other:
        other.listen()
        with pytest.raises(InputError, match=r"cannot listen on 127.0.0.1 port \d+: Address already in use"):
            start()
    assert "Traceback" not in capfd.readouterr().err


@slow
def test_embedding_without_its_extra_is_one_line_that_names_it(tmp_path):
    (items := tmp_path / "items.csv").write_text("id,title\n1,Green tea\n")
    program = "import sys; sys.modules['onnxruntime'] = None; from streamrep.cli import main; main()"
    arguments = "serve", "--port", "0", "--state", tmp_path / "state", "--items", items, "--embed"
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "`text` extra" in done.stderr.splitlines()[-1]
