"""What every path of one search shares."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _plan
from .._kernels.answers import NON_FINITE, WORK_ARRAYS
from .._kernels.glance import glancer
from .._metrics import Metric
from .._runtime.cpu import LANES
from .._runtime.memory import padded
from .._runtime.progress import Progress
from .frames import Screen, fits_float32
from .piece import Piece
from .reducers import Reducer

NO_MASK = np.empty(0, np.bool_)


def _trusted() -> None:
    """The check for input that is known to be finite."""


class Searched(NamedTuple):
    """The rows to search, and how."""

    pieces: Sequence[Piece]
    metric: Metric
    algorithm: str = "auto"
    check: Callable[[], None] = _trusted
    mask: np.ndarray = NO_MASK
    version: int = 0
    on_gpu: bool = False


class Job:
    """Queries, where their answers go, and which rows count.

    `check` raises if the input is not finite. Kernels notice anything suspect as they go, and only then is it called.
    """

    def __init__(
        self,
        metric: Metric,
        queries: np.ndarray,
        reducer: Reducer,
        check: Callable[[], None],
        progress: Progress,
        mask: np.ndarray = NO_MASK,
        version: int = 0,
    ) -> None:
        self.metric, self.reducer, self.progress, self.mask, self.version = metric, reducer, progress, mask, version
        self.queries, self.count = metric.rows(queries), len(queries)
        self.dtype = self.queries[0].dtype
        self._check: Callable[[], None] | None = check

    def check_input(self) -> None:
        if check := self._check:
            check()
            self._check = None

    def heed(self, tally: np.ndarray) -> None:
        if tally[NON_FINITE]:
            self.check_input()

    def allowed(self, piece: Piece) -> np.ndarray | None:
        return piece.allowed(self.mask, self.version)

    def asks_for(self, piece: Piece) -> bool:
        """Return whether the queries are the piece's own rows, in place."""
        queries, rows = self.queries[0], piece.array
        return queries.shape == rows.shape and queries.__array_interface__ == rows.__array_interface__

    def glance(self, path: str, rows: Any) -> int:
        """Return the address of the path's glance, or 0 if it has none."""
        if path != _plan.GLANCE:
            return 0
        dtypes = (rows[0].dtype,) if self.metric.prepared else (rows[0].dtype, self.dtype)
        precision = _plan.FLOAT32 if all(map(fits_float32, dtypes)) else _plan.FLOAT64
        return glancer(self.metric.name, rows[0].dtype, precision).load().address

    def readies(self, piece: Piece, path: str, queries: int) -> bool:
        """Return whether a path verifies against the piece's `ready` rows."""
        pairs = queries * (piece.count if path == _plan.EXACT else self.reducer.keep)
        return path != _plan.GLANCE and _plan.prepares_once(self.metric, len(piece.array), pairs)

    def verified_rows(self, piece: Piece, rows: Any, path: str, queries: int) -> tuple[Any, int]:
        """Return a piece's `rows` as a path verifies them, and the address of the routine that measures those."""
        if self.readies(piece, path, queries):
            return piece.ready(self.metric), self.metric.measure(None)
        return rows, self.metric.measure(rows[0].dtype)

    def searcher(self, piece: Piece, verified: tuple[Any, int], batch: int) -> Callable[[Any], tuple[Any, ...]]:
        """Return what makes a kernel's `Search` from its `Answers`. It serves one thread."""
        catalogue = (
            piece.first_id,
            piece.ids,
            piece.removed_at if self.version else piece.ids[:0],
            self.version,
            self.mask,
        )
        metric = self.metric
        read = metric.read(self.dtype) if metric.compiled else 0
        work = np.empty(2 * metric.width + WORK_ARRAYS * batch)
        return lambda answers: (self.queries, read, *verified, catalogue, answers, work)

    @property
    def capacity(self) -> int:
        return _plan.candidate_capacity(self.reducer.keep)

    def pool(self, screen: Screen, slots: int, patience: int, capacity: int = 0) -> tuple[Any, ...]:
        """Allocate a kernel's `Pool`."""
        capacity = capacity or self.capacity
        low, high, rows = np.empty((3, slots * capacity), np.int32)
        counts, due = np.empty((2, slots), np.int64)
        reach = np.zeros(padded(slots, LANES), np.float32)
        rules = self.reducer.proof, patience, screen.stretch, self.metric.curve, screen.gain
        return low.view(np.float32), high, rows, capacity, counts, due, reach, *rules
