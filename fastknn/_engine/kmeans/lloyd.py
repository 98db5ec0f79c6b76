"""Lloyd's steps from given centres."""

import threading
from typing import Any, NamedTuple

import numpy as np

from ... import _plan
from ..._kernels.assign import MOVED, SCREENED, VERIFIED, Membership, assigner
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
from ..._kernels.metrics import PARTS
from ..._kernels.tile import PANEL
from ..._runtime import threads
from ..._runtime.cpu import LANES
from ..._runtime.memory import aligned, padded
from ..._runtime.progress import SILENT, Progress
from ..frames import NO_ROWS
from ..topk import largest_first
from .points import Points

_ROUNDED_DIRECTION = 2.0**-21  # How far a unit centre in float32 may lie from the direction that it stands for.


class Fit(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    steps: int


class Lloyd:
    """The state of one run. `centres` is float64, and is moved in place."""

    def __init__(self, points: Points, centres: np.ndarray) -> None:
        self.points, self.centres = points, centres
        clusters, count, stride = len(centres), points.count, padded(points.width, PARTS)
        self.labels = np.full(count, clusters, np.int32)
        self._members = Membership(self.labels, np.zeros(count, np.float32), *np.empty((2, count), np.int32))
        self.sums = Sums(aligned(2 * clusters * stride, np.float64), stride, np.zeros((clusters, TOTALS)))
        self.sums.parts.fill(0.0)
        self._wear, self._drifts, self._mean = np.zeros(clusters + 1, np.float32), np.empty(clusters), np.empty(stride)
        self._transfer = transferrer(points.metric.name, points.dtype)
        self._screened, self._runs = count, np.empty(0, np.int64)
        self._use_levels(_plan.lloyd_levels(points.width, clusters))

    def _use_levels(self, levels: list[np.dtype]) -> None:
        metric, clusters = self.points.metric, len(self.centres)
        self._levels, self._screen, self._held = levels, self.points.screen(levels[0]), threading.local()
        rows, strips = metric.rows(self.centres), self._screen.strips(padded(clusters, LANES))
        self._packed = rows, metric.measure(_plan.FLOAT64), strips, self._wear, self._screen.stretch
        self._pack_centres = self._screen.packing(rows, _plan.FLOAT64)
        self._row_cost = _plan.lloyd_row(metric, clusters, levels[0])
        self._assign = assigner(levels[0])

    def _tools(self) -> tuple[Any, ...]:
        if not hasattr(self._held, "tools"):
            points, screen, clusters = self.points, self._screen, len(self.centres)
            pack, packing = screen.packing(points.rows)
            estimates, rivals = (
                aligned(padded(clusters, LANES) * PANEL, np.float32),
                np.empty(clusters * LANES, np.int32),
            )
            routines = pack.address, screen.bias, points.metric.read(points.dtype)
            self._held.tools = (
                packing,
                *routines,
                screen.strips(PANEL),
                estimates,
                rivals,
                np.empty(2 * points.width + clusters),
            )
        return self._held.tools

    def assign(self) -> int:
        """Label every row with its nearest centre, and return how many labels changed."""
        count, (pack, packing) = self.points.count, self._pack_centres
        pack(packing, NO_ROWS, 0, len(self.centres), self._packed[2], 0, self._screen.bias)
        cycles = self._screened * self._row_cost + 3 * count
        helpers = _plan.threads_for(cycles)
        size = min(
            _plan.task_size(count, cycles / count, helpers, PANEL), int(_plan.LONGEST_TASK / self._row_cost) + PANEL
        )
        tasks = [(first, min(first + size, count), np.empty(3, np.int64)) for first in range(0, count, size)]
        threads.run(lambda task: self._assign(self._tools(), self._packed, self._members, *task), tasks, helpers)
        tallies = [task[2].tolist() for task in tasks]
        self._runs = np.array([(task[0], tally[MOVED]) for task, tally in zip(tasks, tallies, strict=True)])
        totals = list(map(sum, zip(*tallies, strict=True)))
        self._screened = totals[SCREENED]
        if len(self._levels) > 1 and _plan.lloyd_needs_finer(
            self.points.metric, totals[VERIFIED], self._screened * self._row_cost
        ):
            self._use_levels(self._levels[1:])
        return totals[MOVED]

    def add_up(self, moved: int) -> None:
        """Bring the sums up to date with the moves that were listed last."""
        points, clusters = self.points, len(self.centres)
        helpers = min(_plan.threads_for(moved * (20 + points.width)), clusters)
        shared = points.rows, points.weights, self._members, self._runs, self.sums
        owned = threads.slices(clusters, -(-clusters // helpers))
        threads.run(lambda own: self._transfer(*shared, own.start, own.stop, np.empty(points.width)), owned, helpers)

    def batch_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Assign the rows, and return each cluster's weighted sum and its weight, for a caller that has more rows."""
        self.add_up(self.assign())
        parts = self.sums.parts.reshape(len(self.centres), 2, -1)[:, :, : self.points.width]
        return parts.sum(axis=1), self.sums.totals[:, WEIGHT] + self.sums.totals[:, WEIGHT_REST]

    def _list_moves(self, rows: np.ndarray, old_labels: Any) -> None:
        self._members.moved_rows[: len(rows)], self._members.moved_from[: len(rows)] = rows, old_labels
        self._members.margins[rows] = 0.0
        self._runs = np.array([0, len(rows)])

    def _refill_empty_clusters(self) -> int:
        """Give each empty cluster the costliest row that its own cluster can spare. Return how many got one."""
        members = self.sums.totals[:, MEMBERS].copy()
        empty, costs = np.flatnonzero(members == 0), self.points.costs(self.centres, self.labels)
        costs[self.points.weights == 0] = 0.0
        rows: list[int] = []
        for row in largest_first(costs, len(self.centres)):
            if len(rows) < len(empty) and costs[row] > 0 and members[self.labels[row]] > 1:
                members[self.labels[row]] -= 1
                rows.append(row)
        self._list_moves(np.array(rows, np.int32), self.labels[rows])
        self.labels[rows] = empty[: len(rows)]
        self.sums.parts.reshape(len(members), -1)[empty] = self.sums.totals[empty] = 0.0
        self.add_up(len(rows))
        return len(rows)

    def _move_centres(self) -> float:
        points, screen = self.points, self._screen
        if has_cancelled(self.sums):
            self.sums.parts.fill(0.0)
            self.sums.totals.fill(0.0)
            self._list_moves(np.arange(points.count), len(self.centres))
            self.add_up(points.count)
        shift = move_centres(self.sums, self.centres, points.spherical, points.single, self._drifts, self._mean)
        floor = screen.frame.floor + (_ROUNDED_DIRECTION * screen.scale if points.spherical else 0.0)
        wear_from_drifts(self._drifts, screen.scale * screen.stretch**2, floor, self._wear)
        return shift

    def run(self, most_steps: int, tolerance: float, progress: Progress = SILENT) -> Fit:
        """Step until no label changes, or the centres' squared moves sum to `tolerance` or less."""
        moved, step = self.assign(), 0
        while step < most_steps:
            step += 1
            self.add_up(moved)
            if count_empty(self.sums.totals):
                moved += self._refill_empty_clusters()
            if not moved:
                break
            shift = self._move_centres()
            moved = self.assign()
            if progress is not SILENT:
                progress.advance(1, inertia=f"{self.points.inertia(self.centres, self.labels):.8g}")
            if shift <= tolerance:
                break
        return Fit(self.centres, self.labels, self.points.inertia(self.centres, self.labels), step)
