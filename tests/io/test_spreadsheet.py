import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deap_metric.errors import InputError
from deap_metric.io import export
from deap_metric.io.export import is_formula, to_csv, to_xlsx

FORMULAS = ["=1+1", "+1+1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-cmd|' /C calc'!A0", "-1e5+A1"]
HARMLESS = ["-1", "+1", "-0.5", "-0,5", "+1e-3", "+", "-", "<=50K", "a=b", "<script>", "$x_1$"]


def cells(frame, **dialect):
    return list(csv.reader(io.StringIO(to_csv(frame).decode("utf-8-sig"), newline=""), **dialect))


@pytest.mark.parametrize("text", FORMULAS)
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_become_text_in_cells_and_headers(text, dtype):
    assert cells(pd.DataFrame({text: [text]}, dtype=dtype)) == [["'" + text], ["'" + text]]


@pytest.mark.parametrize("text", HARMLESS)
def test_other_text_is_written_as_typed(text):
    assert cells(pd.DataFrame({text: [text]})) == [[text], [text]]


def test_a_spreadsheet_that_splits_at_semicolons_finds_no_formula():
    assert cells(pd.DataFrame({"label": ["a;=1+1"]}), delimiter=";")[1] == ["a;=1+1"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.floats(), st.text(), st.integers(-9, 9), st.floats()), min_size=1))
def test_the_csv_module_reads_back_every_value(rows):
    frame = pd.DataFrame(rows, columns=list("abcd"))
    for row, (a, text, count, d) in zip(cells(frame)[1:], rows, strict=True):
        np.testing.assert_array_equal([float(row[0] or "nan"), float(row[3] or "nan")], [a, d])
        assert row[1:3] == ["'" + text if is_formula(text) else text, str(count)]


def test_chunks_join_to_the_whole_table(monkeypatch):
    frame = pd.DataFrame(np.arange(30.0).reshape(10, 3), columns=list("abc")).assign(d="x")
    monkeypatch.setattr(export, "_CELLS_AT_ONCE", 12)
    assert to_csv(frame).decode() == frame.to_csv(index=False, lineterminator="\n")


def test_only_accented_text_gets_the_mark_that_excel_needs():
    assert to_csv(pd.DataFrame({"a": ["n"]})) == b"a\nn\n"
    assert to_csv(pd.DataFrame({"a": ["ñ"]})) == "a\nñ\n".encode("utf-8-sig")


def test_a_workbook_keeps_text_exactly_and_holds_no_formula():
    texts = FORMULAS + HARMLESS
    frame = pd.DataFrame({"=A1": texts, "number": 1.5})
    sheet = openpyxl.load_workbook(io.BytesIO(to_xlsx(frame))).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (text, "s") for text in ["=A1", *texts]
    ]
    assert sheet["B2"].value == 1.5


def test_a_table_too_long_for_a_worksheet_is_refused():
    with pytest.raises(InputError, match="do not fit"):
        to_xlsx(pd.DataFrame({"a": np.zeros(export.XLSX_ROWS)}))
