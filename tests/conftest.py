"""One BLAS thread, a warm numba cache, and the fixtures that several files share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

_RECOMMENDER = "from streamrep.recommender.warm_up import warm_up; warm_up()"
_AGENT = """
import numpy as np, scipy.sparse, streamrep
agent = streamrep.Agent(dim=4, seed=0)
for turn in range(3_000):
    candidates = (None, np.eye(4), scipy.sparse.csr_array(np.eye(4)))[turn % 3]
    decision = agent.choose(candidates, task=turn // 30)
    agent.observe(decision.id, decision.action[turn // 30 % 2])
agent.end_task(0)
agent.choose_slate(np.eye(4), 2)
agent.observe_many([decision.id for decision in agent.choose_many(np.eye(4), ["a", "b"])], [0.0, 1.0])
"""


def pytest_configure(config):
    """Compile once before the workers start, or each would compile the same kernels at the same time."""
    if getattr(config.option, "numprocesses", None) and not hasattr(config, "workerinput"):
        for process in [subprocess.Popen([sys.executable, "-c", code]) for code in (_AGENT, _RECOMMENDER)]:
            process.wait()


@pytest.fixture(scope="session")
def python_on_loopback():
    """Run Python in a network namespace that has only loopback, or skip. Ray is started in no other way."""
    launcher = Path(__file__).parents[1] / "benchmarks" / "loopback.py"

    def run(*arguments, **options):
        if not os.environ.get("STREAMREP_TEST_RAY"):
            pytest.skip("a Ray cluster is slow to start; set STREAMREP_TEST_RAY=1")
        command = [sys.executable, launcher, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=280, check=False, **options)
        if done.returncode == 77:
            pytest.skip(done.stderr.strip())
        return done

    return run
