"""Greedy k-means++. One tile screens all of a step's trials against each row's distance to its nearest seed.

The screen's bounds usually show which trial gains most, and then only the rows that the winner takes are measured.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int32, int64

from .._runtime.compiler import inline, invoke, kernel, variants
from .._runtime.cpu import LANES, TILE_COLUMNS
from .exact import Rows
from .metrics import L2
from .pack import FLOOR, Packer, Strips, part_of
from .rounds import taking_part
from .simd import (
    F32,
    F64,
    I32,
    F32s,
    F64s,
    I32s,
    I64s,
    bits,
    compress,
    convert,
    fold_cells,
    lane_numbers,
    lane_sum,
    load,
    load_row,
    lowest_bit,
    maximum,
    minimum,
    popcount,
    select,
    splat,
    sqrt,
    stack,
    store,
    store_tile,
)
from .tile import PANEL, TILE_SIZE, PanelFacts, screen

BLOCK = 768  # Rows summed together; a multiple of every PANEL.
MOST_TRIALS = 32
EVERY_ROW = -1
SCREEN, WEIGH, ADOPT = range(3)
SEED, TRIAL, PACKED = range(3)
_BOUNDS = 2 * MOST_TRIALS * LANES


class Cover(NamedTuple):
    """How well the seeds so far cover the rows. Arrays by row are padded with zeros to whole blocks."""

    data: Rows
    rows: int
    weights: F64s
    costs: F64s  # By row, to the nearest seed; infinite before the first.
    reach: F32s  # The same as a length in the screen's frame, rounded up.
    gain: float
    potentials: F64s  # By block: the weighted sum of the costs.
    trials: I32s
    flags: I32s  # By trial and strip: the rows that the trial may take.


@kernel
def draw_trials(cover: Cover, draws: F64s) -> bool:
    """Pick rows in proportion to their weighted costs. Return False if no row has any."""
    total = 0.0
    for block in range(len(cover.potentials)):
        total += cover.potentials[block]
    for trial in range(len(draws) if total else 0):
        target, passed, before, chosen = draws[trial] * total, 0.0, 0.0, 0
        for block in range(len(cover.potentials)):
            if cover.potentials[block]:
                before, chosen = passed, block
                passed += cover.potentials[block]
                if passed >= target:
                    break
        for row in range(chosen * BLOCK, (chosen + 1) * BLOCK):
            share = cover.weights[row] * cover.costs[row]
            if share:
                before += share
                cover.trials[trial] = row
                if before >= target:
                    break
    return total > 0


@variants
def trial_screener(level: np.dtype) -> Any:
    estimate, may_reach, bounds, rows = screen(L2, level)

    @inline
    def any_may_reach(estimates: Any, norm: Any, error: Any, trial_norm: Any, trial_error: Any, reach: Any) -> bool:
        return bits(may_reach(estimates, norm, error, trial_norm, trial_error, reach)) != 0

    def screen_trials(cover: Cover, trials: Strips, data: Strips, first: int, slack: float, gains: F64s) -> None:
        """Flag the rows, packed in `data` from `first` on, that each trial may take.

        `gains` receives, for each trial, the least and the most that it gains, and how many rows it flagged.
        """
        spilled, sums, strips = stack(float32, TILE_SIZE), stack(float64, _BOUNDS), len(cover.reach) // LANES
        for trial in range(len(cover.trials)):
            store(sums, 2 * trial * LANES, splat(F64, 0.0))
            store(sums, (2 * trial + 1) * LANES, splat(F64, 0.0))
            gains[3 * trial + 2] = 0.0
            for strip in range(first // LANES, (first + len(data.error)) // LANES):
                cover.flags[trial * strips + strip] = 0
        for panel in range(0, len(data.error), PANEL):
            for group in range(0, len(cover.trials), rows):
                estimates = estimate(trials, group, data, panel)
                norms, errors = (
                    load_row(PanelFacts, data.norm, panel, LANES),
                    load_row(PanelFacts, data.error, panel, LANES),
                )
                reaches = load_row(PanelFacts, cover.reach, first + panel, LANES)
                cells = fold_cells(
                    any_may_reach, estimates, norms, errors, trials.norm[group:], trials.error[group:], reaches
                )
                if cells:
                    store_tile(spilled, 0, PANEL, estimates)
                while cells:
                    cell = lowest_bit(cells)
                    cells &= cells - 1
                    trial, at = group + cell // TILE_COLUMNS, panel + cell % TILE_COLUMNS * LANES
                    some, reach = load(F32, spilled, cell * LANES), load(F32, cover.reach, first + at)
                    norm, error = load(F32, data.norm, at), load(F32, data.error, at)
                    near = may_reach(some, norm, error, trials.norm[trial], trials.error[trial], reach) & (reach > 0.0)
                    low, high = bounds(some, norm, error, trials.norm[trial], trials.error[trial], slack)
                    short, low = minimum(reach * (1.0 - 6.0 * slack), 2.0**60), maximum(low, 0.0)
                    least = convert(select(near & (high < short), short * short - high * high, 0.0), float64)
                    most = convert(select(near & (low < reach), reach * reach - low * low, 0.0), float64)
                    weights, place = load(F64, cover.weights, first + at), 2 * trial * LANES
                    store(sums, place, load(F64, sums, place) + least * weights)
                    store(sums, place + LANES, load(F64, sums, place + LANES) + most * weights)
                    cover.flags[trial * strips + (first + at) // LANES] = bits(near)
                    gains[3 * trial + 2] += popcount(bits(near))
        for trial in range(len(cover.trials)):
            gains[3 * trial] = lane_sum(load(F64, sums, 2 * trial * LANES))
            gains[3 * trial + 1] = lane_sum(load(F64, sums, (2 * trial + 1) * LANES))

    return screen_trials


@kernel
def list_contenders(trials: I32s, gains: F64s, contenders: I64s) -> int:
    """Add the tasks' `gains` into the first task's, list the distinct trials that may gain most, and count them."""
    size, surest, count = 3 * len(trials), 0.0, 0
    for at in range(size, len(gains)):
        gains[at % size] += gains[at]
    for trial in range(len(trials)):
        surest = max(surest, gains[3 * trial])
    for trial in range(len(trials)):
        contends = not gains[3 * trial + 1] < surest
        for earlier in range(count):
            contends &= trials[contenders[earlier]] != trials[trial]
        contenders[count] = trial
        count += contends
    return count


@inline
def _flagged_rows(cover: Cover, trial: int, block: int, out: Any) -> int:
    count, strips = 0, len(cover.reach) // LANES
    for start in range(block * BLOCK, min((block + 1) * BLOCK, cover.rows), LANES):
        present = lane_numbers(I32) < cover.rows - start
        flags = bits(present) if trial == EVERY_ROW else int64(cover.flags[trial * strips + start // LANES])
        if flags:
            compress(out, count, lane_numbers(I32) + start, flags)
            count += popcount(flags)
    return count


@kernel
def try_seed(
    cover: Cover, read: int, measure: int, seed: int, trial: int, first: int, stop: int, gains: F64s, work: F64s
) -> None:
    """Measure row `seed` against the rows that `trial` flagged in blocks `first:stop`.

    Write each block's exact gain to `gains` or, if that is empty, make the row a seed.
    """
    rows, measured, width = stack(int32, BLOCK), stack(float64, BLOCK), cover.data.width
    invoke(read, cover.data, seed, work[:width])
    for block in range(first, stop):
        count, gained = _flagged_rows(cover, trial, block, rows), 0.0
        if count:
            invoke(measure, work[:width], cover.data, rows[:count], 0, measured[:count], work[width : 2 * width])
        if len(gains):
            for at in range(count):
                gained += max(cover.costs[rows[at]] - measured[at], 0.0) * cover.weights[rows[at]]
            gains[block] = gained
        elif count:
            for at in range(count):
                cover.costs[rows[at]] = min(measured[at], cover.costs[rows[at]])
            potential = splat(F64, 0.0)
            for start in range(block * BLOCK, (block + 1) * BLOCK, LANES):
                potential += load(F64, cover.costs, start) * load(F64, cover.weights, start)
            cover.potentials[block] = lane_sum(potential)
            done = -1
            for at in range(count):
                if rows[at] > done:
                    done = rows[at] | (LANES - 1)
                    costs = load(F64, cover.costs, done + 1 - LANES)
                    store(
                        cover.reach,
                        done + 1 - LANES,
                        select(costs > 0.0, maximum(sqrt(costs) * cover.gain, FLOOR), 0.0),
                    )


class Seeding(NamedTuple):
    cover: Cover
    trials: Strips
    kept: Strips  # The first rows. The others are packed again at each step.
    orders: I64s  # The SEED and TRIAL to try, and whether `kept` is PACKED yet.
    bounds: F64s  # By task, from `screen_trials`.
    gains: F64s  # By block.
    task_rows: int
    screen: int
    read: int
    measure: int


class Tools(NamedTuple):
    """One thread's."""

    packer: Packer
    pack: int
    bias: int
    strips: Strips
    work: F64s


