"""The dashboard in Chromium, against the test's own server."""

import json
import os
import re
import shlex
import time
from collections import Counter

import httpx
import pytest
from browsers import browser  # noqa: F401
from playwright.sync_api import expect

from streamrep import Agent, Recommender

pytestmark = pytest.mark.skipif(
    not os.environ.get("STREAMREP_TEST_BROWSER"), reason="it needs Chromium; set STREAMREP_TEST_BROWSER=1"
)

MARKUP = '<img src=x onerror="document.title=1">'
LONG = "a/b?c#d&e" + "x" * 200
KINDS = {"click": 1, "purchase": 5}
#: What reaches past the screen's edge, or out of its own box.
CUT_OFF = """() => [...document.querySelectorAll("header *, main *")]
    .filter((node) => node.checkVisibility() && !node.closest("svg, select") && !node.matches("input"))
    .filter((node) => node.getBoundingClientRect().right > innerWidth + 0.5
        || (node.clientWidth && node.scrollWidth > node.clientWidth + 1))
    .map((node) => node.outerHTML.slice(0, 100))"""
#: The lowest contrast of any text, by the formula of WCAG 2.
CONTRAST = """() => {
    const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
    const light = (colour) => parts(colour).slice(0, 3).map((c) => c / 255)
        .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
        .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0.05);
    const behind = (node) => (parts(getComputedStyle(node).backgroundColor)[3] === 0
        ? behind(node.parentElement) : getComputedStyle(node).backgroundColor);
    const faded = (node) => node && (getComputedStyle(node).opacity < 1 || faded(node.parentElement));
    return Math.min(...[...document.querySelectorAll("header *, main *")]
        .filter((node) => node.checkVisibility() && [...node.childNodes].some((n) => n.nodeValue?.trim()))
        .map((node) => {
            const style = getComputedStyle(node);
            const [a, b] = [light(node.closest("svg") ? style.fill : style.color), light(behind(node))];
            return faded(node) ? 0 : Math.max(a / b, b / a);
        }));
}"""


@pytest.fixture
def visit(browser):  # noqa: F811
    """Open a server's dashboard. No script may fail, and nothing may be asked of another host."""
    faults = []
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(timezone_id="Asia/Tokyo", permissions=permissions) as context:

        def open_page(client, width=1280):
            page, home = context.new_page(), str(client.base_url)
            page.set_viewport_size({"width": width, "height": 800})
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
            page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
            page.goto(home, timeout=120_000)
            return page

        yield open_page
    assert not faults


def go(page, address):
    """It returns once the new page is shown."""
    page.evaluate(
        """(hash) => new Promise((done) => {
            addEventListener("hashchange", done, { once: true });
            location.hash = hash;
        })""",
        address,
    )
    expect(page.locator("#page > *").first).to_be_visible()


def tile(page, name):
    return page.locator(".tiles > div", has=page.get_by_text(name, exact=True)).locator("dd").first


def tiles(page):
    expect(page.locator(".tiles")).to_be_visible()
    return {
        text.split("\n")[0]: text.split("\n")[1:] for text in page.locator(".tiles > div").all_inner_texts()
    }


def rows(card):
    """The first line of each cell of a table."""
    cells = [row.locator("th, td").all_inner_texts() for row in card.locator("tbody tr").all()]
    return {row[0].split("\n")[0]: [cell.split("\n")[0] for cell in row[1:]] for row in cells}


def plotted(page, chart):
    expect(page.locator(f"#{chart} .point").first).to_be_attached()
    return page.evaluate(f"document.querySelector('#{chart} .js-plotly-plot').data.map((line) => line.y)")


def search(page, what, words):
    page.get_by_role("navigation").get_by_role("link", name=what).click()
    expect(page.locator("#matches")).to_be_visible()
    page.get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")


def batch(client, requests):
    replies = []
    for start in range(0, len(requests), 1_000):
        replies += client.post("/v1/batch", json={"requests": requests[start : start + 1_000]}).json()[
            "replies"
        ]
    return replies


