"""The exact routine, a pair to a thread. Rows come prepared."""

import functools
from typing import Any

import numpy as np

from ..._runtime.compiler import inline
from ..._runtime.gpu_compiler import gpu_variants
from ..exact import Rows, row_fetcher, weights_getter
from ..metrics import DEFINITIONS
from ..simd import F64s, I32s


@functools.cache
def pair_measurer(name: str, weighted: bool, query_dtype: np.dtype, row_dtype: np.dtype) -> Any:
    distance, weights_of = DEFINITIONS[name].distance, weights_getter(weighted)
    fetch_query, fetch_row = row_fetcher(None, False, query_dtype), row_fetcher(None, False, row_dtype)

    @inline
    def measure(queries: Rows, query: int, rows: Rows, row: int) -> float:
        return distance(fetch_query(queries, query, None), fetch_row(rows, row, None), weights_of(rows), rows.constant)

    return measure


@gpu_variants
def exact_scorer(*pairing: Any) -> Any:
    measure = pair_measurer(*pairing)

    def score(thread: int, queries: Rows, count: int, stride: int, rows: Rows, out: F64s) -> None:
        """Fill a line of `stride` for each row with its distances to `count` queries. NaN ranks as infinity."""
        row, query = divmod(thread, stride)
        distance = measure(queries, query, rows, row) if query < count else np.inf
        out[thread] = distance if distance == distance else np.inf

    return score


@gpu_variants
def cost_measurer(*pairing: Any) -> Any:
    measure = pair_measurer(*pairing)

    def measure_cost(row: int, centres: Rows, labels: I32s, rows: Rows, out: F64s) -> None:
        out[row] = measure(centres, labels[row], rows, row)

    return measure_cost
