"""Self-contained HTML pages, and what every plot shares: colours, axes and safe labels."""

import base64
import io
import warnings
from functools import cache

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from deap_metric import __version__

# Okabe and Ito's colours for colour-blind readers, dark and light in turn for greyscale.
COLOURS = ("#0072B2", "#E69F00", "#000000", "#56B4E9", "#D55E00", "#009E73", "#CC79A7")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*", "<", ">")
LINE_STYLES = ("-", "--", "-.", ":")


def render(template: str, **context: object) -> str:
    """Fill a template, escaping every value.

    Parameters
    ----------
    template : str
        A path inside the package, such as "metric/report/base.html". A template extends
        "reporting/page.html", fills its ``content`` block, and shows a matplotlib figure as
        ``{{ plot | figure("What it shows") }}``.
    **context
        The template's values. Every page needs ``title``.
    """
    return _environment().get_template(template).render(version=__version__, **context)


def plain(text: object, width: int = 32) -> str:
    """Turn a user's text into a label that matplotlib draws as it is, `width` long at most."""
    label = "".join(char if char.isprintable() else " " for char in str(text))
    if len(label) > width:
        # Names in one table tend to differ at their ends, so the middle goes.
        tail = (width - 1) // 2
        label = f"{label[: width - 1 - tail]}…{label[len(label) - tail :]}"
    # Legends skip labels that start with "_", so a space of no width goes first.
    guard = "\N{ZERO WIDTH SPACE}" if label.startswith("_") else ""
    return guard + label.replace("$", r"\$")


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return `ax`, or new axes in a pyplot figure of `size` inches, which a notebook shows."""
    if ax is not None:
        return ax
    # Reports pass their own axes, so they never start a window system.
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def inline_figure(figure: Figure, caption: str) -> Markup:
    """Return the HTML of a figure, which needs no other file."""
    svg = io.BytesIO()
    # Text stays text, so the browser's fonts draw the scripts that matplotlib's lack.
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "page"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return Markup(
        '<figure><img alt="{0}" src="data:image/svg+xml;base64,{1}">'
        "<figcaption>{0}</figcaption></figure>"
    ).format(caption, base64.b64encode(svg.getvalue()).decode())


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("deap_metric", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = inline_figure
    return environment
