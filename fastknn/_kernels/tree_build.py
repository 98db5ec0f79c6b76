"""Building a KD-tree.

A node's points lie together, column by column. A split moves them to the other of two buffers and keeps their order, so
the rows of every leaf ascend.
"""

from typing import Any, NamedTuple

from numba import int64, uint8

from .._runtime.compiler import inline, invoke, kernel
from .._runtime.cpu import LANES
from .exact import Rows
from .ordering import key_of, lanes_below, value_of
from .rowwise import same_bytes
from .simd import (
    F64,
    F64s,
    I32s,
    bits,
    compress,
    lane_max,
    lane_min,
    lane_numbers,
    load,
    maximum,
    minimum,
    popcount,
    select,
    splat,
    stack,
    store,
    vector_type,
    view,
)

# The fields of a node. CHILD is the first of two neighbouring nodes, or marks a leaf.
START, STOP, CHILD, AXIS = range(4)
NODE_FIELDS = 4
LEAF, COPIES = 0, -1  # COPIES: a leaf whose rows are all the same.
MOST_DEPTH = 100
_STEP = 8
_Points, _Rows = vector_type("float64", _STEP), vector_type("int32", _STEP)
_SAMPLES = 7
_STACK = 2 * MOST_DEPTH + 4


class Points(NamedTuple):
    values: F64s
    rows: I32s


class Tree(NamedTuple):
    points: Points
    width: int
    nodes: I32s
    cuts: F64s
    boxes: F64s  # By node: the least coordinates, then the greatest.


@inline
def fields(tree: Tree, node: int) -> Any:
    return tree.nodes[node * NODE_FIELDS : (node + 1) * NODE_FIELDS]


@inline
def box_of(tree: Tree, node: int) -> Any:
    return tree.boxes[2 * node * tree.width : 2 * (node + 1) * tree.width]


@kernel
def plant(rows: Rows, stage: int, scale: F64s, first: int, stop: int, points: Points, box: F64s, work: F64s) -> bool:
    """Write rows `first:stop` into the root, and their box. Return whether every coordinate is finite."""
    width, count = len(scale), len(points.rows)
    size = width * LANES
    staged, spare, lows, highs = work[:size], work[size : 2 * size], work[2 * size : 3 * size], work[3 * size :]
    zeros = splat(F64, 0.0)
    for start in range(first, stop, LANES):
        invoke(stage, rows, points.rows[:0], start, stop, view(staged, uint8), spare)
        for column in range(width):
            at = column * LANES
            value = load(F64, staged, at) * scale[column]
            store(points.values, column * count + start, value, stop - start)
            store(lows, at, value if start == first else minimum(load(F64, lows, at), value))
            store(highs, at, value if start == first else maximum(load(F64, highs, at), value))
            zeros += value - value
    for row in range(first, stop):
        points.rows[row] = row
    for column in range(width):
        box[column] = lane_min(load(F64, lows, column * LANES))
        box[width + column] = lane_max(load(F64, highs, column * LANES))
    return not bits(zeros != 0.0)


