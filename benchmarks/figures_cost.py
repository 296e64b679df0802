"""What the store of figures, and an experiment, take from a journal's steady rate.

The catalogue, the wait and the clicks are those of service.py. There is no HTTP and no wait for the disk, so
the share is larger here than in a service. One journal takes short turns with the counting and without it,
and each figure is the median ratio of neighbouring turns' processor time.
"""

import statistics
import tempfile
import time
from collections import Counter, deque
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from catalogue_speed import described, history, warmed
from harness import print_header, print_row
from service import ITEMS, ROWS, WAIT

from streamrep.serving import recording
from streamrep.serving.commands.experiments import SetHoldout
from streamrep.serving.figures.requests import keyed
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import answer, parse

SLATES, TURNS = 100, 150


def main() -> None:
    rng, clicks = np.random.default_rng(0), deque[int]()
    shop = warmed(described(0, ITEMS), history(ROWS, ITEMS), reward_timeout=WAIT, default_reward=0)
    nothing = dict.fromkeys(("served", "rewarded", "impression_of"), lambda *_: None)

    def turn(counting: bool) -> float:
        users = rng.integers(20_000, size=SLATES).tolist()
        statuses, latencies = Counter[int](), []
        with nullcontext() if counting else patch.multiple(recording, **nothing), journal.batch(sync=False):
            start = time.thread_time()
            for number, user in enumerate(users):
                slate = answer(journal, parse({"type": "recommend", "user": user, "k": 10}))
                if number % 5 == 0:
                    clicks.append(slate["decisions"][user % 10]["id"])
                if len(clicks) > 400:
                    answer(journal, parse({"type": "reward", "id": clicks.popleft(), "reward": 1}))
                for _ in range(counting * (1 + (number % 5 == 0))):
                    statuses[200] += 1
                    latencies.append(0.004)
            if counting:
                keyed(statuses, latencies)
            return (time.thread_time() - start) / SLATES

    print_header("Counted", "A slate without, µs", "Share of the rate that it costs")
    with tempfile.TemporaryDirectory() as folder, Journal(folder, shop) as journal:
        for name, share in ("The figures", 0), ("The figures and a holdout of 10%", 0.1):
            journal.run(SetHoldout.of(share))
            pairs = [{on: turn(on) for on in (n % 2 == 0, n % 2 == 1)} for n in range(30 + TURNS)][30:]
            cost = 1 - statistics.median(pair[False] / pair[True] for pair in pairs)
            print_row([name, f"{1e6 * statistics.median(pair[False] for pair in pairs):.0f}", f"{cost:.1%}"])


if __name__ == "__main__":
    main()
