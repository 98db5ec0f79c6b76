"""Rows on the GPU, a block at a time."""

import functools
from collections.abc import Iterator
from typing import Any

import cupy as cp

from ..._kernels.exact import Rows
from ..._kernels.gpu.pack import preparer
from ..._metrics import Metric
from ..._runtime import card, threads
from . import plan
from .screens import FLOAT16, Packed, Screen, screens_for


class Block:
    """Rows as the metric's definition takes them. The last packing in float16 is kept."""

    def __init__(self, metric: Metric, array: Any) -> None:
        self.metric, self.count = metric, len(array)
        weights = card.upload(metric.weights) if metric.weighted else cp.empty(0)
        self.rows = Rows(metric.rows(card.upload(array))[0], metric.width, weights, metric.constant)
        if metric.prepared:
            prepared = cp.empty(array.shape)
            preparer(metric.name, metric.weighted, self.rows.values.dtype)(self.count, self.rows, prepared)
            self.rows = self.rows._replace(values=prepared)
        self.dtype = self.rows.values.dtype
        self._kept: tuple[Screen, Packed] | None = None

    def part(self, rows: slice) -> Rows:
        return self.rows._replace(values=self.rows.values[rows])

    def pairing(self, other: "Block") -> tuple[Any, ...]:
        """Return what names the kernels that measure from these rows to the `other`."""
        return self.metric.name, self.metric.weighted, self.dtype, other.dtype

    def packed(self, screen: Screen) -> Packed:
        if screen.level != FLOAT16:
            return screen.pack(self.rows)
        if not (kept := self._kept) or kept[0] is not screen:
            kept = screen, screen.pack(self.rows)
            card.wait()  # Another thread may read it on another stream.
            self._kept = kept
        return kept[1]


class Blocks:
    """An array, on the host or the GPU, to go through in blocks. With `keeps`, those that fit stay on the GPU."""

    def __init__(self, metric: Metric, array: Any, room: int, keeps: bool = False, answer_bytes: int = 0) -> None:
        self._metric, self._array = metric, array
        step = plan.block_rows(len(array), metric.width, room, answer_bytes)
        stored = 8 if metric.prepared else 0 if isinstance(array, cp.ndarray) else array.itemsize
        self._parts = threads.slices(len(array), step)
        self._most_kept = keeps * (room // 3 // (step * ((stored + 2) * (metric.width + 8) + 8)))
        self._kept: dict[int, Block] = {}

    @functools.cached_property
    def screens(self) -> list[Screen]:
        return screens_for(self._metric, self._array)

    def __iter__(self) -> Iterator[tuple[slice, Block]]:
        for number, rows in enumerate(self._parts):
            block = self._kept.get(number) or Block(self._metric, self._array[rows])
            if number < self._most_kept and number not in self._kept:
                card.wait()
                self._kept[number] = block
            yield rows, block
