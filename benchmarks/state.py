"""What a save and a load cost with many users: `python benchmarks/state.py [USERS]`.

Each user has been shown three slates of one item, out of 50 with 20 features, and the last still awaits its
reward. Times are process CPU time. It uses released calls only, so it runs on any release. Needs Linux.
"""

import gc
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from streamrep import Recommender


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1_024


def measure(name, action):
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.process_time()
    result = action()
    seconds, peak = time.process_time() - start, megabytes("VmHWM")
    print(f"{name}: {seconds:.1f} s; memory {before:,.0f} MB before, {peak:,.0f} MB at the peak")
    return result


def main(users):
    rng = np.random.default_rng(0)
    features, tastes = rng.standard_normal((50, 20)), rng.standard_normal((20, 3))
    shop = Recommender(range(50), features, seed=0, max_tasks=users, max_pending=users)
    for user in range(users):
        theta = tastes @ rng.standard_normal(3)
        for _ in range(2):
            (shown,) = shop.recommend(user)
            shop.observe(shown.id, features[shown.item] @ theta + rng.standard_normal())
        shop.recommend(user)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "state")
        measure("save", lambda: shop.save(path))
        print(f"file: {path.stat().st_size / 2**20:,.0f} MB")
        assert measure("load", lambda: Recommender.load(path)).agent.stats == shop.agent.stats


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
