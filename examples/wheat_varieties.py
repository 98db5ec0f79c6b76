"""Tell three varieties of wheat apart: nearest neighbours against logistic regression, SVMs and their votes.

Data: "Seeds", by M. Charytanowicz, J. Niewczas, P. Kulczycki, P. A. Kowalski, S. Łukasik and S. Żak (2010), UCI Machine
Learning Repository, doi:10.24432/C5H30K, CC BY 4.0. The reported column is from Zeng Yiping (2019),
doi:10.19311/j.cnki.1672-3198.2019.17.101, who used one split.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import fetch_openml
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tqdm import tqdm

import fastknn as fk

KERNELS, FEATURES, TESTED = 210, 7, 50
PLOTTED_KS, PRINTED_KS = range(1, 21), range(2, 6)
REPORTED = {
    "kNN, k=2": 86,
    "kNN, k=3": 84,
    "kNN, k=4": 86,
    "kNN, k=5": 88,
    "logistic regression": 90,
    "SVM, linear": 90,
    "SVM, RBF": 90,
    "plurality vote": 91,
    "weighted vote": 91,
    "probability vote": 91,
}
Results = dict[str, np.ndarray]  # For each method, its accuracy in per cent on every split.


def load(path: Path | None) -> tuple[np.ndarray, np.ndarray]:
    if path is None:
        table = np.column_stack(fetch_openml("seeds", version=1, return_X_y=True, as_frame=False, parser="liac-arff"))
    else:
        table = np.loadtxt(path, ndmin=2)  # Splits on any run of white space, so doubled tabs do no harm.
    if table.shape != (KERNELS, FEATURES + 1):
        raise ValueError(f"expected {KERNELS} rows of {FEATURES} features and a variety, found shape {table.shape}")
    return table[:, :-1].astype(float), table[:, -1].astype(int)


def predictions(X: np.ndarray, y: np.ndarray, unseen: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for k in PLOTTED_KS:
        yield f"kNN, k={k}", fk.knn_classify(X, y, unseen, k=k)

    svms = {
        "SVM, linear": SVC(kernel="linear"),
        "SVM, RBF": SVC(kernel=partial(fk.rbf_kernel, gamma=1 / (FEATURES * X.var()))),  # The gamma of SVC's own "rbf".
    }
    logistic = OneVsRestClassifier(LogisticRegression(max_iter=1000))  # The penalty is L2 by default.
    vote = VotingClassifier([("kNN", fk.KNeighborsClassifier(5)), ("logistic regression", logistic), *svms.items()])
    yield "plurality vote", vote.fit(X, y).predict(unseen)
    for name in ("logistic regression", *svms):
        yield name, vote.classes_[vote.named_estimators_[name].predict(unseen)]

    # Weights are accuracies on the training rows, so the test rows play no part. They settle tied votes.
    codes = np.searchsorted(vote.classes_, y)
    vote.set_params(weights=[voter.score(X, codes) for voter in vote.estimators_])
    yield "weighted vote", vote.predict(unseen)

    with_probabilities = {name: CalibratedClassifierCV(svm, ensemble=False) for name, svm in svms.items()}
    vote.set_params(voting="soft", weights=None, **with_probabilities)
    yield "probability vote", vote.fit(X, y).predict(unseen)


def study(X: np.ndarray, y: np.ndarray, splits: int, standardise: bool) -> Results:
    accuracies: dict[str, list[float]] = {}
    partitions = ShuffleSplit(splits, test_size=TESTED, random_state=0).split(X)
    for train, test in tqdm(partitions, total=splits, unit="split", leave=False, disable=None):
        features = StandardScaler().fit(X[train]).transform(X) if standardise else X
        for method, predicted in predictions(features[train], y[train], features[test]):
            accuracies.setdefault(method, []).append(100 * np.mean(predicted == y[test]))
    return {method: np.array(values) for method, values in accuracies.items()}


def report(studies: dict[str, Results], splits: int) -> None:
    print(
        f"Accuracy in %: mean ± standard deviation over {splits} splits, {KERNELS - TESTED} to train, {TESTED} to test"
    )
    print(f"{'':20}{'reported':>9}", *(f"{name:>14}" for name in studies))
    for method, reported in REPORTED.items():
        cells = (f"{results[method].mean():.1f} ± {results[method].std():.1f}" for results in studies.values())
        print(f"{method:20}{reported:9}", *(f"{cell:>14}" for cell in cells))
    print("The voters are kNN with k=5, logistic regression and both SVMs.")
    print("The paper's one figure for the SVM, and for the vote, is shown beside each variant.")
    for name, results in studies.items():
        print(f"Best on {name} features: {max(REPORTED, key=lambda method: results[method].mean())}")


def draw(studies: dict[str, Results], path: Path) -> None:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    ax = figure.subplots()
    for name, results in studies.items():
        by_k = np.array([results[f"kNN, k={k}"] for k in PLOTTED_KS])
        mean, spread = by_k.mean(axis=1), by_k.std(axis=1)
        ax.plot(PLOTTED_KS, mean, marker="o", markersize=4, label=f"{name}, ± standard deviation")
        ax.fill_between(PLOTTED_KS, mean - spread, mean + spread, alpha=0.15)
    ax.plot(PRINTED_KS, [REPORTED[f"kNN, k={k}"] for k in PRINTED_KS], "kx", label="reported, from one split")
    ax.set(xlabel="neighbours, k", ylabel="accuracy, %", xticks=PLOTTED_KS, title="Wheat varieties by kNN")
    ax.legend(frameon=False, loc="lower right")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="seeds_dataset.txt; by default it is fetched from OpenML")
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--picture", type=Path, default=Path("wheat_varieties.png"), help="the file to write")
    options = parser.parse_args()
    if options.splits < 1:
        parser.error("--splits must be at least 1")
    try:
        X, y = load(options.data)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.data or 'OpenML; give the path of seeds_dataset.txt instead'}: {error}")

    studies = {name: study(X, y, options.splits, name == "standardised") for name in ("raw", "standardised")}
    report(studies, options.splits)
    draw(studies, options.picture)
    print(f"Wrote {options.picture}")


if __name__ == "__main__":
    main()
