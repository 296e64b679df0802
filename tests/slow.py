"""Tests that take seconds, such as series of kills and long runs of learning, are left to `.ci/run`."""

import functools
import inspect
import os

import pytest

SEEDS, NEEDED = 8, 6

slow = pytest.mark.skipif(not os.environ.get("STREAMREP_TEST_SLOW"), reason="slow; set STREAMREP_TEST_SLOW=1")


def on_most_seeds(test):
    """The test takes a `seed`, and must pass on six of the first eight."""

    @slow
    @functools.wraps(test)
    def judged(**arguments):
        failures = []
        for seed in range(SEEDS):
            try:
                test(**arguments, seed=seed)
            except AssertionError as failure:
                failures.append(f"seed {seed}: {failure}")
            assert len(failures) <= SEEDS - NEEDED, "\n".join(failures)
            if seed + 1 - len(failures) == NEEDED:
                return

    others = [each for each in inspect.signature(test).parameters.values() if each.name != "seed"]
    judged.__signature__ = inspect.Signature(others)
    return judged
