"""What durability costs: a step (choose and observe) through the journal, beside the bare agent."""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import Load, play, print_header, print_row, race

from streamrep.adapters.journal import Journal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--disk", type=Path, help="a folder on the disk to measure")
    disk = parser.parse_args().disk
    columns = "Agent, µs", "Journal, µs", "In batches of 30, µs", "Log, kB", "One sync, µs"
    print_header("Candidates, d=20", "`keep_log`", *columns)
    for candidates, keep_log in ((10, True), (100, True), (100, False)):
        load = Load(candidates=candidates)
        agent = load.trained()
        first = agent.stats.decisions
        with (
            tempfile.TemporaryDirectory(dir=disk) as folder,
            Journal(folder, agent, keep_log=keep_log) as journal,
        ):

            def batched(tasks, journal=journal):
                for task in tasks:
                    with journal.batch():
                        play(journal, [task])

            ways = {"agent": partial(play, agent), "journal": partial(play, journal), "batched": batched}
            seconds = race(ways, partial(load.tasks, 10))
            steps = journal.agent.stats.decisions - first
            size = Path(folder, "decisions.jsonl").stat().st_size / steps
            cells = [f"{1e6 * spent / 300:.0f}" for spent in seconds.values()]
            sync = f"{1e6 * sync_seconds(Path(folder)):.0f}"
            print_row([candidates, keep_log, *cells, f"{size / 1000:.1f}", sync])


def sync_seconds(folder: Path) -> float:
    """The median wall time of one small write and sync. CPU time leaves this wait out."""
    waits = []
    with (folder / "probe").open("wb", buffering=0) as file:
        for _ in range(101):
            start = time.perf_counter()
            file.write(bytes(100))
            os.fsync(file.fileno())
            waits.append(time.perf_counter() - start)
    return statistics.median(waits)


if __name__ == "__main__":
    main()
