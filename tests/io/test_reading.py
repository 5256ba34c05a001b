import csv
import io
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from deap_metric.errors import InputError
from deap_metric.io import reading
from deap_metric.io.columns import find_column, find_columns
from deap_metric.io.readers import formats, sources, workbooks
from deap_metric.io.readers.parsing import Body
from deap_metric.io.reading import read_table
from deap_metric.io.roles import read_dataset

NAMES = ["length cm", "weight", "colour", "espèce"]
ROWS = [
    [5.1, 1250.5, "red", "café"],
    [4.9, 980.0, "dark blue", "café"],
    [4.7, 1100.25, "red", "té"],
    [-4.6, 2300.0, "green", "té"],
    [5.0, 875.5, "dark blue", "café"],
    [5.4, 1999.0, "red", "té"],
]


def as_text(rows=ROWS, names=NAMES, number=str, **dialect):
    file = io.StringIO()
    spelled = [[number(cell) if isinstance(cell, float) else cell for cell in row] for row in rows]
    csv.writer(file, lineterminator="\n", **dialect).writerows([names] * bool(names) + spelled)
    return file.getvalue()


def comma(number):
    return str(number).replace(".", ",")


def swapped(number):
    return f"{number:,}".translate(str.maketrans(".,", ",."))


CSV = as_text()


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read


def cells_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


