import csv
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import deap_metric as dm
from deap_metric import storage
from deap_metric.wording import printable

FIT = "--genome diagonal --generations 3 --population 8 --no-report --model model.json"


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def predictions(shell, line):
    header, *others = rows(shell(f"predict {line}").stdout)
    assert header == ["prediction"]
    return [label for (label,) in others]


def test_the_default_fit_leaves_a_model_that_predicts_in_both_interfaces(shell, plants):
    plants[:40].to_csv("train.csv", index=False)
    plants[40:].to_csv("test.csv", index=False)
    result = shell.json("fit train.csv --test test.csv --out run")
    assert (result["test_accuracy"], next(iter(result["importances"]))) == (1, "length")
    assert {"matrix.csv", "trace.csv", "report.html"} < {p.name for p in Path("run").iterdir()}
    assert predictions(shell, "run test.csv") == list(plants.kind[40:])
    assert list(dm.load(result["model"]).predict(pd.read_csv("test.csv"))) == list(plants.kind[40:])


def test_predict_matches_columns_by_name_and_keeps_every_row(shell, plants):
    shell(f"fit plants.csv {FIT}")
    Path("new.csv").write_text(
        "soil,id,kind,noise,length\nclay,007,,1,10\n,8,short,,0\npeat,9,?,5,9\n"
    )
    result = shell("predict model.json new.csv --copy id --probabilities")
    table = pd.read_csv(io.StringIO(result.stdout), dtype={"id": str})
    assert list(table) == ["id", "prediction", "P(short)", "P(tall)"]
    assert list(table.id + table.prediction) == ["007tall", "8short", "9tall"]
    assert list(table["P(tall)"] > 0.5) == [True, False, True]
    assert 'no category "peat"' in result.stderr and "1 of 1 labels agree" in result.stderr

    Path("short.csv").write_text("soil,noise\nclay,1\n")
    assert '"length"' in shell.error("predict model.json short.csv")


@pytest.mark.parametrize(
    "labels", [("-1", "+1"), ("01", "1"), ("1.0", "2.50"), ("9", "10"), ("0.5", "1.5"), ("-", "+")]
)
def test_labels_come_back_as_typed(shell, plants, labels):
    typed = plants.kind.map(dict(zip(["short", "tall"], labels, strict=True)))
    plants.assign(kind=typed).to_csv("typed.csv", index=False)
    shell(f"fit typed.csv {FIT} -k 1")
    assert predictions(shell, "model.json typed.csv") == list(typed)


def test_whole_number_labels_are_numbers_in_python(shell, plants):
    plants.assign(kind=plants.kind.map({"short": 9, "tall": 10})).to_csv("n.csv", index=False)
    shell(f"fit n.csv {FIT} -k 1")
    frame = pd.read_csv("n.csv")
    assert (dm.load("model.json").predict(frame) == frame.kind).all()
    assert dm.load("model.json").score(frame, frame.kind) == 1


def test_transform_applies_the_runs_matrix(shell):
    shell(f"fit iris {FIT} --genome full --components 2 --out run")
    shell("transform model.json iris -o points.csv")
    points, iris = pd.read_csv("points.csv"), dm.datasets.load("iris")
    expected = iris.iloc[:, :-1].to_numpy() @ pd.read_csv("run/matrix.csv").to_numpy().T
    assert list(points) == ["component_1", "component_2", "class"]
    mapped = points.iloc[:, :2].to_numpy()
    np.testing.assert_allclose(mapped - mapped[0], expected - expected[0], atol=1e-9)
    printed = shell.json("transform model.json iris")["columns"]
    pd.testing.assert_frame_equal(pd.DataFrame(printed), points)


@pytest.mark.parametrize("named", [True, False])
def test_a_model_saved_in_python_works_with_the_commands(shell, named):
    table = dm.datasets.load("random")
    X = table.iloc[:, :-1] if named else table.iloc[:, :-1].to_numpy()
    model = dm.EvolvedKNNClassifier("diagonal", generations=3, random_state=0)
    dm.save(model.fit(X[:200], table["class"][:200]), "model.json")
    (table.iloc[:, ::-1] if named else table).to_csv("new.csv", index=False)
    assert predictions(shell, "model.json new.csv") == list(map(str, model.predict(X)))
    assert predictions(shell, "model.json random") == list(map(str, model.predict(X)))

    table.loc[4, "x2"] = np.nan
    table.to_csv("gap.csv", index=False)
    assert len(predictions(shell, "model.json gap.csv")) == len(table)


