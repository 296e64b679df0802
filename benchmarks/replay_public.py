"""`streamrep replay` on public data, with its time and memory: python benchmarks/replay_public.py FOLDER

docs/reference/results.md lists the files of FOLDER. Each replay is a process, with its usual policies.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import note, print_header, print_row

POLICIES = ("catalogue", "adaptive", "independent", "trending", "rules", "popularity", "random", "logging")
PLACES = {"ratings": 2, "likes": 3, "bandit": 4}
SAMPLES = Path(__file__).parents[1] / "examples" / "data"
RUNS = {
    "Globo": "globo/views.csv.gz",
    "Online Retail": "online-retail/orders.csv.gz",
    "Online Retail, by time": "online-retail/orders.csv.gz --split time",
    "Online Retail, by user": "online-retail/orders.csv.gz --split user",
    "MovieLens, 4 stars or more, by user": "movielens/ratings.csv --items movielens/movies.csv --liked 4 "
    "--split user",
    "Jester": "jester/ratings.csv.gz --rounds 20",
    "MovieLens, genres": "movielens/ratings.csv --items movielens/movies.csv",
    "Open Bandit, random": "open-bandit/random/men.csv --items open-bandit/random/item_context.csv",
    "Open Bandit, Thompson": "open-bandit/bts/men.csv --items open-bandit/bts/item_context.csv",
}


def run(folder: Path, arguments: list[str]) -> tuple[dict, float, float]:
    """The report, the CPU seconds and the peak megabytes."""
    command = [sys.executable, "-c", "from streamrep.cli import main; main()", "replay", "--json", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(1)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return json.loads(output), usage.ru_utime + usage.ru_stime, peak / 1e6


def cell(estimate: dict | None, places: int, interval: bool = False) -> str:
    if estimate is None:
        return ""
    value, low, high = (f"{estimate[key]:.{places}f}" for key in ("value", "low", "high"))
    return (f"{value} ({low} to {high})" if interval else value) + (
        "" if estimate.get("supported", True) else " †"
    )


def main(folder: Path) -> None:
    for log in ("ratings.csv.gz", "clicks.csv.gz"):  # compiles
        run(SAMPLES, [log])
    print_header("Log", *POLICIES, "Lift over popularity", "CPU seconds", "Peak MB")
    for name, arguments in RUNS.items():
        report, seconds, peak = run(folder, arguments.split())
        note(f"{name}: {report['verdict']}")
        places = PLACES[report["kind"]]
        cells = [cell(report["policies"].get(policy), places) for policy in POLICIES]
        cells.append(cell(report["lift"]["popularity"], places, interval=True))
        print_row([name, *cells, f"{seconds:.0f}", f"{peak:.0f}"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
