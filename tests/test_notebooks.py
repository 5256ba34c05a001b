import nbformat
import pytest

from experiments.run_notebooks import NOTEBOOKS, execute


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_outputs_and_runs_to_a_figure(path):
    assert outputs(nbformat.read(path, as_version=4))
    assert any("image/png" in output.get("data", {}) for output in outputs(execute(path)))
