"""The sweep browser: its logic in this process, and the app in Chromium."""

import json
import os
import re
import shutil
import time

import holoviews as hv
import numpy as np
import pytest
from playwright.sync_api import expect

import langevin_lab as ll
from langevin_lab.ui.sweeps.browser import SweepBrowser
from langevin_lab.ui.sweeps.launching import Launcher

TYPED = 'images = "head"\nsize = 16\nviews = [4, 8]\nmethod = "fbp"\n'
MARKUP = "<img src=x onerror=alert(1)>.npy"


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """A folder with one sweep, whose third image cannot be read."""
    root = tmp_path_factory.mktemp("shelf")
    (root / MARKUP).write_text("not an array")
    spec = {"images": ["head", "phantom", MARKUP], "size": 16, "views": [4, 8], "snr": [20, 40], "iterations": 5}
    ll.Sweep(spec | {"method": ["fbp", "wf"]}, base=root).run(root / "first", workers=0, progress=False)
    return root


def finish(app, launcher):
    while launcher.busy:
        time.sleep(0.02)
    app.refresh()


def test_the_plots_show_the_mean_and_spread_of_the_chosen_cells(shelf):
    app = SweepBrowser(shelf)
    app.controls.filters["snr"].value = 1
    expected = app.results.table.query("snr == 40").groupby(["method", "views"]).psnr.agg(["mean", "std"])
    _, bars, dots = app.plots.curves[()]
    np.testing.assert_allclose(dots["mean"], expected["mean"])
    np.testing.assert_allclose(bars["mean1"] - bars["mean"], 2 * expected["std"])
    tiles = app.plots.heat_map[()].get(0)
    np.testing.assert_allclose(tiles.gridded.dimension_values(2, flat=False).ravel(), expected["mean"])
    app.tabs.active = 1
    assert [(row["count"], row["cells"]) for row in app.means.object] == 4 * [(2, 3)]


def test_a_click_shows_that_cell(shelf):
    app = SweepBrowser(shelf)
    app.plots.tile_clicks.event(x="8", y="wf")
    result = app.results.result(method="wf", views=8, snr=20, image="head")
    images, traces = app.detail.pictures
    np.testing.assert_array_equal(list(images.object)[1].data, result.estimate)
    np.testing.assert_array_equal(traces[0].object["loss"], result.loss)
    app.detail.choice.value = list(app.detail.choice.options.values())[-1]
    assert not len(app.detail.pictures)
    assert "&lt;img" in app.detail.words.html
    app.plots.dot_clicks.event(index=[0])
    assert app.results.rows[app.detail.cell]["method"] == "fbp"


def test_every_axis_can_be_plotted(shelf):
    app = SweepBrowser(shelf)
    for name in ("method", "image"):
        app.controls.choices["x"].value = name
        assert (app.plots.view.x.name, app.plots.view.lines.name) == (name, "views")
        assert hv.render(app.plots.curves).xaxis[0].axis_label == name
    app.controls.choices["lines"].value = "none"
    app.controls.choices["score"].value = "coverage"  # which no cell has
    assert [point.count for point in app.points] == [0, 0, 0]
    assert hv.render(app.plots.heat_map).title.text == "Coverage"


def test_the_plots_follow_a_sweep_as_it_fills(shelf, tmp_path):
    index = shutil.copytree(shelf / "first", tmp_path / "copy") / "sweep.json"
    whole = json.loads(index.read_text())
    waiting = [row | {"status": "waiting"} for row in whole["cells"]]
    index.write_text(json.dumps(whole | {"cells": waiting, "running": True, "time_left": "0:01:15 left"}))
    app = SweepBrowser(tmp_path)
    plots = app.plots
    assert "0:01:15 left" in app.status.html
    assert np.isnan(list(plots.curves[()])[2]["mean"]).all()
    os.utime(index, (0, 0))  # as if it had been killed long ago
    app.refresh()
    assert "Stopped" in app.status.html
    index.write_text(json.dumps(whole))
    app.refresh()
    assert app.plots is plots
    assert np.isfinite(list(plots.curves[()])[2]["mean"]).all()
    index.write_text("{")
    app.refresh()
    assert "cannot be read" in app.alerts.html


