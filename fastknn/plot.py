"""Pictures of neighbours, decision regions, clusters and the choice of k. See docs/plots.md.

Every function draws on the Axes that it is given, or on a new one, and returns it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._inputs import as_count, as_matching_rows, as_rows, column_names, require_finite
from ._labels import encode_labels
from ._metrics import MetricLike
from .search import knn
from .silhouette import ClusterChoice, silhouette_samples
from .voting import knn_classify

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError('fastknn.plot needs matplotlib; in a clone of fastknn, run: pip install ".[plot]"') from error

__all__ = ["clusters", "decision_regions", "elbow", "neighbors", "scores", "silhouette"]

_MOST_NAMED = 12  # A longer legend would dwarf the picture.
_MOST_VECTOR_POINTS = 5000
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Only here, so that a caller with its own Figure never starts a backend.

    return pyplot.subplots(layout="constrained")[1]


def _colours(count: int) -> np.ndarray:
    if count <= 10:
        return colormaps["tab10"](np.arange(count))
    return colormaps["turbo"](0.05 + 0.9 * (np.arange(count) * _GOLDEN_RATIO % 1))  # Neighbouring labels differ most.


def _in_the_plane(X: ArrayLike) -> np.ndarray:
    points = as_rows(X, "X")
    if points.shape[1] != 2 or not len(points):
        raise ValueError(f"X must have 2 columns and some rows to be drawn, but has shape {points.shape}")
    require_finite(points, "X")
    return points


def _draw_points(ax: Axes, X: ArrayLike, labels: ArrayLike | None, name: str) -> list[Line2D]:
    """Return a legend entry for each label, if they are few."""
    points = _in_the_plane(X)
    classes, codes = encode_labels(np.zeros(len(points)) if labels is None else labels, name, len(points))
    colours, size = _colours(len(classes)), float(np.clip(12_000 / len(points), 2, 40))
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=size,
        color="0.55" if labels is None else colours[codes],
        edgecolors="white",
        linewidths=0.5 * (size > 10),
        rasterized=len(points) > _MOST_VECTOR_POINTS,
        zorder=2,
    )
    if names := column_names(X):
        ax.set(xlabel=names[0], ylabel=names[1])
    if labels is None or len(classes) > _MOST_NAMED:
        return []
    named = zip(classes, colours, strict=True)
    return [Line2D([], [], marker="o", linestyle="", color=colour, label=str(label)) for label, colour in named]


def _legend_beside(ax: Axes, entries: Sequence[Any]) -> Axes:
    if entries:
        ax.legend(handles=entries, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handletextpad=0.3)
    return ax


def _mark(ax: Axes, points: np.ndarray, marker: str, size: float, label: str) -> Any:
    style: dict[str, Any] = {"color": "black", "edgecolors": "white", "linewidths": 0.7, "zorder": 4}
    return ax.scatter(points[:, 0], points[:, 1], s=size, marker=marker, label=label, **style)


def neighbors(
    X: ArrayLike,
    y: ArrayLike | None,
    queries: ArrayLike,
    k: int = 5,
    metric: MetricLike = "euclidean",
    *,
    ax: Axes | None = None,
    **metric_params: Any,
) -> Axes:
    """Draw labelled points, and join each query to its `k` nearest.

    Parameters
    ----------
    X : array_like of shape (n, 2)
    y : array_like of shape (n,), or None
        Labels of any type.
    queries : array_like of shape (m, 2) or (2,)
    k, metric, **metric_params
        As in `fastknn.knn`.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    points, asked = _in_the_plane(X), as_matching_rows(queries, "queries", 2, "X", column_names(X))
    found = points[knn(points, asked, k, metric, **metric_params)[1].ravel()]
    ax = _axes(ax)
    entries = _draw_points(ax, X, y, "y")
    links = np.stack([np.repeat(asked, k, axis=0), found], axis=1)
    ax.add_collection(LineCollection(list(links), colors="0.35", linewidths=0.8, zorder=1))
    rings = ax.scatter(found[:, 0], found[:, 1], s=110, facecolors="none", edgecolors="0.15", label=f"{k} nearest")
    ax.set_aspect("equal", adjustable="datalim")  # Otherwise the nearest points need not look it.
    return _legend_beside(ax, [*entries, _mark(ax, asked, "*", 220, "query"), rings])


