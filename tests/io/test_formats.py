"""Each format is read as its file declares it."""

import bz2
import datetime
import decimal
import gzip
import io
import lzma
import sys
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from deap_metric.errors import InputError
from deap_metric.io.export import to_xlsx
from deap_metric.io.matching import read_matching
from deap_metric.io.readers import formats
from deap_metric.io.reading import read_table
from deap_metric.io.roles import make_table, read_dataset
from deap_metric.io.table import Schema

CSV = b"mass,kind\n1.5,oak\n2.25,elm\n3.5,oak\n"
ROWS = [[1.5, "oak"], [2.25, "elm"], [3.5, "oak"]]
HEADER = ["mass", "kind"]


def file(content):
    return io.BytesIO(content.encode() if isinstance(content, str) else content)


def cells_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def workbook(merge=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for cells in merge:
        sheet.merge_cells(cells)
    book.save(content := io.BytesIO())
    return content.getvalue()


def edited(book, *replacements):
    archive = zipfile.ZipFile(file(book))
    members = {name: archive.read(name) for name in archive.namelist()}
    for old, new in replacements:
        members = {name: xml.replace(old, new) for name, xml in members.items()}
    return zipped(members)


BOOK = workbook(Data=[HEADER, *ROWS])
PACKED = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip from macOS": zipped({"a/": "", "a/t.csv": CSV, "__MACOSX/a/._t.csv": "x"}),
    "zipped workbook": zipped({"t.xlsx": BOOK}),
    "strict workbook": edited(
        BOOK,
        (b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"),
        (b"schemas.openxmlformats.org/officeDocument/2006", b"purl.oclc.org/ooxml/officeDocument"),
    ),
    "two million empty cells": edited(
        BOOK, (b"</sheetData>", b"<row>" + b"<c/>" * 2_000_000 + b"</row></sheetData>")
    ),
    "xls": (Path(__file__).parent / "samples" / "trees.xls").read_bytes(),
    "ods": (Path(__file__).parent / "samples" / "trees.ods").read_bytes(),
}


@pytest.mark.parametrize("content", PACKED.values(), ids=PACKED)
def test_every_container_gives_the_same_table(tmp_path, content):
    (tmp_path / "table").write_bytes(content)
    for frame in (read_table(tmp_path / "table"), read_table(file(content))):
        assert (list(frame), cells_of(frame)) == (HEADER, ROWS)


@pytest.mark.parametrize("content", PACKED.values(), ids=PACKED)
def test_a_container_that_is_cut_short_is_refused(content):
    with pytest.raises(InputError, match="damaged"):
        read_table(file(content[: len(content) // 4]))


def test_an_open_text_file_and_standard_input(monkeypatch):
    assert cells_of(read_table(io.StringIO(CSV.decode()))) == ROWS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(file(gzip.compress(CSV))))
    assert cells_of(read_table("-")) == cells_of(read_table("-")) == ROWS


def test_one_of_several_files_in_a_zip_must_be_chosen():
    content = zipped({"notes.txt": "hello", "trees.csv": CSV})
    with pytest.raises(InputError, match=r'"notes\.txt", "trees\.csv".*sheet='):
        read_table(file(content))
    assert cells_of(read_table(file(content), sheet="trees.csv")) == ROWS


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"t": content})])
def test_the_limit_on_size_holds_for_what_is_unpacked(monkeypatch, pack):
    monkeypatch.setattr(formats, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="limit of 10,000 bytes"):
        read_table(file(pack(CSV * 1_000)))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"%PDF-1.7\n", "PDF"),
        (b"SQLite format 3\0", "SQLite"),
        (b"\x93NUMPY\1\0", "NumPy"),
        (gzip.compress(b"RDX3\nX\n", mtime=0), "R data"),
        (b"<!DOCTYPE html><table>", "HTML"),
    ],
)
def test_a_format_that_is_not_read_is_named(content, name):
    with pytest.raises(InputError, match=f"is in {name}"):
        read_table(file(content))


