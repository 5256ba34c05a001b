"""A file, the frame that pandas or polars reads from it, and that frame's array are one table."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import deap_metric as dm
from deap_metric.errors import InputError
from deap_metric.io.encoding import TableEncoder, fit_encoder
from deap_metric.io.matching import match_table, read_matching
from deap_metric.io.roles import make_table, read_dataset

RNG = np.random.default_rng(0)
ROWS = 60
GAPS = np.arange(ROWS) % 7 == 3
TEXT = pd.DataFrame(
    {
        "seen": pd.date_range("2024-01-01", periods=ROWS)[RNG.permutation(ROWS)],
        "lift": RNG.choice(["TRUE", "FALSE"], ROWS),
        "garden": np.where(GAPS, "", RNG.choice(["true", "false"], ROWS)),
        "nuclei": np.where(GAPS, "?", RNG.integers(1, 9, ROWS).astype(str)),
        "mass": [f"{grams} g" for grams in RNG.integers(2000, 4000, ROWS)],
        "share": [f"{share}%" for share in RNG.integers(0, 100, ROWS)],
        "width": [f"{width:.2f}".replace(".", ",") for width in RNG.random(ROWS)],
        "colour": RNG.choice(["red", "blue"], ROWS),
        "kind": RNG.choice(["a", "b"], ROWS),
    }
).to_csv(index=False, sep=";")
FRAME = pd.read_csv(io.StringIO(TEXT), sep=";", parse_dates=["seen"])
X, Y = FRAME.drop(columns="kind"), FRAME["kind"]
FORMS = {
    "pandas": X,
    "polars": pl.read_csv(io.StringIO(TEXT), separator=";", try_parse_dates=True).drop("kind"),
    "array": X.to_numpy(),
}


def encoded(training, later):
    return fit_encoder(training).encode(later.features)


@pytest.mark.parametrize("rows", FORMS.values(), ids=FORMS)
def test_each_form_trains_and_predicts_as_the_file_does(rows):
    filed, in_memory = read_dataset(io.StringIO(TEXT)), make_table(rows, Y)
    expected = encoded(filed, filed)
    assert filed.schema.categorical == ("colour",)
    np.testing.assert_array_equal(expected[:, 0], X["lift"])
    for training, later in [
        (in_memory, in_memory),
        (filed, match_table(rows, None, filed.schema)),
        (in_memory, read_matching(io.StringIO(TEXT), in_memory.schema)),
    ]:
        np.testing.assert_array_equal(encoded(training, later), expected)


def test_codes_that_a_frame_holds_as_text_stay_categories():
    postcodes = RNG.integers(28001, 28021, 200).astype(str)
    frame = pd.DataFrame({"area": postcodes, "version": RNG.choice(["1.1", "1.10"], 200)})
    assert make_table(frame, RNG.integers(0, 2, 200)).schema.categorical == ("area", "version")


def test_a_later_frame_in_another_unit_or_with_a_word_names_its_column():
    schema = make_table(X, Y).schema
    with pytest.raises(InputError, match='"mass" is in "kg"'):
        schema.select(X.assign(mass="2.5 kg"))
    with pytest.raises(InputError, match=r'"nuclei" held numbers .* "many" is not a number'):
        schema.select(X.assign(nuclei="many"))


def test_na_among_numbered_classes_is_no_label():
    text = "x,y\n" + "".join(f"{n}.5,{['0', '1', 'NA'][n % 3]}\n" for n in range(12))
    table = read_dataset(io.StringIO(text))
    assert (len(table), table.schema.classes) == (8, ("0", "1"))
    assert len(read_matching(io.StringIO(text), table.schema, labelled=True)) == 8


def test_a_code_for_gaps_is_a_gap_in_later_rows_though_training_had_none():
    rows = np.c_[RNG.normal(50, 5, 99), RNG.normal(0, 900, 99)]
    encoder, doubts = TableEncoder.from_dict(TableEncoder().fit(rows).to_dict()), []
    later = encoder.encode([[-999, -999], [999, 3]], doubts)
    assert later.tolist() == [[np.median(rows[:, 0]), -999], [999, 3]]
    assert doubts[0].startswith('Took -999 in "x0" for a missing value')
    assert TableEncoder(gap_codes=False).fit(rows).transform([[-999, 0]])[0, 0] == -999


def test_a_toolbox_names_the_columns_that_need_encoding():
    frame = X[["lift", "colour"]]
    forms = [frame, pl.DataFrame(frame.to_dict("list"), strict=False), frame.to_numpy()]
    for form, name in zip(forms, ["colour", "colour", "x1"], strict=True):
        with pytest.raises(InputError, match=f'1 column: "{name}". Encode .* TableEncoder'):
            dm.make_toolbox(form, Y)
    with pytest.raises(InputError, match='column "lift", is nan'):
        dm.make_toolbox(X[["lift"]] * np.nan, Y)
