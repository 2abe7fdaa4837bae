"""The entry point. It imports next to nothing, so that Ctrl-C is caught from the first moment."""

import signal
import sys
from types import FrameType

from archfront.common.deferred import deferred

INTERRUPTED = 130

application = deferred("archfront.cli.application")


def main() -> None:
    was_interrupted = False

    def interrupt(_signal: int, _frame: FrameType | None) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    # A job in a shell's background goes on ignoring it.
    signal.signal(signal.SIGINT, before if before == signal.SIG_IGN else interrupt)
    try:
        application.run()
    except BaseException:
        # A library that is interrupted while it loads may raise an error of its own instead.
        if was_interrupted:
            sys.exit(INTERRUPTED)
        raise
    finally:
        signal.signal(signal.SIGINT, before)