SPELLINGS = {
    "comma": CSV,
    "tab": as_text(delimiter="\t"),
    "semicolon": as_text(delimiter=";"),
    "bar": as_text(delimiter="|"),
    "space": as_text(delimiter=" "),
    "aligned": as_text(delimiter="|", quoting=csv.QUOTE_NONNUMERIC).replace("|", "   "),
    "all quoted": as_text(quoting=csv.QUOTE_ALL),
    "space after separator": CSV.replace(",", ", "),
    "spaces round cells": CSV.replace(",", " , ").replace("\n", " \n"),
    "decimal comma": as_text(delimiter=";", number=comma),
    "decimal comma, tab": as_text(delimiter="\t", number=comma),
    "decimal comma, quoted": as_text(number=comma),
    "thousands commas": as_text(number="{:,}".format),
    "thousands points": as_text(delimiter=";", number=swapped),
    "thousands spaces": as_text(delimiter=";", number=lambda n: swapped(n).replace(".", "\xa0")),
    "exponents": as_text(number="{:E}".format),
    "typeset minus": CSV.replace("-", "−"),
    "units": as_text(number="{} kg".format),
    "units with no space": as_text(number="{:g}kg".format),
    "signed percentages": as_text(number=lambda n: f"{n:+.2%}"),
    "row of units": CSV.replace("\n", "\ncm,g,,\n", 1),
    "percentages": as_text(number=lambda n: f"{n:.2%}"),
    "currency": as_text(number="${:,.2f}".format),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "cr, blank first line": "\r" + CSV.replace("\n", "\r"),
    "no final newline": CSV.strip(),
    "utf-8 with mark": CSV.encode("utf-8-sig"),
    "utf-16": as_text(delimiter="\t").encode("utf-16"),
    "windows-1252": CSV.encode("cp1252"),
    "decomposed accents": CSV.replace("é", "e\u0301", 2),
    "blank lines": "\n" + CSV.replace("\n", "\n\n  \n"),
    "rows of separators": CSV.replace("té\n", "té\n,,,\n"),
    "trailing separator": CSV.replace("\n", ",\n"),
    "trailing separator below the header": CSV.replace("é\n", "é,\n"),
    "trailing separator in the header": CSV.replace("\n", ",\n", 1),
    "empty first column": "," + CSV.strip().replace("\n", "\n,"),
    "title": "Flowers of the valley\n\n" + CSV,
    "padded title": "Flowers,,,\nRows:,6,,\n,,,\n" + CSV,
    "title of two lines": '"Flowers\nof the valley",,,\n' + CSV,
    "group names": "Size,,Looks,\n" + CSV,
    "comments": "# made by hand, with care, in May, at home, alone\n" + CSV,
    "separator hint": "sep=;\n" + as_text(delimiter=";"),
    "totals": CSV + "Total,8505.25,,\n",
    "averages": CSV + "Promedio,1417.5,,\n",
    "remark": CSV + "\nSource: the garden\n",
    "padded remark": CSV + "Source: the garden,,,\n",
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_table(read, content):
    frame = read(content)
    assert list(frame.columns) == NAMES
    assert cells_of(frame) == ROWS


def test_the_result_is_an_ordinary_frame(read):
    frame = read(CSV)
    pd.testing.assert_frame_equal(frame, pd.read_csv(io.StringIO(CSV)))
    frame.loc[0, "weight"] = 1.0
    frame.loc[0, "colour"] = "pink"
    assert cells_of(frame)[0] == [5.1, 1.0, "pink", "café"]


def test_what_is_skipped_is_noted(read):
    assert read("Flowers\n" + CSV + "Total,1,,\n").attrs["notes"] == (
        "skipped 1 row above the table",
        "skipped totals or remarks from line 9 on",
    )


@pytest.mark.parametrize(
    ("first", "rest", "is_header"),
    [
        ("5.1,3.5,1.4,a", "4.9,3,1.4,a 4.7,3.2,1.3,b 4.6,3.1,1.5,b", False),
        ("1,2,3,rare", "2,3,4,a 4,1,3,a 1,1,2,a 7,3,5,a", False),
        (",,3.5,a", "4.9,3,1.4,a 4.7,3.2,1.3,b 4.6,3.1,1.5,b", False),
        ("?,?,?,a", "4.9,3,1.4,a 4.7,3.2,1.3,b 4.6,3.1,1.5,b", False),
        ("Ann,1,2,x", "Bob,3,1,y Cy,2,2,y Di,5,0,x", False),
        ("red,big,yes", "red,small,no blue,big,no blue,big,yes red,big,no", False),
        ("colour,size,ripe", "red,small,no blue,big,no blue,big,yes red,big,no", True),
        ("0,1,2,3", "4.9,3,1.4,0 4.7,3.2,1.3,1 4.6,3.1,5.5,1", True),
        (",0,1,2", "0,3.5,1.4,a 1,3.2,1.3,b 2,3.1,5.5,b", True),
        ("400,410,420,kind", "0.9,0.3,0.4,a 0.7,0.2,0.3,b 0.6,0.1,0.5,b 0.1,0.1,0.5,a", True),
        ("400,410,420,kind", "0.9,0.3,0.4,1 0.7,0.2,0.3,2 0.6,0.1,0.5,2", True),
        ("town,2019,2020,class", "Ayr,3,1,y Ely,2,2,y Rye,5,0,x", True),
        ("height,2020,width,kind", "4.9,3,1.4,a 4.7,3.2,1.3,b 4.6,3.1,1.5,b", True),
        ("Na,K,NA,kind", "4.9,3,1.4,a", True),
    ],
)
def test_header_or_data(read, first, rest, is_header):
    frame = read("\n".join([first, *rest.split()]))
    assert len(frame) == len(rest.split()) + (not is_header)
    assert frame.columns[-1] == (first.split(",")[-1] if is_header else f"column_{frame.shape[1]}")


def test_the_header_can_be_forced_either_way(read):
    assert list(read("7,3\n1,2\n4,4\n", header=True).columns) == ["7", "3"]
    assert len(read("a,b\nc,d\ne,f\n", header=False)) == 3


def test_a_header_one_name_short_is_above_row_names(read):
    frame = read('"x" "y"\n"r1" 0.5 2\n"r2" 0.7 3\n"r3" 0.2 3\n')
    assert list(frame.columns) == ["row names", "x", "y"]
    assert frame["x"].tolist() == [0.5, 0.7, 0.2]


def test_repeated_and_missing_names_become_distinct(read):
    frame = read("a,a,a_2,,b\n1,2,3,4,5\n6,7,8,9,1\n")
    assert list(frame.columns) == ["a", "a_3", "a_2", "column_4", "b"]
    assert '"a_3"' in frame.attrs["notes"][0]


def test_missing_marks_depend_on_the_column(read):
    frame = read('x,land\n1,NA\nNA,None\n?,?\n,""\n n/a ,UK\n2,\n')
    assert cells_of(frame) == [[1, "NA"], [None, "None"], [None, None], [None, "UK"], [2, None]]


def test_a_few_common_words_among_digits_are_categories(read):
    frame = read("doors,class\n" + "2,3rd\n3,3rd\n4,1st\n5more,2nd\n" * 3)
    assert cells_of(frame)[:4] == [["2", "3rd"], ["3", "3rd"], ["4", "1st"], ["5more", "2nd"]]


@pytest.mark.parametrize(
    "date", ["2024-01-1{}", "1{}.01.2024", "1/1{}/24", "1{} Jan 2024", "2024 Q{}"]
)
def test_dates_stay_text(read, date):
    frame = read("day,x\n" + "".join(f"{date.format(n)},{n}\n" for n in range(5)))
    assert frame["day"].tolist() == [date.format(n) for n in range(5)]


def test_categorical_keeps_text_and_ignore_spares_the_check(read):
    frame = read("a,b,c\n01,1,1\n1.50,x,2\n+1,3,3\n", categorical="A", ignore=[2])
    assert cells_of(frame) == [["01", 1], ["1.50", 2], ["+1", 3]]


def test_a_comma_that_could_be_either_follows_the_file(read):
    assert read('a,b\n"1,250",1\n980,2\n')["a"].tolist() == [1250, 980]
    assert read("a;b\n1,250;1\n980;2\n")["a"].tolist() == [1.25, 980]
    assert read("a\tb\n1,250\t0.5\n980\t2\n")["a"].tolist() == [1250, 980]
    assert read("a;b\n1.250;0,5\n980;2\n")["a"].tolist() == [1250, 980]


LONG = "x,y,kind\n" + "".join(f"{n % 7}.5,{n % 11},{'ab'[n % 2]}\n" for n in range(400))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("4.7", "4..7"), r'line 4, column "length cm": "4\.\.7" is not a number'),
        ("Title\n\n" + CSV.replace("red", '"r\ned"').replace("4.7", "x"), "line 7, column"),
        ("5.1,3..5,a\n4.9,3,a\n4.7,3.2,b\n4.6,3.1,b\n", 'line 1, column "column_2".*header=True'),
        ("x,y\n0,1\n1,1\nO,2\n0,2\n1,2\n", 'line 4, column "x": "O" is not a number'),
        (CSV.replace("4.7", '"4,7"'), "line 4.*decimal mark"),
        (CSV.replace("4.7", "inf"), 'line 4.*"inf" is not a number'),
        (CSV.replace("4.7", "-1e200"), "line 4.*beyond"),
        (CSV.replace("4.7", "\x1b[2J"), r'"\\x1b\[2J" is not'),
        (CSV.replace("\n", "\ncm,,,\n", 1), "line 2.*units"),
        ("x,y\n1 kg,1\n2 kg,1\n300 g,2\n", 'line 4.*"300 g"'),
        ("a\tb\n1,250\t1\n980\t2\n", "line 2.*decimals or thousands"),
        (as_text(number=comma).replace('"', ""), "line 1: 4 names above rows of 6 cells"),
        (CSV.replace(",green", ""), "line 5: 3 cells where the table has 4"),
        (CSV.replace("green", "green,tall"), "line 5: 5 cells"),
        (CSV.replace("green,", 'green,"'), "line 5: .*quotation mark"),
        (CSV[:-12], "line 7: 2 cells"),
        (LONG + "1.5,a\n" + LONG[9:], "line 402: 2 cells"),
        (LONG + "1.5,2,3,a\n", "line 402: 4 cells"),
        (LONG.replace(",", " ") + "1.5 a\n", "line 402: 2 cells"),
        (LONG + "1.5,2x,a\n", 'line 402, column "y"'),
        (LONG + LONG, 'line 402, column "x": "x" is not'),
        ("", "no rows"),
        (" \n,,\n", "no rows"),
        ("a,b,c\n", "no rows"),
        (bytes(range(256)) * 20, "not a text table"),
        ('[\n{"a": 1, "b": 2},\n{"a": 3, "b": 4}\n]', "in JSON format"),
        (b"PK\x03\x04 cut short", "damaged"),
    ],
    ids=lambda value: repr(value)[-25:],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("ending", ["", ",,\n", "Total,5,\n", "Sum,5,c\n", "The end\n", "\n \n"])
