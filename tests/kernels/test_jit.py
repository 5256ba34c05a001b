import sys
from types import ModuleType

from numba.core import caching

from deap_metric.kernels import jit, screen


def double(x):
    return 2 * x


def test_a_kernel_runs_when_its_cache_has_nowhere_to_go(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    compiled = jit.kernel(double)
    assert compiled(21) == 42
    assert compiled.stats.cache_path is None


def test_the_cache_name_follows_files_that_a_kernel_reaches_only_indirectly(monkeypatch):
    module = ModuleType("caller")
    module.scan_pairs = screen.scan_pairs
    monkeypatch.setitem(sys.modules, "caller", module)

    def cache_name():
        function = type(double)(double.__code__, vars(module))
        return jit.kernel(function).py_func.__qualname__

    before, read = cache_name(), jit.inspect.getsource
    assert cache_name() == before
    edited = "deap_metric.kernels.vector"
    monkeypatch.setattr(jit.inspect, "getsource", lambda m: read(m) + "#" * (m.__name__ == edited))
    assert cache_name() != before
