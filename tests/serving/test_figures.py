"""The store of figures, and what the dashboard makes of it."""

import shutil

import pytest

from streamrep import Agent, Recommender
from streamrep.recommender import slate_ledger
from streamrep.serving.commands.dashboard import CountUsers, LeadingItems, ModelPage, ReadFigures, TrySlate
from streamrep.serving.dashboard import attention, overview
from streamrep.serving.figures import requests, store
from streamrep.serving.figures.series import RESOLUTIONS, SPANS, Table
from streamrep.serving.journal.journal import Journal
from streamrep.serving.service_state import ImportStatus

DAY, START = 86_400, 1_800_000_000.0


@pytest.fixture
def now():
    return [START]


@pytest.fixture
def journal(tmp_path, now):
    shop = Recommender(range(6), rewards={"click": 1, "buy": 5}, reward_timeout=60, max_tasks=5, seed=0)
    with Journal(tmp_path / "shop", shop, clock=lambda: now[0]) as made, made.batch():
        yield made


def reading(journal, span="hour"):
    return journal.run(ReadFigures.of(span))["reading"]


def test_every_span_adds_up_to_what_it_covers_and_the_store_stays_bounded():
    table, times = Table(), range(0, 500 * DAY, 7_001)
    table.add(0, ("ended",), 1, 1)
    for time in times:
        table.add(time, ("a",), 1, 2)
    for span in SPANS.values():
        window = table.window(span, times[-1], 0.0)
        count = sum(time >= window.first * span.seconds for time in times)
        assert window.values["a",].sum(axis=0).tolist() == [count, 2 * count]
    table.add(times[-1], ("new",), 1, 1)
    assert table.totals()["a",] == (len(times), 2 * len(times))
    assert [len(run.values) for run in table.series["a",].runs] == [kept for _, kept in RESOLUTIONS]
    assert (table.totals()["ended",], sum(len(run.values) for run in table.series["ended",].runs)) == (
        (1, 1),
        0,
    )


def test_too_many_placements_are_counted_together(monkeypatch):
    monkeypatch.setattr(store, "MAX_SERIES", 3)
    figures = store.Figures()
    for number in range(10):
        figures.served(START, (str(number), None, None), 1)
    counts = {cell.placement: count for cell, (count, _) in figures.totals().items()}
    assert counts == {"0": 1, "1": 1, "2": 1, store.OTHER: 7}


def test_windows_of_shards_that_were_read_a_moment_apart_line_up():
    tables = Table(), Table()
    for table in tables:
        table.add(START, ("a",), 1, 0)
    window, later = (table.window(SPANS["hour"], START + 60 * n, 0.0) for n, table in enumerate(tables))
    window.include(later)
    assert window.values["a",][-3:, 0].tolist() == [0, 2, 0]


