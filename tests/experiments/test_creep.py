from deap_metric import datasets
from experiments import creep_study


def test_rivals_get_the_hybrid_s_count_and_the_table_lists_all(monkeypatch):
    monkeypatch.setitem(creep_study.DEFAULTS, "generations", 5)
    frame = datasets.load("diabetes_progression")
    runs = creep_study.study(frame, "progression", seeds=2, n_jobs=1)
    counts = runs[runs.seed == 0].set_index("method").scored
    for rival in ("plain", "with cleaning", "random sentences"):
        assert 1 <= counts[rival] / counts[creep_study.HYBRID] < 1.2
    assert len(creep_study.report(runs).splitlines()) == 2 + runs.method.nunique()
