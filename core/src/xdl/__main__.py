"""`python -m xdl`."""

import sys

from xdl.cli import main

sys.exit(main())
