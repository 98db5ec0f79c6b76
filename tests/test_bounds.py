"""What a screen claims about a pair holds: its true length lies between the bounds, and within any reach above it."""

import functools

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import float32
from support import R, kinds, make_rows, seeds, sizes, usable_levels

from fastknn._engine.frames import NO_ROWS, Screen, Survey, precision_for
from fastknn._kernels.pack import Strips
from fastknn._kernels.simd import F32, F32s, load, select, splat, stack, store, store_tile
from fastknn._kernels.tile import PANEL, TILE_SIZE, screen, tile_rows
from fastknn._metrics import Metric
from fastknn._runtime.compiler import Kernel
from fastknn._runtime.cpu import LANES

pytestmark = pytest.mark.kernel
GEOMETRIES = {"euclidean": "l2", "inner_product": "dot", "manhattan": "l1", "chebyshev": "max"}


@functools.cache
def claims_kernel(geometry, level):
    claims = screen(geometry, level)
    estimate, may_reach, bounds, rows = claims.estimate, claims.may_reach, claims.bounds, claims.rows

    def claim(queries: Strips, data: Strips, slack: float, reach: F32s, low: F32s, high: F32s, kept: F32s) -> None:
        spilled = stack(float32, TILE_SIZE)
        store_tile(spilled, 0, PANEL, estimate(queries, 0, data, 0))
        for at in range(0, rows * PANEL, LANES):
            some, query = load(F32, spilled, at), at // PANEL
            norm, error = load(F32, data.norm, at % PANEL), load(F32, data.error, at % PANEL)
            least, greatest = bounds(some, norm, error, queries.norm[query], queries.error[query], slack)
            store(low, at, least)
            store(high, at, greatest)
            passed = may_reach(some, norm, error, queries.norm[query], queries.error[query], load(F32, reach, at))
            store(kept, at, select(passed, splat(F32, 1.0), splat(F32, 0.0)))

    return Kernel(claim, None)


def claims_about(X, queries, name, level):
    """Return the true lengths in the screen's frame, their bounds, and which pairs pass at their own distance."""
    metric = Metric(name, X.shape[1])
    chosen = Screen(Survey(metric, X, precision_for(metric, X.dtype)), level)
    data, strips = chosen.pack_panels(metric.rows(X), NO_ROWS, len(X))[0], chosen.strips(LANES)
    pack, packing = chosen.packing(metric.rows(queries))
    pack(packing, NO_ROWS, 0, len(queries), strips, 0, chosen.bias)
    distances = naive.distances(queries, X, name)
    with np.errstate(over="ignore"):
        reach = np.nextafter((distances * chosen.gain).astype(np.float32), np.float32(np.inf))
    low, high, kept = np.empty((3, *reach.shape), np.float32)
    claims_kernel(GEOMETRIES[name], level)(strips, data, chosen.frame.slack, reach, low, high, kept)
    return distances * np.longdouble(chosen.scale) ** (2 if name == "inner_product" else 1), low, high, kept


@pytest.mark.parametrize(
    ("name", "level"),
    [(name, level) for name, geometry in GEOMETRIES.items() for level in usable_levels(geometry)],
    ids=str,
)
@given(kind=kinds, seed=seeds, width=sizes(2049), dtype=st.sampled_from(["f4", "f8"]), opposed=st.booleans())
def test_no_pair_lies_outside_its_bounds(name, level, kind, seed, width, dtype, opposed):
    rows = make_rows(kind, seed, PANEL + tile_rows(level), width, dtype)
    X, queries = rows[:PANEL], rows[PANEL:]
    queries[0], queries[1] = X[0], -X[1] if opposed else np.nextafter(X[1], 0)
    lengths, low, high, kept = claims_about(X, queries, name, level)
    assert not (low > lengths).any()
    assert not (high < lengths).any()
    assert kept.all()


@pytest.mark.parametrize("level", usable_levels("l2"), ids=str)
def test_bounds_are_tight_enough_to_rule_rows_out(level):
    X, queries = R(0).normal(size=(PANEL, 64)), R(1).normal(size=(tile_rows(level), 64))
    lengths, low, high, _ = claims_about(X, queries, "euclidean", level)
    assert (high - low < (0.05 if level.itemsize == 1 else 0.001) * lengths).all()
