import base64
import io
import re
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

from deap_metric.reporting import pages

AWKWARD = ["<script>", "=1+1", "_x", "$x_1$", r"$\nope$", r"a\$b", "R&D", "温度"]


def drawn_text(figure):
    html = pages.inline_figure(figure, "caption")
    svg = ElementTree.fromstring(base64.b64decode(re.search(r'base64,([^"]+)', html)[1]))
    return [node.text.lstrip("\u200b") for node in svg.findall(".//{*}text")]


@pytest.mark.filterwarnings("error")
def test_labels_are_drawn_as_typed_even_in_a_legend():
    ax = Figure().subplots()
    for label in [*AWKWARD, "bell\a"]:
        ax.plot([0, 1], label=pages.plain(label))
    ax.legend()
    assert {*AWKWARD, "bell "} <= set(drawn_text(ax.figure))


def test_long_labels_keep_both_ends():
    assert pages.plain("first_" + "x" * 1000 + "_last", 12) == "first_…_last"


def test_a_page_escapes_its_values_and_loads_nothing():
    page = pages.render("reporting/page.html", title="<script>alert(1)</script>")
    assert "<h1>&lt;script&gt;alert(1)&lt;/script&gt;</h1>" in page
    assert not re.search(r"<script|<link|https?://", page)


def test_a_caption_cannot_leave_its_attribute():
    html = pages.inline_figure(Figure(), '"><script>')
    assert "<script>" not in html
    assert 'alt="&#34;&gt;&lt;script&gt;"' in html


def test_a_control_code_is_spelled_out_and_arabic_leaves_a_range_in_order():
    page = pages.render("reporting/page.html", title="\x1b[2J درجة الحرارة 10 to 20", lang="es")
    assert "<h1>\\x1b[2J \u2068درجة الحرارة\u2069 10 to 20</h1>" in page
    assert '<html lang="es">' in page


def test_names_that_shortening_makes_alike_are_numbered():
    names = [f"Aspect ratio of the {part} plate (percent)" for part in ("upper", "lower")]
    first, second, short = pages.distinct_labels([*names, "mass"], 26)
    assert (first[:3], second[:3], short) == ("1: ", "2: ", "mass")


@pytest.mark.filterwarnings("error")
def test_chinese_is_drawn_in_a_font_that_has_it():
    if pages._font_with("温") is None:
        pytest.skip("needs a Chinese font")
    ax = Figure().subplots()
    pages.with_fonts(lambda: ax.set_yticks([0, 1], ["温度", "b"]) and ax)()
    ax.figure.savefig(io.BytesIO(), format="png")  # A missing glyph is a warning.
