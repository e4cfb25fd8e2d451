"""One scan, in every way that it may be saved; and files that must be refused."""

import pickle
import struct
import tracemalloc
import zipfile
import zlib

import h5py
import numpy as np
import pydicom
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import examples
from scipy.io import savemat
from skimage.transform import radon

import langevin_lab as ll
from langevin_lab.io.angles import parse_angles, read_angles

ANGLES = np.arange(30) * 6.0
IMAGE = ll.load_image("head", 32)
SINOGRAM = radon(IMAGE, ANGLES, circle=False).T.astype(np.float32)
STACK = SINOGRAM * np.arange(1, 6, dtype=np.float32)[:, None, None]  # (slice, view, bin)
BINS = SINOGRAM.shape[1]
FLAT, DARK = np.linspace(900, 1100, BINS) * np.ones((4, 5, 1)), np.full((2, 5, BINS), 50.0)
COUNTS = DARK[0] + (FLAT[0] - DARK[0]) * np.exp(-STACK.swapaxes(0, 1) / 30)  # (view, slice, bin)


def hdf5(path, arrays, attributes=(), **options):
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)
        for name, key, value in attributes:
            file[name].attrs[key] = value


def matlab_v73(path):
    classes = [(name, "MATLAB_class", b"double") for name in ("s/sino", "s/theta")]
    hdf5(path, {"s/sino": SINOGRAM.T, "s/theta": ANGLES[:, None]}, classes, userblock_size=512)


def pages(path, frames, **options):
    for frame in frames:
        tifffile.imwrite(path, frame, append=True, **options)


def folder(path, frames, name="slice_{}.tif"):
    path.mkdir(exist_ok=True)
    for number, frame in enumerate(frames, 8):  # so that 10 must sort after 9
        tifffile.imwrite(path / name.format(number), frame)


def lzw(path):
    first, *rest = map(Image.fromarray, STACK)
    first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")


SINGLE = {
    "plain.npy": lambda path: np.save(path, SINOGRAM),
    "transposed.npy": lambda path: np.save(path, SINOGRAM.T.astype(">f8")),
    "wrapped.npy": lambda path: np.save(path, SINOGRAM[:, None]),
    "float.TIF": lambda path: tifffile.imwrite(path, SINOGRAM, byteorder=">"),
    "unnamed.npz": lambda path: np.savez_compressed(path, SINOGRAM),
    "named.npz": lambda path: np.savez(path, image=IMAGE, Sinogram=SINOGRAM.T, theta=ANGLES),
    "old.mat": lambda path: savemat(path, {"scan": {"R": SINOGRAM.T, "angles": ANGLES}}, do_compression=True),
    "new.mat": matlab_v73,
    "radians.h5": lambda path: hdf5(
        path, {"a/b": SINOGRAM, "angles": np.deg2rad(ANGLES)}, [("angles", "units", "rad")]
    ),
}
STACKS = {
    "stack.npy": lambda path: np.save(path, STACK),
    "slices last.mat": lambda path: savemat(path, {"sino": STACK.transpose(2, 1, 0), "theta": ANGLES}),
    "projections.npy": lambda path: np.save(path, STACK.swapaxes(0, 1)),
    "stack.tif": lambda path: tifffile.imwrite(path, STACK),
    "packed.tif": lambda path: tifffile.imwrite(path, STACK, compression="zlib"),
    "appended.tif": lambda path: pages(path, STACK),
    "lzw.tif": lzw,
    "folder": lambda path: folder(path, STACK),
}


