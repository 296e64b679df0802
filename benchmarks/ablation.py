"""What each signal and each part of the model earns: every case again, with one of them switched off.

Each figure is one run on validation data. FOLDER is as for streams.py and catalogues.py.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import catalogue_protocols as catalogues
import context
import going_live
import numpy as np
import pandas as pd
import positions
import stream_protocols as streams
from harness import print_header, print_row
from stream_data import log, table

from streamrep import Recommender
from streamrep.recommender.model import model
from streamrep.recommender.model.settings import PARTS
from streamrep.recommender.model.signals import BUILT_IN

SEED = 100
EVERY_ITEM = "nothing, and every item is ranked"


def first_baskets(folder: Path) -> float:
    """The precision of ten against the first basket of each later customer from abroad."""
    rows = table(folder, "online-retail/orders")
    countries = pd.read_csv(folder / "online-retail/users.csv", index_col="user").country
    rows = rows[rows.time < rows.time.quantile(0.75)]
    history, shop = rows[rows.time < rows.time.median()], streams.Recommender(seed=SEED)
    for user, country in countries.items():
        shop.set_user(user, {"country": country})
    shop.warm_start(history[["user", "item", "time"]])
    firsts = rows[(rows.time == rows.groupby("user").time.transform("min")) & ~rows.user.isin(history.user)]
    baskets = firsts[firsts.user.map(countries) != countries.mode()[0]].groupby("user").item.agg(set)
    return np.mean(
        [place.item in basket for user, basket in baskets.items() for place in shop.preview(user, 10)]
    )


def cases(folder: Path) -> dict[str, dict[str, Callable[[], float]]]:
    def replay(name: str, repeats: bool) -> Callable[[], float]:
        return lambda: streams.Replay(log(folder, name, SEED, True), repeats).ours(seed=SEED).mean()

    def catalogue(protocol: Callable, data: str, **options: object) -> Callable[[], float]:
        trial = catalogues.Trial(folder, data, SEED, True)
        return lambda: protocol(trial, **options)[catalogues.OURS]().astype(float).mean()

    signals = {
        "Globo": replay("globo", False),
        "MovieTweetings": replay("movietweetings", False),
        "Retail, repeats": replay("online-retail", True),
        "Diginetica": lambda: streams.diginetica(folder, True, seed=SEED).mean(),
        "Retail, top ten": catalogue(catalogues.top_ten, "online-retail"),
        "Cold items": catalogue(catalogues.cold_items, "online-retail", names=("title",)),
        "First baskets": partial(first_baskets, folder),
    }
    parts = {
        "MovieTweetings": signals["MovieTweetings"],
        "Going live": lambda: going_live.play("every hit clicked", folder, True, SEED)[0],
        "New users": catalogue(catalogues.new_users, "online-retail"),
        "Jester": catalogue(catalogues.top_ten_of_complete, "jester"),
        "From nothing": catalogue(catalogues.from_nothing, "kuairec", names=("categories",)),
        "Positions": partial(positions.play, positions.WORLDS["shop"], 0.5, True, SEED),
        "Letter": lambda: context.play(
            context.Streamrep, context.Problem(folder / "classes/letter.csv.gz"), SEED
        )[0],
    }
    return {"signals": signals, "parts": parts}


def measured(case: Callable[[], float], off: str) -> float:
    without = [] if off in ("nothing", EVERY_ITEM) else [off]
    with ExitStack() as stack:
        for module in catalogues, context, going_live, positions, streams:
            stack.enter_context(patch.object(module, "Recommender", partial(Recommender, without=without)))
        if off == EVERY_ITEM:
            stack.enter_context(patch.object(model, "FEW", 12_000))
        return case()


def main() -> None:
    rows = {"signals": [*(signal.name for signal in BUILT_IN), EVERY_ITEM], "parts": list(PARTS)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", choices=rows, default=list(rows))
    options = parser.parse_args()
    logging.getLogger("streamrep").setLevel(logging.ERROR)
    for name in options.tables:
        columns = cases(options.folder)[name]
        print_header("Switched off", *columns)
        for off in "nothing", *rows[name]:
            print_row([off, *(f"{measured(case, off):.3f}" for case in columns.values())])


if __name__ == "__main__":
    main()