def test_the_largest_sheet_is_read_unless_another_is_chosen_or_has_the_training_columns():
    codebook = [["variable", "meaning"], *([f"v{n}", "a reading"] for n in range(30))]
    wide = [[f"v{n}" for n in range(9)], *np.random.default_rng(0).random((9, 9)).tolist()]
    book = workbook(Codebook=codebook, Wide=wide, Trees=[HEADER, *ROWS])
    assert read_table(file(book)).shape == (9, 9)
    assert cells_of(read_table(file(book), sheet="trees")) == ROWS
    assert cells_of(read_table(file(book), sheet=3)) == ROWS
    assert len(read_matching(file(book), read_dataset(file(CSV)).schema)) == 3
    with pytest.raises(InputError, match='no sheet "Q"\\. The sheets are "Codebook"'):
        read_table(file(book), sheet="Q")


def test_a_workbook_keeps_its_numbers_durations_and_merged_cells():
    rows = [
        ["mass", "drying", "kind"],
        [3.125, datetime.timedelta(hours=36), "oak"],
        [4.125, datetime.time(6), None],
        ["2,5", datetime.timedelta(hours=48), "elm"],
    ]
    frame = read_table(file(workbook(merge=["C2:C3"], Data=rows)))
    assert cells_of(frame) == [[3.125, 1.5, "oak"], [4.125, 0.25, "oak"], [2.5, 2, "elm"]]


def test_formulas_without_saved_values_are_no_gaps():
    book = workbook(Data=[["twice", *HEADER], *(["=B2*2", *row] for row in ROWS)])
    with pytest.raises(InputError, match='"twice" holds formulas with no saved values'):
        read_table(file(book))
    assert cells_of(read_table(file(book), ignore="twice")) == ROWS


def test_a_far_cell_is_refused_before_room_is_made_for_the_sheet(monkeypatch):
    monkeypatch.setattr("python_calamine.load_workbook", None)
    far = b'<row r="90000"><c r="ALL90000"><v>1</v></c></row></sheetData>'
    with pytest.raises(InputError, match="cells in a sheet"):
        read_table(file(edited(BOOK, (b"</sheetData>", far))))
    far = (
        b'<table:table-row table:number-rows-repeated="30000"><table:table-cell '
        b'table:number-columns-repeated="1000" office:value-type="float" office:value="1"/>'
        b"</table:table-row></table:table>"
    )
    with pytest.raises(InputError, match="cells in a sheet"):
        read_table(file(edited(PACKED["ods"], (b"</table:table>", far))))


def test_floats_keep_every_digit_through_a_workbook_and_a_text_file():
    frame = pd.DataFrame({"x": [0.1 + 0.2, 1 / 3, 1.23e-18, 123456789.12345679], "y": "a"})
    assert cells_of(read_table(file(to_xlsx(frame)))) == cells_of(frame)
    assert read_table(file("x,y\n0.00000000000000000123,a\n2,b\n"))["x"][0] == 1.23e-18


TYPED = pd.DataFrame(
    {
        "code": ["01", "?", "01", None] * 3,
        "level": pd.Categorical(list("abcdefghijka")),
        "count": pd.array([1, None, 3, 3] * 3, dtype="Int64"),
        "price": [decimal.Decimal("1.25")] * 12,
        "wait": pd.to_timedelta(np.arange(12) * 12.5, unit="h"),
        "when": pd.date_range("2024-01-01", periods=12),
    }
)


def test_parquet_and_a_frame_keep_their_types():
    labels = [0, 1] * 6
    for table in (
        read_dataset(file(TYPED.assign(y=labels).to_parquet())),
        make_table(TYPED, labels),
    ):
        assert table.schema.features == ("code", "level", "count", "price", "wait")
        assert table.schema.categorical == ("code", "level")
        assert table.schema.classes == ("0", "1")
        assert cells_of(table.features)[1] == ["?", "b", None, 1.25, 12.5 / 24]


def test_parquet_without_its_extra_says_what_to_install(monkeypatch):
    content = TYPED.to_parquet()
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match='"parquet" extra'):
        read_table(file(content))


