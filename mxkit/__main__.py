"""`python -m mxkit`."""

import sys

from mxkit._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
