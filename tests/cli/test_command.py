import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from deap_metric.cli import main
from deap_metric.cli.command import parameters

QUICK = "--genomes identity --no-report"


@pytest.mark.parametrize("command", [[], ["compare"], ["fit"], ["predict"], ["transform"]])
def test_help_imports_nothing_heavy(command):
    line = [sys.executable, "-X", "importtime", "-m", "deap_metric", *command, "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and "Usage:" in done.stdout
    assert not imported & {"pandas", "numba", "sklearn", "deap", "matplotlib"}


@pytest.mark.parametrize("name", ["compare", "study", "fit", "predict", "transform"])
def test_the_manual_lists_every_option(name):
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")
    options = parameters(main.commands[name]).keys() - {"data"}
    assert [key for key in options if f"--{key}" not in page] == []


def test_one_file_sets_any_option_and_the_command_line_overrides_it(shell):
    Path("study.toml").write_text(
        'data = "iris"\nk = 3\nfolds = 4\nscale = false\nreport = false\nignore = [1, 2]\n'
        'genome = "full"\n[compare]\ngenomes = "identity"\n[fit]\nk = 9\n'
    )
    result = shell.json("compare --config study.toml --folds 3")
    assert (result["k"], result["features"], list(result["results"])) == (3, 2, ["identity"])
    assert len(result["results"]["identity"]["fold_accuracies"]) == 3
    assert '"genome" is for another command' in shell("compare --config study.toml").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("generatons = 5", 'Did you mean "generations"?'),
        ("generations = 2.5", 'key "generations"'),
        ("k = true", 'key "k"'),
        ("k = [1, 3]", "expected one value"),
        ("sigma = nan", "not a finite number"),
        ('shuffle = "perhaps"', 'key "shuffle"'),
        ("ignore = [[1]]", 'key "ignore"'),
        ('"\\u001b[2J" = 1', 'unknown key "\\x1b[2J"'),
    ],
)
def test_a_bad_setting_in_the_file_is_named(shell, line, message):
    Path("study.toml").write_text(line)
    error = shell.error("compare iris --config study.toml")
    assert "study.toml" in error and message in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare", "Missing argument"),
        ("compare absent.csv", "does not exist"),
        ("compare .", "is a folder"),
        ("compare empty.csv", "empty.csv"),
        ("compare binary.csv", "binary.csv"),
        ("compare typo.csv", 'line 3, column "length"'),
        ("compare plants.csv --target knid", 'Did you mean "kind"?'),
        ("compare plants.csv --target name", "--target"),
        ("compare plants.csv --test plants.csv", "--test is the training table"),
        ("compare plants.csv --test iris", "Add or rename them"),
        ("compare plants.csv --genomes ful", "method is 'ful'"),
        ("compare plants.csv --folds 1", "--folds"),
        ("compare plants.csv -k 500", "500"),
        ("compare plants.csv --sigma nan", "not a finite number"),
        ("compare plants.csv --config absent.toml", "absent.toml"),
        ("compare plants.csv --out plants.csv/run", "cannot write here"),
        ("compare plants.csv --out .", "never overwrites"),
        ("compare plants.csv --resume", "no compare run to resume"),
        ("fit plants.csv --model typo.csv", "--overwrite"),
        ("fit plants.csv --model plants.csv --overwrite", "is an input"),
        ("fit plants.csv --model plants.csv/model.json", "cannot write here"),
        ("fit plants.csv --components 9", "9"),
        ("predict absent.json plants.csv", "does not exist"),
        ("predict plants.csv plants.csv", "not a deap-metric model"),
        ("transform . plants.csv", "model.json"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_no_run(shell, plants, line, message):
    Path("empty.csv").touch()
    Path("binary.csv").write_bytes(bytes(range(256)) * 4)
    plants.astype({"length": str}).replace(str(plants.length[1]), "2..25").to_csv("typo.csv")
    assert message in shell.error(line)
    assert not list(Path().glob("runs/*"))


def test_a_full_disk_is_reported_before_the_search(shell, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert "0.0 MB free" in shell.error("compare iris --generations 1000000")


def test_quiet_leaves_only_the_result(shell):
    result = shell(f"compare iris {QUICK} --quiet")
    assert result.stderr == "" and "identity" in result.stdout


def test_a_fault_of_the_program_is_not_blamed_on_the_user(shell, monkeypatch):
    monkeypatch.setattr("deap_metric.metric.comparison.compare", lambda *_, **__: int("x"))
    with pytest.raises(ValueError, match="invalid literal"):
        shell("compare iris")


@pytest.mark.parametrize("name", ["results.json", "config.toml", "run.json", "checkpoints/model"])
def test_the_model_never_replaces_one_of_the_runs_own_files(shell, name):
    assert "run's own files" in shell.error(f"fit iris --out run --model run/{name} --overwrite")
    assert not Path("run").exists()


def test_the_model_never_replaces_the_configuration(shell):
    Path("study.toml").write_text("k = 3")
    line = "fit iris --config study.toml --model study.toml --overwrite"
    assert "is an input" in shell.error(line)
    assert Path("study.toml").read_text() == "k = 3"


def test_a_configuration_takes_either_name_of_an_option(shell):
    Path("c.toml").write_text('methods = ["guess", "identity"]\nreport = false\n')
    result = shell("compare iris --config c.toml --json")
    assert list(json.loads(result.stdout)["results"]) == ["guess", "identity"]
    assert "\r" not in result.stderr  # A log gets no progress bar.
