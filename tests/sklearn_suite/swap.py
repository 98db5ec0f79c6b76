"""A pytest plugin that puts our estimators in scikit-learn's place, and expects the failures that the docs list."""

import fnmatch
import re
from pathlib import Path

import pytest
from sklearn import cluster, neighbors

from fastknn import estimators

PAGE = Path(__file__).parents[2] / "docs" / "scikit-learn.md"


def pytest_configure():
    for module in (cluster, neighbors):
        for name in set(estimators.__all__) & set(module.__all__):
            setattr(module, name, getattr(estimators, name))
    # These functions of scikit-learn's build an estimator, so their tests reach ours too.
    neighbors._graph.NearestNeighbors = estimators.NearestNeighbors
    cluster._kmeans.KMeans = estimators.KMeans


def pytest_collection_modifyitems(items):
    listed = re.findall(r"^\| `(test_\S+)` \| (.+) \|$", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    for item in items:
        for pattern, reason in listed:
            if item.originalname == pattern or fnmatch.fnmatchcase(item.name, pattern.replace("[", "[[]")):
                item.add_marker(pytest.mark.xfail(reason=reason))
