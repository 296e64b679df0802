"""Kernels that skip numba's dispatch."""

import numba
import numpy as np
import pytest

from streamrep.native import compiled
from streamrep.native.compiled import kernel


def test_a_kernel_that_first_gets_a_column_of_one_row_reads_longer_columns_rightly():
    total = compiled.monomorphic(numba.njit(lambda column: column.sum()))
    assert [total(np.arange(4.0 * rows).reshape(rows, 4)[:, 1]) for rows in (1, 3)] == [1, 15]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 20])
def test_a_cache_file_that_was_cut_short_is_compiled_again(tmp_path, monkeypatch, ending, kept):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def compiled():
        def double(x):
            return 2 * x

        return kernel(double)

    assert compiled()(2) == 4
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:kept])
    assert compiled()(3) == 6
    assert ((again := compiled())(4), len(again.stats.cache_hits)) == (8, 1)
