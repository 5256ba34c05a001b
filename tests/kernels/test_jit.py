import errno
from types import FunctionType

from numba import config
from numba.core import caching

from deap_metric.kernels.simd import jit


def double(x):
    return 2 * x


def test_a_kernel_runs_when_its_cache_has_nowhere_to_go(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    compiled = jit.kernel(double)
    assert compiled(21) == 42
    assert compiled.stats.cache_path is None


def test_a_kernel_runs_when_the_disk_fills_as_it_is_cached(monkeypatch, tmp_path):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(caching.IndexDataCacheFile, "save", fail)
    assert jit.kernel(FunctionType(double.__code__, globals()))(21) == 42


def test_the_cache_name_follows_every_file_of_kernels(monkeypatch, tmp_path):
    def cache_name(folder, constants):
        (tmp_path / folder / "knn").mkdir(parents=True)
        (tmp_path / folder / "knn" / "constants.py").write_text(constants)
        monkeypatch.setattr(jit, "__file__", str(tmp_path / folder / "simd" / "jit.py"))
        return jit.kernel(FunctionType(double.__code__, globals())).py_func.__qualname__

    assert (
        cache_name("a", "WIDTH = 8") == cache_name("b", "WIDTH = 8") != cache_name("c", "WIDTH = 4")
    )
