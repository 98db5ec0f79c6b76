"""An index: build once, query often, change as the data does."""

import os
import threading
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _metrics, _storage
from ._devices import finish, on_host, wants_gpu
from ._engine import shelf
from ._engine.job import NO_MASK
from ._engine.piece import NO_IDS
from ._engine.reducers import by_query
from ._engine.search import ALGORITHMS, Searched, nearest, require_enough_rows, within
from ._inputs import (
    as_choice,
    as_count,
    as_matching_rows,
    as_numbers,
    as_rows,
    column_names,
    is_on_disk,
    own_copy,
    require_finite,
)
from ._metrics import MetricLike
from ._user_metric import UserMetric


class _Function(NamedTuple):
    function: Any
    parameters: dict[str, Any]


class Index:
    """Rows to search many times. What a query builds, packed rows or a tree, is kept for the next.

    A row's id is its position in `X`; added rows continue the count, and an id is never used again. Any number of
    threads may query while one changes the index: each query sees it wholly before or wholly after the change.

    Parameters
    ----------
    X : array_like of shape (n, d)
        It may have no rows yet.
    metric : str or callable, default "euclidean"
        As in `knn`.
    algorithm : {"auto", "brute", "tree"}, default "auto"
        It changes only the time taken.
    copy : bool, default True
        With False, the index reads `X` in place, and `X` must not change. A read-only ``np.memmap`` is never copied.
    device : {"cpu", "cuda"}, default "cpu"
        Where queries run. With "cuda", rows that are on the GPU stay there, and others are kept there if they fit.
    **metric_params
        As in `knn`. ``V`` and ``VI`` default to those of `X`, and stay so when rows are added.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.query([6, 7], k=1)
    (array([[1.]]), array([[2]]))
    """

    def __init__(
        self,
        X: ArrayLike,
        metric: MetricLike = "euclidean",
        algorithm: str = "auto",
        copy: bool = True,
        *,
        device: str = "cpu",
        **metric_params: Any,
    ) -> None:
        gpu = wants_gpu(device)
        array = as_rows(X, "X", gpu)
        as_choice(algorithm, "algorithm", ALGORITHMS)
        if copy and not (is_on_disk(array) and not array.flags.writeable):
            array = own_copy(array)
        finish(array)
        require_finite(array, "X")
        resolved = (
            _Function(metric, metric_params) if callable(metric) else _metrics.resolve(metric, metric_params, [array])
        )
        self._assemble(resolved, algorithm, column_names(X), shelf.Shelf.of(array, NO_IDS, len(array)), gpu)

    def _assemble(self, metric: Any, algorithm: str, names: list[str] | None, rows: shelf.Shelf, gpu: bool) -> None:
        if gpu:
            _metrics.require_gpu_support(metric)
        self._metric, self._algorithm, self._names, self._shelf = metric, algorithm, names, rows
        self._gpu, self._changing = gpu, threading.Lock()

    def __len__(self) -> int:
        """Return the number of rows that have not been removed."""
        return self._shelf.count

    def __repr__(self) -> str:
        metric = self._metric.function if isinstance(self._metric, _Function) else self._metric.name
        return f"<fastknn.Index of {len(self)} rows x {self._shelf.width} columns, metric={metric!r}>"

    @property
    def ids(self) -> np.ndarray:
        """The ids of the rows that have not been removed, ascending. A self-query answers in this order."""
        return self._shelf.live_ids()

    def _prepare(self, queries: Any, include_self: bool, mask: Any) -> tuple[Searched, np.ndarray, np.ndarray, int]:
        """Return the rows to search, the queries, the id that each leaves out, and how many rows may answer."""
        rows, metric, own_ids = self._shelf, self._metric, NO_IDS
        if queries is None:
            asked, own_ids = rows.live_rows(), NO_IDS if include_self else rows.live_ids()
        else:
            asked = as_matching_rows(queries, "queries", rows.width, "the index", self._names, gpu=self._gpu)
        if isinstance(metric, _Function):
            metric = UserMetric(*metric, [asked, *(piece.array for piece in rows.pieces)], rows.count * len(asked))
        _metrics.require_dtype(metric, asked)
        allowed, count = NO_MASK, rows.count
        if mask is not None:
            allowed = np.array(
                on_host(mask)
            )  # A copy: a mask that changed during the search could leave answers unfilled.
            if allowed.dtype != np.bool_ or allowed.shape != (rows.next_id,):
                raise ValueError(
                    f"mask must hold one bool for each of the {rows.next_id} ids given out, "
                    f"but holds {allowed.dtype} of shape {allowed.shape}"
                )
            count = int(np.count_nonzero(allowed if rows.count == rows.next_id else allowed[rows.live_ids()]))
        searched = Searched(
            rows.pieces,
            metric,
            self._algorithm,
            lambda: require_finite(asked, "queries"),
            allowed,
            rows.version,
            self._gpu,
        )
        return searched, asked, own_ids, count

    def query(
        self,
        queries: ArrayLike | None = None,
        k: int = 5,
        mask: ArrayLike | None = None,
        *,
        include_self: bool = False,
        progress: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the `k` rows nearest to each query.

        Parameters
        ----------
        queries : array_like of shape (m, d) or (d,), optional
            By default each row is a query, and is left out of its own answer.
        k : int, default 5
        mask : array_like of bool, optional
            One for each id ever given out. Only rows marked True are answers.
        include_self : bool, default False
            Without `queries`, let a row be its own neighbour.
        progress : bool, default False
            Show a progress bar.

        Returns
        -------
        distances : ndarray of shape (m, k), float64
        indices : ndarray of shape (m, k), int64
            Ids, ordered by distance and then by id.
        """
        searched, asked, own_ids, count = self._prepare(queries, include_self, mask)
        k = as_count(k, "k")
        require_enough_rows(k, count, len(own_ids) > 0, "the index" if mask is None else "the index under this mask")
        return nearest(searched, asked, k, own_ids, progress)

    def query_radius(
        self,
        queries: ArrayLike | None,
        radius: ArrayLike,
        mask: ArrayLike | None = None,
        *,
        count_only: bool = False,
        include_self: bool = False,
        flat: bool = False,
        progress: bool = False,
    ) -> Any:
        """Find the rows at a distance of `radius` or less from each query.

        Parameters
        ----------
        queries : array_like of shape (m, d) or (d,), or None
            With None each row is a query, and is left out of its own answer.
        radius : float or array_like of shape (m,)
        mask, include_self, progress
            As in `query`.
        count_only : bool, default False
            Return only how many rows each query finds, as int64 of shape (m,).
        flat : bool, default False
            Return ``(distances, indices, offsets)`` as the parts of a CSR matrix: query `i` owns
            ``offsets[i]:offsets[i + 1]``.

        Returns
        -------
        distances, indices : ndarray of shape (m,), dtype object
            For each query, a float64 and an int64 array, ordered by distance and then by id.
        """
        searched, asked, own_ids, _ = self._prepare(queries, include_self, mask)
        radii = as_numbers(radius, "radius")
        if radii.shape not in ((), (len(asked),)):
            raise ValueError(f"radius must be one number, or one for each of {len(asked)} queries, not {radii.shape}")
        if not (radii >= (-np.inf if searched.metric.signed else 0)).all():
            raise ValueError(f"radius must not be NaN or negative, got {radii.min()}")
        searched.check()
        found = within(searched, asked, np.full(len(asked), radii, np.float64), own_ids, not count_only, progress)
        if count_only:
            return found.counts
        distances, ids, offsets = found.sorted_finds()
        if flat:
            return distances, ids, offsets
        return by_query(distances, offsets), by_query(ids, offsets)

    def add(self, X: ArrayLike) -> np.ndarray:
        """Add a copy of some rows.

        Parameters
        ----------
        X : array_like of shape (n, d) or (d,)
            Of any dtype; no value is rounded to that of earlier rows.

        Returns
        -------
        ndarray of shape (n,), int64
            Their ids.
        """
        array = own_copy(as_matching_rows(X, "X", self._shelf.width, "the index", self._names, gpu=self._gpu))
        require_finite(array, "X")
        if not isinstance(self._metric, _Function):
            _metrics.require_dtype(self._metric, array)
        with self._changing:
            first = self._shelf.next_id
            self._shelf = self._shelf.with_rows(array)
            finish(array)
        return np.arange(first, first + len(array))

    def remove(self, ids: ArrayLike) -> None:
        """Remove rows. The others keep their ids.

        Parameters
        ----------
        ids : int or array_like of int

        Raises
        ------
        ValueError
            If an id is not in the index. Then nothing is removed.
        """
        given = np.asarray(list(ids) if isinstance(ids, set | frozenset) else on_host(ids))
        if given.size and given.dtype.kind not in "iu":
            raise TypeError(f"ids must be integers, got {given.dtype}; for a mask, pass np.flatnonzero(mask)")
        with self._changing:
            self._shelf = self._shelf.without(np.unique(given).astype(np.int64))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index to exactly this path. An earlier file there stays whole until the new one is.

        Parameters
        ----------
        path : path-like
            docs/file-format.md describes the file.
        """
        if isinstance(self._metric, _Function):
            raise TypeError("a file cannot hold a function as its metric; pickle this index instead")
        _storage.save(path, self._metric, self._algorithm, self._names, self._shelf)

    @classmethod
    def load(cls, path: str | os.PathLike[str], mmap: bool = False, *, device: str = "cpu") -> Self:
        """Read an index that `save` wrote.

        Parameters
        ----------
        path : path-like
        mmap : bool, default False
            Leave the rows in the file, which is still read through once to check it.
        device : {"cpu", "cuda"}, default "cpu"
            Where queries run. The file is the same for both.

        Returns
        -------
        Index

        Raises
        ------
        ValueError
            If the file is truncated, damaged, not an index, or from a newer release.
        """
        index, gpu = cls.__new__(cls), wants_gpu(device)
        index._assemble(*_storage.load(path, mmap), gpu)
        return index

    def __getstate__(self) -> dict[str, Any]:
        rows, metric = self._shelf, self._metric
        described = tuple(metric) if isinstance(metric, _Function) else (metric.name, metric.weights, metric.constant)
        state = {"version": 1, "metric": described, "algorithm": self._algorithm, "columns": self._names}
        state |= {"device": "cuda"} if self._gpu else {}
        return state | {"rows": on_host(rows.live_rows()), "ids": rows.live_ids(), "next_id": rows.next_id}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > 1:
            raise ValueError("this index was pickled by a newer release of fastknn; upgrade to read it")
        name, *parameters = state["metric"]
        rows = shelf.Shelf.of(np.asarray(state["rows"]), np.asarray(state["ids"], np.int64), state["next_id"])
        metric = _Function(name, *parameters) if callable(name) else _metrics.Metric(name, rows.width, *parameters)
        self._assemble(metric, state["algorithm"], state["columns"], rows, wants_gpu(state.get("device", "cpu")))
