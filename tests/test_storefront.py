"""The example storefront in Chromium, started as `make storefront` starts it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from browsers import browser, open_page  # noqa: F401
from playwright.sync_api import expect
from slow import slow

from streamrep import Client

pytestmark = slow
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def addresses():
    """Of the service and of the shop."""
    command = [sys.executable, Path(__file__).parents[1] / "examples/storefront", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield [process.stdout.readline().split()[-1] for _ in range(2)]
        finally:
            process.terminate()


def titles(page, name):
    expect(section := page.get_by_role("region", name=name)).to_be_visible()
    return section.locator("b").all_inner_texts()


def links(page):
    return [link.get_attribute("href").partition("?")[0] for link in page.locator("section a").all()]


def test_the_lists_follow_a_guest_through_a_purchase_and_a_sign_in(addresses, open_page):  # noqa: F811
    page = open_page(addresses[1])
    assert len(set(links(page))) == 12
    before, bought = titles(page, "For you"), []
    for _ in range(3):
        page.goto(f"{addresses[1]}/search?q=ginger")
        page.locator("section a", has_not_text=re.compile("|".join(["^$", *bought]))).first.click()
        bought.append(title := page.locator("h1").inner_text())
        assert all(set(each.split()) & set(title.split()) for each in titles(page, "Similar products"))
        assert len(set(links(page))) == 8
        page.get_by_role("button", name="Add to basket").click()
        expect(page.locator("ol")).to_contain_text(title)
    assert len(titles(page, "Complete your order")) == 4
    page.get_by_role("button", name="Buy").click()
    assert sorted(titles(page, "Buy again")) == sorted(set(bought))
    assert sum("ginger" in each for each in titles(page, "For you")) > sum(
        "ginger" in each for each in before
    )
    page.get_by_role("button", name="Sign in as u002").click()
    expect(page.locator("header")).to_contain_text("You are u002")
    with Client(addresses[0]) as shop:
        assert len(shop.export_user("u002")["earlier_ids"]) == 1
        assert shop.placements["search"].rewards >= 3
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("header")).to_contain_text("You are guest-")
    expect(page.get_by_role("region", name="Buy again")).to_have_count(0)


def test_paging_search_and_the_email_on_a_phone(addresses, open_page):  # noqa: F811
    page, seen = open_page(addresses[1], "/category/tea", 320), []
    for _ in range(6):
        if page.get_by_text("That is all.").count():
            break
        seen += links(page)
        page.get_by_role("link", name="Next page").click()
    with Client(addresses[0]) as shop:
        teas = shop.preview(None, 99, where={"kind": "tea", "stock": {"min": 1}})
    assert sorted(seen) == sorted(f"/product/{each.item}" for each in teas)
    for words in MARKUP, "Vanilla":
        page.get_by_label("Search").fill(words)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(f"found for “{words}”")
    assert {"vanilla" in each for each in titles(page, "Results")} == {True}
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_role("link", name="E-mail").click()
    assert len(titles(page, "Picked for you this week")) == 4
