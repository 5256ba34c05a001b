import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from deap_metric.errors import InputError
from deap_metric.io.roles import make_table, read_dataset
from deap_metric.io.table import Schema
from deap_metric.storage import explain_damage

ROWS = 120
RNG = np.random.default_rng(0)
BASE = pd.DataFrame({"x": RNG.normal(size=ROWS).round(3), "kind": np.repeat(["a", "b"], ROWS // 2)})


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "table.csv"
        path.write_text(content, encoding="utf-8")
        return read_dataset(path, **options)

    return write_and_read


def with_first_column(values, name="c", header=True):
    return pd.DataFrame({name: values}).join(BASE).to_csv(index=False, header=header)


IDENTIFIERS = {
    "row numbers": np.arange(1, ROWS + 1),
    "from zero, as floats": np.arange(ROWS, dtype=float),
    "descending": np.arange(ROWS)[::-1] + 5_000,
    "shuffled": RNG.permutation(ROWS),
    "with gaps": np.sort(RNG.choice(400, ROWS, replace=False)),
    "shuffled with gaps": RNG.choice(400, ROWS, replace=False),
    "with a row repeated": np.r_[1, 1:ROWS],
    "of two files joined": np.r_[0:80, 0:40],
    "a block for each class": np.r_[1_000:1_060, 900_000:900_060],
    "names": [f"sample {n}" for n in range(ROWS)],
    "names, some shared": [f"car {n % 90}" for n in range(ROWS)],
    "repeating names within a class": [f"molecule-{n // 6}" for n in range(ROWS)],
    "batches that straddle two classes": [f"lot {(n + 4) // 8}" for n in range(ROWS)],
    "months": [f"2024-{n // 20 + 1:02}" for n in range(ROWS)],
    "dates": [f"2024-01-{n // 30 + 1:02}" for n in range(ROWS)],
}
FEATURES = {
    "sorted measurements": np.sort(RNG.normal(size=ROWS)),
    "sorted ages": np.sort(RNG.integers(18, 90, ROWS)),
    "distinct incomes": RNG.choice(100_000, ROWS, replace=False),
    "even steps of an experiment": np.arange(ROWS) * 25,
    "a sorted count": np.arange(ROWS) // 6 + 10,
    "a factor that cycles": np.arange(ROWS) % 5,
    "thirty regions": [f"region {n % 30}" for n in range(ROWS)],
    "a category that predicts the class": np.repeat(["p", "q", "r", "s"], ROWS // 4),
}


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("values", IDENTIFIERS.values(), ids=IDENTIFIERS)
def test_identifiers_never_become_features(read, values, header):
    data = read(with_first_column(values, header=header))
    assert data.features.to_numpy().tolist() == BASE[["x"]].to_numpy().tolist()
    assert "Left out" in data.description[1]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("values", FEATURES.values(), ids=FEATURES)
def test_real_features_are_kept(read, values, header):
    assert read(with_first_column(values, header=header)).features.shape == (ROWS, 2)


SERIAL_NAMES = [
    "id",
    "Patient ID",
    "sampleId",
    "row_number",
    "",
    "Sample No.",
    "Nº muestra",
    "code",
]


@pytest.mark.parametrize("name", [*SERIAL_NAMES, "Serial number", "timestamp", "Visit date"])
def test_a_name_can_mark_numbers_as_identifiers(read, name):
    scattered = FEATURES["distinct incomes"]
    assert read(with_first_column(scattered, name)).schema.features == ("x",)
    assert read(with_first_column(scattered, "acid")).schema.features == ("acid", "x")


def test_a_name_can_mark_consecutive_numbers_as_a_measure(read):
    assert read(with_first_column(np.arange(ROWS), "Age")).schema.features == ("Age", "x")


def test_a_name_that_only_resembles_an_identifier_is_a_feature(read):
    distinct, days = FEATURES["distinct incomes"], np.arange(ROWS) % 31 + 1
    for values, name in [(distinct, "Reynolds number"), (days, "code"), (days, "date")]:
        assert read(with_first_column(values, name)).schema.features == (name, "x")


def test_a_last_column_of_remarks_is_not_taken_for_the_label(read):
    table = BASE.assign(remarks=["dented", "wet"] * 5 + [None] * (ROWS - 10)).to_csv(index=False)
    with pytest.raises(InputError, match=r'"remarks", is empty in all but 10 of 120 .*target='):
        read(table)
    assert len(read(table, target="remarks").labels) == 10


def test_keep_overrules_the_guess(read):
    assert read(with_first_column(np.arange(ROWS)), keep=["c"]).schema.features == ("c", "x")


def test_roles_by_name_or_number_and_the_account_of_them(read):
    data = read(
        "id,kind,x,colour,note,site,blank\n1,a,0.5,red,x1,s1,\n2,a,,red,7,s1,\n3,,2,blue,8,s2,\n"
        "4,b,3,?,9,s2,\n5,b,4,blue,9,s3,\n",
        target=2,
        ignore=["note"],
        groups="6",
    )
    assert data.labels.tolist() == ["a", "a", "b", "b"]
    assert data.groups.tolist() == ["s1", "s1", "s2", "s3"]
    assert data.description[0].endswith(
        'table.csv: 4 rows, 2 features (1 categorical: "colour"), label "kind" with 2 classes, '
        "3 groups."
    )
    assert data.description[1] == (
        'Left out 1 row with no label; left out "id" (row numbers), which keep=... brings back; '
        'left out "blank" (empty), "note" (ignored); 2 missing cells filled from the training '
        "rows."
    )


@pytest.mark.parametrize(
    "labels",
    [
        ["01", "1.50", "NA"],
        ["+1", "-1"],
        ["1.", "0."],
        ["TRUE", "false"],
        ["1e3", "inf"],
        ["EU", "NA"],
    ],
)
@pytest.mark.parametrize("width", [1, 300])
def test_labels_stay_as_typed(read, labels, width):
    data = read("".join(f"0.{n}," * width + f"{label}\n" for n, label in enumerate(labels * 3)))
    assert data.labels.tolist() == labels * 3


def test_spaces_round_a_label_do_not_make_a_class_but_case_does(read):
    data = read('x,y\n.1,hid\n.2,hid \n.3," hid"\n.4,hId\n.5,hid\xa0\n')
    assert data.schema.classes == ("hId", "hid")
    assert '"hId" and "hid"' in data.description[1]


@pytest.mark.parametrize(
    "target",
    [RNG.normal(size=600), RNG.integers(0, 99, 600) / 10, RNG.normal(300, 90, 600).astype(int)],
)
def test_a_continuous_target_is_a_number_to_predict(read, target):
    text = pd.DataFrame({"x": RNG.normal(size=600), "y": target}).to_csv(index=False)
    assert read(text).schema.task == "regression"
    np.testing.assert_array_equal(read(text).targets, target)
    assert len(read(text, categorical=["y"]).schema.classes) == len(set(target))


@pytest.mark.parametrize("codes", [np.arange(100), np.arange(100) * 37, np.array([0.5, 1.5])])
def test_numeric_class_codes_are_not_continuous(read, codes):
    frame = pd.DataFrame({"x": RNG.normal(size=400), "y": np.resize(codes, 400)})
    assert len(read(frame.to_csv(index=False)).schema.classes) == len(codes)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n.1,a\n.2,a\n", {}, "holds only"),
        ("x,id\n" + "".join(f"0.{n},{n}\n" for n in range(30)), {}, "holds row numbers.*target="),
        ("x,y\n.1,\n.2,?\n", {}, "holds no labels"),
        ("y\na\nb\na\nb\n", {"header": True}, "no features"),
        ("id,y\n1,a\n2,b\n", {}, r"row numbers.*keep="),
        ("x,y\n.1,a\n.2,b\n", {"ignore": ["y"]}, "holds the labels"),
        ("x,g,y\n.1,,a\n.2,1,b\n", {"groups": "g"}, "no group for 1 row"),
        ("x,y\n" + "".join(f"0.{n},car {n}\n" for n in range(30)), {}, "looks like names"),
    ],
)
def test_a_table_that_cannot_train_a_classifier_is_refused(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_a_frame_gets_the_roles_of_its_file_and_is_left_alone(read):
    frame = BASE.assign(row=np.arange(ROWS), kind=np.arange(ROWS) % 3)
    before = frame.copy()
    from_frame = make_table(frame.drop(columns="kind"), frame["kind"])
    from_file = read(frame.to_csv(index=False), target="kind")
    assert from_frame.description[1] == from_file.description[1]
    assert from_frame.schema.features == from_file.schema.features
    assert from_frame.targets.tolist() == from_file.targets.tolist()
    pd.testing.assert_frame_equal(frame, before)


def test_a_schema_survives_json_and_a_damaged_one_is_refused():
    schema = make_table(BASE[["x"]], BASE["kind"]).schema
    state = json.loads(json.dumps(asdict(schema)))
    assert Schema.from_dict(state) == schema
    for damage in ({"features": ["gone"]}, {"classes": [1]}, {"columns": None}, {"target": []}):
        with pytest.raises(InputError, match="damaged"), explain_damage("file", "model"):
            Schema.from_dict(state | damage)


def test_a_number_to_predict_is_read_as_the_features_are(read):
    table = read("x;mass\n" + "".join(f"0,{n};1,{n}25 kg\n" for n in range(9)))
    assert table.targets.tolist() == [float(f"1.{n}25") for n in range(9)]
    assert table.schema.units == {"mass": "kg"}


@pytest.mark.parametrize(
    "name", ["job_number", "Hospital_identification_number", "sampleDate", "Listed on"]
)
def test_headers_are_read_as_words(read, name):
    table = read(with_first_column(FEATURES["distinct incomes"], name))
    assert table.schema.features == ("x",)
    assert "keep=" in table.description[1]


@pytest.mark.parametrize("name", ["Subject", "patient_id", "Speaker Number", "MouseID", "sample"])
@pytest.mark.parametrize("spell", [int, "S{}".format])
def test_a_repeating_subject_is_no_feature_and_keeps_its_rows_together(read, name, spell):
    subjects = [spell(200 + 7 * (n % 15)) for n in range(ROWS)]
    content = with_first_column(subjects, name)
    for table in (read(content), make_table(BASE[["x"]].assign(**{name: subjects}), BASE["kind"])):
        assert table.schema.features == ("x",)
        assert table.groups.tolist() == [n % 15 for n in range(ROWS)]
        assert "one fold" in table.description[1]
    assert read(content, keep=name).groups is read(content, ignore=name).groups is None
    assert read(content, groups="x", keep=name).schema.features == (name,)


def test_without_a_header_numbered_runs_within_a_class_are_subjects(read):
    table = read(with_first_column(np.arange(ROWS) // 6 + 1, header=False))
    assert table.groups.tolist() == (np.arange(ROWS) // 6).tolist()


@pytest.mark.parametrize(
    ("name", "values", "gives_away"),
    [
        ("income_rank", np.arange(ROWS), True),
        ("product", [f"p{n // 10}" for n in range(ROWS)], True),
        ("solvent_name", [f"T{n % 14}" for n in range(ROWS)], False),
        ("item", [f"T{n % 14}" for n in range(ROWS)], False),
        ("patient_age", np.arange(ROWS) % 40, False),
    ],
)
def test_a_rank_or_a_category_is_a_feature_however_well_it_predicts(read, name, values, gives_away):
    table = read(with_first_column(values, name))
    assert table.schema.features == (name, "x")
    assert (f'"{name}" alone predicts' in " ".join(table.description)) == gives_away


def test_a_column_called_class_that_is_not_last_makes_the_label_ambiguous(read):
    content = with_first_column(np.arange(ROWS) % 3, "Class")
    with pytest.raises(InputError, match='target="Class" or target="kind"'):
        read(content)
    assert read(content, target="kind").schema.features == ("Class", "x")
    assert read(content, ignore="class").schema.target == "kind"


def test_a_last_row_called_total_is_data_if_it_has_a_known_label(read):
    content = "firm,x,kind\n" + "Shell,1.5,a\nBP,2.5,b\n" * 2
    assert len(read(content + "Total,3.5,a\n")) == 5
    assert len(read(content + "Total,8,\n")) == 4


def test_counts_are_a_number_to_predict_and_uneven_class_codes_are_not():
    rng = np.random.default_rng(0)
    counts = rng.poisson(20, 3000)
    codes = rng.permutation(counts.max() + 1)[counts]
    noise = rng.normal(size=(3000, 1))
    assert make_table(noise, counts).schema.task == "regression"
    assert (
        make_table(noise, np.unique(codes, return_inverse=True)[1]).schema.task == "classification"
    )


SCATTERED = np.random.default_rng(1).choice(10**6, ROWS, replace=False) + 20_000
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS) // 15 * 47, "D")
BY_HEADER = {
    "left out": (SCATTERED, "S/N,orderid,MRN,serial_number_1,Sample number (lab),visitdate"),
    "groups": (SCATTERED[:24].repeat(5), "PATNO,anon_patient_id,Subject ID (coded),test subject"),
    "feature": (SCATTERED, "sales_to_date,total_number,cell number,candidate"),
}


def role(table, name):
    if name in table.schema.features:
        return "feature"
    return "left out" if table.groups is None else "groups"


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        *((n, values, kind) for kind, (values, ns) in BY_HEADER.items() for n in ns.split(",")),
        ("finish_position", np.random.default_rng(1).permutation(ROWS) + 1, "feature"),
        ("subject_id", np.tile([1, 2, 3], 40), "groups"),
        ("patient", np.r_[SCATTERED[:115], SCATTERED[:5]], "groups"),
        ("student", np.tile(["no", "part-time", "full-time"], 40), "feature"),
        ("version", np.tile(["1.2.10", "2.0.12", "3.1.11"], 40), "feature"),
        *(
            ("when", DAYS.strftime(form), "left out")
            for form in ("%B %Y", "%b-%y", "%d%b%Y", "%a %d %b %Y", "%m/%Y", "%Y-%b-%d")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_and_a_frame_give_a_column_the_same_role(read, name, values, expected):
    assert role(read(with_first_column(values, name)), name) == expected
    frame = pd.DataFrame({name: values, "x": BASE["x"]})
    assert role(make_table(frame, BASE["kind"]), name) == expected


@pytest.mark.parametrize("header", ["class_label,x,kind", "Target,x,class"])
def test_any_earlier_column_named_as_a_label_is_a_rival(read, header):
    with pytest.raises(InputError, match="the label could be"):
        read(header + "\n" + with_first_column(np.arange(ROWS) % 2, header=False))


@pytest.mark.parametrize("labels", [np.arange(301) % 2, np.where(np.arange(301) > 290, "q", "p")])
def test_a_last_row_called_total_is_data_if_it_is_like_the_others(read, labels):
    names, sizes = [*(f"r{n}" for n in range(300)), "Total"], np.arange(301) * 7 % 31 + 0.5
    frame = pd.DataFrame({"id": names, "size": sizes, "kind": labels})
    assert len(read(frame.to_csv(index=False))) == 301
    sums = f"Total,{sizes.sum()},{'' if labels[0] == 'p' else labels.sum()}\n"
    table = read(frame[:300].to_csv(index=False) + sums)
    assert len(table) == 300 and "from line 302" in table.notes[0]


@pytest.mark.parametrize(
    ("values", "is_feature"),
    [
        (pd.date_range("2024-01-01", periods=30, freq="9D").strftime("%Y%m%d").astype(int), False),
        (1_700_000_000 + 977 * np.arange(30) ** 2, False),
        (20_000_000 + 977 * np.arange(30) ** 2, True),
        (1_700_000_000 + 977 * (np.arange(30) * 7 % 30) ** 2, True),
    ],
)
def test_numbers_that_can_only_be_days_or_clock_times_are_dates(values, is_feature):
    frame = pd.DataFrame({"v": values, "x": np.arange(30) % 7 / 2})
    assert ("v" in make_table(frame, np.arange(30) % 2).schema.features) == is_feature


RISING = np.sort(SCATTERED)
SERIALS = {
    "rising": RISING,
    "falling": RISING[::-1],
    "a range for each class": np.r_[RISING[60:] * 100, RISING[:60]],
    "with gaps": np.where(np.arange(ROWS) % 30, RISING, np.nan),
}


@pytest.mark.parametrize("values", SERIALS.values(), ids=SERIALS)
def test_unnamed_serial_numbers_do_not_give_a_sorted_class_away(read, values):
    content, frame = with_first_column(values, header=False), BASE[["x"]].assign(x1=values)
    assert make_table(frame, BASE["kind"]).schema.features == ("x",)
    assert make_table(frame.to_numpy(), BASE["kind"]).schema.features == ("x0",)
    assert '"column_1" (sorted like serial numbers), which keep=' in read(content).description[1]
    assert len(read(content, keep=1).schema.features) == 2


@pytest.mark.parametrize(
    ("values", "y"),
    [
        (RISING, (np.arange(ROWS) < 60) ^ (np.arange(ROWS) % 30 == 5)),
        (RISING, RISING / 7),
        (100 * np.arange(ROWS), BASE["kind"]),
        (np.geomspace(100, 1e6, ROWS).round(), BASE["kind"]),
    ],
    ids=["noisy classes", "a number", "a sweep", "a sweep by ratios"],
)
def test_a_measurement_by_which_the_rows_are_sorted_stays(values, y):
    assert make_table(np.c_[values, BASE["x"]], y).schema.features == ("x0", "x1")


def test_so_does_any_that_has_a_name_and_a_note_says_what_it_gives_away(read):
    table = read(with_first_column(RISING, "rpm"))
    assert table.schema.features == ("rpm", "x")
    assert '"rpm" alone predicts' in table.description[1]


def test_groups_are_the_column_whose_name_they_bear_only_if_they_equal_it():
    frame = BASE[["x"]].assign(year=1990 + np.arange(ROWS) % 30)
    assert make_table(frame, BASE["kind"], groups=frame["year"]).schema.groups == "year"
    assert make_table(frame, BASE["kind"], groups=frame["year"] // 10).schema.groups is None
