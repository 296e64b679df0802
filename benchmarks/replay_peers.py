"""Replay's figures beside other libraries', on the same rows: python benchmarks/replay_peers.py

Each side scores the same fixed lists, which replay takes as its baseline. It needs the `bench` extra.
"""

import sys

import numpy as np
import pandas as pd
import ranx
from estimators.bandits import gaussian, ips, snips
from harness import print_header, print_row

from streamrep.adapters.logs import replay

USERS, ITEMS, SINCE = 500, 200, 800
Figures = dict[str, tuple[float, float]]


def ranking(rng: np.random.Generator) -> Figures:
    """Users have from 1 to 59 likes, and the lists hold items that they have seen."""
    popular = rng.dirichlet(np.full(ITEMS, 0.5))
    likes = [
        (f"u{user}", f"i{item}")
        for user in range(USERS)
        for item in rng.choice(ITEMS, rng.integers(1, 60), False, popular)
    ]
    log = pd.DataFrame(likes, columns=["user", "item"]).assign(time=rng.integers(1_000, size=len(likes)))
    lists = pd.DataFrame(
        {"user": np.repeat(log.user.unique(), ITEMS), "item": [f"i{item}" for item in range(ITEMS)] * USERS}
    )
    lists = lists[lists.item.isin(log.item)].assign(
        score=lambda x: popular[x.item.str[1:].astype(int)] * rng.random(len(x))
    )
    ours = replay(log, baseline=lists, split="time", since=SINCE, policies=["random"]).policies["baseline"]

    hidden = {user: dict.fromkeys(rows.item, 1) for user, rows in log[log.time >= SINCE].groupby("user")}
    unseen = lists.merge(log[log.time < SINCE], how="left").query("time != time")
    run = {
        user: dict(zip(x.item, x.score, strict=True)) for user, x in unseen.groupby("user") if user in hidden
    }
    names = ("ndcg", "recall", "hit_rate")
    theirs = ranx.evaluate(ranx.Qrels(hidden), ranx.Run(run), [f"{name}@10" for name in names])
    return {f"ranx, {name}@10": (getattr(ours, name).value, theirs[f"{name}@10"]) for name in names}


def bandit(rng: np.random.Generator) -> Figures:
    """Four of ten items are on offer in each row, with uneven chances."""
    offers = rng.permuted(np.tile(np.arange(10), (20_000, 1)), axis=1)[:, :4]
    chances = rng.dirichlet(np.full(4, 5.0), len(offers))
    rows, shown = np.arange(len(offers)), rng.multinomial(1, chances).argmax(axis=1)
    log = pd.DataFrame(
        {"item": offers[rows, shown], "propensity": chances[rows, shown], "offer": list(offers)}
    )
    log["click"] = rng.random(len(log)) < 0.6 - 0.05 * log.item
    lists = pd.DataFrame({"item": range(10)})
    ours = replay(log, candidates="offer", baseline=lists, policies=["random"]).policies["baseline"]

    plain, normalised, interval = theirs = ips.Estimator(), snips.Estimator(), gaussian.Interval()
    for row in log.itertuples():
        for estimator in theirs:
            estimator.add_example(row.propensity, row.click, row.item == min(row.offer))
    return {
        "vw-estimators, IPS": (ours.ips.value, plain.get()),
        "vw-estimators, self-normalised": (ours.value, normalised.get()),
        "vw-estimators, low end of IPS": (ours.ips.low, interval.get()[0]),
        "vw-estimators, high end of IPS": (ours.ips.high, interval.get()[1]),
    }


def main() -> None:
    rng = np.random.default_rng(0)
    figures = ranking(rng) | bandit(rng)
    print_header("Figure", "streamrep", "The other library")
    for name, pair in figures.items():
        print_row([name, *(f"{value:.6f}" for value in pair)])
    sys.exit(not np.allclose(*zip(*figures.values(), strict=True), rtol=1e-4))


if __name__ == "__main__":
    main()
