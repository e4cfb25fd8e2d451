"""Pick a problem and a sampler, and watch it run: panel serve apps/sampler_explorer.py"""

from langevin_lab.ui.explorer import Explorer
from langevin_lab.ui.page import page

page(Explorer).servable()
