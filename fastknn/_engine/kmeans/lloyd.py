"""Lloyd's steps from given centres."""

import functools
from typing import Any

import numpy as np

from ... import _plan
from ..._kernels.assign import MOVE_FIELDS, MOVED, STORED_FACTS, TALLIES, Membership, Store, assigner
from ..._kernels.centres import (
    MEMBERS,
    TOTALS,
    WEIGHT,
    WEIGHT_REST,
    Sums,
    count_empty,
    has_cancelled,
    move_centres,
    transferrer,
    wear_from_drifts,
)
from ..._kernels.lloyd import ASSIGN, TRANSFER, take_part
from ..._kernels.metrics import PARTS
from ..._kernels.small_kmeans import steps_in_one_call
from ..._kernels.stage import stager
from ..._kernels.tile import PANEL
from ..._metrics import NO_WEIGHTS
from ..._runtime.cpu import LANES
from ..._runtime.memory import aligned, padded
from ..._runtime.progress import SILENT, Progress
from ..frames import NO_ROWS, Screen
from .crew import Crew
from .points import Points
from .steps import Fit, Steps

_MOST_SMALL_STEPS = 10_000  # One call cannot be interrupted.
_ROUNDED_DIRECTION = 2.0**-21  # How far a unit centre in float32 may lie from the direction that it stands for.


def _store(screen: Screen, count: int) -> Store:
    """Allocate a store for `count` rows. Words of any level move through it as the bits of float32."""
    rows = aligned(count * (screen.depth + STORED_FACTS), np.float32), screen.depth + STORED_FACTS, NO_WEIGHTS, 0.0
    stage = stager(None, False, _plan.FLOAT32, _plan.FLOAT32).load().address
    return Store(rows, count, stage, np.zeros(1, np.int64))  # type: ignore[arg-type]


