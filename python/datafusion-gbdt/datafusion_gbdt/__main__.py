"""The `gbdt` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would put Ctrl-C off until the shell returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(0 if _native.shell(["gbdt", *sys.argv[1:]]) else 1)


if __name__ == "__main__":
    main()
