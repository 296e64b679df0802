"""The report as a colleague reads it."""

import os
import re
import shutil
import warnings
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from slow import slow

from streamrep.adapters.logs import replay
from streamrep.adapters.logs.report.findings import Interval, Switch
from streamrep.adapters.logs.report.text_tables import sections

NAMES = ["绿茶", "红茶", "咖啡", "<b>चाय</b>", "ชา", "x" * 300]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reports")


@pytest.fixture(scope="module")
def clicks(folder):
    rng = np.random.default_rng(0)
    users, items = np.arange(2_000) // 10, rng.integers(6, size=2_000)
    rewards = (-1) ** (users + items) + 0.1 * rng.standard_normal(2_000)
    log = pd.DataFrame(
        {"user": users, "item": np.array(NAMES)[items], "reward": rewards, "propensity": 1 / 6}
    )
    log.to_csv(folder / "clicks.csv", index=False)
    report = replay(folder / "clicks.csv", policies=["adaptive", "random"])
    report.write_html(folder / "clicks.html")
    return report


@pytest.fixture(scope="module")
def orders(folder):
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"item": range(60), "title": [f"{NAMES[n % 6]} {n}" for n in range(60)]})
    log = pd.DataFrame({"user": rng.integers(200, size=1_500), "item": rng.integers(60, size=1_500)})
    log.assign(user="ana" + log.user.astype(str), time=1.7e9 + 600 * log.index).to_csv(folder / "orders.csv")
    report = replay(folder / "orders.csv", items=items, policies=["trending", "rules", "again"])
    report = replace(report, live=replace(report.live, switches=[Switch(report.live.periods[1].end, "")]))
    report.write_html(folder / "orders.html")
    return report


def text_of(path):
    return re.sub(r"<style>.*</style>|<[^>]*>", " ", path.read_text("utf-8"), flags=re.DOTALL)


def test_the_page_names_its_file_and_dates_and_no_user(orders, folder):
    page = text_of(folder / "orders.html")
    opening = page[: page.index("Plots")]
    for part in ("orders.csv", "2023-11-14", f"on {datetime.now(UTC):%Y}", "nDCG is 1 if", "cannot prove"):
        assert part in opening
    assert page.count("†") == 2
    assert "绿茶" in page
    assert not re.search(r"ana\d", page)


def test_each_term_is_explained_before_its_table(clicks):
    leads = {section.title.split(":")[0]: section.lead for section in sections(clicks)}
    assert "inverse propensity" in leads["Other estimates"]
    assert "Doubly robust starts" in leads["Other estimates"]
    assert "effective sample size is" in leads["Evidence"]
    assert "A direction is" in leads["Directions of taste"]


def test_cold_start_stops_where_an_estimate_is_missing(clicks):
    def table(known):
        curve = [Interval(0.5, 0, 1) if turn in known else Interval() for turn in range(10)]
        found = sections(replace(clicks, cold_start=clicks.cold_start | {"adaptive": curve}))
        return next((section.header for section in found if section.title == "Cold start"), None)

    assert table({0, 1, 2, 9}) == ["Policy", "1", "2", "3", "±"]
    assert table({0, 9}) is None


def test_any_script_is_drawn_without_boxes(clicks, folder):
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns of each box that it draws
        clicks.plot(folder / "plot.png")
        clicks.plot(folder / "plot.svg")
    assert "绿茶" in (folder / "plot.svg").read_text("utf-8")
    assert "&lt;b&gt;चाय&lt;/b&gt;" in text_of(folder / "clicks.html")


@slow
def test_all_of_it_fits_a_phone(clicks, orders, folder):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("STREAMREP_TEST_BROWSER") else pytest.skip)("chromium is not on PATH")
    quiet = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
    outside = """() => [...document.querySelectorAll('td, th, p, img')].filter(
        x => x.getBoundingClientRect().right > innerWidth || x.scrollWidth > x.clientWidth + 1
    ).map(x => x.outerHTML.slice(0, 200))"""
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=quiet) as made,
    ):
        page = made.new_page()
        for name in ("clicks", "orders"):
            page.set_content((folder / f"{name}.html").read_text("utf-8"))
            for width in (390, 760, 1_200):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate(outside) == []
                assert page.locator("td[data-label^=Lift]").nth(1).is_visible()
