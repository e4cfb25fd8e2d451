"""The loop, and the paper's algorithm on it."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import langevin_lab as ll
from langevin_lab.registry import SAMPLERS

SMALL = {"preset": "small", "level": 0}


def test_snr_is_exact_and_streams_are_separate(head, scan):
    clean = scan.operator(head)
    noise = scan.measurement - clean
    assert 20 * math.log10(clean.norm() / noise.norm()) == pytest.approx(40, abs=1e-3)
    assert scan.sigma == pytest.approx(float(noise.square().mean().sqrt()), rel=1e-3)
    other = ll.simulate(head[::-1], scan.operator, snr=40).measurement - scan.operator(head[::-1])
    assert abs(np.corrcoef(noise.flatten(), other.flatten())[0, 1]) < 0.1
    runs = [ll.iterate(image="head", size=16, operator="phase", seed=seed, noise_seed=5, **SMALL) for seed in (0, 1)]
    assert runs[0].problem.measurement.equal(runs[1].problem.measurement)
    assert not runs[0].method.chain.position.equal(runs[1].method.chain.position)


def test_small_beats_the_unregularised_solution():
    problem = ll.simulate(ll.load_image("camera", size=32), ll.operators.CodedDiffraction(32), snr=10)
    assert ll.reconstruct(problem, iterations=400, **SMALL).final_psnr > ll.reconstruct(problem, "wf").final_psnr + 3


@pytest.mark.parametrize("settings", [{"iterations": 40}, {"iterations": 12, **SMALL}, {"method": "tv"}], ids=str)
def test_a_seed_repeats_and_neither_truth_nor_global_generator_counts(scan, settings):
    before = torch.get_rng_state()
    first = ll.reconstruct(scan, **settings)
    assert torch.get_rng_state().equal(before)
    blind = ll.reconstruct(ll.Problem(scan.operator, scan.measurement, sigma=scan.sigma, peak=1.0), **settings)
    np.testing.assert_array_equal(first.estimate, blind.estimate)
    assert "psnr" not in blind
    assert (first.estimate != ll.reconstruct(scan, seed=1, **settings).estimate).any()


@pytest.mark.parametrize(
    ("settings", "pause"),
    [
        ({"iterations": 60}, 4),
        ({"iterations": 60}, 23),
        ({"iterations": 30, "preset": "small"}, 26),
        ({"iterations": 24, "chains": 2, **SMALL}, 20),
        ({"method": "tv"}, 70),
        ({"method": "ridge-mmse", "iterations": 20}, 4),
    ],
    ids=str,
)
def test_the_state_holds_everything(settings, pause):
    first, second = (ll.iterate(image="camera", size=24, operator="phase", **settings) for _ in range(2))
    for _ in range(pause):
        next(first)
    second.restore({name: value.contiguous().clone() for name, value in first.state().items()}, second.device)
    np.testing.assert_array_equal(first.finish().estimate, second.finish().estimate)


def test_the_mean_and_std_are_those_of_the_samples_after_burn_in(scan):
    result = ll.reconstruct(scan, iterations=30, burn_in=10, **SMALL)
    assert result.draw.tolist() == list(range(11, 31))
    np.testing.assert_allclose(result.estimate, result.samples[0].mean(0), atol=1e-6)
    np.testing.assert_allclose(result.posterior_std, result.samples[0].std(0), atol=1e-6)
    assert result.psnr[-1] == pytest.approx(-10 * np.log10(np.mean((result.estimate - result.truth) ** 2)), abs=1e-3)


def test_memory_is_flat_in_the_iterations(scan):
    def held(iterations):
        state = ll.iterate(scan, iterations=iterations, **SMALL).state()
        return sum(value.nbytes for name, value in state.items() if not name.startswith("history"))

    assert held(1000) == held(1_000_000)


@pytest.mark.parametrize("preset", ["small", "fast"])
@pytest.mark.parametrize("method", SAMPLERS)
def test_every_sampler_runs_on_an_oblong_image(method, preset):
    problem = ll.simulate(ll.load_image("head", size=27)[:, 4:23], ll.operators.ParallelBeam((27, 19), views=9))
    result = ll.reconstruct(problem, method, preset=preset, iterations=40, level=0)
    assert (result.status, result.estimate.shape) == ("finished", (27, 19))
    assert result.psnr[-1] > (result.psnr[0] if preset == "small" else 18)


@pytest.mark.parametrize("poison", [math.nan, 1e3])
def test_a_collapse_ends_the_run_and_stays_out_of_the_mean(scan, poison):
    @dataclass
    class Doomed:
        def step(self, chain, target):
            ll.samplers.AdamLD().step(chain, target)
            if chain.steps >= 150:
                chain.position.fill_(poison)

    result = ll.reconstruct(scan, Doomed(), iterations=600, burn_in=100, **SMALL)
    sound = ll.reconstruct(scan, iterations=150, burn_in=100, **SMALL)
    assert result.status == "diverged"
    assert "step_size" in result.advice
    np.testing.assert_array_equal(result.estimate, sound.estimate)


def test_a_proposal_is_not_a_sample_and_a_frozen_chain_says_so(scan):
    class Refuses:
        def step(self, chain, target):
            assert target.loss(chain.position + chain.normal()).isfinite()

    result = ll.reconstruct(scan, Refuses(), iterations=20, burn_in=0, **SMALL)
    assert not result.posterior_std.any()
    assert result.convergence == "frozen"


def test_your_own_network_and_operator(head):
    network = nn.Sequential(nn.Conv2d(8, 16, 3, padding=1), nn.BatchNorm2d(16), nn.Conv2d(16, 1, 1), nn.Sigmoid())
    before = network[0].weight.clone()
    problem = ll.simulate(head, ll.operators.from_function(lambda x: (-x).exp(), 48), snr=35)
    own = ll.reconstruct(problem, network=network, iterations=60, level=0)
    assert own.loss[-1] < 0.7 * own.loss[0]
    assert network[0].weight.equal(before)
    assert (
        ll.reconstruct(problem, iterations=100).final_psnr
        > ll.diagnostics.psnr(-problem.measurement.log(), problem.truth) + 1
    )


def test_the_caller_can_stop(scan):
    run = ll.iterate(scan, **SMALL)
    seen = [(update.iteration, update.iteration == 3 and run.stop())[0] for update in run]
    assert seen == [1, 2, 3]
    assert (run.result().status, len(run.result().loss)) == ("stopped", 3)


@pytest.mark.parametrize("operator", ["ct", "phase", "blur", "mri"])
@pytest.mark.parametrize("method", SAMPLERS)
def test_the_step_suits_a_cuda_graph(method, operator):
    """It reads no value from the device, repeats its calls with the same numbers, and keeps its state in place."""

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            calls[-1].append((str(function), [a for a in arguments if isinstance(a, int | float)]))
            return function(*arguments, **keywords or {})

    run, calls = ll.iterate(image="head", size=17, operator=operator, method=method, **SMALL), []
    next(run)
    held = {
        name: value
        for name, value in run.method.state().items()
        if "generator" not in name and value.is_floating_point()
    }
    for _ in range(2):
        calls.append([])
        with Spy(), torch.no_grad():
            run.method.advance()
    assert calls[0] == calls[1]
    assert not [name for name, _ in calls[0] if "local_scalar" in name or "nonzero" in name]
    assert all(run.method.state()[name].data_ptr() == value.data_ptr() for name, value in held.items())
