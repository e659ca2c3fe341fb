"""A function compiles and runs whatever the state of the disk cache."""

import importlib.util

import numba
import pytest

from hslba.kernels.runtime import compilation
from hslba.kernels.runtime.compilation import CFunction, jit_function
from tests.support.limits import limit_file_size


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    return tmp_path / "cache"


@pytest.fixture(params=[CFunction, jit_function])
def run_kernel(request, tmp_path, cache_directory):
    """A function that builds `2 * FACTOR` anew, and returns it and whether it was compiled."""
    path = tmp_path / "kernel.py"
    path.write_text("def multiply(x: float) -> float:\n    return FACTOR * x\n")

    def build_and_call(factor=3.0):
        module_spec = importlib.util.spec_from_file_location("kernel", path)
        module = importlib.util.module_from_spec(module_spec)
        module_spec.loader.exec_module(module)
        module.FACTOR = factor
        module.multiply.__module__ = "numba"  # the cache imports the function's module by name
        with numba.core.event.install_recorder("numba:run_pass") as passes:
            return request.param(module.multiply)(2.0), bool(passes.buffer)

    return build_and_call


def test_an_unwritable_cache_directory_is_not_used(run_kernel, cache_directory):
    cache_directory.write_text("a file, in which no directory can be created")
    assert run_kernel() == (6, True)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", ["empty", "truncated", "zeroed"])
def test_a_damaged_cache_is_recompiled_and_repaired(run_kernel, cache_directory, suffix, damage):
    run_kernel()
    (path,) = cache_directory.rglob(f"*.{suffix}")
    content = path.read_bytes()
    middle = len(content) // 2
    damaged_contents = {
        "empty": b"",
        "truncated": content[:middle],
        "zeroed": content[:middle] + bytes(64) + content[middle + 64 :],
    }
    path.write_bytes(damaged_contents[damage])
    assert run_kernel() == (6, True)
    assert run_kernel() == (6, False)


def test_a_failed_write_does_not_expose_stale_machine_code(
    run_kernel, cache_directory, monkeypatch
):
    run_kernel(factor=3.0)
    (index_path,) = cache_directory.rglob("*.nbi")
    size_limit = index_path.stat().st_size + 100  # enough for the index, but not for the entry
    index_path.unlink()  # as after an upgrade of numba: the entry's file name is then reused
    monkeypatch.setattr(compilation, "compute_source_digest", lambda _: "edited")
    with limit_file_size(size_limit):
        assert run_kernel(factor=5.0) == (10, True)
    assert index_path.exists()
    assert run_kernel(factor=5.0) == (10, True)
