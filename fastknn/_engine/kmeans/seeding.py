"""Greedy k-means++, drawing the same random numbers as scikit-learn does."""

import contextlib
import functools
import math
from typing import Any

import numpy as np

from ... import _plan
from ..._kernels.exact import Rows
from ..._kernels.pack import Strips
from ..._kernels.seeding import (
    ADOPT,
    BLOCK,
    EVERY_ROW,
    PACKED,
    SCREEN,
    SEED,
    TRIAL,
    WEIGH,
    Cover,
    draw_trials,
    list_contenders,
    take_part,
    trial_screener,
)
from ..._kernels.small_kmeans import seed_in_one_call
from ..._runtime.cpu import LANES
from ..._runtime.memory import in_temporary_file, padded
from .crew import Crew
from .points import Points


def default_trials(clusters: int) -> int:
    return 2 + int(math.log(clusters))


def _cover(points: Points, trials: int, gain: float) -> Cover:
    size = padded(points.count, BLOCK)
    weights, costs = np.zeros((2, size))
    weights[: points.count], costs[: points.count] = points.weights, np.inf
    by_trial = np.empty(trials, np.int32), np.empty(trials * size // LANES, np.int32)
    return Cover(
        Rows(*points.rows),
        points.count,
        weights,
        costs,
        np.zeros(size, np.float32),
        gain,
        np.empty(size // BLOCK),
        *by_trial,
    )


class _Seeding:
    def __init__(self, points: Points, clusters: int, trials: int) -> None:
        levels = _plan.seeding_levels(points.width, clusters)
        self.points, self.cover = points, _cover(points, trials, points.screen(levels[0]).gain)
        self._gains = np.empty_like(self.cover.potentials)
        self._contenders, self._orders = np.empty(trials, np.int64), np.empty(3, np.int64)
        self._use_levels(levels)

    def _use_levels(self, levels: list[np.dtype]) -> None:
        points, level, trials = self.points, levels[0], len(self.cover.trials)
        self._levels, self._screen, self._wasted = levels, (screen := points.screen(level)), 0.0
        each = _plan.seeding_row(points.width, trials, level)
        helpers, size, batch = _plan.crew_for(points.count, each, BLOCK)
        self._cycles, self._bounds = points.count * each, np.empty((-(-points.count // size), trials, 3))
        self._orders[PACKED], kept = 0, points.packed(("strips", level, size), lambda: self._allocate(size))
        room = len(kept.error)
        self._trial_strips, self._pack_trials = screen.strips(padded(trials, LANES)), screen.packing(points.rows)

        def make_tools() -> tuple[Any, ...]:
            (pack, packing), strips = screen.packing(points.rows), screen.strips(size) if room < points.count else kept
            return packing, pack.address, screen.bias, strips, np.empty(2 * points.width)

        routines = (
            trial_screener(level).load().address,
            points.cost.read(points.dtype),
            points.cost.measure(points.dtype),
        )
        job = self.cover, self._trial_strips, kept, self._orders, self._bounds, self._gains, size, *routines
        self.crew = Crew(take_part, job, make_tools, helpers, max(batch // 16, helpers))

    def _allocate(self, task_rows: int) -> Strips:
        """Every seed reads all the packed rows, so those of a file go to a temporary file, if the disk has room."""
        points, screen = self.points, self._screen
        in_file, in_memory = (
            min(len(self.cover.reach), max(points.room(screen.level, on_disk) // task_rows, 1) * task_rows)
            for on_disk in (False, points.on_disk)
        )
        if in_file > in_memory:
            with contextlib.suppress(OSError):
                return screen.strips(in_file, allocate=in_temporary_file)
        return screen.strips(in_memory)

    def try_row(self, phase: int, row: int, trial: int) -> None:
        self._orders[SEED], self._orders[TRIAL] = row, trial
        self.crew.run(phase, len(self._bounds))

    def best_trial(self) -> int:
        if len(self._levels) > 1 and self._wasted > _plan.SEEDING_PATIENCE * (self._cycles + 10_000):
            self.crew.dismiss()
            del self.crew
            self._use_levels(self._levels[1:])
        trials, (pack, packing) = self.cover.trials, self._pack_trials
        pack(packing, trials, 0, len(trials), self._trial_strips, 0, self._screen.bias)
        self.crew.run(SCREEN, len(self._bounds))
        self._orders[PACKED], self._wasted = 1, max(self._wasted - self._cycles, 0.0)
        count = list_contenders(trials, self._bounds, self._contenders)
        if count == 1:
            return self._contenders[0]
        gains = []
        for trial in self._contenders[:count]:
            self.try_row(WEIGH, trials[trial], trial)
            gains.append(self._gains.sum())
            self._wasted += self._bounds[0, trial, 2] * (_plan.exact_pair(self.points.cost) + 20)
        return self._contenders[gains.index(max(gains))]


def first_seed_and_draws(points: Points, clusters: int, trials: int, random: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the first seed in every seed's place, and the random numbers for the others."""
    shares = points.weights.cumsum()
    first = min(shares.searchsorted(random.random() * shares[-1], "right"), points.count - 1)
    return np.full(clusters, first), random.random((clusters - 1, trials))


@functools.singledispatch
def choose_seeds(points: Points, clusters: int, trials: int, random: Any) -> np.ndarray:
    """Return the rows chosen. Once every row is a seed or its copy, the first seed repeats."""
    seeds, draws = first_seed_and_draws(points, clusters, trials, random)
    if _plan.clusters_in_one_call(points.metric, points.count, trials):
        routines = points.cost.read(points.dtype), points.cost.measure(points.dtype)
        seed_in_one_call(_cover(points, trials, 1.0), *routines, draws, seeds, np.empty(2 * points.width + 1))
        return seeds
    seeding = _Seeding(points, clusters, trials)
    seeding.try_row(ADOPT, seeds[0], EVERY_ROW)
    for number in range(1, clusters):
        if not draw_trials(seeding.cover, draws[number - 1]):
            break
        trial = seeding.best_trial()
        seeds[number] = seeding.cover.trials[trial]
        seeding.try_row(ADOPT, seeds[number], trial)
    seeding.crew.dismiss()
    return seeds
