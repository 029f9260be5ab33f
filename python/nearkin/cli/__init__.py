"""The ``nearkin`` command. It parses, calls `nearkin.workflow`, and prints."""

from __future__ import annotations

import signal
import sys
from collections.abc import Sequence
from importlib.util import find_spec


def main(args: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    if not (find_spec("click") and find_spec("tqdm")):
        sys.exit("The nearkin command needs its extra: pip install 'nearkin[cli]'")
    from ._commands import nearkin
    from ._terminal import run

    if args is None:  # As a process of its own: exit in order, which removes any half-written file.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(run(nearkin, args))
