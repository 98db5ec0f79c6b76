"""Lloyd's update. Rows, in the order of their labels, are summed in runs, and each cluster then adds up its runs.

Where run `r` meets cluster `c`, their sums have slot `r + c`, which no other meeting has. A slot is two lines, leading
parts and remainders, of the columns and then the weight and the number of members.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime.compiler import inline
from ..._runtime.gpu_compiler import gpu_kernel, gpu_variants
from ..centres import CHANGED, MEMBERS, TOTALS, WEIGHT, WEIGHT_REST, Sums, add_exactly, move_centre, part_of
from ..exact import Rows, row_fetcher
from ..metrics import PARTS, Parts
from ..simd import F64s, I32s, I64s, lane_numbers, select, splat, store


class Runs(NamedTuple):
    labels: I32s
    order: I64s
    length: int
    line: int
    slots: F64s


@inline
def _write_slot(runs: Runs, slot: int, at: int, leading: Any, rest: Any) -> None:
    store(runs.slots, 2 * slot * runs.line + at, leading)
    store(runs.slots, (2 * slot + 1) * runs.line + at, rest)


@gpu_variants
def run_adder(dtype: np.dtype) -> Any:
    fetch = row_fetcher(None, False, dtype)

    def add_run(thread: int, rows: Rows, weights: F64s, runs: Runs) -> None:
        """Sum one part of the columns over one run. Without `weights`, all are 1."""
        run, at = divmod(thread * PARTS, runs.line)
        leading = rest = splat(Parts, 0.0)
        cluster = runs.labels[runs.order[run * runs.length]]
        for place in range(run * runs.length, min((run + 1) * runs.length, len(runs.order))):
            row = runs.order[place]
            label, weight = runs.labels[row], weights[row] if len(weights) else 1.0
            if at < rows.width:
                term = part_of(fetch(rows, row, None), at) * weight
            else:
                term = select(lane_numbers(Parts) == 0, weight, 1.0)
            if label != cluster:
                _write_slot(runs, run + cluster, at, leading, rest)
                leading, rest, cluster = splat(Parts, 0.0), splat(Parts, 0.0), label
            if weight:
                leading, rest = add_exactly(leading, rest, term)
        _write_slot(runs, run + cluster, at, leading, rest)

    return add_run


@inline
def _first_place(runs: Runs, cluster: int) -> int:
    low, high = 0, len(runs.order)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if runs.labels[runs.order[middle]] < cluster else (low, middle)
    return low


@gpu_kernel
def add_slots(thread: int, runs: Runs, sums: Sums) -> None:
    """Add one column of a cluster's slots to its sums."""
    cluster, column = divmod(thread, sums.stride + 2)
    first, stop = _first_place(runs, cluster), _first_place(runs, cluster + 1)
    leading = rest = 0.0
    for slot in range(first // runs.length + cluster, (stop - 1) // runs.length + cluster + 1 if first < stop else 0):
        at = 2 * slot * runs.line + column
        leading, rest = add_exactly(leading, rest + runs.slots[at + runs.line], runs.slots[at])
    parts, totals = sums.parts[2 * cluster * sums.stride + column :], sums.totals[cluster * TOTALS :]
    if column < sums.stride:
        parts[0], parts[sums.stride] = add_exactly(parts[0], parts[sums.stride] + rest, leading)
    elif column == sums.stride:
        totals[WEIGHT], totals[WEIGHT_REST] = add_exactly(totals[WEIGHT], totals[WEIGHT_REST] + rest, leading)
    else:
        totals[MEMBERS], totals[CHANGED] = totals[MEMBERS] + leading, 1.0


@gpu_kernel
def move_to_mean(
    cluster: int, sums: Sums, centres: F64s, spherical: bool, single: bool, moves: F64s, means: F64s
) -> None:
    """Move a centre, and write the square of how far."""
    width, mean = len(centres) // len(moves), means[cluster * sums.stride : (cluster + 1) * sums.stride]
    moves[cluster] = move_centre(
        sums, cluster, centres[cluster * width : (cluster + 1) * width], spherical, single, mean
    )
