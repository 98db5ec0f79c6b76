"""Compiling ahead of time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _metrics, _plan
from ._engine.frames import fits_float32
from ._inputs import as_numbers, kernel_dtype
from ._kernels import (
    assign,
    centres,
    exact,
    glance,
    matrix,
    pack,
    rowwise,
    scan,
    seeding,
    stage,
    survey,
    topk,
    tree_search,
)
from ._kernels.metrics import DEFINITIONS, DOT, L2
from ._runtime.compiler import plain_kernels

_PRECISIONS = (_plan.FLOAT32, _plan.FLOAT64)


def _metric_kernels(name: str, dtype: np.dtype) -> Iterator[Any]:
    definition = DEFINITIONS[name]
    precisions = _PRECISIONS if fits_float32(dtype) else _PRECISIONS[1:]
    yield exact.reader(name if definition.prepare else "euclidean", False, dtype)
    yield exact.measurer(name, False, dtype)
    if definition.prepare:
        yield exact.measurer(name, False, None)
    if not definition.geometry:
        return
    for precision in precisions:
        yield stage.stager(name if definition.prepare else None, False, dtype, precision)
        for by_products in {False, definition.geometry == L2}:
            yield matrix.tile_filler(definition.geometry, precision, by_products)
        if name in glance.GLANCED:
            yield glance.glancer(name, dtype, precision)
    for level in _plan.usable_levels(definition.geometry):
        yield from (scan.scanner(definition.geometry, level, mirrored) for mirrored in (False, True))
    if definition.geometry != DOT:
        yield tree_search.tree_searcher(definition.geometry)


def _dtype_kernels(dtype: np.dtype) -> Iterator[Any]:
    yield from (topk.inserter(dtype), topk.selector(dtype, dtype.itemsize == 8))
    if dtype.kind == "f":
        yield rowwise.non_finite_finder(dtype)
    for labelling, cost in (("euclidean", "sqeuclidean"), ("cosine", "cosine")):
        yield from (centres.transferrer(labelling, dtype), centres.moment_adder(labelling, dtype))
        yield from (centres.cost_measurer(name, dtype) for name in (labelling, cost))


def _shared_kernels() -> Iterator[Any]:
    yield from plain_kernels()
    yield stage.stager(None, False, _plan.FLOAT32, _plan.FLOAT32)
    yield from (
        family(precision)
        for family in (matrix.exact_filler, matrix.mender, matrix.mirrorer, rowwise.transposer, survey.surveyor)
        for precision in _PRECISIONS
    )
    for level in _plan.usable_levels(L2):
        yield from (assign.assigner(level), seeding.trial_screener(level))
        yield from (pack.packer(level, precision) for precision in _PRECISIONS if precision.itemsize >= level.itemsize)


def warmup(
    metrics: str | Iterable[str] = ("manhattan", "chebyshev", "inner_product"),
    dtypes: DTypeLike | Iterable[DTypeLike] = ("float32",),
) -> None:
    """Compile now what later calls would compile on first use, and leave it in the cache on disk.

    The Euclidean, squared Euclidean and cosine metrics and float64 are always included, because k-means uses them.
    With a warm cache it only loads the kernels.

    Parameters
    ----------
    metrics : str or iterable of str, default ("manhattan", "chebyshev", "inner_product")
        Further metrics. Those with weights ``w``, ``V`` or ``VI``, or on packed bits, still compile on first use.
    dtypes : dtype or iterable of dtypes, default ("float32",)
        Further dtypes of the data and the queries.
    """
    names = map(_metrics.canonical_name, [metrics] if isinstance(metrics, str) else metrics)
    given: Any = [dtypes] if isinstance(dtypes, str | type | np.dtype) else dtypes
    wanted = {kernel_dtype(as_numbers(np.empty(0, dtype), "dtypes").dtype) for dtype in ("float64", *given)}
    pairs = itertools.product({"euclidean", "sqeuclidean", "cosine", *names} & DEFINITIONS.keys(), wanted)
    families = [_shared_kernels(), *map(_dtype_kernels, wanted), *itertools.starmap(_metric_kernels, pairs)]
    for kernel in itertools.chain(*families):
        kernel.load()
