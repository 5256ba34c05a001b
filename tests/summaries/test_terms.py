import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deap_metric.errors import InputError
from deap_metric.summaries import Quantifier, Term, Vocabulary, make_vocabulary
from deap_metric.summaries.vocabulary.partition import numeric_variable


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (Term("trapezoid", 0, 2, 3, 5), [0, 0.5, 1, 1, 0.5]),
        (Term("triangle", 0, 0, 4), [1, 0.75, 0.5, 0.25, 0]),
        (Term("isosceles", 2, 2), [0, 0.5, 1, 0.5, 0]),
        (Term("slope", 1, 0.5), [0, 0, 0.5, 1, 1]),
        (Term("slope", 3, -0.5), [1, 1, 0.5, 0, 0]),
        (Term("rectangle", 1, 3), [0, 1, 1, 1, 0]),
        (Term("singleton", 2), [0, 0, 1, 0, 0]),
        (Term("falling", 1, 3), [1, 1, 0.5, 0, 0]),
        (Term("bell", 2, 2), [math.exp(-(((x - 2) / 2) ** 2)) for x in range(5)]),
        (Term("sigma", 2, -3), [1 / (1 + math.exp((2 - x) / -3)) for x in range(5)]),
    ],
    ids=str,
)
def test_shapes_follow_their_formulas_and_give_a_missing_value_nothing(term, expected):
    assert term([0, 1, 2, 3, 4, np.nan]) == pytest.approx([*expected, 0])
    assert Term.parse(str(term)) == term
    grid = np.linspace(-1, 6, 7001)
    start, stop = np.clip(term.interval(0.3), -1, 6)
    above = term(grid) > (0.3 if term.has_tails else 0)
    assert 7 * above.mean() == pytest.approx(stop - start, abs=0.01)


@pytest.mark.parametrize(
    "text", ["triangle(3, 2, 1)", "bell(0, 0)", "rising(1)", "rising(NaN, 1)", "cone(1)", "low", ""]
)
def test_a_malformed_term_is_refused(text):
    with pytest.raises(InputError):
        Term.parse(text)


def test_most_is_the_thesis_s_and_absolute_quantifiers_count_rows():
    most = Vocabulary().quantifiers["most"]
    assert most([3, 5, 8, 0], [10, 10, 10, 0]) == pytest.approx([0, 0.4, 1, 0])
    assert Quantifier(Term("triangle", 3, 5, 7), absolute=True)(4, 1000) == 0.5


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.dictionaries(
        st.floats(-(2.0**40), 2.0**40, width=32), st.integers(1, 300), min_size=1, max_size=30
    ),
    st.integers(2, 7),
)
def test_made_terms_share_out_every_value_and_none_is_empty(counts, terms):
    values = np.repeat(list(counts), list(counts.values()))
    degrees = np.array([term(values) for term in numeric_variable(values, terms).terms.values()])
    assert degrees.sum(axis=0) == pytest.approx(1)
    assert degrees.max(axis=1).min() > 0.9


def test_skew_does_not_unbalance_the_terms():
    values = np.random.default_rng(0).lognormal(0, 2, 3000)
    shares = [term(values).mean() for term in numeric_variable(values, 3).terms.values()]
    assert shares == pytest.approx([1 / 3] * 3, abs=0.03)


def test_a_heavy_tie_gets_a_term_of_its_own():
    tied = numeric_variable(np.r_[np.linspace(1, 9, 90), [10] * 820, np.linspace(11, 30, 90)], 3)
    assert [tied.terms[name](x) for name, x in [("low", 2), ("medium", 10), ("high", 29)]] == [
        1
    ] * 3
    zeros = numeric_variable(np.r_[[0] * 700, np.linspace(1, 9, 300)], 3)
    assert list(zeros.terms) == ["zero", "low", "high"]
    assert zeros.terms["zero"]([0, 1]).tolist() == [1, 0]


def test_each_kind_of_column_gets_suitable_terms_or_none():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": range(90),
            "name": [f"n{i}" for i in range(90)],
            "day": pd.date_range("2020", periods=90),
            "constant": 1.5,
            "empty": np.nan,
            "doors": pd.array([2, 4, None] * 30, "Int64"),
            "flag": [True, False] * 45,
            "tags": [["a"], ["b"]] * 45,
            "class": np.arange(90) % 6,
            "wait": pd.to_timedelta(rng.random(90), "h"),
        }
    )
    assert {name: list(v.terms) for name, v in make_vocabulary(frame).variables.items()} == {
        "doors": ["2", "4"],
        "flag": ["False", "True"],
        "tags": ["['a']", "['b']"],
        "class": list("012345"),
        "wait": ["low", "medium", "high"],
    }


@pytest.mark.parametrize("share", [0.08, 0.2, 0.5, 0.85])
@pytest.mark.parametrize("terms", [2, 3, 5])
@pytest.mark.parametrize("strays", [[], [4.0, 5.5]])
def test_no_term_reaches_across_a_gap(share, terms, strays):
    rng = np.random.default_rng(0)
    below, above = (
        rng.uniform(2, 2.5, int(1000 * share)),
        rng.normal(10, 0.8, int(1000 - 1000 * share)),
    )
    made = numeric_variable(np.r_[below, strays, above].round(2), terms).terms
    assert len(made) == terms
    assert not any(term(below).max() > 0.1 < term(above).max() for term in made.values())


@pytest.mark.parametrize("rows", [20, 60, 500])
def test_a_long_tail_or_a_small_sample_has_no_gap(rows):
    for values in np.random.default_rng(0).lognormal(0, 1.5, (50, rows)):
        assert numeric_variable(values, 3) == numeric_variable(values, 3, gaps=False)


def test_numbers_are_read_as_people_type_them():
    assert Term.parse("falling(.5, +25.)") == Term("falling", 0.5, 25)
