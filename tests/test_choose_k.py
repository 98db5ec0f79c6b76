"""choose_k, and the estimators that wrap it."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection, neighbors
from sklearn.metrics import r2_score

import fastknn as fk

KS = [7, 1, 2, 4, 12]
WEIGHTS = ["uniform", "distance"]


def noisy_classes(tied=False):
    random = np.random.default_rng(0)
    X = random.integers(0, 4, (120, 3)).astype(float) if tied else random.normal(size=(120, 3))
    return X, np.array(["ant", "bee", "cat"])[(X[:, 0] + random.normal(size=120)).round().astype(int) % 3]


def noisy_targets(outputs=()):
    X = noisy_classes()[0]
    return X, (X[:, 0] + np.random.default_rng(1).normal(size=(*outputs, len(X)))).T


def grid_search(estimator, X, y, cv, ks=KS):
    return model_selection.GridSearchCV(estimator, {"n_neighbors": ks}, cv=cv, refit=False).fit(X, y)


@pytest.mark.kernel
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("tied", [False, True])
def test_leave_one_out_accuracy_is_that_of_refitting_without_each_row(weights, tied):
    X, y = noisy_classes(tied)
    expected = [
        np.mean([fk.knn_classify(np.delete(X, i, 0), np.delete(y, i), X[i], k, weights) == y[i] for i in range(120)])
        for k in KS
    ]
    choice = fk.choose_k(X, y, KS, weights=weights)
    assert_array_equal(choice.scores, expected)
    assert_array_equal(choice.ks, KS)
    assert choice.best_k == KS[np.argmax(expected)]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_leave_one_out_r2_scores_all_predictions_together(weights, outputs):
    X, y = noisy_targets(outputs)
    expected = [r2_score(y, neighbors.KNeighborsRegressor(k, weights=weights).fit(X, y).predict(None)) for k in KS]
    assert_allclose(fk.choose_k(X, y, KS, "regression", weights=weights).scores, expected, atol=1e-12)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("cv", [3, model_selection.ShuffleSplit(3, random_state=0)])
@pytest.mark.parametrize(
    ("task", "estimator", "data"),
    [
        ("classification", neighbors.KNeighborsClassifier, noisy_classes()),
        ("classification", fk.KNeighborsClassifier, noisy_classes(tied=True)),
        ("regression", neighbors.KNeighborsRegressor, noisy_targets()),
    ],
)
def test_folds_give_the_scores_of_grid_search(task, estimator, data, cv, weights):
    search = grid_search(estimator(weights=weights), *data, cv)
    choice = fk.choose_k(*data, KS, task, cv, weights)
    assert_allclose(choice.scores, search.cv_results_["mean_test_score"], atol=1e-12)
    assert choice.best_k == search.best_params_["n_neighbors"]


def test_folds_may_be_masks_or_a_generator_and_the_metric_takes_parameters():
    X, y = noisy_classes()
    masks = [(np.arange(120) % 3 != part, np.arange(120) % 3 == part) for part in range(3)]
    folds = [tuple(map(np.flatnonzero, fold)) for fold in masks]
    expected = grid_search(neighbors.KNeighborsClassifier(p=1), X, y, folds).cv_results_["mean_test_score"]
    for cv in (masks, iter(folds)):
        assert_array_equal(fk.choose_k(X, y, KS, cv=cv, metric="minkowski", p=1).scores, expected)


def test_the_default_stops_at_30_or_at_the_training_rows():
    X, y = noisy_classes()
    assert fk.choose_k(X, y).ks.tolist() == list(range(1, 31))
    assert fk.choose_k(X[:6], y[:6]).ks.tolist() == [1, 2, 3, 4, 5]


def test_r2_survives_constant_and_offset_targets():
    X, y = noisy_targets()
    assert_array_equal(fk.choose_k(X, np.full(120, 0.1), KS, "regression").scores, 1.0)
    plain, offset = (fk.choose_k(X, y + shift, KS, "regression").scores for shift in (0, 1e9))
    assert_allclose(offset, plain, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"ks": []}, ValueError, "ks is empty"),
        ({"ks": 5}, TypeError, "ks must list"),
        ({"ks": [0]}, ValueError, "at least 1"),
        ({"ks": [1.5]}, TypeError, "integer"),
        ({"ks": [120]}, ValueError, "up to 120.*only 119"),
        ({"task": "ranking"}, ValueError, "task must be"),
        ({"weights": "rank"}, ValueError, "weights must be"),
        ({"cv": 1}, ValueError, "cv must be at least 2"),
        ({"cv": "five"}, TypeError, "cv must be"),
        ({"cv": []}, ValueError, "no folds"),
        ({"cv": [0, 1]}, ValueError, "must be a pair"),
        ({"cv": [([0, 1], [])]}, ValueError, "at least 1 test"),
        ({"cv": [([0, 500], [2])]}, ValueError, "training rows of fold 0"),
        ({"cv": [([0, 1], [2])], "task": "regression", "y": np.arange(120)}, ValueError, "at least 2 test"),
        ({"y": [0, 1]}, ValueError, "one label for each"),
        ({"X": [[0.0], [1.0], [np.nan]], "y": [0, 1, 0]}, ValueError, "X has NaN in row 2"),
        ({"X": [[0.0]], "y": [0]}, ValueError, "at least 2 rows"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    X, y = noisy_classes()
    with pytest.raises(error, match=message):
        fk.choose_k(**{"X": X, "y": y} | arguments)


def test_only_a_number_of_folds_needs_scikit_learn():
    program = """