def test_every_number_is_what_was_sent_through_a_restart_and_a_kill(command, visit, tmp_path):
    options = "--state", tmp_path / "shop", "--reward", "click=1", "--reward", "purchase=5", "--max-tasks", 50
    sent, users, server = Counter(), {}, command(*options, "--holdout", 0.3)
    late = {"email": {"reward_timeout": 0.001}}
    batch(
        server.client,
        [{"type": "add_items", "items": [*range(9)]}, {"type": "configure", "placements": late}],
    )

    def send(placement, slates, clicks, purchases):
        asked = [
            {"type": "recommend", "user": n % 149, "k": 3, "placement": placement} for n in range(slates)
        ]
        rewards = []
        for n, reply in enumerate(batch(server.client, asked)):
            users[n % 149], (first, *_) = reply["arm"], reply["decisions"]
            kinds = ["click"] * (n < clicks) + ["purchase"] * (n < purchases)
            sent.update((where, what) for where in (placement, reply["arm"]) for what in ("slate", *kinds))
            sent.update(((placement, reply["arm"]), what) for what in ("slate", *kinds))
            sent.update((place["item"], "slate") for place in reply["decisions"])
            sent.update((first["item"], kind) for kind in kinds)
            rewards += [{"type": "reward", "id": first["id"], "reward": kind} for kind in kinds]
        time.sleep(0.01)
        assert {reply["type"] for reply in batch(server.client, rewards)} == {"ok"}

    def expected(where):
        slates, clicks, purchases = (sent[where, what] for what in ("slate", "click", "purchase"))
        return [f"{number:,}" for number in (slates, 3 * slates, clicks, purchases, clicks + 5 * purchases)]

    send("home", 1_000, 1_000, 300)
    batch(server.client, [{"type": "reward", "id": 10**9, "reward": "click"}] * 300)
    server.terminate()
    assert server.wait(60) == 0
    server = command(*options)
    send("home", 700, 602, 75)
    send("email", 100, 0, 40)
    server.client.post("/v1/feedback", json={"user": 0, "item": 0, "reward": "purchase", "position": 0})
    # The counts of requests are logged every two seconds, and when they are read.
    server.client.get("/metrics")
    server.kill()
    server.wait()

    page = visit(client := command(*options).client)
    assert tiles(page) == {
        "Slates": ["1,800", "Lists served"],
        "Impressions": ["5,400", "Items in them"],
        "Click": ["1,602", "29.7% of impressions"],
        "Purchase": ["415", "7.69% of impressions"],
        "Earned": ["3,677", "2.04 a slate"],
        "Users": ["149", "Known now"],
        "Items": ["9", "On offer now"],
    }
    assert list(map(sum, plotted(page, "counts"))) == [1_800, 1_602, 415]
    expect(page.locator("#elsewhere li")).to_have_text(["Purchase1"])
    expect(page.locator("#traffic")).to_contain_text("3,820 answered, 300 refused, 0 failed")
    for title, count in ("Rewards came late", "40"), ("Requests were refused", "300"):
        expect(page.locator("#attention li", has_text=title).locator("> div").last).to_have_text(count)

    go(page, "placements")
    home, email = map(rows, page.locator(".placement").all())
    assert home == {"All": expected("home")} | {arm: expected(("home", arm)) for arm in ("model", "trending")}
    assert email["All"] == ["100", "300", "40", "200"]
    go(page, "experiments")
    for arm, (entered, slates, _, clicks, purchases) in rows(page.locator(".experiment")).items():
        assert [entered, slates, clicks] == [str(Counter(users.values())[arm]), *expected(arm)[0:3:2]]
        assert purchases == str(sent[arm, "purchase"] + (users[0] == arm))
    for item in range(9):
        go(page, f"item?id={item}")
        shown = {name: int(lines[0].replace(",", "")) for name, lines in tiles(page).items()}
        assert list(shown.values()) == [sent[item, what] for what in ("slate", "click", "purchase")]
    metrics = client.get("/metrics").text
    assert f'streamrep_slates_total{{arm="model"}} {sent["model", "slate"]}.0' in metrics
    assert sum(map(float, re.findall(r'streamrep_slate_rewards_total.*"click".* (\S+)', metrics))) == 1_602


def test_a_reward_is_drawn_at_the_time_of_its_slate_and_the_span_is_kept(serve, visit):
    now = [1_800_000_000.0]
    client = serve(Recommender(["tea"], rewards=KINDS), clock=lambda: now[0])
    slates = batch(client, [{"type": "recommend", "user": n} for n in range(40)])
    now[0] += 11
    client.post("/v1/recommend", json={"user": "last"})
    batch(
        client,
        [{"type": "reward", "id": each["decisions"][0]["id"], "reward": "purchase"} for each in slates],
    )
    page = visit(client)
    page.get_by_label("Time span").select_option("minutes")
    page.reload()
    expect(page.locator("#since")).to_have_text("Since 15 Jan 2027, 16:50:15")  # in Tokyo
    assert plotted(page, "earned")[0][-4:] == [None, 5, None, 0]
    expect(page.locator("#earned .xtick").last).to_contain_text(re.compile("1[67]:"))
    assert all(any(line) for line in plotted(page, "latency"))