@inline
def _perform(job: Seeding, tools: Tools, phase: int, task: int) -> None:
    cover, first = job.cover, task * job.task_rows
    stop = min(first + job.task_rows, cover.rows)
    if phase != SCREEN:
        gains = job.gains if phase == WEIGH else job.gains[:0]
        blocks = first // BLOCK, -(-stop // BLOCK)
        try_seed(
            cover, job.read, job.measure, job.orders[SEED], job.orders[TRIAL], blocks[0], blocks[1], gains, tools.work
        )
        return
    size, is_kept = -((first - stop) // PANEL) * PANEL, stop <= len(job.kept.error)
    strips = part_of(job.kept, first, size) if is_kept else part_of(tools.strips, 0, size)
    if not (is_kept and job.orders[PACKED]):
        invoke(tools.pack, tools.packer, cover.trials[:0], first, stop, strips, tools.bias, 0)
    bounds = job.bounds[3 * len(cover.trials) * task :]
    invoke(job.screen, cover, job.trials, strips, first, tools.packer.frame.slack, bounds)


_take_part: Any = taking_part(_perform)


@kernel
def take_part(board: I64s, job: Seeding, tools: Tools, home: float, phase: int, first: int, stop: int) -> bool:
    return _take_part(board, job, tools, home, phase, first, stop)
