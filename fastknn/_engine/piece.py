"""A run of the searched rows, with their ids and whatever has been built over them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._metrics import Metric
from .._runtime.threads import slices
from .frames import NO_ROWS

NO_IDS = np.empty(0, np.int64)


class Piece:
    """Rows whose ids count up from `first_id`, or are listed, ascending, in `ids`. `chosen` narrows it to some rows.

    A piece that `keeps` remembers its parts, packed rows and trees for later calls.
    """

    __slots__ = ("_built", "array", "chosen", "count", "first_id", "ids", "keeps", "prepared", "removed_at", "served")

    def __init__(
        self,
        array: np.ndarray,
        first_id: int = 0,
        ids: np.ndarray = NO_IDS,
        removed_at: np.ndarray = NO_IDS,
        keeps: bool = False,
        chosen: np.ndarray = NO_ROWS,
    ) -> None:
        self.array, self.first_id, self.ids, self.removed_at = array, first_id, ids, removed_at
        self.keeps, self.chosen, self.count = keeps, chosen, len(chosen) or len(array)
        self._built: dict[Any, Any] = {}
        self.prepared: dict[Any, Any] = {}  # For the express path.
        self.served = 0  # Queries so far. Threads may lose a count, which only delays a build.

    def built[Built](self, key: Any, build: Callable[[], Built]) -> Built:
        if key in self._built:
            return self._built[key]
        return self._built.setdefault(key, build()) if self.keeps else build()

    def ready(self, metric: Metric) -> Any:
        return self.built("ready", lambda: metric.ready(metric.rows(self.array)))

    def holds(self, key: Any) -> Any:
        return self._built.get(key)

    def row_ids(self) -> np.ndarray:
        return self.ids if len(self.ids) else np.arange(self.first_id, self.first_id + len(self.array))

    def allowed(self, mask: np.ndarray, version: int) -> np.ndarray | None:
        """Return which rows may be answers, under a mask of ids and in a version of an index, or None if all may."""
        allowed = self.removed_at > version if version and len(self.removed_at) else None
        return mask[self.row_ids()] & (True if allowed is None else allowed) if len(mask) else allowed

    def narrowed(self, chosen: np.ndarray) -> "Piece":
        return Piece(self.array, self.first_id, self.ids, self.removed_at, False, chosen)

    def parts(self, most: int) -> Iterator["Piece"]:
        """Yield equal parts of at most `most` rows."""
        if self.count <= most:
            yield self
            return
        for rows in slices(self.count, -(-self.count // -(-self.count // max(most, 1)))):
            if len(self.chosen):
                yield self.narrowed(self.chosen[rows])
            else:
                part = Piece(
                    self.array[rows], self.first_id + rows.start, self.ids[rows], self.removed_at[rows], self.keeps
                )
                yield self._built.setdefault((rows.start, rows.stop), part) if self.keeps else part
