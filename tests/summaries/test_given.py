"""Summaries that hold some conditions fixed."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from deap_metric.errors import InputError
from deap_metric.summaries import query, summarize

GIVEN = ["heat", "hours"]
# How the target follows from the two given columns, and from the rest of its causes.
LAWS = {
    "linear": lambda heat, age, rest: -10 * heat - 3 * age + rest,
    "curved": lambda heat, age, rest: 8 * np.sin(2 * heat) + 3 * heat * age + rest,
    "multiplied": lambda heat, age, rest: np.exp(-heat - 0.4 * age + 0.2 * rest),
    "spreading": lambda heat, age, rest: 5 * heat + rest * np.exp(0.7 * heat),
}


def creep(seed, effect, law="linear", rows=1500, batch=1):
    """Tungsten has a weak effect. Glow only follows the heat. A batch shares its steel."""
    rng = np.random.default_rng(seed)

    def by_batch():
        return rng.normal(size=rows // batch).repeat(batch)

    heat, age, tungsten = by_batch(), rng.normal(size=rows), by_batch()
    noise = 0.6 * by_batch() + 0.8 * rng.normal(size=rows)
    return pd.DataFrame(
        {
            "heat": heat,
            "hours": np.exp(5 + 1.5 * age),
            "tungsten": tungsten,
            "glow": heat + 0.6 * by_batch(),
            **{f"noise{i}": by_batch() for i in range(3)},
            "stress": LAWS[law](heat, age, effect * tungsten + noise),
        }
    )


def count(name, summaries):
    return sum(name in str(summary).rpartition("\n\n")[0] for summary in summaries)


@pytest.mark.parametrize(("law", "batch"), [*((law, 1) for law in LAWS), ("linear", 6)])
def test_a_weak_effect_is_found_and_a_follower_is_not(law, batch):
    def search(seed, effect):
        frame = creep(seed, effect, law, batch=batch)
        return summarize(frame, "stress", given=GIVEN, groups="tungsten" if batch > 1 else None)

    planted = [search(seed, 0.3) for seed in range(20)]
    assert count("tungsten", planted) >= 18
    assert count("glow", planted) <= 1
    assert sum(bool(search(seed, 0)) for seed in range(20, 40)) <= 1


@pytest.mark.parametrize("groups", ["tungsten", None])
def test_the_fit_to_a_few_groups_leaves_their_differences_to_be_explained(groups):
    frames = [creep(seed, 0.8, batch=25).sample(frac=1, random_state=0) for seed in range(20)]
    summaries = [summarize(frame, "stress", given=GIVEN, groups=groups) for frame in frames]
    assert count("tungsten", summaries) >= 18
    assert count("glow", summaries) <= 1


def test_rows_at_high_risk_confirm_nothing_by_their_wider_spread():
    def patients(seed):
        rng = np.random.default_rng(seed)
        age = rng.normal(size=3000)
        among_the_old = rng.random((3000, 10)) < 0.3 * expit(4 * (age[:, None] - 1.2))
        sick = rng.random(3000) < expit(3 * age - 5)
        return pd.DataFrame(among_the_old).assign(age=age, sick=sick)

    summaries = [summarize(patients(seed), "sick", given="age") for seed in range(40)]
    assert sum(map(bool, summaries)) <= 2


def test_without_given_the_follower_passes_for_a_cause():
    assert count("glow", [summarize(creep(0, 0.3), "stress")]) == 1


def test_an_effect_that_needs_the_heat_does_not_bring_its_follower_in():
    frame = creep(0, 0, rows=6000).eval("stress = stress + 2 * tungsten * (heat > 0)")
    summary = summarize(frame, "stress", given=GIVEN)
    assert {name for one in summary for name in one.columns} == {"tungsten", "stress"}


@pytest.mark.parametrize("seed", range(3))
def test_the_seasons_of_several_years_are_held_fixed_with_the_day(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["warmth", "price", "sales"])
    frame["day"] = rng.uniform(0, 7 * 365, 2000)
    season = np.sin(2 * np.pi * frame.day / 365)
    frame["warmth"] += 2 * season
    frame["sales"] += 4 * season - 0.5 * frame.price
    summary = summarize(frame, "sales", given="day")
    assert {name for one in summary for name in one.columns} == {"price", "sales"}


def test_a_given_column_in_other_units_is_left_out():
    frame = creep(0, 0.3).eval("fahrenheit = 1.8 * heat + 32")
    notes = summarize(frame, "stress", given=GIVEN).notes
    assert "Left out: fahrenheit (follows what is given)." in notes


@pytest.mark.parametrize("language", ["en", "es"])
def test_the_counts_can_be_made_again_from_the_printed_ranges(language):
    frame = creep(0, 0.8)
    summary = summarize(frame, "stress", given=GIVEN, language=language)
    usual = query(frame, "stress is higher", given=GIVEN).rows(0).usual_stress.sort_index()
    law = LAWS["linear"](frame.heat, (np.log(frame.hours) - 5) / 1.5, 0)
    assert np.abs(usual - law).median() < 0.25
    assert summary
    for statement in summary:
        (span,) = statement.ranges.values()
        ends = [word.replace(",", ".") for word in span.split() if word[-1].isdigit()]
        inside = frame.tungsten.between(*map(float, ends))
        side = frame.stress >= usual
        if statement.to_dict()["summarizer"] == {"stress": "lower"}:
            side = frame.stress <= usual
        counts = {"en": "{} of {})", "es": "{} de {})"}[language]
        assert counts.format((inside & side).sum(), inside.sum()) in summary.details(statement)[0]


def test_names_or_dates_cannot_pass_for_being_held_fixed():
    frame = creep(0, 0).assign(day=pd.date_range("2020", periods=1500))
    with pytest.raises(InputError, match="give it as a number"):
        summarize(frame, "stress", given="day")


def test_one_outcome_is_compared_with_its_usual_share():
    frame = creep(0, 1.5, rows=4000).eval("stress = stress + 8 * heat + 3 * log(hours) / 1.5 - 10")
    frame["fate"] = np.where(frame.pop("stress") < -1, "burst", "held")
    summary = summarize(frame, "fate is burst", given="heat")
    assert summary[0].text.endswith("often than is usual at their heat.")
    assert {name for one in summary for name in one.columns} == {"tungsten", "fate"}
    (hot,) = query(frame, "fate is burst", "heat > 1", given="heat")
    assert hot.measures.usual_share == pytest.approx(hot.measures.share, abs=0.02)
    assert hot.measures.share > hot.measures.base_rate + 0.3


def test_categories_gaps_and_exact_laws_may_be_given():
    frame = creep(0, 0.6).assign(lab=["north", "south", "east"] * 500)
    frame["stress"] += 20 * (frame.lab == "east")
    frame.loc[:9, "hours"] = frame.loc[20:24, "stress"] = np.nan
    summary = summarize(frame, "stress", given=[*GIVEN, "lab"], subject="tests")
    assert summary[0].columns == ["tungsten", "stress"]
    assert "Left out: 10 tests with no heat, hours or lab." in summary.notes
    assert "stress" not in summary.vocabulary.variables
    assert not summarize(frame.eval("stress = 3 * heat"), "stress", given="heat")
    assert not summarize(frame.head(14), "stress", given=GIVEN)


@pytest.mark.parametrize(
    ("target", "message"), [(None, "given needs a target"), ("heat", "cannot be described too")]
)
def test_given_needs_another_column_to_describe(target, message):
    with pytest.raises(InputError, match=message):
        summarize(creep(0, 0), target, given="heat")
