"""The thesis's tool as Jupyter widgets: a table, a fuzzy model, a run and its results."""

from importlib.util import find_spec

if find_spec("anywidget") is None:
    raise ImportError('The workbench needs its widgets: pip install ".[notebook]" in a clone.')
