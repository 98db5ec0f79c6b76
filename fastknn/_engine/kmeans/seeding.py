"""Greedy k-means++, drawing the same random numbers as scikit-learn does."""

import math
from typing import Any

import numpy as np

from ... import _plan
from ..._inputs import is_on_disk
from ..._kernels.pack import Strips
from ..._kernels.seeding import BLOCK, EVERY_ROW, Cover, draw_trials, list_contenders, trial_screener, try_seed
from ..._kernels.tile import PANEL
from ..._runtime import threads
from ..._runtime.cpu import LANES
from ..._runtime.memory import padded
from ..frames import NO_ROWS
from .points import Points

_COMMIT = np.empty(0)
_TASK_BYTES = 2**22


def default_trials(clusters: int) -> int:
    return 2 + int(math.log(clusters))


class Seeder:
    """Packs the rows once for any number of starts. What does not fit the workspace is packed again at each step."""

    def __init__(self, points: Points, clusters: int, trials: int) -> None:
        self.points, self.clusters = points, clusters
        size, metric = padded(points.count, BLOCK), points.cost
        weights, costs = np.zeros((2, size))
        weights[: points.count] = points.weights
        flags, reach = np.empty(trials * size // LANES, np.int32), np.zeros(size, np.float32)
        self._arrays = weights, costs, reach, np.empty(size // BLOCK), np.empty(trials, np.int32), flags
        self._routines = metric.read(points.dtype), metric.measure(points.dtype)
        self._contenders = np.empty(trials, np.int64)
        self._use_levels(_plan.seeding_levels(points.width, clusters))

    def _use_levels(self, levels: list[np.dtype]) -> None:
        points, screen = self.points, self.points.screen(levels[0])
        self._levels, self._screen, self._wasted = levels, screen, 0.0
        self._cover = Cover(points.rows, points.count, *self._arrays[:3], screen.gain, *self._arrays[3:])
        trials = len(self._cover.trials)
        row_bytes = _plan.packed_row_bytes(points.width, levels[0])
        self._cycles = points.count * (padded(trials, 8) * _plan.tile_pair(points.width, levels[0]) + row_bytes / 16)
        self._helpers = _plan.threads_for(self._cycles)
        size = _plan.task_size(points.count, self._cycles / points.count, self._helpers, PANEL)
        self._parts = threads.slices(points.count, min(size, padded(_TASK_BYTES // row_bytes + 1, PANEL)))
        self._room = _plan.workspace_bytes(points.array.nbytes, is_on_disk(points.array)) // row_bytes
        self._packed: dict[int, Strips] = {}
        self._gains = np.empty((len(self._parts), trials, 3))
        self._trial_strips, self._pack_trials = screen.strips(padded(trials, LANES)), screen.packing(points.rows)

    def _screen_part(self, number: int) -> None:
        part, screen, strips = self._parts[number], self._screen, self._packed.get(number)
        if strips is None:
            strips, (pack, packing) = (
                screen.strips(padded(part.stop - part.start, PANEL)),
                screen.packing(self.points.rows),
            )
            pack(packing, NO_ROWS, part.start, part.stop, strips, screen.bias, 0)
            if part.stop <= self._room:
                self._packed[number] = strips
        rest = strips, part.start, screen.frame.slack, self._gains[number]
        trial_screener(screen.level)(self._cover, self._trial_strips, *rest)

    def _try(self, seed: int, trial: int, flagged: float, gains: np.ndarray = _COMMIT) -> float:
        """Return the cycles that it took."""
        blocks, cycles = len(self._cover.potentials), flagged * (_plan.exact_pair(self.points.cost) + 20)
        helpers, shared = _plan.threads_for(cycles), (self._cover, *self._routines, seed, trial)
        parts = threads.slices(blocks, _plan.task_size(blocks, 1 + cycles / blocks, helpers))
        threads.run(
            lambda part: try_seed(*shared, part.start, part.stop, gains, np.empty(2 * self.points.width)),
            parts,
            helpers,
        )
        return cycles

    def _best_trial(self) -> int:
        trials, (pack, packing) = self._cover.trials, self._pack_trials
        pack(packing, trials, 0, len(trials), self._trial_strips, 0, self._screen.bias)
        threads.run(self._screen_part, range(len(self._parts)), self._helpers)
        count = list_contenders(trials, self._gains, self._contenders)
        if count == 1:
            return self._contenders[0]
        gains = np.empty((count, len(self._cover.potentials)))
        for trial, by_block in zip(self._contenders, gains, strict=False):
            self._wasted += self._try(trials[trial], trial, self._gains[0, trial, 2], by_block)
        return self._contenders[gains.sum(axis=1).argmax()]

    def seeds(self, random: Any) -> np.ndarray:
        """Return the rows chosen. Once every row is a seed or its copy, the first seed repeats."""
        points, shares = self.points, np.cumsum(self.points.weights)
        first = min(np.searchsorted(shares, random.random() * shares[-1], side="right"), points.count - 1)
        draws, seeds = random.random((self.clusters - 1, len(self._contenders))), np.full(self.clusters, first)
        self._try(first, EVERY_ROW, points.count)
        for number in range(1, self.clusters):
            if not draw_trials(self._cover, draws[number - 1]):
                break
            trial = self._best_trial()
            seeds[number] = self._cover.trials[trial]
            self._try(seeds[number], trial, self._gains[0, trial, 2])
            self._wasted = max(self._wasted - self._cycles, 0.0)
            if len(self._levels) > 1 and self._wasted > _plan.SEEDING_PATIENCE * (self._cycles + 10_000):
                self._use_levels(self._levels[1:])
        return seeds
