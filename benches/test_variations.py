"""Tests of the commands that `variations.py` derives from a problem."""

import unittest
from typing import Any

import variations

PROBLEM: Any = {
    "command": "conv -n 2 -c 4 -k 6 -H 8 -y 3 -u 2 -W 5 -x 1 --in_layout NHWC -F 2",
    "x": [2, 4, 8, 5],
    "w": [6, 4, 3, 1],
    "y": [2, 6, 3, 5],
    "stride": [2, 1],
    "dilation": [1, 1],
    "padding": [0, 0],
    "padding_after": [0, 0],
}


class Varying(unittest.TestCase):
    def test_a_view_has_twice_the_channels_between_pixels(self) -> None:
        self.assertEqual(
            variations.as_view(PROBLEM),
            "conv -n 2 -c 4 -k 6 -H 8 -y 3 -u 2 -W 5 -x 1 -F 2"
            " --in_strides 320,1,40,8 --out_strides 180,1,60,12",
        )

    def test_a_transposed_layer_restores_the_unread_row(self) -> None:
        self.assertEqual(
            variations.as_transposed(PROBLEM),
            "conv -n 2 -y 3 -u 2 -x 1 --in_layout NHWC"
            " -m trans -F 1 -c 6 -k 4 -H 3 -Y 1 -W 5 -X 0",
        )
