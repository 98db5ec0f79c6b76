"""Shortcuts past scikit-learn's validation. Whatever is not plainly in order still goes through it."""

import functools
from typing import Any

import numpy as np
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._labels import encode_labels

_PLAIN_TYPES = frozenset({int, float, str, bool, type(None)})
# fastknn finds NaN and infinity itself, and names the row.
_LENIENT = {"accept_sparse": "csr", "ensure_all_finite": False}


def _check_parameter(owner: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(owner._parameter_constraints, {name: value}, owner.__name__)


_check_plain_parameter = functools.lru_cache(1024, typed=True)(_check_parameter)


def check_parameters(estimator: Any) -> None:
    """Apply scikit-learn's constraints, but not again to a value that has met them."""
    owner: Any = type(estimator)
    for name in owner._parameter_constraints:
        value = getattr(estimator, name)
        (_check_plain_parameter if type(value) in _PLAIN_TYPES else _check_parameter)(owner, name, value)


def checked_rows(estimator: Any, X: Any, fitting: bool = False) -> Any:
    """Return an array or a CSR matrix. Its width and column names are recorded if `fitting`, and else compared."""
    array, columns = X, None
    if type(X) is list:
        array = np.asarray(X)
    elif hasattr(X, "to_numpy") and hasattr(X, "columns") and not (fitting and hasattr(X, "sparse")):
        array, columns = X.to_numpy(), list(X.columns)
    if not (type(array) is np.ndarray and array.ndim == 2 and array.size and array.dtype.char in "fdBbhHiIlLqQ?"):
        return validate_data(estimator, X, reset=fitting, **_LENIENT)
    if fitting:
        estimator.n_features_in_ = array.shape[1]
    names = estimator.feature_names_in_.tolist() if hasattr(estimator, "feature_names_in_") else None
    if columns != names or array.shape[1] != getattr(estimator, "n_features_in_", 0):
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
    return array


def require_fitted(estimator: Any, attribute: str) -> None:
    if not hasattr(estimator, attribute):
        check_is_fitted(estimator, attribute)


def training_pair(estimator: Any, X: Any, y: Any) -> tuple[Any, np.ndarray]:
    """Return `checked_rows`, and an array with a value or a row of values for each."""
    if isinstance(y, np.ndarray | list) or hasattr(y, "to_numpy"):
        rows, answers = checked_rows(estimator, X, fitting=True), np.asarray(y)
        if answers.shape == rows.shape[:1] and answers.dtype.kind in "biufUO":
            return rows, answers
    return validate_data(estimator, X, y, multi_output=True, **_LENIENT)


def _plainly_discrete(classes: np.ndarray) -> bool:
    if classes.dtype.kind == "f":
        return bool(((classes == np.rint(classes)) & (abs(classes) < 2.0**53)).all())
    return classes.dtype.kind in "biuU" or all(isinstance(label, str) for label in classes)


def class_codes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes of one output and each row's code. scikit-learn, which sorts every label, judges the odd."""
    classes, codes = encode_labels(labels, "y", len(labels))
    if not _plainly_discrete(classes) or 2 * len(classes) > len(labels) > 20:
        check_classification_targets(labels)
    return classes, codes