def test_the_end_of_a_long_file_is_checked_too(read, ending):
    frame = read(LONG + "3,4,\n" + ending)
    assert len(frame) == 401
    assert cells_of(frame)[-1] == [3, 4, None]


def test_a_path_must_be_a_file(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is not a file"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("module", "limit", "unit"),
    [
        (formats, "MAX_BYTES", "bytes"),
        (sources, "MAX_LINE_LENGTH", "characters"),
        (sources, "MAX_CELLS", "cells"),
        (sources, "MAX_COLUMNS", "columns"),
    ],
)
def test_a_file_past_a_limit_is_refused_before_it_is_parsed(read, monkeypatch, module, limit, unit):
    monkeypatch.setattr(module, limit, 2)
    monkeypatch.delattr(pd, "read_csv")
    with pytest.raises(InputError, match=f"limit of 2 {unit}"):
        read(LONG)


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (";", ","), ("\t", ",")])
def test_ten_thousand_columns(read, delimiter, decimal):
    numbers = np.random.default_rng(0).normal(size=(4, 10_000)).round(2)
    numbers[3, 5] = np.nan
    frame = pd.DataFrame(numbers).add_prefix("x").assign(land=["NA", "UK", "UK", "NA"])
    text = frame.to_csv(sep=delimiter, decimal=decimal, na_rep="NA", index=False)
    assert cells_of(read(text)) == cells_of(frame)


