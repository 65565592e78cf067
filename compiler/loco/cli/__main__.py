"""`python -m loco.cli`."""

import sys

from loco.cli import main

sys.exit(main())
