"""What runs in a forked proxy's process. Importing it does the slow part of starting, once for all of them."""

import os
import signal
import sys
import threading
from pathlib import Path

import tierwise
import tierwise_core
from tierwise.common import catalog
from tierwise.memory import dreamer
from tierwise.server import serving as server
from tierwise.settings import Settings

OUR_CODE = tuple(str(Path(package.__file__).parent) for package in (tierwise, tierwise_core))
catalog.token_counter()


def serve(settings, environment, log, doom):
    os.environ.clear()
    os.environ.update(environment)
    with open(log, "ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    dreamer.TICK_SECONDS = 0.02
    server.serve(Settings(**settings), lambda port: doom and _die_at(*doom))


def _die_at(function, calls):
    """A SIGKILL, this many calls and returns in our code after `function` is entered."""
    left = None

    def count(frame, event, _):
        nonlocal left
        if left is None:
            left = calls if event == "call" and frame.f_code.co_qualname == function else None
        elif frame.f_code.co_filename.startswith(OUR_CODE) and (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(count)
    sys.setprofile(count)
