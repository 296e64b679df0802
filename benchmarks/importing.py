"""How long a client waits for its slates while `streamrep import` loads a long history into the same service.

The service has 100,000 items with attributes, and began from 100,000 likes. The client asks for a top ten
every 20 ms on one of eight connections, and each wait counts from the moment at which its request was due.
"""

import argparse
import http.client
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from catalogue_speed import described, history
from delays import ITEMS, post
from harness import print_header, print_row
from service import running

PERIOD, CONNECTIONS, FIRST_ROWS = 0.02, 8, 100_000


def waits(port: int, done: Callable[[], bool]) -> list[float]:
    own, asked, start = threading.local(), [], time.perf_counter()

    def connect() -> None:
        own.connection = http.client.HTTPConnection("127.0.0.1", port)

    def ask(user: int, due: float) -> float:
        assert post(own.connection, "/v1/recommend", b'{"user": %d, "k": 10}' % user) == 200
        return time.perf_counter() - due

    with ThreadPoolExecutor(CONNECTIONS, initializer=connect) as threads:
        for turn in range(1_000_000):
            time.sleep(max((due := start + turn * PERIOD) - time.perf_counter(), 0))
            asked.append(threads.submit(ask, turn % 5_000, due))
            if done():
                break
    return [each.result() for each in asked]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        state, items, first, more = (Path(scratch, name) for name in ("state", "items.csv", "a.csv", "b.csv"))
        table = pd.DataFrame.from_dict(described(0, ITEMS), "index")
        table.assign(tags=table.tags.str.join("|")).to_csv(items, index_label="item")
        past = history(FIRST_ROWS + rows, ITEMS).sample(frac=1, random_state=0)
        past["time"] = time.time() - 10 * np.arange(len(past))[::-1]
        past[:FIRST_ROWS].to_csv(first, index=False)
        past[FIRST_ROWS:].to_csv(more, index=False)
        serve = [
            "-m",
            "streamrep",
            "serve",
            "--port=0",
            f"--state={state}",
            f"--items={items}",
            f"--history={first}",
        ]
        with running(*serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as service:
            url, until = service.stdout.readline().split()[-1].decode(), time.perf_counter() + 10
            port = int(url.rpartition(":")[2])
            found = {"Nothing else": waits(port, lambda: time.perf_counter() > until)}
            with subprocess.Popen(
                [sys.executable, "-m", "streamrep", "import", "--url", url, "--history", more]
            ) as load:
                found[f"An import of {rows:,} rows"] = waits(port, lambda: load.poll() is not None)
            assert not load.returncode
    print_header("Meanwhile", "Seconds", "Median wait, ms", "99th percentile", "Longest")
    for name, own in found.items():
        print_row(
            [name, f"{len(own) * PERIOD:.0f}", *(f"{1e3 * x:.0f}" for x in np.quantile(own, [0.5, 0.99, 1]))]
        )


if __name__ == "__main__":
    main()
