"""The tables that only a replay in time order has."""

from collections.abc import Iterator

from streamrep.adapters.logs.report import explanations
from streamrep.adapters.logs.report.cells import Section, point
from streamrep.adapters.logs.report.findings import Live
from streamrep.tables.summary import moment

_TITLE_LENGTH = 80


def over_time(live: Live, names: list[str], what: str, places: int) -> Iterator[Section]:
    if not live.periods:
        return
    starts, rows = [period.start for period in live.periods], []
    for period, end in zip(live.periods, [*starts[1:], float("inf")], strict=True):
        switched = any(period.start <= switch.time < end for switch in live.switches)
        figures = (point(period.policies[name], places) for name in names)
        rows.append([moment(period.start) + " †" * switched, f"{period.users:,}", *figures])
    times = ", ".join(moment(switch.time) for switch in live.switches)
    yield Section(
        f"{what} over time",
        "Each period holds the same number of scored events.",
        ["From", "Users", *names],
        rows,
        f"† The recommender found that tastes had changed, at {times}." if times else "",
    )


def signals(live: Live) -> Iterator[Section]:
    if live.signals:
        yield Section(
            "Which signals mattered",
            "The recommender's own reasons for the items that it got right. Signals overlap, so this is not "
            "what it would lose without each.",
            ["Signal", "Meaning", "Strongest reason", "Among the reasons"],
            [
                [x.signal, explanations.SIGNALS.get(x.signal, ""), f"{x.strongest:.0%}", f"{x.present:.0%}"]
                for x in live.signals
            ],
            words=True,
        )


def examples(live: Live) -> Iterator[Section]:
    for number, example in enumerate(live.examples, 1):
        rows = [["had lately", _joined(example.recent)]] * bool(example.recent)
        rows.append(["chose next", _joined([example.chosen])])
        for name, titles in example.lists.items():
            found = f"place {titles.index(example.chosen) + 1}" if example.chosen in titles else "a miss"
            rows.append([f"{name} ({found})", _joined(titles) or "nothing"])
        lead = "These users were picked at even steps through the log, whether the lists hit or missed."
        yield Section(
            f"Example {number}: a user at {moment(example.time)}", lead * (number == 1), [], rows, words=True
        )


def _joined(titles: list[str]) -> str:
    return "; ".join(x if len(x) <= _TITLE_LENGTH else f"{x[: _TITLE_LENGTH - 3]}..." for x in titles)
