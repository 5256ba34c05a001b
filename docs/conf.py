"""The manual as a site. From the root of a clone: sphinx-build -c docs . build/site"""

import re

from sphinx.application import Sphinx

project = html_title = "deap_metric"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_external_toc"]

# The source is the root, so that each link works both in a clone and on the site.
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "notebooks/*.ipynb"]
external_toc_path = "docs/contents.yml"
myst_heading_anchors = 3
nb_execution_mode = "off"
# A widget needs a running kernel, so the site neither shows one nor fetches its scripts.
nb_ipywidgets_js = {}
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]

html_theme = "furo"
html_show_copyright = html_copy_source = False
html_static_path = ["static"]
html_css_files = ["site.css"]
smartquotes = False  # Readers copy the quoted values.
toc_object_entries_show_parents = "hide"

autodoc_default_options = {"exclude-members": "set_fit_request"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
default_role = "literal"
# Types are written in words, such as "matrix", which must not become links to our names.
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]


def escape_markup(*arguments: list[str]) -> None:
    """Keep |M(a − b)| and (n_features_in_,) from being read as a substitution and a link."""
    lines = arguments[-1]
    lines[:] = [re.sub(r"\|(?=M)|_(?=,)", r"\\\g<0>", line) for line in lines]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", escape_markup)
