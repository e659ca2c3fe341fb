"""The content and rendering of the HTML report."""

import contextlib
import functools
import http.server
import os
import re
import shutil
import subprocess
import sys
import threading
from html.parser import HTMLParser
from inspect import signature

import pytest

import hslba
from tests.support.models import POOLED_FORMULA
from tests.support.plot_studies import (
    SPECIAL_CHARACTER_NAMES,
    get_edge_case_study,
    get_special_character_study,
    make_cue_design,
    simulate_study,
)

pytestmark = pytest.mark.filterwarnings("ignore::hslba.HslbaWarning")


class ParsedReport(HTMLParser):
    """Writes a report and parses its tags, and the text and table rows of each section."""

    def __init__(self, model, idata, path):
        super().__init__()
        model.report(idata, path)
        self.path = path
        self.tags = []
        self.text = {"header": ""}
        self.rows = {}
        self._section = "header"
        self._row = None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "section":
            self._section = dict(attrs)["id"]
            self.text[self._section] = ""
        if tag == "tr":
            self._row = []
            self.rows.setdefault(self._section, []).append(self._row)

    def handle_endtag(self, tag):
        if tag == "tr":
            self._row = None

    def handle_data(self, data):
        self.text[self._section] += data
        if self._row is not None and data.strip():
            self._row.append(data)

    @property
    def figure_titles(self):
        return [attrs["alt"].split(".")[0] for tag, attrs in self.tags if tag == "img"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    return ParsedReport(
        *get_special_character_study(), tmp_path_factory.mktemp("report") / "report.html"
    )


def test_diagnostic_warnings_come_first_and_are_complete(page):
    expected_order = [
        "header",
        "diagnostics",
        "population",
        "participants",
        "figures",
        "model",
        "methods",
    ]
    assert list(page.text) == expected_order
    model, idata = get_special_character_study()
    findings = model.diagnose(idata)
    expected = [phrase.replace("`", "") for phrase in findings.to_numpy().flat]
    assert expected
    assert all(phrase in page.text["diagnostics"] for phrase in expected)
    assert str(model) in page.text["model"]
    assert "These data are simulated" in page.text["header"]


def test_tables_match_the_summaries(page):
    model, idata = get_special_character_study()
    tau = model.summary(idata, "population").loc["tau"]
    row = next(row for row in page.rows["population"] if row[0] == "tau")
    assert row[1:4] == ["non-decision time (s)", f"{tau['mean']:.3f}", f"{tau['median']:.3f}"]
    nu = model.summary(idata).loc[("<b>", "nu[_slow]")]
    row = next(row for row in page.rows["participants"] if row[0] == "<b>")
    assert row[1:4] == ["30", f"{nu['median']:.3f}", f"{nu['q5']:.3f}, {nu['q95']:.3f}"]


def test_names_are_html_escaped(page):
    assert [row[0] for row in page.rows["participants"][1:]] == sorted(SPECIAL_CHARACTER_NAMES)
    assert not {"b", "i", "script"} & {tag for tag, _ in page.tags}


def test_every_figure_is_embedded_and_no_url_is_external(page):
    posterior_plots = [
        name
        for name in hslba.plots.__all__
        if "idata" in signature(getattr(hslba, name)).parameters
    ]
    assert len(page.figure_titles) == len(posterior_plots)
    assert "alpha by cue" in page.figure_titles
    urls = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    assert urls
    assert all(url.startswith(("data:", "#")) for url in urls)


def test_methods_count_the_excluded_and_censored_trials(tmp_path):
    model, idata = get_edge_case_study()
    timeout_count = (model.data["rt"].isna() & ~model.data["skip"]).sum()
    methods = ParsedReport(model, idata, tmp_path / "report.html").text["methods"]
    assert "analyzed 197 simulated trials from 2 participants, in 3 sequences" in methods
    assert "excluded 9 further trials" in methods
    assert f"include {timeout_count} timeout" in methods
    assert "No-U-Turn" not in methods, "these draws record no sampler"


@pytest.mark.sampling
def test_methods_report_the_sampler_settings_and_diagnostics(tmp_path):
    model, _ = simulate_study(make_cue_design(["a", "b"], 80), POOLED_FORMULA, "lapse = 0")
    options = {"inference_method": "nutpie", "target_accept": 0.9}
    idata = model.fit(50, 100, chains=2, random_seed=7, progressbar=False, **options)
    methods = ParsedReport(model, idata, tmp_path / "report.html").text["methods"]
    expected = [
        "2 chains of 50 draws",
        "in nutpie, discarding 100 warm-up iterations",
        "target_accept = 0.9 and seed = 7",
        f"draws, {int(idata.sample_stats['diverging'].sum())} had a divergent transition",
        f"hslba {hslba.__version__}",
        str(model.priors["tau"]["Intercept"]),
        "lapse at 0",
        "Hoffman, M. D.",
    ]
    assert [phrase for phrase in expected if phrase not in methods] == []
    assert "Lomax" not in methods
    assert "PeerJ" not in methods


@pytest.mark.sampling
def test_point_estimate_for_one_participant_and_one_state(tmp_path):
    def clear_simulated_flag(data):
        data.attrs.clear()
        return data

    options = {"participant": None, "states": ["only"], "edit_data": clear_simulated_flag}
    model, _ = simulate_study(make_cue_design(["a"], 80), "c(rt, correct) ~ 1", **options)
    page = ParsedReport(model, model.fit(inference_method="map"), tmp_path / "report.html")
    assert "participants" not in page.text
    assert "Decoded states by trial" not in page.figure_titles
    assert page.rows["population"][0] == ["parameter", "mean", "median"]
    assert "MAP" in page.text["methods"]
    assert not re.search(r"simulated|\bnan\b", " ".join(page.text.values()))


def test_failure_preserves_the_existing_report(tmp_path, monkeypatch):
    model, idata = get_special_character_study()
    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.setattr(hslba.plots, "plot_states", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.report(idata, path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(hslba.HslbaError, match="Cannot write"):
        model.report(idata, tmp_path / "missing" / "report.html")


def test_report_needs_no_backend_and_is_identical_in_another_process(page, tmp_path):
    model, idata = get_special_character_study()
    model.save(idata, tmp_path / "fit.nc")
    code = "import hslba; model, idata = hslba.load('fit.nc'); model.report(idata, 'again.html')"
    environment = os.environ | {"MPLBACKEND": "module://no_such_backend"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "again.html").read_bytes() == page.path.read_bytes()


# An iframe sets the exact viewport width, whereas a headless window has a minimum width.
FRAMES_HTML = """<!doctype html><link rel="icon" href="data:,">
<iframe src="report.html" width="1280"></iframe><iframe src="report.html" width="390"></iframe>
<script>onload = () => document.title = [...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, root = page.documentElement;
  const loadedCount = [...page.images].filter(image => image.naturalWidth).length;
  return `overflow ${root.scrollWidth - root.clientWidth}, images ${loadedCount}`;
}).join("; ")</script>"""


@contextlib.contextmanager
def serve_directory(directory, requested_paths):
    """Serve `directory` on the loopback interface, and add each requested path to the set."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested_paths.add(self.path)

    handler = functools.partial(Handler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_chromium_renders_the_report_at_desktop_and_phone_width(page, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on the PATH")
    (page.path.parent / "frames.html").write_text(FRAMES_HTML)
    command = [chromium, "--headless", "--disable-gpu", "--disable-background-networking"]
    command += ["--enable-logging=stderr", f"--user-data-dir={tmp_path}", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox does not run as root
        command.append("--no-sandbox")
    requested_paths = set()
    with serve_directory(page.path.parent, requested_paths) as base_url:
        process = subprocess.run(
            [*command, f"{base_url}/frames.html"], capture_output=True, text=True, timeout=120
        )
    expected = f"overflow 0, images {len(page.figure_titles)}"
    assert f"<title>{expected}; {expected}</title>" in process.stdout, process.stderr
    assert "CONSOLE" not in process.stderr
    assert requested_paths == {"/frames.html", "/report.html"}