import sys
sys.modules["sklearn"] = None
from fastknn import *
import fastknn
X, y = [[0.0], [1.0], [8.0], [9.0]], [0, 0, 1, 1]
print(choose_k(X, y).best_k, choose_k(X, y, cv=[([0, 2], [1, 3])]).best_k)
for needs_it in (lambda: choose_k(X, y, cv=2), lambda: fastknn.KMeans):
    try:
        needs_it()
    except ImportError as error:
        print(error)
"""
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert lines.startswith("1 1\n")
    assert lines.count('pip install ".[sklearn]"') == 2


@pytest.mark.parametrize(
    ("tuned", "plain", "data"),
    [
        (fk.KNeighborsClassifierCV, fk.KNeighborsClassifier, noisy_classes()),
        (fk.KNeighborsRegressorCV, fk.KNeighborsRegressor, noisy_targets((2,))),
    ],
)
def test_cv_estimators_predict_with_the_best_k(tuned, plain, data):
    X, y = data
    options = {"weights": "distance", "p": 1}
    model, search = tuned(KS, cv=3, **options).fit(X, y), grid_search(plain(**options), X, y, 3)
    assert model.n_neighbors_ == search.best_params_["n_neighbors"]
    assert model.best_score_ == pytest.approx(search.best_score_)
    assert_array_equal(model.ks_, KS)
    assert_allclose(model.scores_, search.cv_results_["mean_test_score"], atol=1e-12)
    assert_array_equal(model.predict(X + 0.3), plain(model.n_neighbors_, **options).fit(X, y).predict(X + 0.3))


def test_cv_estimators_refuse_what_choose_k_cannot_search():
    X, y = noisy_classes()
    with pytest.raises(TypeError, match="no sparse X"):
        fk.KNeighborsClassifierCV().fit(sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="precomputed"):
        fk.KNeighborsClassifierCV(metric="precomputed").fit(X, y)


def test_letter_scores_equal_those_of_fitting_each_k(data_folder):
    with np.load(data_folder / "letter.npz") as letter:
        X, y = letter["X"], letter["y"]
    search = grid_search(fk.KNeighborsClassifier(), X, y, 5, [1, 4, 30])
    assert_array_equal(fk.choose_k(X, y, cv=5).scores[[0, 3, 29]], search.cv_results_["mean_test_score"])
