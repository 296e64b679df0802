"""A small shop over `streamrep serve`. Run `make storefront`, or `python examples/storefront`."""

import argparse
import csv
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import uvicorn
from lists import PLACEMENTS
from routes import storefront

from streamrep import Client

SHOP = Path(__file__).resolve().parents[1] / "shop"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8080, help="0 takes a free one")
    listener = socket.create_server(("127.0.0.1", parser.parse_args().port))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with (SHOP / "items.csv").open(encoding="utf-8") as file:
        products = {row["item"]: row for row in csv.DictReader(file)}
    command = [sys.executable, "-m", "streamrep", "serve", "--port=0", "--seed=0"]
    command += [f"--items={SHOP}/items.csv", f"--users={SHOP}/users.csv", f"--history={SHOP}/orders.csv"]
    command += ["--reward=click=1", "--reward=basket=3", "--reward=purchase=10"]
    with (
        tempfile.TemporaryDirectory() as state,
        subprocess.Popen([*command, "--state", state], stdout=subprocess.PIPE, text=True) as service,
    ):
        try:
            if not service.stdout or not (said := service.stdout.readline()):
                sys.exit("The service did not start.")
            shop = Client(url := said.split()[-1])
            shop.configure(placements=PLACEMENTS)
            print(f"The dashboard is at {url}")
            print(f"The shop is at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
            uvicorn.Server(uvicorn.Config(storefront(shop, products), log_level="warning")).run([listener])
        except KeyboardInterrupt:
            pass
        finally:
            service.terminate()


main()
