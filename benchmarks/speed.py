"""Our speed beside a plain loop's and deepinv's. Run it on an idle machine.

python benchmarks/speed.py [projector] [iteration] [whole] [training] [ridge]
"""

import sys
import tempfile

import torch

import langevin_lab as ll
from common import DEVICE, command, images, problem, race, slices, table, timed
from reproduce import TRAINING_SETS, prior_file


def projector() -> None:
    import deepinv

    ours = ll.operators.ParallelBeam(128).to(DEVICE)
    theirs = deepinv.physics.Tomography(50, 128, normalize=False, device=DEVICE)
    x = torch.rand(1, 1, 128, 128, device=DEVICE)
    y, their_y = ours(x), theirs.A(x)
    times = race(
        {
            "A": lambda: ours(x),
            "Aᵀ": lambda: ours.adjoint(y),
            "their A": lambda: theirs.A(x),
            "their Aᵀ": lambda: theirs.A_adjoint(their_y),
        },
        repeats=15,
    )
    rows = (
        [name, 1e3 * times[name], 1e3 * times[f"their {name}"], times[f"their {name}"] / times[name]]
        for name in ("A", "Aᵀ")
    )
    table(["128², 50 views", "ours, ms", "deepinv, ms", "ratio"], rows)


def iteration() -> None:
    import peers

    case, steps = problem(slices()[-1], "ct", snr=50), 6 if DEVICE.type == "cpu" else 200
    run, plain = ll.iterate(case, preset="paper"), peers.plain_adam_ld(case, DEVICE)
    times = race(
        {
            "`paper`": lambda: [next(run) for _ in range(steps)],
            "plain float32 loop": lambda: [plain() for _ in range(steps)],
            "deepinv's deep image prior": peers.deepinv_dip(
                case, peers.plain_network(DEVICE), (32, 128, 128), steps, DEVICE
            ),
        },
        repeats=1,
    )
    times["deepinv's deep image prior"] *= steps / (steps + 1 / 3)  # it ends with one more forward pass
    table(["an iteration", "ms", "ratio"], ([name, 1e3 * t / steps, t / times["`paper`"]] for name, t in times.items()))


def whole() -> None:
    import peers

    rows = []
    for file, operator, snr, length in (
        (slices()[-1], "ct", 50, 20_000),
        (images("phase/natural")[1], "phase", 15, 5_000),
    ):
        plain = length * race({"plain": peers.plain_adam_ld(problem(file, operator, snr=snr), DEVICE)}, 1, 5)["plain"]
        seconds, memory = command("run", file, "--operator", operator, "--snr", snr)
        rows.append([operator, seconds, memory, f"{plain:,.0f}", f"{plain / seconds:.0f}×"])
    table(["default run", "seconds", "peak GB", "the paper's iterations in a plain loop, s", "ratio"], rows)


def training() -> None:
    source, settings = TRAINING_SETS["blur"]
    with tempfile.TemporaryDirectory() as folder:
        frames = ll.simulate_files(images(source), folder, **settings)
        cost = command("train", folder, *(f"--{name}={value}" for name, value in settings.items()))
    table(["blurred frames", "seconds to train", "peak GB"], [[len(frames), *cost]])


def ridge() -> None:
    case = problem(images("stl10/test")[0], "blur", sigma=0.05)
    prior = ll.load_prior(prior_file("blur-ridge"))
    ll.reconstruct(case, "ridge-map", prior=prior)  # imports
    rows = (
        [name, timed(lambda name=name: ll.reconstruct(case, name, prior=prior))] for name in ("ridge-map", "ridge-mmse")
    )
    table(["96² colour", "seconds"], rows)


if __name__ == "__main__":
    print(f"{DEVICE}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    parts = {part.__name__: part for part in (projector, iteration, whole, training, ridge)}
    for name in sys.argv[1:] or parts:
        parts[name]()
