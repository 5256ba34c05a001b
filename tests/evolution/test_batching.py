import pytest
from deap import base, tools

from deap_metric.evolution import batching
from deap_metric.evolution.batching import RememberingMap, batch_map


class Lengths:
    def __init__(self):
        self.batches = []

    def __call__(self, item, extra=0):
        return (len(item) + extra,)

    def batch(self, items):
        self.batches.append(items)
        return [self(item) for item in items]


@pytest.fixture
def lengths():
    return Lengths()


@pytest.fixture(params=["plain", "remembering"])
def toolbox(request, lengths):
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lengths)
    remembering = RememberingMap(lengths, bytes)
    toolbox.register("map", batch_map if request.param == "plain" else remembering)
    return toolbox


def test_a_generation_is_one_call_and_an_empty_one_is_none(toolbox, lengths):
    assert toolbox.map(toolbox.evaluate, iter([b"a", b"bb"])) == [(1,), (2,)]
    assert toolbox.map(toolbox.evaluate, []) == []
    assert lengths.batches == [[b"a", b"bb"]]


def test_a_penalty_decorator_is_not_skipped(toolbox):
    toolbox.map(toolbox.evaluate, [b"a", b"bb"])
    toolbox.decorate("evaluate", tools.DeltaPenalty(lambda item: len(item) < 2, (-9,)))

    class Item(bytes):
        fitness = type("Fitness", (), {"weights": (1,)})

    assert toolbox.map(toolbox.evaluate, [Item(b"a"), Item(b"bb")]) == [(1,), (-9,)]


def test_registered_arguments_are_not_dropped(toolbox, lengths):
    toolbox.register("evaluate", lengths, extra=10)
    assert toolbox.map(toolbox.evaluate, [b"a"]) == [(11,)]


def test_other_functions_map_as_usual(toolbox):
    assert toolbox.map(pow, [2, 3], [3, 2]) == [8, 9]


def test_equal_genomes_are_scored_once(lengths):
    remembering = RememberingMap(lengths, bytes)
    assert remembering(lengths, [b"a", b"bb", b"a"]) == [(1,), (2,), (1,)]
    assert remembering(lengths, [b"bb", b"ccc"]) == [(2,), (3,)]
    assert lengths.batches == [[b"a", b"bb"], [b"ccc"]]


def test_another_evaluator_gets_no_remembered_scores(lengths):
    remembering, other = RememberingMap(lengths, bytes), Lengths()
    remembering(lengths, [b"a"])
    remembering(other, [b"a"])
    assert other.batches == [[b"a"]]


def test_a_full_memory_keeps_only_the_latest_generation(lengths, monkeypatch):
    monkeypatch.setattr(batching, "_MEMORY_BYTES", 0)
    remembering = RememberingMap(lengths, bytes)
    for generation in ([b"a", b"bb"], [b"bb", b"ccc"], [b"a", b"ccc"]):
        assert remembering(lengths, generation) == [(len(item),) for item in generation]
    assert lengths.batches == [[b"a", b"bb"], [b"ccc"], [b"a"]]


def test_setting_an_attribute_of_the_evaluator_forgets_its_scores(lengths):
    remembering = RememberingMap(lengths, bytes)
    remembering(lengths, [b"a"])
    lengths.k = 15
    remembering(lengths, [b"a"])
    remembering(lengths, [b"a"])
    assert lengths.batches == [[b"a"], [b"a"]]
