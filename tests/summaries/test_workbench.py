import json
import re
import secrets
import shutil
import socket
import subprocess
import sys
from datetime import UTC, datetime

import nbformat
import pytest

from deap_metric.summaries import Workbench, summarize

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def upload(widget, name, text):
    file = {"name": name, "content": memoryview(text.encode()), "type": "", "size": len(text)}
    widget.value = [{**file, "last_modified": datetime.now(UTC)}]


def test_a_run_gives_the_library_s_summary(steels):
    bench = Workbench(steels.rename(columns={"heat": "<i>"}))
    bench.run.start.click()
    assert str(bench.summary) == str(summarize(bench.frame, "stress"))
    for shown in (bench.results.sentences.value, bench.results.rows.value):
        assert "&lt;i&gt;" in shown
        assert "<i>" not in shown


def test_files_are_loaded_and_a_bad_edit_changes_nothing(steels):
    bench = Workbench()
    upload(bench.upload, "steels.csv", steels.to_csv(index=False))
    xfl = "operatorset a { and xfl.prod(); } type T [0,999] { hot xfl.slope(850,0.01); }"
    upload(bench.model.upload, "oven.xfl", xfl)
    bench.model.type.value = "T"
    bench.model.quantifiers.value += "\nabout 5 = triangle(3, 5, 7) rows"
    bench.model.apply.click()
    words = bench.vocabulary
    assert (words.t_norm, list(words.variables["heat"].terms)) == ("prod", ["hot"])
    assert words.quantifiers["about 5"].absolute

    bench.model.terms.value = "hot = triangle(3, 2, 1)"
    bench.model.apply.click()
    assert "is not valid" in bench.status.value
    upload(bench.upload, "empty.csv", "")
    assert "empty.csv" in bench.status.value
    assert bench.vocabulary == words


@pytest.fixture
def address(tmp_path):
    """Serve a notebook that shows the workbench, on this machine only."""
    pytest.importorskip("voila")
    cell = nbformat.v4.new_code_cell("from deap_metric.summaries import Workbench\nWorkbench()")
    kernel = {"name": "python3", "display_name": "Python", "language": "python"}
    notebook = nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": kernel})
    nbformat.write(notebook, tmp_path / "bench.ipynb")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex(16)
    options = ["--no-browser", "--Voila.ip=127.0.0.1", f"--port={port}", f"--token={token}"]
    command = [sys.executable, "-m", "voila", "bench.ipynb", *options]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            yield f"{next(filter(None, found))[0]}/?token={token}"
        finally:
            server.terminate()


@pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")
def test_a_user_edits_runs_stops_and_saves_in_a_real_browser(address, steels, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    steels.rename(columns={"hours": "<u>hours"}).to_csv(tmp_path / "steels.csv", index=False)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()
        page.set_default_timeout(180_000)
        page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
        page.goto(address)
        page.get_by_text("442 rows").wait_for()
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Load a file").click()
        chooser.value.set_files(tmp_path / "steels.csv")
        page.get_by_text("600 rows").wait_for()

        page.get_by_role("tab", name="Fuzzy model").click()
        terms = page.get_by_label("Terms", exact=True)
        terms.fill("cool = falling(780, 820)\nscorching = rising(880, 920)")
        page.get_by_role("button", name="Apply").click()
        page.get_by_text("Applied the quantifiers").wait_for()

        page.get_by_role("tab", name="Run").click()
        page.get_by_label("Method").select_option("hybrid")
        page.get_by_label("Generations").fill("100000")
        page.get_by_role("button", name="Start").click()
        page.get_by_alt_text("Fitness").wait_for()
        page.get_by_role("button", name="Stop").click()

        page.get_by_text("with scorching heat have low stress").wait_for()
        with page.expect_download() as saved:
            page.get_by_role("link", name="summary.json").click()
        assert json.loads(saved.value.path().read_text("utf-8"))["method"] == "hybrid"
        assert page.locator("u").count() == 0
