"""The apps, as `panel serve` gives them, in Chromium."""

import re
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import h5py
import imageio.v3 as iio
import numpy as np
import pytest
from playwright.sync_api import expect
from skimage.transform import radon

import langevin_lab as ll
from langevin_lab.ui.uploads import MAX_BYTES

ENDLESS = "?size=32&preset=small&iterations=100000&burn_in=5&level=0"
PLOT = "[...Bokeh.documents[0].all_models].find(model => model.title?.text?.startsWith({!r}))"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def says(page, pattern):
    expect(page.locator(".status")).to_contain_text(re.compile(pattern))


def iteration(page):
    says(page, "^Iteration")
    return int(page.locator(".status").inner_text().split()[1].replace(",", ""))


def advances(page):
    at = iteration(page)
    expect(page.locator(".status")).not_to_contain_text(f"Iteration {at:,} of")
    assert iteration(page) > at


def upload(page, label, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_text(label, exact=True).click()
    chooser.value.set_files(path)


def drag(page, start, *points):
    page.mouse.move(*start)
    page.mouse.down()
    for point in points:
        page.mouse.move(*point, steps=3)
    page.mouse.up()


def test_a_run_from_the_first_screen_to_its_file(app, visit, tmp_path):
    page = visit(app + ENDLESS)
    expect(button(page, "Run")).to_be_in_viewport()
    for title in ("Truth", "Measurement", "FBP"):
        bottom = f"Bokeh.index.find_one({PLOT.format(title)})?.el.getBoundingClientRect().bottom"
        assert page.wait_for_function(bottom).json_value() < 900
    page.get_by_label("Seed", exact=True).fill("7")  # with no Enter, as people do
    button(page, "Run").click()
    says(page, r"of 100,000 · sampling · [\d.,]+ a second · .* left")

    right_end = f"{PLOT.format('Loss')}?.x_range.end"
    page.wait_for_function(f"{right_end} > 99000")
    for _ in range(4):  # a drag is lost if it meets the page while that is still laying itself out
        advances(page)
        if page.evaluate(right_end) > 99_000:
            drag(page, (450, 640), (600, 720))  # a box on the loss plot
    zoomed = page.evaluate(right_end)
    for _ in range(3):
        advances(page)
    assert page.evaluate(right_end) == zoomed < 70_000

    button(page, "Pause").click()
    says(page, "paused")
    at = iteration(page)
    button(page, "Step").click()
    says(page, f"Iteration {at + 1:,} of.*paused")
    page.mouse.click(400, 240)
    expect(page.get_by_label("Pixel")).to_have_value(re.compile(r"\d+, \d+"))
    button(page, "Resume").click()
    advances(page)

    with page.expect_event("load"):
        page.evaluate("socket.close(4000)")
    visit.faults[:] = [fault for fault in visit.faults if not re.search("CLOSING|not connected", fault)]
    advances(page)
    expect(page.get_by_label("Seed", exact=True)).to_have_value("7")
    button(page, "Stop").click()
    says(page, "stopped")
    with page.expect_download() as download:
        button(page, "Download").click()
    download.value.save_as(tmp_path / "run.nc")
    result = ll.load(tmp_path / "run.nc")
    assert (result.status, len(result.loss), result.settings["seed"]) == ("stopped", iteration(page), 7)

    button(page, "Copy command").click()
    assert re.match(r"langevin-lab run head --size 32 .*--seed 7", page.evaluate("navigator.clipboard.readText()"))


def test_a_drawn_region_gets_its_interval(app, visit):
    page = visit(app + "?size=32&iterations=60")
    button(page, "Run").click()
    says(page, "finished")
    expect(page.get_by_text("intervals hold the truth at")).to_be_attached()
    for tool, written in (("Box", r"\d+:\d+, \d+:\d+"), ("Lasso", "lasso 1")):
        button(page, tool).click()
        page.wait_for_function(f"{PLOT.format('Truth')}.toolbar.active_drag.type == '{tool}SelectTool'")
        drag(page, (360, 220), (440, 230), (430, 300))
        expect(page.get_by_label("Pixel or region")).to_have_value(re.compile(written))
        expect(page.get_by_text(re.compile("^Region of .* 90% interval of .* The true mean"))).to_be_attached()


def test_two_tabs_do_not_disturb_each_other(app, visit):
    first, second = visit(app + ENDLESS), visit(app + ENDLESS + "&operator=phase&theme=dark")
    button(first, "Run").click()
    advances(first)
    says(second, "Ready")
    button(second, "Race samplers").click()
    expect(second.locator("tbody tr")).to_have_count(4)
    advances(second)
    button(second, "Stop").click()
    says(second, "stopped")
    advances(first)
    expect(first.locator("tbody tr")).to_have_count(1)
    button(first, "Stop").click()
    says(first, "stopped")


def test_uploads_replay_and_hostile_names(app, visit, tmp_path):
    ll.reconstruct(image="phantom", size=32, preset="small", iterations=32, level=0).save(tmp_path / "saved.nc")
    picture = tmp_path / "<img src=x onerror=alert(1)>.png"
    iio.imwrite(picture, np.random.default_rng(0).integers(255, size=(20, 40, 3), dtype=np.uint8))
    page = visit(app + "?size=32&method=<b>own.py:Sampler")
    expect(page.get_by_role("alert").filter(has_text="'<b>own.py:Sampler'")).to_be_visible()

    upload(page, "Upload an image", picture)
    expect(page.locator("pre", has_text="langevin-lab run")).to_contain_text(f"'{picture.name}'")
    expect(page.locator("img[src=x]")).to_have_count(0)

    page.locator("input[type=file][accept='.nc']").set_input_files(tmp_path / "saved.nc")
    says(page, "Iteration 32 of 32 · finished")
    page.get_by_role("slider").last.press("Home")
    says(page, "Iteration 1 of 32 · replay")


def test_a_scan_of_ones_own_from_upload_to_result(app, visit, tmp_path):
    angles = np.arange(0, 120, 5.0)
    sinogram = np.pad(radon(np.pad(ll.load_image("phantom", size=32), 4), angles).T, ((0, 0), (3, 0)))
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["exchange/data"] = np.random.default_rng(0).poisson(9000 * np.exp(-0.05 * sinogram))[:, None]
        file["exchange/data_white"] = np.full((2, 1, 43), 9000)
    np.savetxt(tmp_path / "angles.txt", angles)
    page = visit(app + "?size=16&preset=small&iterations=12&level=0")
    upload(page, "Upload a measurement", tmp_path / "scan.h5")
    expect(page.get_by_text(re.compile("^Transmission data.*Noise σ.*estimated"))).to_be_visible()
    page.wait_for_function(f"{PLOT.format('FBP')}.x_range.end == 42.5")  # the view has grown with the image
    page.get_by_text("Scan settings").click()
    upload(page, "Upload angles", tmp_path / "angles.txt")
    expect(page.get_by_text("from 0° to 115°")).to_be_visible()
    page.get_by_label("Center", exact=True).fill("23")
    button(page, "Run").click()
    says(page, "Iteration 12 of 12 · finished")
    page.reload()
    expect(page.get_by_text("axis at bin 23.00 (given)")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Download").click()
    download.value.save_as(tmp_path / "run.nc")
    result = ll.load(tmp_path / "run.nc")
    assert (result.estimate.shape, result.center, "psnr" in result) == ((43, 43), 23, False)
    np.testing.assert_allclose(result.angles, angles)


def test_a_large_upload_loads_and_a_larger_one_is_refused_with_the_limit(app, visit, tmp_path):
    np.save(tmp_path / "stack.npy", np.random.default_rng(0).random((3200, 64, 64), np.float32))  # 52 MB
    with (tmp_path / "vast.npy").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    page = visit(app + "?size=16&operator=denoise")
    upload(page, "Upload a measurement", tmp_path / "vast.npy")
    expect(page.get_by_role("alert").filter(has_text="at most 128 MiB")).to_be_visible()
    assert "exceeds" in visit.faults.pop()  # the upload button logs it too
    upload(page, "Upload a measurement", tmp_path / "stack.npy")
    expect(page.get_by_label("Slice", exact=True)).to_have_attribute("placeholder", "1600")


def test_a_training_from_the_first_screen_to_another_operator(server, visit, tmp_path):
    page = visit(f"{server}/prior_trainer?size=32&iterations=100000")
    says(page, "Ready")
    expect(button(page, "Download prior")).to_be_disabled()
    button(page, "Run").click()
    says(page, r"of 100,000 · learning · [\d.,]+ a second")
    expect(page.get_by_text("held-out PSNR")).to_be_visible()
    for title in ("Filters", "Their posterior", "The prior's own", "Learned prior"):
        page.wait_for_function(f"{PLOT.format(title)}?.renderers[0].data_source.data.image.length")
    button(page, "Pause").click()
    says(page, "paused")
    button(page, "Resume").click()
    page.reload()
    advances(page)
    button(page, "Stop").click()
    says(page, "stopped")

    with page.expect_download() as download:
        button(page, "Download prior").click()
    download.value.save_as(tmp_path / "prior.safetensors")
    assert ll.load_prior(tmp_path / "prior.safetensors").facts["iterations"] == iteration(page)
    button(page, "Apply").click()
    page.wait_for_function(
        "[...Bokeh.documents[0].all_models].filter(plot => /^Learned prior.*dB/.test(plot.title?.text)).length == 2"
    )


@pytest.mark.parametrize("path", ["sampler_explorer", "prior_trainer"])
def test_a_foreign_host_name_is_refused_with_the_remedy(server, path):
    with pytest.raises(HTTPError) as refusal:
        urlopen(Request(f"{server}/{path}", headers={"Host": "elsewhere.example"}))
    with refusal.value as response:
        assert response.code == 403
