"""Rows that are not independent confirm nothing by chance, and sorted rows lose nothing."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from deap_metric.summaries import Quantifier, Term, Vocabulary, make_fitness, summarize
from deap_metric.summaries.search.serial import serial_inflation


def noise(rng, rows=600, memory=0.0):
    """Unrelated columns, in which each row keeps the share `memory` of the one before."""
    cells = lfilter([1], [1, -memory], rng.normal(size=(rows, 6)), axis=0)
    return pd.DataFrame(cells, columns=[*"abcde", "y"])


def repeats(rng):
    return pd.concat([noise(rng, 100)] * 6).sample(frac=1, random_state=0)


def schools(rng, count=60, pupils=12):
    """Each school has four measurements and a level of y, and its pupils differ in two columns."""
    frame = noise(rng, count).round(2).drop(columns="e")
    frame = frame.loc[frame.index.repeat(pupils)].rename_axis("number").reset_index()
    frame["y"] += rng.normal(size=len(frame))
    frame["age"], frame["siblings"] = rng.integers(0, [[12], [5]], (2, len(frame)))
    return frame.sample(frac=1, random_state=0)


def dated(rng, rows=600):
    return noise(rng, rows, memory=1).assign(date=pd.date_range("2020", periods=rows))


def panel(rng, column):
    """Four series, listed day by day."""
    series = [dated(rng, 200).assign(**{column: f"no. {number}"}) for number in range(4)]
    return pd.concat(one.eval("y = y - y.mean()") for one in series).sort_values("date")


def graded(rng):
    """The schools' measurements have three values each."""
    frame = schools(rng).drop(columns="number")
    return frame.assign(**{name: np.digitize(frame[name], [-0.4, 0.4]) for name in "abcd"})


NOISE = {
    "hidden groups with few values": graded,
    "hidden groups": lambda rng: schools(rng).drop(columns="number"),
    "dated, sorted by the target": lambda rng: dated(rng).sort_values("y"),
    "dated day first, shuffled": lambda rng: (
        dated(rng)
        .assign(date=lambda f: f.date.dt.strftime("%d/%m/%Y"))
        .sample(frac=1, random_state=0)
    ),
    "numbered, sorted by the target": lambda rng: (
        noise(rng, memory=1).assign(id=range(600)).sort_values("y")
    ),
    "a few drifting patients": lambda rng: panel(rng, "patient"),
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


def test_the_series_of_a_panel_are_told_apart():
    frames = [panel(np.random.default_rng(seed), "shop") for seed in range(20)]
    assert sum(bool(summarize(frame, "y", ignore="shop")) for frame in frames) <= 1


def test_hidden_groups_are_found_with_no_target():
    frames = [
        schools(np.random.default_rng(seed)).drop(columns=["number", "y"]) for seed in range(10)
    ]
    summaries = [summarize(frame, max_predicates=2) for frame in frames]
    assert sum(map(bool, summaries)) <= 1
    assert "Rows that agree in these columns are one group: a, b, c, d (" in str(summaries[0])
    assert "taking 60 groups" in str(summaries[0])


def test_groups_that_were_found_can_be_undone():
    frame = graded(np.random.default_rng(0))
    assert "a, b, c, d (groups=False undoes that)" in str(summarize(frame, "y"))
    for table in (frame, frame.assign(patient=frame.index % 9)):
        assert "taking the rows as independent" in str(summarize(table, "y", groups=False))


@pytest.mark.parametrize("loading", [0.3, 1, 3])
def test_related_answers_of_a_survey_are_no_groups(loading):
    rng = np.random.default_rng(0)
    for rows, questions in ((300, 4), (3000, 4), (3000, 10)):
        answers = loading * rng.normal(size=(rows, 1)) + rng.normal(size=(rows, questions))
        frame = pd.DataFrame(np.digitize(answers, [-0.7, 0.7])).assign(y=rng.normal(size=rows))
        assert "one group" not in str(summarize(frame, "y", max_predicates=1))


@pytest.mark.parametrize("rows", [500, 3000])
def test_categories_that_are_worked_out_from_others_are_no_groups(rows):
    a, b, c, y = np.random.default_rng(0).normal(size=(4, rows))
    for more in ([], [a + c], [a * b], [a + c, b + c]):
        bands = [pd.qcut(one, 4, labels=False) for one in (a, b, b - a, *more)]
        frame = pd.DataFrame(np.transpose(bands)).assign(y=y)
        assert "one group" not in str(summarize(frame, "y", max_predicates=1))


def test_a_column_that_rises_with_a_sorted_class_is_described():
    rng = np.random.default_rng(0)
    rising = np.sort(rng.choice(10**6, 200, replace=False))
    frame = pd.DataFrame({"x1": rising, "x2": rng.normal(size=200), "y": rising > 500_000})
    assert summarize(frame, "y")[0].columns == ["x1", "y"]


def test_rounded_copies_count_once():
    frame = noise(np.random.default_rng(0), 100).round(4)
    summary = summarize(pd.concat([frame, frame.round(2)]), "y")
    assert summary.notes == summarize(pd.concat([frame, frame]), "y").notes


def test_a_sentence_may_name_one_of_the_hidden_groups():
    frame = schools(np.random.default_rng(0), 25, 40)
    summary = summarize(frame.assign(school=frame.pop("number").map("s{}".format)), "y")
    assert "taking 25 groups" in str(summary)
    assert {name for one in summary for name in one.columns} == {"school", "y"}


def test_other_units_and_clusters_of_symptoms_are_no_groups():
    rng = np.random.default_rng(0)
    disease = rng.integers(0, 15, 900)
    typical = rng.random((900, 24)) > np.linspace(0, 0.4, 24)
    symptoms = np.where(typical, rng.integers(0, 3, (15, 24))[disease], 0)
    clinic = pd.DataFrame(symptoms).assign(y=disease.astype(str))
    calls = noise(rng).assign(minutes=rng.integers(0, 300, 600)).eval("price = minutes * 4 // 5")
    for frame in (clinic, calls):
        assert "one group" not in str(summarize(frame, "y", max_predicates=1))


def test_the_inflation_is_that_of_a_correlation_between_two_series():
    def z_and_inflation(seed):
        frame = noise(np.random.default_rng(seed), 1000, 0.8)[["a", "y"]]
        space = make_fitness(frame, "y").scorer.space
        correlation = np.corrcoef(space.lines[1, :1000], space.outcomes[1, :1000])[0, 1]
        return correlation * 1000**0.5, serial_inflation(space, space.outcomes)[1, 0]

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