ARFF = """% A comment
@RELATION flowers
@attribute 'length cm' NUMERIC
@attribute doors{01, 2}
@ATTRIBUTE\tnote string
@attribute class {'a, b', "it's"}

@data
% Another
5.1, 01, 'don\\'t', 'a, b'
?,2,?,"it's" % and a third
1e2,2,plain,?
"""


def test_arff(read):
    frame = read(ARFF)
    assert list(frame.columns) == ["length cm", "doors", "note", "class"]
    assert cells_of(frame) == [
        [5.1, "01", "don't", "a, b"],
        [None, "2", None, "it's"],
        [100, "2", "plain", None],
    ]


def test_keel_names_its_output(tmp_path):
    path = tmp_path / "table.dat"
    path.write_text(
        "@relation r\n@attribute y {p,n}\n@attribute x real[0.0, 9.0]\n@inputs x\n@outputs y\n"
        "@data\np, 1.5\nn, <null>\n"
    )
    data = read_dataset(path)
    assert data.labels.tolist() == ["p", "n"]
    assert cells_of(data.features) == [[1.5], [None]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1e2", "many", 'line 12, column "length cm"'),
        ("'a, b'\n?", "'a, b'c\n?", "line 10: 5 cells"),
        ("plain,", "", "line 12: 3 cells"),
        ("1e2,2,plain,?", "{0 1, 4 2}", 'line 12: there is no attribute "4"'),
        ("string", "relational", "line 5: cannot read"),
        ("@data", "", "line 10: cannot read"),
        (ARFF[80:], "", "line 4|ends before"),
    ],
)
def test_a_damaged_arff_file_is_refused(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(ARFF.replace(old, new))


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_a_workbook_with_a_cover_a_title_and_a_margin(read):
    table = [[None, *row] for row in [["Flowers"], [], NAMES, *ROWS, ["Total", "=SUM(C4:C9)"]]]
    frame = read(workbook(Cover=[["Exported", "today"]], Data=table))
    assert list(frame.columns) == NAMES
    assert cells_of(frame) == ROWS
    assert 'read the sheet "Data", not "Cover"' in frame.attrs["notes"][0]


def test_errors_in_a_workbook_give_its_row_number(read):
    with pytest.raises(InputError, match=r'line 9, column "weight": "#DIV/0!"'):
        read(workbook(Data=[[], NAMES, *ROWS, [1.0, "#DIV/0!", "red", "té"]]))
    with pytest.raises(InputError, match="damaged"):
        read(workbook(Data=ROWS)[:-100])


@pytest.mark.parametrize("limit", ["MAX_WORKBOOK_BYTES", "MAX_WORKBOOK_CELLS"])
def test_a_workbook_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(workbooks, limit, 10)
    with pytest.raises(InputError, match="limit of 10 "):
        read(workbook(Data=ROWS))


def test_a_column_is_found_by_name_before_number():
    names = ["Cr", "cr", "1", "Stress"]
    assert [find_column(names, c) for c in ("cr", "STRESS", "1", 1, "4")] == [
        *("cr", "Stress", "1", "Cr", "Stress")
    ]
    with pytest.raises(InputError, match='Did you mean "Stress"'):
        find_column(names, "Stres")
    with pytest.raises(InputError, match="from 1 to 4"):
        find_column(names, 0)


def test_columns_may_be_listed_with_commas_and_ranges():
    names = ["id", "a", "b", "c", "x..y", "p,q"]
    assert find_columns(names, "c..a") == ["a", "b", "c"]
    assert find_columns(names, ["1,3..4", "X..Y", "p,q", "id"]) == ["id", "b", "c", "x..y", "p,q"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("padding", [199_990, 199_991, 300_000])
def test_the_whole_file_decides_the_encoding(read, encoding, padding):
    rows = "1,a\n" * (padding // 4) + "1," + "a" * (padding % 4 + 1)
    assert read(f"x,y\n{rows}\n2,é\n".encode(encoding))["y"].iloc[-1] == "é"


def test_a_cell_may_be_long_or_span_lines(read):
    assert len(read(f'x,y\n1,"{"a" * 140_000}"\n2,b\n')["y"][0]) == 140_000
    rows = [[n / 4, "one two\nthree four", "red fox"] for n in range(90)]
    assert cells_of(read(as_text(rows, ["n", "text", "label"], delimiter=";"))) == rows


def test_a_bad_cell_says_which_column_it_is_in(read):
    with pytest.raises(reading.CellError) as caught:
        read(CSV.replace("4.7", "<5"))
    assert caught.value.column == "length cm"
    assert caught.value.problem == 'line 4, column "length cm": "<5" is not a number'
    assert "--" not in str(caught.value).partition("line 4")[2]


fuzz = settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
ROW = st.tuples(
    st.integers(-(10**6), 10**6).map(lambda n: n / 100),
    st.none() | st.integers(-999, 999),
    st.sampled_from(["red", "dark blue", 'say "hi"', "a,b;c", "two\nlines", "=1+1", None]),
    st.sampled_from(["yes", "no"]),
).map(list)


@fuzz
@given(st.lists(ROW, min_size=4, max_size=30), st.sampled_from(",;\t"), st.booleans())
def test_what_the_csv_module_writes_is_read_back(read, rows, delimiter, decimal_comma):
    frame = read(as_text(rows, delimiter=delimiter, number=comma if decimal_comma else str))
    assert list(frame.columns) == NAMES
    assert cells_of(frame) == rows


SPLINTERS = [*"\"',;\t\n\r\0 ?%{@\\-.1eé", "", "NA", "1e999", "Total", "@data\n", "9" * 400]


@fuzz
@given(
    st.sampled_from([CSV, ARFF, SPELLINGS["aligned"], SPELLINGS["thousands points"], "1,2\n3,4"]),
    st.lists(st.tuples(st.integers(0, 250), st.integers(0, 40), st.sampled_from(SPLINTERS))),
)
def test_a_mangled_file_is_read_or_refused_but_never_crashes(tmp_path, text, edits):
    for start, length, splinter in edits:
        text = text[:start] + splinter + text[start + length :]
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    try:
        data = read_dataset(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert len(data.features) == len(data.labels) > 1


PLAIN_ARFF = "@attribute x real\n@attribute y {a,b}\n@data\n" + "1.5,a\n?,b\n" * 3
QUICK = {
    "totals": LONG + LONG[9:] * 80 + ",,\nTotal,5,\n\nChecked by me\n",
    "arff": PLAIN_ARFF,
    "rows of separators": LONG + LONG[9:] * 80 + ",,\r\n" * 50,
}


def outcome(path):
    try:
        frame = read_table(path)
    except InputError as error:
        return str(error)
    return cells_of(frame), frame.attrs


@pytest.mark.parametrize("text", QUICK.values(), ids=QUICK)
def test_totals_and_arff_need_no_pass_in_python(tmp_path, monkeypatch, text):
    (path := tmp_path / "table").write_bytes(text.encode())
    with monkeypatch.context() as patch:
        patch.setattr(Body, "_is_regular", lambda *_: False)
        expected = outcome(path)
    monkeypatch.delattr(Body, "_rows")
    assert outcome(path) == expected


@fuzz
@given(
    st.sampled_from([PLAIN_ARFF, LONG + "Total,5,\nThe end\n"]),
    st.lists(st.tuples(st.integers(1, 30), st.sampled_from(SPLINTERS)), max_size=3),
)
def test_both_ways_of_parsing_agree_on_a_mangled_ending(tmp_path, text, edits):
    for start, splinter in edits:
        text = text[:-start] + splinter + text[-start:]
    (path := tmp_path / "table").write_bytes(text.encode())
    with mock.patch.object(Body, "_is_regular", return_value=False):
        expected = outcome(path)
    with mock.patch("deap_metric.io.readers.formats._MAPPED_BYTES", 10):
        assert outcome(path) == expected


def test_short_lines_under_a_wide_table_are_refused_before_they_are_padded(read, monkeypatch):
    monkeypatch.delattr(pd, "read_csv")
    with pytest.raises(InputError, match="line 131: 1 cell where the table has 300 columns"):
        read(("1," * 299 + "1\n") * 130 + "1\n" * 5_000)
