"""Time and memory of a replay: python benchmarks/replay_scale.py [ROWS]

One policy goes through generated bandit logs of a tenth of ROWS and of ROWS, by default ten million, with 100
items of 20 features. Each runs in a process of its own, and times the agent's own step as it goes.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Load, cpu_seconds, note, play, print_header, print_row

from streamrep.adapters.logs import replay

ITEMS, DIM, VISITS, BLOCK = 100, 20, 25, 100_000


def write_log(folder: Path, rows: int) -> None:
    """Users come 200 at a time, and are shown items at random."""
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


def measure(folder: Path) -> dict[str, float]:
    load = Load(DIM, ITEMS)
    agent, steps = load.trained(), []
    own = 0.0

    def time_steps(share: float) -> None:
        nonlocal own
        start = time.process_time()
        steps.append(cpu_seconds(play, agent, load.tasks(30)) / 900)
        own += time.process_time() - start

    start = time.process_time()
    report = replay(
        folder / "log.csv", items=folder / "items.csv", policies=["adaptive"], progress=time_steps
    )
    seconds = time.process_time() - start - own
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"users": report.users, "seconds": seconds, "step": float(np.median(steps)), "peak": peak}


def run(rows: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        note(f"Replaying {rows:,} rows")
        write_log(Path(folder), rows)
        return json.loads(subprocess.check_output([sys.executable, __file__, "--measure", folder]))


def main(most: int) -> None:
    run(10_000)  # compiles
    print_header(
        "Rows", "Users", "CPU seconds", "µs a row", "Agent's step, µs", "Steps a row", "Peak memory, MB"
    )
    for rows in (most // 10, most):
        users, seconds, step, peak = run(rows).values()
        figures = (
            f"{seconds:.0f}",
            f"{1e6 * seconds / rows:.1f}",
            f"{1e6 * step:.1f}",
            f"{seconds / rows / step:.2f}",
        )
        print_row([f"{rows:,}", f"{users:,}", *figures, f"{peak / 1e6:.0f}"])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(Path(sys.argv[2]))))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