def test_libsvm_has_its_label_first_and_leaves_out_zeros():
    table = read_dataset(file("# trees\n+1 1:2.5 3:7.5\n-1 2:0.5\n+1\n"))
    assert cells_of(table.features) == [[2.5, 0, 7.5], [0, 0.5, 0], [0, 0, 0]]
    assert table.labels.tolist() == ["1", "-1", "1"]
    assert cells_of(read_matching(file("1 2:4\n"), table.schema).features) == [[0, 4, 0]]
    with pytest.raises(InputError, match="limit of 50,000 columns"):
        read_table(file("1 2000000000:1\n"))


R_TABLE = '"","land","grade","x","y"\n' + "".join(
    f'"{n}",{land},"{n % 2}",{n}.5,{label}\n'
    for n, (land, label) in enumerate([('"NA"', '"a"'), ("NA", '"b"'), ('"UK"', "NA")] * 2, 1)
)


def test_where_text_is_quoted_a_bare_na_is_missing_and_a_quoted_number_is_text():
    table = read_dataset(file(R_TABLE))
    assert table.labels.tolist() == ["a", "b", "a", "b"]
    assert cells_of(table.features)[:2] == [["NA", "1", 1.5], [None, "0", 2.5]]
    assert len(read_dataset(file("Lands of the north\n" + R_TABLE))) == 4


def test_where_all_is_quoted_or_nothing_is_quotes_say_nothing():
    quoted = '"n","land"\n"1","NA"\n"2","UK"\n"3",\n'
    assert cells_of(read_table(file(quoted))) == [[1, "NA"], [2, "UK"], [3, None]]
    assert cells_of(read_table(file('n,land\n1,NA\n2,"A, B"\n'))) == [[1, "NA"], [2, "A, B"]]


HEAD = "@relation r\n@attribute x numeric\n@attribute k {low,'very high'}\n@data\n"
DENSE = "1.5,low\n0,'very high'\n"
ARFF = {
    "a stray line above": "% A comment that\n runs on, and on\n" + HEAD + DENSE,
    "a hash comment": HEAD.replace("@data", "#@inputs x\n@data") + DENSE,
    "an unknown type": HEAD.replace("{low,'very high'}", "unknown") + DENSE,
    "tabs and quotes": HEAD + DENSE.replace(",", "\t"),
    "weights": HEAD + DENSE.replace("\n", ", {2.5}\n"),
    "sparse": HEAD + "{0 1.5}\n{1 'very high'}, {3}\n",
}


@pytest.mark.parametrize("content", ARFF.values(), ids=ARFF)
def test_every_dialect_of_arff(content):
    frame = read_table(file(content))
    assert cells_of(frame) == [[1.5, "low"], [0, "very high"]]
    assert bool(frame.attrs["notes"]) == ("}\n" in content[-4:])


def test_arff_levels_are_the_declared_ones():
    with pytest.raises(InputError, match='line 7, column "k": "lo" is not declared'):
        read_table(file(HEAD + DENSE + "2,lo\n"))
    rows = "1,'?'\n2,?\n3,'a\\nb'\n"
    content = HEAD.replace("low,'very high'", "'?','a\\nb'") + rows
    assert cells_of(read_table(file(content))) == [[1, "?"], [2, None], [3, "a\nb"]]
    assert cells_of(read_table(file(HEAD + "1,'?'\n2,low\n"))) == [[1, None], [2, "low"]]


def test_declared_dates_and_inputs_decide_the_features():
    days = ",".join(f"d{n}" for n in range(12))
    head = (
        f"@attribute taken date yyMMdd\n@attribute spare real\n@attribute days {{{days}}}\n"
        "@attribute k {a,b}\n@inputs taken, days\n@data\n"
    )
    content = head + "".join(f"24031{n % 2},0.5,d{n % 12},{'ab'[n % 2]}\n" for n in range(14))
    assert read_dataset(file(content)).schema.features == ("days",)
    assert read_dataset(file(content), keep="spare").schema.features == ("spare", "days")


