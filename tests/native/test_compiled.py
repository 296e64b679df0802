"""Kernels that skip numba's dispatch."""

import numba
import numpy as np

from streamrep.native import compiled


def test_a_kernel_that_first_gets_a_column_of_one_row_reads_longer_columns_rightly():
    total = compiled.monomorphic(numba.njit(lambda column: column.sum()))
    assert [total(np.arange(4.0 * rows).reshape(rows, 4)[:, 1]) for rows in (1, 3)] == [1, 15]
