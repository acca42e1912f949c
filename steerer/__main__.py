"""`python -m steerer`."""

import sys

from steerer.cli import main

sys.exit(main())
