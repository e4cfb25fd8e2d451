"""The papers' trained and variational baselines."""

import numpy as np
import pytest
import torch

import langevin_lab as ll
from langevin_lab.cli import main
from langevin_lab.methods.sbnn import Variational
from langevin_lab.samplers import Chain

TRAINING = ("camera", "coins", "phantom", "text")


def measured(names, operator, **noise):
    return [ll.simulate(ll.load_image(name, 48, crop=True, grey=True), operator, **noise) for name in names]


class Gaussian:
    temperature = torch.tensor(0.5)
    centre, precision = torch.tensor([1.0, -2.0, 0.3]), torch.tensor([1.0, 25.0, 400.0])

    def gradient(self, position):
        return self.precision * (position - self.centre)


def test_variational_inference_finds_a_gaussian():
    target, sampler, generator = Gaussian(), Variational(0.03), torch.Generator().manual_seed(0)
    chain = Chain(torch.zeros(100, 3), generator)
    sampler.fit = Chain(torch.stack([chain.position, chain.position - 4]), generator)
    for step in range(800):
        sampler.fit.schedule.fill_(min(2 - step / 400, 1))
        sampler.step(chain, target)
    mean, log_std = sampler.fit.position.mean(1)
    np.testing.assert_allclose(mean, target.centre, atol=0.05)
    np.testing.assert_allclose(log_std.exp(), (target.temperature / target.precision).sqrt(), rtol=0.1)


def test_sbnn_averages_draws_from_a_frozen_fit(scan):
    run = ll.iterate(scan, "sbnn", iterations=60, level=0)
    fits = [run.method.variational.fit.position.clone() for update in run if update.iteration in (29, 30, 60)]
    assert not fits[0].equal(fits[1])
    assert fits[1].equal(fits[2])
    assert run.result().dataset.posterior_std.is_posterior == "no"


@pytest.mark.parametrize("supervised", [False, True])
def test_equivariant_imaging_improves_a_new_measurement(head, scan, supervised):
    problems = [ll.simulate(np.rot90(head, turns).copy(), scan.operator, snr=40) for turns in (1, 2, 3)]
    truths = [p.truth for p in problems] if supervised else None
    before, after = (
        ll.reconstruct(scan, "ei", prior=ll.train(problems, "ei", truths=truths, iterations=n)) for n in (1, 200)
    )
    assert after.final_psnr > before.final_psnr + 0.5


@pytest.fixture(scope="module")
def denoiser(tmp_path_factory):
    folder = tmp_path_factory.mktemp("denoiser")
    ll.simulate_files(TRAINING, folder / "frames", operator="denoise", sigma=0.02, size=48, crop=True)
    options = f"--operator denoise --sigma 0.02 --method denoiser --iterations 120 --out {folder}/net.safetensors"
    assert main(["train", str(folder / "frames"), *options.split()]) == 0
    return folder / "net.safetensors"


@pytest.mark.parametrize("method", ["prdeep", "prgamp"])
def test_a_denoiser_from_the_command_line_beats_wirtinger_flow(denoiser, method):
    (problem,) = measured(["astronaut"], ll.operators.CodedDiffraction(48), snr=10)
    assert ll.reconstruct(problem, method, prior=denoiser).final_psnr > ll.reconstruct(problem, "wf").final_psnr + 4


def test_a_network_saves_whole(denoiser, tmp_path):
    first = ll.load_prior(denoiser)
    first.save(tmp_path / "again.safetensors")
    assert ll.load_prior(tmp_path / "again.safetensors").restorer.theta.equal(first.restorer.theta)


def test_a_prior_or_operator_of_the_wrong_kind_is_refused(denoiser, scan):
    with pytest.raises(ll.InputError, match="prdeep or prgamp"):
        ll.reconstruct(scan, "ridge-map", prior=denoiser)
    with pytest.raises(ll.InputError, match="needs operator phase"):
        ll.reconstruct(scan, "prgamp", prior=denoiser)
