"""Compilation of numba kernels, with an on-disk cache that tracks their callees."""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core.caching import FunctionCache

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles a cached kernel, which releases the GIL.

    ``options`` are passed to ``numba.njit``.
    """

    def decorate_kernel(function: Callable[..., Any]) -> Any:
        kernel: Any = njit(nogil=True, **options)(function)
        if config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        kernel.compile = _pause_garbage_collection()(kernel.compile)
        # numba raises RuntimeError if no cache directory is writable. The kernel is
        # then compiled once per process.
        with suppress(RuntimeError):
            kernel._cache = _KernelCache(function)
        return kernel

    return decorate_kernel


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Collecting the objects that numba allocates takes 10% of the compile time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _KernelCache(FunctionCache):
    """A cache that is keyed on all kernel sources of the function's subpackage.

    numba compiles callees into their caller, but checks only the caller's file.
    """

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        subpackage = self._py_func.__module__.split(".")[1]
        source_hash = _hash_kernel_sources(_PACKAGE_DIRECTORY / subpackage)
        return (*super()._index_key(sig, codegen), source_hash)


@cache
def _hash_kernel_sources(directory: Path) -> str:
    """Return one digest of the source files under ``directory`` that define kernels."""
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*.py")):
        source = path.read_bytes()
        if b"kernel(" in source or b"@kernel" in source or b"numba" in source:
            digest.update(source)
    return digest.hexdigest()
