"""Rows that are not independent confirm nothing by chance, and sorted rows lose nothing."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from deap_metric.summaries import Quantifier, Term, Vocabulary, make_fitness, summarize
from deap_metric.summaries.search.dependence import serial_inflation


def noise(rng, rows=600, memory=0.0):
    """Unrelated columns, in which each row keeps the share `memory` of the one before."""
    cells = lfilter([1], [1, -memory], rng.normal(size=(rows, 6)), axis=0)
    return pd.DataFrame(cells, columns=[*"abcde", "y"])


def repeats(rng):
    return pd.concat([noise(rng, 100)] * 6).sample(frac=1, random_state=0)


NOISE = {
    "slow": lambda rng: noise(rng, 2000, 0.9),
    "drifting": lambda rng: noise(rng, memory=1),
    "drifting, by year": lambda rng: noise(rng, memory=1).assign(year=np.arange(600) // 50),
    "drifting classes": lambda rng: noise(rng, memory=1).eval("y = y > y.median()"),
    "measured again": lambda rng: repeats(rng).assign(y=lambda f: f.y + rng.normal(0, 0.3, 600)),
    "copied, with a reading": lambda rng: repeats(rng).assign(reading=rng.normal(size=600)),
}


@pytest.mark.parametrize("kind", NOISE)
def test_dependent_noise_confirms_nothing(kind):
    frames = [NOISE[kind](np.random.default_rng(seed)) for seed in range(20)]
    summaries = [summarize(frame, "y", max_predicates=2) for frame in frames]
    assert sum(map(bool, summaries)) <= 1
    assert "taking the rows as independent" not in str(summaries[0])


def test_the_inflation_is_that_of_a_correlation_between_two_series():
    def z_and_inflation(seed):
        frame = noise(np.random.default_rng(seed), 1000, 0.8)[["a", "y"]]
        space = make_fitness(frame, "y").scorer.space
        correlation = np.corrcoef(space.lines[1, :1000], space.outcomes[1, :1000])[0, 1]
        return correlation * 1000**0.5, serial_inflation(space, space.outcomes, np.empty(0))[1, 0]

    z, inflation = np.transpose([z_and_inflation(seed) for seed in range(150)])
    assert inflation.mean() > 2
    assert z.var() == pytest.approx(inflation.mean(), rel=0.25)


def test_a_real_effect_is_found_in_time_order():
    frame = noise(np.random.default_rng(0), 2000, 0.9).eval("y = y + a")
    summary = summarize(frame, "y")
    assert summary[0].columns == ["a", "y"]
    assert "time order" in str(summary)


@pytest.mark.parametrize("keys", ["stress", "heat", ["alloy", "heat"], ["alloy", "stress"]])
def test_sorting_the_rows_changes_no_sentence(steels, keys):
    def sentences(frame):
        return [one.text for one in summarize(frame, "stress")]

    assert sentences(steels.sort_values(keys)) == sentences(steels)


def test_every_replicate_of_a_full_design_counts():
    settings = pd.DataFrame(product(range(3), range(4), range(5), range(3)), columns=[*"abcr"])
    frame = settings.drop(columns="r").eval("y = a + b * c / 4")
    frame["y"] += np.random.default_rng(0).normal(0, 0.3, len(frame))
    summary = summarize(frame, "y")
    assert summary.notes == ["Tested against chance, taking the rows as independent."]
    assert str(summary) == str(summarize(frame.sample(frac=1, random_state=0), "y"))


def test_a_count_of_rows_is_never_judged_on_a_sample():
    frame = pd.DataFrame({"a": np.arange(8000) % 7 % 2, "b": np.arange(8000) % 3}).eval("y = a")
    rows = frame.a.sum()
    about = {"about so many": Quantifier(Term("isosceles", rows, 100), absolute=True)}
    summary = summarize(frame, "y", min_support=0.3, vocabulary=Vocabulary(quantifiers=about))
    assert [one.measures.truth for one in summary] == [1]