def decision_regions(
    X: ArrayLike,
    y: ArrayLike,
    k: int = 5,
    *,
    predict: Callable[[np.ndarray], ArrayLike] | None = None,
    resolution: int = 400,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw labelled points, and shade the plane by the label that it is given.

    Parameters
    ----------
    X : array_like of shape (n, 2)
    y : array_like of shape (n,)
    k, **options
        As in `fastknn.knn_classify`.
    predict : callable, optional
        Takes the place of the vote: a fitted classifier's ``predict``, say. It must return labels from `y`.
    resolution : int, default 400
        Cells along each side.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    points, cells = _in_the_plane(X).astype(np.float64), as_count(resolution, "resolution")
    classes, codes = encode_labels(y, "y", len(points))
    spans = np.ptp(points, axis=0)
    margin = np.where(spans > 0, 0.06 * spans, 1.0)
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    steps = low + (np.arange(cells)[:, np.newaxis] + 0.5) / cells * (high - low)
    grid = np.stack(np.meshgrid(*steps.T), axis=-1).reshape(-1, 2)
    if predict is None:
        regions = knn_classify(points, codes, grid, k, **options)
    elif options:
        raise TypeError(f"{', '.join(options)} would have no effect, because predict takes the place of the vote")
    else:
        predicted, regions = encode_labels(predict(grid), "the result of predict", len(grid))
        known = {label: code for code, label in enumerate(classes.tolist())}
        if unknown := [label for label in predicted.tolist() if label not in known]:
            raise ValueError(f"predict returned {unknown[0]!r}, which is not a label in y")
        regions = np.array([known[label] for label in predicted.tolist()])[regions]
    ax = _axes(ax)
    shades = _colours(len(classes))[regions.reshape(cells, cells)]
    ax.imshow(shades, alpha=0.25, origin="lower", extent=(low[0], high[0], low[1], high[1]), aspect="auto")
    return _legend_beside(ax, _draw_points(ax, X, y, "y"))


def clusters(
    X: ArrayLike, labels: ArrayLike | None = None, centers: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw points in the colours of their clusters, and the centres.

    Parameters
    ----------
    X : array_like of shape (n, 2)
    labels : array_like of shape (n,), optional
        Without them all points are grey.
    centers : array_like of shape (n_clusters, 2), optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _in_the_plane(X)
    centres = None if centers is None else as_matching_rows(centers, "centers", 2, "X")
    ax = _axes(ax)
    entries = _draw_points(ax, X, labels, "labels")
    if centres is not None:
        entries.append(_mark(ax, centres, "X", 120 if len(centres) <= _MOST_NAMED else 45, "centre"))
    ax.set_aspect("equal", adjustable="datalim")
    return _legend_beside(ax, entries)


def _against_k(ax: Axes | None, choice: Any, values: np.ndarray, label: str | None, **titles: str) -> Axes:
    ax = _axes(ax)
    (line,) = ax.plot(choice.ks, values, marker="o", markersize=4, label=label)
    best = values[list(choice.ks).index(choice.best_k)]
    ax.plot(choice.best_k, best, marker="o", markersize=12, fillstyle="none", color=line.get_color())
    ax.annotate(f"k = {choice.best_k}", (choice.best_k, best), (7, 8), textcoords="offset points")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(**titles)
    ax.margins(0.07, 0.12)
    ax.grid(True, alpha=0.3)
    if label:
        ax.legend(frameon=False)
    return ax


def scores(choice: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw score against k, and ring the best k.

    Parameters
    ----------
    choice : result of `fastknn.choose_k` or `fastknn.choose_n_clusters`
        The scores of the latter are its silhouettes.
    label : str, optional
        The curve's name in a legend, for several on one Axes.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if isinstance(choice, ClusterChoice):
        return _against_k(ax, choice, choice.silhouettes, label, xlabel="clusters, k", ylabel="mean silhouette")
    if not all(hasattr(choice, field) for field in ("best_k", "ks", "scores")):
        raise TypeError(f"choice must be the result of choose_k or choose_n_clusters, got a {type(choice).__name__}")
    return _against_k(ax, choice, choice.scores, label, xlabel="neighbours, k", ylabel="score")


def elbow(choice: ClusterChoice, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw inertia against the number of clusters, and ring the number with the best silhouette.

    Parameters
    ----------
    choice : result of `fastknn.choose_n_clusters`
    label, ax
        As in `scores`.

    Returns
    -------
    Axes
    """
    if not isinstance(choice, ClusterChoice):
        raise TypeError(f"choice must be the result of choose_n_clusters, got a {type(choice).__name__}")
    return _against_k(ax, choice, choice.inertias, label, xlabel="clusters, k", ylabel="inertia")


def silhouette(X: ArrayLike, labels: ArrayLike, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw every row's silhouette, sorted within its cluster, and their mean.

    Parameters
    ----------
    X : array_like of shape (n, d)
        Of any width.
    labels : array_like of shape (n,)
    ax : Axes, optional
    **options
        Passed to `fastknn.silhouette_samples`.

    Returns
    -------
    Axes
    """
    values = silhouette_samples(X, labels, **options)
    classes, codes = encode_labels(labels, "labels", len(values))
    ax, top, middles = _axes(ax), 0.0, []
    for code, colour in enumerate(_colours(len(classes))):
        own = np.sort(values[codes == code])[::-1]
        ax.fill_betweenx(top + np.arange(len(own) + 1), np.append(own, own[-1]), step="post", color=colour, lw=0)
        middles.append(top + len(own) / 2)
        top += len(own) + 0.1 * len(values) / len(classes)
    named = slice(None, None, -(-len(classes) // _MOST_NAMED))
    ax.set_yticks(middles[named], map(str, classes[named]))
    ax.set(xlabel="silhouette", ylabel="cluster", xlim=(min(values.min(), 0) - 0.05, 1), ylim=(top, -0.02 * top))
    mean = ax.axvline(values.mean(), color="black", linestyle="--", linewidth=1, label=f"mean {values.mean():.2f}")
    return _legend_beside(ax, [mean])
