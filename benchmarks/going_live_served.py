"""Going live as a shop would: `streamrep serve` with no options, over HTTP, on the system's clock.

A service starts from the first three quarters of Online Retail. It gets a visit each second for three times
its wait, which takes half an hour, and three hits in ten are reported as clicks. A copy of it is only asked
for previews. The figure is the precision of ten against each visit's basket.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_header, print_row
from service import running
from stream_data import CREDITS
from stream_protocols import WAIT

from streamrep import Client

WAITS, HEARD = 3, 0.3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="as for streams.py")
    data = parser.parse_args().folder / "online-retail"
    orders = pd.read_csv(data / "orders.csv.gz", dtype={"item": str})
    launch, rng, hits = orders.time.quantile(0.75), np.random.default_rng(0), []
    later = orders[orders.time > launch].groupby(["time", "user"]).item.agg(set)[: WAITS * int(WAIT)]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        orders[orders.time <= launch].to_csv(history := Path(scratch, "orders.csv"), index=False)

        def start(name: str, *files: object) -> Client:
            serve = "-m", "streamrep", "serve", "--port", 0, "--state", Path(scratch, name), *files
            service = stack.enter_context(running(*serve, stdout=subprocess.PIPE, text=True))
            return stack.enter_context(Client(service.stdout.readline().split()[-1], timeout=120))

        live = start("live", "--items", data / "items.csv", "--history", history)
        # With no seed, a second start from the files would fit another model. The first is idle meanwhile.
        shutil.copytree(Path(scratch, "live"), Path(scratch, "untouched"))
        untouched, began = start("untouched"), time.monotonic()
        for second, ((_, user), basket) in enumerate(later.items()):
            time.sleep(max(began + second - time.monotonic(), 0))
            lists = live.recommend(int(user), 10), untouched.preview(int(user), 10)
            hits.append([sum(str(place.item) in basket for place in each) for each in lists])
            for place in lists[0]:
                if str(place.item) in basket and rng.random() < HEARD:
                    live.observe(place.id, 1)
    print_header("Wait", "Untouched", "Live", "Live over untouched")
    for number, (own, first) in enumerate(np.reshape(hits, (WAITS, -1, 2)).mean(axis=1) / 10, 1):
        print_row([str(number), f"{first:.3f}", f"{own:.3f}", f"{own / first:.2f}"])
    print(f"online-retail: {CREDITS['online-retail']}")


if __name__ == "__main__":
    main()
