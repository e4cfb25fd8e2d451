"""The trainer's logic, with no browser."""

import numpy as np
import pytest
from driving import PATIENCE, picture

import langevin_lab as ll
from langevin_lab.jobs import Jobs
from langevin_lab.registry import OPERATORS
from langevin_lab.ui.course import plan
from langevin_lab.ui.figures import mosaic
from langevin_lab.ui.lesson import Lesson
from langevin_lab.ui.trainer import Trainer


def trainer(**settings):
    return Trainer(Jobs(), **{"image": "photographs", "size": 32, "iterations": 4} | settings)


def wait(page, job):
    assert job.wait(PATIENCE)
    page.refresh()
    assert (job.state, job.error) == ("finished", "")


def trained(**settings):
    page = trainer(**settings)
    page.run()
    assert page.alerts.html == ""
    wait(page, page.job)
    return page


def test_the_downloaded_prior_gives_the_restorations_shown(tmp_path):
    page = trained(iterations=60, sigma=0.05)
    (path := tmp_path / "prior.safetensors").write_bytes(page.download.callback().read())
    common = {"method": "ridge-map", "prior": path, "image": "camera", "size": 32}
    held_out = ll.reconstruct(operator="blur", sigma=0.05, **common)
    np.testing.assert_allclose(picture(page.plots.held_out.restored), held_out.estimate, atol=1e-4)
    assert f"held-out PSNR {held_out.final_psnr:.2f} dB" in page.status.html

    page.transfer.form.widgets["operator"].value = "mri"
    page.transfer.apply()
    wait(page, page.transfer.job)
    applied = ll.reconstruct(operator="mri", **common)
    np.testing.assert_allclose(picture(page.transfer.pictures.restored), applied.estimate, atol=1e-4)
    page.transfer.form.widgets["photons"].value = "60"
    assert "no photon noise" in page.transfer.words.html
    assert not page.transfer.pictures.restored.source.data["image"]


@pytest.mark.parametrize(
    "settings",
    [
        *({"operator": operator} for operator in OPERATORS),
        {"image": "colour", "operator": "denoise", "photons": 60},
        {"image": "colour", "operator": "ct"},
        {"image": "scans", "operator": "mri"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_every_operator_trains(settings, no_tv):
    page = trained(**settings)
    assert page.prior.ridge.channels == (3 if "photons" in settings else 1)
    assert len(page.plots.profiles.live.data["y"]) == len(page.prior.ridge.parts()[0])
    assert np.isfinite(picture(page.plots.held_out.restored)).all()


def test_training_gets_one_noise_level_and_no_truth():
    _, problems, held_out = plan("photographs", trainer(snr=25).form.settings())
    assert {(problem.sigma, problem.truth) for problem in problems} == {(problems[0].sigma, None)}
    power = np.mean([problem.measurement.square().mean() for problem in problems])
    assert 10 * np.log10(power / problems[0].sigma ** 2) == pytest.approx(25, abs=0.2)
    assert held_out.truth.shape == (32, 32)


def test_a_diverged_training_offers_no_prior():
    lesson = Lesson(*plan("scans", trainer().form.settings()))
    lesson.training.method.posteriors[0].images.fill_(np.nan)
    lesson.step()
    snapshot = lesson.observe()
    assert (lesson.status, snapshot.prior) == ("diverged", None)
    assert "stopped being finite" in snapshot.facts["advice"]


def test_other_measurements_clear_the_plots_but_keep_the_prior():
    page = trained()
    page.form.widgets["iterations"].value = "9"
    assert page.plots.filters.source.data["image"]
    page.form.widgets["operator"].value = "denoise"
    assert not page.plots.filters.source.data["image"]
    assert not page.download.disabled


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"image": "<b>/a.png"}, "&lt;b&gt;/a.png"), ({"size": 8}, "at least 16"), ({"training": "0"}, "no longer")],
)
def test_bad_addresses_are_explained(settings, words):
    assert words in trainer(**settings).alerts.html


def test_a_mosaic_keeps_its_images_apart():
    sheet = mosaic([np.full((1, 2), n) for n in range(3)])
    np.testing.assert_array_equal(np.nan_to_num(sheet, nan=9), [[0, 0, 9, 1, 1], [9] * 5, [2, 2, 9, 9, 9]])
