"""The decorators that compile our functions, and every private name of numba's that we use.

numba may change those names in any release. `setup.cfg` bounds it at the newest one tested, and
this is the one file to check before raising that bound.
"""

import functools
import gc
import hashlib
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core import caching, cgutils, codegen, compiler, event
from numba.core.registry import cpu_target

# numba's own annotation keeps the typing context as an argument, which callers never pass.
intrinsic: Any = numba.extending.intrinsic
pack_array, unpack_tuple = cgutils.pack_array, cgutils.unpack_tuple
declare_function = cgutils.get_or_insert_function
CompileListener = event.Listener
listen_to_compiler = functools.partial(event.install_listener, "numba:compile")


class _Fragment(codegen.JITCodeLibrary):
    """Code that is only ever linked into a kernel, which then optimises and assembles it.

    numba would do both for every routine, with all its callees, and so once more at each level.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _FragmentCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        context = self.state.targetctx
        self.state.library = _Fragment(context.codegen(), "fragment")
        # Python never calls a routine, but numba files it under some built-in method of its own.
        context.get_executable = lambda *_: object().__sizeof__


_KERNEL: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ROUTINE: dict[str, Any] = _KERNEL | {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "pipeline_class": _FragmentCompiler,
}


class _PlainProbe:
    """A cache folder that is tried by writing one file.

    numba tries it with `TemporaryFile`, which in a folder that Windows will not let it write to
    retries two billion times under Python 3.11 and 3.12.
    """

    def ensure_cache_path(self: Any) -> None:
        probe = Path(self.get_cache_path(), f"{uuid.uuid4().hex[:8]}.tmp")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.touch()
        with suppress(OSError):  # On Windows a virus scanner may have it open.
            probe.unlink()


class _CacheFiles(caching.CompileResultCacheImpl):
    _locator_classes: Any = [  # noqa: RUF012
        type(locator.__name__, (_PlainProbe, locator), {})
        for locator in caching.CacheImpl._locator_classes
    ]

    def get_filename_base(self, name: str, flags: str) -> str:
        # numba notices a change only in the function's own file, so the name depends on all the
        # kernels. It is short, as Windows allows a path only 260 characters.
        sources = _source_digest(Path(__file__).parents[1])
        full_name = sources + super().get_filename_base(name, flags)
        return hashlib.sha256(full_name.encode()).hexdigest()[:12]


class _Cache(caching.FunctionCache):
    _impl_class = _CacheFiles

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A full disk is no reason to fail a call whose code is already compiled.
        with suppress(OSError):
            super().save_overload(signature, compiled)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause Python's garbage collector, which would take a sixth of the time of compiling."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` to serial code that releases the GIL and is cached on disk.

    Division by zero follows numpy: it gives infinity or NaN, and costs no check.
    """
    compiled: Any = numba.njit(nogil=True, **_KERNEL)(function)
    compiled.compile = _collector_paused()(compiled.compile)
    # If neither the install nor the home folder is writable, each process compiles afresh.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def subkernel(function: Callable[..., Any]) -> Any:
    """Compile a `function` that only kernels call, and that allocates or calls BLAS."""
    return _compile_routine(function, _nrt=True)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a `function` that only kernels call, and that allocates nothing.

    It counts no references: threads that share an array would otherwise fight over its counter.
    """
    return _compile_routine(function, forceinline=False)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a `routine` into its callers, so that the vectors it takes stay in registers."""
    return _compile_routine(function, forceinline=True)


def summing(function: Callable[..., Any]) -> Any:
    """Compile an `inline` routine whose sums may be taken in any order, and so by vectors."""
    return _compile_routine(function, forceinline=True, fastmath={"reassoc"})


def _compile_routine(function: Callable[..., Any], **options: Any) -> Any:
    compiled: Any = numba.njit(**_ROUTINE | options)(function)
    resolve = compiled.get_call_template

    # numba would compile it again for each constant that it is given, which LLVM folds anyway.
    def resolve_plainly(arguments: Any, keywords: Any) -> Any:
        return resolve(tuple(map(numba.types.unliteral, arguments)), keywords)

    compiled.get_call_template = resolve_plainly
    return compiled


def target_processor() -> tuple[str, str, str]:
    """Return the LLVM triple, the name and the features of the processor that numba targets."""
    return cpu_target.target_context.codegen().magic_tuple()


def array_data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """Emit a pointer to the first element of an array."""
    return context.make_array(array_type)(context, builder, array).data


def cuda_internals() -> tuple[Any, ...]:
    """Return numba-cuda's own `cgutils`, `types` and `extending`."""
    return tuple(import_module(f"numba.cuda.{name}") for name in ("cgutils", "types", "extending"))


def cuda_versions() -> tuple[tuple[int, int], tuple[int, int]]:
    """Return the newest CUDA that the driver supports, and the one that kernels compile for."""
    driver, toolkit = (
        import_module(f"numba.cuda.cudadrv.{name}") for name in ("driver", "runtime")
    )
    return driver.get_version(), toolkit.get_version()


@functools.cache
def _source_digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
