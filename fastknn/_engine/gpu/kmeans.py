"""Lloyd's steps on the GPU. Starts, restarts and refinement are the CPU's own code, over these points."""

import functools
from typing import Any

import cupy as cp
import numpy as np

from ..._kernels.centres import MEMBERS, TOTALS, Sums
from ..._kernels.exact import Rows
from ..._kernels.gpu.centres import Runs, add_slots, move_to_mean, run_adder
from ..._kernels.gpu.exact import cost_measurer
from ..._kernels.metrics import PARTS
from ..._metrics import Metric
from ..._runtime import card
from ..._runtime.memory import padded
from ..._runtime.progress import SILENT, Progress
from ..kmeans.lloyd import run_lloyd
from ..kmeans.points import Points
from ..kmeans.seeding import choose_seeds
from ..kmeans.steps import Fit, Steps
from . import plan
from .blocks import Block, Blocks
from .reducers import Nearest
from .scan import Scan
from .seeding import draw_seeds


class GpuPoints(Points):
    """`array` is on the host or the GPU. Labels and weights are always on the GPU."""

    on_gpu = True

    def __init__(self, array: Any, weights: np.ndarray | None, spherical: bool) -> None:
        super().__init__(array, weights, spherical)
        self.gpu_weights = card.upload(self.weights) if spherical or weights is not None else cp.empty(0)
        self.free_bytes = max(card.available() - 32 * self.count, 0)
        self.blocks = Blocks(self.metric, self.array, self.free_bytes, keeps=True, answer_bytes=32)

    def sums(self, labels: Any, clusters: int, weights: Any) -> Sums:
        stride = padded(self.width, PARTS)
        sums, line = Sums(cp.zeros(2 * clusters * stride), stride, cp.zeros((clusters, TOTALS))), stride + PARTS
        for rows, block in self.blocks:
            length = plan.run_length(block.count, clusters)
            count = -(-block.count // length)
            runs = Runs(labels[rows], cp.argsort(labels[rows]), length, line, cp.empty(2 * (count + clusters) * line))
            run_adder(block.dtype)(count * line // PARTS, block.rows, weights[rows], runs)
            add_slots(clusters * (stride + 2), runs, sums)
        return sums

    def _distances(self, metric: Metric, centres: np.ndarray, labels: Any) -> Any:
        out, given = cp.empty(self.count), Rows(card.upload(centres), self.width, cp.empty(0), metric.constant)
        for rows, block in self.blocks:
            measure = cost_measurer(metric.name, False, centres.dtype, block.dtype)
            measure(block.count, given, labels[rows], block.rows, out[rows])
        return out

    def measure(self, metric: Metric, centres: np.ndarray, labels: Any, out: np.ndarray) -> np.ndarray:
        return self._distances(metric, centres, cp.asarray(labels)).get(out=out)

    def delivered(self, centres: np.ndarray, labels: Any) -> tuple[Any, Any]:
        if not isinstance(self.array, cp.ndarray):
            return centres, labels.get()
        centres = card.upload(centres)
        card.wait()
        return centres, labels

    @functools.cached_property
    def variance(self) -> float:
        together, counted = cp.zeros(self.count, np.int32), cp.empty(0)
        if self.spherical:  # A zero row counts as the origin, and the others have length 1.
            counted = cp.concatenate([cp.isfinite(block.rows.values[:, 0]) for _, block in self.blocks]).astype(float)
        sums = self.sums(together, 1, counted)
        with np.errstate(all="ignore"):
            mean = sums.parts.get().reshape(2, 1, -1).sum(axis=0)[:, : self.width] / self.count
            if self.spherical:
                return float(abs(sums.totals[0, MEMBERS].item() / self.count - (mean * mean).sum())) / self.width
        return self._distances(self.cost, mean, together).sum().item() / self.count / self.width


class GpuLloyd(Steps):
    points: GpuPoints

    def __init__(self, points: GpuPoints, centres: np.ndarray) -> None:
        self.points, self._centres, self._numbers = points, card.upload(centres), cp.arange(len(centres))
        self._labels = cp.full(points.count, len(centres), np.int32)

    def assign(self) -> int:
        points, before, self._labels = self.points, self._labels, cp.empty_like(self._labels)
        centres = Block(points.metric, self._centres)
        for rows, block in points.blocks:
            nearest = Nearest(block.count, 1, measured=False)
            Scan(block, centres, self._numbers, nearest, points.free_bytes).run(points.blocks.screens)
            self._labels[rows] = nearest.heaps.ids[:, 0]
        return int(cp.count_nonzero(self._labels != before))

    def add_up(self, moved: int) -> None:
        if moved:
            self._sums = self.points.sums(self._labels, len(self._centres), self.points.gpu_weights)

    def refill_empty_clusters(self) -> int:
        members = self._sums.totals.get()[:, MEMBERS]
        if members.all():
            return 0
        rows, clusters = self.spare_rows(self._centres.get(), self._labels.get(), members)
        self._labels[rows] = cp.asarray(clusters, np.int32)
        self.add_up(len(rows))
        return len(rows)

    def move_centres(self) -> float:
        points, moves = self.points, cp.empty(len(self._centres))
        means = cp.empty(len(moves) * self._sums.stride)
        move_to_mean(len(moves), self._sums, self._centres, points.spherical, points.single, moves, means)
        return float(moves.get().cumsum()[-1])  # In the CPU's order.

    def fit(self, steps: int) -> Fit:
        centres = self._centres.get()
        return Fit(centres, self._labels, self.points.inertia(centres, self._labels), steps)


@run_lloyd.register
def _(points: GpuPoints, centres: np.ndarray, most_steps: int, tolerance: float, progress: Progress = SILENT) -> Fit:
    return GpuLloyd(points, centres).run(most_steps, tolerance, progress)


@choose_seeds.register
def _(points: GpuPoints, clusters: int, trials: int, random: Any) -> np.ndarray:
    return draw_seeds(points, points.blocks, clusters, trials, random)
