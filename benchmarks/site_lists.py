"""What each list of a site costs among 100,000 items, against a plain top ten; and real lists by title.

The requests take turns, and the figures are medians of process CPU time. With a folder of data, it also
prints each strategy's list on Online Retail, on a day in June and one in December, after that much history.
"""

import argparse
import statistics
import time
from pathlib import Path

import pandas as pd
from catalogue_speed import described, history
from harness import print_header, print_row

from streamrep import Recommender

ITEMS, ROWS, TURNS, CALLS = 100_000, 1_000_000, 9, 200
RULES = {
    "placement": "home",
    "skip_liked": True,
    "recent_items": [5, 55],
    "where": {"brand": {"not": ["brand 1", "brand 2"]}, "price": {"max": 40}},
    "boost": [{"where": {"topic": "topic 3"}, "by": 2}],
    "pin": {777: 0},
}
REQUESTS = {
    "Plain": {},
    "A placement, a page, `skip_liked`, two recent items, `where`, `boost` and `pin`": RULES | {"page": 0},
    "`similar`": {"strategy": "similar", "recent_items": [5]},
    **{f"`{strategy}`": {"strategy": strategy} for strategy in ("trending", "bestsellers", "again", "new")},
}


def costs() -> None:
    shop = Recommender(described(0, ITEMS), seed=0)
    shop.warm_start(history(ROWS, ITEMS))
    times = {name: [] for name in REQUESTS}
    for turn in range(TURNS):
        for name, rules in REQUESTS.items():
            start = time.process_time()
            for user in range(turn * CALLS, (turn + 1) * CALLS):
                shop.recommend(user, 10, **rules)
            times[name].append((time.process_time() - start) / CALLS)
    print_header("A top ten", "µs", "Against a plain one")
    for name, own in times.items():
        ratio = statistics.median(a / b for a, b in zip(own, times["Plain"], strict=True))
        print_row([name, f"{1e6 * statistics.median(own):.0f}", f"{ratio:.2f} ×"])
    start = time.process_time()
    users = len(shop.audience(5, ROWS))
    print(f"\n`audience` takes {1e6 * (time.process_time() - start) / users:.0f} µs for each user in memory.")


def titles(data: Path) -> None:
    orders = pd.read_csv(data / "online-retail/orders.csv.gz", dtype={"item": str})
    items = pd.read_csv(data / "online-retail/items.csv", dtype=str, index_col="item").title.str.capitalize()
    for day in "2011-06-15", "2011-12-05":
        past, now = orders[orders.time < pd.Timestamp(day).timestamp()], pd.Timestamp(day).timestamp()
        shop, known = Recommender(seed=0, text=["title"]), past.drop_duplicates("item")
        for added, new in known.groupby(known.time // 86_400):
            shop.agent.advance(added * 86_400)
            shop.add_items({item: {"title": items[item]} for item in new.item})
        shop.agent.advance(now)
        shop.warm_start(past[["user", "item", "time"]])
        user, viewed = past.user.iloc[-1], past.item.value_counts().index[1]
        print(f"\n{day}, for the customer {user}, viewing {items[viewed]}")
        for strategy in "personal", "similar", "trending", "bestsellers", "again", "new":
            rules = {"recent_items": [viewed]} if strategy == "similar" else {}
            print(
                f"  {strategy}:",
                "; ".join(items[each.item] for each in shop.preview(user, 8, strategy=strategy, **rules)),
            )
        print("  personal, for a stranger:", "; ".join(items[each.item] for each in shop.preview(None, 8)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder that has online-retail")
    options = parser.parse_args()
    titles(options.data) if options.data else costs()
