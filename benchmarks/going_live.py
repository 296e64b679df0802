"""Whether going live harms the lists, when nearly every slate is ignored.

A recommender starts from a history, with the service's wait and its default reward of 0. Its lists are then
scored beside those of an untouched copy. On Online Retail the figure is the precision of ten against each
later basket, and on KuaiRec it is the share of the ten that the user likes. FOLDER is as for streams.py.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import copy
import logging
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import print_header, print_row
from stream_data import CREDITS, log, table
from stream_protocols import WAIT
from summaries import with_error

from streamrep import Recommender

#: A burst of ignored slates comes before this basket, and the next few are scored.
_BURST, _BEFORE, _AFTER = 1_500, 500, 150
_KINDS = {"click": 1.0, "purchase": 5.0}


class Traffic(NamedTuple):
    #: The share of the hits that are reported.
    heard: float = 0.3
    #: How they are: "clicks", "zeros" for every place at once, "kinds", or kinds with "amounts".
    reports: str = "clicks"
    #: The seconds between two baskets, in the place of the log's own.
    pace: float | None = None
    #: Anonymous slates that are ignored, for each basket.
    idle: int = 0
    #: Who ignores a burst of slates: a "crawler", a "robot" with one id, or "everyone".
    burst: str | None = None
    #: Whether the list that is scored is the anonymous visitor's.
    anonymous: bool = False
    #: How many baskets come before the site begins to report.
    unreported: int = 0
    #: How many baskets come between a slate and its reports.
    lag: int = 0


SHOP = {
    "rare clicks": Traffic(0.04),
    "every hit clicked": Traffic(1.0),
    "a visit each second": Traffic(pace=1),
    "idle visitors": Traffic(idle=3),
    "after a crawl": Traffic(burst="crawler"),
    "after a robot": Traffic(burst="robot"),
    "after an e-mail": Traffic(burst="everyone"),
    "tracking begins late": Traffic(unreported=600),
    "clicks five minutes later": Traffic(pace=1, lag=300),
    "zeros at once": Traffic(reports="zeros"),
    "kinds": Traffic(reports="kinds"),
    "amounts": Traffic(reports="amounts"),
    "anonymous list": Traffic(idle=1, anonymous=True),
}
VIDEO = {"videos, every like": 1.0, "videos, 3% of likes": 0.03}


def launched(
    items: int, history: pd.DataFrame, now: float, **settings: Any
) -> tuple[Recommender, Recommender]:
    shop = Recommender(range(items), reward_timeout=WAIT, default_reward=0, **settings)
    shop.agent.advance(now)
    shop.warm_start(history)
    return shop, copy.deepcopy(shop)


def report(shop: Recommender, decision: int, hit: bool, reports: str, rng: np.random.Generator) -> None:
    if reports == "zeros" or (hit and reports == "clicks"):
        shop.observe(decision, float(hit))
    elif hit:
        shop.observe(decision, "click")
        if rng.random() < 0.3:
            shop.observe(decision, "purchase", amount=rng.lognormal(3, 1) if reports == "amounts" else None)


def baskets(folder: Path, traffic: Traffic, validation: bool, seed: int, **settings: Any) -> np.ndarray:
    """The live and the untouched precision. The first quarter of the baskets is not scored."""
    events, rng = log(folder, "online-retail", seed, validation), np.random.default_rng([seed, 1])
    rows, launch = events.rows, events.rows.time.quantile(0.75)
    later = rows[rows.time > launch].groupby(["time", "user"]).item.agg(set)
    later = later[: _BEFORE + _AFTER if traffic.burst else 1_200 if traffic.idle else 2_500]
    kinds = {"rewards": _KINDS} if traffic.reports in ("kinds", "amounts") else {}
    shop, untouched = launched(
        events.items, rows[rows.time <= launch], launch, seed=seed, **kinds, **settings
    )
    hits, delay, due = [], 0.0, deque()
    for number, ((time, user), basket) in enumerate(later.items()):
        time = launch + number * traffic.pace if traffic.pace else time
        if traffic.burst and number == _BEFORE:
            for other in range(_BURST):
                shop.agent.advance(time + 5 * other)
                shop.recommend({"crawler": None, "robot": user, "everyone": other}[traffic.burst], 10)
            delay = 5 * _BURST + WAIT + 100
        shop.agent.advance(time + delay)
        for _ in range(traffic.idle):
            shop.recommend(None, 10)
        slate, who = shop.recommend(user, 10), None if traffic.anonymous else user
        lists = shop.preview(None, 10) if traffic.anonymous else slate, untouched.preview(who, 10)
        hits.append([sum(place.item in basket for place in each) for each in lists])
        due.append((slate, basket, traffic.heard * (number >= traffic.unreported)))
        slate, basket, heard = due.popleft() if len(due) > traffic.lag else ([], (), 0)
        for place in slate:
            hit = place.item in basket and rng.random() < heard
            report(shop, place.id, hit, traffic.reports, rng)
    return np.mean(hits[_BEFORE if traffic.burst else len(hits) // 4 :], axis=0) / 10


def videos(folder: Path, heard: float, seed: int, **settings: Any) -> np.ndarray:
    """Half of the likes are the history.

    Each user then comes twice, and gets ten videos that are new to them.
    """
    rows, rng = table(folder, "kuairec/likes"), np.random.default_rng([seed, 1])
    rows = pd.DataFrame({name: pd.factorize(rows[name])[0] for name in ("user", "item")})
    liked, history = rows.groupby("user").item.agg(set), rows[rng.random(len(rows)) < 0.5]
    shop, untouched = launched(rows.item.max() + 1, history, 1.7e9, seed=seed, **settings)
    had, hits = (
        [{user: [] for user in liked.index} | dict(history.groupby("user").item.agg(list)) for _ in "ab"],
        [],
    )
    for turn, user in enumerate(np.concatenate([rng.permutation(liked.index) for _ in "ab"]).tolist()):
        shop.agent.advance(1.7e9 + 20 * turn)
        slate = shop.recommend(user, 10, exclude=had[0][user])
        hits.append([])
        for own, places in zip(had, (slate, untouched.preview(user, 10, exclude=had[1][user])), strict=True):
            own[user] += [place.item for place in places]
            hits[-1].append(len(liked[user].intersection(own[user][-10:])))
        for place in slate:
            report(shop, place.id, place.item in liked[user] and rng.random() < heard, "clicks", rng)
    return np.mean(hits, axis=0) / 10


def play(case: str, folder: Path, validation: bool, seed: int, **settings: Any) -> np.ndarray:
    if case in VIDEO:
        return videos(folder, VIDEO[case], seed, **settings)
    return baskets(folder, SHOP[case], validation, seed, **settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--cases", nargs="+", choices=[*SHOP, *VIDEO], default=[*SHOP, *VIDEO])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="an earlier stretch, for choosing settings")
    options = parser.parse_args()
    logging.getLogger("streamrep").setLevel(logging.ERROR)
    seeds = range(first := 100 * options.validation, first + options.seeds)
    print_header("Case", "Untouched", "Live", "Live over untouched")
    for case in options.cases:
        live, untouched = np.transpose(
            [play(case, options.folder, options.validation, seed) for seed in seeds]
        )
        print_row([case, f"{untouched.mean():.3f}", f"{live.mean():.3f}", with_error(live / untouched, 2)])
    for data in "online-retail", "kuairec":
        print(f"{data}: {CREDITS[data]}")


if __name__ == "__main__":
    main()
