import io

import pytest

from deap_metric.errors import InputError
from deap_metric.io.matching import read_matching
from deap_metric.io.roles import read_dataset

TRAINING = "id,x,code,y,kind\n" + "".join(
    f"{n + 1},{n}.5,{['01', 'B', 'C'][n % 3]},{n % 4},{['01', 'NA'][n % 2]}\n" for n in range(9)
)


@pytest.fixture
def match(tmp_path):
    def write_and_match(content, training=TRAINING, **options):
        (tmp_path / "train.csv").write_text(training)
        (tmp_path / "new.csv").write_text(content)
        schema = read_dataset(tmp_path / "train.csv").schema
        return read_matching(tmp_path / "new.csv", schema, **options)

    return write_and_match


def cells_of(data):
    frame = data.features
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize(
    ("content", "label"),
    [
        ("id,x,code,y,kind\n7,0.5,01,3,NA\n", "NA"),
        ("kind;y;remark;code;x\n01;3;1..;01;0,5\n", "01"),
        ("Y,CODE, X\n3,01,0.5\n", None),
        ("New flowers\n\nx,code,y\n0.5,01,3\n", None),
        ("7,0.5,01,3,NA\n", "NA"),
        ("7,0.5,01,3\n", None),
        ("0.5,01,3,NA\n", "NA"),
        ("0.5 01 3\n", None),
    ],
)
def test_columns_match_by_name_or_position_and_training_decides_their_type(match, content, label):
    data = match(content)
    assert list(data.features.columns) == ["x", "code", "y"]
    assert cells_of(data) == [[0.5, "01", 3]]
    assert (data.labels is None) if label is None else (data.labels.tolist() == [label])


def test_every_row_gets_a_prediction_but_only_labelled_rows_are_tested(match):
    content = "x,code,y,kind\n?,?,?,?\n,new,,01\n1,B,2,\n"
    data = match(content)
    assert cells_of(data) == [[None, None, None], [None, "new", None], [1, "B", 2]]
    assert data.labels.tolist() == [None, "01", None]
    tested = match(content, labelled=True)
    assert tested.labels.tolist() == ["01"]
    assert "2 rows with no label" in tested.description[1]


def test_test_labels_are_spelled_as_in_training(match):
    data = match("x,y\n1,1.0\n2,0\n3,2\n", "x,y\n.1,0\n.2,1\n", labelled=True)
    assert data.labels.tolist() == ["1", "0", "2"]
    assert 'the training table has no label "2"' in data.description[1]


def test_a_training_table_without_a_header_matches_by_position(match):
    training = ".1,.5,a\n.2,.3,b\n.4,.1,a\n"
    assert cells_of(match("u,v\n1,2\n", training)) == [[1, 2]]
    assert cells_of(match("1,\n", training)) == [[1, None]]


def test_a_first_row_of_words_is_data_unless_it_has_the_training_names(match):
    training = "colour,size,ripe\n" + "red,big,yes\nblue,small,no\n" * 3
    assert cells_of(match("red,big\nblue,small\n", training)) == [["red", "big"], ["blue", "small"]]
    assert cells_of(match("size,colour\nbig,red\n", training)) == [["red", "big"]]


def test_numbers_as_names_are_recognised(match):
    training = "400,410,420,class\n.1,.5,.2,a\n.2,.3,.1,b\n.4,.1,.2,a\n"
    assert cells_of(match("420,400,410\n3,1,2\n", training)) == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,code\n1,B\n", {}, 'lacks 1 column of the training table: "y"'),
        ("a,b,c\n1,B,2\n", {}, "lacks 3 columns"),
        ("x,code,y\n1,B,2\n", {"labelled": True}, 'lacks 1 column.*"kind"'),
        ("1,2\n", {}, "2 columns, and 3 or 4 or 5 are needed"),
        ("x,code,y\n1,B,two\n2,B,two\n", {}, 'line 2, column "y": "two" is not a number'),
        ("0.5,B,3,01\n", {}, "may be the label or a feature"),
        ("x,code,y\n", {}, "no rows"),
        ("1,.4,.7\n2,.3,.9\n", {"training": ".1,.5,a\n.2,.3,b\n"}, "may be the label or a feature"),
    ],
)
def test_a_file_that_does_not_match_is_refused(match, content, options, message):
    with pytest.raises(InputError, match=message):
        match(content, **options)


@pytest.mark.parametrize("rows", [4, 400])
def test_rows_of_empty_cells_and_a_last_total_are_rows_to_predict(match, rows):
    content = "id,x,code,y\n,,,\n" + "1,1,B,2\n" * rows + ",,,\n\n2,5,C,1\nTotal,3,B,4\n"
    empty = [[None] * 3]
    expected = empty + [[1, "B", 2]] * rows + empty + [[5, "C", 1], [3, "B", 4]]
    assert cells_of(match(content)) == expected


def test_a_last_row_that_cannot_be_data_is_still_a_footer(match):
    assert cells_of(match("x,code,y\n1,B,2\n3,C,4\nTotal,,6\n")) == [[1, "B", 2], [3, "C", 4]]


def test_a_blank_line_in_a_single_column_is_a_row_to_predict(match):
    assert cells_of(match("x\n1\n\n2\n\n", "x,y\n.1,a\n.2,b\n")) == [[1], [None], [2]]


def test_a_changed_unit_is_refused_and_a_bare_number_is_not(match):
    training = "n,mass,kind\n.1,2500 g,a\n.2,3100 g,b\n"
    for content in ("n,mass\n1,2600 g\n", "n,mass\n1,2600\n"):
        assert cells_of(match(content, training)) == [[1, 2600]]
    with pytest.raises(InputError, match=r'"mass" is in "kg", and the training .* in "g"'):
        match("n,mass\n1,2.5 kg\n", training)


def test_a_last_row_called_total_is_predicted_though_its_numbers_have_units():
    rows = "".join(f"{n},{2000 + n * n} g,{'ab'[n % 2]}\n" for n in range(20))
    schema = read_dataset(io.StringIO(f"id,mass,kind\n{rows}")).schema
    later = read_matching(io.StringIO("id,mass\n1,2500 g\n2,2550 g\nTotal,2600 g\n"), schema)
    assert later.features["mass"].tolist() == [2500, 2550, 2600]
    with pytest.raises(InputError, match="a unit that other cells do not share"):
        read_matching(io.StringIO("id,mass\n1,2500 g\n2,2600 g\n3,2.5 kg\n"), schema)


def test_one_column_is_not_split_at_its_units_or_decimal_commas(match):
    training = "mass,kind\n2500 g,a\n3100 g,b\n"
    assert cells_of(match("mass\n2500 g\n2600 g\n", training)) == [[2500], [2600]]
    assert cells_of(match("Mass\n2,5\n3,5\n", training)) == [[2.5], [3.5]]
    assert cells_of(match("Mass\nkind,mass\na,1\nb,2\n", training)) == [[1], [2]]
    with pytest.raises(InputError, match=r'line 4, column "mass": "2\.5 kg"'):
        match("mass\n2500 g\n2600 g\n2.5 kg\n", training)
