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


@pytest.mark.parametrize("method", SAMPLERS)
def test_the_graph_follows_the_eager_steps(disc, method):
    graphed, eager = (small(disc, method, iterations=8, burn_in=5, precision="float32") for _ in range(2))
    eager.method._advance.capture = False
    for run in (graphed, eager):
        run.exhaust()
    assert graphed.method._advance.graph is not None
    assert graphed.method.moments.count == 3
    torch.testing.assert_close(graphed.history["loss"], eager.history["loss"], rtol=0.05, atol=0)


def test_fast_gives_the_same_answer_from_its_graph(disc):
    graphed, eager = (ll.iterate(ll.simulate(disc, ll.operators.Denoise(48)), iterations=400) for _ in range(2))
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