def test_an_edited_launch_runs_only_its_new_cells(tmp_path):
    app = SweepBrowser(tmp_path, launcher := Launcher(workers=0))
    for typed, cells, kept in ((TYPED, 2, 0), (TYPED.replace("8]", "8, 12]"), 3, 2)):
        app.editor.box.value = typed
        app.launch()
        finish(app, launcher)
        assert (app.results.counts["finished"], app.results.kept) == (cells, kept)
    assert ll.run_sweep(app.folder / "sweep.toml", app.folder, workers=0).kept == 3


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("images = '{folder}/secret.npy'", "image is"),
        ("images = '*'", "image is"),
        ("measurements = '{folder}/secret.npy'", "measurement cannot be given"),
        ("images = 'head'\n[[grid]]\nPSF = '{folder}/secret.npy'\noperator = 'blur'", "psf cannot be given"),
        ("images = 'head'\nmethod = ['tv', '{folder}/code.py:Sampler']", "method is"),
        ("images = 'head'\n[[grid]]\nsize = 4096", "at most 256"),
        ("images = 'head'\n[[grid]]\nsize = ''", "no size"),
        ("images = 'head'\nrepeats = 501", "more than 500 cells"),
    ],
)
def test_a_visitor_names_no_file_and_runs_no_code(lines, cause, tmp_path):
    np.save(tmp_path / "secret.npy", np.eye(16))
    (tmp_path / "code.py").write_text("")
    app = SweepBrowser(tmp_path, launcher := Launcher(workers=0))
    app.editor.box.value = "size = 16\n" + lines.format(folder=tmp_path)
    app.launch()
    assert cause in app.alerts.html
    assert launcher.out is None


def click(page, title, x, y):
    """At a place in a plot's own units."""
    script = """([title, x, y]) => {
        const model = [...Bokeh.documents[0].all_models].find(model => model.title?.text == title)
        const view = Bokeh.index.find_one(model), box = view.el.getBoundingClientRect()
        return [box.left + view.frame.x_scale.compute(x), box.top + view.frame.y_scale.compute(y)]
    }"""
    page.mouse.click(*page.evaluate(script, [title, x, y]))


def test_the_app_opens_a_sweep_and_launches_another(shelf, tmp_path, launch, visit):
    shutil.copytree(shelf / "first", tmp_path / "first")
    command = ("-m", "panel", "serve", "apps/sweep_browser.py", "--address", "127.0.0.1", "--port", "0")
    with launch(*command, "--args", tmp_path) as url:
        page = visit(f"{url}?sweep={shelf / 'first'}")
        expect(page.get_by_role("alert")).to_contain_text("not on this server")
        expect(page.locator(".status")).to_have_text("24 cells: 16 finished, 8 failed")
        page.get_by_role("tab", name="Cells").click()
        page.get_by_placeholder("Search").fill("failed")
        page.get_by_text(MARKUP, exact=True).first.click()
        expect(page.get_by_text("That cell has no result")).to_contain_text(MARKUP)
        page.get_by_role("tab", name="Plots").click()
        click(page, "PSNR (dB)", "8", "wf")
        expect(page.get_by_text("image=head method=wf views=8 snr=20")).to_be_visible()
        page.wait_for_function("[...Bokeh.documents[0].all_models].some(model => model.title?.text == 'Estimate')")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download cell").click()
        assert ll.load(download.value.path()).settings["method"] == "wf"
        expect(page).to_have_url(re.compile(r"sweep=first.*cell=5"))

        page.get_by_text("New sweep").click()
        page.locator("textarea").first.fill(TYPED.replace("[4, 8]", "4"))
        page.get_by_role("button", name="Launch").click()
        expect(page.locator(".status")).to_have_text("1 cell: 1 finished")
        expect(page.get_by_role("button", name="Launch")).to_be_enabled()
