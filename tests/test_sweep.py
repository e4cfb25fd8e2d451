"""Sweeps in this process: the file, its cells, the folder and the tables."""

import csv
import math
import shutil
import subprocess
import sys
import threading
from itertools import product

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

import langevin_lab as ll
from langevin_lab.cli import main
from langevin_lab.measurements import make_problem
from langevin_lab.registry import METHODS, SAMPLERS
from langevin_lab.sweep import folder

FBP = {"images": ["head"], "size": 24, "views": 8, "method": "fbp"}
CHAIN = {"preset": "small", "iterations": 12, "burn_in": 2, "level": 0}


def run(spec, out, **options):
    return ll.run_sweep(spec, out, workers=0, progress=False, **options)


def stamps(out):
    return {path.name: path.stat().st_mtime_ns for path in out.glob("*.nc")}


def summary(out):
    with (out / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def slices(tmp_path):
    (tmp_path / "slices").mkdir()
    for name in ("head", "phantom"):
        np.save(tmp_path / "slices" / f"{name}.npy", ll.load_image(name, size=24))
    (file := tmp_path / "sweep.toml").write_text('images = ["slices/*.npy"]\nmethod = "fbp"\nsnr = [30, 40]\n')
    return file


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    spec = FBP | CHAIN | {"method": ["adam-ld", "fbp"], "weight_decay": [1e-4, 1e-6], "snr": 30, "repeats": 2}
    return run(spec, tmp_path_factory.mktemp("mixed"))


def test_a_cell_is_the_run_with_its_settings(mixed):
    chosen = {"size": 24, "views": 8, "snr": 30, "weight_decay": 1e-6, "seed": 1}
    alone = ll.reconstruct(image="head", **chosen, **CHAIN)
    cell = mixed.result(method="adam-ld", weight_decay=1e-6, seed=1)
    np.testing.assert_array_equal(cell.estimate, alone.estimate)
    np.testing.assert_array_equal(cell.loss, alone.loss)


def test_methods_share_a_measurement_and_seeds_do_not(mixed):
    first, second = (
        [mixed.result(row).measurement for row in mixed.table.query(f"seed == {seed}").itertuples()] for seed in (0, 1)
    )
    assert len(first) == 3  # FBP has no weight decay
    assert all(np.array_equal(first[0], other) for other in first)
    assert not np.array_equal(first[0], second[0])


def test_the_summary_agrees_with_the_files(mixed):
    for row in summary(mixed.folder):
        with xarray.open_dataset(mixed.folder / row["file"]) as cell:
            error = float(((cell.estimate - cell.truth) ** 2).mean())
        assert float(row["psnr"]) == pytest.approx(-10 * math.log10(error), abs=1e-3)
        assert row["status"] == "finished"
        assert bool(row["ess_per_second"]) == bool(row["weight_decay"]) == (row["method"] == "adam-ld")


def test_results_load_labelled(mixed):
    loaded = ll.load_sweep(mixed.folder)
    cube, table = loaded.to_xarray(), loaded.table
    assert dict(cube.sizes) == {"method": 2, "weight_decay": 2, "seed": 2}
    fbp = table.query("method == 'fbp'").psnr
    np.testing.assert_array_equal(cube.psnr.sel({"method": "fbp"}), [fbp, fbp])
    assert loaded.compare("method").loc["fbp"].tolist() == pytest.approx([fbp.mean(), fbp.std(), 2, 2])
    assert loaded.path(table.iloc[3]) == loaded.path(3) == loaded.path(loaded.rows[3])
    with pytest.raises(ll.InputError, match="2 cells match"):
        loaded.result(method="fbp")
    with pytest.raises(ll.InputError, match="below 6"):
        loaded.result(6)


def test_only_what_changed_is_redone(slices, tmp_path):
    first, before = run(slices, out := tmp_path / "out"), stamps(out)
    again = run(slices, out)
    assert (again.kept, stamps(out)) == (4, before)
    assert again.rows == first.rows

    slices.write_text(slices.read_text().replace("[30, 40]", "[30.0, 50]\nviews = 50\nweight_decay = 1"))
    assert run(slices, out).kept == 2

    np.save(tmp_path / "slices/head.npy", changed := ll.load_image("camera", size=24))
    results = run(slices, out)
    assert results.kept == 2
    np.testing.assert_array_equal(results.result(image="slices/head.npy", snr=30).truth, changed)
    assert before.items() <= stamps(out).items()

    results.path(0).write_bytes(results.path(0).read_bytes()[:2000])
    assert run(slices, out).kept == 3
    assert run(slices, out, overwrite=True).kept == 0


def test_a_moved_sweep_is_still_done(slices, tmp_path, tmp_path_factory):
    run(slices, tmp_path / "out")
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("elsewhere") / "copy")
    assert run(moved / "sweep.toml", moved / "out").kept == 4


