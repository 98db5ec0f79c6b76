"""The entries of a distance matrix: from float64 products where their bounds allow, and exact elsewhere."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float64

from ..._runtime.gpu_compiler import gpu_variants
from ..exact import Rows
from ..simd import Bytes, F64s, element_type, view
from .exact import pair_measurer
from .pack import Facts, Slack


class Products(NamedTuple):
    """A line of `stride` for each row. An entry is its score, or the root of it if `rooted`, over `gain`."""

    values: F64s
    stride: int
    row_facts: Facts
    column_facts: Facts
    slack: Slack
    rooted: bool
    gain: float
    tolerance: float


@gpu_variants
def entry_filler(precision: np.dtype, *pairing: Any) -> Any:
    measure, Entry = pair_measurer(*pairing), element_type(precision)

    def fill_entry(thread: int, rows: Rows, columns: Rows, count: int, tile: Products, out: Bytes, stride: int) -> None:
        """Write one of `count` entries in a line. A tile without values leaves all to the exact routine."""
        row, column = divmod(thread, count)
        if len(tile.values):
            a, b = view(tile.row_facts.lengths, float64)[row], view(tile.column_facts.lengths, float64)[column]
            offsets = view(tile.row_facts.offsets, float64)[row] + view(tile.column_facts.offsets, float64)[column]
            slack = tile.slack
            blur = slack.square * (a * a + b * b) + 2 * slack.floor
            score = offsets + blur + a * b * slack.gain * tile.values[row * tile.stride + column]
            size = score if slack.squared else 2 * a * b
            if offsets > -np.inf and 2 * a * b * slack.cosine + blur <= tile.tolerance * size:
                view(out, Entry)[row * stride + column] = (math.sqrt(score) if tile.rooted else score) / tile.gain
                return
        view(out, Entry)[row * stride + column] = measure(rows, row, columns, column)

    return fill_entry
