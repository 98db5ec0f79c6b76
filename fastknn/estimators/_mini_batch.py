"""k-means on batches of rows. Random numbers are drawn in scikit-learn's order, so a seed means the same here."""

import math
from typing import Any, Self

import numpy as np
from sklearn import cluster
from sklearn.utils import check_array, check_random_state

from .._inputs import require_finite
from ..clustering import kmeans_plusplus
from ._centres import Centred, assign, lloyd_at, row_weights
from ._validation import check_parameters, checked_rows


def _centre_dtype(rows: np.ndarray) -> type:
    return np.float32 if rows.dtype.char == "f" else np.float64


class MiniBatchKMeans(Centred, cluster.MiniBatchKMeans):
    """k-means on random batches, or on a stream through `partial_fit`.

    The parameters, methods and attributes are those of `sklearn.cluster.MiniBatchKMeans`. One `random_state` draws the
    same seeds and batches in both, so the results agree unless rounding or a tie sends a row to another centre.

    See Also
    --------
    KMeans : Uses every row in every step.
    """

    def _seeds(self, rows: np.ndarray, weights: np.ndarray, random: Any) -> np.ndarray:
        init, dtype = self.init, _centre_dtype(rows)
        if self._init_size < len(rows):
            sample = random.randint(0, len(rows), self._init_size)
            rows, weights = rows[sample], weights[sample]
        if isinstance(init, str) and init == "k-means++":
            return kmeans_plusplus(rows, self.n_clusters, sample_weight=weights, random_state=random)[0]
        if not isinstance(init, str) and not callable(init):
            init = check_array(init, dtype=dtype, order="C", input_name="init")
            self._validate_center_shape(rows, init)
        return self._init_centroids(rows.astype(dtype), None, init, random, weights.astype(dtype)).copy()

    def _best_seeds(self, rows: np.ndarray, weights: np.ndarray, random: Any) -> np.ndarray:
        judges = random.randint(0, len(rows), self._init_size)
        starts = [self._seeds(rows, weights, random) for _ in range(self._n_init)]
        if len(starts) == 1:
            return starts[0]
        return min(starts, key=lambda centres: assign(rows[judges], centres, weights[judges])[1])

    def _start_from(self, centres: np.ndarray) -> None:
        self._keep_centres(centres)
        self._counts, self._n_since_last_reassign, self.n_steps_ = np.zeros(len(centres)), 0, 0

    def _step(self, batch: np.ndarray, weights: np.ndarray, random: Any) -> float:
        """Move each centre to the mean of all the rows that it has been given. Return the batch's inertia before."""
        lloyd, reassigning = lloyd_at(self.cluster_centers_, batch, weights), self._random_reassign()
        (sums, gained), centres = lloyd.batch_sums(), lloyd.centres
        if not np.isfinite(sums).all():
            raise ValueError("a batch's sums overflow float64; scale X or sample_weight down")
        inertia = lloyd.points.inertia(centres, lloyd.labels)
        self._counts = self._counts + gained
        moves = (sums - gained[:, np.newaxis] * centres) / np.where(gained, self._counts, np.inf)[:, np.newaxis]
        self.cluster_centers_ = (centres + moves).astype(self.cluster_centers_.dtype, copy=False)
        if reassigning:
            self._restart_starved_centres(batch, random)
        self.n_steps_ += 1
        return inertia

    def _restart_starved_centres(self, batch: np.ndarray, random: Any) -> None:
        counts, most = self._counts, len(batch) // 2
        starved = counts < self.reassignment_ratio * counts.max()
        if starved.sum() > most:
            starved[np.argsort(counts)[most:]] = False
        if starved.any():
            if self.verbose:
                print(f"Restarting {starved.sum()} centres at rows of the batch")
            self.cluster_centers_[starved] = batch[random.choice(len(batch), starved.sum(), replace=False)]
            counts[starved] = counts[~starved].min()

    def _weights(self, rows: np.ndarray, sample_weight: Any) -> np.ndarray:
        require_finite(rows, "X")  # Here, and not batch by batch, so that the error names the right row.
        weights = row_weights(sample_weight, rows)
        return np.ones(len(rows)) if weights is None else weights

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`, a random batch at a time.

        Parameters
        ----------
        X : array_like of shape (n, d)
            A sparse matrix is passed to scikit-learn.
        y : ignored
        sample_weight : array_like of shape (n,), optional
            Rows are drawn in proportion to it.

        Returns
        -------
        self
        """
        check_parameters(self)
        rows = checked_rows(self, X, fitting=True)
        if not isinstance(rows, np.ndarray):
            return super().fit(X, y, sample_weight)
        weights, random = self._weights(rows, sample_weight), check_random_state(self.random_state)
        self._check_params_vs_input(rows)
        self._start_from(self._best_seeds(rows, weights, random))
        self._ewa_inertia: Any = None
        self._ewa_inertia_min, self._no_improvement = None, 0
        # What RandomState.choice would work out again for every batch.
        bounds = np.cumsum(weights)
        bounds /= bounds[-1]
        steps, ones = self.max_iter * len(rows) // self._batch_size, np.ones(self._batch_size)
        for step in range(steps):
            before, draws = self.cluster_centers_, random.random_sample(self._batch_size)
            drawn = (
                (draws * len(rows)).astype(np.intp) if sample_weight is None else bounds.searchsorted(draws, "right")
            )
            inertia = self._step(rows.take(drawn, axis=0) if rows.flags.c_contiguous else rows[drawn], ones, random)
            shift = np.square(self.cluster_centers_ - before).sum() if self._tol else 0.0
            if self._mini_batch_convergence(step, steps, len(rows), shift, inertia):
                break
        self.n_iter_ = math.ceil(self.n_steps_ * self._batch_size / len(rows))
        if self.compute_labels:
            self.labels_, self.inertia_ = assign(rows, self.cluster_centers_, weights)
        else:
            self.inertia_ = (self._ewa_inertia or inertia / self._batch_size) * weights.sum()
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step, on all the rows of `X`.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The first batch needs at least `n_clusters` rows, and decides the dtype of the centres.
        y : ignored
        sample_weight : array_like of shape (n,), optional

        Returns
        -------
        self
        """
        check_parameters(self)
        started = hasattr(self, "cluster_centers_")
        rows = self._check_test_data(X) if started else checked_rows(self, X, fitting=True)
        if not isinstance(rows, np.ndarray):
            if started:
                self._counts = self._counts.astype(rows.dtype)
            return super().partial_fit(rows if started else X, y, sample_weight)
        weights = self._weights(rows, sample_weight)
        if not hasattr(self, "_random_state"):
            self._random_state = check_random_state(self.random_state)
        if not started:
            self._check_params_vs_input(rows)
            self._start_from(self._seeds(rows, weights, self._random_state))
        self._step(rows, weights, self._random_state)
        if self.compute_labels:
            self.labels_, self.inertia_ = assign(rows, self.cluster_centers_, weights)
        return self
