"""scikit-learn's own checks, and the libraries that take its estimators."""

import inspect
import subprocess
import sys
from unittest import SkipTest

import pytest
from imblearn import over_sampling, under_sampling
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import base, cluster, datasets, manifold, model_selection, neighbors, pipeline, preprocessing
from sklearn.utils import estimator_checks

import fastknn as fk
from fastknn import estimators

X, y = datasets.make_blobs([70, 35, 15], n_features=4, cluster_std=4.0, random_state=0)


def original(name):
    name = name.removesuffix("CV")
    return getattr(cluster if "KMeans" in name else neighbors, name)


def failure(check, estimator):
    try:
        check(estimator)
    except SkipTest:
        return None
    except Exception as error:
        return error
    return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_check_estimator_passes_wherever_the_original_does(name):
    checks = estimator_checks.estimator_checks_generator(getattr(fk, name)())
    failed = [(check, error) for estimator, check in checks if (error := failure(check, estimator))]
    assert [(check, error) for check, error in failed if not failure(check, original(name)())] == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_column_names_are_checked(name):
    estimator_checks.check_dataframe_column_names_consistency(name, getattr(fk, name)())


@pytest.mark.parametrize("name", [name for name in estimators.__all__ if not name.endswith("CV")])
def test_each_is_a_subclass_with_the_same_arguments_and_defaults(name):
    ours, theirs = (
        [(each.name, each.kind, each.default) for each in inspect.signature(kind).parameters.values()]
        for kind in (getattr(fk, name), original(name))
    )
    assert issubclass(getattr(fk, name), original(name))
    assert [parameter for parameter in ours if parameter[0] != "refine"] == theirs


def test_scikit_learn_is_imported_on_first_use():
    program = (
        "import sys, fastknn; from fastknn import *; assert not hasattr(fastknn, 'Other');"
        "print('sklearn' in sys.modules); from fastknn import KMeans; print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "True"]


def test_grid_search_over_a_pipeline_in_two_processes():
    def scores(library, n_jobs):
        steps = pipeline.make_pipeline(preprocessing.StandardScaler(), library.KNeighborsClassifier())
        grid = {"kneighborsclassifier__n_neighbors": [1, 5], "kneighborsclassifier__weights": ["uniform", "distance"]}
        return model_selection.GridSearchCV(steps, grid, cv=3, n_jobs=n_jobs).fit(X, y).cv_results_["mean_test_score"]

    assert_array_equal(scores(fk, 2), scores(neighbors, None))


def test_dbscan_on_a_radius_graph():
    graph = fk.RadiusNeighborsTransformer(radius=4.0).fit_transform(X)
    expected = cluster.DBSCAN(4.0).fit_predict(X)
    assert len(set(expected)) > 2
    assert_array_equal(cluster.DBSCAN(4.0, metric="precomputed").fit_predict(graph), expected)


def test_local_outlier_factor_on_a_graph():
    graph = fk.KNeighborsTransformer(n_neighbors=10).fit_transform(X)
    ours, theirs = neighbors.LocalOutlierFactor(10, metric="precomputed"), neighbors.LocalOutlierFactor(10)
    assert_allclose(ours.fit(graph).negative_outlier_factor_, theirs.fit(X).negative_outlier_factor_)


def test_tsne_and_isomap_on_a_graph():
    graph = fk.KNeighborsTransformer(n_neighbors=30).fit_transform(X)
    tsne = manifold.TSNE(perplexity=9, metric="precomputed", init="random", max_iter=300, random_state=0)
    assert manifold.trustworthiness(X, tsne.fit_transform(graph)) > 0.85
    ours, theirs = manifold.Isomap(n_neighbors=30, metric="precomputed"), manifold.Isomap(n_neighbors=30)
    assert_allclose(ours.fit_transform(graph), theirs.fit_transform(X), atol=1e-8)


@pytest.mark.parametrize(
    "sampler",
    [
        lambda library: over_sampling.SMOTE(k_neighbors=library.NearestNeighbors(n_neighbors=4), random_state=0),
        lambda library: under_sampling.EditedNearestNeighbours(n_neighbors=library.NearestNeighbors(n_neighbors=4)),
        lambda library: under_sampling.OneSidedSelection(n_neighbors=library.KNeighborsClassifier(1), random_state=0),
        lambda library: under_sampling.CondensedNearestNeighbour(
            n_neighbors=library.KNeighborsClassifier(1), random_state=0
        ),
    ],
)
def test_imbalanced_learn_resamples_alike(sampler):
    ours, theirs = (base.clone(sampler(library)).fit_resample(X, y) for library in (fk, neighbors))
    assert_allclose(ours[0], theirs[0])
    assert_array_equal(ours[1], theirs[1])
