"""Watch SAPG learn a regulariser from noisy measurements: panel serve apps/prior_trainer.py"""

from langevin_lab.ui.page import page
from langevin_lab.ui.trainer import Trainer

page(Trainer).servable()
