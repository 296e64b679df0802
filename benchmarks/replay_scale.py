"""Time and memory of a replay, at two lengths: python benchmarks/replay_scale.py [ROWS]

A replay goes through generated CSV logs of a tenth of ROWS and of ROWS, by default a million. Each replay
runs in a process of its own, after a short one that loads the compiled code.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import Load, cpu_seconds, note, print_header, print_row

from streamrep.adapters.logs import replay

ITEMS, DIM, VISITS, BLOCK = 100, 20, 25, 100_000


def tastes(folder: Path, rows: int) -> dict:
    """A bandit log. Users come 200 at a time, and are shown one of 100 items of 20 features at random."""
    load = Load(DIM, ITEMS)
    features, rng = load.catalogue[:ITEMS], load.rng
    header = ",".join(["item", *(f"x{column}" for column in range(DIM))])
    np.savetxt(folder / "items.csv", np.c_[np.arange(ITEMS), features], "%g", ",", header=header, comments="")
    with (folder / "log.csv").open("w") as file:
        file.write("time,user,item,reward,propensity\n")
        for start in range(0, rows, BLOCK):
            steps = np.arange(min(BLOCK, rows - start))
            users, items = steps // (200 * VISITS) * 200 + steps % 200, rng.integers(ITEMS, size=len(steps))
            rewards = np.sum(load.thetas(users.max() + 1)[users] * features[items], axis=1)
            table = np.c_[start + steps, start // VISITS + users, items, rng.normal(rewards, 0.3)]
            np.savetxt(file, table, f"%d,%d,%d,%.3f,{1 / ITEMS}")
    return {"items": str(folder / "items.csv"), "policies": ["adaptive"]}


def contexts(folder: Path, rows: int) -> dict:
    """A bandit log of anonymous requests, each with a device that decides the click, and 3 of 20 items."""
    rng = np.random.default_rng(0)
    offers, devices = (
        rng.permuted(np.tile(np.arange(20, dtype=np.int8), (rows, 1)), axis=1),
        rng.integers(4, size=rows),
    )
    clicks = rng.random(rows) < np.where(offers[:, 0] % 4 == devices, 0.5, 0.1)
    table, header = np.c_[offers[:, 0], clicks, devices, offers[:, :3]], "item,click,device,offer,propensity"
    np.savetxt(folder / "log.csv", table, f"%d,%d,d%d,%d|%d|%d,{1 / 3}", header=header, comments="")
    return {"context": "device", "candidates": "offer", "policies": ["catalogue"]}


def likes(folder: Path, rows: int) -> dict:
    """A history with a user for every 50 rows and an item for every 100. Users keep to one of ten genres."""
    rng = np.random.default_rng(0)
    users = rng.integers(rows // 50, size=rows)
    items = 10 * (rows // 1_000 * rng.random(rows) ** 2).astype(int) + users % 10
    np.savetxt(
        folder / "log.csv",
        np.c_[users, items, np.arange(rows)],
        "%d,%d,%d",
        header="user,item,time",
        comments="",
    )
    return {}


LOGS = {
    "Bandit, adaptive": tastes,
    "Bandit with context, catalogue": contexts,
    "Likes in time order, all six": likes,
    "Likes split by time, catalogue": lambda *given: (
        likes(*given) | {"policies": ["catalogue"], "split": "time"}
    ),
}


def measure(name: str, rows: int) -> dict[str, float]:
    for length in (5_000, rows):
        with tempfile.TemporaryDirectory() as folder:
            options = LOGS[name](Path(folder), length)
            seconds = cpu_seconds(lambda log, given: replay(log, **given), Path(folder, "log.csv"), options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": seconds, "peak": peak}


def run(name: str, rows: int) -> dict[str, float]:
    note(f"{name}: {rows:,} rows")
    return json.loads(subprocess.check_output([sys.executable, __file__, "--measure", name, str(rows)]))


def main(most: int) -> None:
    print_header("Log and policy", f"CPU seconds, {most // 10:,} rows", f"{most:,} rows", "Ratio", "Peak MB")
    for name in LOGS:
        short, long = run(name, most // 10), run(name, most)
        times = short["seconds"], long["seconds"], long["seconds"] / short["seconds"]
        print_row(
            [name, *(f"{x:.1f}" for x in times), f"{short['peak'] / 1e6:.0f}, {long['peak'] / 1e6:.0f}"]
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]))))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
