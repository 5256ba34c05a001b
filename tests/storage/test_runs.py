import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from deap_metric.errors import InputError
from deap_metric.io import export
from deap_metric.storage import runs

RECORD = {"command": "fit", "options": {"k": 3}, "data": "digest"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(folder=None):
    return runs.Run.create(folder, "fit-wine", RECORD | {"config": {"k": 3}})


def test_runs_started_together_get_a_folder_each():
    def finish(_):
        with start() as run:
            return run.folder

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(finish, range(16)))) == 16
    assert len(runs.find_runs("fit")) == 16


def test_a_folder_in_use_is_neither_started_nor_reopened(tmp_path):
    with start(tmp_path / "run") as run:
        with pytest.raises(InputError, match="still going"):
            start(run.folder)
        with pytest.raises(InputError, match="still going"):
            runs.Run.reopen(run.folder, "fit")


def test_a_finished_run_keeps_its_results_and_drops_its_checkpoints():
    with start() as run:
        (run.checkpoints / "fold.json").touch()
        run.write_results({"accuracy": np.float32(0.5), "spread": np.nan, "m": np.eye(2).T[:, :1]})
    assert {path.name for path in run.folder.iterdir()} == {
        "config.toml",
        "results.json",
        "run.json",
    }
    results = json.loads(run.results_path.read_text())
    assert (results["accuracy"], results["spread"], results["m"]) == (0.5, None, [[1], [0]])
    with pytest.raises(InputError, match="never overwrites"):
        start(run.folder)


@pytest.mark.parametrize("has_worked", [False, True])
def test_a_refused_run_is_kept_only_if_it_did_some_work(has_worked):
    with pytest.raises(InputError), start() as run:
        if has_worked:
            (run.checkpoints / "fold.json").touch()
        raise InputError("k is too large")
    assert run.folder.exists() == has_worked


def test_a_full_disk_is_found_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    with pytest.raises(InputError, match=r"0\.1 MB free"):
        runs.require_space(tmp_path / "run", 2_000_000)
    assert not list(tmp_path.iterdir())


def test_only_a_wide_diagonal_is_written_as_one_row():
    with start() as run:
        export.write_matrix(run, "narrow", np.array([1.0, 2.0]), ["a", "b"])
        export.write_matrix(run, "wide", np.ones(1001), list(map(str, range(1001))))
    assert (run.folder / "narrow.csv").read_text() == "a,b\n1.0,0.0\n0.0,2.0\n"
    assert pd.read_csv(run.folder / "wide-one-row.csv").shape == (1, 1001)


def test_resuming_clears_what_a_kill_left_half_written():
    with pytest.raises(KeyboardInterrupt), start() as run:
        raise KeyboardInterrupt
    draft, other = run.checkpoints / ".0123456789abcdef.tmp", run.folder / ".notes.tmp"
    draft.touch()
    other.touch()
    with runs.Run.reopen(run.folder, "fit"):
        assert (draft.exists(), other.exists()) == (False, True)
