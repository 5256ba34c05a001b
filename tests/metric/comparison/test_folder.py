import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from deap_metric import InputError, compare, datasets
from deap_metric.metric.comparison import execution
from deap_metric.metric.settings import GASettings
from tests import reference

OPTIONS = {"genomes": "diagonal,full", "cv": 2, "settings": GASettings(8, 4), "random_state": 0}


def test_a_finished_comparison_is_read_back_without_work(data, outcome, tmp_path, monkeypatch):
    unseeded = OPTIONS | {"random_state": None, "shuffle": True, "checkpoint": tmp_path}
    first = compare(*data, **unseeded)
    monkeypatch.setattr(execution, "run_task", lambda *_: pytest.fail("a task ran again"))
    again = compare(*data, **unseeded)
    assert (outcome(again), again.to_dict()) == (outcome(first), first.to_dict())
    assert not list(tmp_path.glob("*search"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 3}, "k was 1 and is now 3"),
        ({"settings": GASettings(8, 5)}, "generations was 4"),
        ({"scale": False}, "scale was True"),
        ({"cv": 3}, "the folds changed"),
        ({"random_state": 1}, "random_state was 0"),
    ],
)
def test_changed_settings_are_refused(data, tmp_path, change, message):
    compare(*data, checkpoint=tmp_path, **OPTIONS)
    with pytest.raises(InputError, match=message):
        compare(*data, checkpoint=tmp_path, **OPTIONS | change)


def test_one_changed_cell_is_refused(data, tmp_path):
    X, y = data[0].astype(object), data[1]
    X[:, 2] = "a"
    compare(X, y, checkpoint=tmp_path, **OPTIONS)
    X[5, 2] = "b"
    with pytest.raises(InputError, match="X changed"):
        compare(X, y, checkpoint=tmp_path, **OPTIONS)


def test_results_of_another_run_are_not_mixed_in(data, tmp_path):
    compare(*data, checkpoint=tmp_path, **OPTIONS)
    (tmp_path / "comparison.json").unlink()
    with pytest.raises(InputError, match="the run changed"):
        compare(*data, k=3, checkpoint=tmp_path, **OPTIONS)


@pytest.mark.parametrize("genome", ["full", "auto"])
def test_a_folder_of_version_1_resumes_and_its_matrices_are_judged_again(tmp_path, genome):
    """The release finished the first fold, and was stopped in the second. Iris has a copied row."""
    folder = shutil.copytree(Path(__file__).with_name("saved") / f"{genome}-1", tmp_path / "copy")
    finished, running = (
        json.loads((folder / f"{genome}-{name}").read_text()) for name in ("0.json", "1-search")
    )
    iris = datasets.load("iris")
    X, y = iris.iloc[:, :-1].to_numpy(), iris.iloc[:, -1].to_numpy()
    options = {"cv": 3, "k": 3, "shuffle": True, "settings": GASettings(6, 5), "checkpoint": folder}
    result = compare(X, y, genome, **options)
    first, second, _ = result[genome].folds
    assert first.seconds == finished["seconds"]
    assert second.logbook[:2] == running["logbook"][:2]
    (train, test), labels = result.holdout.splits[0], result.holdout.labels
    expected = reference.predict(X[train], labels[train], X[test], 3, first.matrix)
    assert np.array_equal(first.correct, expected == labels[test])
    assert compare(X, y, genome, **options).to_dict() == result.to_dict()


# The victim hangs in its second search, a generation after a pause that makes a save due.
VICTIM = """
import sys, time
import numpy as np
from deap_metric import compare
from deap_metric.metric.comparison import execution
from deap_metric.metric.settings import GASettings

def stall(self, share):
    if self.number == 1 and share >= 0.4:
        time.sleep(1 if share == 0.4 else 600)

execution._Relay.__call__ = stall
compare(np.load(sys.argv[1]), np.load(sys.argv[2]), "diagonal,full", cv=2, n_jobs=1,
        settings=GASettings(8, 4), random_state=0, checkpoint=sys.argv[3])
"""


def test_a_killed_process_resumes_to_the_same_result(data, outcome, tmp_path):
    paths = [tmp_path / name for name in ("X.npy", "y.npy", "run")]
    np.save(paths[0], data[0])
    np.save(paths[1], data[1])
    search = paths[2] / "full-1-search"
    with subprocess.Popen([sys.executable, "-c", VICTIM, *paths]) as victim:
        try:
            while not (search.exists() and (paths[2] / "full-0.json").exists()):
                assert victim.poll() is None
                time.sleep(0.05)
            time.sleep(1.2)
        finally:
            victim.kill()
    assert not (paths[2] / "full-1.json").exists()
    resumed = compare(*data, checkpoint=paths[2], n_jobs=2, **OPTIONS)
    assert outcome(resumed) == outcome(compare(*data, **OPTIONS))