@inline
def _choose_cut(column: Any, low: float, high: float) -> float:
    """Take the middle of the box, but stay among a sample, so that outliers cannot make the tree deep."""
    least, greatest = high, low
    for sample in range(_SAMPLES):
        value = column[(2 * sample + 1) * len(column) // (2 * _SAMPLES)]
        least, greatest = min(least, value), max(greatest, value)
    return max(min(max(low / 2 + high / 2, least), greatest), value_of(key_of(low) + 1))


@inline
def _goes_left(guide: Any, at: int, cut: float) -> int:
    return bits(load(_Points, guide, at) < cut)


@inline
def _divide(Kind: Any, values: Any, guide: Any, cut: float, left: Any, right: Any) -> None:
    """Move each value to the side of the cut where its guide lies."""
    whole, on_left = len(guide) & -_STEP, 0
    for at in range(0, whole, _STEP):
        some, flags = load(Kind, values, at), _goes_left(guide, at, cut)
        compress(left, on_left, some, flags)
        compress(right, at - on_left, some, flags ^ lanes_below(_STEP))
        on_left += popcount(flags)
    for at in range(whole, len(guide)):
        goes_left = guide[at] < cut
        (left if goes_left else right)[on_left if goes_left else at - on_left] = values[at]
        on_left += goes_left


@inline
def _enclose(values: Any, box: Any, column: int) -> None:
    lows = highs = splat(_Points, values[0])
    for at in range(0, len(values) - _STEP, _STEP):
        lows, highs = minimum(lows, load(_Points, values, at)), maximum(highs, load(_Points, values, at))
    last = load(_Points, values, max(len(values) - _STEP, 0), len(values))
    last = select(lane_numbers(_Points) < len(values), last, lows)
    box[column], box[len(box) // 2 + column] = lane_min(minimum(lows, last)), lane_max(maximum(highs, last))


@kernel
def split(tree: Tree, node: int, child: int, source: Points, target: Points) -> bool:
    """Divide a node's points between `child` and the node after it, unless they all coincide."""
    width, box = tree.width, box_of(tree, node)
    start, stop = int64(fields(tree, node)[START]), int64(fields(tree, node)[STOP])
    count, axis = stop - start, 0
    for column in range(1, width):
        if box[width + column] - box[column] > box[width + axis] - box[axis]:
            axis = column
    if box[axis] == box[width + axis]:
        return False
    values, moved = source.values[start * width : stop * width], target.values[start * width : stop * width]
    guide = values[axis * count : (axis + 1) * count]
    cut = _choose_cut(guide, box[axis], box[width + axis])
    on_left = 0
    for at in range(0, count & -_STEP, _STEP):
        on_left += popcount(_goes_left(guide, at, cut))
    for at in range(count & -_STEP, count):
        on_left += guide[at] < cut
    middle, on_right = start + on_left, count - on_left
    _divide(_Rows, source.rows[start:stop], guide, cut, target.rows[start:middle], target.rows[middle:stop])
    for column in range(width):
        left, right = moved[column * on_left : on_left * width], moved[on_left * width + column * on_right :]
        _divide(_Points, values[column * count :], guide, cut, left, right)
        _enclose(left[:on_left], box_of(tree, child), column)
        _enclose(right[:on_right], box_of(tree, child + 1), column)
    fields(tree, node)[CHILD], fields(tree, node)[AXIS], tree.cuts[node] = child, axis, cut
    fields(tree, child)[START], fields(tree, child)[STOP] = start, start + on_left
    fields(tree, child + 1)[START], fields(tree, child + 1)[STOP] = start + on_left, stop
    return True


@inline
def _all_copies(stored: Any, row_bytes: int, rows: Any) -> bool:
    """Compare the rows as stored: different rows can land on one point."""
    first = stored[rows[0] * row_bytes : (rows[0] + 1) * row_bytes]
    for at in range(1, len(rows)):  # noqa: SIM110
        if not same_bytes(first, stored[rows[at] * row_bytes :]):
            return False
    return True


@kernel
def grow(
    tree: Tree, other: Points, data: Rows, root: int, root_depth: int, free: int, free_stop: int, leaf_size: int
) -> None:
    """Build the subtree at `root` from the nodes `free:free_stop`. Where they run out, leaves stay large."""
    pending = stack(int64, _STACK)
    pending[0], pending[1], top = root, root_depth, 2
    while top:
        top -= 2
        node, depth = pending[top], pending[top + 1]
        start, stop = int64(fields(tree, node)[START]), int64(fields(tree, node)[STOP])
        source, target = (other, tree.points) if depth & 1 else (tree.points, other)
        splittable = stop - start > leaf_size and depth < MOST_DEPTH and free + 2 <= free_stop
        if splittable and split(tree, node, free, source, target):
            pending[top], pending[top + 1], pending[top + 2], pending[top + 3] = free + 1, depth + 1, free, depth + 1
            top, free = top + 4, free + 2
            continue
        if depth & 1:
            for at in range(start * tree.width, stop * tree.width):
                tree.points.values[at] = other.values[at]
            for at in range(start, stop):
                tree.points.rows[at] = other.rows[at]
        row_bytes = len(data.values) // len(other.rows)
        copies = splittable and _all_copies(data.values, row_bytes, tree.points.rows[start:stop])
        fields(tree, node)[CHILD] = COPIES if copies else LEAF
