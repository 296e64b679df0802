"""A report's figures as tables of text, for the terminal and the page alike."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from streamrep.adapters.logs.report.findings import Findings, Interval, OffPolicyValue, Ranking

_TURNS = (1, 2, 3, 5, 10, 20, 30)
_MEANINGS = {
    "catalogue": "the recommender as it would be deployed",
    "adaptive": "the agent over item features",
    "independent": "a model for each user",
    "popularity": "the best items over all users",
    "baseline": "your own system",
    "logging": "what the log itself earned",
}


class Section(NamedTuple):
    """A table. Its first column names the rows."""

    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    doubt: str = ""


def heading(report: Findings) -> str:
    features = report.features * (report.rank is not None)
    sizes = {"row": report.rows, "user": report.users, "item": report.items, "feature": features}
    counts = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in sizes.items() if count)
    return f"{'History of likes' if report.ranking else f'{report.kind.capitalize()} log'}: {counts}"


def measure(report: Findings) -> str:
    """What the policies' values are."""
    return f"nDCG@{report.ranking.top}" if report.ranking else "Reward"


def sections(report: Findings) -> Iterator[Section]:
    places = _places(report.policies.values())
    weighted = {name: value for name, value in report.policies.items() if isinstance(value, OffPolicyValue)}
    marked = {name: f"{name} *" for name, value in weighted.items() if not value.supported}
    if report.ranking:
        title = f"Hidden likes found in a top {report.ranking.top} of the whole catalogue"
    elif report.rounds:
        title = f"Mean reward over each user's first {report.rounds} items"
    else:
        title = "Mean reward, self-normalised"
    yield Section(
        title,
        ["Policy", measure(report), "95% interval", f"Lift of {next(iter(report.policies))} over it"],
        [
            [
                marked.get(name, name),
                _point(x, places),
                _range(x, places),
                _both(report.lift.get(name), places, "+"),
            ]
            for name, x in report.policies.items()
        ],
        "; ".join(f"{name}: {_MEANINGS[name]}" for name in report.policies if name in _MEANINGS),
        "* The log cannot support this estimate, nor a lift that involves it." if marked else "",
    )
    if report.ranking:
        yield from _ranking(report.ranking, places)
    if weighted:
        yield from _weighted(weighted, places)
    yield from _cold_start(report, places)


def _ranking(ranking: Ranking, places: int) -> Iterator[Section]:
    everyone = ranking.groups["all"]
    if not everyone.users:
        return
    yield Section(
        "Other measures, in percent",
        ["Policy", "Recall", "Hit rate", "Catalogue shown"],
        [
            [name, *(_both(_percent(x), 1) for x in (value.recall, value.hit_rate, value.coverage))]
            for name, value in everyone.policies.items()
        ],
        "recall: hidden likes that are found; hit rate: users with a find",
    )
    names = list(everyone.policies)
    others = [name for name in ("baseline", "popularity") if name in names[1:]] or names[1:2]
    rows = []
    for title, group in ranking.groups.items():
        if title != "all":
            values = [_point(group.policies[name], places) for name in (names[0], *others)]
            lift = [_both(group.lift[name], places, "+") for name in others[:1]]
            rows.append([title.replace("_", " "), f"{group.users:,}", *values, *lift])
    header = ["Group", "Users", names[0], *others, *(f"Lift over {name}" for name in others[:1])]
    yield Section(
        f"nDCG@{ranking.top} by group", header, rows, "new: with no row in what the policies learned"
    )


def _weighted(values: Mapping[str, OffPolicyValue], places: int) -> Iterator[Section]:
    rows = [
        [
            name,
            *(
                _both(x, places) + " *" * (x.value is not None and not x.supported)
                for x in (v.ips, v.doubly_robust)
            ),
        ]
        for name, v in values.items()
    ]
    marked = any(cell.endswith("*") for row in rows for cell in row[1:])
    doubt = "* The log cannot support this estimate." * marked
    yield Section("Other estimates", ["Policy", "IPS", "Doubly robust"], rows, doubt=doubt)
    rows = [
        [name, f"{v.rows_used:,}", f"{v.effective_sample_size:,.0f}", "yes" if v.supported else "no"]
        for name, v in values.items()
    ]
    yield Section("Evidence", ["Policy", "Rows used", "Effective sample size", "Enough"], rows)


def _cold_start(report: Findings, places: int) -> Iterator[Section]:
    curves = report.cold_start
    length = max(
        (turn for curve in curves.values() for turn, p in enumerate(curve, 1) if p.value is not None),
        default=0,
    )
    if length < 2:
        return
    turns = sorted({turn for turn in _TURNS if turn < length} | {length})
    rows = []
    for name, curve in curves.items():
        points = [curve[turn - 1] for turn in turns]
        halves = [(p.high - p.low) / 2 for p in points if p.high is not None and p.low is not None]
        margin = Interval(statistics.median(halves) if halves else None)
        rows.append([name, *(_point(point, places) for point in [*points, margin])])
    title = "Cold start: reward at a user's 1st, 2nd, ... interaction"
    yield Section(title, ["Policy", *map(str, turns), "±"], rows)


def _percent(share: Interval) -> Interval:
    return Interval(*(None if x is None else 100 * x for x in (share.value, share.low, share.high)))


def _places(values: Iterable[Interval]) -> int:
    """Decimal places that give the largest value three digits, and the narrowest interval at least one."""
    known = [
        (v.value, v.high - v.low) for v in values if v.value and v.low is not None and v.high is not None
    ]
    if not known:
        return 3
    largest = max(abs(value) for value, _ in known)
    narrowest = min((width for _, width in known if width > 1e-9 * largest), default=largest)
    return max(
        0,
        2 - math.floor(math.log10(max(largest, 1e-30)) + 0.01) - (largest < 0.1),
        -math.floor(math.log10(narrowest)),
    )


def _point(interval: Interval, places: int, sign: str = "") -> str:
    return "-" if interval.value is None else f"{interval.value:{sign}z.{places}f}"


def _range(interval: Interval, places: int) -> str:
    return "-" if interval.value is None else f"{interval.low:z.{places}f} to {interval.high:z.{places}f}"


def _both(interval: Interval | None, places: int, sign: str = "") -> str:
    if interval is None or interval.value is None:
        return "" if interval is None else "-"
    return f"{_point(interval, places, sign)} ({_range(interval, places)})"
