import numpy as np
import pytest

from streamrep.recommender.model.item_heap import heap_of, with_more_rows


@pytest.mark.parametrize("held", [0, 1, 37])
def test_a_heap_that_gains_rows_stays_in_order(held):
    keys = np.random.default_rng(held).integers(-2, 3, (2, held)).astype(float)
    heaps = [with_more_rows(heap_of(own), 100) for own in keys]
    for heap, own in zip(heaps, np.pad(keys, ((0, 0), (0, 100 - held))), strict=True):
        assert heap["row"][0] == heap_of(own)["row"][0]
        assert heap["key"][heap["place"]].tolist() == own.tolist()
        assert heap["row"][heap["place"]].tolist() == list(range(100))
        assert (heap["key"][1:] <= heap["key"][(np.arange(1, 100) - 1) // 2]).all()
