"""`streamrep replay` on public data, with its time and memory: python benchmarks/replay_public.py FOLDER

docs/replay.md says which files FOLDER holds. Each replay is a process of its own, with all four policies.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import note, print_header, print_row

POLICIES = ("adaptive", "independent", "popularity", "random", "logging")
SAMPLES = Path(__file__).parents[1] / "examples" / "data"
RUNS = {
    "Jester": "jester/ratings.csv.gz --rounds 20",
    "MovieLens, genres": "movielens/ratings.csv --items movielens/movies.csv",
    "MovieLens, bare ids": "movielens/ratings.csv",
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


def cell(estimate: dict | None, places: int) -> str:
    if estimate is None:
        return ""
    value, low, high = (f"{estimate[key]:.{places}f}" for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})" + ("" if estimate.get("supported", True) else " †")


def main(folder: Path) -> None:
    for log in ("ratings.csv.gz", "clicks.csv.gz"):  # compiles
        run(SAMPLES, [log])
    print_header("Log", *POLICIES, "Lift over popularity", "Rank", "CPU seconds", "Peak MB")
    for name, arguments in RUNS.items():
        report, seconds, peak = run(folder, arguments.split())
        note(f"{name}: {report['verdict']}")
        estimates = [*map(report["policies"].get, POLICIES), report["lift"]["popularity"]]
        cells = [cell(estimate, 2 if report["kind"] == "ratings" else 4) for estimate in estimates]
        print_row([name, *cells, report["rank"], f"{seconds:.0f}", f"{peak:.0f}"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
