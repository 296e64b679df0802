"""Durable top-tens a second over HTTP, against an empty handler on the same stack, and the bytes they add.

The service has 10,000 items with attributes and a history of likes, and default settings but for the wait.
One client process keeps 32 connections busy. The empty handler is a FastAPI route on the same uvicorn loop
and parser. The two take turns, and the figures are medians over the turns. The run is steady: the wait is
short, so that slates time out as fast as they are made, and every fifth slate gets a click a second later.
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
from pathlib import Path

import numpy as np
import pandas as pd
import uvloop
from catalogue_speed import described, history
from harness import print_header, print_row

ITEMS, ROWS, CONNECTIONS, WAIT = 10_000, 400_000, 32, 3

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000, help="in each turn")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--disk", type=Path, help="a folder on the disk to measure")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=options.disk) as scratch,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        state, items, orders = (Path(scratch, name) for name in ("state", "items.csv", "orders.csv"))
        table = pd.DataFrame.from_dict(described(0, ITEMS), "index")
        table.assign(tags=table.tags.str.join("|")).to_csv(items, index_label="item")
        history(ROWS, ITEMS).to_csv(orders, index=False)
        files = "--state", state, "--items", items, "--history", orders
        serve = "-m", "streamrep", "serve", "--port", 0, "--reward-timeout", WAIT, *files
        with (
            Path(scratch, "log").open("w") as log,
            running(*serve, stdout=subprocess.PIPE, stderr=log) as service,
            running(
                "-c", EMPTY, listener.fileno(), pass_fds=[listener.fileno()], stdout=subprocess.PIPE
            ) as empty,
        ):
            ports = int(service.stdout.readline().rpartition(b":")[2]), listener.getsockname()[1]
            empty.stdout.readline()
            before, clicks = size(state), deque[tuple[float, int]]()
            uvloop.run(load(ports[0], options.requests, options.turns, clicks))
            turns = [
                [
                    uvloop.run(load(port, options.requests, turn, due))
                    for port, due in zip(ports, (clicks, None), strict=True)
                ]
                for turn in range(options.turns)
            ]
        added = (size(state) - before) / ((1 + options.turns) * options.requests)
    print_header("Server", "Slates a second", "Median latency, ms", "99th percentile, ms")
    for name, runs in zip(("streamrep", "empty handler"), zip(*turns, strict=True), strict=True):
        rates, waits = zip(*runs, strict=True)
        latencies = (f"{1e3 * wait:.1f}" for wait in np.quantile(waits, [0.5, 0.99]))
        print_row([name, f"{statistics.median(rates):,.0f}", *latencies])
    print(f"\nRatio: {statistics.median(ours[0] / empty[0] for ours, empty in turns):.2f}")
    print(f"Bytes that a top ten adds to the folder, with its share of the last checkpoint: {added:,.0f}")


if __name__ == "__main__":
    main()
