"""`read` and `measure` around a user's function. Rows keep their dtype, whose size is the metric's constant."""

from typing import Any

import numpy as np
from numba import uint8

from .._runtime.compiler import Kernel, kernel
from .exact import Rows
from .simd import F64s, I32s, as_array, element_type, view


@kernel
def copy_row(rows: Rows, row: int, out: F64s) -> None:
    size = rows.width * int(rows.constant)
    for at in range(size):
        view(out, uint8)[at] = rows.values[row * size + at]


def user_measurer(function: Any, extra: tuple[Any, ...], dtype: np.dtype) -> Kernel:
    Stored, Seen = element_type(dtype), np.dtype(dtype).type

    def measure(query: F64s, rows: Rows, chosen: I32s, first: int, out: F64s, spare: F64s) -> None:
        u, values = as_array(view(query, Stored)[: rows.width], Seen), view(rows.values, Stored)
        for at in range(len(out)):
            row = chosen[at] if len(chosen) else first + at
            out[at] = function(u, as_array(values[row * rows.width : (row + 1) * rows.width], Seen), *extra)

    return Kernel(measure, None)
