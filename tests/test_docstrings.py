import doctest
from importlib import import_module
from pathlib import Path

import pytest

import deap_metric

PACKAGE = Path(deap_metric.__file__).parent
# Not --doctest-modules, which would import every module, those for a GPU included.
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_print_what_they_say(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.testmod(import_module(name), verbose=False).failed == 0
