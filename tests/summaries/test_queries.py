from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deap_metric.errors import InputError
from deap_metric.summaries import Quantifier, Term, Variable, Vocabulary, query
from deap_metric.summaries.vocabulary.conditions import Compound, Predicate, as_condition

AND = {
    "min": min,
    "prod": lambda a, b: a * b,
    "bounded_prod": lambda a, b: max(0, a + b - 1),
    "drastic_prod": lambda a, b: a if b == 1 else b if a == 1 else 0,
}
OR = {
    "max": max,
    "sum": lambda a, b: 1 - (1 - a) * (1 - b),
    "bounded_sum": lambda a, b: min(1, a + b),
    "drastic_sum": lambda a, b: a if b == 0 else b if a == 0 else 1,
}
# On this vocabulary a cell is its own membership in "high".
PLAIN = Vocabulary({x: Variable({"high": Term("rising", 0, 1)}, (-1, 1)) for x in "abcd"})


def test_measures_match_an_independent_implementation():
    """The expected values are fuzzy-ml's."""
    frame = pd.DataFrame([(1, 0.5), (0.6, 0.4), (0.1, 0.3), (0.9, 0.7)], columns=["x", "y"])
    words = Vocabulary(
        {
            "x": Variable({"s": Term("bell", 0.8, 0.25), "wide": Term("bell", 0.8, 0.4)}),
            "y": Variable({"s": Term("bell", 0.4, 0.25), "r": Term("bell", 0.25, 0.3)}),
        }
    )
    m = query(frame, "x is s and y is s", "y is r", "most", vocabulary=words)[0].measures
    found = m.truth, m.covering, m.appropriateness, m.length
    assert found == pytest.approx((0.361258, 2 / 3, 0.104167, 0.5), abs=1e-6)

    frame = pd.DataFrame({"x": [0.7, 0.6, 0.8, 0.9, 0.74, 0.45, 0.64, 0.2]})
    m = query(frame, "x is wide", None, "most", vocabulary=words)[0].measures
    assert m.truth == pytest.approx(0.91449, abs=1e-5)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.lists(st.tuples(*[st.sampled_from([0, 0.25, 0.5, 0.75, 1])] * 4), min_size=1, max_size=12),
    st.sampled_from(list(AND)),
    st.sampled_from(list(OR)),
)
def test_measures_match_a_plain_reference(rows, t_norm, s_norm):
    a, b, c, d = np.array(rows, float).T
    both, either = np.vectorize(AND[t_norm], [float]), np.vectorize(OR[s_norm], [float])
    r, s = either(a, b), both(c, d)
    share = both(r, s).sum() / r.sum() if r.any() else 0
    t3 = (s[r > 0] > 0).mean() if r.any() else 0
    t = [np.clip(2 * share - 0.6, 0, 1), 0.5, t3, abs((c > 0).mean() * (d > 0).mean() - t3), 0.5]
    weights = [0.4, 0.3, 0.15, 0.1, 0.05]

    m = query(
        pd.DataFrame(rows, columns=list("abcd")),
        {"c": "high", "d": "high"},
        "a is high or b is high",
        "most",
        vocabulary=replace(PLAIN, t_norm=t_norm, s_norm=s_norm),
        weights=weights,
    )[0].measures
    assert [m.truth, m.imprecision, m.covering, m.appropriateness, m.length] == pytest.approx(t)
    assert m.total == pytest.approx(np.dot(weights, t))
    assert (m.support, m.share, m.base_rate) == pytest.approx((r.mean(), share, s.mean()))
    assert m.lift * m.base_rate == pytest.approx(share)


def test_a_quantified_condition_counts_the_predicates_that_hold():
    frame = pd.DataFrame({"a": [1, 1, 0], "b": [1, 0.5, 0], "c": [1, 0, 0]})
    found = query(frame, "most of (a is high, b is high, c is high)", vocabulary=PLAIN)
    assert found.rows(0).in_summarizer.tolist() == pytest.approx([1, 0.4, 0])


def test_a_missing_cell_is_never_evidence():
    frame = pd.DataFrame({"a": [1, 1, 1, np.nan], "b": [1, np.nan, np.nan, 0]})
    m = query(frame, "b is high", "a is high", "few", vocabulary=PLAIN)[0].measures
    assert (m.rows, m.share, m.base_rate, m.truth) == (1, 1, 0.5, 0)
    scarce = query(frame, "b is high", "few of (a is high, b is high)", vocabulary=PLAIN)
    assert scarce[0].measures.rows == 0


