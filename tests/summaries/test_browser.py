"""The workbench as a user meets it, in JupyterLab and in Voila, served on this machine only."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time

import nbformat
import numpy as np
import pandas as pd
import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
PATIENCE_MS = 120_000
CELL = """from deap_metric.summaries import Workbench
bench = Workbench()
bench.upload.most_bytes = 12_000_000
bench"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")


def serve(host, folder):
    """Start a server on a notebook that shows the workbench, and return it with its address."""
    kernel = {"name": "python3", "display_name": "Python", "language": "python"}
    cells = [nbformat.v4.new_code_cell(CELL)]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    nbformat.write(notebook, folder / "bench.ipynb")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex(16)
    options = {
        "voila": ["bench.ipynb", "--Voila.ip=127.0.0.1", f"--token={token}"],
        "jupyterlab": [
            *("--ip=127.0.0.1", "--allow-root", f"--IdentityProvider.token={token}"),
            # These would have the server ask the internet for news, updates and extensions.
            *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ],
    }[host]
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(folder / name) for name in homes}
    command = [sys.executable, "-m", host, "--no-browser", f"--port={port}", *options]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    path = "" if host == "voila" else "doc/tree/bench.ipynb"
    while not (found := re.search(r"http://127\.0\.0\.1:\d+", (folder / "log").read_text())):
        assert server.poll() is None, (folder / "log").read_text()
        time.sleep(0.1)
    return server, f"{found[0]}/{path}?token={token}"


class User:
    """The few things that one does on the page."""

    def __init__(self, page, folder):
        self.page, self.folder = page, folder
        self.bench = page.locator(".dm-bench")

    def open(self, tab):
        self.bench.get_by_role("tab", name=tab).click()

    def press(self, button):
        self.bench.get_by_role("button", name=button).click()

    def field(self, label):
        return self.bench.get_by_label(label, exact=True)

    def choose(self, label, option):
        # A person's click takes the focus from a box, but `select_option` alone does not.
        self.field(label).focus()
        self.field(label).select_option(option)

    def is_told(self, text):
        expect(self.bench.get_by_role("status")).to_contain_text(text)

    def sees(self, text):
        expect(self.bench.get_by_text(text).first).to_be_visible()

    def upload(self, button, name, content=None):
        if content is not None:
            (self.folder / name).write_text(content, "utf-8")
        with self.page.expect_file_chooser() as chooser:
            self.press(button)
        chooser.value.set_files(self.folder / name)

    def load_table(self, name, frame):
        self.open("Table")
        self.upload("Load a file", name, frame.to_csv(index=False))
        self.is_told(f"{name}: {len(frame):,} rows")

    def download(self, name):
        with self.page.expect_download() as saved:
            self.bench.get_by_role("link", name=name).click()
        return saved.value.path()


@pytest.fixture(params=["voila", "jupyterlab"])
def user(request, tmp_path):
    pytest.importorskip(request.param)
    server, address = serve(request.param, tmp_path)
    try:
        with playwright.sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
            page = browser.new_page(viewport={"width": 1200, "height": 1400})
            page.set_default_timeout(PATIENCE_MS)
            expect.set_options(timeout=PATIENCE_MS)
            page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
            page.goto(address)
            if request.param == "jupyterlab":
                page.get_by_text("| Idle").wait_for()
                page.locator(".jp-Cell .cm-content").click()
                page.keyboard.press("Control+Enter")
            user = User(page, tmp_path)
            user.is_told("442 rows")
            yield user
    finally:
        server.terminate()
        server.wait()


def test_a_user_s_whole_sitting(user, steels):
    """One test for each host, since starting it takes longer than all the steps."""
    steels = steels.rename(columns={"hours": "<u>hours"})
    uploads_never_kill_the_button(user, steels)
    a_bad_cell_offers_two_ways_round(user, steels)
    user.load_table("steels.csv", steels)
    quantifiers_are_drawn_or_refused(user)
    a_file_adds_to_what_is_typed(user)
    what_is_on_screen_is_what_runs(user)
    the_rows_behind_few_are_typical(user, steels)
    another_table_keeps_the_results_and_the_edits(user, steels)
    the_default_terms_come_back(user)
    any_search_stops_and_says_so(user)
    assert user.bench.locator("u").count() == 0


def uploads_never_kill_the_button(user, steels):
    user.upload("Load a file", "huge.csv", "a,b\n" * 3_100_000)
    user.is_told("an upload may have 12 MB")
    user.load_table("large.csv", pd.DataFrame({"text": ["x" * 1000, "y" * 1000] * 5_500, "n": 1}))
    user.load_table("steels.csv", steels)
    user.choose("Built-in table", "iris")
    user.is_told("iris: 150 rows")
    user.upload("Load a file", "steels.csv")
    user.is_told("steels.csv: 600 rows")


