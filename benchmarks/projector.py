"""The CT projector: `speed` against ASTRA at 2048², the default `run` at 512², and `accuracy`."""

import argparse
import resource
from functools import partial
from typing import Any

import numpy as np
import scipy.io
import scipy.ndimage
import torch

import langevin_lab as ll
from common import DEVICE, command, images, table, timed
from langevin_lab.operators import FanBeam, ParallelBeam, gridding, joseph


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def relative(found: Any, expected: Any) -> float:
    return 100 * float(np.linalg.norm(np.asarray(found - expected)) / np.linalg.norm(np.asarray(expected)))


def astra_seconds(image: np.ndarray, operator: ParallelBeam, views: int) -> list[float]:
    """Its time grows in step with the views, so an evenly spread share of them is timed."""
    import astra

    angles = operator.angles.deg2rad().numpy()[:: operator.views // views]
    volume, beams = astra.create_vol_geom(*image.shape), astra.create_proj_geom("parallel", 1, operator.bins, angles)
    projector = astra.create_projector("linear", beams, volume)
    project = timed(lambda: astra.create_sino(image, projector))
    config = astra.astra_dict("FBP") | {
        "ProjectorId": projector,
        "ProjectionDataId": astra.data2d.create("-sino", beams, 1.0),
        "ReconstructionDataId": astra.data2d.create("-vol", volume),
    }
    invert = timed(lambda: astra.algorithm.run(astra.algorithm.create(config)))
    return [seconds * operator.views / len(angles) for seconds in (project, invert)]


def speed(size: int = 2048, views: int = 1500) -> None:
    """First calls, so setting up is counted. Memory is the process's peak so far."""
    image = ll.load_image("head", size)
    x, parallel = torch.tensor(image, device=DEVICE), ParallelBeam(size, views)
    fan = FanBeam(size, angles=np.arange(views) * 360 / views, source_distance=3 * size, detector_distance=size)
    rows = []
    for name, operator in (("parallel", parallel.to(DEVICE)), ("fan", fan.to(DEVICE))):
        seconds = [timed(call) for call in (partial(operator, x), partial(operator.fbp, operator.blank + 1))]
        rows.append([name, *seconds, peak_gigabytes()])
    rows.append(["ASTRA on the CPU, parallel", *astra_seconds(image, parallel, 150), ""])
    table([f"{size}², {views} views", "projection, s", "FBP, s", "peak GB"], rows)


def run(size: int = 512, views: int = 180) -> None:
    cost = command("run", "head", "--operator", "ct", "--size", size, "--views", views)
    table([f"default run, {size}², {views} views", "seconds", "peak GB"], [["head", *cost]])


def accuracy() -> None:
    x, rows = torch.tensor(ll.load_image("head", 256)).view(1, -1), []
    for operator in (ParallelBeam(256, 60), FanBeam(256, 60, source_distance=600, detector_distance=200)):
        found, expected = (build(operator.geometry).apply(x) for build in (gridding.projector, joseph.matrix))
        rows.append([f"{type(operator).__name__}: gridding against the matrix", relative(found, expected)])
    table(["comparison", "difference, %"], rows + helsinki())


def helsinki() -> list[list[Any]]:
    """The publishers' grid is the middle 512² of ours, but their axis is between pixels: half a pixel from ours."""
    files = {path.stem: path for path in images("scans")}
    scan = scipy.io.loadmat(files["htc2022_ta_full"], simplify_cells=True)["CtDataFull"]
    given, bins = scan["parameters"], scan["sinogram"].shape[1]
    operator = FanBeam(
        bins,
        angles=given["angles"],
        bins=bins,
        center=(bins - 1) / 2,
        bin_width=given["pixelSizePost"],
        source_distance=given["distanceSourceOrigin"],
        detector_distance=given["distanceSourceDetector"] - given["distanceSourceOrigin"],
    )
    image = operator.fbp(scan["sinogram"].astype(np.float32)).numpy()
    theirs = scipy.io.loadmat(files["htc2022_ta_full_recon_fbp"])["reconFullFbp"] / operator.pixel_size
    edge, radius = (bins - len(theirs)) // 2, np.hypot(*np.indices(theirs.shape) - (len(theirs) - 1) / 2)
    return [
        [f"HTC 2022 FBP, {placing}, {region}", relative(ours[edge:-edge, edge:-edge][inside], theirs[inside])]
        for placing, ours in (("on their grid", scipy.ndimage.shift(image, -0.5)), ("half a pixel off", image))
        for region, inside in (("field of view", radius < bins / 2), ("whole square", radius >= 0))
    ]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, run, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
