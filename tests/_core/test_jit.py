import gc
import os
import subprocess
import sys
from pathlib import Path

from numba.core import caching

from skneuro._core import jit

CALLEE = """
from .._core.jit import compile_kernel

@compile_kernel()
def get_constant():
    return {}
"""
CALLER = """
from .._core.jit import compile_kernel
from .callee import get_constant

@compile_kernel()
def add_constant(x):
    return x + get_constant()
"""
SCRIPT = """
from package.kernels.caller import add_constant
print(add_constant(0), sum(add_constant.stats.cache_hits.values()))
"""


def test_cache_is_invalidated_by_a_callee_in_another_file(tmp_path):
    package = tmp_path / "package"
    for name in ("_core", "kernels"):
        (package / name).mkdir(parents=True)
    (package / "_core" / "jit.py").write_text(Path(jit.__file__).read_text())
    (package / "kernels" / "caller.py").write_text(CALLER)

    def run_kernel(constant):
        (package / "kernels" / "callee.py").write_text(CALLEE.format(constant))
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=environment).split()

    assert run_kernel(1) == [b"1", b"0"]
    assert run_kernel(1) == [b"1", b"1"]
    assert run_kernel(2) == [b"2", b"0"]


def test_kernel_compiles_without_a_writable_cache_directory(monkeypatch):
    def raise_permission_error(self):
        raise PermissionError

    monkeypatch.setattr(
        caching._CacheLocator, "ensure_cache_path", raise_permission_error
    )

    @jit.compile_kernel()
    def double_value(x):
        return 2 * x

    assert double_value(3) == 6
    assert gc.isenabled()
