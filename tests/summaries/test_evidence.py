"""What counts as an observation, and what a search saved by the first release still does."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from deap_metric.summaries import query, summarize

SAVED = Path(__file__).with_name("saved")


def test_copies_of_noise_confirm_nothing_and_are_told():
    def tripled(seed):
        frame = pd.DataFrame(np.random.default_rng(seed).random((200, 6)), columns=[*"abcde", "y"])
        return pd.concat([frame] * 3, ignore_index=True).assign(id=range(600))

    summaries = [summarize(tripled(seed), "y") for seed in range(20)]
    assert sum(map(bool, summaries)) <= 1
    assert "Copies of other rows: 400" in str(summaries[0])
    assert "Copies of other rows: 400" in str(query(tripled(0), "y is high"))


def test_copies_leave_every_p_value_as_it_was(steels):
    once = summarize(steels, "stress")
    thrice = summarize(pd.concat([steels] * 3), "stress", vocabulary=once.vocabulary)
    assert [s.text for s in thrice] == [s.text for s in once]
    assert np.log(thrice.to_frame().p_value).tolist() == pytest.approx(
        np.log(once.to_frame().p_value).tolist(), rel=1e-3
    )


def test_twins_by_chance_are_observations():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (2000, 3)), columns=list("abc"))
    frame["y"] = rng.random(2000) < np.where(frame.a, 0.7, 0.3)
    summary = summarize(frame, "y")
    assert summary[0].columns == ["a", "y"]
    assert "Copies" not in str(summary)


def test_a_polars_frame_gives_the_same_summary(steels):
    frame = pl.DataFrame({name: cells.tolist() for name, cells in steels.items()})
    assert str(summarize(frame, "stress")) == str(summarize(steels, "stress"))


def test_a_run_of_columns_is_named_by_its_ends(steels):
    summary = summarize(steels, "stress", ignore="heat..alloy", confirm=False)
    assert {name for s in summary for name in s.columns}.isdisjoint(["heat", "hours", "alloy"])


def test_a_checkpoint_of_the_first_release_resumes_from_its_population(tmp_path):
    """It was stopped at generation 3. The table has a gap in one column, and ten copies."""
    path = shutil.copy(SAVED / "checkpoint-v1.json", tmp_path)
    frame, seen = pd.read_csv(SAVED / "alloys.csv"), []
    settings = {"method": "hybrid", "size": 3, "population_size": 4, "checkpoint": path}
    for generations in (5, 7):
        summary = summarize(
            frame,
            "stress",
            generations=generations,
            callback=lambda run: seen.append(run.generation),
            **settings,
        )
    assert seen == [4, 5, 6, 7]
    assert summary[0].columns == ["heat", "stress"]


def test_row_numbers_are_left_out_of_columns_without_names(steels):
    frame = pd.DataFrame(np.column_stack([np.arange(600), steels.heat, np.sort(steels.stress)]))
    assert "Left out: 0 (row numbers)." in summarize(frame, 2).notes


def test_a_patient_s_visits_are_one_group_unless_the_column_is_ignored():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 5)), columns=[*"abcd", "y"]).assign(patient=range(40))
    frame = frame.loc[frame.index.repeat(25)].assign(pulse=rng.normal(size=1000))
    summary = summarize(frame, "y")
    assert not summary
    assert "The rows of each patient are one group (groups=False undoes that)." in summary.notes
    assert "each patient" not in str(summarize(frame, "y", ignore="patient"))
