import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import deap_metric

PACKAGE = Path(deap_metric.__file__).parent
LAYERS = [
    {"wording", "lazy", "__version__"},
    {"errors"},
    {"checks"},
    {"datasets", "parallel"},
    {"storage"},
    {"kernels"},
    {"evolution"},
    {"reporting"},
    {"io"},
    {"metric", "summaries"},
    {"cli"},
    {"__main__", "__init__"},
]
HEIGHTS = {part: height for height, parts in enumerate(LAYERS) for part in parts}


def imports(path):
    """Yield the full name of everything that a file imports, even inside functions."""
    home = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), home)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        importer = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for name in imports(path):
            package, _, rest = name.partition(".")
            imported = rest.partition(".")[0] or "__init__"
            if package == "deap_metric" and imported != importer:
                upward += [(path.name, name)] * (HEIGHTS[imported] >= HEIGHTS[importer])
    assert upward == []


def test_modules_import_each_other_in_no_circle():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)}
        & paths.keys() - {module}
        for module, path in paths.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)


def test_every_library_that_is_imported_is_declared():
    used = {name.split(".")[0] for path in PACKAGE.rglob("*.py") for name in imports(path)}
    declared = (PACKAGE.parent / "setup.cfg").read_text("utf-8").lower().replace("-", "_")
    libraries = used - sys.stdlib_module_names - {"deap_metric"}
    assert [
        name
        for name in libraries
        if name.replace("sklearn", "scikit_learn").lower() not in declared
    ] == []


def test_kernels_know_nothing_of_deap_pandas_or_scikit_learn():
    used = {
        name.split(".")[0] for path in PACKAGE.glob("kernels/**/*.py") for name in imports(path)
    }
    assert not used & {"deap", "pandas", "sklearn"}


def test_importing_the_package_and_its_command_loads_nothing_heavy():
    script = "import sys, deap_metric.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "pandas", "sklearn", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("name", deap_metric.__all__)
def test_every_public_name_loads_and_is_in_the_reference(name):
    assert getattr(deap_metric, name).__doc__
    assert f"dm.{name}" in (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
