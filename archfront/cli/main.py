"""The entry point. It imports next to nothing, so that Ctrl-C is caught from the first moment."""

import atexit
import gc
import signal
import sys
from types import FrameType

INTERRUPTED = 130
YOUNG_OBJECTS = 10_000


def main() -> None:
    """Run the `archfront` command, turning errors and interrupts into a message and an exit status."""
    # Frozen objects are left to the end of the process, and not taken apart one by one.
    atexit.register(gc.freeze)
    was_interrupted = False

    def interrupt(_signal: int, _frame: FrameType | None) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    # A job in a shell's background goes on ignoring it.
    signal.signal(signal.SIGINT, before if before == signal.SIG_IGN else interrupt)
    # Imports and tables make a great many objects that all stay, and the collector would keep walking them.
    thresholds = gc.get_threshold()
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        from archfront.cli.application import run

        run()
    except BaseException:
        # A library that is interrupted while it loads may raise an error of its own instead.
        if was_interrupted:
            sys.exit(INTERRUPTED)
        raise
    finally:
        gc.set_threshold(*thresholds)
        signal.signal(signal.SIGINT, before)
