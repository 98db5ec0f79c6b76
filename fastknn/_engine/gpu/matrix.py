"""Filling a distance matrix on the GPU."""

from typing import Any

import cupy as cp

from ..._kernels.gpu.matrix import Products, entry_filler
from ..._kernels.gpu.pack import Facts
from ..._metrics import Metric
from ..._runtime import card, threads
from ..._runtime.progress import Progress
from . import plan
from .blocks import Block, Blocks
from .scan import facts_of
from .screens import Exact, Screen

_TOLERANCES = {4: 0.9e-5, 8: 0.9e-12}  # By an entry's bytes. The last tenth of the promise is for the root.


def _fill_block(screen: Screen, left: Block, right: Block, out: Any, room: int) -> None:
    """Write to a part of a matrix, on the host or the GPU."""
    height, length = plan.matrix_tile(left.count, right.count, room)
    fill, tolerance = entry_filler(out.dtype, *left.pairing(right)), _TOLERANCES[out.itemsize]
    nothing, curve = cp.empty(0), screen.curve
    facts = Facts(nothing, nothing)
    products = Products(nothing, 0, facts, facts, screen.slack, curve.rooted, curve.gain, tolerance)
    packed = () if isinstance(screen, Exact) else (left.packed(screen), right.packed(screen))
    for rows in threads.slices(left.count, height):
        for columns in threads.slices(right.count, length):
            if packed:
                values = card.multiply(packed[0].codes[rows], packed[1].codes[columns.start : columns.start + length])
                products = Products(
                    values, values.shape[1], facts_of(packed[0], rows), facts_of(packed[1], columns), *products[4:]
                )
            target = out[rows, columns]
            tile = target if isinstance(out, cp.ndarray) else cp.empty(target.shape, out.dtype)
            stride = tile.strides[0] // tile.itemsize
            fill(tile.size, left.part(rows), right.part(columns), tile.shape[1], products, tile, stride)
            if tile is not target:
                target[...] = tile.get()


def fill_matrix(metric: Metric, left: Any, right: Any, out: Any, progress: bool) -> None:
    if not out.size:
        return
    room = card.available()
    lefts, rights = Blocks(metric, left, room), Blocks(metric, right, room, keeps=True)
    is_a_length = metric.shape and metric.name != "mahalanobis"
    screen = rights.screens[-1] if is_a_length else Exact()
    with Progress(progress, out.size, "distances") as bar:
        for rows, left_block in lefts:
            for columns, right_block in rights:
                _fill_block(screen, left_block, right_block, out[rows, columns], room)
                bar.advance(left_block.count * right_block.count)
