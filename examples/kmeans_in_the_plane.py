"""Find five clusters in the plane, reduce a photograph to 16 colours, and draw both before and after."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_sample_image, make_blobs

import fastknn as fk
from fastknn import plot

CLUSTERS, COLOURS = 5, 16


def read_points(path: Path | None) -> np.ndarray:
    if path is None:
        return make_blobs(150, centers=CLUSTERS, cluster_std=0.9, random_state=7)[0]
    points = np.genfromtxt(path, delimiter=",", ndmin=2, encoding="utf-8-sig")
    return points[1:] if np.isnan(points[:1]).all() else points  # Names in the first line read as NaN.


def cluster_points(points: np.ndarray, before: Axes, after: Axes) -> None:
    plot.clusters(points, ax=before).set_title(f"{len(points)} points")
    fit = fk.kmeans(points, CLUSTERS, random_state=0, refine=True)
    plot.clusters(points, fit.labels, fit.centers, ax=after).set_title(f"{CLUSTERS} clusters")
    print(f"{len(points)} points in {CLUSTERS} clusters: sum of squared errors {fit.inertia:.4f}")
    for (x, y), size in zip(fit.centers, np.bincount(fit.labels, minlength=CLUSTERS), strict=True):
        print(f"  {size:4} around ({x:.2f}, {y:.2f})")


def reduce_colours(photograph: np.ndarray, before: Axes, after: Axes) -> None:
    fit = fk.kmeans(photograph.reshape(-1, 3), COLOURS, random_state=0)
    reduced = fit.centers.round().astype(np.uint8)[fit.labels].reshape(photograph.shape)
    counts = [len(np.unique(image @ [2**16, 2**8, 1])) for image in (photograph, reduced)]
    for ax, image, count in zip((before, after), (photograph, reduced), counts, strict=True):
        ax.imshow(image)
        ax.set(title=f"{count:,} colours", xticks=[], yticks=[])
    error = np.sqrt(np.mean((reduced - photograph.astype(float)) ** 2))
    print(f"Photograph: {counts[0]:,} colours reduced to {counts[1]}, RMS error {error:.1f} of 255")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", type=Path, help="two columns, with or without names; by default, made up")
    parser.add_argument("--photograph", type=Path, help="by default scikit-learn's china.jpg (danielbuechele, CC BY)")
    parser.add_argument("--picture", type=Path, default=Path("kmeans_in_the_plane.png"), help="the file to write")
    options = parser.parse_args()

    figure = Figure(figsize=(11, 8), layout="constrained")
    upper, lower = (half.subplots(1, 2) for half in figure.subfigures(2, squeeze=False).flat)
    try:
        cluster_points(read_points(options.csv), *upper)
        given = options.photograph and Image.open(options.photograph).convert("RGB")
        reduce_colours(np.asarray(given or load_sample_image("china.jpg")), *lower)
        figure.savefig(options.picture)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"Wrote {options.picture}")


if __name__ == "__main__":
    main()
