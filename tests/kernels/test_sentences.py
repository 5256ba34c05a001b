from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from deap_metric.kernels.fuzzy.evidence import evidence
from deap_metric.kernels.fuzzy.sentences import NORM_CODES, joint_sums, zero_lines
from deap_metric.summaries.vocabulary.terms import T_NORMS


def as_lines(values):
    lines = zero_lines(*np.shape(values))
    lines[:, : len(values[0])] = values
    return lines


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    rows=st.sampled_from([1, 15, 16, 17, 1024, 1025, 3000]),
    width=st.integers(4, 8),
    count=st.integers(1, 9),
    norms=st.tuples(*[st.sampled_from(list(NORM_CODES))] * 2),
)
def test_sums_match_numpy(rows, width, count, norms):
    rng = np.random.default_rng([rows, width, count])
    values, others = (rng.uniform(-0.2, 3, (n, rows)).clip(0, 1) for n in (10, count))
    values[0] = 1
    others[::2, : rows // 2] = 0
    filters = rng.integers(0, 10, (5, width), dtype=np.int32)
    join, meet = (T_NORMS[name] for name in norms)
    expected = [meet(reduce(join, values[one]), others).sum(axis=1) for one in filters]
    codes = [NORM_CODES[name] for name in norms]
    found = joint_sums(as_lines(values), filters, codes[0], as_lines(others), codes[1])
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)


def z_score(inside, outcome, groups=(), correlation=0.0, inflation=1.0):
    ones = np.ones(len(inside))
    return evidence(
        as_lines([ones, inside]),
        np.zeros(2, np.int32),
        np.array([[1, 0, 0, 0]], np.int32),
        as_lines([ones, outcome]),
        np.array([[1, 0]], np.int32),
        np.ones(1),
        np.full((1, 3), 0.01),
        np.array([inflation]),
        np.array(groups, np.int32),
        np.array([0, correlation]),
    )[0]


@pytest.mark.parametrize(
    "table", [[[30, 20], [40, 110]], [[4, 16], [5, 1975]], [[50, 0], [130, 20]]]
)
def test_crisp_rows_get_the_more_cautious_of_pearson_s_test_and_the_g_test(table):
    inside, outcome = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], np.ravel(table), axis=1)
    tests = [chi2_contingency(table, False, power).statistic for power in (1, 0)]
    assert z_score(inside, outcome) ** 2 == pytest.approx(min(tests), rel=1e-4)
    assert z_score(inside, 1 - outcome) == -1


def test_copies_of_a_row_in_one_group_add_no_evidence():
    rng = np.random.default_rng(0)
    inside = rng.random(200) < 0.3
    outcome = rng.random(200) < 0.3 + 0.4 * inside
    copied = [np.repeat(values, 7) for values in (inside, outcome, np.arange(200))]
    assert z_score(*copied, 1.0) == pytest.approx(z_score(inside, outcome), rel=0.02)
    # Order and groups measure the same dependence, so only the larger counts.
    assert z_score(*copied, 1.0, inflation=3.0) == z_score(*copied, 1.0)
    assert z_score(*copied, 1.0, inflation=28.0) == pytest.approx(z_score(*copied[:2]) / 28**0.5)
