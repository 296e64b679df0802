"""The examples run as their users would run them, and the snippets of the embedding guide as written."""

import contextlib
import http.client
import json
import re
import runpy
import time
from pathlib import Path

from streamrep.adapters.journal import Journal

ROOT = Path(__file__).parents[2]


def test_the_feedback_loop_learns(capsys):
    runpy.run_path(str(ROOT / "examples/feedback_loop.py"), run_name="__main__")
    chance, *_, last = map(int, re.findall(r"(\d+)% clicks", capsys.readouterr().out))
    assert last > 1.4 * chance


def test_the_web_service_takes_a_late_click_after_a_kill(launch, tmp_path):
    def start():
        process = launch(ROOT / "examples/web_service.py", tmp_path / "shop", "--port", 0)
        port = int(process.stdout.readline().rpartition(b":")[2])

        def ask(path, form=None):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("POST" if form else "GET", path, form)
                response = connection.getresponse()
                return response.status, json.load(response)

        return process, ask

    process, ask = start()
    _, slate = ask("/recommend", "user=ana&key=page1")
    assert len({place["item"] for place in slate}) == 3
    process.kill()
    process.wait()

    process, ask = start()
    assert ask("/recommend", "user=ana&key=page1") == (200, slate)
    assert ask("/click", f"id={slate[1]['id']}") == (200, {"events": []})
    assert "duplicate" in ask("/click", f"id={slate[1]['id']}")[1]["events"][0]
    assert [ask("/click", form)[0] for form in ("id=99", "id=x", "user=ana")] == [400] * 3
    assert ask("/stats")[1]["pending"] == 2
    process.kill()
    process.wait()

    with Journal(tmp_path / "shop", clock=lambda: time.time() + 600) as journal:
        journal.advance()
        stats = journal.agent.stats
    assert (stats.rewards, stats.expired_decisions, stats.pending) == (3, 2, 0)