def test_a_new_service_gives_the_first_requests_ready_to_copy(serve, visit):
    page = visit(client := serve(Recommender(rewards=KINDS)))
    expect(page.locator("#first-steps li")).to_have_count(3)
    commands = []
    for button in page.get_by_role("button", name="Copy").all():
        button.click()
        commands.append(shlex.split(page.evaluate("navigator.clipboard.readText()")))
    for _, address, _, body in commands:
        assert client.post(address, content=body).status_code == 200
    expect(tile(page, "Click")).to_have_text("1")
    expect(page.locator("#attention")).to_contain_text("Nothing needs attention")


def test_keys_open_what_they_may_and_signing_out_clears_the_page(serve, visit):
    client = serve(
        key={"STREAMREP_API_KEY": "all", "STREAMREP_VIEWER_KEY": "view", "STREAMREP_SITE_KEY": "site"}
    )
    client.post("/v1/recommend", json={"user": "ana"}, headers={"Authorization": "Bearer site"})
    page = visit(client, width=320)

    def sign_in(key):
        expect(page.get_by_label("API key")).to_be_focused()
        assert (page.inner_text("#page"), page.evaluate(CUT_OFF)) == ("", [])
        page.keyboard.type(key)
        with page.expect_response(re.compile("dashboard/")):
            page.keyboard.press("Enter")

    for key in "wröng", "site":
        sign_in(key)
        expect(page.locator("#wrong-key")).to_be_visible()
        page.wait_for_function("() => sessionStorage.length === 0")
    sign_in("view")
    expect(tile(page, "Slates")).to_have_text("1")
    go(page, "user?id=ana")
    expect(page.locator("#page")).to_contain_text("may see only totals")
    page.get_by_role("button", name="Sign out").click()
    sign_in("all")
    page.reload()
    search(page, "Users", "ana")
    expect(page.locator("#about")).to_contain_text("Last seen")
    assert page.evaluate(CUT_OFF) == []
    page.get_by_role("button", name="Sign out").click()
    assert (page.evaluate("sessionStorage.length"), "ana" in page.url + page.inner_text("body")) == (0, False)


def test_users_and_items_are_found_with_their_history_and_looking_changes_nothing(serve, visit, tmp_path):
    items = {name: {"title": f"{name.title()} Blend", "vegan": True} for name in ("tea", "jam", "oil")}
    client = serve(Recommender(items, text=["title"], rewards=KINDS, seed=0))
    for n in range(30):
        slate = client.post("/v1/recommend", json={"user": f"u{n}", "k": 2, "eligible": ["tea", "jam"]})
        if n < 20:
            client.post("/v1/feedback", json={"user": f"u{n}", "item": "tea", "reward": "click"})
    client.post("/v1/retire_items", json={"items": ["oil"]})
    arms = [{"name": "new", "share": 0.99, "defaults": {"strategy": "new"}}, {"name": "usual", "share": 0.01}]
    client.post("/v1/start_experiment", json={"name": "test", "arms": arms})
    slate = client.post("/v1/preview", json={"user": "u0", "k": 2}).json()
    client.get("/metrics")  # which logs the counts of the requests so far
    log, page = (tmp_path / "shop" / "decisions.jsonl").read_bytes(), visit(client)

    search(page, "Items", "TEA blend")
    assert tiles(page)["Click"] == ["20", "66.7% of impressions (95% interval: 48.8% to 80.8%)"]
    expect(page.locator("#attributes")).to_contain_text("vegantrue")
    search(page, "Items", "jam ")
    assert [lines[0] for lines in tiles(page).values()] == ["30", "0", "0"]
    search(page, "Items", "blend")
    expect(page.locator("#matches li")).to_have_text(["Tea Blendtea", "Jam Blendjam", "Oil Blendretiredoil"])
    search(page, "Users", "u0 ")
    expect(page.locator("#choices")).to_contain_text(
        re.compile(r"Tea BlendClick, from a slate, \d+ \w+ \d{4}")
    )
    expect(page.locator("#slates")).to_contain_text("Tea Blendclick")
    expect(page.locator("#next")).to_contain_text(f"“{slate['arm']}”")
    expect(page.locator("#next li a")).to_have_text([items[each["item"]]["title"] for each in slate["items"]])

    page.get_by_role("link", name="Try other requests").click()
    page.get_by_label("Other rules").fill('{"pin": {"jam": 0}')
    page.keyboard.press("Enter")
    expect(page.locator("#page")).to_contain_text("must be a JSON object")
    page.get_by_label("Other rules").fill('{"pin": {"jam": 0}}')
    page.keyboard.press("Enter")
    expect(page.locator("#tried li").first).to_have_text("Jam BlendPinned to this place.")
    assert json.loads(shlex.split(page.inner_text("code"))[-1]) == {"user": "u0", "k": 10, "pin": {"jam": 0}}
    go(page, "model")
    expect(page.locator("#signals")).to_contain_text("What an item has earned in slates")
    assert (tmp_path / "shop" / "decisions.jsonl").read_bytes() == log

    go(page, "user?id=u0")
    page.context.set_offline(True)
    page.get_by_role("searchbox").fill("u25")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    assert page.inner_text("#page") == ""
    page.context.set_offline(False)
    expect(page.locator("#about h2")).to_have_text("u25")


