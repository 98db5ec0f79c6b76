"""One state of an index's rows. A change makes a new shelf, and queries that hold the old one never notice.

Added rows start a piece of their own, and a piece is merged into the one before it once it is half as large, so each
row is copied a logarithmic number of times. A removed row is stamped with the version that removed it, and a piece is
rewritten once half of it is gone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _plan
from .._devices import joined, on_host
from .._inputs import is_on_disk, row_blocks
from .piece import NO_IDS, Piece

_NEVER = np.iinfo(np.int64).max
_SMALL_PIECE_BYTES = 2**16


def _piece(array: np.ndarray, first_id: int, ids: np.ndarray) -> Piece:
    if len(ids) and ids[-1] - ids[0] + 1 == len(ids):
        first_id, ids = int(ids[0]), NO_IDS
    keeps = array.nbytes <= _plan.BLOCK_BYTES or not is_on_disk(array)
    return Piece(array, int(ids[0]) if len(ids) else first_id, ids, np.full(len(array), _NEVER), keeps)


class Shelf(NamedTuple):
    pieces: tuple[Piece, ...]
    live: tuple[int, ...]  # By piece: the rows that have not been removed.
    width: int
    count: int  # type: ignore[assignment]
    next_id: int
    version: int = 0

    @classmethod
    def of(cls, array: np.ndarray, ids: np.ndarray, next_id: int) -> "Shelf":
        """`ids` ascend; if there are none, the rows count from 0."""
        pieces = (_piece(array, 0, ids),) if len(array) else ()
        return cls(pieces, (len(array),) * len(pieces), array.shape[1], len(array), next_id)

    def _alive(self, number: int, rows: slice = slice(None)) -> np.ndarray | slice:
        piece = self.pieces[number]
        return slice(None) if self.live[number] == piece.count else piece.removed_at[rows] > self.version

    def live_ids(self, first: int = 0, stop: int | None = None) -> np.ndarray:
        numbers = range(len(self.pieces))[first:stop]
        return np.concatenate([NO_IDS, *(self.pieces[number].row_ids()[self._alive(number)] for number in numbers)])

    def live_rows(self, first: int = 0, stop: int | None = None) -> np.ndarray:
        arrays = [self.pieces[number].array[self._alive(number)] for number in range(len(self.pieces))[first:stop]]
        return arrays[0] if len(arrays) == 1 else joined(arrays) if arrays else np.empty((0, self.width), np.uint8)

    def live_blocks(self) -> Iterator[np.ndarray]:
        for number, piece in enumerate(self.pieces):
            for rows in row_blocks(piece.array, _plan.BLOCK_BYTES // 4):
                yield on_host(piece.array[rows])[self._alive(number, rows)]

    def _rewritten(self, first: int, stop: int) -> "Shelf":
        """Return the shelf with these pieces as one, or as none if they have no rows left."""
        ids = self.live_ids(first, stop)
        merged = (_piece(self.live_rows(first, stop), 0, ids),) if len(ids) else ()
        pieces, live = self.pieces[:first] + merged + self.pieces[stop:], (len(ids),) * len(merged)
        return self._replace(pieces=pieces, live=self.live[:first] + live + self.live[stop:])

    def with_rows(self, array: np.ndarray) -> "Shelf":
        if not len(array):
            return self
        pieces, live = (*self.pieces, _piece(array, self.next_id, NO_IDS)), (*self.live, len(array))
        shelf = self._replace(
            pieces=pieces, live=live, count=self.count + len(array), next_id=self.next_id + len(array)
        )
        first = len(pieces) - 1
        while first and pieces[first - 1].keeps:
            earlier = pieces[first - 1]
            if earlier.count > 2 * sum(live[first:]) and earlier.array.nbytes > _SMALL_PIECE_BYTES:
                break
            first -= 1
        return shelf._rewritten(first, len(pieces)) if first < len(pieces) - 1 else shelf

    def without(self, ids: np.ndarray) -> "Shelf":
        """`ids` ascend, and are distinct."""
        owners = np.searchsorted([piece.first_id for piece in self.pieces], ids, side="right") - 1
        places = {}
        for number in np.unique(owners).tolist():
            wanted, found = ids[owners == number], np.False_
            if number >= 0:
                piece = self.pieces[number]
                rows = np.searchsorted(piece.ids, wanted) if len(piece.ids) else wanted - piece.first_id
                places[number] = rows = np.minimum(rows, piece.count - 1)
                held = piece.ids[rows] if len(piece.ids) else rows + piece.first_id
                found = (held == wanted) & (piece.removed_at[rows] > self.version)
            if not found.all():
                raise ValueError(
                    f"id {wanted[np.argmin(found)]} is not in the index: it was never added, or was removed"
                )
        live = tuple(count - len(places.get(number, ())) for number, count in enumerate(self.live))
        shelf = self._replace(live=live, count=self.count - len(ids), version=self.version + 1)
        try:
            for number, rows in places.items():
                self.pieces[number].removed_at[rows] = shelf.version
            for number in reversed(places):
                if not live[number] or (2 * live[number] < self.pieces[number].count and self.pieces[number].keeps):
                    shelf = shelf._rewritten(number, number + 1)
        except BaseException:  # The next version must not inherit the stamps of one that never came to be.
            for number, rows in places.items():
                self.pieces[number].removed_at[rows] = _NEVER
            raise
        return shelf
