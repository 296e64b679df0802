"""A report's figures as tables of text, for the terminal and the page alike. Empty parts are left out."""

import statistics
from collections.abc import Iterator, Mapping
from functools import partial

from streamrep.adapters.logs.report import explanations, live_tables
from streamrep.adapters.logs.report.cells import Section, both, bounds, percent, places_for, point
from streamrep.adapters.logs.report.findings import Findings, GroupValues, Interval, OffPolicyValue, Ranking
from streamrep.adapters.logs.report.verdicts import LEAST_SAMPLE, best_baseline, listed

_TURNS = (1, 2, 3, 5, 10, 20, 30)
_DIRECTIONS, _FEATURES, _FEATURE_LENGTH = 5, 5, 60


def heading(report: Findings) -> str:
    features = report.features * (report.rank is not None)
    sizes = {"row": report.rows, "user": report.users, "item": report.items, "feature": features}
    counts = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in sizes.items() if count)
    return f"{'History of likes' if report.ranking else f'{report.kind.capitalize()} log'}: {counts}"


def measure(report: Findings) -> str:
    """What the policies' values are."""
    return f"nDCG@{report.ranking.top}" if report.ranking else "Reward"


def sections(report: Findings) -> Iterator[Section]:
    if all(value.value is None for value in report.policies.values()):
        return
    places = places_for(report.policies.values())
    weighted = {name: value for name, value in report.policies.items() if isinstance(value, OffPolicyValue)}
    yield _main(report, [name for name, value in weighted.items() if not value.supported], places)
    if report.ranking:
        yield _other_measures(report, report.ranking)
        yield from _groups(report, report.ranking, places)
    if live := report.live:
        names = [next(iter(report.policies)), *filter(None, [live.best_baseline])]
        yield from live_tables.over_time(live, names, measure(report), places)
        yield from live_tables.signals(live)
        yield from live_tables.examples(live)
    if weighted:
        yield from _weighted(weighted, places)
    yield from _cold_start(report, places)
    yield from _directions(report)


def cold_start(report: Findings) -> dict[str, list[Interval]]:
    """The curves, as far as every policy with an estimate has one, if that is two turns or more."""
    curves = {
        name: curve for name, curve in report.cold_start.items() if report.policies[name].value is not None
    }
    known = [all(x.value is not None for x in turn) for turn in zip(*curves.values(), strict=False)]
    length = [*known, False].index(False)
    return {name: curve[:length] for name, curve in curves.items() if length > 1 and report.users > 1}


def _main(report: Findings, unsupported: list[str], places: int) -> Section:
    if report.ranking and report.live:
        title = f"The next choice, found in a top {report.ranking.top}"
    elif report.ranking:
        title = f"Hidden likes found in a top {report.ranking.top} of the whole catalogue"
    elif report.rounds:
        title = f"Mean reward over each user's first {report.rounds} items"
    else:
        title = "Mean reward"
    header = ["Policy", measure(report), "95% interval", f"Lift of {next(iter(report.policies))} over it"]
    rows = [
        [
            name + " *" * (name in unsupported),
            point(x, places),
            bounds(x, places),
            both(report.lift.get(name), places, "+"),
        ]
        for name, x in report.policies.items()
    ]
    width = len(header) - (not report.lift)
    return Section(
        title,
        explanations.INTERVALS,
        header[:width],
        [row[:width] for row in rows],
        doubt="* The log cannot support this estimate, nor a lift that involves it." * bool(unsupported),
    )


def shares(report: Findings) -> dict[str, str]:
    """The other measures of a ranking, with their labels. With one like to find, recall is the hit rate."""
    return ({} if report.live else {"recall": "Recall"}) | {
        "hit_rate": "Hit rate",
        "coverage": "Catalogue shown",
    }


