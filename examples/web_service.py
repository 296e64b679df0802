"""A recommender behind HTTP. Clicks may come late or never, and a restart loses nothing.

    python examples/web_service.py shop-state --port 8000
    curl -d user=ana 127.0.0.1:8000/recommend
    curl -d id=0 127.0.0.1:8000/click
    curl 127.0.0.1:8000/stats

It has no authentication, and so listens on this machine only.
"""

import argparse
import contextlib
import json
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from streamrep import StateError
from streamrep.adapters.journal import Journal
from streamrep.adapters.recommender import Recommender

ITEMS = ["tea", "coffee", "cocoa", "jam", "honey", "bread", "cheese", "olives"]
MAX_BODY = 10_000


class Handler(BaseHTTPRequestHandler):
    journal: Journal

    def do_GET(self) -> None:
        if self.path != "/stats":
            return self.answer(404, {"error": "get /stats"})
        self.journal.advance()
        self.answer(200, asdict(self.journal.agent.stats))

    def do_POST(self) -> None:
        try:
            size = int(self.headers.get("Content-Length", 0))
            if not 0 <= size <= MAX_BODY:
                return self.answer(413, {"error": f"the limit is {MAX_BODY} bytes"})
            form = dict(parse_qsl(self.rfile.read(size).decode()))
            if self.path == "/recommend":
                # A client that got no answer repeats its key, and is given the same slate.
                slate = self.journal.recommend(form["user"], k=3, key=form.get("key"))
                self.answer(200, [asdict(place) for place in slate])
            elif self.path == "/click":
                events = self.journal.observe(int(form["id"]), 1)
                self.answer(200, {"events": [f"{event.kind}: {event.reason}" for event in events]})
            else:
                self.answer(404, {"error": "post to /recommend or /click"})
        except KeyError as name:
            self.answer(400, {"error": f"the form has no {name}"})
        except ValueError as error:  # streamrep.InputError is one
            self.answer(400, {"error": str(error)})

    def answer(self, status: int, value: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode() + b"\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", help="where the state is kept")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    parser.add_argument("--wait", type=float, default=600, help="seconds after which silence means no click")
    options = parser.parse_args()
    try:
        start = Recommender(
            ITEMS, dim=32, min_exploration=0.05, reward_timeout=options.wait, default_reward=0
        )
        with (
            Journal(options.folder, start) as Handler.journal,
            ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server,
            contextlib.suppress(KeyboardInterrupt),
        ):
            print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
            server.serve_forever()
    except (ValueError, StateError, OSError) as error:
        parser.exit(1, f"Error: {error}\n")


if __name__ == "__main__":
    main()
