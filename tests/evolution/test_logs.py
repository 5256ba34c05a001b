import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from deap import tools

from deap_metric import statistics
from deap_metric.evolution.logs import from_records, to_records


def scored(rows):
    return [SimpleNamespace(fitness=SimpleNamespace(values=tuple(row))) for row in rows]


@pytest.mark.parametrize("objectives", [1, 2])
def test_statistics_match_numpy(objectives):
    values = np.random.default_rng(0).normal(size=(30, objectives))
    record = pickle.loads(pickle.dumps(statistics())).compile(scored(values))
    for name, reduce in {"avg": np.mean, "std": np.std, "min": np.min, "max": np.max}.items():
        assert record[name] == pytest.approx(reduce(values, axis=0).squeeze().tolist())


def test_failed_evaluations_are_left_out():
    record = statistics().compile(scored([[1], [math.nan], [3], [-math.inf]]))
    assert record == {"avg": 2, "std": pytest.approx(1), "min": 1, "max": 3}


def test_a_logbook_with_chapters_survives_as_records():
    logbook = tools.Logbook()
    logbook.record(gen=0, size={"max": 3})
    logbook.record(gen=1, size={"max": 5})
    twin = from_records(to_records(logbook))
    assert twin.select("gen") == [0, 1]
    assert twin.chapters["size"] == logbook.chapters["size"]
