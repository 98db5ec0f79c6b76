"""Each metric's distance, its preparation, and the geometry in which a screen can bound it."""

from typing import Any, NamedTuple

from . import distances
from .preparations import keep_packed, onto_sphere, to_centred_direction, to_direction, to_shares, unchanged

# Geometries: the norm, or the product, that a screen measures. A metric without one is always computed exactly.
L2, L1, MAX, DOT = "l2", "l1", "max", "dot"
# Curves: what turns a distance into a length in its geometry.
STRAIGHT, ROOT, CHORD = range(3)


class Definition(NamedTuple):
    distance: Any
    geometry: str | None = None
    curve: int = STRAIGHT
    prepare: Any = None  # Applied to both rows, in float64, before `distance` and before a screen.
    prepare_query: Any = None  # Applied to `u` alone, in place of `prepare`.
    embed: Any = None  # Applied before a screen alone, in place of `prepare`.


DEFINITIONS = {
    "euclidean": Definition(distances.euclidean, L2),
    "sqeuclidean": Definition(distances.sqeuclidean, L2, ROOT),
    "manhattan": Definition(distances.manhattan, L1),
    "chebyshev": Definition(distances.chebyshev, MAX),
    "minkowski": Definition(distances.minkowski, L2, prepare=unchanged),
    "inner_product": Definition(distances.inner_product, DOT),
    "cosine": Definition(distances.between_directions, L2, ROOT, to_direction),
    "correlation": Definition(distances.between_directions, L2, ROOT, to_centred_direction),
    "haversine": Definition(distances.haversine, L2, CHORD, unchanged, embed=onto_sphere),
    "mahalanobis": Definition(distances.mahalanobis, L2, prepare=unchanged),
    "braycurtis": Definition(distances.braycurtis),
    "canberra": Definition(distances.canberra),
    "jensenshannon": Definition(distances.jensenshannon, prepare=to_shares),
    "hamming": Definition(distances.hamming),
    "jaccard": Definition(distances.jaccard),
    "dice": Definition(distances.dice),
    "rogerstanimoto": Definition(distances.rogerstanimoto),
    "russellrao": Definition(distances.russellrao),
    "sokalsneath": Definition(distances.sokalsneath),
    "yule": Definition(distances.yule),
    "packed_hamming": Definition(distances.packed_hamming, prepare_query=keep_packed),
    "packed_jaccard": Definition(distances.packed_jaccard, prepare_query=keep_packed),
}
