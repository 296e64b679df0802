"""Arrays that grow."""

import numpy as np

from streamrep.recommender.model.arrays import lengthened


def test_a_large_array_grows_in_place_and_its_new_rows_are_always_zero():
    array = lengthened(np.ones((10, 100)), 10_000)
    array[:] = 1
    for length, in_place in (15_000, True), (40_000, True), (40_001, False):
        assert not lengthened(array[:9_000], 9_500)[9_000:].any()
        longer = lengthened(array, length)
        assert (np.may_share_memory(array, longer), len(longer), longer.sum()) == (
            in_place,
            length,
            array.size,
        )
        longer[:] = 1
        assert not lengthened(array, length)[len(array) :].any()
        array = longer
