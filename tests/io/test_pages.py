import base64
import re
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

from deap_metric.reporting import pages

AWKWARD = ["<script>", "=1+1", "_x", "$x_1$", r"$\nope$", r"a\$b", "R&D", "温度"]


def drawn_text(figure):
    html = pages._inline_figure(figure, "caption")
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
    html = pages._inline_figure(Figure(), '"><script>')
    assert "<script>" not in html
    assert 'alt="&#34;&gt;&lt;script&gt;"' in html
