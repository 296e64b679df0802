"""Arrays that grow."""

import numpy as np

from streamrep.native.growable import lengthened
from streamrep.storage.plain_data import pack, unpack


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


def test_a_large_array_that_was_loaded_grows_in_place_too():
    array = unpack(pack(np.ones((5_000, 100), np.float32)))
    longer = lengthened(array, 7_500)
    assert np.may_share_memory(array, longer)
    assert (longer[:5_000].all(), longer[5_000:].any()) == (True, False)
