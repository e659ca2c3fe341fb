import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import hslba
from hslba.kernels.runtime import compilation
from tests.kernels.subprocesses import get_script_output
from tests.support.models import POOLED_FORMULA, simulate_study
from tests.support.oracles import REFERENCE_VALUES

PACKAGE = Path(hslba.__file__).parent
IMPORTS = """
import pandas as pd
from hslba import Formula, Model
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, simulate_study
from tests.support.oracles import REFERENCE_VALUES
"""


def copy_package(directory):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(PACKAGE, directory / "hslba", ignore=ignore)


def test_the_cache_key_is_computed_from_the_package_directory():
    assert compilation.PACKAGE == PACKAGE


@pytest.mark.parametrize("subpackage", ["kernels", "families"])
def test_the_source_digest_depends_on_every_module(subpackage, tmp_path, monkeypatch):
    package_copy = copy_package(tmp_path)
    monkeypatch.setattr(compilation, "PACKAGE", package_copy)
    compute_uncached_digest = compilation.compute_source_digest.__wrapped__
    paths = list((package_copy / subpackage).rglob("*.py"))
    assert len(paths) > 10
    digests = {compute_uncached_digest(subpackage)}
    for path in paths:
        path.write_bytes(path.read_bytes() + b"# edited\n")
        digests.add(compute_uncached_digest(subpackage))
    assert len(digests) == 1 + len(paths)


def test_editing_a_callee_in_another_subpackage_invalidates_the_cache(tmp_path):
    script = """
from hslba.families import FAMILIES
print(FAMILIES["slba"].log_density(dict(nu=0.6, alpha=0.3, sigma=0.2, tau=0.1), 0.5, True))
"""
    callee_path = copy_package(tmp_path) / "kernels/runtime/special_functions.py"
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    original = float(get_script_output(script, tmp_path, **cache))
    assert list(tmp_path.rglob("*.nbc"))
    source = callee_path.read_text()
    callee_path.write_text(source.replace("INV_SQRT_2PI = 1 /", "INV_SQRT_2PI = 3 /"))
    edited = float(get_script_output(script, tmp_path, **cache))
    assert abs(edited - original) > 0.5


def test_another_data_set_and_formula_compile_nothing():
    def count_compiler_passes(participant_count, formula_line):
        script = f"""
import numba.core.event as event
with event.install_recorder("numba:run_pass") as passes:
    data = simulate_study({participant_count}, 150, seed=1)
    fit_quietly(Model(Formula(POOLED_FORMULA, {formula_line!r}), data), 1, draws=20, tune=20)
print(len(passes.buffer))
"""
        return int(get_script_output(IMPORTS + script))

    # Each kind of segment compiles on first use: a continuous predictor needs only VARYING, and
    # a factor also SHARED.
    count_compiler_passes(3, "alpha ~ x + (1|participant)")
    count_compiler_passes(2, "alpha ~ condition + (1|participant)")
    assert count_compiler_passes(5, "rho ~ condition + (1|participant)") == 0


def test_the_likelihood_is_the_same_without_vector_extensions(tmp_path):
    data = simulate_study(3, 300, seed=2).query("rt > 0.05")
    path = str(tmp_path / "simulated.parquet")
    data.to_parquet(path)
    script = (
        f"print(Model(POOLED_FORMULA, pd.read_parquet({path!r})).loglik(REFERENCE_VALUES).sum())"
    )
    output = get_script_output(
        IMPORTS + script, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path)
    )
    assert (
        abs(float(output) - hslba.Model(POOLED_FORMULA, data).loglik(REFERENCE_VALUES).sum()) < 1e-8
    )


def test_compiled_and_cached_kernels_give_identical_draws(tmp_path):
    script = """
idata = fit_quietly(Model(POOLED_FORMULA, simulate_study(3, 200, seed=1)), 1, draws=20, tune=100)
print(idata["posterior"]["tau"].to_numpy().tolist())
"""
    compiled = get_script_output(IMPORTS + script, NUMBA_CACHE_DIR=str(tmp_path))
    assert list(tmp_path.rglob("*.nbc"))
    cached = get_script_output(IMPORTS + script, NUMBA_CACHE_DIR=str(tmp_path))
    assert np.isfinite(json.loads(compiled)).all()
    assert compiled == cached
