"""Summing a block of distances by cluster. Rows are grouped by cluster, and `starts` says where each one's begin."""

from .._runtime.compiler import inline, kernel
from .._runtime.cpu import LANES
from .simd import F64, F64s, I64s, lane_sum, load, splat


@inline
def _run_of(starts: I64s, cluster: int, first: int, count: int) -> tuple[int, int]:
    """Return which of `count` rows from `first` on belong to a cluster."""
    return max(starts[cluster] - first, 0), min(starts[cluster + 1] - first, count)


@kernel
def add_rows(block: F64s, columns: int, first: int, codes: I64s, starts: I64s, sums: F64s) -> None:
    """Add each row's entries to its sums. The block's columns stand for the rows from `first` on."""
    for row in range(len(block) // columns):
        entries = block[row * columns : (row + 1) * columns]
        for cluster in range(codes[first], codes[first + columns - 1] + 1):
            (start, stop), total = _run_of(starts, cluster, first, columns), splat(F64, 0.0)
            whole = stop - (stop - start) % LANES
            for at in range(start, whole, LANES):
                total += load(F64, entries, at)
            sums[row * (len(starts) - 1) + cluster] += lane_sum(total + load(F64, entries, whole, stop - whole))


@kernel
def add_columns(block: F64s, totals: F64s, first: int, codes: I64s, starts: I64s, sums: F64s) -> None:
    """Add each column's entries to its sums. The block's rows are those from `first` on; `totals` is as long as one."""
    columns, rows = len(totals), len(block) // len(totals)
    for cluster in range(codes[first], codes[first + rows - 1] + 1):
        start, stop = _run_of(starts, cluster, first, rows)
        for column in range(columns):
            totals[column] = 0.0
        for row in range(start, stop):
            for column in range(columns):
                totals[column] += block[row * columns + column]
        for column in range(columns):
            sums[column * (len(starts) - 1) + cluster] += totals[column]
