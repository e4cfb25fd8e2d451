import sys

from langevin_lab.cli import main

sys.exit(main())
