"""Choosing the number of neighbours."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._engine.votes import accuracies, inverse_distances, r2_scores
from ._inputs import as_choice, as_count, as_rows, as_targets, require_finite
from ._labels import encode_labels
from ._metrics import MetricLike
from .search import knn

_MOST_BY_DEFAULT = 30


class KChoice(NamedTuple):
    """What `choose_k` returns.

    Attributes
    ----------
    best_k : int
        The first of `ks` with the highest score.
    ks : ndarray of shape (count,), int64
    scores : ndarray of shape (count,), float64
        The accuracy or R² of each of `ks`.
    """

    best_k: int
    ks: np.ndarray
    scores: np.ndarray


def _fold_rows(chosen: Any, rows: np.ndarray, number: int, role: str, least: int) -> np.ndarray:
    try:
        picked = rows[np.asarray(chosen)] if np.size(chosen) else rows[:0]
    except IndexError as error:
        raise ValueError(f"the {role} rows of fold {number} in cv are not rows of X: {error}") from error
    if picked.ndim != 1 or len(picked) < least:
        raise ValueError(f"fold {number} in cv needs a list of at least {least} {role} rows, not shape {picked.shape}")
    return picked


def _folds(cv: Any, X: np.ndarray, y: np.ndarray, classifying: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    if isinstance(cv, numbers.Integral):
        from . import estimators  # noqa: F401  # Without scikit-learn, its error says how to install it.

        from sklearn.model_selection import check_cv  # isort: skip

        cv = check_cv(as_count(cv, "cv", 2), y, classifier=classifying)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(f"cv must be None, a number of folds, a splitter or (train, test) pairs, got {cv!r}")
    rows, folds = np.arange(len(X)), []
    for number, fold in enumerate(cv.split(X, y) if hasattr(cv, "split") else cv):
        if not hasattr(fold, "__len__") or len(fold) != 2:
            raise ValueError(f"fold {number} in cv must be a pair: the training rows and the test rows")
        train = _fold_rows(fold[0], rows, number, "training", 1)
        folds.append((train, _fold_rows(fold[1], rows, number, "test", 1 if classifying else 2)))  # R² needs a spread.
    if not folds:
        raise ValueError("cv has no folds; a generator can be used only once")
    return folds


def _candidates(ks: Any, training_rows: int) -> np.ndarray:
    if ks is None:
        return np.arange(1, min(_MOST_BY_DEFAULT, training_rows) + 1)
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must list the values to try, such as range(1, 31), got {ks!r}")
    candidates = np.array([as_count(k, "each of ks") for k in ks], np.int64)
    if not len(candidates):
        raise ValueError("ks is empty; list at least one k")
    if candidates.max() > training_rows:
        raise ValueError(f"ks goes up to {candidates.max()}, but a fit has only {training_rows} training rows")
    return candidates


def choose_k(
    X: ArrayLike,
    y: ArrayLike,
    ks: Iterable[int] | None = None,
    task: str = "classification",
    cv: Any = None,
    weights: str = "uniform",
    metric: MetricLike = "euclidean",
    **metric_params: Any,
) -> KChoice:
    """Cross-validate every number of neighbours, with one search for each fold.

    Parameters
    ----------
    X : array_like of shape (n, d)
    y : array_like of shape (n,)
        Labels of any type, or targets, which may also have shape (n, outputs).
    ks : iterable of int, optional
        By default 1 to 30, or to the number of training rows if that is less.
    task : {"classification", "regression"}, default "classification"
        The score is accuracy or R².
    cv : int, splitter or iterable of (train, test) pairs, optional
        By default each row is predicted from all the others, and the predictions are scored together. Otherwise the
        score is the mean over folds. An integer means what it does in ``GridSearchCV``, and needs scikit-learn.
    weights : {"uniform", "distance"}, default "uniform"
    metric : str or callable, default "euclidean"
    **metric_params
        As in `knn`.

    Returns
    -------
    KChoice
        With `best_k`, `ks` and `scores`.

    Examples
    --------
    >>> choose_k([[0], [1], [2], [8], [9]], ["a", "a", "a", "b", "b"], ks=[1, 3])
    KChoice(best_k=1, ks=array([1, 3]), scores=array([1. , 0.6]))
    """
    classifying = as_choice(task, "task", ("classification", "regression")) == "classification"
    weighted = as_choice(weights, "weights", ("uniform", "distance")) == "distance"
    rows = as_rows(X, "X")
    if len(rows) < 2:
        raise ValueError(f"choosing k needs at least 2 rows, but X has n_samples={len(rows)}")
    require_finite(rows, "X")
    classes, answers = encode_labels(y, "y", len(rows)) if classifying else ((), as_targets(y, "y", len(rows)))
    folds = [] if cv is None else _folds(cv, rows, answers, classifying)
    candidates = _candidates(ks, min((len(train) for train, _ in folds), default=len(rows) - 1))

    def score(data: np.ndarray, known: np.ndarray, queries: np.ndarray | None, truths: np.ndarray) -> np.ndarray:
        distances, neighbours = knn(data, queries, candidates.max(), metric, **metric_params)
        shares = inverse_distances(distances) if weighted else None
        if classifying:
            return accuracies(known, len(classes), neighbours, shares, truths)[candidates - 1]
        return r2_scores(known, neighbours, shares, truths)[candidates - 1]

    by_fold = [score(rows.take(train, 0), answers[train], rows.take(test, 0), answers[test]) for train, test in folds]
    scores = np.column_stack(by_fold).mean(axis=1) if folds else score(rows, answers, None, answers)
    return KChoice(int(candidates[scores.argmax()]), candidates, scores)
