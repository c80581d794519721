"""The `headrace` command, with the parts that need Python."""

import os
import signal
import sys
import sysconfig
from pathlib import Path

from headrace import _core
from headrace._plugins import threads_of_our_own


def main() -> None:
    # As in the native command, these end the process at once. Every command can be run again.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    if sys.argv[1:2] == ["mount"]:  # Only the native command has libfuse.
        native = Path(sysconfig.get_path("scripts"), "headrace")
        os.execvp(native if native.exists() else "headrace", ["headrace", *sys.argv[1:]])
    with threads_of_our_own():
        sys.exit(_core.run_command([os.fsencode(argument) for argument in sys.argv[1:]]))


if __name__ == "__main__":
    main()
