"""What the tests share: awkward data, ways to force a path, and child processes."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import naive
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st

import fastknn as fk
from fastknn import _plan
from fastknn._engine import express
from fastknn._kernels.glance import GLANCED
from fastknn._runtime.threads import limit_threads

R = np.random.default_rng
LONG = settings.default.max_examples > settings.get_profile("quick").max_examples
DTYPES = ["f4", "f8", "f2", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "?"]


def budgeted(quick, long):
    """Each metric and dtype compiles kernels of its own, so only the long profile crosses them all."""
    return long if LONG else quick


def sizes(most):
    """Small sizes, and those at and beside the edges of vectors, tiles, panels and leaves."""
    edges = (1, 4, 8, 16, 24, 32, 48, 64, 96, 128, 144, 256, 384, 512, 768, 1024, 2048)
    return st.sampled_from(sorted({edge + by for edge in edges for by in (-1, 0, 1) if 0 < edge + by <= most}))


seeds = st.integers(0, 2**32 - 1)
longest_tasks = st.sampled_from([_plan.LONGEST_TASK, _plan.LONGEST_TASK, 10_000])
thread_counts = st.sampled_from([1, 2, 3, 7])


def _with_some_rows(rows, random, share, value):
    rows[random.random(len(rows)) < share] = value
    return rows


def _drawn_from(rows, random, distinct):
    return rows[random.integers(0, min(distinct, len(rows)), len(rows))]


# Each takes Gaussian rows, a generator and the dtype's limits.
ORDINARY = {
    "gaussian": lambda rows, random, limits: rows,
    "ties": lambda rows, random, limits: np.round(rows),
    "bits": lambda rows, random, limits: (rows > 0) * 1.0,
    "offset": lambda rows, random, limits: rows + 0.01 / limits.eps,
    "tight clusters": lambda rows, random, limits: 100 * _drawn_from(rows, random, 4) + rows * 1e3 * limits.eps,
    "last digits": lambda rows, random, limits: 1 + np.round(rows) * limits.eps,
    "duplicates": lambda rows, random, limits: _drawn_from(rows, random, 5),
    "one point": lambda rows, random, limits: _drawn_from(rows, random, 1),
    "zero rows": lambda rows, random, limits: _with_some_rows(rows, random, 0.2, 0.0),
    "sphere": lambda rows, random, limits: _with_some_rows(rows / np.hypot.reduce(rows, 1)[:, None], random, 0.05, 0),
    "farthest first": lambda rows, random, limits: rows[np.argsort(-abs(rows).sum(axis=1))] ** 3,
    "outliers": lambda rows, random, limits: _with_some_rows(rows, random, 0.03, float(limits.max) ** 0.25),
    "uneven columns": lambda rows, random, limits: rows * 10.0 ** random.uniform(-3, 3, rows.shape[1]),
}
EXTREME = {
    "huge": lambda rows, random, limits: rows * float(limits.max) ** random.uniform(0.4, 0.98),
    "largest": lambda rows, random, limits: np.tanh(rows) * float(limits.max),
    "tiny": lambda rows, random, limits: rows * float(limits.tiny) ** random.uniform(0.4, 1),
    "subnormal": lambda rows, random, limits: np.round(20 * rows) * float(limits.smallest_subnormal),
    "huge outliers": lambda rows, random, limits: _with_some_rows(rows, random, 0.05, float(limits.max) / 4),
    "every scale": lambda rows, random, limits: rows * float(limits.max) ** random.uniform(-1, 0.98, (len(rows), 1)),
}
ordinary_kinds = st.sampled_from(list(ORDINARY))
KINDS = list(ORDINARY | EXTREME if naive.HOLDS_ANY_SQUARE else ORDINARY)
kinds = st.sampled_from(KINDS)


def make_rows(kind, seed, count, width, dtype="f8"):
    random, dtype = R(seed), np.dtype(dtype)
    if dtype.kind in "iu" and kind in EXTREME:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (count, width), dtype, endpoint=True)
    limits = np.finfo(dtype if dtype.kind == "f" else np.float32)
    rows = (ORDINARY | EXTREME)[kind](random.normal(size=(count, width)), random, limits)
    if dtype.kind == "f":
        return np.clip(rows, float(limits.min), float(limits.max)).astype(dtype)
    if dtype.kind == "b":
        return rows > 0
    # Integers beyond 2**53 are rounded on their way to float64, which only the extreme kinds are meant to meet.
    return np.clip(np.round(10 * rows), max(np.iinfo(dtype).min, -(2**52)), min(np.iinfo(dtype).max, 2**52)).astype(
        dtype
    )


class Variant(NamedTuple):
    """A metric, a dtype, and the names of the parameters to draw for it."""

    metric: str
    dtype: str = "f8"
    given: str = ""

    def __str__(self):
        return "-".join(filter(None, self))

    def parameters(self, seed, width):
        random = R(seed)
        mixing = np.eye(width) + random.normal(size=(width, width)) / (4 * width)
        weights = random.choice([0.0, 0.3, 1.0, 40.0], width)
        weights[random.integers(width)] = 2.0
        drawn = {"p": random.choice([0.7, 1.5, 3.0, 7.0]), "w": weights, "V": weights + 0.1, "VI": mixing @ mixing.T}
        return {name: drawn.get(name, True) for name in self.given.split()}


@st.composite
def problems(draw, variant, most_rows=400, most_queries=50, most_columns=130, kinds=kinds):
    """Draw rows, queries of the same kind, some of which are rows, and the metric's parameters."""
    count, asked, seed = draw(sizes(most_rows)), draw(sizes(most_queries)), draw(seeds)
    width = draw(sizes(17 if variant.metric == "mahalanobis" else most_columns))
    if variant.metric == "haversine":
        angles = make_rows(draw(ordinary_kinds), seed, count + asked, 2)
        rows = (np.tanh(angles) * [1.4, np.pi]).astype(variant.dtype)
    else:
        rows = make_rows(draw(kinds), seed, count + asked, width, variant.dtype)
    X, queries = rows[:count], rows[count:]
    queries[2::5] = X[R(seed).integers(0, count, len(queries[2::5]))]
    return X, queries, variant.parameters(seed, width)


