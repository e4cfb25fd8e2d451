"""Networks, and their weights as one flat vector."""

from langevin_lab.networks.flat import FlatNetwork
from langevin_lab.networks.layers import initialise
from langevin_lab.networks.skip_unet import SkipUNet

__all__ = ["FlatNetwork", "SkipUNet", "initialise"]
