"""A long life of one journal: `python benchmarks/long_run.py [--requests N] [--users N]`. Needs Linux.

A visit is a top ten of 1,000 items, a click on one of them and two orders: four requests, of which the top
ten has a key. Five visits in six bring a new user until all have come; the rest bring back a random one. The
clock moves on a millisecond a request, and 32 visits share a sync. When a tenth of the users have come, and
again at the end, the folder is copied as a kill would leave it, and is opened in a new process.
"""

import argparse
import gc
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import print_header, print_row

from streamrep import Recommender
from streamrep.serving.journal.journal import Journal, folder_of

ITEMS, BATCH, START = 1_000, 32, 1.8e9

RESTART = """
import json, re, sys, time
from streamrep.adapters.journal import Journal
journal = Journal(sys.argv[1], clock=lambda: float(sys.argv[2]))
journal.recommend("user-0", 10)
ready = time.time(), time.process_time()
memory = int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(json.dumps([*ready, memory]))
journal.close()
"""


class Visitors:
    def __init__(self, users: int) -> None:
        self.rng, self.users, self.known, self.requests = np.random.default_rng(0), users, 0, 0
        #: The longest call, in wall time and in its thread's CPU time.
        self.slowest = [0.0, 0.0]

    def now(self) -> float:
        return START + self.requests / 1_000

    def visit(self, journal: Journal) -> None:
        draws = self.rng.random(4).tolist()
        if self.known < self.users and (draws[0] < 5 / 6 or not self.known):
            number, self.known = self.known, self.known + 1
        else:
            number = int(draws[1] * self.known)
        user, group = f"user-{number}", number % 10
        slate = self.call(journal, journal.recommend, user, 10, key=self.requests)
        clicked = next((place for place in slate if place.item % 10 == group), slate[0])
        self.call(journal, journal.observe, clicked.id, clicked.item % 10 == group)
        for draw in draws[2:]:
            self.call(journal, journal.feedback, user, 10 * int(draw**2 * ITEMS / 10) + group, 1)

    def call(self, journal: Journal, method, *values, **named):
        self.requests += 1
        wall, cpu = time.perf_counter(), time.thread_time()
        with journal.batch(sync=False):
            result = method(*values, **named)
        spent = time.perf_counter() - wall, time.thread_time() - cpu
        self.slowest = list(map(max, self.slowest, spent))
        return result


def resident() -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1_024


def megabytes(folder: Path, pattern: str) -> float:
    sizes = []
    for path in folder.glob(pattern):
        try:
            sizes.append(path.stat().st_size)
        except FileNotFoundError:  # a checkpoint is being written
            continue
    return sum(sizes) / 1e6


def restarts(journal: Journal, visitors: Visitors, copy: Path) -> list[list[str]]:
    """Just as a checkpoint has ended, the log since its snapshot is what a start must go through."""
    folder, rows = folder_of(journal), []
    with folder.checkpoints.turn:
        shutil.copytree(folder.path, copy)
    for after in ("a kill", "a clean stop"):
        started = time.time()
        command = [sys.executable, "-c", RESTART, copy, str(visitors.now())]
        ready, cpu, memory = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        rows.append([f"{visitors.known:,}", after, f"{ready - started:.2f}", f"{cpu:.2f}", f"{memory:.0f}"])
    shutil.rmtree(copy)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5_000_000)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--max-tasks", type=int, default=100_000)
    parser.add_argument("--retention", type=int, default=100_000_000, help="bytes")
    options = parser.parse_args()
    visitors, starts = Visitors(options.users), []
    shop = Recommender(range(ITEMS), seed=0, max_tasks=options.max_tasks, reward_timeout=30)
    columns = (
        "Resident, MB",
        "Log, MB",
        "Users, MB",
        "Checkpoints",
        "Slowest call, CPU ms",
        "Wall ms",
        "CPU µs a request",
    )
    print_header("Requests", "Users", *columns)
    with tempfile.TemporaryDirectory() as scratch:
        folder, copy = Path(scratch, "state"), Path(scratch, "copy")
        with Journal(folder, shop, retention_bytes=options.retention, clock=visitors.now) as journal:
            for _ in range(2_000):  # so that no kernel is loaded or compiled in a timed call
                visitors.visit(journal)
            gc.freeze()  # as `streamrep serve` does
            for tenth in range(1, 11):
                visitors.slowest, memory, log = [0.0, 0.0], 0.0, 0.0
                first, cpu = visitors.requests, time.process_time()
                while visitors.requests < options.requests * tenth / 10:
                    for _ in range(BATCH):
                        visitors.visit(journal)
                    journal.sync()
                    memory, log = max(memory, resident()), max(log, megabytes(folder, "*.jsonl"))
                    if not starts and visitors.known >= options.users / 10:
                        starts += restarts(journal, visitors, copy)
                each = 1e6 * (time.process_time() - cpu) / max(visitors.requests - first, 1)
                wall, slowest = (1e3 * seconds for seconds in visitors.slowest)
                written = journal.status()["checkpoints"]
                figures = memory, log, megabytes(folder, "users.db"), written, slowest, wall, each
                print_row([f"{x:,.0f}" for x in (visitors.requests, visitors.known, *figures)])
            starts += restarts(journal, visitors, copy)
            pause = journal.status()["checkpoint_pause_seconds"]
    print(f"\nThe longest pause for a snapshot: {1e3 * pause:.0f} ms\n")
    print_header("Users", "Start after", "To the first reply, s", "CPU s", "Resident, MB")
    for row in starts:
        print_row(row)


if __name__ == "__main__":
    main()
