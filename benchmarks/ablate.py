"""`memagent ablate`, as a script; it takes the same flags."""

import sys

from memagent.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "ablate")
    main()
