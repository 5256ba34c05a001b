import errno
import gc
import os
import tempfile
from types import FunctionType

import pytest
from numba import TypingError, config
from numba.core import caching

from deap_metric.kernels.simd import jit


def double(x):
    return 2 * x


def test_a_kernel_runs_when_its_cache_has_nowhere_to_go(monkeypatch):
    monkeypatch.setattr(jit._CacheFiles, "_locator_classes", [])
    compiled = jit.kernel(double)
    assert compiled(21) == 42
    assert compiled.stats.cache_path is None


def test_a_kernel_runs_when_the_disk_fills_as_it_is_cached(monkeypatch, tmp_path):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(caching.IndexDataCacheFile, "save", fail)
    assert jit.kernel(FunctionType(double.__code__, globals()))(21) == 42


def test_the_garbage_collector_runs_again_after_compiling_fails():
    with pytest.raises(TypingError):
        jit.kernel(FunctionType(double.__code__, globals()))(None)
    assert gc.isenabled()


def test_an_unwritable_folder_is_tried_once_and_passed_over(monkeypatch, tmp_path):
    attempts = []

    def refuse(path, *_, **__):
        attempts.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    # Windows answers so for a folder that `os.access` calls writable.
    with monkeypatch.context() as patch:
        patch.setattr(config, "CACHE_DIR", str(tmp_path))
        patch.setattr(os, "open", refuse)
        patch.setattr(tempfile, "TemporaryFile", None)
        compiled = jit.kernel(FunctionType(double.__code__, globals()))
    assert 1 <= len(attempts) <= 3
    assert compiled(21) == 42


def test_the_cache_name_is_short_and_follows_every_file_of_kernels(monkeypatch, tmp_path):
    def cache_names(folder, constants):
        (tmp_path / folder / "knn").mkdir(parents=True)
        (tmp_path / folder / "knn" / "constants.py").write_text(constants)
        monkeypatch.setattr(jit, "__file__", str(tmp_path / folder / "simd" / "jit.py"))
        monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / folder))
        jit.kernel(FunctionType(double.__code__, globals()))(1)
        return {path.name for path in (tmp_path / folder).rglob("*.nb?")}

    names = cache_names("a", "WIDTH = 8")
    assert names == cache_names("b", "WIDTH = 8") != cache_names("c", "WIDTH = 4")
    assert max(map(len, names)) < 20