def test_a_small_holdout_gets_no_headline_and_says_what_it_needs(serve, visit):
    client = serve(Recommender(["tea"], rewards=KINDS))
    arms = [{"name": "control", "share": 0.1}, {"name": "model", "share": 0.9}]
    client.post("/v1/start_experiment", json={"name": "small", "arms": arms})
    batch(client, [{"type": "recommend", "user": n} for n in range(150)])
    batch(client, [{"type": "reward", "id": n, "reward": "click"} for n in range(0, 150, 2)])
    page = visit(client)
    expect(page.locator("#experiment")).to_contain_text(
        re.compile(r"too few users.*at least [\d,]+ more users")
    )
    assert page.locator(".big").count() == 0


def test_on_a_phone_nothing_is_cut_off_or_faint_and_words_stay_text(serve, visit):
    name = MARKUP + "y" * 50
    shop = Recommender({MARKUP: {"title": MARKUP}, LONG: {LONG: LONG}}, rewards={name: 1}, seed=0)
    client, arms = (
        serve(shop),
        [{"name": name, "share": 0.5}, {"name": "site", "share": 0.5, "own_list": True}],
    )
    client.post("/v1/start_experiment", json={"name": name, "arms": arms})
    users = [MARKUP, *range(9)]
    batch(client, [{"type": "recommend", "user": user, "k": 2, "placement": name} for user in users])
    batch(client, [{"type": "feedback", "user": user, "item": MARKUP, "reward": name} for user in users])
    client.post("/v1/note_import", json={"state": "failed", "message": MARKUP + LONG})
    page, escaped = visit(client, width=320), "%3Cimg+src%3Dx+onerror%3D%22document.title%3D1%22%3E"
    pages = "placements", "experiments", "users", f"user?id={escaped}", "items", f"item?id={escaped}", "try"
    for width, theme in (320, "dark"), (360, "light"), (390, "dark"):
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(color_scheme=theme)
        for address in *pages, "model", "overview":
            go(page, address)
            assert page.evaluate(CUT_OFF) == [], (width, address)
            assert page.evaluate(CONTRAST) >= 4.5, (theme, address)
            assert address == "model" or MARKUP in page.inner_text("#page"), address
            assert (page.title(), page.locator("main img").count()) == ("streamrep", 0)
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    assert page.evaluate(CONTRAST) >= 4.5


def test_a_bare_agent_has_its_totals(serve, visit):
    client = serve(Agent(2))
    client.post("/v1/choose", json={"candidates": [[1, 0], [0, 1]]})
    client.post("/v1/reward", json={"id": 0, "reward": 0.5})
    expect(tile(page := visit(client), "Earned")).to_have_text("0.5")
    for address in "placements", "experiments", "model", "users":
        go(page, address)
    expect(page.locator("#page")).to_contain_text("needs the default policy")


def test_the_demos_switch_is_on_the_chart(launch, visit):
    """Its visitors come as fast as they can, so that their tastes shift sooner.

    About one shift in ten goes unnoticed, so it waits for several.
    """
    hurry = "from streamrep.adapters import shop_visitors; shop_visitors._VISITS_A_SECOND = 1e6"
    server = launch("-c", f"{hurry}; from streamrep.cli import main; main()", "serve", "--demo", "--port", 0)
    with httpx.Client(base_url=server.stdout.readline().split()[-1].decode(), trust_env=False) as client:
        for _ in range(2_400):
            if (overview := client.get("/dashboard/totals/overview").json())["chart"]["switches"]:
                break
            time.sleep(0.25)
    assert 0 < overview["chart"]["switches"][0] - overview["notices"][0]["time"] < 30
    page = visit(client)
    expect(page.locator("#earned .shapelayer path").first).to_be_attached()
    expect(page.locator("#earned .legend")).to_contain_text("Tastes changed")
    expect(page.locator(".banner:visible")).to_contain_text(re.compile(r"last shifted on \d+ \w+ \d{4}"))
