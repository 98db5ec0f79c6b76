"""Each script in examples/ is run as a user would run it, in an empty folder, and its result is checked."""

import os
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

datasets = pytest.importorskip("sklearn.datasets")
Image = pytest.importorskip("PIL.Image")
pytest.importorskip("matplotlib")

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def openml(monkeypatch):
    """No test reaches the network."""
    fetch = mock.create_autospec(datasets.fetch_openml, side_effect=OSError("no network"))
    monkeypatch.setattr(datasets, "fetch_openml", fetch)
    return fetch


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run_example


def real_data(name):
    path = Path(os.environ.get("FASTKNN_DATA", ""), name).resolve()
    if not path.exists():
        pytest.skip(f"set FASTKNN_DATA to a folder that holds {name}")
    return path


def number_after(words, output):
    return float(re.search(rf"{words} ([\d.]+)", output)[1])


def assert_wrote_only(name):
    assert os.listdir() == [name]
    with Image.open(name) as picture:
        assert np.asarray(picture.convert("L")).std() > 10


def test_quickstart(run):
    output = run("quickstart")
    assert number_after("Digits:", output) == 882
    assert "which show [0 0 0]" in output
    assert number_after("RMS error", output) < 11.5
    assert not os.listdir()


def test_knn_in_the_plane(run):
    output = run("knn_in_the_plane")
    for metric in ("euclidean", "manhattan"):
        assert f"Squares, {metric}: (7.5, 7.5) is low (low 4, middle 1)" in output
        assert f"Animals, {metric}: (3, 9) is cat (cat 2, dog 2, bird 1)" in output
    assert_wrote_only("knn_in_the_plane.png")


def test_kmeans_of_generated_points_and_the_sample_photograph(run):
    output = run("kmeans_in_the_plane")
    assert re.findall(r"(\d+) around", output) == ["30"] * 5
    assert number_after("colours reduced to", output) == 16
    assert number_after("RMS error", output) < 11.5
    assert_wrote_only("kmeans_in_the_plane.png")


@pytest.fixture
def small_photograph(tmp_path_factory):
    path = tmp_path_factory.mktemp("given") / "greys.png"
    Image.fromarray(np.arange(0, 256, 16, np.uint8).reshape(4, 4)).save(path)
    return path


@pytest.mark.parametrize("header", ["", "x,y"])
def test_kmeans_of_a_users_files(run, small_photograph, header):
    points, csv = [[100 * group, side] for group in range(5) for side in (-1, 1)], small_photograph.with_name("p.csv")
    np.savetxt(csv, points, delimiter=",", header=header, comments="")
    output = run("kmeans_in_the_plane", csv, "--photograph", small_photograph, "--picture", "mine.png")
    assert "10 points in 5 clusters: sum of squared errors 10.0000" in output
    assert "16 colours reduced to 16, RMS error 0.0" in output
    assert_wrote_only("mine.png")


def test_kmeans_of_the_tutorials_points_reaches_the_best_known_error(run, small_photograph):
    output = run("kmeans_in_the_plane", real_data("points.csv"), "--photograph", small_photograph)
    assert number_after("sum of squared errors", output) == pytest.approx(31460.7488, abs=1e-3)


def accuracies(output):
    """Return each method's mean accuracy on raw and on standardised features."""
    rows = re.findall(r"^(.+?) +\d\d +([\d.]+) ± [\d.]+ +([\d.]+) ±", output, re.MULTILINE)
    assert len(rows) == 10
    return {method: (float(raw), float(standardised)) for method, raw, standardised in rows}


def test_wheat_from_openml(run, openml):
    X, y = datasets.make_blobs(210, 7, centers=3, cluster_std=0.3, random_state=0)
    openml.side_effect, openml.return_value = None, (X, (y + 1).astype(str).astype(object))
    assert set(accuracies(run("wheat_varieties", "--splits", 2)).values()) == {(100, 100)}
    assert openml.call_args.args == ("seeds",)
    assert_wrote_only("wheat_varieties.png")


def test_wheat_agrees_with_scikit_learn_alone(run):
    from sklearn import model_selection, neighbors, pipeline, preprocessing, svm

    path = real_data("seeds_dataset.txt")
    found, table = accuracies(run("wheat_varieties", path, "--splits", 5)), np.loadtxt(path)
    splits = model_selection.ShuffleSplit(5, test_size=50, random_state=0)
    for method, model in {"kNN, k=5": neighbors.KNeighborsClassifier(5), "SVM, RBF": svm.SVC()}.items():
        models = model, pipeline.make_pipeline(preprocessing.StandardScaler(), model)
        scores = [model_selection.cross_val_score(each, table[:, :7], table[:, 7], cv=splits) for each in models]
        assert found[method] == pytest.approx(100 * np.mean(scores, axis=1), abs=0.051)
    assert all(85 < accuracy < 98 for pair in found.values() for accuracy in pair)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("wheat_varieties", [], "give the path of seeds_dataset.txt"),
        ("wheat_varieties", ["three.csv"], "cannot read three.csv"),
        ("wheat_varieties", ["--splits", 0], "at least 1"),
        ("kmeans_in_the_plane", ["absent.csv"], "absent.csv not found"),
        ("kmeans_in_the_plane", ["three.csv"], "must have 2 columns"),
    ],
)
def test_bad_arguments_get_a_message(run, capsys, name, arguments, message):
    Path("three.csv").write_text("1,2,3\n4,5,6\n")
    with pytest.raises(SystemExit):
        run(name, *arguments)
    assert message in capsys.readouterr().err