class Lloyd(Steps):
    """The state of one run. `centres` is float64, and is moved in place. With `once`, no packed rows are kept."""

    def __init__(self, points: Points, centres: np.ndarray, once: bool = False) -> None:
        self.points, self.centres, self._once = points, centres, once
        clusters, count, stride = len(centres), points.count, padded(points.width, PARTS)
        self.labels = np.full(count, clusters, np.int32)
        self._members = Membership(self.labels, np.empty(count, np.float32), np.empty((count, MOVE_FIELDS), np.int32))
        self.sums = Sums(aligned(2 * clusters * stride, np.float64), stride, np.zeros((clusters, TOTALS)))
        self.sums.parts.fill(0.0)
        self._wear, self._drifts, self._mean = np.zeros(clusters + 1, np.float32), np.empty(clusters), np.empty(stride)
        self._owned, self._coarse = np.empty(1, np.int64), False
        self._use_levels(_plan.lloyd_levels(points.width, clusters))

    def _use_levels(self, levels: list[np.dtype]) -> None:
        points, level, metric, clusters = self.points, levels[0], self.points.metric, len(self.centres)
        self._levels, self._screen = levels, (screen := points.screen(level))
        self._members.margins.fill(0.0)
        rows, self._strips = metric.rows(self.centres), screen.strips(padded(clusters, LANES))
        self._pack_centres = screen.packing(rows, _plan.FLOAT64)
        self._row_cost = _plan.lloyd_row(metric, clusters, level)
        self._threads, size, batch = _plan.crew_for(points.count, self._row_cost, PANEL)
        self._tallies = np.zeros((-(-points.count // size), TALLIES), np.int64)
        kept = 0 if self._once or level == _plan.FLOAT64 else min(points.count, points.room(level, points.on_disk))
        self._kept = points.packed(("rows", level, kept), lambda: _store(screen, kept))
        centres = rows, metric.measure(_plan.FLOAT64), self._strips, self._wear, screen.stretch
        routines = assigner(level).load().address, transferrer(metric.name, points.dtype).load().address
        run = self._kept, centres, self._members, points.weights, self.sums, *routines, size, self._tallies, self._owned
        self._crew = Crew(take_part, run, lambda: self._tools(size), self._threads, batch)

    def _tools(self, task_rows: int) -> tuple[Any, ...]:
        points, screen, clusters = self.points, self._screen, len(self.centres)
        pack, packing = screen.packing(points.rows)
        estimates, rivals = aligned(padded(clusters, LANES) * PANEL, np.float32), np.empty(clusters * LANES, np.int32)
        routines, panel = (
            (pack.address, screen.bias, points.metric.read(points.dtype)),
            screen.strips(PANEL, STORED_FACTS),
        )
        return (
            packing,
            *routines,
            panel,
            estimates,
            rivals,
            np.empty(task_rows, np.int32),
            np.empty(2 * points.width + clusters),
        )

    def assign(self) -> int:
        if self._coarse:
            self._crew.dismiss()
            del self._crew, self._kept
            self._use_levels(self._levels[1:])
        pack, packing = self._pack_centres
        pack(packing, NO_ROWS, 0, len(self.centres), self._strips, 0, self._screen.bias)
        self._crew.run(ASSIGN, len(self._tallies))
        self._kept.filled[0] = 1
        moved, screened, verified = map(sum, zip(*self._tallies.tolist(), strict=True))
        coarse = _plan.lloyd_needs_finer(self.points.metric, verified, screened * self._row_cost)
        self._coarse = coarse and len(self._levels) > 1
        return moved

    def add_up(self, moved: int) -> None:
        """Bring the sums up to date with the moves that were listed last."""
        clusters = len(self.centres)
        self._owned[0] = owned = -(-clusters // _plan.transfer_tasks(moved, self.points.width, self._threads))
        self._crew.run(TRANSFER, -(-clusters // owned))

    def nearest_centres(self) -> np.ndarray:
        """Assign the rows, and do no more."""
        self.assign()
        self._crew.dismiss()
        return self.labels

    def batch_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Assign the rows, and return each cluster's weighted sum and its weight, for a caller that has more rows."""
        self.add_up(self.assign())
        self._crew.dismiss()
        parts = self.sums.parts.reshape(len(self.centres), 2, -1)[:, :, : self.points.width]
        return parts.sum(axis=1), self.sums.totals[:, WEIGHT] + self.sums.totals[:, WEIGHT_REST]

    def _add_up_moves(self, rows: np.ndarray, old_labels: Any) -> None:
        moves = self._members.moves[: len(rows)]
        moves[:, 0], moves[:, 1], moves[:, 2] = rows, old_labels, self.labels[rows]
        self._members.margins[rows] = self._tallies[:] = 0
        self._tallies[0, MOVED] = len(rows)
        self.add_up(len(rows))

    def refill_empty_clusters(self) -> int:
        if not count_empty(self.sums.totals):
            return 0
        members = self.sums.totals[:, MEMBERS]
        (rows, clusters), empty = self.spare_rows(self.centres, self.labels, members), members == 0
        old_labels, self.labels[rows] = self.labels[rows], clusters
        self.sums.parts.reshape(len(members), -1)[empty] = self.sums.totals[empty] = 0.0
        self._add_up_moves(rows, old_labels)
        return len(rows)

    def move_centres(self) -> float:
        points, screen = self.points, self._screen
        if has_cancelled(self.sums):
            self.sums.parts.fill(0.0)
            self.sums.totals.fill(0.0)
            self._add_up_moves(np.arange(points.count), len(self.centres))
        shift = move_centres(self.sums, self.centres, points.spherical, points.single, self._drifts, self._mean)
        floor = screen.frame.floor + (_ROUNDED_DIRECTION * screen.scale if points.spherical else 0.0)
        wear_from_drifts(self._drifts, screen.scale * screen.stretch**2, floor, self._wear)
        return shift

    def step(self, most_steps: int, tolerance: float, progress: Progress) -> int:
        steps = super().step(most_steps, tolerance, progress)
        self._crew.dismiss()
        return steps

    def fit(self, steps: int) -> Fit:
        return Fit(self.centres, self.labels, self.points.inertia(self.centres, self.labels), steps)


@functools.singledispatch
def run_lloyd(
    points: Points, centres: np.ndarray, most_steps: int, tolerance: float, progress: Progress = SILENT
) -> Fit:
    """`centres` is float64, and may be changed."""
    clusters, count = len(centres), points.count
    if progress is SILENT and _plan.clusters_in_one_call(points.metric, count, clusters):
        stride, moved, labels = padded(points.width, PARTS), centres.copy(), np.full(count, clusters, np.int32)
        routines = points.metric.measure(points.dtype), transferrer("euclidean", points.dtype).load().address
        sums = np.zeros(2 * clusters * stride), stride, np.zeros(clusters * TOTALS)
        work = np.empty(5 * padded(count, LANES) + 2 * stride + clusters)
        run = points.rows, points.weights, moved, labels, *routines, points.single, sums, work
        steps = steps_in_one_call(run, min(most_steps, _MOST_SMALL_STEPS), tolerance)
        if 0 < steps < _MOST_SMALL_STEPS:
            return Fit(moved, labels, points.inertia(moved, labels), steps)
    return Lloyd(points, centres).run(most_steps, tolerance, progress)