def test_a_metric_alone_transforms_but_does_not_predict(shell):
    table = dm.datasets.load("iris")
    metric = dm.EvolvedMetric("diagonal", generations=1, random_state=0)
    dm.save(metric.fit(table.iloc[:, :-1], table["class"]), "metric.json")
    points = shell.json("transform metric.json iris")["columns"]
    np.testing.assert_allclose(points["component_4"], metric.transform(table.iloc[:, :-1])[:, 3])
    assert "no classifier" in shell.error("predict metric.json iris")


def test_a_model_too_large_to_save_is_refused_before_the_search(shell, monkeypatch):
    monkeypatch.setattr(storage.documents, "MAX_DOCUMENT_BYTES", 5_000)
    assert "holds its training rows" in shell.error("fit iris --generations 1000000")


def test_no_file_is_replaced_unasked(shell, plants):
    shell(f"fit plants.csv {FIT}")
    Path("out.csv").write_text("precious")
    assert "--overwrite" in shell.error("predict model.json plants.csv -o out.csv")
    assert "an input" in shell.error("predict model.json plants.csv -o plants.csv --overwrite")
    assert Path("out.csv").read_text() == "precious"
    shell("predict model.json plants.csv -o out.csv --overwrite")
    assert len(pd.read_csv("out.csv")) == 60