_SUMS = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation"]
_SCREENED = [
    *((name, given) for name in _SUMS for given in ("", "w")),
    *[("inner_product", ""), ("minkowski", "p"), ("minkowski", "p w"), ("seuclidean", "V"), ("mahalanobis", "VI")],
]
SCREENED_VARIANTS = budgeted(
    [
        *(Variant("euclidean", dtype) for dtype in ("f4", "f8", "u1", "i2", "f2")),
        *(Variant(name, dtype) for name in ("cosine", "inner_product", "manhattan") for dtype in ("f4", "f8")),
        *(Variant(name) for name in ("sqeuclidean", "chebyshev", "correlation", "haversine")),
        Variant("euclidean", given="w"),
        Variant("manhattan", given="w"),
        Variant("seuclidean", given="V"),
        Variant("minkowski", given="p"),
        Variant("mahalanobis", given="VI"),
    ],
    [
        *(Variant(name, dtype, given) for name, given in _SCREENED for dtype in ("f4", "f8")),
        *(Variant("haversine", dtype) for dtype in ("f4", "f8")),
    ],
)


def any_dtype(variant):
    """In the long profile, a float32 variant also stands for the integers and float16."""
    if not LONG or variant.dtype != "f4" or variant.metric == "haversine":
        return st.just(variant)
    return st.just(variant) | st.sampled_from([variant._replace(dtype=dtype) for dtype in DTYPES[2:]])


def usable_levels(geometry):
    """Return the screens that this CPU can run in a geometry, coarsest first."""
    coded = geometry in ("l2", "dot")
    usable = {"i1": coded and _plan.INT8_DOT, "i2": coded and _plan.INT16_DOT, "f4": True, "f8": geometry != "dot"}
    return [np.dtype(level) for level, runs in usable.items() if runs]


