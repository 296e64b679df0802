"""The Python client beside a recommender, a TypeScript client from the schema, and the page of the API."""

import datetime
import inspect
import json
import subprocess
import sys

import httpx
import numpy as np
import pytest
from browsers import browser, open_page  # noqa: F401
from playwright.sync_api import expect
from slow import slow

from streamrep import Client, InputError, Recommender
from streamrep.serving.http import server
from streamrep.serving.journal.journal import Journal

ITEMS = {f"i{n}": {"kind": f"kind {n % 3}", "price": n} for n in range(20)} | {7: {"kind": "odd"}}
NOW = 1.8e9


def shop():
    return Recommender(ITEMS, seed=0, rewards={"click": 1, "buy": 5}, reward_timeout=600)


def visit(model):
    """What every call returns."""
    yield model.add_items({8: {"kind": "odd"}}, expires=datetime.date(2100, 1, 1))
    yield model.update_item("i1", {"price": np.float32(2.5)})
    yield model.retire_items({"i2"})
    yield model.set_user("ana", {"country": "PT"})
    yield model.configure(placements={"email": {"k": 2}})["placements"]
    yield (slate := list(model.recommend("cookie", 4, pin={"i3": 0}, where={"kind": {"not": ["odd"]}})))
    yield model.observe(slate[1].id, "buy", 30)
    yield model.feedback("ana", 7, "click", time=datetime.datetime(2026, 1, 1))
    yield model.merge_users("cookie", into="ana")
    yield list(model.recommend("ana", placement="email", recent_items=(item for item in ["i4"])))
    yield model.preview("ana", 3, strategy="again")
    yield model.similar(7, 2)
    yield model.explain("ana", "i5")
    yield model.audience("i5", 3)
    yield model.export_user("ana")["likes"]
    yield model.end_user("ana")
    yield model.erase_user("ana")


def test_it_gives_what_the_journal_itself_gives(serve, tmp_path):
    http = serve(shop(), key="secret", clock=lambda: NOW)
    with (
        Client(str(http.base_url), "secret") as client,
        Journal(tmp_path / "twin", shop(), clock=lambda: NOW) as twin,
    ):
        for over_http, direct in zip(visit(client), visit(twin), strict=True):
            assert (over_http or None) == (direct or None)
        assert (client.items, client.placements) == (
            list(twin.recommender.items),
            twin.placements(),
        )
        assert client.stats.rewards == twin.stats().rewards > 0


def test_it_has_each_call_of_a_recommender_that_needs_no_file():
    calls = {name for name, _ in inspect.getmembers(Recommender, inspect.isfunction) if name[0] != "_"}
    assert calls - set(dir(Client)) == {"save", "warm_start"}


def test_a_slate_names_its_arm(serve):
    with Client(str(serve(shop()).base_url)) as client:
        client.call(
            "start_experiment",
            name="first",
            arms=[{"name": "ours", "share": 0.5, "own_list": True}, {"name": "model", "share": 0.5}],
        )
        slates = [call(user, 2) for user in range(20) for call in (client.preview, client.recommend)]
    assert {(slate.arm, slate.own_list, len(slate)) for slate in slates} == {
        ("ours", True, 0),
        ("model", False, 2),
    }


def test_a_lost_reply_is_asked_for_again_and_counts_once(serve, monkeypatch):
    http, send, lost = serve(shop()), httpx.Client.send, []

    def losing(self, request, **options):
        response = send(self, request, **options)
        if len(lost) % 3 < 2:
            lost.append(response.json())
            raise httpx.ReadTimeout("", request=request)
        lost.append(None)
        return response

    monkeypatch.setattr(httpx.Client, "send", losing)
    with Client(str(http.base_url)) as client:
        slate = client.recommend("ana", 2)
        client.feedback("ana", "i1", "buy")
    assert [place.id for place in slate] == [place["id"] for place in lost[0]["decisions"]]
    stats = http.journal.stats()
    assert (stats.decisions, stats.rewards) == (2, 1)


def test_each_failure_has_its_own_error(serve):
    url = str(serve(shop(), key={"STREAMREP_API_KEY": "all", "STREAMREP_SITE_KEY": "site"}).base_url)
    with Client(url, "site") as client:
        with pytest.raises(InputError, match="strategy"):
            client.recommend("ana", strategy="best")
        with pytest.raises(InputError, match="cannot be sent as JSON"):
            client.set_user("ana", {"age": float("nan")})
        with pytest.raises(PermissionError, match="does not allow erase_user"):
            client.erase_user("ana")
    with pytest.raises(InputError, match="such as http://"):
        Client("127.0.0.1:8000")
    with (
        server.reserve("127.0.0.1", 0) as silent,
        Client(server.address_of(silent), retries=1) as client,
        pytest.raises(ConnectionError, match="did not answer recommend"),
    ):
        client.recommend("ana")


def test_it_imports_no_numba():
    program = "import sys, streamrep; streamrep.Client('http://127.0.0.1:1'); print(*sys.modules)"
    assert "numba" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()


@slow
def test_a_typescript_client_from_the_schema_compiles_and_runs(serve, node):
    http = serve(shop(), key="secret")
    (folder := node.folder / "build").mkdir(exist_ok=True)
    (folder / "openapi.json").write_bytes(http.get("/openapi.json").content)
    node(
        "node_modules/openapi-typescript/bin/cli.js",
        "build/openapi.json",
        "--default-non-nullable",
        "false",
        "-o",
        "build/streamrep.d.ts",
    )
    node(
        "node_modules/typescript/bin/tsc",
        "--strict",
        "--module",
        "nodenext",
        "--outDir",
        "build",
        "client.ts",
    )
    shown = json.loads(node("build/client.js", str(http.base_url), "secret"))
    assert len(shown["items"]) == 3
    assert "strategy" in shown["refusal"]
    assert http.journal.export_user("ana")["likes"] == shown["items"][:1]


@slow
def test_the_api_can_be_browsed_and_tried_with_no_other_host(serve, open_page):  # noqa: F811
    page = open_page(serve(shop(), key="secret").base_url, "/docs")
    page.get_by_role("button", name="Authorize").click()
    page.locator("#auth-bearer-value").fill("secret")
    page.get_by_role("button", name="Apply credentials").first.click()
    page.get_by_role("button", name="Close").first.click()
    route = page.locator("#operations-default-recommend")
    route.locator(".opblock-summary-control").click()
    route.get_by_role("button", name="Try it out").click()
    route.locator("textarea").fill('{"user": "ana", "k": 1, "pin": {"i3": 0}}')
    route.get_by_role("button", name="Execute").click()
    expect(route.locator(".live-responses-table")).to_contain_text('"item": "i3"')
