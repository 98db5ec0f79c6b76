import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics as sklearn_metrics
from support import Plan, R, assert_same, kinds, make_rows, seeds, sizes, thread_counts

import fastknn as fk
from fastknn import _plan
from fastknn._runtime.threads import limit_threads, pairings


@pytest.mark.kernel
@pytest.mark.parametrize(("metric", "dtype"), [("euclidean", "f8"), ("euclidean", "f4"), ("manhattan", "f8")])
@given(data=st.data(), kind=kinds, seed=seeds, count=sizes(150).map(lambda size: size + 2), threads=thread_counts)
def test_silhouettes_are_the_naive_ones_for_any_thread_count(metric, dtype, data, kind, seed, count, threads):
    X = make_rows(kind, seed, count, data.draw(sizes(33)), dtype)
    labels = R(seed).integers(0, data.draw(st.integers(2, min(count - 1, 12))), count)
    labels[:2] = 0, 1
    with Plan(threads=threads).forced():
        found = fk.silhouette_samples(X, labels, metric=metric)
    np.testing.assert_allclose(found, naive.silhouettes(naive.distances(X, X, metric), labels), atol=1e-11)
    assert_same([fk.silhouette_samples(X, labels, metric=metric)], [found])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("clusters", [2, 700])
@pytest.mark.parametrize(("count", "room"), [(1700, 2**25), (1500, 2**25), (1700, 1000)])
def test_clusters_that_span_several_blocks(metric, clusters, count, room, monkeypatch):
    monkeypatch.setattr(_plan, "BLOCK_BYTES", room)
    X, labels = R(0).normal(size=(count, 16)), R(1).integers(0, clusters, count).astype(str)
    expected = sklearn_metrics.silhouette_samples(
        cdist(X, X, metric) * ~np.eye(count, dtype=bool), labels, metric="precomputed"
    )
    with limit_threads(1):
        found = fk.silhouette_samples(X, labels, metric=metric)
    np.testing.assert_allclose(found, expected, atol=1e-11)
    with limit_threads(3):
        assert_same([fk.silhouette_samples(X, labels, metric=metric)], [found])


@pytest.mark.parametrize("blocks", range(1, 10))
def test_every_pair_of_blocks_meets_once_and_no_block_twice_at_a_time(blocks):
    rounds = list(pairings(blocks))
    assert sorted(tuple(sorted(pair)) for pairs in rounds for pair in pairs) == [
        (one, other) for one in range(blocks) for other in range(one, blocks)
    ]
    assert all(len({block for pair in pairs for block in pair}) == 2 * len(pairs) for pairs in rounds[1:])


@pytest.mark.parametrize("sample_size", [None, 50])
def test_the_score_is_scikit_learns(sample_size):
    X, labels = R(0).normal(size=(200, 4)), R(1).integers(0, 3, 200)
    options = {"sample_size": sample_size, "random_state": 5}
    expected = pytest.approx(sklearn_metrics.silhouette_score(X, labels, **options), abs=1e-9)
    assert fk.silhouette_score(X, labels, **options) == expected
    assert fk.silhouette_score(cdist(X, X), labels, metric="precomputed", **options) == expected


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2], [0, 1]])
def test_labels_that_give_no_silhouette(labels):
    with pytest.raises(ValueError, match="label"):
        fk.silhouette_score(np.eye(3), labels)


def test_the_number_of_clusters_is_found():
    X = np.repeat(20 * np.eye(4), 30, axis=0) + R(0).normal(size=(120, 4))
    choice = fk.choose_n_clusters(X, [6, 1, 4, 2, 4], random_state=0)
    fit = fk.kmeans(X, 4, random_state=0, refine=True)
    assert (choice.best_k, choice.ks.tolist()) == (4, [1, 2, 4, 6])
    assert (choice.inertias[2], choice.silhouettes[2]) == (fit.inertia, fk.silhouette_score(X, fit.labels))
    assert np.isnan(choice.silhouettes[0])


def test_a_sample_that_misses_a_lone_outlier_does_not_end_the_choice():
    X = np.vstack([np.repeat(20 * np.eye(2), 200, axis=0) + R(0).normal(size=(400, 2)), [[1e6, 1e6]]])
    assert fk.choose_n_clusters(X, [2, 3], sample_size=10, random_state=0, refine=False).best_k == 3


@pytest.mark.parametrize("ks", [[], [1], [2, 5]])
def test_numbers_that_cannot_be_scored(ks):
    with pytest.raises(ValueError, match="ks"):
        fk.choose_n_clusters(np.eye(5), ks)
