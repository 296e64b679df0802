"""Short runs of simulation.py, and faults put into the product that it must find."""

import logging

import pytest
from serving.simulation import simulate
from slow import slow

from streamrep.ledger.clock import SteadyClock
from streamrep.serving.journal import copies, idempotency_keys
from streamrep.storage import log_erasure


@pytest.fixture(autouse=True)
def quiet():
    logging.disable(logging.WARNING)
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in range(1, 12))])
def test_nothing_is_lost_doubled_misdirected_or_left(seed, tmp_path):
    assert simulate(seed, 2_000, tmp_path)["reward"] > 400


@slow
@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (copies, "first_unused_id", lambda next_id, shards: next_id),
        (idempotency_keys.IdempotencyKeys, "find", lambda *_: None),
        (log_erasure, "clean_copies", lambda *_: []),
        (SteadyClock, "read", lambda self, earliest: (max(self.date(), earliest), 0.0)),
    ],
)
def test_a_broken_part_is_found_and_its_seed_is_named(owner, name, broken, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError) as failure:
        list(simulate(seed, 2_000, tmp_path_factory.mktemp("run")) for seed in range(10))  # noqa: C400
    assert failure.value.__notes__[0].startswith("seed ")