def test_a_model_of_the_first_release_reads_its_tables_as_it_did():
    def read(content, *features):
        state = {"columns": [*features, "y"], "has_header": True, "target": "y", "classes": []}
        schema = Schema.from_dict(state | {"features": features, "categorical": features})
        assert Schema.from_dict(asdict(replace(schema, legacy=False))).legacy is False
        return cells_of(read_matching(file(content), schema).features)

    assert read(R_TABLE, "land")[:2] == [["NA"], ["NA"]]
    assert read(HEAD + "1,'?'\n2,'a\\nb'\n", "k") == [[None], ["anb"]]
    schema = Schema(("a", "b", "y"), True, "y", ("a", "b"), legacy=True)
    assert cells_of(read_matching(file('a,b\n"6,5",1.944\n'), schema).features) == [[6.5, 1.944]]
    first = [["kind", "at"], *[["oak", datetime.time(6)]] * 21]
    book = workbook(First=first, Larger=[["kind", "at"], *[["elm", "noon"]] * 50])
    assert read(book, "kind", "at") == [["oak", "06:00:00"]] * 21


@pytest.mark.parametrize(
    "rows",
    [
        "1.5 low {2}\n0 'very high' {.5}\n",
        "1.5,low,{2} % Weighed twice.\n0,'very high'\n",
        "# A comment, as KEEL writes it\n" + DENSE,
        "1.5\tlow\n0 , 'very high' % It's \"5%\".\n",
    ],
)
def test_weights_comments_and_separators_combine_in_arff(rows):
    assert cells_of(read_table(file(HEAD + rows))) == [[1.5, "low"], [0, "very high"]]


@pytest.mark.parametrize("row", ["1,Low", "{0 1.5, low}"])
def test_a_misspelt_level_or_sparse_cell_is_an_error(row):
    with pytest.raises(InputError, match="line 7"):
        read_table(file(HEAD + DENSE + row))


def test_declared_levels_are_classes_though_they_look_like_measurements():
    levels = [str(n * 7.5) for n in range(30)]
    head = f"@attribute x real\n@attribute k {{{','.join(levels)}}}\n@data\n"
    table = read_dataset(file(head + "".join(f"0.{n},{k}\n" for n, k in enumerate(levels))))
    assert set(table.schema.classes) == set(levels)


def test_parquet_keeps_categories_that_are_numbers():
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"zone": pd.Categorical([1, 2, 1, 2]), "kind": list("abba")})
    assert read_dataset(file(frame.to_parquet())).schema.categorical == ("zone",)


@pytest.mark.parametrize("label", ["1,3", "oak"])
def test_libsvm_rows_with_other_labels_never_pass_for_categories(label):
    with pytest.raises(InputError, match="libsvm"):
        read_table(file(f"{label} 1:2.5 2:3\n" * 3))


def test_r_writes_dates_bare_and_may_write_its_first_gap_late():
    dated = '"day","sex"\n2024-01-30,"f"\n2024-01-31,NA\n'
    assert read_table(file(dated))["sex"].isna().tolist() == [False, True]
    late = '"sex","kind"\n' + '"f","a"\n"m","b"\n' * 200 + 'NA,"a"\n'
    assert read_table(file(late))["sex"].isna().sum() == 1


def test_an_archive_may_hold_a_packed_file_or_a_workbook_with_sheets():
    assert cells_of(read_table(file(zipped({"trees.csv.gz": gzip.compress(CSV)})))) == ROWS
    book = workbook(Long=[HEADER, *ROWS, *ROWS], Short=[HEADER, *ROWS])
    assert cells_of(read_table(file(zipped({"trees.xlsx": book})), sheet="Short")) == ROWS


@pytest.mark.parametrize("name", [b"BZh", b"FEA1"])
def test_a_header_may_begin_as_a_binary_format_does(name):
    assert cells_of(read_table(file(CSV.replace(b"mass", name)))) == ROWS


