import os
from pathlib import Path

import pytest
from hypothesis import settings

import langevin_lab as ll

os.environ["LANGEVIN_LAB_DEVICE"] = "cpu"  # only there do runs repeat bit for bit; the CUDA tests name their device
settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_folder():
    if "LANGEVIN_LAB_DATA" not in os.environ:
        pytest.skip("LANGEVIN_LAB_DATA is not set")
    return Path(os.environ["LANGEVIN_LAB_DATA"])


@pytest.fixture(scope="session")
def head():
    return ll.load_image("head", size=48)


@pytest.fixture(scope="session")
def scan(head):
    return ll.simulate(head, ll.operators.ParallelBeam(48, views=20), snr=40)


@pytest.fixture(scope="session")
def fast_result(scan):
    return ll.reconstruct(scan, iterations=400)