def test_a_failed_cell_loses_nothing_else_and_is_tried_again(slices, tmp_path, capsys):
    (tmp_path / "slices/broken.npy").write_text("not an array")
    arguments = ["sweep", str(slices), "--out", str(tmp_path / "out"), "--workers", "0"]
    assert main(arguments) == 1
    assert "broken.npy cannot be read" in capsys.readouterr().err
    assert [row["status"] for row in summary(tmp_path / "out")] == 2 * ["failed"] + 4 * ["finished"]
    shutil.copy(tmp_path / "slices/head.npy", tmp_path / "slices/broken.npy")
    assert main(arguments) == 0
    assert "6 finished (4 already done)" in capsys.readouterr().out


def test_a_dry_run_lists_the_cells_and_writes_nothing(slices, tmp_path, capsys):
    assert main(["sweep", str(slices), "--out", str(tmp_path / "out"), "--dry-run"]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == "to run  image=slices/phantom.npy method=fbp snr=40"
    assert not (tmp_path / "out").exists()


def test_grids_are_united_and_their_overlap_runs_once():
    grids = [{"method": ["fbp", "tv"]}, {"method": "tv", "snr": [30, 40]}, {"operator": "blur", "photons": 60}]
    cells = ll.Sweep({"images": "head", "snr": 30, "method": "wf", "grid": grids}).cells
    assert [tuple(cell.settings[name] for name in ("method", "operator", "snr", "photons")) for cell in cells] == [
        ("fbp", "ct", 30, None),
        ("tv", "ct", 30, None),
        ("tv", "ct", 40, None),
        ("wf", "blur", None, 60),
    ]


@given(*(st.lists(st.integers(1, 9), min_size=1, max_size=4) for _ in range(3)))
def test_the_cells_are_the_distinct_runs(views, masks, decays):
    spec = {"operator": ["ct", "phase"], "method": ["sgld", "tv"], "views": views, "masks": masks}
    cells = ll.Sweep(spec | {"images": "head", "weight_decay": decays}).cells
    measurements = [*product(set(views), [None]), *product([None], set(masks))]
    expected = {(*measured, decay) for measured in measurements for decay in (*decays, None)}
    assert len({cell.file for cell in cells}) == len(expected)
    assert {tuple(map(cell.settings.get, ("views", "masks", "weight_decay"))) for cell in cells} == expected


def test_a_cell_owes_nothing_to_the_one_before(tmp_path):
    for name, side in (("narrow", 1), ("wide", 5)):
        np.save(tmp_path / f"{name}.npy", np.ones((side, side)) / side**2)
    grids = [
        {"operator": "blur", "psf": [tmp_path / "narrow.npy", tmp_path / "wide.npy"]},
        {"operator": "inpaint", "seed": [0, 1], "crop": [False, True]},
        {"operator": "ct", "views": [4, 5]},
    ]
    results = run({"images": ["cat", "coins"], "size": 16, "method": "wf", "iterations": 1, "grid": grids}, tmp_path)
    for number, row in enumerate(results.rows):
        alone = make_problem(ll.Settings.of(**{name: row[name] for name in row.keys() & ll.Settings.names()}))
        np.testing.assert_array_equal(results.result(number).measurement, alone.measurement)


def test_every_method_runs(tmp_path):
    grids = [
        {"method": name, "operator": (entry.operators or ["denoise"])[0]}
        for name, entry in (SAMPLERS | METHODS).items()
    ]
    results = run({"images": "head", "size": 32, "views": 8, "masks": 2, **CHAIN, "grid": grids}, tmp_path)
    assert [row["message"] for row in results.rows if row["status"] == "failed"] == []
    assert list(results.table.method) == list(SAMPLERS | METHODS)
    assert results.result(method="sbnn").settings["level"] == 0


def test_a_prior_file_is_a_setting(tmp_path):
    problem = ll.simulate(ll.load_image("head", size=24), ll.operators.Denoise(24), snr=20)
    ll.train([problem], iterations=2).save(prior := tmp_path / "prior.safetensors")
    spec = FBP | {"method": ["ridge-map", "fbp"], "iterations": 3, "prior": [prior]}
    cell = run(spec, tmp_path / "out").result(method="ridge-map")
    alone = ll.reconstruct(image="head", size=24, views=8, method="ridge-map", iterations=3, prior=prior)
    np.testing.assert_array_equal(cell.estimate, alone.estimate)
    assert cell.settings["prior"] == str(prior)
    ll.train([problem], iterations=3).save(prior, overwrite=True)
    assert run(spec, tmp_path / "out").kept == 1


def test_own_measurements(tmp_path):
    ll.simulate_files(["head", "phantom"], data := tmp_path / "data", size=24, views=8)
    spec = {"measurements": [f"{data}/*.npy"], "method": "fbp"}
    results = run(spec, tmp_path / "out")
    alone = ll.reconstruct(ll.Measurements(data / "phantom.npy", {})[0], "fbp")
    np.testing.assert_array_equal(results.result(1).estimate, alone.estimate)
    assert results.table.psnr.isna().all()
    np.save(data / "head.npy", 2 * np.load(data / "head.npy"))
    assert run(spec, tmp_path / "out").kept == 1


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1.npy", "+a.npy", "-a.npy", "@a.npy", 'a,"b";=c.npy', "é.npy"]
    for name in names:
        np.save(tmp_path / name, np.eye(8))
    ll.Sweep({"images": names, "method": "fbp", "snr": -5}, base=tmp_path).run(tmp_path / "out", workers=0)
    rows = summary(tmp_path / "out")
    assert [row["image"] for row in rows] == ["'=1+1.npy", "'+a.npy", "'-a.npy", "'@a.npy", 'a,"b";\'=c.npy', "é.npy"]
    assert {row["snr"] for row in rows} == {"-5"}
    assert all(row["file"][0].isalnum() for row in rows)
    assert list(ll.load_sweep(tmp_path / "out").table.image) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("My sweep\nimages = 'head'", "not TOML"),
        ("snr = 40", "no images"),
        ("images = 'head'\nweight_decey = 1", "did you mean weight_decay"),
        ("images = 'head'\nsnr = []", "empty list"),
        ("images = 'head'\nsnr = [[40]]", "snr is"),
        ("images = 'head'\nviews = [10, 0]", "views is 0"),
        ("images = 'head'\nsnr = 40\nsigma = 1", "only one"),
        ("images = 'head'\nmethod = ['tv', 'magic']", "magic"),
        ("images = 'head'\nprior = 'gone.safetensors'", "not there"),
        ("images = 'nowhere/*.npy'", "matches no file"),
        ("images = 'head'\n[ct]\nviews = 3", "is a table"),
        ("images = 'head'\nrepeats = 2\nseed = [1, 2]", "both repeats"),
        ("[[grid]]\nimages = 'head'\n[[grid]]\nmeasurements = 'a.npy'", "two sweeps"),
        (f"images = 'head'\nrepeats = 999\nviews = {list(range(1, 99))}", "more than 50,000 cells"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_written(text, cause, tmp_path, capsys):
    (tmp_path / "sweep.toml").write_text(text)
    assert main(["sweep", str(tmp_path / "sweep.toml"), "--out", str(tmp_path / "out")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_file_as_people_type_it(tmp_path):
    typed = '\ufeffImages = "Head"\r\n\r\nSNR = ["40", 50.0, 50]\r\nweight-decay = "1e-6"\r\nmethod = "Adam_LD"\r\n'
    (tmp_path / "sweep.toml").write_bytes(typed.encode())
    clean = {"images": ["head"], "snr": [40, 50], "weight_decay": 1e-6}
    assert ll.Sweep(tmp_path / "sweep.toml").cells == ll.Sweep(clean).cells


def test_a_folder_is_not_taken_from_others(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(ll.InputError, match="exists"):
        run(FBP, tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"
    with folder.claimed(tmp_path / "out", overwrite=False), pytest.raises(ll.InputError, match="another sweep"):
        run(FBP, tmp_path / "out")


def test_a_stopped_sweep_lists_what_is_left(tmp_path):
    (stop := threading.Event()).set()
    run(FBP, tmp_path, stop=stop)
    results = ll.load_sweep(tmp_path)
    assert (results.running, dict(results.counts)) == (False, {"waiting": 1})
    with pytest.raises(ll.InputError, match="not run yet"):
        results.result(0)


def test_no_workers_needs_neither_dask_nor_panel(tmp_path):
    script = f"""import sys
from importlib.machinery import PathFinder
find, absent = PathFinder.find_spec, ("dask", "distributed", "panel", "bokeh")
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
import langevin_lab as ll
print(ll.run_sweep({FBP}, sys.argv[1], workers=0).summary())"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=False)
    assert done.stdout == "1 cell: 1 finished\n", done.stderr
    assert "1/1 cells" in done.stderr
    assert "0:00:00 left" in done.stderr
