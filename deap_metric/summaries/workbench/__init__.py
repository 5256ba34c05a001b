"""The thesis's tool as Jupyter widgets: a table, a fuzzy model, a run and its results."""

from importlib.util import find_spec

if find_spec("ipywidgets") is None:
    raise ImportError('The workbench needs ipywidgets: pip install ".[notebook]" in a clone.')
