from importlib.metadata import version

import pytest
import threadpoolctl

import fastknn as fk
from fastknn._runtime import cpu

from .timing import HEADER, summary

_PACKAGES = ("numba", "numpy", "scipy", "scikit-learn", "scikit-learn-intelex", "faiss-cpu", "pykdtree")
_outcomes = {}


@pytest.fixture
def outcomes():
    return _outcomes


def pytest_configure(config):
    config.option.benchmark_quiet = True  # Its own table knows nothing of the peers.


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write(f"{cpu.NAME}, {fk.get_num_threads()} threads; " + ", ".join(f"{name} {version(name)}" for name in _PACKAGES))
    blas = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
    write("BLAS: " + ", ".join(f"{each['prefix']} {each['version']} {each.get('architecture')}" for each in blas))
    for group, rows in _outcomes.items():
        write(f"\n### {group}\n\n{summary(rows.values())}\n\n{HEADER}")
        for name, outcome in rows.items():
            write(outcome.row(name))
