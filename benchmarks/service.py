"""Durable top-tens a second over HTTP, against an empty handler on the same stack, and the bytes they add.

The service has 10,000 items with attributes and a history of likes, and default settings but for the wait.
One client process keeps 32 connections busy. The empty handler is a FastAPI route on the same uvicorn loop
and parser. A run is steady: the wait is short, so that slates time out as fast as they are made, and every
fifth slate gets a click a second later. It has no pause, in which clicks would come late and the service
would work unmeasured. So each round starts a new service, and measures the empty handler before and after it.
The figures are medians over the rounds.
"""

import argparse
import asyncio
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import uvloop
from catalogue_speed import described, history
from harness import print_header, print_row

ITEMS, ROWS, CONNECTIONS, WAIT = 10_000, 400_000, 32, 3
#: The slates before a service is measured.
UNMEASURED = 10_000

EMPTY = """
import socket, sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/v1/recommend")
async def empty():
    return {}
listener = socket.socket(fileno=int(sys.argv[1]))
print("up", flush=True)
uvicorn.Server(uvicorn.Config(app, http="httptools", log_level="warning")).run([listener])
"""


@contextmanager
def running(*arguments: object, **options: object):
    with subprocess.Popen([sys.executable, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


async def load(port: int, requests: int, seed: int, clicks: deque | None) -> tuple[float, list[float]]:
    """The slates a second, and each one's seconds. `clicks` are those that are still to be sent."""
    users, waits = np.random.default_rng(seed).integers(ROWS // 40, size=requests).tolist(), []

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        head = f"HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n"

        async def post(command: str, **fields: object) -> bytes:
            body = json.dumps(fields)
            writer.write(f"POST /v1/{command} {head}content-length: {len(body)}\r\n\r\n{body}".encode())
            reply = await reader.readuntil(b"\r\n\r\n")
            assert reply.startswith(b"HTTP/1.1 200"), reply
            return await reader.readexactly(int(reply.partition(b"content-length:")[2].split()[0]))

        while users:
            user, sent = users.pop(), time.perf_counter()
            slate = await post("recommend", user=user, k=10)
            waits.append(time.perf_counter() - sent)
            if clicks is not None and len(waits) % 5 == 0:
                clicks.append((sent + 1, json.loads(slate)["decisions"][user % 10]["id"]))
            if clicks and clicks[0][0] < sent:
                await post("reward", id=clicks.popleft()[1], reward=1)
        writer.close()

    start = time.perf_counter()
    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return requests / (time.perf_counter() - start), waits


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def steady(scratch: Path, files: tuple, requests: int, seed: int) -> tuple[float, list[float], float]:
    """What `load` gives once a new service has been busy for several waits, and a slate's bytes."""
    state, clicks = scratch / f"state-{seed}", deque[tuple[float, int]]()
    serve = "-m", "streamrep", "serve", "--port", 0, "--reward-timeout", WAIT, "--state", state, *files
    with (scratch / "log").open("w") as log, running(*serve, stdout=subprocess.PIPE, stderr=log) as service:
        port, before = int(service.stdout.readline().rpartition(b":")[2]), size(state)
        uvloop.run(load(port, UNMEASURED, 2 * seed, clicks))
        measured = uvloop.run(load(port, requests, 2 * seed + 1, clicks))
    return *measured, (size(state) - before) / (UNMEASURED + requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=30_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--disk", type=Path, help="a folder on the disk to measure")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=options.disk) as scratch,
        socket.create_server(("127.0.0.1", 0)) as listener,
        running(
            "-c", EMPTY, listener.fileno(), pass_fds=[listener.fileno()], stdout=subprocess.PIPE
        ) as handler,
    ):
        items, orders = Path(scratch, "items.csv"), Path(scratch, "orders.csv")
        table = pd.DataFrame.from_dict(described(0, ITEMS), "index")
        table.assign(tags=table.tags.str.join("|")).to_csv(items, index_label="item")
        history(ROWS, ITEMS).to_csv(orders, index=False)
        handler.stdout.readline()
        port, files = listener.getsockname()[1], ("--items", items, "--history", orders)
        ours, empty = [], [uvloop.run(load(port, options.requests, 0, None))]
        for seed in range(options.rounds):
            ours.append(steady(Path(scratch), files, options.requests, seed))
            empty.append(uvloop.run(load(port, options.requests, 0, None)))
    print_header("Server", "Slates a second", "Median latency, ms", "99th percentile, ms")
    for name, runs in ("streamrep", ours), ("empty handler", empty):
        rates, waits, *_ = zip(*runs, strict=True)
        latencies = (f"{1e3 * wait:.1f}" for wait in np.quantile(waits, [0.5, 0.99]))
        print_row([name, f"{statistics.median(rates):,.0f}", *latencies])
    ratios = [2 * run[0] / (a[0] + b[0]) for run, (a, b) in zip(ours, pairwise(empty), strict=True)]
    print(f"\nRatio: {statistics.median(ratios):.3f}, of", ", ".join(f"{ratio:.3f}" for ratio in ratios))
    added = statistics.median(run[2] for run in ours)
    print(f"Bytes that a top ten adds to the folder, with its share of the last checkpoint: {added:,.0f}")


if __name__ == "__main__":
    main()
