"""The screened scan: tiles over packed rows, with what they cannot rule out going to the candidates."""

import math
from typing import Any

import numpy as np
from numba import float32

from .._runtime.compiler import inline, variants
from .._runtime.cpu import LANES, TILE_COLUMNS
from .answers import FOUND, VERIFIED, Search, allowed_lanes
from .candidates import Pool, admit, make_room
from .pack import Strips
from .simd import (
    F32,
    I32,
    I32s,
    bits,
    fold_cells,
    lane_numbers,
    load,
    load_row,
    lowest_bit,
    maximum,
    splat,
    stack,
    store_tile,
)
from .tile import PANEL, TILE_SIZE, PanelFacts, screen

_RUN_WORDS = 2**13  # Packed words in a row, enough for the hardware to fetch ahead.


@inline
def _scattering_step(runs: int) -> int:
    """Return a step that visits every run once, spread evenly, so that sorted data is not met worst first."""
    step = int(runs * 0.618) | 1
    while math.gcd(step, runs) > 1:
        step += 1
    return step


@variants
def scanner(geometry: str, level: np.dtype, mirrored: bool) -> Any:
    """If `mirrored`, the rows are queries too, in the slots after those of `queries`, and hear of each pair as well."""
    estimate, may_reach, bounds, rows = screen(geometry, level)

    @inline
    def any_may_reach(
        estimates: Any, norm: Any, error: Any, query_norm: Any, query_error: Any, reach: Any, row_reach: Any
    ) -> bool:
        either = maximum(row_reach, reach) if mirrored else splat(F32, reach)
        return bits(may_reach(estimates, norm, error, query_norm, query_error, either)) != 0

    def scan(
        search: Search,
        pool: Pool,
        queries: Strips,
        first_query: int,
        count: int,
        data: Strips,
        chosen: I32s,
        first: int,
        stop: int,
        slack: float,
        budget: int,
    ) -> bool:
        """Scan the packed rows `first:stop` for `count` open slots; give up after `budget` vain verifications."""
        spilled = stack(float32, TILE_SIZE)
        row_slots = len(queries.error) - first  # From a row's number to its slot.
        run_length = PANEL * max(1, _RUN_WORDS // (PANEL * data.depth))
        runs = -((first - stop) // run_length)
        step = _scattering_step(runs)
        for visit in range(runs):
            run = first + visit * step % runs * run_length
            for panel in range(run, min(run + run_length, stop), PANEL):
                for group in range(0, count, rows):
                    estimates = estimate(queries, group, data, panel)
                    norms = load_row(PanelFacts, data.norm, panel, LANES)
                    errors = load_row(PanelFacts, data.error, panel, LANES)
                    reaches = load_row(PanelFacts, pool.reach, row_slots + panel, LANES) if mirrored else errors
                    facts = queries.norm[group:], queries.error[group:], pool.reach[group:]
                    cells = fold_cells(any_may_reach, estimates, norms, errors, facts[0], facts[1], facts[2], reaches)
                    if cells:
                        store_tile(spilled, 0, PANEL, estimates)
                    while cells:
                        cell = lowest_bit(cells)
                        cells &= cells - 1
                        slot, at = group + cell // TILE_COLUMNS, panel + cell % TILE_COLUMNS * LANES
                        norm, error = load(F32, data.norm, at), load(F32, data.error, at)
                        some, query_norm = load(F32, spilled, cell * LANES), queries.norm[slot]
                        flags = bits(may_reach(some, norm, error, query_norm, queries.error[slot], pool.reach[slot]))
                        low, high = bounds(some, norm, error, query_norm, queries.error[slot], slack)
                        numbers = load(I32, chosen, at, stop - at) if len(chosen) else lane_numbers(I32) + at
                        admit(pool, slot, low, high, numbers, allowed_lanes(search.catalogue, chosen, at, flags))
                        if pool.counts[slot] >= pool.due[slot]:
                            make_room(pool, slot, search, first_query + slot)
                        if mirrored:
                            reach = load(F32, pool.reach, row_slots + at)
                            flags = bits(may_reach(some, norm, error, query_norm, queries.error[slot], reach))
                            while flags:
                                row = at + lowest_bit(flags)
                                admit(pool, row_slots + row, low, high, splat(I32, first_query + slot), flags & -flags)
                                flags &= flags - 1
                                if pool.counts[row_slots + row] >= pool.due[row_slots + row]:
                                    make_room(pool, row_slots + row, search, row)
            if search.answers.tally[VERIFIED] - search.answers.tally[FOUND] > budget:
                return False
        return True

    return scan
