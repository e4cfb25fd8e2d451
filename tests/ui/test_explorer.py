"""The explorer's logic, with no browser."""

import h5py
import numpy as np
import pytest
from driving import check_repeats, complete, explorer, picture

import langevin_lab as ll
from langevin_lab.errors import InputError
from langevin_lab.registry import METHODS, OPERATORS, PRESETS, SAMPLERS
from langevin_lab.settings import FILE_SETTINGS, GROUPS
from langevin_lab.ui import runs, wording
from langevin_lab.ui.allowed import checked, methods_for
from langevin_lab.ui.explorer import Explorer
from langevin_lab.ui.figures import grey, thinned
from langevin_lab.ui.opening import opened
from langevin_lab.ui.snapshot import Observer, Snapshot
from langevin_lab.ui.uploads import Upload


def legend(page, chart):
    return page.board.charts.charts[chart].live.data["label"]


@pytest.fixture(scope="module")
def finished():
    page = explorer(snr=40, seed=3)
    return page, complete(page)


@pytest.fixture(scope="module")
def with_intervals():
    page = explorer(preset="fast", iterations=60, level=80)
    return page, complete(page)


def test_the_command_and_the_python_repeat_the_run(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_repeats(*finished)


def test_the_page_shows_the_result(finished):
    page, result = finished
    shown = [result.sample, result.estimate, result.posterior_std, np.abs(result.estimate - result.truth)]
    for tile, image in zip(page.board.pictures.results, shown, strict=True):
        np.testing.assert_array_equal(picture(tile), image)
    np.testing.assert_allclose(10 ** page.board.charts.charts["loss"].live.data["y"][0], result.loss, rtol=1e-4)
    assert legend(page, "fourier_acf") == list(result.direction)
    page.board.pictures.selection.field.value = "3, 17"
    np.testing.assert_array_equal(page.board.pictures.pixel.lines.data["y"][0], result.samples[0, :, 3, 17])
    page.board.charts.axis.value = "Seconds"
    np.testing.assert_allclose(page.board.charts.charts["loss"].live.data["x"][0], result.elapsed, rtol=1e-5)


def test_a_saved_result_gets_its_baseline_its_interval_and_its_replay(finished):
    result = ll.Result(finished[1].dataset.copy())
    result.dataset.update({"lower": result.dataset.estimate - 0.25, "upper": result.dataset.estimate + 0.25})
    result.dataset.attrs["level"] = 80
    page = explorer(image="phantom")
    page.open(Upload("run.nc", result.to_bytes()))
    _, estimate, spread, _ = page.board.pictures.results
    np.testing.assert_array_equal(picture(page.board.pictures.classical), picture(finished[0].board.pictures.classical))
    assert (spread.plot.title.text, picture(spread).mean()) == ("Half-width of the 80% interval", pytest.approx(0.25))
    page.board.pictures.raw_std.value = True
    np.testing.assert_array_equal(picture(spread), result.posterior_std)
    page.board.replay.value = 2
    np.testing.assert_array_equal(picture(estimate), result.frames[2])
    assert f"Iteration {result.frame[2]} of 20" in page.board.status.html


def test_the_race_shares_a_start_and_a_measurement_and_stays_as_overlays():
    page = explorer(iterations=8, step_size=0.5, level=90)
    complete(page, Explorer.race)
    results = [job.snapshot.result for job in page.history.runs]
    assert [result.settings["method"] for result in results] == list(runs.RACERS)
    for result, tile in zip(results, page.board.pictures.results, strict=True):
        assert (result.loss[0], result.settings["level"], result.settings["step_size"]) == (results[0].loss[0], 0, None)
        np.testing.assert_array_equal(picture(tile), result.estimate)
    page.controls.widgets["method"].value = "fbp"
    complete(page)
    assert len(page.board.charts.charts["psnr"].earlier.data["label"]) == 4


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_operator_runs_on_an_oblong_colour_image(operator, no_tv):
    page = explorer(image="cat", operator=operator, iterations=8)
    result = complete(page)
    assert picture(page.board.pictures.results[1]).shape == result.estimate.shape[:2] == (21, 32)
    page.open(Upload("run.nc", result.to_bytes()))
    assert page.history.runs[1].about.scene.classical_psnr == page.history.runs[0].about.scene.classical_psnr


@pytest.mark.parametrize(
    "settings",
    [
        *({"method": name, "operator": (entry.operators or ("blur",))[0]} for name, entry in METHODS.items()),
        {"method": "adam-ld-corrected", "operator": "blur"},
        {"method": "prdeep", "operator": "phase"},
        *({"operator": operator, "image": "camera"} for operator in OPERATORS if OPERATORS[operator].colour),
        {"operator": "denoise", "photons": 60},
        {"operator": "blur", "photons": 60, "image": "cat", "method": "ridge-mmse"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_every_method_and_noise_runs(settings, no_tv):
    page = explorer(iterations=8, **settings)
    result = complete(page)
    assert result.status == "finished"
    assert all(result.settings[name] == value for name, value in settings.items())
    np.testing.assert_array_equal(picture(page.board.pictures.results[1]), grey(result.estimate))
    assert bool(page.board.pictures.results[0].source.data["image"]) == ("samples" in result)
    assert page.history.runs[0].snapshot.draws_samples == ("samples" in result)


def test_a_region_shows_the_results_own_interval(with_intervals):
    page, result = with_intervals
    selection, plot = page.board.pictures.selection, page.board.pictures.pixel
    selection.draw({"type": "rect", "x0": 19.6, "x1": 7.7, "y0": 3.2, "y1": 11.9})
    assert selection.field.value == "4:12, 8:20"
    found = result.region(np.s_[4:12, 8:20])
    assert (plot.bars.data["bottom"], plot.bars.data["top"]) == ([found.lower], [found.upper])
    assert plot.labels.data["y"] == pytest.approx([found.mean, result.truth[4:12, 8:20].mean()])
    selection.draw({"type": "poly", "x": [-0.5, 10, -0.5], "y": [-0.5, -0.5, 10]})
    np.testing.assert_array_equal(selection.mask, np.indices((32, 32)).sum(0) < 10)
    assert "Region of 55 pixels: mean" in page.board.pictures.words.html
    for nothing in ("40:50, 0:8", "8:8, 0:8", "lasso 9"):
        selection.field.value = nothing
        assert (selection.mask, selection.pixel, page.board.pictures.words.html) == (None, None, "")


def test_a_region_is_known_before_the_run_ends():
    run = ll.iterate(image="head", size=32, operator="denoise", method="ridge-mmse", iterations=40, burn_in=2)
    mask = np.tri(32, dtype=bool)
    run.step()
    assert Observer()(run).region(mask) is None
    for _ in range(20):
        run.step()
    assert Observer()(run).region(mask) == run.result().region(mask)


def test_an_opened_run_is_checked_against_its_truth(with_intervals):
    result, page = with_intervals[1], explorer()
    page.open(Upload("run.nc", result.to_bytes()))
    np.testing.assert_array_equal([picture(tile) for tile in page.board.checks.maps], result.std_about_truth)
    np.testing.assert_allclose(page.board.checks.curve.live.data["y"][0], result.calibration, rtol=1e-6)
    np.testing.assert_allclose(page.board.checks.widths.live.data["y"][0], result.error_at_width)
    assert f"{result.coverage:.1%} of the object" in page.board.checks.words.html
    page.clear()
    assert not page.board.checks.curve.live.data["y"]
    with pytest.raises(InputError, match="not laid out"):
        opened(Upload("run.nc", ll.Result(result.dataset.isel(spectrum_row=slice(3))).to_bytes()))


def test_chains_that_drift_are_warned_of():
    page = explorer(chains=2, burn_in=2)
    result = complete(page)
    assert (len(result.samples), result.convergence) == (2, "not stationary")
    assert f"R-hat {result.rhat:.2f} · ESS {result.ess:.0f}" in page.board.status.html
    assert "Not yet stationary" in page.board.alerts.html


@pytest.mark.parametrize(("verdict", "starts"), [("frozen", ["Frozen"]), ("mixed", []), ("not applicable", [])])
def test_only_a_bad_verdict_is_a_warning(verdict, starts):
    snapshot = Snapshot({"iteration": np.arange(9)}, {"convergence": verdict, "rhat": 1.5})
    assert [words.partition(":")[0] for words in wording.warnings(snapshot)] == starts
    assert ("R-hat" in wording.scores(snapshot)) == (verdict != "not applicable")


def test_controls_follow_the_tables():
    widgets = explorer(operator="phase", method="sgld").controls.widgets
    assert list(widgets["preset"].options.values()) == list(PRESETS)
    assert set(SAMPLERS) <= set(widgets["method"].options.values()) <= set(SAMPLERS | METHODS) - {"fbp"}
    assert [widgets[name].visible for name in ("masks", "views", "step_size", "beta")] == [True, False, True, False]
    assert "minutes" not in widgets
    assert not any(widgets[name].visible for name in (*FILE_SETTINGS, *GROUPS["Scan"]))
    widgets["snr"].value = "20"
    widgets["sigma"].value = "0.1"
    assert widgets["snr"].value == ""


@pytest.mark.parametrize(("operator", "unsuited"), [("ct", {"prgamp"}), ("phase", {"fbp", "ei"})])
def test_only_methods_that_suit_the_operator_are_offered_or_accepted(operator, unsuited):
    assert set(SAMPLERS | METHODS) - set(methods_for(operator)) == unsuited
    page = explorer(operator=operator, method=min(unsuited))
    assert f"with operator {operator}, give one of" in page.board.alerts.html
    page.controls.widgets["operator"].value = operator
    assert list(page.controls.widgets["method"].options.values()) == methods_for(operator)


@pytest.mark.parametrize(
    "values", [{"method": "own.py:Sampler"}, {"size": "257"}, {"size": "3.5"}, {"snr": "nan"}, {"operator": "x"}]
)
def test_bad_settings_are_refused_by_name(values):
    with pytest.raises(InputError, match=f"^{next(iter(values))} is"):
        checked(values)


def test_a_browser_names_no_path(tmp_path):
    np.save(path := tmp_path / "private.npy", np.ones((16, 16)))
    assert checked(dict.fromkeys((*FILE_SETTINGS, "image"), str(path))).changed() == {"size": 128}
    assert checked(dict.fromkeys(FILE_SETTINGS, str(path)), simulated=False).changed() == {}
    for name in ("image", "prior", "flats"):
        page = explorer(method="ridge-map", **{name: str(path)})
        assert "neither built in" in page.board.alerts.html
        assert (page.controls.image, page.controls.request().files) == ("head", {})


def test_bad_results_are_refused(finished, tmp_path):
    with h5py.File(tmp_path / "link.nc", "w") as file:
        file["estimate"] = h5py.ExternalLink(str(tmp_path / "other.nc"), "estimate")
    with h5py.File(tmp_path / "deep.nc", "w") as file:
        file.create_group("state").create_dataset("x", (8,), "u1", external=[(str(tmp_path / "link.nc"), 0, 8)])
    with h5py.File(tmp_path / "large.nc", "w") as file:
        file.create_dataset("estimate", (2**15, 2**14), "f4", compression="gzip")
    contents = {
        "links to other files": (tmp_path / "link.nc").read_bytes(),
        "holds links": (tmp_path / "deep.nc").read_bytes(),
        "unpacks to more than": (tmp_path / "large.nc").read_bytes(),
        "cannot be read": b"text",
        "not laid out": ll.Result(finished[1].dataset.drop_vars("loss")).to_bytes(),
    }
    for reason, content in contents.items():
        with pytest.raises(InputError, match=reason):
            opened(Upload("../run.nc", content))


def test_divergence_is_said_with_its_remedy():
    page = explorer(method="sgld", step_size=1e5, iterations=400, size=16)
    assert complete(page).status == "diverged"
    assert "Diverged" in page.board.alerts.html
    assert "smaller step_size" in page.board.alerts.html


@pytest.mark.parametrize(("loss", "fall", "warned"), [(0.8, 3, True), (0.8, 0, False), (2, 3, False)])
def test_fitting_the_noise_is_a_low_loss_with_a_falling_psnr(loss, fall, warned):
    arrays = {"iteration": np.arange(200), "loss": np.full(200, loss), "psnr": np.linspace(30, 30 - fall, 200)}
    assert bool(wording.warnings(Snapshot(arrays, {"noise_sigma": 1}))) == warned


def test_a_long_trace_keeps_its_ends_and_its_spikes():
    y = np.zeros(100_003)
    y[54_321] = 9
    x, kept = thinned(np.arange(len(y)), y)
    assert (len(x) < 700, x[0], x[-1], x[kept.argmax()]) == (True, 0, 100_002, 54_321)
