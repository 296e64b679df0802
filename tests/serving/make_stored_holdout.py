"""Write a folder with a running holdout, as a kill leaves it, and what that release reported of it.

PYTHONPATH=CHECKOUT_OF_7150148 python tests/serving/make_stored_holdout.py tests/serving/stored_holdout
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from streamrep import Recommender
from streamrep.adapters.journal import Journal
from streamrep.serving.commands import REQUESTS

rng = random.Random(0)


def visit(journal, users):
    for user in users:
        slate = journal.recommend(f"u{user}")
        if rng.random() < 0.7:
            journal.observe(slate[0].id, "click")


def report(journal):
    pulse = REQUESTS["pulse"]()
    held = [user for user in range(40) if journal.run(REQUESTS["user_page"](user=f"u{user}"))["held_out"]]
    return pulse.reply(journal.run(pulse))["holdout"] | {"held_out": held}


def main(out):
    shop = Recommender(range(4), rewards={"click": 1}, seed=0)
    with tempfile.TemporaryDirectory() as folder, Journal(folder, shop, clock=lambda: 1e9) as journal:
        visit(journal, range(3))
        journal.run(REQUESTS["set_holdout"].of(0.5))
        visit(journal, range(60))
        journal.checkpoint()
        visit(journal, range(50, 90))
        shutil.copytree(folder, out / "running")
        reports = {"running": report(journal)}
        journal.run(REQUESTS["set_holdout"].of(0.25))
        visit(journal, range(10))
        shutil.copytree(folder, out / "changed")
        reports["changed"] = report(journal)
    (out / "reports.json").write_text(json.dumps(reports))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
