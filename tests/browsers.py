"""Chromium, for pages that the test's own servers give."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

#: Chromium's own calls home are off, and no name resolves.
QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("STREAMREP_TEST_BROWSER") else pytest.skip)("chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=QUIET) as made,
    ):
        yield made


@pytest.fixture
def open_page(browser):
    """Open a path of a server. No script may fail, and nothing may be asked of another host."""
    faults = []
    with browser.new_context() as context:

        def opened(home, path="", width=1280):
            page, home = context.new_page(), str(home)
            page.set_viewport_size({"width": width, "height": 800})
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
            page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
            page.goto(home + path, timeout=120_000)
            return page

        yield opened
    assert not faults
