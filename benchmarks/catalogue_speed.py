"""The recommender's speed and memory on catalogues, as ratios within one run.

Times are CPU times of one thread, after compilation. `implicit` has 64 factors. FOLDER is as for
catalogues.py, and only the part named implicit reads it.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import random
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from catalogue_data import likes
from catalogue_peers import fit_ials, for_implicit
from harness import cpu_seconds, print_header, print_row, race

from streamrep import Recommender
from streamrep.adapters.journal import Journal

Rows = Iterator[tuple[str, str, str]]
LARGE, WAIT = 100_000, 600.0
_TOPICS = 50


def history(rows: int, items: int, seed: int = 0) -> pd.DataFrame:
    """Likes with a long tail, 40 for each user, of which half are in that user's favourite topic."""
    rng = np.random.default_rng(seed)
    users = rng.integers(rows // 40, size=rows)
    topics = np.where(rng.random(rows) < 0.5, users % _TOPICS, rng.integers(_TOPICS, size=rows))
    ranks = (items // _TOPICS * rng.random(rows) ** 3).astype(int)
    return pd.DataFrame({"user": users, "item": ranks * _TOPICS + topics})


def described(start: int, count: int) -> dict[int, dict]:
    return {
        item: {
            "topic": f"topic {item % _TOPICS}",
            "brand": f"brand {item % 997}",
            "price": 1 + item * 7 % 200 / 4,
            "tags": [f"tag {item % modulus}" for modulus in (11, 37, 101)],
        }
        for item in range(start, start + count)
    }


def warmed(items: object, table: pd.DataFrame, **settings: float) -> Recommender:
    shop = Recommender(items, seed=0, **settings)
    if settings:
        shop.agent.advance(0)
    shop.warm_start(table)
    return shop


def visit(shop: Recommender, users: list[int], **rules: object) -> None:
    for user in users:
        shop.recommend(user, 10, **rules)


class Steady:
    """Top tens at such a pace that `waiting` of them wait. A fifth get a click, five seconds later."""

    def __init__(self, shop: Recommender, waiting: int = 1_000) -> None:
        self.shop, self.pace, self.now = shop, WAIT / waiting, 0.0
        self.clicks, self.rng = deque[tuple[float, int]](), random.Random(0)

    def serve(self, users: list[int]) -> None:
        shop, clicks = self.shop, self.clicks
        for user in users:
            self.now += self.pace
            shop.agent.advance(self.now)
            while clicks and clicks[0][0] <= self.now:
                shop.observe(clicks.popleft()[1], 1)
            slate = shop.recommend(user, 10, skip_seen=True)
            if self.rng.random() < 0.2:
                clicks.append((self.now + 5, slate[int(10 * self.rng.random() ** 2)].id))


def beside_implicit(options: argparse.Namespace) -> Rows:
    data = likes(options.folder, "goodbooks", 5)
    matrix, items = data.matrix(data.rows), data.described(())
    fits = {"ours": lambda _: warmed(items, data.rows), "implicit": lambda _: fit_ials(matrix, 0)}
    ours, theirs = race(fits, lambda: None, 3).values()
    yield (
        "`warm_start` on goodbooks, against `implicit`'s fit",
        f"{ours / theirs:.2f} ×",
        f"{ours:.2f} s, {theirs:.2f} s",
    )

    shop, model, seen = warmed(items, data.rows), fit_ials(matrix, 0), for_implicit(matrix)
    rng, rows = np.random.default_rng(0), [seen[user] for user in range(data.shape[0])]
    tens = {
        "ours": lambda users: visit(shop, users, skip_seen=True),
        "implicit": lambda users: [model.recommend(user, rows[user], N=10) for user in users],
    }
    ours, theirs = race(tens, lambda: rng.integers(len(rows), size=1_000).tolist()).values()
    detail = f"{1e3 * ours:.0f} µs, {1e3 * theirs:.0f} µs"
    yield "A top ten with `skip_seen` there, against `implicit`'s", f"{ours / theirs:.2f} ×", detail

    site = Steady(warmed(items, data.rows, reward_timeout=WAIT, default_reward=0))
    site.serve(rng.integers(len(rows), size=3_000).tolist())
    ours, theirs = race(
        tens | {"ours": site.serve}, lambda: rng.integers(len(rows), size=1_000).tolist()
    ).values()
    detail = f"{1e3 * ours:.0f} µs, {1e3 * theirs:.0f} µs"
    yield "The same with all its learning, steady", f"{ours / theirs:.2f} ×", detail


def slowest_calls(options: argparse.Namespace) -> Rows:
    """Bare ids and no history, so that all learning falls within the timed calls."""
    shop, rng, steps = Recommender(range(LARGE), seed=0), np.random.default_rng(0), options.calls // 2
    quality, seconds = rng.beta(1, 12, LARGE).tolist(), np.zeros((steps, 2))
    for step, (user, draw) in enumerate(
        zip(rng.integers(20_000, size=steps).tolist(), rng.random(steps), strict=True)
    ):
        start = time.process_time()
        (place,) = shop.recommend(user)
        middle = time.process_time()
        shop.observe(
            place.id, float(draw < quality[place.item] * (3 if (place.item - user) % 5 == 0 else 0.5))
        )
        seconds[step] = middle - start, time.process_time() - middle
    for name, times in zip(("recommend", "observe"), 1e3 * seconds.T, strict=True):
        detail = f"median {np.median(times):.3f} ms, 99.9% within {np.quantile(times, 0.999):.2f} ms"
        yield f"The slowest `{name}` of {steps:,}, among {LARGE:,} items", f"{times.max():.1f} ms", detail


def peak_bytes(work: Callable[[], object]) -> int:
    """What Python and NumPy allocate at most. Tracing slows the work, so time is measured apart."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(_: argparse.Namespace) -> Rows:
    def cost(rows: int, items: int) -> tuple[float, int]:
        work = partial(warmed, range(items), history(rows, items))
        return cpu_seconds(work), peak_bytes(work)

    base_seconds, base_bytes = cost(200_000, 10_000)
    larger = {"the history": (2_000_000, 10_000), "the items": (200_000, LARGE), "both": (2_000_000, LARGE)}
    for name, sizes in larger.items():
        seconds, peak = cost(*sizes)
        yield (
            f"`warm_start` with ten times {name}",
            f"time {seconds / base_seconds:.1f} ×, memory {peak / base_bytes:.1f} ×",
            f"{seconds:.1f} s, {peak / 1e6:.0f} MB, from {base_seconds:.1f} s, {base_bytes / 1e6:.0f} MB",
        )


def churn(_: argparse.Namespace) -> Rows:
    def turn_over(count: int) -> None:
        shop = Recommender(seed=0)
        for start in range(0, count, 5):
            shop.add_items(described(start, 5))
        for start in range(0, count, 5):
            shop.retire_items(range(start, start + 5))

    small, large = cpu_seconds(turn_over, LARGE // 10), cpu_seconds(turn_over, LARGE)
    name = f"Adding and retiring {LARGE:,} items five at a time, against a tenth of them"
    yield name, f"{large / small:.1f} ×", f"{large:.1f} s, {small:.2f} s"


def rules(_: argparse.Namespace) -> Rows:
    shop, rng = warmed(described(0, LARGE), history(400_000, LARGE)), np.random.default_rng(0)
    where = {"price": {"max": 30}, "tags": ["tag 1", "tag 2", "tag 3"]}
    variants = {"plain": {}, "`where`": {"where": where}, "`limit_per`": {"limit_per": {"topic": 2}}}
    methods = {name: partial(visit, shop, **arguments) for name, arguments in variants.items()}
    times = race(methods, lambda: rng.integers(10_000, size=100).tolist())
    plain = times.pop("plain")
    for name, seconds in times.items():
        detail = f"{1e4 * seconds:.0f} µs, {1e4 * plain:.0f} µs"
        yield f"A top ten of {LARGE:,} with {name}, against one without", f"{seconds / plain:.2f} ×", detail


def million(_: argparse.Namespace) -> Rows:
    shop, rng = warmed(range(10 * LARGE), history(2_000_000, 10 * LARGE)), np.random.default_rng(0)
    factors = rng.standard_normal((10 * LARGE, 64), np.float32)
    methods = {
        "ours": partial(visit, shop, skip_seen=True),
        "product": lambda users: [factors @ factors[user] for user in users],
    }
    ours, product = race(methods, lambda: rng.integers(50_000, size=20).tolist()).values()
    name = f"A top ten of {10 * LARGE:,}, against one product with 64 factors"
    yield name, f"{ours / product:.2f} ×", f"{50 * ours:.1f} ms, {50 * product:.1f} ms"


def waiting(_: argparse.Namespace) -> Rows:
    """No slate has been old enough to be learned from, so all that is added is their own."""
    shop = warmed(
        range(10_000), history(400_000, 10_000), reward_timeout=WAIT, default_reward=0, max_pending=10 * LARGE
    )
    users = list(range(500))
    visit(shop, users * 4)
    tracemalloc.start()
    visit(shop, users * (LARGE // len(users) - 4))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    yield f"Memory for each of {LARGE:,} waiting top tens", f"{held / (LARGE - 2_000):.0f} B", ""
    with tempfile.TemporaryDirectory() as folder:
        Journal(Path(folder, "shop"), shop, clock=lambda: 1.0).close()
        start = time.perf_counter()
        with Journal(Path(folder, "shop"), clock=lambda: 1.0) as journal:
            seconds, pending = time.perf_counter() - start, journal.stats().pending
    yield "A restart with those waiting", f"{seconds:.2f} s", f"{pending:,} decisions"


PARTS = {
    "waiting": waiting,
    "implicit": beside_implicit,
    "slowest": slowest_calls,
    "growth": growth,
    "churn": churn,
    "rules": rules,
    "million": million,
}


def compile_kernels() -> None:
    for shop in (Recommender(range(500), seed=0), warmed(described(0, 500), history(4_000, 500))):
        for turn in range(3_000):
            for place in shop.recommend(turn % 150, 1 + turn % 2, skip_seen=True):
                shop.observe(place.id, float((place.item + turn) % 5 == 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--calls", type=int, default=1_000_000, help="how many the slowest is sought among")
    options = parser.parse_args()
    compile_kernels()
    print_header("Measure", "Figure", "Detail")
    for part in options.parts:
        for row in PARTS[part](options):
            print_row(row)


if __name__ == "__main__":
    main()
