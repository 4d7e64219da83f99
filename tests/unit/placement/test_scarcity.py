"""The weight and the pressure that a shortage of room puts on each class of node."""

import numpy as np
import pytest

from extender.placement.packing.scarcity import Supply, class_pressure, class_weights

# Rows are restrictions: none, and the first class only. There is one size of pod, which fits both classes.
ADMITS = np.array([[True, True], [True, False]])


def supply(free, free_in_first_class):
    room = np.array([free, free_in_first_class], dtype=float)
    return Supply(ADMITS, np.ones((1, 2), dtype=bool), room[:, None], room, unrestricted=[0, 0])


def gpus(unrestricted, restricted):
    return np.array([[unrestricted], [restricted]], dtype=float)


def test_a_restriction_counts_as_far_as_its_pods_are_expected_to_fill_their_room():
    first, second = class_weights(supply(200, 80), popularity=gpus(0, 1), held=gpus(90, 10))[:, 0]
    assert second == pytest.approx(3 / 4)
    assert first == pytest.approx(3 / 4 + (200 / 80) ** 1.5 / 4)


def test_pods_that_are_expected_to_run_out_of_room_give_no_weight_to_other_nodes():
    first, second = class_weights(supply(200, 10), popularity=gpus(0, 1), held=gpus(90, 10))[:, 0]
    assert first > 1
    assert second == 0


def test_only_pods_that_cannot_go_everywhere_press_on_a_class():
    assert class_pressure(supply(152, 56), gpus(500, 8)).tolist() == [pytest.approx(1 / 7), 0]
