"""Real servers on free loopback ports: in a thread of the test, or as the command."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest

from streamrep import Recommender
from streamrep.serving.backends import JournalBackend
from streamrep.serving.http import channel, server
from streamrep.serving.http.access import KEY_VARIABLE, Access
from streamrep.serving.http.request_queue import RequestQueue
from streamrep.serving.journal.journal import Journal


@contextlib.contextmanager
def _serving(backend, key, background):
    """The model and the server each have a thread, in the place of a process."""
    ready, (ours, theirs) = threading.Event(), channel.pair()
    requests = RequestQueue(backend, ours)

    def run_model():
        with contextlib.closing(ours):
            try:
                requests.run()
            except Exception as error:
                client.ending = error

    def run_server():
        try:
            server.run(theirs, listener, Access("127.0.0.1", keys), background, ready.set)
        finally:
            ready.set()

    with server.reserve("127.0.0.1", 0) as listener:
        keys = key if isinstance(key, dict) else {KEY_VARIABLE: key or ""}
        headers = {"Authorization": f"Bearer {key}"} if isinstance(key, str) else {}
        address = server.address_of(listener)
        with httpx.Client(
            base_url=address, headers=headers, timeout=120, trust_env=False, verify=False
        ) as client:
            client.thread, client.stop = threading.Thread(target=run_model), requests.stop
            client.thread.start()
            (serving := threading.Thread(target=run_server)).start()
            try:
                ready.wait()
                yield client
            finally:
                requests.stop()
                serving.join()
                client.thread.join()


@pytest.fixture
def serve(tmp_path):
    """Serve a model, and give a client, whose `journal` is the server's. `wrap` stands between the two."""
    with contextlib.ExitStack() as stack:

        def start(
            model=None, *, key=None, wrap=lambda backend: backend, background=(), folder="shop", **options
        ):
            if model is None and not (tmp_path / folder).exists():
                model = Recommender(["tea", "jam", "oil", 7], seed=0)
            journal = stack.enter_context(Journal(tmp_path / folder, model, **options))
            client = stack.enter_context(_serving(wrap(JournalBackend(journal)), key, background))
            client.journal = journal
            return client

        yield start


@pytest.fixture
def command(tmp_path):
    """Run `streamrep serve`, and give the process, with a `client` if it came to serve, and its `log`."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, key=""):
            log = tmp_path / "serve.log"
            with log.open("wb") as errors:
                process = subprocess.Popen(
                    [sys.executable, "-m", "streamrep", "serve", "--port", "0", *map(str, arguments)],
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=os.environ | {KEY_VARIABLE: key},
                    text=True,
                )
            stack.enter_context(process)
            stack.callback(process.kill)
            process.log = log.read_text
            if line := process.stdout.readline():
                client = httpx.Client(base_url=line.split()[-1], timeout=120, trust_env=False, verify=False)
                process.client = stack.enter_context(client)
            return process

        yield start


@pytest.fixture
def node():
    """Run a script of tests/javascript, and give what it printed."""
    folder = Path(__file__).parents[2] / "javascript"
    if not os.environ.get("STREAMREP_TEST_NODE") and not (
        shutil.which("node") and (folder / "node_modules").exists()
    ):
        pytest.skip("it needs Node.js, and npm install in tests/javascript")

    def run(*arguments):
        plain = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        done = subprocess.run(
            ["node", *arguments], cwd=folder, env=plain, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    run.folder = folder
    return run