def test_users_text_stays_text_on_the_terminal_and_in_spreadsheets(shell, plants):
    names = {"length": "=1+1", "noise": "\x1b[2J[/b]", "soil": "<script>", "kind": "@kind"}
    labels = plants.kind.map({"tall": "=2+2", "short": "$x_1$"})
    plants.assign(kind=labels).rename(columns=names).to_csv("odd.csv", index=False)
    results = [
        shell("compare odd.csv --genomes full --generations 1 --folds 2 --no-report"),
        shell(f"fit odd.csv {FIT} -k 1"),
        shell("predict model.json odd.csv --probabilities -o runs/labels.csv"),
        shell("transform model.json odd.csv -o runs/points.csv"),
        shell("predict model.json odd.csv -o labels.xlsx"),
    ]
    assert not any("\x1b[2J" in result.output for result in results)
    assert '"=1+1"' in results[1].stdout and "apostrophe" in results[2].stderr
    texts = [path.read_text(encoding="utf-8-sig") for path in Path("runs").rglob("*.csv")]
    cells = {cell for text in texts for row in rows(text) for cell in row}
    assert {"'=1+1", "'=2+2", "'@kind", "$x_1$"} < cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    column = openpyxl.load_workbook("labels.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in column] == [(label, "s") for label in labels]
    assert shell.json("predict model.json odd.csv")["columns"]["prediction"] == list(labels)


def test_control_codes_are_spelled_out_and_other_text_is_kept():
    assert printable("\x1b]0;x\x07\r\x9b\u202e") == r"\x1b]0;x\x07\r\x9b\u202e"
    assert printable("ñ 長さ\tσ\n") == "ñ 長さ\tσ\n"


def test_a_workbook_and_its_csv_export_get_the_same_predictions(shell, plants):
    table = plants.assign(length=plants["length"] / 100, soil=plants["soil"] == "clay")
    table.to_excel("sheet.xlsx", index=False)
    shown = {"length": table["length"].map("{:.2%}".format), "soil": table["soil"].map(str)}
    table.assign(**shown).replace({"True": "TRUE", "False": "FALSE"}).to_csv("export.csv")
    shell("fit sheet.xlsx --no-report --generations 0 --out run")
    sheet, export = (shell(f"transform run {name} --json") for name in ("sheet.xlsx", "export.csv"))
    assert "no category" not in export.stderr
    expected, found = (pd.DataFrame(json.loads(r.stdout)["columns"]) for r in (sheet, export))
    pd.testing.assert_frame_equal(found, expected)


def test_predict_warns_of_other_units(shell, plants):
    shell("fit plants.csv --no-report --generations 0 --out run")
    plants.assign(length=plants["length"] * 1_000).to_csv("microns.csv", index=False)
    assert 'Most values of "length" lie far outside' in shell("predict run microns.csv").stderr
    assert "far outside" not in shell("predict run plants.csv").stderr


def test_predict_gives_no_baseline_for_one_row_and_no_advice_that_it_cannot_take(shell, plants):
    shell("fit plants.csv --no-report --generations 0 --out classes")
    shell("fit plants.csv --no-report --generations 0 --target length --out numbers")
    plants[:1].to_csv("one.csv", index=False)
    assert "guessing" not in shell("predict classes one.csv").stderr
    assert "On 1 row with a target: a mean absolute" in shell("predict numbers one.csv").stderr
    plants.assign(length=np.r_[plants["length"][:-1], np.inf]).to_csv("bad.csv", index=False)
    assert shell.error("predict classes bad.csv").strip().endswith("Fix the cell, or empty it.")


def test_the_report_gives_the_accuracy_on_a_test_table(shell, plants):
    test = plants[:20].assign(length=plants["length"] + 0.2)
    test.assign(kind=["other"] * 5 + list(plants["kind"][5:20])).to_csv("test.csv")
    result = shell.json("fit plants.csv --generations 0 --test test.csv --out run")
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert result["test_accuracy"] == 0.75
    assert "on a test set of 20 rows: 75.0%" in page
    assert "No rows were kept aside" not in page


def test_an_option_that_would_not_do_what_it_says_is_pointed_out(shell, plants):
    quick = "fit plants.csv --no-report --generations 0"
    assert "--sigma would apply only" in shell(f"{quick} --sigma 0.1 --out run").stderr
    assert "would apply" not in shell(f"{quick} --sigma 0.1 --genome diagonal").stderr
    assert "cannot write .xls files" in shell.error("predict run plants.csv -o labels.xls")
    assert not Path("labels.xls").exists()


def test_a_row_of_units_is_skipped_in_training_and_in_prediction(shell, plants):
    Path("units.csv").write_text(plants.to_csv(index=False).replace("\n", "\n,cm,dB,,\n", 1))
    shell("fit units.csv --no-report --generations 0 --out run")
    assert shell("predict run units.csv").stdout == shell("predict run plants.csv").stdout


def test_a_number_is_told_from_the_target_and_predicted_with_an_interval(shell):
    table = dm.datasets.load("diabetes_progression")
    table[:300].to_csv("train.csv", index=False)
    table[300:].to_csv("test.csv", index=False)
    fitted = shell("fit train.csv --test test.csv --generations 0 --out run")
    assert "a number to predict" in fitted.stderr and "intervals held" in fitted.stdout
    result = json.loads(Path("run/results.json").read_text())
    assert result["task"] == "regression" and result["held_out"]["r2"] > 0.3
    assert "The rows behind a prediction" in Path("run/report.html").read_text(encoding="utf-8")

    answer = shell("predict run test.csv --coverage 0.5")
    found, model = pd.read_csv(io.StringIO(answer.stdout)), dm.load("run")
    np.testing.assert_allclose(found["prediction"], model.predict(table[300:]))
    np.testing.assert_allclose(found[["lower", "upper"]], model.predict_interval(table[300:], 0.5))
    assert "The 50% intervals hold" in answer.stderr
    assert "--probabilities does not apply" in shell.error("predict run test.csv --probabilities")
    assert "--task" in shell.error("fit train.csv --class-weight balanced")


@pytest.mark.parametrize("choice", ["--task regression", "--objective mae"])
def test_few_whole_numbers_can_be_a_number_to_predict(shell, plants, choice):
    plants.assign(kind=plants.kind.map({"short": 9, "tall": 10})).to_csv("n.csv", index=False)
    assert shell.json(f"fit n.csv {FIT} {choice}")["held_out"]["mae"] < 0.2


def test_explain_names_rows_of_the_training_file_though_they_were_shuffled(shell, plants):
    plants.assign(kind=plants.kind.mask(plants.index == 2)).to_csv("gappy.csv", index=False)
    shell(f"fit gappy.csv {FIT} -k 3 --weights linear --shuffle --no-validate")
    plants[10:15].to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(shell("predict model.json new.csv --explain 9").stdout))
    assert list(found)[:3] == ["prediction", "neighbour_1_row", "neighbour_1_target"]
    assert list(found["neighbour_1_row"]) == [11, 12, 13, 14, 15]
    assert list(found["neighbour_2_target"]) == list(plants.kind[found["neighbour_2_row"] - 1])
    assert (found["neighbour_1_distance"] == 0).all()
    np.testing.assert_allclose(found.filter(like="share").sum(axis=1), 1)
    for output in ("--json", "-o rows.xlsx"):
        shell(f"predict model.json new.csv --explain 2 {output}")


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_warning_is_given_once_however_much_is_predicted(shell, plants):
    shell("fit plants.csv --target length -k 3 --generations 0 --no-validate --no-report --out run")
    plants.assign(soil="peat").to_csv("new.csv", index=False)
    assert shell("predict run new.csv --explain 1").stderr.count('no category "peat"') == 1


@pytest.mark.parametrize("name", ["classes.json", "number.json", "archive.zip"])
def test_a_model_of_version_2_predicts_as_when_it_was_saved(shell, name):
    saved = Path(__file__).parent / "saved"
    model = saved / "models-2" / name
    expected = pd.read_csv(model.with_suffix(".csv"))
    options = [] if "lower" in expected else ["--probabilities"]
    columns = shell.json("predict", model, saved / "plants.csv", *options)["columns"]
    pd.testing.assert_frame_equal(pd.DataFrame(columns)[: len(expected)], expected, atol=1e-4)
