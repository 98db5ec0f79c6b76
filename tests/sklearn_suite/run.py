"""Run the installed scikit-learn's tests of neighbours and k-means on our estimators. Arguments go to pytest."""

import os
import sys

import pytest

MODULES = ["sklearn.neighbors.tests.test_neighbors", "sklearn.cluster.tests.test_k_means"]

if __name__ == "__main__":
    os.environ.setdefault("SKLEARN_RUN_FLOAT32_TESTS", "1")
    # An empty configuration: this project's would not suit another's tests.
    options = ["-c", os.devnull, "-p", "swap", "-p", "no:cacheprovider", "-q"]
    sys.exit(pytest.main([*options, "--pyargs", *MODULES, *sys.argv[1:]]))
