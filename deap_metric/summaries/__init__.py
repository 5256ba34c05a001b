"""Linguistic summaries of a table: sentences such as "most heavy cars have low mpg".

A sentence has the form "Q of the R rows are S": a quantifier, a filter and a summarizer.

References
----------
R. R. Yager (1982). A new approach to the summarization of data. Information Sciences 28.
J. Kacprzyk and S. Zadrożny (2005). Linguistic database summaries and their protoforms.
Information Sciences 173.
González Muro (2012), the thesis whose system this package builds.
"""

from deap_metric.lazy import import_on_use

# Imported on first use: the command's help needs only the options, and ipywidgets is an extra.
_NAMES = {
    "results.queries": ["query"],
    "results.statements": ["Statement"],
    "results.summary": ["Summary"],
    "search.genetic": ["make_fitness", "make_toolbox"],
    "search.methods": ["summarize"],
    "vocabulary.files": ["read_vocabulary", "write_vocabulary"],
    "vocabulary.memberships": ["make_vocabulary"],
    "vocabulary.model": ["Quantifier", "Variable", "Vocabulary"],
    "vocabulary.terms": ["Term"],
    "workbench.bench": ["Workbench"],
}

__getattr__, __dir__ = import_on_use(__name__, _NAMES, {"plot": "results.plot"})
__all__ = [name for name in __dir__() if name != "Workbench"]
