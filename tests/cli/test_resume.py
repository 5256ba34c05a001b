import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from deap_metric.metric import comparison

LINES = {
    "compare": "compare noise.csv --genomes full --folds 2 --generations 400 --population 20",
    "fit": "fit noise.csv --genome full --generations 800 --population 20",
}
CTRL_C = pytest.param(
    signal.SIGINT, marks=pytest.mark.skipif(sys.platform == "win32", reason="needs a console")
)


@pytest.fixture
def noise(shell):
    """Write a table on which no search stops early."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd"))
    table.assign(label=rng.integers(2, size=200)).to_csv("noise.csv", index=False)


@pytest.fixture
def interrupt(shell, monkeypatch):
    def stop(*_, **__):
        raise OSError(28, "No space left on device")

    def interrupt(line):
        with monkeypatch.context() as patch:
            patch.setattr(comparison, "compare", stop)
            assert "--resume" in shell.error(f"{line} --genomes identity --no-report")

    return interrupt


def outcome(folder):
    kept = [*folder.glob("trace.csv"), *folder.glob("matrix.csv"), *folder.glob("matrices/*")]
    assert len(kept) > 1
    return {path.name: path.read_bytes() for path in kept}


def is_past_the_start(path):
    try:
        return json.loads(path.read_bytes()).get("generation", 0) > 0
    except (OSError, ValueError):
        return False


@pytest.mark.parametrize("command", LINES)
@pytest.mark.parametrize("how", ["kill", CTRL_C])
def test_a_stopped_process_resumes_to_the_unbroken_result(shell, noise, command, how):
    line = f"{LINES[command]} --no-report --jobs 1"
    shell(f"{line} --out unbroken")
    # Each generation is slowed, so that the run is still going on any machine when it is stopped.
    program = (
        "import signal, time; from deap.tools import Logbook; from deap_metric.cli import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); record = Logbook.record;"
        "Logbook.record = lambda *a, **k: time.sleep(0.05) or record(*a, **k); main()"
    )
    arguments = [sys.executable, "-c", program, *line.split()]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE) as process:
        try:
            while not any(map(is_past_the_start, Path().glob("runs/*/checkpoints/**/*"))):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            assert "still going" in shell.error(f"{line} --resume")
        finally:
            process.kill() if how == "kill" else process.send_signal(how)
        said = process.communicate()[1].decode(errors="replace")
    if how != "kill":
        assert process.returncode == 130 and "--resume" in said and "Traceback" not in said

    [folder] = Path("runs").iterdir()
    assert not (folder / "results.json").exists()
    shell(f"{line} --resume") if how == "kill" else shell(f"{command} --resume", folder)
    assert outcome(folder) == outcome(Path("unbroken"))


def test_changed_settings_are_refused_by_name(shell, noise, interrupt):
    interrupt("compare noise.csv -k 3")
    assert "--k was 3 and is now 5" in shell.error("compare noise.csv -k 5 --resume")
    assert shell.json("compare --resume --jobs 1")["k"] == 3


def test_data_may_move_but_not_change(shell, noise, interrupt):
    interrupt("compare noise.csv --out run")
    Path("moved.csv").write_bytes(Path("noise.csv").read_bytes())
    pd.read_csv("noise.csv")[1:].to_csv("noise.csv", index=False)
    assert "the data changed" in shell.error("compare noise.csv --out run --resume")
    assert shell.json("compare moved.csv --out run --resume")["rows"] == 200


def test_the_run_that_matches_the_command_line_is_the_one_resumed(shell, interrupt):
    interrupt("compare iris")
    interrupt("compare wine")
    assert shell.json("compare iris --resume")["rows"] == 150
    assert shell.json("compare --resume")["rows"] == 178


def test_a_finished_run_is_shown_again_and_left_untouched(shell):
    first = shell.json("compare iris --genomes identity --no-report --out run")
    written = {path: path.stat().st_mtime_ns for path in Path("run").iterdir()}
    assert shell.json("compare --resume run") == first
    assert {path: path.stat().st_mtime_ns for path in Path("run").iterdir()} == written


def test_a_damaged_record_or_another_commands_run_is_refused(shell, interrupt):
    interrupt("compare iris --out run")
    assert "a run of compare, not of fit" in shell.error("fit --resume run")
    record = Path("run/run.json")
    record.write_text(record.read_text().replace('"folds":5', '"folds":3'))
    assert "damaged" in shell.error("compare --resume run")


def test_the_run_folders_of_version_1_still_resume_and_repeat(shell):
    shutil.copytree(Path(__file__).parent / "saved" / "run-1", "run")
    resumed = shell.json("compare --resume run")
    repeated = shell.json("compare --config run/config.toml --no-report")
    assert resumed["k"] == repeated["k"] == 3
    assert resumed["results"]["identity"]["accuracy"] == repeated["results"]["identity"]["accuracy"]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("command", ["compare", "fit"])
def test_a_search_that_any_version_left_half_done_goes_on_from_there(shell, command, version):
    saved = Path(__file__).parent / "saved"
    shutil.copytree(saved / f"{command}-{version}", "run")
    [search] = Path("run/checkpoints").glob("*search")
    before = [record["avg"] for record in json.loads(search.read_text())["logbook"]]
    shell(f"{command} --resume run", saved / "plants.csv")
    assert list(pd.read_csv("run/trace.csv")["avg"][-6:-3]) == pytest.approx(before)
