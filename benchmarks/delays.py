"""The longest that one client's request delays another client, for the heaviest requests of each kind.

The service has 100,000 items with attributes, a history of a million likes, and a million places that wait
for a reward. One client asks for a top ten again and again, in a process of its own. Another sends one heavy
request. The figure is the first client's longest wait meanwhile, in the median of the rounds.
"""

import argparse
import http.client
import json
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from catalogue_speed import described, history
from harness import print_header, print_row
from service import running

ITEMS, ROWS = 100_000, 1_000_000


def post(connection: http.client.HTTPConnection, path: str, body: bytes | None) -> int:
    connection.request("GET" if body is None else "POST", path, body)
    (reply := connection.getresponse()).read()
    return reply.status


def ask_until(port: int, done, longest) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for turn in range(1_000_000):
        start = time.perf_counter()
        assert post(connection, "/v1/recommend", b'{"user": %d, "k": 10}' % (turn % 5_000)) == 200
        longest.value = max(longest.value, time.perf_counter() - start)
        if done.wait(0.002):
            return


def batch(requests) -> tuple[str, dict]:
    return "/v1/batch", {"requests": list(requests)}


def cases(round: int) -> dict[str, tuple[str, dict | None]]:
    new, slate = 1_000_000 * (round + 1), {"type": "recommend", "user": 7, "k": 2_000}
    actions = [{"id": f"a{n}", "features": [{"n": n + round, "kind": f"k{n % 9}"}]} for n in range(1_000)]
    return {
        "Nothing": ("/v1/stats", {}),
        "A slate of 10,000": ("/v1/recommend", slate | {"k": 10_000}),
        "A batch of 100 slates of 2,000": batch([slate] * 100),
        "A slate of 2,000 with `limit_per`": ("/v1/recommend", slate | {"limit_per": {"brand": 500}}),
        "A slate among 20,000 ids": ("/v1/recommend", slate | {"eligible": list(range(20_000))}),
        "A slate among a million ids": ("/v1/recommend", slate | {"eligible": list(range(1_000_000))}),
        "A batch of 1,000 top tens": batch(slate | {"k": 10, "user": n} for n in range(1_000)),
        "A batch of 100 erasures": batch(
            {"type": "erase_user", "user": 9_000 + 100 * round + n} for n in range(100)
        ),
        "An export with the log": ("/v1/export_user", {"user": 7, "log": True}),
        "A batch of 20 `similar`": batch({"type": "similar", "item": n} for n in range(20)),
        "Adding 30,000 items": ("/v1/add_items", {"items": described(new, 30_000)}),
        "Retiring them": ("/v1/retire_items", {"items": list(range(new, new + 30_000))}),
        "An item with 8,192 numbers": ("/v1/add_items", {"items": {new - 1: {f"v{round}": [0.5] * 8_192}}}),
        "Personalizer, with 1,000 actions": ("/personalizer/v1.0/rank", {"actions": actions}),
        "A backup": ("/v1/backup", None),
        "The schema": ("/openapi.json", None),
        "The dashboard": ("/dashboard/totals/overview", None),
        "The model's page": ("/dashboard/totals/model", None),
        "A user's page": ("/dashboard/user?id=7", None),
        "The leading items": ("/dashboard/items", None),
        "An item's page": ("/dashboard/item?id=5", None),
    }


def delay(port: int, path: str, fields: dict | None) -> tuple[float, float, int]:
    body = None if fields is None else json.dumps(fields, separators=(",", ":")).encode()
    done, longest = multiprocessing.Event(), multiprocessing.Value("d")
    (other := multiprocessing.Process(target=ask_until, args=(port, done, longest))).start()
    time.sleep(0.1)
    start = time.perf_counter()
    status = post(http.client.HTTPConnection("127.0.0.1", port), path, body)
    taken = time.perf_counter() - start
    time.sleep(0.1)
    done.set()
    other.join()
    return longest.value, taken, status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        state, items, orders = (Path(scratch, name) for name in ("state", "items.csv", "orders.csv"))
        table = pd.DataFrame.from_dict(described(0, ITEMS), "index")
        table.assign(tags=table.tags.str.join("|")).to_csv(items, index_label="item")
        history(ROWS, ITEMS).to_csv(orders, index=False)
        serve = (
            "-m",
            "streamrep",
            "serve",
            "--port",
            0,
            "--state",
            state,
            "--items",
            items,
            "--history",
            orders,
        )
        with running(*serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as service:
            port, found = int(service.stdout.readline().rpartition(b":")[2]), {}
            for _ in range(2):
                delay(port, *batch({"type": "recommend", "user": n, "k": 500} for n in range(1_000)))
            for round in range(options.rounds):
                for name, case in cases(round).items():
                    found.setdefault(name, []).append(delay(port, *case))
    print_header("Request", "Status", "Its own time, s", "Longest wait of another, ms", "In the worst round")
    for name, runs in found.items():
        waits, times, statuses = zip(*runs, strict=True)
        figures = (
            f"{statistics.median(times):.2f}",
            f"{1e3 * statistics.median(waits):.0f}",
            f"{1e3 * max(waits):.0f}",
        )
        print_row([name, str(max(statuses)), *figures])


if __name__ == "__main__":
    main()