def test_an_empty_filter_makes_even_few_false():
    frame = pd.DataFrame({"a": [0, 0], "b": [0, 1]})
    found = query(frame, "b is high", "a is high", "few", vocabulary=PLAIN)
    assert found[0].measures.truth == 0
    assert "Not true" in str(found)


def test_an_absolute_quantifier_is_true_of_a_count():
    five = {"about 5": Quantifier(Term("triangle", 3, 5, 7), absolute=True)}
    frame = pd.DataFrame({"a": [1] * 5 + [0] * 95})
    (found,) = query(frame, "a is high", vocabulary=replace(PLAIN, quantifiers=five))
    assert (found.text, found.measures.truth) == ("About 5 of the rows have high a.", 1)


def test_each_protoform_finds_what_is_left_open(steels):
    assert query(steels, "stress is low")[0].quantifier == "some"
    assert query(steels, "stress is high", "heat is high")[0].quantifier == "few"
    skewed = steels.assign(alloy=["tough"] * 500 + ["brittle"] * 100)
    assert query(skewed, "alloy is ?", None, "most")[0].text.endswith("have alloy = tough.")
    found = query(steels, {"stress": None, "alloy": None}, "heat is low and alloy is tough", "most")
    assert found.to_frame().summarizer[0] == {"stress": "high", "alloy": "tough"}
    assert (len(found), found.scored) == (6, 6)


def test_and_binds_tighter_than_or_and_names_may_hold_spaces():
    low, long = Predicate("order size", "very low"), Predicate("length (cm)", "4.5")
    text = """isle is orange OR order size is very low and "length (cm)" = 4.5"""
    both = Compound("and", (low, long))
    assert as_condition(text) == Compound("or", (Predicate("isle", "orange"), both))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"(),?='\"a", "is", "and", "or", "of", "high", "most"])))
def test_any_text_is_a_condition_or_a_clear_error(words):
    try:
        assert query(pd.DataFrame({"a": [0, 1]}), " ".join(words), vocabulary=PLAIN)
    except InputError as error:
        assert str(error).endswith((".", "?"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"summarizer": "stres is low"}, 'Did you mean "stress"'),
        ({"summarizer": "stress is lo"}, 'no stress term "lo". Did you mean "low"'),
        ({"summarizer": "stress low"}, "Cannot read the condition"),
        ({"summarizer": "stress is low", "quantifier": "lots"}, 'no quantifier "lots"'),
        ({"summarizer": "stress is low", "weights": [1, 1, 0, 0, 0]}, "sum to 1"),
        ({"summarizer": " or ".join(["heat is ?"] * 9)}, "19,683 ways"),
    ],
)
def test_a_bad_question_says_what_to_change(steels, arguments, message):
    with pytest.raises(InputError, match=message):
        query(steels, **arguments)


@pytest.mark.parametrize(
    ("where", "same"),
    [
        ("heat > 850", "heat > 850"),
        (
            "heat>=8.5e2 and(hours<100 or alloy != tough)",
            "heat>=850 & (hours<100 | alloy!='tough')",
        ),
        ("grade ≤ 2", "grade <= 2"),
        ("grade < 2", "grade < 2"),
        ("code > 3", "code > 3"),
        ("count = 7.0", "count == 7"),
        ("count != 7", "count != 7 & count == count"),
        ("pay>50 is >50K", "`pay>50` == '>50K'"),
    ],
)
def test_comparisons_pick_the_rows_that_pandas_picks(steels, where, same):
    numbers = np.arange(len(steels))
    frame = steels.assign(grade=numbers % 4, code=numbers % 7, count=numbers % 30 * 1.0)
    frame["pay>50"] = np.where(numbers % 3, ">50K", "less")
    frame.loc[::11, ["heat", "count"]] = np.nan
    summary = query(frame, "stress > 200", where)
    chosen, m = frame.query(same), summary[0].measures
    assert sorted(summary.rows(0).index) == chosen.index.tolist()
    assert (m.rows, m.share) == pytest.approx((len(chosen), (chosen.stress > 200).mean()))


def test_text_cannot_be_compared_with_a_number(steels):
    with pytest.raises(InputError, match='"alloy" holds text'):
        query(steels, "alloy > 3")
