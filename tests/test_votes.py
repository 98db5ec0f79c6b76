import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets, neighbors
from support import R, make_rows, ordinary_kinds, plans, seeds

import fastknn as fk

WEIGHTS = ["uniform", "distance"]
LINE = [[0.0], [1.0], [2.0], [3.0]]


@pytest.mark.kernel
@pytest.mark.parametrize("weights", WEIGHTS)
@given(kind=ordinary_kinds, seed=seeds, k=st.integers(1, 20), classes=st.sampled_from([1, 2, 5, 1000]), plan=plans)
def test_predictions_are_those_of_a_plain_vote_and_mean(weights, kind, seed, k, classes, plan):
    X = make_rows(kind, seed, 60, 3)
    labels, targets = R(seed).integers(0, classes, 60), R(seed).normal(size=(60, 2))
    for queries in None, X[:9]:
        found = list(zip(*fk.knn(X, queries, k), strict=True))
        votes = [naive.vote(labels[rows], distances, weights) for distances, rows in found]
        means = np.array([np.average(targets[rows], 0, naive.vote_weights(each, weights)) for each, rows in found])
        with plan.forced():
            assert fk.knn_classify(X, labels, queries, k, weights).tolist() == votes
            np.testing.assert_allclose(fk.knn_regress(X, targets, queries, k, weights), means, atol=1e-13)
            np.testing.assert_allclose(fk.knn_regress(X, targets[:, 0], queries, k, weights), means[:, 0], atol=1e-13)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_digits_are_classified_as_scikit_learn_does(weights):
    X, y = datasets.load_digits(return_X_y=True)
    X = X + R(0).random(X.shape)  # No ties, which scikit-learn breaks differently.
    theirs = neighbors.KNeighborsClassifier(4, weights=weights).fit(X[:1500], y[:1500]).predict(X[1500:])
    np.testing.assert_array_equal(fk.knn_classify(X[:1500], y[:1500], X[1500:], 4, weights), theirs)


def test_mnist(data_folder):
    mnist = np.load(data_folder / "mnist10k.npz")
    X, y = mnist["X"], mnist["y"]
    assert (fk.knn_classify(X[:8000], y[:8000], X[8000:], 3) == y[8000:]).sum() == 1931


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("cat", "dog"),
        (b"a", b"b"),
        (-7, 3),
        (5, 2**70),
        (2**63 + 1, 2**63 + 2),
        (-1, 2**63 + 1),
        (0.5, 1.5),
        (False, True),
        ((0, 9), (1, 2)),
        (1, "one"),
        (np.uint64(0), np.uint64(3)),
        (np.datetime64("2020-01-01"), np.datetime64("2021-01-01")),
    ],
    ids=repr,
)
def test_labels_of_any_type_come_back_and_a_tie_goes_to_the_smallest(small, large):
    labels = [large, small, small, large]
    assert fk.knn_classify(LINE, labels, LINE, 1).tolist() == labels
    assert fk.knn_classify(LINE, labels, LINE, 4).tolist() == [small] * 4


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_a_series_is_read_by_position(dtype):
    labels = pd.Series(list("abca"), index=[3, 2, 1, 0], dtype=dtype)
    assert fk.knn_classify(LINE, labels, LINE, 1).tolist() == list("abca")


@pytest.mark.parametrize("scale", [1e-320, 1e300])
def test_distance_weights_survive_extreme_distances(scale):
    assert fk.knn_regress([[scale], [3 * scale]], [0, 4], [[0.0]], 2, "distance") == pytest.approx(1)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_a_mean_that_fits_does_not_overflow(weights):
    assert fk.knn_regress(LINE, [1e308] * 4, [[1.25]], 4, weights) == pytest.approx(1e308)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_no_queries(weights):
    assert fk.knn_classify(LINE, list("abca"), np.empty((0, 1)), 2, weights).shape == (0,)
    assert fk.knn_regress(LINE, np.ones((4, 3)), np.empty((0, 1)), 2, weights).shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "y", "options", "message"),
    [
        (fk.knn_classify, [0, 1, 0], {}, "y must have one label for each of the 4 rows"),
        (fk.knn_classify, [[0], [1, 2], [0], [1]], {}, "y must have one label"),
        (fk.knn_classify, [0, 1, np.nan, 0], {}, "y has a missing label in row 2"),
        (fk.knn_classify, ["a", None, "b", "a"], {}, "y has a missing label in row 1"),
        (fk.knn_classify, pd.array(["a", "b", "a", None], "string"), {}, "y has a missing label in row 3"),
        (fk.knn_classify, np.ma.masked_equal([0, 1, 2, 0], 2), {}, "y has masked"),
        (fk.knn_classify, [0, 1, 0, 1], {"weights": "nearest"}, "weights must be one of 'uniform', 'distance'"),
        (fk.knn_classify, [0, 1, 0, 1], {"weights": "distance", "metric": "inner_product"}, "negative"),
        (fk.knn_regress, [0, 1, 0], {}, "y must have one target"),
        (fk.knn_regress, [0, np.inf, 0, 1], {}, "y has infinity in row 1"),
    ],
)
def test_refusals(call, y, options, message):
    with pytest.raises(ValueError, match=message):
        call(LINE, y, LINE, 2, **options)


@pytest.mark.parametrize("queries", [2, 400])
@pytest.mark.parametrize("dtype", ["U", "S", ">U12", object])
def test_many_text_labels(dtype, queries):
    random = np.random.default_rng(0)
    X, asked, codes = random.random((900, 2)), random.random((queries, 2)), random.integers(150, size=900)
    names = np.array([f"class {code:03}" for code in range(150)]).astype(dtype)
    assert fk.knn_classify(X, names[codes], asked).tolist() == names[fk.knn_classify(X, codes, asked)].tolist()
