import numpy as np
import pytest

import bellmark as bm


def test_returns_of_exercise_3_8():
    assert bm.returns([-1, 2, 6, 3, 2], 0.5).tolist() == [2, 6, 8, 4, 2]
    assert bm.discounted_return([-1, 2, 6, 3, 2], 0.5) == 2
    assert bm.returns([1, 2, 3]).tolist() == [6, 5, 3]
    assert bm.discounted_return([], 0.9) == 0


@pytest.mark.parametrize("discount", [-0.1, 1.5, 95, np.nan, "0.9", None, True])
def test_a_discount_lies_between_0_and_1(discount):
    for make in bm.Discounted, lambda d: bm.Horizon(3, d), lambda d: bm.returns([1], d):
        with pytest.raises(bm.ModelError, match="from 0 to 1"):
            make(discount)


def test_a_discount_of_1_needs_a_horizon():
    assert bm.Horizon(3, 1).discount == 1
    with pytest.raises(bm.ModelError, match="below 1"):
        bm.Discounted(1)


@pytest.mark.parametrize("steps", [0, -1, 2.5, "3"])
def test_a_horizon_is_a_positive_whole_number(steps):
    with pytest.raises(bm.ModelError, match="whole number"):
        bm.Horizon(steps)
