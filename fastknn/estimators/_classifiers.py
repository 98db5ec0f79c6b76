"""Classification by neighbours' votes."""

import warnings
from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.utils.validation import column_or_1d

from .._engine.votes import winning_codes
from ._search import Indexed, IndexedNearest, IndexedWithin
from ._validation import class_codes


def _vote_shares(queries: np.ndarray, codes: np.ndarray, weights: Any, totals: np.ndarray, classes: int) -> np.ndarray:
    """Return each class's share of each query's total weight. Only cells that got a vote are touched."""
    cells = queries * classes + codes
    shares = np.zeros(len(totals) * classes)
    np.add.at(shares, cells.ravel(), np.ravel(weights))
    shares[cells] /= totals[queries]
    return shares.reshape(len(totals), classes)


class _Voting(Indexed):
    classes_: Any

    def _keep_answers(self, y: np.ndarray) -> None:
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        if self.outputs_2d_:
            classes, codes = zip(*map(class_codes, y.T), strict=True)
            self.classes_, self._y = list(classes), np.array(codes).T  # Each output's codes are contiguous.
        else:
            self.classes_, self._y = class_codes(y if y.ndim == 1 else column_or_1d(y, warn=True))

    def _outputs(self) -> list[tuple[Any, np.ndarray]]:
        """Return the classes of each output, and the fitted rows' codes."""
        if not self.outputs_2d_:
            return [(self.classes_, self._y)]
        return list(zip(self.classes_, np.ascontiguousarray(self._y.T), strict=True))


class KNeighborsClassifier(_Voting, IndexedNearest, neighbors.KNeighborsClassifier):
    """Classification by a vote of the nearest rows.

    The parameters, methods and attributes are those of `sklearn.neighbors.KNeighborsClassifier`.

    See Also
    --------
    NearestNeighbors : How `algorithm`, `leaf_size` and `n_jobs` differ.
    KNeighborsClassifierCV : Chooses `n_neighbors` as it fits.

    Examples
    --------
    >>> KNeighborsClassifier(1).fit([[0], [9]], ["cat", "dog"]).predict([[7]]).tolist()
    ['dog']
    """

    def _voters(self, X: Any) -> tuple[np.ndarray, np.ndarray | None] | None:
        """Return each row's neighbours and their weights, or None where the vote is left to scikit-learn."""
        if self._index is None:
            return None
        neighbours, weights = self._weighted_neighbours(X)
        if weights is None or not callable(self.weights):
            return neighbours, weights
        countable = ((weights >= 0) & (weights < np.inf)).all() and weights.any(axis=1).all()
        return (neighbours, weights) if countable else None

    def predict(self, X: Any) -> np.ndarray:
        """Return the label that each row's neighbours elect. A tied vote goes to the smallest.

        Parameters
        ----------
        X : array_like of shape (m, d), or None
            With None each fitted row is predicted from the others.

        Returns
        -------
        ndarray of shape (m,) or (m, outputs)
        """
        if (voters := self._voters(X)) is None:
            return super().predict(X)
        neighbours, weights = voters
        labels = [classes[winning_codes(y, len(classes), neighbours, weights)] for classes, y in self._outputs()]
        return np.column_stack(labels) if self.outputs_2d_ else labels[0]

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of each row's vote.

        Parameters
        ----------
        X : array_like of shape (m, d), or None
            As in `predict`.

        Returns
        -------
        ndarray of shape (m, classes), or a list with one for each output
        """
        if (voters := self._voters(X)) is None:
            return super().predict_proba(X)
        neighbours, weights = voters
        count, k = neighbours.shape
        votes, totals = (1.0, np.full(count, float(k))) if weights is None else (weights, weights.sum(axis=1))
        queries = np.arange(count)[:, np.newaxis]
        shares = [_vote_shares(queries, y[neighbours], votes, totals, len(classes)) for classes, y in self._outputs()]
        return shares if self.outputs_2d_ else shares[0]


class RadiusNeighborsClassifier(_Voting, IndexedWithin, neighbors.RadiusNeighborsClassifier):
    """Classification by a vote of the rows within a radius.

    The parameters, methods and attributes are those of `sklearn.neighbors.RadiusNeighborsClassifier`.

    See Also
    --------
    NearestNeighbors : How `algorithm`, `leaf_size` and `n_jobs` differ.
    """

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of each row's vote. A row without neighbours goes wholly to `outlier_label`.

        Parameters
        ----------
        X : array_like of shape (m, d), or None
            With None each fitted row is predicted from the others.

        Returns
        -------
        ndarray of shape (m, classes), or a list with one for each output
        """
        if self._index is None or callable(self.weights):
            return super().predict_proba(X)
        queries, neighbours, weights, counts = self._weighted_finds(X)
        outliers, totals = np.flatnonzero(counts == 0), np.bincount(queries, weights, len(counts))
        if len(outliers) and self.outlier_label_ is None:
            raise ValueError(f"No neighbors found for rows {outliers} of X; raise radius, or set outlier_label")
        shares = []
        for output, (classes, y) in enumerate(self._outputs()):
            shares.append(_vote_shares(queries, y[neighbours], weights, totals, len(classes)))
            if len(outliers):
                label = self.outlier_label_[output]
                shares[-1][outliers] = matches = classes == label
                if not matches.any():
                    message = f"Outlier label {label} is not in training classes, so outliers have probability 0 in all"
                    warnings.warn(message, stacklevel=2)
        return shares if self.outputs_2d_ else shares[0]
