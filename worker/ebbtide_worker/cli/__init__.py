"""The `ebbtide` command."""

import gc
import signal
import sys


def main() -> None:
    try:
        # Loading takes most of a second, which is when a mistyped command gets its Ctrl-C.
        from .app import run
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    # Otherwise a sweep stops for each full collection to walk all the libraries' objects.
    gc.freeze()
    run()