def _other_measures(report: Findings, ranking: Ranking) -> Section:
    found = (
        "The hit rate is how often the next choice was anywhere in the list."
        if report.live
        else "Recall is the share of hidden likes found, and the hit rate that of users with a find."
    )
    return Section(
        "Other measures, in percent",
        f"{found} Catalogue shown is the share of the items that were in some scored list.",
        ["Policy", *shares(report).values()],
        [
            [name, *(both(percent(getattr(value, share)), 1) for share in shares(report))]
            for name, value in ranking.groups["all"].policies.items()
        ],
    )


def large_groups(ranking: Ranking) -> dict[str, GroupValues]:
    """Those with enough users to judge by."""
    return {title: x for title, x in ranking.groups.items() if title != "all" and x.users >= LEAST_SAMPLE}


def _groups(report: Findings, ranking: Ranking, places: int) -> Iterator[Section]:
    first, rows, name = next(iter(report.policies)), [], partial(explanations.group_name, report)
    for title, group in large_groups(ranking).items():
        rows.append([name(title), f"{group.users:,}", point(group.policies[first], places)])
        if best := best_baseline(group):
            rows[-1] += [f"{best} {point(group.policies[best], places)}", both(group.lift[best], places, "+")]
    lead = (
        "A repeat is an item that the user has had before. A first visit ends at the user's first pause of "
        "half an hour. Known users and items are those of the history, before scoring began."
        if report.live
        else "A new user or item has no row in what the policies learned."
    )
    header = ["Group", "Users", first, *(["Best baseline", "Lift over it"] if report.lift else [])]
    small = [name(title) for title, group in ranking.groups.items() if 0 < group.users < LEAST_SAMPLE]
    if rows:
        caption = f"Too few users to judge: {listed(small)}." if small else ""
        yield Section(f"{measure(report)} by group", lead, header, rows, caption)


def _weighted(values: Mapping[str, OffPolicyValue], places: int) -> Iterator[Section]:
    rows = [
        [
            name,
            *(
                both(x, places) + " *" * (x.value is not None and not x.supported)
                for x in (v.ips, v.doubly_robust)
            ),
        ]
        for name, v in values.items()
    ]
    marked = any(cell.endswith("*") for row in rows for cell in row[1:])
    doubt = "* The log cannot support this estimate." * marked
    yield Section(
        "Other estimates", explanations.ESTIMATES, ["Policy", "IPS", "Doubly robust"], rows, doubt=doubt
    )
    rows = [
        [name, f"{v.rows_used:,}", f"{v.effective_sample_size:,.0f}", "yes" if v.supported else "no"]
        for name, v in values.items()
    ]
    yield Section(
        "Evidence", explanations.EVIDENCE, ["Policy", "Rows used", "Effective sample size", "Enough"], rows
    )


def _cold_start(report: Findings, places: int) -> Iterator[Section]:
    if not (curves := cold_start(report)):
        return
    length = max(map(len, curves.values()))
    turns, rows = sorted({turn for turn in _TURNS if turn < length} | {length}), []
    for name, curve in curves.items():
        points = [curve[turn - 1] for turn in turns]
        halves = [(p.high - p.low) / 2 for p in points if p.high is not None and p.low is not None]
        rows.append([name, *(point(x, places) for x in [*points, Interval(statistics.median(halves))])])
    lead = "The reward at a user's 1st, 2nd, ... interaction shows how soon a policy learns a new user."
    yield Section(
        "Cold start", f"{lead} ± is the usual margin of error.", ["Policy", *map(str, turns), "±"], rows
    )


def _directions(report: Findings) -> Iterator[Section]:
    rows = [
        [
            f"{number}.",
            ", ".join(f"{x['feature'][:_FEATURE_LENGTH]} ({x['loading']:+.2f})" for x in leading[:_FEATURES]),
        ]
        for number, leading in enumerate(report.directions[:_DIRECTIONS], 1)
    ]
    if rows:
        title = f"Directions of taste: rank {report.rank}, found by {report.learner}"
        yield Section(title, explanations.DIRECTIONS, [], rows, words=True)
