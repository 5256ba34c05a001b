"""Self-contained HTML pages, and what every plot shares: colours, axes and safe labels."""

import base64
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any, ParamSpec

import jinja2
import matplotlib
from markupsafe import Markup, escape
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text

from deap_metric import __version__
from deap_metric.wording import printable

Arguments = ParamSpec("Arguments")

# Okabe and Ito's colours for colour-blind readers, dark and light in turn for greyscale.
COLOURS = ("#0072B2", "#E69F00", "#000000", "#56B4E9", "#D55E00", "#009E73", "#CC79A7")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*", "<", ">")
LINE_STYLES = ("-", "--", "-.", ":")
# In inches. A phone shrinks a figure to its screen, and at this width the text stays legible.
PHONE_WIDTH = 4.2

# A stretch of Hebrew, Arabic or the like, which would take a number after it for its own.
_LETTERS = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+"
_RIGHT_TO_LEFT = re.compile(f"{_LETTERS}(?:[ \u200c\u200d]+{_LETTERS})*")


def render(template: str, lang: str = "en", **context: object) -> str:
    """Fill a template, passing every value through `page_text`.

    Parameters
    ----------
    template : str
        A path inside the package, such as "metric/report/base.html". A template extends
        "reporting/page.html", fills its ``content`` block, and shows a matplotlib figure as
        ``{{ plot | figure("What it shows") }}``. A name that stands alone takes ``| name``.
    lang : str
        The language of the page.
    **context
        The template's values. Every page needs ``title``.
    """
    return _environment().get_template(template).render(version=__version__, lang=lang, **context)


def page_text(text: object) -> Markup:
    """Turn a user's text into HTML that shows it as it is, and leaves the text around it alone."""
    if isinstance(text, Markup):
        return text
    # Unlike <bdi>, these marks also work in a title and in an attribute.
    isolated = "\N{FIRST STRONG ISOLATE}\\g<0>\N{POP DIRECTIONAL ISOLATE}"
    return escape(_RIGHT_TO_LEFT.sub(isolated, printable(text)))


def page_name(name: object) -> Markup:
    """Turn a whole name into HTML that is read in its own direction, numbers and all."""
    return Markup("<bdi>{}</bdi>").format(printable(name))


def plain(text: object, width: int = 32) -> str:
    """Turn a user's text into a label that matplotlib draws as it is, `width` long at most."""
    label = "".join(char if char.isprintable() else " " for char in str(text))
    if len(label) > width:
        # Names in one table tend to differ at their ends, so the middle goes.
        tail = (width - 1) // 2
        label = f"{label[: width - 1 - tail]}…{label[len(label) - tail :]}"
    # Legends skip labels that start with "_", so a space of no width goes first.
    guard = "\N{ZERO WIDTH SPACE}" if label.startswith("_") else ""
    return guard + _RIGHT_TO_LEFT.sub("\\g<0>\N{LEFT-TO-RIGHT MARK}", label).replace("$", r"\$")


def distinct_labels(names: Iterable[object], width: int = 32) -> list[str]:
    """Make `plain` labels, and number from 1 those that shortening has made alike."""
    labels = [plain(name, width) for name in names]
    counts = Counter(labels)
    return [f"{at}: {text}" if counts[text] > 1 else text for at, text in enumerate(labels, 1)]


def with_fonts(plot: Callable[Arguments, Axes]) -> Callable[Arguments, Axes]:
    """Make a plot draw what matplotlib's font lacks, such as Chinese, in a font that has it."""

    @wraps(plot)
    def draw(*arguments: Arguments.args, **options: Arguments.kwargs) -> Axes:
        ax = plot(*arguments, **options)
        for text in ax.findobj(Text):
            if not (label := text.get_text()).isascii():
                fallbacks = filter(None, map(_font_with, label))
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fallbacks])))
        return ax

    return draw


def new_figure(height: float, width: float = PHONE_WIDTH) -> Figure:
    """Return a figure for a page. pyplot does not know it, so it starts no window system."""
    return Figure((width, height), layout="constrained")


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return `ax`, or new axes in a pyplot figure of `size` inches, which a notebook shows."""
    if ax is not None:
        return ax
    # Reports pass their own axes, so they never start a window system.
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def add_legend(
    ax: Axes, handles: list[Any] | None = None, gap: float = 0, **options: Any
) -> Legend:
    """Put a legend where it hides nothing: `gap` to the right, or on a narrow figure, above."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    options |= {"handles": handles, "frameon": False, "alignment": "left"}
    if ax.figure.canvas.figure.get_figwidth() > PHONE_WIDTH:
        return ax.legend(loc="upper left", bbox_to_anchor=(1 + gap, 1), **options)
    columns = 2 if max((len(str(handle.get_label())) for handle in handles), default=0) > 9 else 3
    options |= {"ncols": columns, "fontsize": "small", "columnspacing": 1, "borderpad": 0}
    return ax.legend(loc="lower right", bbox_to_anchor=(1, 1), **options)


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
    ).format(page_text(caption), base64.b64encode(svg.getvalue()).decode())


@cache
def _font_with(char: str) -> str | None:
    """Name an installed font that has a character, unless the default font has it too."""
    default = font_manager.findfont(font_manager.FontProperties())
    if font_manager.get_font(default).get_char_index(ord(char)):
        return None
    # The "Last Resort" font has a box for every character.
    fonts = (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name)
    for font in sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name)):
        if font_manager.get_font(font.fname).get_char_index(ord(char)):
            return font.name
    return None


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("deap_metric", "."),
        autoescape=True,
        finalize=page_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": inline_figure, "name": page_name}
    return environment
