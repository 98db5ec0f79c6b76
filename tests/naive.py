"""The answers that fastknn must give, computed in the plainest way. Nothing here comes from fastknn.

Arithmetic is in long double, whose range holds the square of any float64, so the formulas need no rescaling.
"""

import numpy as np
from scipy.spatial import distance as scipy_distance

HOLDS_ANY_SQUARE = np.finfo(np.longdouble).maxexp > 2048


def _widened(rows):
    """By way of float64, which is where integers beyond 2**53 are rounded."""
    return np.asarray(rows, np.float64).astype(np.longdouble)


def _length(rows, w=1):
    return np.sqrt((rows * rows * w).sum(axis=-1))


def _cosine(u, V, w=1, zero_rows=1.0):
    lengths = _length(u, w) * _length(V, w)
    return np.where(lengths > 0, 1 - (u * V * w).sum(axis=1) / lengths, zero_rows)


def _centred(rows, w):
    weights = np.broadcast_to(w, rows.shape[-1])
    moved = rows - rows[..., [weights.argmax()]]  # So that a constant row becomes exactly zero.
    return moved - (moved * weights).sum(axis=-1, keepdims=True) / weights.sum()


def _haversine(u, V):
    """Differences are rounded as in a float64 loop: across the date line, that rounding is all that is left."""
    north, east = np.sin((u.astype(float) - V.astype(float)).astype(np.longdouble) / 2).T ** 2
    return 2 * np.arcsin(np.sqrt(np.clip(north + np.cos(u[0]) * np.cos(V[:, 0]) * east, 0, 1)))


_FROM_ONE_ROW = {
    "euclidean": lambda u, V, w=1: _length(u - V, w),
    "sqeuclidean": lambda u, V, w=1: ((u - V) ** 2 * w).sum(axis=1),
    "manhattan": lambda u, V, w=1: (abs(u - V) * w).sum(axis=1),
    "chebyshev": lambda u, V, w=1: (abs(u - V) * (w > 0)).max(axis=1),
    "minkowski": lambda u, V, p, w=1: (abs(u - V) ** p * w).sum(axis=1) ** (1 / np.longdouble(p)),
    "seuclidean": lambda u, rows, V: _length(u - rows, 1 / V),
    "mahalanobis": lambda u, V, VI: np.sqrt(((u - V) @ VI * (u - V)).sum(axis=1)),
    "inner_product": lambda u, V: -(u * V).sum(axis=1),
    "cosine": _cosine,
    "correlation": lambda u, V, w=1, **rest: _cosine(_centred(u, w), _centred(V, w), w, **rest),
    "haversine": _haversine,
}


def distances(A, B, metric="euclidean", packed=False, **parameters):
    """Return the distance from each row of A to each row of B. The rare metrics are SciPy's."""
    if packed:
        A, B = np.unpackbits(A, axis=1), np.unpackbits(B, axis=1)
    if metric not in _FROM_ONE_ROW:
        return scipy_distance.cdist(np.asarray(A, float), np.asarray(B, float), metric, **parameters)
    A, B = _widened(A), _widened(B)
    with np.errstate(all="ignore"):
        return np.array([_FROM_ONE_ROW[metric](u, B, **parameters) for u in A]).reshape(len(A), len(B))


def assert_distances(found, A, B, metric="euclidean", **parameters):
    """Assert the promised accuracy: relative to the value or, where terms can cancel, to the rows' lengths."""
    expected, limits = distances(A, B, metric, **parameters), np.finfo(found.dtype)
    assert found.shape == expected.shape
    size = abs(expected)
    if metric == "inner_product":
        size = np.outer(*(_length(_widened(rows)) for rows in (A, B)))
    elif metric in ("cosine", "correlation", "jensenshannon"):
        size = 1.0
    if metric == "jensenshannon":  # The root of a sum that cancels: near 0, only its square has digits.
        found, expected = found**2, expected**2
    if metric == "haversine":  # Near the antipode, only the chord has all its digits.
        found, expected = np.sin(found / 2), np.sin(expected / 2)
    allowed = (1e-5 if found.dtype == np.float32 else 1e-12) * size + np.shape(A)[1] * 4 * limits.smallest_subnormal
    ours, theirs = (np.clip(np.asarray(each, np.longdouble), limits.min, limits.max) for each in (found, expected))
    right = (abs(ours - theirs) <= allowed) | (np.isnan(ours) & np.isnan(theirs))
    assert right.all(), f"at {np.argwhere(~right)[0]}: found {found[~right][0]!r}, expected {expected[~right][0]!r}"


def _ranked(matrix, allowed):
    for row, usable in zip(matrix, np.broadcast_to(allowed, matrix.shape), strict=True):
        order = np.argsort(row, kind="stable")
        yield row, order[usable[order]]


def nearest(matrix, k, allowed=True):
    """Return the k least allowed entries of each row and their columns, by value and then by column."""
    indices = np.array([order[:k] for _, order in _ranked(matrix, allowed)], np.int64).reshape(len(matrix), k)
    return np.take_along_axis(matrix, indices, axis=1).astype(np.float64), indices


def within(matrix, radii, allowed=True):
    """Return the allowed entries of each row that are at most its radius, as values, columns and offsets."""
    ranked = zip(_ranked(matrix, allowed), np.broadcast_to(radii, len(matrix)), strict=True)
    columns = [order[row[order] <= radius] for (row, order), radius in ranked]
    values = [row[found] for row, found in zip(matrix, columns, strict=True)]
    return np.concatenate(values).astype(np.float64), np.concatenate(columns), np.cumsum([0, *map(len, columns)])


def topk(a, k, axis=-1, largest=True):
    def best(line):
        values = line.tolist()
        numbers = [at for at, value in enumerate(values) if value == value]
        numbers.sort(key=lambda at: -values[at] if largest else values[at])
        return np.array((numbers + [at for at, value in enumerate(values) if value != value])[:k], np.int64)

    indices = np.apply_along_axis(best, axis, a)
    return np.take_along_axis(a, indices, axis), indices


def vote_weights(found, weights):
    if weights == "uniform":
        return np.ones(len(found))
    return (found == 0).astype(float) if (found == 0).any() else 1 / found


def vote(labels, found, weights):
    totals = {}
    for label, weight in zip(labels, vote_weights(found, weights), strict=True):
        totals[label] = totals.get(label, 0.0) + weight
    return min(totals, key=lambda label: (-totals[label], label))


def costs(X, centres, metric="euclidean"):
    """Return what each row would add to the inertia at each centre."""
    return distances(centres, X, "cosine" if metric == "cosine" else "sqeuclidean").T


def lloyd_means(X, labels, clusters, weights, metric="euclidean"):
    """Return each cluster's weighted mean, or mean direction; NaN where there is none."""
    X = _widened(X)
    with np.errstate(all="ignore"):
        if metric == "cosine":
            X = np.nan_to_num(X / _length(X)[:, None])
        shares = [weights * (labels == cluster) for cluster in range(clusters)]
        means = np.array([share @ X / share.sum(dtype=np.longdouble) for share in shares])
        return means / _length(means)[:, None] if metric == "cosine" else means


def silhouettes(matrix, labels):
    scores = np.zeros(len(labels))
    for at, (row, label) in enumerate(zip(matrix, labels, strict=True)):
        fellows = (labels == label) & (np.arange(len(labels)) != at)
        if fellows.any():
            own, other = row[fellows].mean(), min(row[labels == each].mean() for each in set(labels) - {label})
            scores[at] = (other - own) / max(own, other) if own or other else 0.0
    return scores
