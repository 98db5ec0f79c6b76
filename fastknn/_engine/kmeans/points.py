"""The rows to cluster, and what every start and step on them shares."""

import functools
import math
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _plan
from ..._devices import on_host
from ..._inputs import is_on_disk, is_tidy, own_copy, require_finite, row_blocks, tidy
from ..._kernels.centres import cost_measurer, moment_adder
from ..._kernels.metrics import PARTS
from ..._metrics import Metric, plain_metric
from ..._runtime import threads
from ..._runtime.memory import padded
from ..frames import Screen, Survey, precision_for

_MOMENT_VALUES = 2**18


def _tidy_copy(array: np.ndarray) -> np.ndarray:
    """Every step reads the rows again, so they are converted once: into a temporary file if they came from one."""
    dtype = array.dtype.newbyteorder("=")
    if is_on_disk(array) and array.nbytes > _plan.BLOCK_BYTES:
        with tempfile.TemporaryFile() as file:
            for rows in row_blocks(array, _plan.BLOCK_BYTES):
                tidy(array[rows]).tofile(file)
            return np.asarray(np.memmap(file, dtype, "r", shape=array.shape))
    return own_copy(array)


class Points:
    """`metric` decides labels; `cost` is what the inertia sums. A zero row has no direction, and so no weight."""

    on_gpu = False

    def __init__(self, array: np.ndarray, weights: np.ndarray | None, spherical: bool) -> None:
        self.array = tidy(array if is_tidy(array) else _tidy_copy(array))
        (self.count, self.width), self.on_disk = array.shape, is_on_disk(self.array)
        self.spherical, self.single = spherical, array.dtype.char == "f"
        self.metric = plain_metric("cosine" if spherical else "euclidean", self.width)
        self.cost = plain_metric("cosine" if spherical else "sqeuclidean", self.width)
        self.rows, self.dtype = self.metric.rows(self.array), self.array.dtype
        self._weighted = weights is not None
        self.weights = self.given_weights = np.ones(self.count) if weights is None else weights
        if spherical:
            require_finite(self.array, "X")
            blocks = row_blocks(self.array, _plan.BLOCK_BYTES)
            self.weights = self.weights * np.concatenate([on_host(self.array[rows].any(axis=1)) for rows in blocks])
        self._packed: dict[Any, Any] = {}
        self._screens: dict[np.dtype, Screen] = {}

    @functools.cached_property
    def _survey(self) -> Survey:
        return Survey(self.metric, self.array, precision_for(self.metric, self.dtype))

    def room(self, level: np.dtype, on_disk: bool) -> int:
        """Return how many rows may be kept packed: in memory, if the rows are `on_disk`, only a block."""
        workspace = _plan.workspace_bytes(self.array.nbytes, on_disk, most=math.inf)
        return workspace // _plan.packed_row_bytes(self.width, level) + (0 if on_disk else self.count // self.width)

    def packed(self, key: Any, allocate: Callable[[], Any]) -> Any:
        """Keep one packed form of the rows at a time."""
        if key not in self._packed:
            self._packed.clear()
            self._packed[key] = allocate()
        return self._packed[key]

    def screen(self, level: np.dtype) -> Screen:
        if level not in self._screens:
            self._screens[level] = Screen(self._survey, level, as_stored=False)
        return self._screens[level]

    @functools.cached_property
    def variance(self) -> float:
        """The mean variance of the columns. It is not finite if a value is not, or if its square overflows."""
        parts = threads.slices(self.count, max(1, _MOMENT_VALUES // self.width))
        sums, squares = np.zeros((len(parts), padded(self.width, PARTS))), np.empty(len(parts))
        origin = np.zeros(self.width) if self.spherical else self.array[0].astype(np.float64)
        add = moment_adder(self.metric.name, self.dtype)

        def add_part(number: int) -> None:
            part, own = parts[number], sums[number].copy()
            squares[number] = add(self.rows, origin, part.start, part.stop, own, np.empty(self.width))
            sums[number] = own

        threads.run(add_part, range(len(parts)), _plan.threads_for(self.count * _plan.exact_pair(self.metric)))
        with np.errstate(all="ignore"):
            mean = sums.sum(axis=0) / self.count
            return float(abs(squares.sum() / self.count - (mean * mean).sum())) / self.width

    def as_centres(self, rows: Any) -> np.ndarray:
        """Return a float64 copy of values that the result can hold, of length 1 if the clustering is spherical."""
        centres = np.array(on_host(rows), np.float64, order="C")
        if self.spherical:
            centres /= abs(centres).max(axis=1, keepdims=True)
            centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        return centres.astype(np.float32).astype(np.float64) if self.single else centres

    def delivered(self, centres: np.ndarray, labels: Any) -> tuple[Any, Any]:
        """Return a result's arrays on the device where the rows are."""
        return centres, labels

    def measure(self, metric: Metric, centres: np.ndarray, labels: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill `out` with each row's distance to its own centre."""
        measure, each = cost_measurer(metric.name, self.dtype), _plan.exact_pair(metric)
        helpers = _plan.threads_for(self.count * each)
        parts = threads.slices(self.count, _plan.task_size(self.count, each, helpers))
        threads.run(
            lambda part: measure(self.rows, centres, labels, part.start, out[part], np.empty(self.width)),
            parts,
            helpers,
        )
        return out

    def costs(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if self.spherical:
            centres = centres / np.linalg.norm(centres, axis=1, keepdims=True)
        return self.measure(self.cost, centres, labels, np.empty(self.count))

    def inertia(self, centres: np.ndarray, labels: np.ndarray) -> float:
        costs = self.costs(centres, labels)
        if self._weighted:
            costs[self.given_weights == 0] = 0.0  # Even a cost that overflowed.
            costs *= self.given_weights
        return float(costs.sum())
