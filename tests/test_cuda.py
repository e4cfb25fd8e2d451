import numpy as np
import pytest
import torch

import langevin_lab as ll
from langevin_lab.registry import METHODS, OPERATORS, SAMPLERS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def small(image, method="adam-ld", **settings):
    problem = ll.simulate(image, ll.operators.ParallelBeam(image.shape, views=20), snr=40)
    return ll.iterate(problem, method, preset="small", level=0, device="cuda", **settings)


@pytest.fixture
def disc():
    rows, columns = np.mgrid[-1:1:48j, -1:1:48j]
    return 0.1 + 0.5 * (np.hypot(rows, columns) < 0.7) + 0.3 * (np.hypot(rows - 0.2, columns) < 0.2)


@pytest.mark.parametrize("method", [*SAMPLERS, "dip", "sbnn"])
def test_a_replayed_step_is_the_eager_step(disc, method):
    """Rounding differs from call to call, and a chain soon magnifies that, so the two start from one state."""
    graphed, eager = (small(disc, method, iterations=12, precision="float32") for _ in range(2))
    for _ in range(7):
        next(graphed)
    eager.restore(graphed.state(), graphed.device)
    eager.method._advance.capture = False
    before = graphed.method.chain.position.clone()
    assert next(graphed).loss == pytest.approx(next(eager).loss, rel=0.01)
    assert graphed.method._advance.graph is not None
    ours, theirs = graphed.method.chain, eager.method.chain
    assert ours.generator.get_state().equal(theirs.generator.get_state())
    assert (ours.position - theirs.position).abs().median() < 0.02 * (ours.position - before).abs().median()


def test_the_graph_starts_averaging_after_burn_in(disc):
    run = small(disc, iterations=12, burn_in=7)
    run.exhaust()
    assert run.method.moments.count == 5
    torch.testing.assert_close(run.method.estimate, run.method.samples[0].mean(0), rtol=0, atol=1e-3)


@pytest.mark.parametrize("preset", ["fast", "small"])
def test_a_checkpoint_resumes(disc, preset, tmp_path):
    problem = ll.simulate(disc, ll.operators.ParallelBeam(48, views=20), snr=40)
    run = ll.iterate(problem, preset=preset, iterations=400, device="cuda", out=tmp_path / "run.nc")
    for update in run:
        if update.iteration == 250:
            run.stop()
    resumed = ll.resume(tmp_path / "run.nc")
    assert (resumed.iteration, resumed.device.type) == (250, "cuda")
    whole = ll.reconstruct(problem, preset=preset, iterations=400, device="cuda")
    assert resumed.finish().final_psnr == pytest.approx(whole.final_psnr, abs=0.5 if preset == "fast" else 2.5)


def test_fast_gives_the_same_answer_from_its_graph(disc):
    problem = ll.simulate(disc, ll.operators.Denoise(48))
    graphed, eager = (ll.iterate(problem, iterations=400, device="cuda") for _ in range(2))
    eager.method._advance.capture = False
    scores = [run.finish().final_psnr for run in (graphed, eager)]
    assert graphed.method._advance.graph is not None
    assert scores[0] == pytest.approx(scores[1], abs=0.3)


def test_a_step_does_not_wait_for_the_device(disc):
    run = small(disc)
    for _ in range(10):
        next(run)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert [next(run).iteration for _ in range(5)] == [11, 12, 13, 14, 15]
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("method", ["adam-ld", *(name for name in METHODS if name != "fbp")])
@pytest.mark.parametrize("operator", OPERATORS)
def test_cuda_agrees_with_the_cpu(disc, operator, method):
    if method in METHODS and operator not in (METHODS[method].operators or OPERATORS):
        pytest.skip("the method does not suit the operator")
    problem = ll.simulate(disc, OPERATORS[operator].load()(disc.shape))
    scores = [list(ll.iterate(problem, method, iterations=150, device=device))[-1].psnr for device in ("cpu", "cuda")]
    assert scores[1] == pytest.approx(scores[0], abs=2.5)