def test_a_reward_that_only_the_log_can_place_goes_to_its_slate_through_a_kill(tmp_path, now, monkeypatch):
    monkeypatch.setattr(slate_ledger, "REMEMBERED", 0)
    shop = Recommender(range(3), rewards={"buy": 5}, reward_timeout=60)
    with Journal(tmp_path / "shop", shop, clock=lambda: now[0]) as journal:
        journal.start_experiment("test", [{"name": "a", "share": 0.5}, {"name": "b", "share": 0.5}])
        slate = journal.recommend("ana", placement="email")
        for _ in range(3):
            with journal.batch():
                for _ in range(256):
                    journal.recommend(None, placement="email")
            now[0] += 3_600
        assert journal.agent._ledger.slate_of(slate[0].id) is None
        journal.observe(slate[0].id, "buy")
        journal.observe(slate[0].id, "buy", amount=-2)
        shutil.copytree(tmp_path / "shop", tmp_path / "killed")
    for name in "shop", "killed":
        with Journal(tmp_path / name, clock=lambda: now[0]) as journal:
            found = reading(journal, "day")
        chart = overview.of_slates(found)["chart"]
        assert chart["arms"][0]["name"] == slate.arm
        assert chart["arms"][0]["per_slate"][int((START - chart["since"]) // chart["step"])] == 3
        (email,) = overview.of_placements(found, {})
        assert [(each["kind"], each["worth"]) for each in email["kinds"]] == [("buy", 5), ("buy refund", -2)]
        assert [(each.kind, each.count) for each in found.events.entries()] == [("late_reward", 1)]


def test_an_erasure_takes_a_users_amounts_out_of_the_sums(journal):
    for user, amount in ("ana", 123.5), ("bo", 40), ("ana", None):
        journal.observe(journal.recommend(user, placement="home")[0].id, "buy", amount)
    journal.erase_user("ana")
    assert reading(journal).sums.kinds == reading(journal, "year").sums.kinds == {"buy": (3, 45)}
    assert journal.placements()["home"].earned == 45


def test_a_bare_agents_figures_survive_a_kill(tmp_path):
    with Journal(tmp_path / "agent", Agent(2)) as journal:
        made = [journal.choose(), *journal.choose_many([[1, 0], [0, 1]], ["a", "b"])]
        journal.observe(made[0].id, 2)
        journal.observe_many([each.id for each in made], [9, 3, 0])
        shutil.copytree(tmp_path / "agent", tmp_path / "killed")
    for name in "agent", "killed":
        with Journal(tmp_path / name) as journal:
            sums = reading(journal).sums
        assert (sums.impressions, sums.kinds) == (3, {"reward": (2, 5), "reward of 0 or less": (1, 0)})


def test_users_are_counted_in_memory_and_on_the_disk(tmp_path):
    with Journal(tmp_path / "shop", Recommender(range(3), max_tasks=5)) as journal:
        for users in range(30), range(20, 40):
            journal.checkpoint()
            with journal.batch():
                for user in users:
                    journal.recommend(user)
        journal.erase_user(0)
        journal.end_task(39)
        assert journal.run(CountUsers()) == {"users": 38}


def test_what_needs_attention(journal, now):
    def titles(last_import=None):
        return [each.title for each in attention.concerns(reading(journal), last_import, None)]

    assert titles(ImportStatus(START, "running", "")) == []
    slates = [journal.recommend(None) for _ in range(500)]
    assert titles(ImportStatus(START, "failed", "")) == [
        "No slate has earned a reward",
        "The last import failed",
    ]
    now[0] += 700
    journal.observe(slates[0][0].id, "click")
    assert titles(ImportStatus(START, "running", "")) == [
        "The last import did not finish",
        "Rewards came late",
    ]
    now[0] += 2 * DAY
    assert titles() == []


def test_the_leading_items_are_those_of_the_week(journal, now):
    for item, days in (0, 7), (1, 1), (2, 0):
        for user in range(30 - item):
            journal.observe(journal.recommend(user, eligible=[item])[0].id, "click")
        now[0] += days * DAY
    lists = journal.run(LeadingItems())["leaders"].lists()
    assert [(each["item"], each["shown"]) for each in lists["rewarded"]] == [("1", 29), ("2", 28)]
    assert [each["item"] for each in lists["rising"]] == ["2"]


@pytest.mark.parametrize(
    ("habit", "signal"), [(lambda user, n: user, "repeats"), (lambda user, n: 0, "trend")]
)
def test_the_signal_that_explains_a_site_matters_most_and_looking_changes_nothing(tmp_path, habit, signal):
    with Journal(tmp_path / "shop", Recommender(range(40), seed=0), clock=lambda: START) as journal:
        with journal.batch():
            for n in range(400):
                user = n % 20 if signal == "repeats" else n
                journal.feedback(user, habit(user, n) if n < 370 or signal == "repeats" else n % 40, 1)
        before = journal.preview(3, 5)
        signals = journal.run(ModelPage())["signals"]
        assert (signals[0]["name"], sum(each["share"] for each in signals)) == (signal, pytest.approx(1))
        tried = journal.run(TrySlate.of(3, 5))["places"]
        assert [each["item"] for each in tried] == [str(each.item) for each in before]
        assert journal.preview(3, 5) == before


def test_latencies_are_right_to_a_tenth():
    table = Table()
    for value, count in requests.keyed({}, [0.003] * 90 + [0.2] * 10)["latency"].items():
        table.add(START, ("latency", value), count, 0)
    window = table.window(SPANS["hour"], START, 0.0)
    assert requests.latencies(window, 0.5)[-2:] == [None, pytest.approx(0.003, rel=0.1)]
    assert requests.latencies(window, 0.99)[-1] == pytest.approx(0.2, rel=0.1)