def a_bad_cell_offers_two_ways_round(user, steels):
    assayed = steels.assign(lead=["<5", *[5, 6, 7] * 199, 5, 6]).to_csv(index=False)
    for remedy, columns in [("Leave the column out", 8), ("Read it as categories", 9)]:
        user.upload("Load a file", "assay.csv", assayed)
        user.is_told('choose what to do with "lead"')
        message = user.bench.get_by_role("status").inner_text()
        assert message.startswith("assay.csv, line 2")
        assert "--" not in message
        user.press(remedy)
        user.is_told(f"600 rows and {columns} columns")


def quantifiers_are_drawn_or_refused(user):
    user.open("Fuzzy model")
    plot, box = user.bench.get_by_alt_text("The quantifiers"), user.field("Quantifiers")
    before = plot.get_attribute("src")
    box.fill("most = rising(60, 80)")
    user.press("Apply")
    user.is_told("write 60% as 0.6")
    box.fill("most = rising(.3, .8)\nfew = falling(.1, .3)")
    user.press("Apply")
    user.is_told("Applied")
    assert plot.get_attribute("src") != before


def a_file_adds_to_what_is_typed(user):
    user.field("Terms").fill("cool = falling(780, 820)")
    user.choose("Column", "alloy")
    expect(user.field("Terms")).to_have_value(re.compile("brittle"))
    user.choose("Column", "heat")
    expect(user.field("Terms")).to_have_value(re.compile("^cool"))
    oven = "operatorset a { and xfl.prod(); } type T [0,9] { hot xfl.slope(8,1); }"
    user.upload("Load TOML or .xfl", "oven.xfl", oven)
    user.is_told('"And" changed from min to prod')
    expect(user.field("Terms")).to_have_value(re.compile("^cool"))
    expect(user.field("Quantifiers")).to_have_value(re.compile("^most.*\nfew.*$"))
    user.press("Undo")
    expect(user.field("And")).to_have_value("min")


def what_is_on_screen_is_what_runs(user):
    user.field("Terms").fill("")
    user.field("Terms").press_sequentially("scorching = rising(880, 920)")
    user.open("Run")
    user.field("Subject").press_sequentially("steels")
    user.press("Start")
    user.sees("Most of the steels with scorching heat have low stress")


def the_rows_behind_few_are_typical(user, steels):
    user.open("Run")
    user.field("One outcome").fill("stress > 250")
    user.press("Start")
    user.sees("Few of the steels with scorching heat have stress > 250")
    hot = steels[steels.heat > 880]
    user.sees(f"Typical rows: 10 of {len(hot)}")
    saved = pd.read_csv(user.download("rows.csv"))
    assert sorted(saved.row) == (hot.index + 1).tolist()
    assert (saved.stress[:10] <= 250).all()
    shown = user.bench.locator("table:visible td:first-child").all_inner_texts()
    assert shown == list(map(str, saved.row[:10]))


def another_table_keeps_the_results_and_the_edits(user, steels):
    user.load_table("words.csv", steels.assign(heat=np.where(steels.heat > 850, "hot", "cold")))
    user.open("Results")
    user.sees("Linguistic summary of steels.csv")
    user.open("Fuzzy model")
    expect(user.field("Terms")).to_have_value(re.compile("^cold = category"))
    user.open("Run")
    user.press("Start")
    user.sees("Linguistic summary of words.csv")
    user.load_table("steels.csv", steels)


def the_default_terms_come_back(user):
    user.open("Fuzzy model")
    expect(user.field("Terms")).to_have_value(re.compile("^scorching"))
    user.press("Reset these terms")
    expect(user.field("Terms")).to_have_value(re.compile("^low"))
    user.choose("Default terms", "5")
    expect(user.field("Terms")).to_have_value(re.compile("^very low"))


def any_search_stops_and_says_so(user):
    # Left alone, each of these searches would take a minute or more.
    wide = pd.DataFrame(np.random.default_rng(0).random((3000, 50)).round(3)).add_prefix("x")
    user.load_table("wide.csv", wide)
    for method in ("exhaustive", "hybrid"):
        user.open("Run")
        user.field("One outcome").fill("")
        user.choose("Method", method)
        user.field("Predicates").fill("4")
        user.field("Generations").fill("100000")
        user.press("Start")
        user.is_told("Searching wide.csv")
        if method == "hybrid":
            user.bench.get_by_alt_text("Fitness").wait_for()
        user.press("Stop")
        user.is_told("Stopped")
        user.sees("The search was stopped")
        saved = json.loads(user.download("summary.json").read_text("utf-8"))
        assert (saved["method"], saved["stopped"], saved["source"]) == (method, True, "wide.csv")
