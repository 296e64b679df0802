"""What a replay in time order found: the figures by group and over time, the signals, and some lists."""

from collections import Counter
from functools import partial

import numpy as np

from streamrep.adapters.logs.log import Log, LogOptions
from streamrep.adapters.logs.protocols.time_order import LiveResult
from streamrep.adapters.logs.report.explanations import duration
from streamrep.adapters.logs.report.findings import (
    Example,
    GroupValues,
    Interval,
    Live,
    Period,
    Ranking,
    SignalShare,
    Switch,
)
from streamrep.adapters.logs.report.ranking_values import values_of
from streamrep.adapters.logs.report.verdicts import best_baseline, listed
from streamrep.core.types import Indices
from streamrep.evaluation.live import Mask, Played
from streamrep.evaluation.live_policies import Served
from streamrep.evaluation.ranking import Group
from streamrep.tables.summary import moment

_PERIODS, _EVENTS_A_PERIOD = 12, 100
_EXAMPLES, _RECENT = 3, 3
#: A share of the events that deserves a note.
_NOTABLE = 0.05


def findings(log: Log, result: LiveResult, options: LogOptions) -> tuple[Ranking, Live]:
    played, timeline = result.played, log.timeline
    assert timeline is not None
    stream, counted = played.stream, played.counted
    known = np.bincount(stream.item[: played.start], minlength=len(timeline.items)) > 0
    returning = np.isin(stream.user[played.rows], stream.user[: played.start])
    figures = partial(_figures, played, options.top, np.ones_like(known))
    groups = {
        "all": figures(counted),
        "new_to_user": figures(~played.repeat),
        "repeats": figures(played.repeat),
        "first_visits": figures(counted & played.first_visit),
        "later_visits": figures(counted & ~played.first_visit),
        "returning_users": figures(counted & returning),
        "new_users": figures(counted & ~returning),
        "known_items": _figures(played, options.top, known, counted),
        "new_items": _figures(played, options.top, ~known, counted),
    }
    periods, times = [], stream.time[played.rows]
    for period in _periods(played):
        values = figures(period)
        ndcg = {name: Interval(x.value, x.low, x.high) for name, x in values.policies.items()}
        start, end = times[period][[0, -1]].tolist()
        periods.append(Period(start, end, values.users, values.likes, ndcg))
    served = next((one for one in result.policies.values() if isinstance(one, Served)), None)
    best = best_baseline(groups["all"])
    live = Live(
        repeats=options.repeats,
        repeat_share=played.repeat_share,
        half_life=max(result.trends, key=result.trends.__getitem__, default=None),
        half_lives=[{"seconds": life, "ndcg": ndcg} for life, ndcg in result.trends.items()],
        best_baseline=best,
        periods=periods,
        switches=[Switch(*switch) for switch in served.switches] if served else [],
        signals=_signals(served.reasons) if served else [],
        examples=_examples(log, played, [next(iter(played.lists)), *filter(None, [best])]),
    )
    return Ranking(options.top, "live", timeline.since, played.start, groups["all"].likes, groups), live


def notes_on(played: Played, ranking: Ranking, live: Live) -> list[str]:
    assert ranking.since is not None
    notes = [
        f"The policies first learn the {played.start:,} rows before {moment(ranking.since)}. The other "
        f"{len(played.stream) - played.start:,} come one by one, and {ranking.hidden_likes:,} are scored."
    ]
    if len(live.half_lives) > 1:
        tried = listed([f"{x['ndcg']:.3f} at {duration(x['seconds'])}" for x in live.half_lives])
        notes.append(f"The half-life of trending is picked in hindsight. Its nDCG was {tried}.")
    if live.repeat_share and not live.repeats:
        notes.append(
            f"{live.repeat_share:.1%} of the later likes are repeats. They are scored apart, and the "
            "main figure is for items that are new to the user. --repeats counts both."
        )
    together = np.count_nonzero(played.simultaneous & played.counted) / max(ranking.hidden_likes, 1)
    if together > _NOTABLE:
        notes.append(
            f"{together:.0%} of the scored events have the same time as the user's event before, as the "
            "lines of an order do. They come in a random order, so there the task is to complete a basket."
        )
    return notes


def _figures(played: Played, k: int, items: Mask, events: Mask) -> GroupValues:
    """Of those scored events whose item is among `items`."""
    group, stream = Group(played.lists, items, k), played.stream
    for at, row in zip(np.flatnonzero(events).tolist(), played.rows[events].tolist(), strict=True):
        tops = {name: lists[at] for name, lists in played.lists.items()}
        group.add(int(stream.user[row]), tops, stream.item[row : row + 1])
    return values_of(group)


def _periods(played: Played) -> list[Mask]:
    """The counted events, in consecutive parts of one size. There are none unless there are several."""
    count = min((total := int(played.counted.sum())) // _EVENTS_A_PERIOD, _PERIODS)
    numbers = (np.cumsum(played.counted) - 1) * count // max(total, 1)
    return [played.counted & (numbers == number) for number in range(count if count > 1 else 0)]


def _signals(reasons: list[list[str]]) -> list[SignalShare]:
    strongest, present = Counter(x[0] for x in reasons if x), Counter(name for x in reasons for name in x)
    names = sorted(present, key=lambda name: (-strongest[name], -present[name], name))
    return [SignalShare(name, strongest[name] / len(reasons), present[name] / len(reasons)) for name in names]


def _examples(log: Log, played: Played, names: list[str]) -> list[Example]:
    """Evenly spaced later visits, or failing those first ones, whether the lists hit or missed."""
    assert log.timeline is not None
    assert log.catalogue is not None
    stream, places, titles = played.stream, log.timeline.items, log.catalogue.titles

    def titled(items: Indices) -> list[str]:
        return [titles[place] for place in places[items].tolist()]

    later = played.counted & ~played.first_visit
    events = np.flatnonzero(later if later.any() else played.counted)
    examples: dict[int, Example] = {}
    for at in (int(part[len(part) // 2]) for part in np.array_split(events, _EXAMPLES) if len(part)):
        user = int(stream.user[row := played.rows[at]])
        recent = stream.item[:row][stream.user[:row] == user][-_RECENT:]
        lists = {name: titled(played.lists[name][at]) for name in names}
        (chosen,) = titled(stream.item[row : row + 1])
        examples.setdefault(user, Example(float(stream.time[row]), titled(recent), chosen, lists))
    return list(examples.values())
