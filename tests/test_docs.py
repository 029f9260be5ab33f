"""Every example in the manual and in the docstrings runs."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import nearkin

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
    if BLOCK.search(page.read_text(encoding="utf-8"))
]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(nearkin.__path__, "nearkin.")
    if not module.name.endswith("__main__")
]


@pytest.fixture(autouse=True)
def in_a_temporary_folder_without_a_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # The padding makes a traceback give the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(page), "exec"), namespace)


def test_the_tutorial_is_among_the_pages():
    assert ROOT / "docs" / "tutorial.md" in PAGES


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    module = importlib.import_module(name)
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    assert doctest.testmod(module, optionflags=flags).failed == 0
