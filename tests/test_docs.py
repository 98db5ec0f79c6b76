"""The code in the manual runs: every ```python block, and the examples in the docstrings.

A page's blocks run in order and share their names. A block that cannot run here is fenced as ```py.
"""

import doctest
import importlib
import pkgutil
import re
import sys
import types
from pathlib import Path

import pytest

import fastknn

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]
PACKAGE = Path(fastknn.__file__).parent
PUBLIC = [module.name for module in pkgutil.iter_modules([str(PACKAGE)]) if not module.name.startswith("_")]


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """Keep the files, windows and thread count of one page from the tests that follow."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    threads = fastknn.get_num_threads()
    yield
    fastknn.set_num_threads(threads)
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, monkeypatch):
    text, module = page.read_text("utf-8"), types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)  # So that what a page defines can be pickled.
    for block in BLOCK.finditer(text):
        code = re.sub(rf"^{block[1]}", "", block[2], flags=re.MULTILINE)
        lines_above = "\n" * text.count("\n", 0, block.start(2))  # A traceback then shows the page's own line.
        exec(compile(lines_above + code, str(page), "exec"), vars(module))


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_examples(name):
    modules = [importlib.import_module(f"fastknn.{name}")]
    inner = pkgutil.walk_packages(getattr(modules[0], "__path__", []), f"fastknn.{name}.")
    for module in modules + [importlib.import_module(each.name) for each in inner]:
        assert not doctest.testmod(module, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS).failed