class Plan(NamedTuple):
    """Choices to put in the planner's place. Left alone, it would search all small inputs exactly, on one thread."""

    path: str = _plan.SCAN
    level: str = "i1"  # The first screen is the coarsest usable one that is no coarser than this.
    steps_down: bool = False  # Give up on each screen at the first chance, or else never.
    threads: int = 1
    workspace: int = 2**25
    longest_task: int = _plan.LONGEST_TASK
    express: bool = False  # Let small jobs skip the general search.
    together: bool = False  # Verify a scan's candidates row by row.
    assigns: bool = False  # Find one nearest row by Lloyd's assignment.
    mirrors: bool = False  # Meet each pair of a self-query once.
    one_call: bool = False  # Let small k-means skip the screens.
    products: bool = False  # Fill Euclidean matrices by products, however many entries then need mending.

    def __str__(self):
        changed = [
            f"{name}={getattr(self, name)}"
            for name, usual in self._field_defaults.items()
            if getattr(self, name) != usual
        ]
        return ",".join(changed) or "path=scan"

    def _levels(self, geometry):
        usable, order = usable_levels(geometry), list(map(np.dtype, LEVELS))
        levels = [level for level in usable if level in order[LEVELS.index(self.level) :]] or usable[-1:]
        return levels if self.steps_down else levels[:1]

    def _path(self, metric, *rest):
        if not metric.shape or (self.path == _plan.GLANCE and (metric.name not in GLANCED or metric.weighted)):
            return _plan.EXACT
        return _plan.SCAN if metric.geometry == "dot" and self.path in (_plan.TREE, _plan.PROBE) else self.path

    @contextlib.contextmanager
    def forced(self):
        replacements = {
            "search_path": self._path,
            "search_levels": lambda metric, *rest: self._levels(metric.geometry),
            "lloyd_levels": lambda *shape: self._levels("l2"),
            "seeding_levels": lambda *shape: self._levels("l2"),
            "lloyd_needs_finer": lambda *work: self.steps_down,
            "SEEDING_PATIENCE": 0,
            "verification_budget": lambda *shape: 0 if self.steps_down else 2**40,
            "threads_for": lambda *cycles: self.threads,
            "crew_for": lambda rows, cycles, multiple: (self.threads, multiple * (1 + rows // (16 * multiple)), 5),
            "transfer_tasks": lambda *moves: self.threads,
            "workspace_bytes": lambda *data, **limits: self.workspace,
            "verifies_together": lambda *task: self.together,
            "assigns_nearest": lambda metric, rows, queries, indexed: (
                self.assigns and queries and _assigns_nearest(metric, rows, 10**6, indexed)
            ),
            "symmetry_pays": lambda *job: self.mirrors,
            "clusters_in_one_call": lambda *shape: self.one_call and _clusters_in_one_call(*shape),
            "tries_products": lambda *shape: self.products,
            "MOST_MENDED": 2,
            "LONGEST_TASK": self.longest_task,
        }
        with pytest.MonkeyPatch.context() as patch, limit_threads(self.threads):
            for name, replacement in replacements.items():
                patch.setattr(_plan, name, replacement)
            patch.setattr(express, "ONE_OFFS", {})
            if not self.express:
                patch.setattr(express, "MOST_ANSWERS", -1)
            yield


_assigns_nearest, _clusters_in_one_call = _plan.assigns_nearest, _plan.clusters_in_one_call
LEVELS = ["i1", "i2", "f4", "f8"]
EXACTLY = Plan(_plan.EXACT)
EVERY_PATH = [EXACTLY, Plan(_plan.GLANCE), Plan(_plan.TREE), *(Plan(_plan.SCAN, level) for level in LEVELS)]
plans = st.builds(
    Plan,
    st.sampled_from([_plan.SCAN, _plan.TREE, _plan.GLANCE, _plan.EXACT, _plan.PROBE]),
    st.sampled_from(LEVELS),
    st.booleans(),
    thread_counts,
    st.sampled_from([2**25, 2**25, 2**14]),
    longest_tasks,
    *[st.booleans()] * 5,
)


def exact_distances(X, queries, metric="euclidean", **parameters):
    """Return the matrix of the distances that a search must return, to the bit, having checked it against naive's.

    Ranking this matrix, and not naive's own, settles the order of distances that differ only by rounding.
    """
    with EXACTLY.forced():
        found, indices = fk.knn(X, queries, len(X), metric, **parameters)
    assert (np.sort(indices) == np.arange(len(X))).all()
    matrix = np.take_along_axis(found, np.argsort(indices), axis=1)
    naive.assert_distances(matrix, queries, X, metric, **parameters)
    return matrix


def assert_same(found, expected, note=""):
    """Assert that two tuples hold the same values in the same shapes and dtypes."""
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, str(note), strict=True)


def start_python(source, *arguments, **environment):
    """Start a program in a new interpreter that has `np`, `fk`, `os` and `sys` imported."""
    program = "import os, sys\nimport numpy as np\nimport fastknn as fk\n" + textwrap.dedent(source)
    environment = os.environ | {"PYTHONPATH": str(Path(fk.__file__).parents[1])} | environment
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process, status=0):
    try:
        output, errors = process.communicate(timeout=600)  # Only so that a hang ends.
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output.strip()


def run_python(source, *arguments, **environment):
    return output_of(start_python(source, *arguments, **environment))