@pytest.mark.parametrize("name", SINGLE)
def test_a_sinogram_however_it_was_saved(tmp_path, name):
    SINGLE[name](tmp_path / name)
    problem = ll.load_problem(tmp_path / name, operator="ct")
    np.testing.assert_array_equal(problem.measurement, SINOGRAM)
    np.testing.assert_allclose(problem.operator.angles, ANGLES, atol=1e-9)
    assert (problem.operator.center, problem.operator.shape) == (BINS // 2, (BINS, BINS))


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_however_it_was_saved(tmp_path, name):
    STACKS[name](tmp_path / name)
    source = pickle.loads(pickle.dumps(ll.Measurements(tmp_path / name, {"operator": "ct", "slice": "all"})))
    np.testing.assert_array_equal([problem.measurement for problem in source], STACK)
    assert source.many
    assert len({source.name(index) for index in range(5)}) == 5
    assert source[0].operator is source[4].operator
    np.testing.assert_array_equal(ll.load_problem(tmp_path / name, operator="ct", slice=3).measurement, STACK[3])


def dxchange(path):
    names = ("data", "data_white", "data_dark", "theta")
    hdf5(path, {f"exchange/{name}": v for name, v in zip(names, (COUNTS, FLAT, DARK, ANGLES), strict=True)})
    return {}, 1


def nxtomo(path):
    frames = np.concatenate([DARK, FLAT[:2], COUNTS[:9], 0 * DARK, FLAT[2:], COUNTS[9:]])
    keys, angles = np.repeat([2, 1, 0, 3, 1, 0], [2, 2, 9, 2, 2, 21]), np.zeros(len(frames))
    angles[keys == 0] = ANGLES
    detector = "entry0000/instrument/detector"
    arrays = {f"{detector}/{name}": v for name, v in (("data", frames), ("image_key", keys), ("x_pixel_size", 5))}
    arrays |= {"entry0000/sample/rotation_angle": angles, "entry0000/data/data": h5py.SoftLink(f"/{detector}/data")}
    hdf5(path, arrays | {f"{detector}/distance": 0.1}, [(f"{detector}/x_pixel_size", "units", b"micron")])
    return {}, 0.005


def separate_files(path):
    folder(path, COUNTS)
    np.save(path.with_name("white.npy"), FLAT)
    folder(path.with_name("off"), DARK)
    return {"flats": path.with_name("white.npy"), "darks": path.with_name("off")}, 1


def one_folder(path):
    for frames, name in ((COUNTS, "tomo{}.tif"), (FLAT, "Flat_{}.tif"), (DARK, "dark{}.tif")):
        folder(path, frames, name)
    np.savetxt(path / "angles.txt", ANGLES)
    return {"angles": path / "angles.txt"}, 1


@pytest.mark.parametrize("save", [dxchange, nxtomo, separate_files, one_folder])
def test_a_raw_scan_gives_its_middle_slice(tmp_path, save):
    given, pitch = save(tmp_path / "scan.h5")
    source = ll.Measurements(tmp_path / "scan.h5", given)
    assert (len(source), source.many) == (1, False)
    np.testing.assert_allclose(source[0].measurement, STACK[2] / 30, atol=1e-5)
    np.testing.assert_allclose(source[0].operator.angles, ANGLES)
    assert (source[0].facts["pixel_size"], source[0].facts["length_unit"]) == (pitch, "bin" if pitch == 1 else "mm")
    some = ll.Measurements(tmp_path / "scan.h5", given | {"slice": "1:5:2"})
    np.testing.assert_allclose([problem.measurement for problem in some], STACK[1::2] / 30, atol=1e-5)


@pytest.mark.parametrize("name", ["big.npy", "big.tif", "big.h5"])
def test_a_stack_is_read_a_slice_at_a_time(tmp_path, name):
    stack = np.broadcast_to(SINOGRAM, (2000, *SINOGRAM.shape))
    {"npy": np.save, "tif": tifffile.imwrite, "h5": lambda path, v: hdf5(path, {"sino": v})}[name[4:]](
        tmp_path / name, stack
    )
    ll.load_problem(tmp_path / name, operator="ct", slice=0)
    tracemalloc.start()
    problem = ll.Measurements(tmp_path / name, {"operator": "ct"})[1999]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(problem.measurement, SINOGRAM)
    assert peak < stack.nbytes / 4


def test_pictures_keep_their_own_units(tmp_path):
    deep = (IMAGE[:31, :27] * 60_000).astype(np.uint16)
    Image.fromarray(deep).save(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "a.tif", deep, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    for name in ("a.png", "a.tif"):
        problem = ll.load_problem(tmp_path / name, operator="blur")
        np.testing.assert_array_equal(problem.measurement, deep)
    assert problem.facts == {"pixel_size": 0.00025, "length_unit": "mm"}
    Image.fromarray(colour := np.dstack([deep >> 8, deep >> 9, deep >> 10, deep * 0 + 255]).astype(np.uint8)).save(
        tmp_path / "b.png"
    )
    np.testing.assert_array_equal(ll.load_problem(tmp_path / "b.png", operator="denoise").measurement, colour[..., :3])


def test_dicom_gives_hounsfield_units(tmp_path):
    file = pydicom.dcmread(examples.get_path("ct"))
    stored = file.pixel_array.copy()
    stored[:8] = file.PixelPaddingValue
    file.PixelData, file.PhotometricInterpretation = stored.tobytes(), "MONOCHROME1"
    file.save_as(tmp_path / "IM1")
    problem = ll.load_problem(tmp_path / "IM1", operator="denoise")
    np.testing.assert_array_equal(problem.measurement, np.maximum(stored - 1024.0, -1024))
    assert problem.facts["pixel_size"] == file.PixelSpacing[0]
    packed = examples.get_path("ct").with_name("J2K_pixelrep_mismatch.dcm")
    head = ll.load_problem(packed, operator="denoise").measurement
    assert head.min() == -1024
    assert 10 < head[230:280, 230:280].median() < 50  # brain


def test_masks_come_from_the_file_or_from_its_gaps(tmp_path):
    for name, gap in (("mri", 0), ("inpaint", np.nan)):
        case = ll.simulate(IMAGE, getattr(ll.operators, {"mri": "MRI", "inpaint": "Inpaint"}[name])(32))
        mask = case.operator.observed.numpy()
        np.save(tmp_path / "gaps.npy", np.where(mask, case.measurement, gap))
        savemat(tmp_path / "both.mat", {"k": case.measurement.numpy(), "mask": mask})
        for file in ("gaps.npy", "both.mat"):
            problem = ll.load_problem(tmp_path / file, operator=name)
            assert problem.operator.same_as(case.operator)
            np.testing.assert_array_equal(problem.measurement, case.measurement)


def test_k_space_that_is_not_centred_is_refused(tmp_path):
    np.save(tmp_path / "k.npy", np.fft.fft2(IMAGE))
    with pytest.raises(ll.InputError, match="fftshift"):
        ll.load_problem(tmp_path / "k.npy", operator="mri")


def test_phase_retrieval_has_no_flipped_sign(tmp_path):
    case = ll.simulate(IMAGE, ll.operators.CodedDiffraction(32), snr=30)
    np.savez(tmp_path / "scan.npz", y=1e4 * case.measurement, masks=case.operator.masks)
    found = ll.reconstruct(ll.load_problem(tmp_path / "scan.npz", operator="phase"), "tv").estimate / 1e4
    assert np.abs(found - IMAGE).mean() < 0.01


def vast_npz(path):
    with zipfile.ZipFile(path, "w") as archive, archive.open("sino.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (9000,) * 3})


def vast_hdf5(shape, chunks=None):
    def save(path):
        with h5py.File(path, "w") as file:
            file.create_dataset("sino", shape, "f4", chunks=chunks, compression="gzip")

    return save


def vast_matlab(path):
    savemat(path, {})
    packed = zlib.compress(struct.pack("<II", 14, 2**32 - 8) + bytes(999))
    path.write_bytes(path.read_bytes() + struct.pack("<II", 15, len(packed)) + packed)


def outside(kind):
    def save(path):
        hdf5(other := path.with_name("other.h5"), {"sino": SINOGRAM})
        layout = h5py.VirtualLayout(SINOGRAM.shape, "f4")
        layout[:] = h5py.VirtualSource(other, "sino", SINOGRAM.shape)
        with h5py.File(path, "w") as file:
            if kind == "link":
                file["sino"] = h5py.ExternalLink(other, "sino")
            elif kind == "virtual":
                file.create_virtual_dataset("sino", layout)
            else:
                file.create_dataset("sino", (30, 40), "u1", external=str(other))

    return save


def cut(save):
    def cut_short(path):
        save(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])

    return cut_short


BAD = {
    "empty.h5": (lambda path: path.touch(), "0 bytes"),
    "text.mat": (lambda path: path.write_text("hello"), "cannot be read"),
    "cut.h5": (cut(dxchange), "cannot be read"),
    "cut.npz": (cut(SINGLE["named.npz"]), "cannot be read"),
    "cut.mat": (cut(SINGLE["old.mat"]), "cannot be read"),
    "cut.tif": (cut(STACKS["stack.tif"]), "cannot be read"),
    "cut pages.tif": (cut(STACKS["appended.tif"]), "cannot be read"),
    "pickled.npy": (lambda path: np.save(path, np.array([[{}]])), "cannot be read"),
    "pickled.npz": (lambda path: np.savez(path, sino=np.array([[{}]])), "pickled"),
    "nan.npy": (lambda path: np.save(path, SINOGRAM * np.nan), "NaN"),
    "line.npy": (lambda path: np.save(path, ANGLES), r"shape \(30,\)"),
    "four.npy": (lambda path: np.save(path, np.ones((9,) * 4)), "a stack of them"),
    "complex.npy": (lambda path: np.save(path, SINOGRAM * 1j), "real sinogram"),
    "two.npz": (lambda path: np.savez(path, a=SINOGRAM, b=IMAGE), "a .*b .*--array"),
    "count.npz": (lambda path: np.savez(path, sino=SINOGRAM, angles=ANGLES[1:]), "30 views.* 29 angles"),
    "radians.npz": (lambda path: np.savez(path, sino=SINOGRAM, angles=np.deg2rad(ANGLES)), "--angle-unit radians"),
    "flats.npz": (lambda path: np.savez(path, data=COUNTS, flats=FLAT[..., 1:], angles=ANGLES), "flats have shape"),
    "swapped.npz": (lambda path: np.savez(path, data=COUNTS, flats=DARK, darks=FLAT), "check the flats"),
    "fan.npz": (lambda path: np.savez(path, sino=SINOGRAM, source_distance=90), "--bin-width and --detector-distance"),
    "vast.npz": (vast_npz, "limit"),
    "vast.mat": (vast_matlab, "limit"),
    "vast.h5": (vast_hdf5((10**6, 10**6)), "limit"),
    "deep.h5": (vast_hdf5((10**9, 30, 40)), "limit"),
    "chunk.h5": (vast_hdf5((4000, 300, 400), (4000, 300, 400)), "limit"),
    **{f"{kind}.h5": (outside(kind), "another file") for kind in ("link", "virtual", "external")},
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files_name_the_cause(tmp_path, name):
    save, cause = BAD[name]
    save(tmp_path / name)
    with pytest.raises(ll.InputError, match=cause):
        list(ll.Measurements(tmp_path / name, {"operator": "ct"}))


@pytest.mark.parametrize("setting", ["psf", "method"])
def test_an_operator_file_cannot_name_other_files(tmp_path, setting):
    np.save(tmp_path / "a.npy", IMAGE)
    np.savez(tmp_path / "operator.npz", shape=IMAGE.shape, settings=f'{{"operator": "blur", "{setting}": "a.py:A"}}')
    with pytest.raises(ll.InputError, match=f"sets {setting}"):
        ll.Measurements(tmp_path / "a.npy", {})


def test_one_bad_file_in_a_folder_fails_alone(tmp_path):
    folder(tmp_path, STACK)
    for name in ("slice_8.tif", "slice_10.tif"):
        (tmp_path / name).write_text("lost")
    for operator in ("ct", "denoise"):
        source = ll.Measurements(tmp_path, {"operator": operator})
        np.testing.assert_array_equal(source[1].measurement, STACK[1])
        with pytest.raises(ll.InputError, match="slice_8"):
            source[0]


@settings(max_examples=60)
@given(
    st.sampled_from(["named.npz", "new.mat", "float.TIF", "plain.npy"]),
    st.floats(0, 1),
    st.binary(min_size=1, max_size=6),
)
def test_a_damaged_file_reads_or_is_refused(tmp_path_factory, name, place, damage):
    SINGLE[name](path := tmp_path_factory.mktemp("damaged") / name)
    content = bytearray(path.read_bytes())
    start = int(place**3 * (len(content) - 6))  # mostly in the header
    content[start : start + len(damage)] = damage
    path.write_bytes(content)
    try:
        problem = ll.load_problem(path, operator="ct")
    except ll.InputError:
        return
    assert problem.measurement.isfinite().all()


TYPED = [
    "0\n22.5\n45\n67.5",
    "\ufeff0, 22.5, 45, 67.5,\r\n\r\n",
    "0\t22.5\t45\t67.5",
    "Scan 3, taken 2024-05-01\n\nAngle (deg)\n0\n 22.5 \n\n45\n67.5 # last",
    "0°; 22,5°; 45°; 67,5°",
    "0\n22,5\n45\n67,5\n",
    "0,0\n22,5\n45,0\n67,5\n",
    '"0","22.5","45","67.5"',
    "theta = np.array([ 0. , 22.5,\n  45. , 67.5], dtype=float32)",
    "angles: 0 22.5 45 67.5",
    "% MATLAB\ntheta = [0; 2.25e1; +45; 67.5];",
    "0 22.5 45\n67.5",
    ",0\n0,0.0\n1,22.5\n2,45.0\n3,67.5",
    "1;0\n2;22,5\n3;45\n4;67,5",
    "file,time,angle\na.tif,5.1,0\nb.tif,7.3,22.5\nc.tif,9.6,45\nd.tif,11.0,67.5\n,,",
    "index,angle\n0,0\n1,22.5\n2,45\n3,67.5\nTotal,135",
]


@pytest.mark.parametrize("text", TYPED)
def test_angles_as_people_type_them(tmp_path, text):
    (tmp_path / "angles.csv").write_text(text, "utf-8")
    assert read_angles(tmp_path / "angles.csv")[0].tolist() == [0, 22.5, 45, 67.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("angles", "no numbers"),
        ("0\n1O\n20\n30", "line 2 .*'1o'"),
        ("angle\nnan\n10\n20", "line 2"),
        ("0\n10\nnan\n30", "line 3"),
        ("index,angle\n0,about 5\n1,10\n2,20\n3,30", "line 2"),
        ("index,angle\n0,\n1,10\n2,20\n3,30", "line 2"),
        ("index,angle\n0,\n1,\n2,", "only numbers its rows"),
        ("5.1 0\n7.3 22.5\n9.6 45", "2 columns"),
        ("0\0\n\0", "UTF-8"),
    ],
)
def test_unclear_angles_are_refused(text, cause):
    with pytest.raises(ll.InputError, match=cause):
        parse_angles(text, "angles.txt")


@settings(max_examples=150)
@given(
    st.lists(st.floats(-720, 720), min_size=3, max_size=9),
    st.sampled_from(["\n", "\r\n", ", ", ",", " ", "\t", ";", ",\n"]),
    st.sampled_from(["{!r}", "{:.3f}", "{:.18e}", "{:.2f}°"]),
    st.sampled_from(["", "theta\n", "# 3 views\n"]),
)
def test_any_list_of_angles_reads_back(angles, separator, style, title):
    found, _ = parse_angles(title + separator.join(map(style.format, angles)), "angles.txt")
    np.testing.assert_allclose(found, angles, atol=0.006)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0123.,;-e \n\n[]=:#°|", "angle", "1e999", "rad", "٣", "\x85"])).map("".join))
def test_any_text_gives_angles_or_a_message(text):
    try:
        angles, _ = parse_angles(text, "angles.txt")
    except ll.InputError:
        return
    assert len(angles)
    assert np.isfinite(angles).all()
