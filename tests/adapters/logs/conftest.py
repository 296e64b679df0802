from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from streamrep.adapters.logs.log import LogOptions
from streamrep.adapters.logs.readers.formats import open_log
from streamrep.core.types import count_of, densify, row_of

ROOT = Path(__file__).parents[3]


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def read():
    """A log as its reader sees it. Each of `seen` is (user, item or index, reward, propensity)."""

    def read(source, **options):
        with open_log(source, LogOptions(**options)) as log:
            rows = [row for batch in log.batches() for row in zip(*batch[:7], strict=True)]
            dim = len(log.features)

            def candidates(number):
                given = rows[number][1]
                return np.array([densify(row_of(given, at), dim) for at in range(count_of(given))])

            ids = log.catalogue.ids if log.catalogue else range(10**6)
            seen = [(row[0], ids[row[3]], row[4], row[5]) for row in rows]
            weights = [row[6] for row in rows]
            return SimpleNamespace(log=log, seen=seen, weights=weights, candidates=candidates)

    read.open = lambda source, **options: open_log(source, LogOptions(**options))
    return read


@pytest.fixture(scope="session")
def public():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def samples():
    return ROOT / "examples" / "data"
