"""Use every dependency once: read, fit, summarize, compare, save, load and report."""

import tempfile
from pathlib import Path

import numpy as np

import hslba

RAW_FILES = Path(__file__).parents[1] / "tests" / "data" / "raw_files"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        data = hslba.load_data("dutilh2010_simulated").query("participant < 'D'")
        data.to_csv(directory / "trials.csv", index=False)
        data.to_parquet(directory / "trials.parquet", index=False)
        for path in directory.iterdir():
            np.testing.assert_allclose(hslba.read_trials(path)["rt"], data["rt"])
        for name in ("workbook_a.xls", "workbook_a.ods", "sav_a.sav", "rds_a.rds", "mat_a.mat"):
            assert len(hslba.read_trials(RAW_FILES / name)) == 12

        formula = hslba.Formula("c(rt, correct) ~ 1 + (1|participant)", "rho ~ scale(payoff)")
        model = hslba.Model(formula, data)
        options = {"draws": 200, "chains": 2, "random_seed": 1, "progressbar": False}
        fits = {
            "default": (model, model.fit(**options)),
            "nutpie": (model, model.fit(inference_method="nutpie", **options)),
        }
        assert np.isfinite(hslba.compare(fits)["elpd"]).all()
        assert np.isfinite(model.pymc_model.compile_logp()(model.pymc_model.initial_point()))

        idata = fits["default"][1]
        model.save(idata, directory / "fit.nc")
        loaded_model, loaded_idata = hslba.load(directory / "fit.nc")
        assert loaded_model.summary(loaded_idata).equals(model.summary(idata))
        model.report(idata, directory / "report.html")
        study = hslba.calibrate(model, 2, **options)
        assert not study["failed"].any()
    print("The smoke test passed.")