def test_a_codebook_is_passed_over_though_it_is_larger():
    codebook = [["name", "meaning"], *[["mass", "in kg"]] * 30]
    assert cells_of(read_table(file(workbook(Codebook=codebook, Trees=[HEADER, *ROWS])))) == ROWS


def test_the_zeros_that_a_writer_puts_in_uncalculated_formulas_are_no_values():
    book = workbook(Trees=[HEADER, ["=1+1", "oak"], ["=2+2", "elm"]])
    zeros = edited(book, (b"<v />", b"<v>0</v>"), (b"<v></v>", b"<v>0</v>"), (b"<v/>", b"<v>0</v>"))
    with pytest.raises(InputError, match="no saved values"):
        read_table(file(zeros))
    calculated = edited(zeros, (b'fullCalcOnLoad="1"', b""))
    assert read_table(file(calculated))["mass"].tolist() == [0, 0]


def test_text_that_may_hold_thousands_is_not_guessed_among_a_workbooks_fractions():
    with pytest.raises(InputError, match=r"line 5.*decimals or thousands"):
        read_table(file(workbook(Trees=[HEADER, *ROWS, ["1,250", "elm"]])))


def test_a_merged_value_holds_for_all_its_rows_in_open_document():
    def cell(text, span=1):
        about = f'office:value-type="string" table:number-rows-spanned="{span}"'
        return f"<table:table-cell {about}><text:p>{text}</text:p></table:table-cell>"

    covered = "<table:covered-table-cell/>"
    rows = [cell("site") + cell("kind"), cell("north", 3) + cell("oak")]
    rows += [covered + cell("elm", 2), covered + covered, cell("south") + cell("oak")]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows).encode()
    book = (Path(__file__).parent / "samples" / "trees.ods").read_bytes()
    xml = zipfile.ZipFile(file(book)).read("content.xml")
    old = xml[xml.index(b"<table:table-row") : xml.rindex(b"</table:table>")]
    frame = read_table(file(edited(book, (old, table))), header=True)
    assert cells_of(frame) == [["north", "oak"], *[["north", "elm"]] * 2, ["south", "oak"]]


def test_a_far_cell_is_refused_whatever_the_order_of_its_attributes():
    far = b'<row><c t="n" r="XFD2000"><v>1</v></c></row></sheetData>'
    book = edited(workbook(Trees=[HEADER, *ROWS]), (b"</sheetData>", far))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="cells in a sheet"):
        patch.setattr("python_calamine.load_workbook", None)  # It would make room for them all.
        read_table(file(book))


def test_points_are_thousands_where_other_text_has_decimal_commas():
    rows = [["61,5", "1.944", 3.125], ["70,25", "2.011", 4.125]]
    expected = [[61.5, 1944, 3.125], [70.25, 2011, 4.125]]
    assert cells_of(read_table(file(workbook(Data=[["a", "b", "c"], *rows])))) == expected
    quoted = 'a,b,c\n"61,5",1.944,1\n"70,25",2.011,1\n'
    assert read_table(file(quoted))["b"].tolist() == [1944, 2011]


def test_parquet_is_read_as_the_text_that_it_was_made_from():
    pytest.importorskip("pyarrow")
    masses = [f"{row * 7 % 30}.25" for row in range(30)]
    frame = pd.DataFrame({" mass ": masses, "wet": [0.5, 1.5, 2] * 10, "kind": list("ab") * 15})
    assert read_dataset(file(frame.to_parquet())).schema.features == ("mass", "wet")
    frame.iloc[4, 0] = "#DIV/0!"
    for content in (frame.to_csv(index=False), frame.to_parquet()):
        with pytest.raises(InputError, match=r'"mass".*"#DIV/0!" is not'):
            read_dataset(file(content))
    with pytest.raises(InputError, match='"#DIV/0!" is not'):
        make_table(frame.iloc[:, :2], frame["kind"])
    assert read_dataset(file(frame.to_parquet()), keep="mass").schema.categorical == ("mass",)
