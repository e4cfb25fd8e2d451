"""Launch or open a sweep, and see it as tables, curves and images: panel serve apps/sweep_browser.py [--args FOLDER]"""

import sys

from langevin_lab.ui.page import page
from langevin_lab.ui.sweeps.browser import SweepBrowser

page(lambda: SweepBrowser(*sys.argv[1:2])).servable()
