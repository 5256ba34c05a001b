"""Execute every notebook in notebooks/, and store its fresh outputs in place."""

import os
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def execute(path: Path) -> nbformat.NotebookNode:
    """Run a notebook in an empty folder, and return it with its outputs."""
    notebook = nbformat.read(path, as_version=4)
    # A backend chosen outside would keep the figures out of the notebook.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
        client.store_widget_state = False
        client.execute(cwd=folder, env=environment)
    # A widget works only with its kernel, so its plain text is all that is stored.
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    return notebook


if __name__ == "__main__":
    for path in NOTEBOOKS:
        print(path.name, flush=True)
        nbformat.write(execute(path), path)
