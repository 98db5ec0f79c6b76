"""Searching a KD-tree: a screen like the scan's, which rules out whole boxes."""

import math
from typing import Any

import numpy as np
from numba import float32, float64, int64, uint8

from .._runtime.compiler import inline, invoke, kernel, variants
from .._runtime.cpu import LANES
from .answers import NON_FINITE, Search, allowed_lanes
from .candidates import Pool, admit, make_room, open_slot, settle
from .exact import Rows
from .metrics import L2, MAX
from .ordering import lanes_below
from .pack import Frame
from .simd import (
    F64,
    I32,
    F64s,
    I32s,
    I64s,
    bits,
    convert,
    lane_max,
    lane_sum,
    load,
    maximum,
    minimum,
    popcount,
    splat,
    sqrt,
    stack,
    vector_type,
    view,
)
from .tile import STEPS
from .tree_build import AXIS, CHILD, COPIES, MOST_DEPTH, START, STOP, Tree, box_of, fields

_CORNER = 8
_Corner = vector_type("float64", _CORNER)
_STACK = MOST_DEPTH + 2


@kernel
def locate(tree: Tree, queries: Rows, stage: int, scale: F64s, first: int, places: I32s, work: F64s) -> None:
    """Find where among the tree's points each query from `first` on would lie."""
    size, nodes = tree.width * LANES, stack(int64, LANES)
    for start in range(0, len(places), LANES):
        invoke(stage, queries, places[:0], first + start, first + len(places), view(work[:size], uint8), work[size:])
        for lane in range(LANES):
            nodes[lane] = 0
        descending = True
        while descending:  # A strip of queries goes down together, so that their cache misses overlap.
            descending = False
            for lane in range(LANES):
                node = fields(tree, nodes[lane])
                if node[CHILD] > 0:
                    coordinate = work[node[AXIS] * LANES + lane] * scale[node[AXIS]]
                    nodes[lane] = node[CHILD] + (coordinate >= tree.cuts[nodes[lane]])
                    descending = True
        for lane in range(min(LANES, len(places) - start)):
            places[start + lane] = fields(tree, nodes[lane])[START]


@kernel
def order_by_place(places: I32s, shift: int, cursors: I64s, out: I32s) -> None:
    """List the queries by `place >> shift`, so that those who visit the same leaves follow each other."""
    for query in range(len(places)):
        cursors[(places[query] >> shift) + 1] += 1
    for at in range(1, len(cursors)):
        cursors[at] += cursors[at - 1]
    for query in range(len(places)):
        out[cursors[places[query] >> shift]] = query
        cursors[places[query] >> shift] += 1


@variants
def tree_searcher(geometry: str) -> Any:
    step, combine, squared = STEPS[geometry], lane_max if geometry == MAX else lane_sum, geometry == L2

    @inline
    def gap_to_box(tree: Tree, node: int, point: Any) -> float:
        box, width, sums = box_of(tree, node), tree.width, splat(_Corner, 0.0)
        for at in range(0, width, _CORNER):
            here = load(_Corner, point, at)
            low, high = load(_Corner, box, at, width - at), load(_Corner, box, width + at, width - at)
            sums = step(sums, minimum(maximum(here, low), high), here)
        return combine(sums)

    @inline
    def limit_of(pool: Pool, error: float) -> float:
        limit = pool.reach[0] + error
        return limit * limit if squared else limit

    @inline
    def place_query(staged: Any, lane: int, frame: Frame, point: Any) -> float:
        """Write a query's coordinates and return their error, which is infinite if they are not finite."""
        size = 0.0
        for column in range(len(frame.scale)):
            point[column] = staged[column * LANES + lane] * frame.scale[column]
            size += abs(point[column])
        if size < np.inf:
            return size * frame.rounding + frame.floor
        for column in range(len(frame.scale)):
            point[column] = 0.0
        return np.inf

    def search_tree(search: Search, pool: Pool, tree: Tree, frame: Frame, stage: int, work: F64s, chosen: I32s) -> int:
        """Answer the `chosen` queries, and count the points met. `work`: two strips, then zeros for a point."""
        width, size = tree.width, tree.width * LANES
        staged, spare, point = work[:size], work[size : 2 * size], work[2 * size :]
        nodes, gaps = stack(int64, _STACK), stack(float64, _STACK)
        met = 0
        for number in range(len(chosen)):
            query = int64(chosen[number])
            if number % LANES == 0:
                invoke(stage, search.queries, chosen, number, len(chosen), view(staged, uint8), spare)
            error = place_query(staged, number % LANES, frame, point)
            search.answers.tally[NON_FINITE] |= math.isinf(error)
            open_slot(pool, 0, search, query)
            limit = limit_of(pool, error)
            node = top = 0
            while fields(tree, node)[CHILD] > 0:  # On the first way down nothing can be ruled out, so cuts will do.
                child, beyond = int64(fields(tree, node)[CHILD]), point[fields(tree, node)[AXIS]] - tree.cuts[node]
                node, nodes[top] = child + (beyond >= 0), child + (beyond < 0)
                gaps[top] = -(beyond * beyond if squared else abs(beyond))  # The sign says: not yet of the box.
                top += 1
            nodes[top], gaps[top] = node, 0.0
            top += 1
            while top:
                top -= 1
                node, gap = nodes[top], abs(gaps[top])
                if gap > limit:
                    continue
                if gaps[top] < 0:
                    gap = gap_to_box(tree, node, point)
                while gap <= limit and fields(tree, node)[CHILD] > 0:
                    child = int64(fields(tree, node)[CHILD])
                    left_gap, right_gap = gap_to_box(tree, child, point), gap_to_box(tree, child + 1, point)
                    if left_gap <= right_gap:
                        node, gap, nodes[top], gaps[top] = child, left_gap, child + 1, right_gap
                    else:
                        node, gap, nodes[top], gaps[top] = child + 1, right_gap, child, left_gap
                    top += 1
                if not gap <= limit:
                    continue
                start, stop = int64(fields(tree, node)[START]), int64(fields(tree, node)[STOP])
                count, admitted = stop - start, 0
                for at in range(0, count, LANES):
                    sums, met = splat(F64, 0.0), met + LANES
                    for column in range(width):
                        values = load(F64, tree.points.values, start * width + column * count + at)
                        sums = step(sums, values, point[column])
                    flags = bits(sums <= limit) & lanes_below(count - at) & lanes_below(LANES)
                    if flags:
                        flags = allowed_lanes(search.catalogue, tree.points.rows, start + at, flags)
                        lengths = sqrt(convert(sums, float32)) if squared else convert(sums, float32)
                        low = minimum(lengths, 2.0**60) * (1.0 - frame.slack) - error
                        rows = load(I32, tree.points.rows, start + at, count - at)
                        admit(pool, 0, low, lengths * (1.0 + frame.slack) + error, rows, flags)
                        admitted += popcount(flags)
                    enough = admitted >= pool.keep and fields(tree, node)[CHILD] == COPIES
                    ends = enough or at + LANES >= count
                    if pool.counts[0] >= (pool.due[0] if ends else pool.capacity - LANES):
                        make_room(pool, 0, search, query)
                        limit = limit_of(pool, error)
                    if enough:
                        break
            settle(pool, 0, search, query)
        return met

    return search_tree
